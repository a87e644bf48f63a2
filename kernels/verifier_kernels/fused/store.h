// The watcher that keeps whole trajectories. `found` is (members, times, KEPT), and `observe` leaves those
// variables at KEPT_SLOTS.
//
// A watcher follows one member. The driver puts the states at LANES output times in `seen`, and calls
// `watch`.

typedef struct {
    slot seen[OBSERVED_SLOTS];
} Watcher;

FUNCTION void begin_watching(Watcher *watcher, const Job *job, integer member) {
    load_observed_parameters(watcher->seen, job, member);
}

FUNCTION void watch(Watcher *watcher, const Job *job, integer member, integer first_row) {
    observe(watcher->seen);
    double *found = job->found + (member * job->times + first_row) * KEPT;
    for (int lane = 0; lane < LANES && first_row + lane < job->times; lane++, found += KEPT) {
        UNROLLED_IF_SMALL for (int at = 0; at < KEPT; at++) {
            found[at] = LANE(watcher->seen[KEPT_SLOTS[at]], lane);
        }
    }
}

FUNCTION void end_watching(Watcher *watcher, const Job *job, integer member) {}
