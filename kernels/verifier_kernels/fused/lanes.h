// `real` is a double for each lane, and a lane holds one member. With ONE_LANE it is a plain double: that
// serves a single solve and a GPU's thread. Every file here is C, and also C++ as NVRTC takes it.

#if defined(__CUDACC_RTC__)
#define FUNCTION static __device__ __forceinline__
#define LARGE_FUNCTION static __device__ __noinline__
#define TABLE static __device__ const
#define INFINITY __longlong_as_double(0x7ff0000000000000LL)
#define NAN __longlong_as_double(0x7ff8000000000000LL)
#else
#include <math.h>
#define FUNCTION static inline __attribute__((always_inline))
#define LARGE_FUNCTION static __attribute__((noinline, unused))
#define TABLE static const __attribute__((unused))
#endif

typedef long long integer;

#if defined(ONE_LANE)
#define LANES 1
#elif defined(__AVX512DQ__)
#define LANES 8
#elif defined(__AVX__)
#define LANES 4
#else
#define LANES 2  // SSE2 and Arm's NEON
#endif

// A comparison gives a mask. Combine masks with &, | and NOT.
#define NOT(condition) ((condition) == 0)

#if LANES == 1

typedef double real;
typedef int mask;
#define LANE(value, lane) (value)

FUNCTION real every(double value) { return value; }
FUNCTION real pick(mask condition, real then, real otherwise) { return condition ? then : otherwise; }
FUNCTION real absolute(real value) { return fabs(value); }
FUNCTION unsigned lanes_where(mask condition) { return condition != 0; }

#else

typedef double real __attribute__((vector_size(8 * LANES)));
typedef __typeof__((real){0} < (real){0}) mask;
#define LANE(value, lane) (value)[lane]

FUNCTION real every(double value) { return value - (real){0}; }

FUNCTION real pick(mask condition, real then, real otherwise) {
    return (real)((condition & (mask)then) | (~condition & (mask)otherwise));
}

FUNCTION real absolute(real value) { return (real)((mask)value & 0x7fffffffffffffffLL); }

// A bit for each lane. These are builtins because <immintrin.h> takes longer to compile than a model does.
FUNCTION unsigned lanes_where(mask condition) {
#if LANES == 8
    typedef long long words __attribute__((vector_size(64)));
    return __builtin_ia32_cvtq2mask512((words)condition);
#elif LANES == 4
    return __builtin_ia32_movmskpd256((real)condition);
#else
    return (condition[0] & 1) | (condition[1] & 2);
#endif
}

#endif

FUNCTION int any(mask condition) { return lanes_where(condition) != 0; }
FUNCTION mask is_finite(real value) { return absolute(value) < (double)INFINITY; }

// Both give `right` if either is NaN, as one instruction of x86 does.
FUNCTION real at_least(real left, real right) { return pick(left > right, left, right); }
FUNCTION real at_most(real left, real right) { return pick(left < right, left, right); }

// A product that is rounded by itself. The compiler may fuse any other with the sum that it enters.
FUNCTION real rounded_product(real left, real right) {
#if defined(__CUDACC_RTC__)
    return __dmul_rn(left, right);
#else
    real product = left * right;
#if defined(__x86_64__)
    __asm__("" : "+v"(product));
#elif defined(__aarch64__)
    __asm__("" : "+w"(product));
#else
    __asm__("" : "+m"(product));
#endif
    return product;
#endif
}
