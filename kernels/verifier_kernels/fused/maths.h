// Roots, rounding and the C library's functions on `real`. exponential.h has exp, log, log10 and pow.

// Each of these calls the C library, or CUDA's, once for each lane.
#if LANES == 1

#define LANE_BY_LANE(name) \
    FUNCTION real lanes_##name(real x) { return name(x); }
#define LANE_BY_LANE_OF_TWO(name) \
    FUNCTION real lanes_##name(real x, real y) { return name(x, y); }

#else

#define LANE_BY_LANE(name)                                                \
    LARGE_FUNCTION real lanes_##name(real x) {                            \
        for (int lane = 0; lane < LANES; lane++) x[lane] = name(x[lane]); \
        return x;                                                         \
    }
#define LANE_BY_LANE_OF_TWO(name)                                                  \
    LARGE_FUNCTION real lanes_##name(real x, real y) {                             \
        for (int lane = 0; lane < LANES; lane++) x[lane] = name(x[lane], y[lane]); \
        return x;                                                                  \
    }

#endif

LANE_BY_LANE(sin)
LANE_BY_LANE(cos)
LANE_BY_LANE(tan)
LANE_BY_LANE(asin)
LANE_BY_LANE(acos)
LANE_BY_LANE(atan)
LANE_BY_LANE(sinh)
LANE_BY_LANE(cosh)
LANE_BY_LANE(tanh)
LANE_BY_LANE(asinh)
LANE_BY_LANE(acosh)
LANE_BY_LANE(atanh)
LANE_BY_LANE(log1p)
LANE_BY_LANE(expm1)
LANE_BY_LANE(cbrt)
LANE_BY_LANE(erf)
LANE_BY_LANE(tgamma)
LANE_BY_LANE_OF_TWO(atan2)
LANE_BY_LANE_OF_TWO(fmod)

// One instruction on a whole vector. It is assembly because GCC and Clang differ in their builtins.
#if defined(__AVX__)
#define INSTRUCTION(name, text)                     \
    FUNCTION real lanes_##name(real x) {            \
        __asm__(text " %1, %0" : "=v"(x) : "v"(x)); \
        return x;                                   \
    }
#elif defined(__x86_64__)
#define INSTRUCTION(name, text)                     \
    FUNCTION real lanes_##name(real x) {            \
        __asm__(text " %1, %0" : "=x"(x) : "x"(x)); \
        return x;                                   \
    }
#elif defined(__aarch64__)
#define INSTRUCTION(name, text)                           \
    FUNCTION real lanes_##name(real x) {                  \
        __asm__(text " %0.2d, %1.2d" : "=w"(x) : "w"(x)); \
        return x;                                         \
    }
#endif

#if LANES == 1 || !defined(INSTRUCTION)

LANE_BY_LANE(sqrt)
LANE_BY_LANE(rint)
LANE_BY_LANE(floor)
LANE_BY_LANE(ceil)
LANE_BY_LANE(trunc)

#elif defined(__aarch64__)

INSTRUCTION(sqrt, "fsqrt")
INSTRUCTION(rint, "frintn")
INSTRUCTION(floor, "frintm")
INSTRUCTION(ceil, "frintp")
INSTRUCTION(trunc, "frintz")

#elif defined(__AVX512VL__) || LANES == 8

// The constant is the direction of rounding, plus 8 so that no inexact result is signalled.
INSTRUCTION(sqrt, "vsqrtpd")
INSTRUCTION(rint, "vrndscalepd $8,")
INSTRUCTION(floor, "vrndscalepd $9,")
INSTRUCTION(ceil, "vrndscalepd $10,")
INSTRUCTION(trunc, "vrndscalepd $11,")

#elif LANES == 4

INSTRUCTION(sqrt, "vsqrtpd")
INSTRUCTION(rint, "vroundpd $8,")
INSTRUCTION(floor, "vroundpd $9,")
INSTRUCTION(ceil, "vroundpd $10,")
INSTRUCTION(trunc, "vroundpd $11,")

#else

INSTRUCTION(sqrt, "sqrtpd")

FUNCTION real with_sign_of(real value, real x) {
    return (real)((mask)absolute(value) | ((mask)x & (mask)every(-0.0)));
}

// SSE2 has no instruction that rounds. From 2^52 up every double is whole, so adding 2^52 rounds.
FUNCTION real lanes_rint(real x) {
    real size = absolute(x);
    return with_sign_of(pick(size < 0x1p52, (size + 0x1p52) - 0x1p52, size), x);
}

FUNCTION real lanes_floor(real x) {
    real nearest = lanes_rint(x);
    return pick(nearest > x, nearest - 1.0, nearest);
}

FUNCTION real lanes_ceil(real x) { return -lanes_floor(-x); }
FUNCTION real lanes_trunc(real x) { return with_sign_of(lanes_floor(absolute(x)), x); }

#endif
