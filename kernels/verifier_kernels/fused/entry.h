// What the host calls.

typedef struct {
    Course course;
    Stages stages;
    Watcher watchers[LANES];
} Workspace;

#if defined(__cplusplus)
extern "C" {
#endif

#if defined(THREADS)

#if defined(__CUDACC_RTC__)
#define KERNEL __global__
#define THREAD_NUMBER ((integer)blockIdx.x * blockDim.x + threadIdx.x)
#else  // the tests run the threads one after another on the CPU
#define KERNEL
#define THREAD_NUMBER thread_number
integer thread_number;
#endif

// Each thread takes members until none is left. The allocated array has a Workspace for each group of
// INTERLEAVED threads.
KERNEL void solve(const Job job, Workspace *allocated) {
#if defined(INTERLEAVED)
    integer thread = THREAD_NUMBER;
    Workspace *own = (Workspace *)((double *)(allocated + thread / INTERLEAVED) + thread % INTERLEAVED);
    solve_members(&job, &own->course, &own->stages, own->watchers);
#else
    Course course = {{0}};
    Stages stages = {{{0}}};
    Watcher watcher = {{0}};
    solve_members(&job, &course, &stages, &watcher);
#endif
}

KERNEL void measure(integer *workspace_bytes) { *workspace_bytes = sizeof(Workspace); }

#else

integer lanes(void) { return LANES; }
integer workspace_bytes(void) { return sizeof(Workspace); }

// The workspace is aligned to 64 bytes and filled with zeros.
void solve(const Job *shared, Workspace *workspace) {
    const Job job = *shared;
    solve_members(&job, &workspace->course, &workspace->stages, workspace->watchers);
}

#endif

#if defined(__cplusplus)
}
#endif
