// CUDA on a CPU, as far as the fused kernel uses it. The kernel's text follows this file, unchanged.
//
// Each thread is a coroutine that runs until its next vote, so all the grid's members are in work at once,
// as on a GPU. A vote that a warp's threads do not all come to would hang a GPU, and aborts here.

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#undef INFINITY
#undef NAN
#undef HUGE_VAL
#define __CUDACC_RTC__
#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))

static double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
static long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }
static double __dmul_rn(double left, double right) {
    volatile double product = left * right;
    return product;
}
static unsigned long long atomicAdd(unsigned long long *at, unsigned long long more) {
    return (*at += more) - more;
}

namespace warps {

enum { SIZE = 32, STACK_BYTES = 1 << 16, RETURNED = -1 };

struct Thread {
    ucontext_t context;
    int line;  // of the vote that it waits at
    unsigned vote, ballot;
};

struct Index {
    unsigned x;
};

static thread_local Index block_index, thread_index;
static thread_local Thread *running;
static thread_local ucontext_t scheduler;
static thread_local void (*kernel)(void **), **arguments;

static unsigned ballot(bool vote, int line) {
    Thread *own = running;
    own->vote = vote, own->line = line;
    swapcontext(&own->context, &scheduler);
    return own->ballot;
}

static void begin() {
    kernel(arguments);
    running->line = RETURNED;
}

// Brings a warp to its next vote, and counts that. False once it has returned.
static bool advance(Thread *warp) {
    if (warp->line == RETURNED) return false;
    unsigned votes = 0;
    for (unsigned lane = 0; lane < SIZE; lane++) {
        running = warp + lane, thread_index.x = lane;
        swapcontext(&scheduler, &running->context);
        votes |= warp[lane].vote << lane;
        if (warp[lane].line != warp->line) fputs("threads are at different votes\n", stderr), abort();
    }
    for (unsigned lane = 0; lane < SIZE; lane++) warp[lane].ballot = votes;
    return true;
}

static void run(void (*function)(void **), void **given, unsigned blocks) {
    kernel = function, arguments = given;
    Thread *threads = (Thread *)calloc(blocks * SIZE, sizeof(Thread));
    char *stacks = (char *)malloc((size_t)blocks * SIZE * STACK_BYTES);
    for (size_t at = 0; at < blocks * SIZE; at++) {
        ucontext_t *context = &threads[at].context;
        getcontext(context);
        context->uc_stack.ss_sp = stacks + at * STACK_BYTES, context->uc_stack.ss_size = STACK_BYTES;
        context->uc_link = &scheduler;
        makecontext(context, begin, 0);
    }
    for (bool goes_on = true; goes_on;) {
        goes_on = false;
        for (block_index.x = 0; block_index.x < blocks; block_index.x++) {
            goes_on |= advance(threads + block_index.x * SIZE);
        }
    }
    free(threads), free(stacks);
}

}  // namespace warps

#define blockIdx warps::block_index
#define threadIdx warps::thread_index
#define __all_sync(lanes, vote) (warps::ballot(vote, __LINE__) == (lanes))
#define __any_sync(lanes, vote) (warps::ballot(vote, __LINE__) != 0)
#define __syncwarp(lanes) warps::ballot(true, __LINE__)
