// Tsitouras's explicit 5(4) pair with its free 4th-order interpolant. The coefficients are in tableaus.py.

typedef struct {
    slot rates[7][STATES];
    slot sixth_state[STATES];
} Stages;

FUNCTION void restart(Course *course, Stages *stages, real t, mask lanes) {
    course->model[TIME] = t;
    FOR_EACH_STATE(i) course->model[STATE + i] = course->y[i];
    rates(course->model);
    FOR_EACH_STATE(i) stages->rates[0][i] = pick(lanes, course->model[RATE + i], stages->rates[0][i]);
}

FUNCTION Attempt attempt(Course *course, Stages *stages, const Job *job, real t, real t1, real h) {
    slot *model = course->model;
    UNROLLED for (int stage = 1; stage < 7; stage++) {
        model[TIME] = stage_time(NODES[stage], t, t1, h);
        FOR_EACH_STATE(i) {
            if (stage > 1) stages->rates[stage - 1][i] = model[RATE + i];
            real state = course->y[i] + h * combined(STATE_WEIGHTS[stage], stages->rates, stage, i);
            model[STATE + i] = state;
            if (stage == 5) stages->sixth_state[i] = state;
            if (stage == 6) course->next[i] = state;
        }
        rates(model);
    }

    // The last two stages are both at the step's end, so their differences show the Jacobian at work.
    // They are weighted as the error is, or a large state would hide a small, fast one.
    real squares = every(0), rate_change = every(0), state_change = every(0);
    FOR_EACH_STATE(i) {
        stages->rates[6][i] = model[RATE + i];
        real weight = error_weight(course, job, i);
        real share = weight * h * combined(ERROR_WEIGHTS, stages->rates, 7, i);
        real of_rate = weight * (stages->rates[6][i] - stages->rates[5][i]);
        real of_state = weight * (course->next[i] - stages->sixth_state[i]);
        squares += share * share;
        rate_change += of_rate * of_rate;
        state_change += of_state * of_state;
    }
    Attempt result = {squares * (1.0 / STATES), h * h * rate_change / state_change, NO_LANE};
    return result;
}

FUNCTION void interpolant(Course *course, Stages *stages, real h) {
    FOR_EACH_STATE(i) {
        UNROLLED for (int power = 0; power < 4; power++) {
            course->powers[power][i] = h * combined(POWERS[power], stages->rates, 7, i);
        }
    }
}

FUNCTION void carry_over(Stages *stages, mask accepted, int state) {
    stages->rates[0][state] = pick(accepted, stages->rates[6][state], stages->rates[0][state]);
}
