// Rodas5P: an L-stable Rosenbrock method of order 5(4). The coefficients are in tableaus.py.
//
// Each stage solves (J - shift I) x = -(its right-hand side). A large sum that many rates read is an unknown
// of its own, after the states, which keeps the matrix sparse.

// Of the first stage's equations: a share of their terms, and a share of the step's tolerance.
#define BACKWARD_ERROR 1e-11
#define NEGLIGIBLE_ERROR 1e-3
// Of a stalled state's eighth stage: how far it may be from the seventh, and its least share of the state.
#define STALLED_WITHIN 0.9
#define STALLED_SHARE 1e-3

typedef struct {
    slot changes[9][STATES];
    slot right[UNKNOWNS], x[UNKNOWNS];
    Factors factors;
} Stages;

FUNCTION void restart(Course *course, Stages *stages, real t, mask lanes) {}

// sqrt(y) has no slope at 0. The step is then of low order, and the error estimate shortens it.
FUNCTION void drop_slopes_that_are_not_finite(slot *model) {
    UNROLLED_IF_SMALL for (int at = SLOPE; at < SLOPE + SLOPES + READS_TIME * UNKNOWNS; at++) {
        model[at] = pick(is_finite(model[at]), model[at], every(0));
    }
}

// Whether the first stage solves its equations: either to rounding, entry by entry (Oettli and Prager), or
// far within the step's tolerance. The order of the pivots is fixed, so nothing else says that they are
// sound.
INLINE_IF_SMALL mask is_inaccurate(const Course *course, const Stages *stages, double rtol, real shift) {
    const slot *slopes = course->model + SLOPE, *x = stages->x;
    mask inaccurate = NO_LANE, defined = NOT(NO_LANE);
    UNROLLED_IF_SMALL for (int row = 0; row < UNKNOWNS; row++) {
        real diagonal = row < STATES ? shift * x[row] : (real)x[row];
        real residual = diagonal + stages->right[row];
        real size = absolute(diagonal) + absolute(stages->right[row]);
        UNROLLED_IF_SMALL for (int at = SLOPE_STARTS[row]; at < SLOPE_STARTS[row + 1]; at++) {
            real term = slopes[at] * x[SLOPE_COLUMNS[at]];
            residual -= term;
            size += absolute(term);
        }
        real allowed = BACKWARD_ERROR * size;
        if (row < STATES) {
            allowed += NEGLIGIBLE_ERROR * shift * (course->atol[row] + rtol * absolute(course->y[row]));
        }
        inaccurate |= NOT(absolute(residual) <= allowed);
        defined &= is_finite(stages->right[row]);
    }
    return inaccurate & defined;
}

// The seventh and eighth stages are Newton's iterations with the slopes of the step's start. Where those no
// longer hold, as when y leaves the steep part of y / (K + y) with K below atol, the stages are tiny but do
// not shrink: the state stands still and shows no error. `right` is minus the eighth stage's defect.
FUNCTION mask seems_stalled(const Course *course, const Stages *stages, real h, real weight, int state) {
    real seventh = stages->changes[6][state], eighth = stages->changes[7][state];
    return (absolute(eighth - seventh) < STALLED_WITHIN * absolute(seventh)) &
           (absolute(eighth) > STALLED_SHARE * absolute(course->next[state])) &
           (GAMMA * h * weight * absolute(stages->right[state]) > 1);
}

// Rounding can look like that too. But a tolerance further on, only a stalled state's rate points onward.
// Its error is then the defect, which the slopes have not damped.
FUNCTION real stalled_squares(Course *course, const Stages *stages, const Job *job, real t1, real h) {
    slot *model = course->model;
    model[TIME] = t1;
    FOR_EACH_STATE(i) {
        real weight = error_weight(course, job, i);
        real onward = pick(stages->right[i] < 0, every(1), every(-1)) / weight;
        mask moves = seems_stalled(course, stages, h, weight, i);
        model[STATE + i] = course->next[i] + pick(moves, onward, every(0));
    }
    rates(model);
    real squares = every(0);
    FOR_EACH_STATE(i) {
        real share = GAMMA * h * error_weight(course, job, i) * stages->right[i];
        mask has_stalled = (model[STATE + i] - course->next[i]) * model[RATE + i] > 0;
        squares += pick(has_stalled, share * share, every(0));
    }
    return squares;
}

FUNCTION Attempt attempt(Course *course, Stages *stages, const Job *job, real t, real t1, real h) {
    slot *model = course->model, *x = stages->x;
    const slot *by_time = model + SLOPE + SLOPES;
    real per_h = 1.0 / h, shift = per_h * (1 / GAMMA);
    Attempt result = {every(0), every(0), NO_LANE};

    model[TIME] = t;
    FOR_EACH_STATE(i) model[STATE + i] = course->y[i];
    rates_and_slopes(model);
    drop_slopes_that_are_not_finite(model);
    factorise(&stages->factors, model + SLOPE, shift);

    UNROLLED for (int stage = 0; stage < 9; stage++) {
        if (stage > 0) {
            model[TIME] = stage_time(NODES[stage], t, t1, h);
            FOR_EACH_STATE(i) {
                stages->changes[stage - 1][i] = x[i];
                model[STATE + i] = course->y[i] + combined(STATE_WEIGHTS[stage], stages->changes, stage, i);
            }
            rates(model);
        }
        int reads_time = READS_TIME && TIME_WEIGHTS[stage] != 0;
        FOR_EACH_STATE(i) {
            real right = model[RATE + i];
            if (stage > 0) right += per_h * combined(COUPLINGS[stage], stages->changes, stage, i);
            if (reads_time) right += TIME_WEIGHTS[stage] * h * by_time[i];
            x[i] = -right;
        }
        for (int i = STATES; i < UNKNOWNS; i++) {
            x[i] = reads_time ? -TIME_WEIGHTS[stage] * h * by_time[i] : every(0);
        }
        if (stage == 0 || stage == 7) {
            UNROLLED_IF_SMALL for (int i = 0; i < UNKNOWNS; i++) stages->right[i] = x[i];
        }
        substitute(&stages->factors, x);
        if (stage == 0 && !PIVOTS) result.bad_pivot = is_inaccurate(course, stages, job->rtol, shift);
    }

    real squares = every(0);
    mask in_doubt = NO_LANE;
    FOR_EACH_STATE(i) {
        course->next[i] = course->y[i] + combined(SOLUTION_WEIGHTS, stages->changes, 8, i);
        // The eighth stage is part of `next`, so its NaN shows there. at_least keeps the ninth's.
        real error = at_least(absolute(stages->changes[7][i]), absolute(x[i]));
        real weight = error_weight(course, job, i), share = weight * error;
        in_doubt |= seems_stalled(course, stages, h, weight, i);
        squares += share * share;
    }
    if (any(in_doubt)) squares += stalled_squares(course, stages, job, t1, h);
    result.squared_error = squares * (1.0 / STATES);
    return result;
}

FUNCTION void interpolant(Course *course, Stages *stages, real h) {
    FOR_EACH_STATE(i) {
        UNROLLED for (int power = 0; power < 4; power++) {
            course->powers[power][i] = combined(POWERS[power], stages->changes, 8, i);
        }
    }
}

FUNCTION void carry_over(Stages *stages, mask accepted, int state) {}
