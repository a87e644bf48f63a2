// exp, log, log10 and pow on `real`, after maths.h. exp, log and log10 are within 1 ULP and pow is within 2,
// with or without fused multiply-add. Special values are those of C99. Nothing branches, so no lane can
// affect another. Each polynomial is a minimax fit by Lawson's iteration, whose coefficients were rounded
// one at a time from the lowest, with the rest fitted again.

#if LANES == 1  // the C library's or CUDA's, with their accuracy

LANE_BY_LANE(exp)
LANE_BY_LANE(log)
LANE_BY_LANE(log10)
LANE_BY_LANE_OF_TWO(pow)
FUNCTION real lanes_exp_inline(real x) { return exp(x); }

#else


// A number held as a sum, for more precision than a double has.
typedef struct {
    real head, tail;
} head_and_tail;

#define LOG2_OF_E 1.4426950408889634
#define LN2_HEAD 0x1.62e42ffp-1  // short, so that its product with an exponent is exact
#define LN2_TAIL (-4.2009150726810846e-11)

// The first `count` bits of the significand. A product of factors with 53 bits between them is exact.
FUNCTION real leading_bits(real value, int count) {
    return (real)((lane_bits)value & (~0ULL << (53 - count)));
}

#if LANES == 8

// Each lane's entry of a table of 16, by the low four bits of its index.
FUNCTION real look_up(const real table[2], mask index) {
#if defined(__clang__)
    typedef long long words __attribute__((vector_size(64)));
    return __builtin_ia32_vpermi2varpd512(table[0], (words)index, table[1]);
#else
    return __builtin_shuffle(table[0], table[1], index);
#endif
}

// exp(head + tail), for |head| <= 750 and |tail| < 1e-4. Tang's method, with the table in registers:
// the argument is k ln 2 + r, where k is a multiple of 1/16 and |r| <= ln 2 / 32.
FUNCTION real exp_in_range(real head, real tail) {
    // 2^(j/16), and the relative error that rounding left in each.
    static const real powers[2] = {
        {1.0, 1.0442737824274138, 1.0905077326652577, 1.1387886347566916,
         1.189207115002721, 1.241857812073484, 1.2968395546510096, 1.3542555469368927},
        {1.4142135623730951, 1.4768261459394993, 1.5422108254079407, 1.6104903319492543,
         1.681792830507429, 1.7562521603732995, 1.8340080864093424, 1.9152065613971474}};
    static const real corrections[2] = {
        {0.0, 8.1893e-17, -2.7939e-17, 7.8266e-17, 3.3485e-17, 3.7509e-17, 1.9573e-17, 5.6865e-17},
        {-6.8358e-17, -2.3591e-17, 5.1548e-17, 1.5341e-17, 4.8752e-17, 1.6855e-17, 1.7901e-17, -5.5451e-17}};

    real shifted = head * LOG2_OF_E + 0x1.8p48;  // the sum's last bit is worth 1/16
    real k = shifted - 0x1.8p48;
    real r = (head - k * LN2_HEAD) + (tail - k * LN2_TAIL);

    // (exp(r) - 1) / r. The fit is within 2^-56 of exp(r).
    real series = 0.008333472684074125 + r * 0.0013889128702155428;
    series = 0.04166666665969472 + r * series;
    series = 0.1666666666439311 + r * series;
    series = 0.5000000000000006 + r * series;
    series = 1.0 + r * series;

    real power = look_up(powers, (mask)shifted);
    real unscaled = power + power * (look_up(corrections, (mask)shifted) + r * series);
    // Times 2^floor(k), in all lanes (255) and the current rounding mode (4).
    return __builtin_ia32_scalefpd512_mask(unscaled, k, unscaled, 255, 4);
}

#else

// exp(head + tail), for |head| <= 750 and |tail| < 1e-4. Cody and Waite's reduction:
// the argument is k ln 2 + r, where k is whole and |r| <= ln 2 / 2.
FUNCTION real exp_in_range(real head, real tail) {
    const double shift = 0x1.8p52 + 2 * 1023;  // leaves k and two exponent biases in the low bits
    real shifted = head * LOG2_OF_E + shift;
    real k = shifted - shift;
    real r_head = head - k * LN2_HEAD, r_tail = tail - k * LN2_TAIL;
    real r = r_head + r_tail, r2 = r * r;

    // (exp(r) - 1 - r) / r^2, two terms at a time for a shorter chain. The fit is within 2^-57 of exp(r).
    real series = 2.763180483082852e-07 + r * 2.5098182891806453e-08;
    series = (2.4801488516583348e-05 + r * 2.7557273363599773e-06) + r2 * series;
    series = (0.0013888888948350013 + r * 0.00019841269859315912) + r2 * series;
    series = (0.04166666666651048 + r * 0.008333333333331293) + r2 * series;
    series = 0.5000000000000013 + r * (0.16666666666666666 + r * series);

    real sum = 1.0 + r_head;
    real lost = (1.0 - sum) + r_head;
    real unscaled = sum + ((lost + r_tail) + r2 * series);

    // 2^k may be no double, so it is applied in two halves. Only the second product can round.
    lane_bits half = (lane_bits)shifted >> 1;
    return unscaled * (real)(half << 52) * (real)(((lane_bits)shifted - half) << 52);
}

#endif

// Beyond these limits exp is 0 or infinite. A NaN passes through.
FUNCTION real within_exp_range(real x) {
    const real lowest = every(-746.0), highest = every(710.0);
#if defined(__AVX__)
    // GCC 12 makes a comparison and a blend of each limit, which slows exp by a quarter.
    __asm__("vmaxpd %2, %1, %0" : "=v"(x) : "v"(lowest), "v"(x));
    __asm__("vminpd %2, %1, %0" : "=v"(x) : "v"(highest), "v"(x));
    return x;
#else
    return at_most(highest, at_least(lowest, x));
#endif
}

// For loop bodies. Adding -0.0 changes nothing, so the compiler drops the tail.
FUNCTION real lanes_exp_inline(real x) { return exp_in_range(within_exp_range(x), every(-0.0)); }
LARGE_FUNCTION real lanes_exp(real x) { return lanes_exp_inline(x); }

// A positive, finite x as 2^exponent (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
typedef struct {
    real exponent, f;
} log_argument;

FUNCTION log_argument reduce_for_log(real x) {
    const lane_bits one = (lane_bits)every(1.0), root_of_half = (lane_bits)every(0.7071067811865476);
    mask subnormal = x < 0x1p-1022;
    // Its bits are a whole number of 2^-1074. Reading them so avoids slow arithmetic on a subnormal.
    real count = (real)((lane_bits)x | (lane_bits)every(0x1p52)) - 0x1p52;
    lane_bits bits = (lane_bits)pick(subnormal, count, x);
    lane_bits biased = (bits + (one - root_of_half)) >> 52;

    log_argument reduced;
    real offset = pick(subnormal, every(0x1p52 + 1023 + 1074), every(0x1p52 + 1023));
    reduced.exponent = (real)(biased | (lane_bits)every(0x1p52)) - offset;
    reduced.f = (real)(bits - (biased << 52) + one) - 1.0;
    return reduced;
}

// (2 atanh(s) - 2 s - 2/3 s^3) / s^5 in z = s^2, for |s| < 0.1716. The fit is within 2^-66 of 2 atanh(s),
// relatively.
FUNCTION real atanh_series(real z) {
    real z2 = z * z;
    real series = 0.13256817213648905 + z * 0.13196334251359834;
    series = (0.18181784366795536 + z * 0.1538675735075288) + z2 * series;
    series = (0.2857142857009958 + z * 0.2222222251992503) + z2 * series;
    return 0.40000000000002256 + z * series;
}

// `logarithm` where x is positive and finite, and elsewhere what every logarithm of x is.
FUNCTION real with_special_logs(real x, real logarithm) {
    real result = pick(x < (double)INFINITY, logarithm, x);
    result = pick(x == 0.0, every(-(double)INFINITY), result);
    return pick(x < 0.0, every((double)NAN), result);
}

// log(1 + f) = 2 atanh(s) with s = f / (2 + f). As 2 s = f - f^2/2 + s f^2/2, the large terms need no s,
// and the division's error reaches only small ones.
LARGE_FUNCTION real lanes_log(real x) {
    log_argument reduced = reduce_for_log(x);
    real f = reduced.f, half_square = 0.5 * f * f;
    real s = f / (2.0 + f), z = s * s;
    real higher = s * (half_square + z * (2.0 / 3.0 + z * atanh_series(z)));

    real octaves = reduced.exponent * LN2_HEAD;
    real sum = octaves + f;
    real lost = (octaves - sum) + f;
    return with_special_logs(x, sum + ((higher + (lost + reduced.exponent * LN2_TAIL)) - half_square));
}

// log(x) to about 2^-63, relatively, with a head of 26 bits. It is 2 atanh(s) again, but at an s cut to 17
// bits, whose cube is exact. The addition theorem gives what the cut left out, as 2 atanh(rest).
FUNCTION head_and_tail precise_log(real x) {
    log_argument reduced = reduce_for_log(x);
    real f = reduced.f, f_head = leading_bits(f, 26);
    real s = leading_bits(f / (2.0 + f), 17), z = s * s, cube = z * s;
    real rest = (((f - 2.0 * s) - s * f_head) - s * (f - f_head)) / (2.0 + (f - s * f));

    // The three large terms are exact, and so is their difference from the head.
    real octaves = reduced.exponent * LN2_HEAD;
    real linear = 2.0 * s;
    real cubic = leading_bits(cube * (2.0 / 3.0), 26);
    real small = (cube - 1.5 * cubic) * (2.0 / 3.0) + reduced.exponent * LN2_TAIL;
    small += rest * (2.0 + (2.0 / 3.0) * rest * rest);
    small += cube * z * atanh_series(z);

    head_and_tail logarithm;
    logarithm.head = leading_bits(octaves + linear + cubic + small, 26);
    logarithm.tail = (octaves - logarithm.head) + linear + cubic + small;
    return logarithm;
}

// The precise logarithm times 1 / ln 10, rounded once. That makes it exact at powers of ten.
LARGE_FUNCTION real lanes_log10(real x) {
    const double factor = 0.4342944819032518;
    const double factor_head = 0x1.bcb7b18p-2, factor_tail = -2.6524694553078553e-09;
    head_and_tail logarithm = precise_log(x);
    real small = logarithm.head * factor_tail + logarithm.tail * factor;
    return with_special_logs(x, logarithm.head * factor_head + small);
}

// exp(y log |x|), with the product held as a sum, since exp magnifies its error up to 745 times.
LARGE_FUNCTION real lanes_pow(real x, real y) {
    const real zero = every(0.0), one = every(1.0), infinity = every((double)INFINITY);
    real size = absolute(x), y_head = leading_bits(y, 26);
    head_and_tail logarithm = precise_log(size);
    real head = y_head * logarithm.head;
    real tail = (y - y_head) * logarithm.head + y * logarithm.tail;

    // Out of range the result is 0, infinite or NaN. Those lanes take exp(0), because underflow is slow.
    real rough = y * with_special_logs(size, logarithm.head);
    mask in_range = absolute(rough) < 749.0;
    real result = exp_in_range(pick(in_range, head, zero), pick(in_range, tail, zero));
    result = pick(in_range, result, at_least(zero, rough * infinity));

    // An odd power keeps the base's sign. A fractional power of a finite, negative base is NaN.
    mask whole = lanes_rint(y) == y;
    mask odd = whole & (2.0 * lanes_rint(0.5 * y) != y);
    result = (real)((mask)result | (odd & (mask)x & (mask)every(-0.0)));
    result = pick(NOT(whole) & (x < 0.0) & (x > -infinity), every((double)NAN), result);

    // C99 gives 1 for these, although `rough` may be NaN.
    return pick((y == 0.0) | (x == 1.0) | ((x == -1.0) & (absolute(y) == infinity)), one, result);
}

#endif
