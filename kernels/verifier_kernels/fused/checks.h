// The watcher that checks a member's variables and keeps only their extremes, with the scores of checks.py.
//
// Check 0 is finiteness, the next SIGNS are sign checks, and the rest hold sums. Check k reads the variables
// TERM_VARIABLES[TERM_STARTS[k] .. TERM_STARTS[k + 1]), which `observe` leaves at TERM_SLOTS.
// `given` is (CHECKS, 3): the floor or atol, the rtol, and a sum's baseline, or NaN for the first row's.
// `found` is (CHECKS, RECORD_FIELDS, members).

#define LARGEST_DOUBLE 1.7976931348623157e308

enum {
    FAILURES, FIRST_ROW, FIRST_VALUE, FIRST_VARIABLE, WORST_SCORE, WORST_ROW, WORST_VALUE, WORST_VARIABLE,
    BASELINE, IN_DOUBT, RECORD_FIELDS, LIMIT = RECORD_FIELDS, NOTEWORTHY, KEPT_FIELDS
};

typedef struct {
    slot seen[OBSERVED_SLOTS];
    number records[CHECKS][KEPT_FIELDS];
} Watcher;

// A check's result at LANES output times. The value is the variable's, or else the sum.
typedef struct {
    real score, value, variable;
} Scored;

#define FOR_EACH_TERM(at, check) FOR_EACH_BETWEEN(at, TERM_STARTS[check], TERM_STARTS[check + 1], TERM_SLOTS)

FUNCTION void begin_watching(Watcher *watcher, const Job *job, integer member) {
    load_observed_parameters(watcher->seen, job, member);
    UNROLLED_IF_SMALL for (int check = 0; check < CHECKS; check++) {
        number *record = watcher->records[check];
        UNROLLED for (int field = 0; field < RECORD_FIELDS; field++) record[field] = 0.0;
        record[LIMIT] = job->given[3 * check];
        record[NOTEWORTHY] = NAN;  // no score is at most that, so the first row is noted
    }
}

FUNCTION void note(number *record, Scored scored, const Job *job, integer first_row) {
    if (!any(NOT(scored.score <= (double)record[NOTEWORTHY]))) return;
    for (int lane = 0; lane < LANES && first_row + lane < job->times; lane++) {
        double score = LANE(scored.score, lane), row = (double)(first_row + lane);
        if (row == 0 || score > record[WORST_SCORE]) {
            record[WORST_SCORE] = score;
            record[WORST_ROW] = row;
            record[WORST_VALUE] = LANE(scored.value, lane);
            record[WORST_VARIABLE] = LANE(scored.variable, lane);
        }
        if (score <= record[LIMIT]) continue;
        if (record[FAILURES] == 0) {
            record[FIRST_ROW] = row;
            record[FIRST_VALUE] = LANE(scored.value, lane);
            record[FIRST_VARIABLE] = LANE(scored.variable, lane);
        }
        record[FAILURES] = record[FAILURES] + 1;
    }
    record[NOTEWORTHY] = record[WORST_SCORE] < record[LIMIT] ? record[WORST_SCORE] : record[LIMIT];
}

// Scores 1 for a row with a NaN or an infinity, and names the first.
FUNCTION Scored finiteness(const slot *seen) {
    Scored scored = {every(0), every(0), every(0)};
    mask all_finite = NOT(NO_LANE);
    FOR_EACH_TERM(at, 0) all_finite &= is_finite(seen[TERM_SLOTS[at]]);
    if (!any(NOT(all_finite))) return scored;
    FOR_EACH_TERM(at, 0) {
        mask is_first = NOT(is_finite(seen[TERM_SLOTS[at]])) & (scored.score == 0);
        scored.score = pick(is_first, every(1), scored.score);
        scored.value = pick(is_first, seen[TERM_SLOTS[at]], scored.value);
        scored.variable = pick(is_first, every(TERM_VARIABLES[at]), scored.variable);
    }
    return scored;
}

// Scores minus the lowest value. The first NaN counts as the lowest, and scores as minus infinity does.
FUNCTION Scored positivity(const slot *seen, int check) {
    real lowest = every(INFINITY), variable = every(TERM_VARIABLES[TERM_STARTS[check]]);
    FOR_EACH_TERM(at, check) {
        real value = seen[TERM_SLOTS[at]];
        mask is_lower = NOT(value >= lowest) & (lowest == lowest);
        lowest = pick(is_lower, value, lowest);
        variable = pick(is_lower, every(TERM_VARIABLES[at]), variable);
    }
    Scored scored = {pick(lowest == lowest, 0.0 - lowest, every(INFINITY)), lowest, variable};
    return scored;
}

FUNCTION void hold_to_baseline(number *record, const double *given, double first_sum) {
    double baseline = given[2] == given[2] ? given[2] : first_sum;
    double limit = given[0] + LANE(rounded_product(every(given[1]), every(fabs(baseline))), 0);
    record[BASELINE] = baseline;
    record[LIMIT] = limit < LARGEST_DOUBLE ? limit : LARGEST_DOUBLE;
}

// Scores |sum - baseline|. A sum in doubt, or one that is not finite, leaves the member to the array kernels.
FUNCTION Scored drift(const slot *seen, int check, number *record, const Job *job, integer first_row) {
    Sum sum = {every(0), every(0), every(0), every(0)};
    FOR_EACH_TERM(at, check) {
        real term = rounded_product(every(TERM_WEIGHTS[at]), seen[TERM_SLOTS[at]]);
        if (at == TERM_STARTS[check]) sum.high = term;
        else if (at == TERM_STARTS[check] + 1) sum.high = two_sum(sum.high, term, &sum.middle);
        else add_term(&sum, term);
    }
    mask in_doubt;
    real total = rounded_sum(&sum, TERM_STARTS[check + 1] - TERM_STARTS[check], &in_doubt);
    if (any(in_doubt)) record[IN_DOUBT] = 1.0;
    if (first_row == 0) hold_to_baseline(record, job->given + 3 * check, LANE(total, 0));
    Scored scored = {absolute(total - (double)record[BASELINE]), total, every(0)};
    return scored;
}

INLINE_IF_SMALL void watch(Watcher *watcher, const Job *job, integer member, integer first_row) {
    observe(watcher->seen);
    note(watcher->records[0], finiteness(watcher->seen), job, first_row);
    UNROLLED_IF_SMALL for (int check = 1; check < CHECKS; check++) {
        number *record = watcher->records[check];
        if (check <= SIGNS) note(record, positivity(watcher->seen, check), job, first_row);
        else note(record, drift(watcher->seen, check, record, job, first_row), job, first_row);
    }
}

FUNCTION void end_watching(Watcher *watcher, const Job *job, integer member) {
    UNROLLED_IF_SMALL for (int check = 0; check < CHECKS; check++) {
        UNROLLED for (int field = 0; field < RECORD_FIELDS; field++) {
            integer row = check * RECORD_FIELDS + field;
            job->found[row * job->members + member] = watcher->records[check][field];
        }
    }
}
