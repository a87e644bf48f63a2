// The watcher that keeps whole trajectories. `found` is (members, STATES, padded_times).
//
// A watcher follows one member. The driver puts the states at LANES output times in `seen`, and then calls `watch`.

typedef struct {
    slot seen[STATE + STATES];
} Watcher;

FUNCTION void begin_watching(Watcher *watcher, const Job *job, integer member) {}

FUNCTION void watch(Watcher *watcher, const Job *job, integer member, integer first_row) {
    double *found = job->found + member * STATES * job->padded_times + first_row;
    FOR_EACH_STATE(i) store(found + i * job->padded_times, watcher->seen[STATE + i]);
}

FUNCTION void end_watching(Watcher *watcher, const Job *job, integer member) {}
