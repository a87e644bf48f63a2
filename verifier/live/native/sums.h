/* Drift as batch defines it (checks/weighted_sum.py): from the correctly rounded sum, and exact for counts. */
#ifndef VERIFIER_SUMS_H
#define VERIFIER_SUMS_H

#include "tables.h"

typedef __int128 Wide;
typedef unsigned __int128 UnsignedWide;

/* One array of a snapshot: exactly one pointer is set. */
typedef struct {
    const double *conc;
    const long long *counts;
} Values;

INLINE double value_at(Values values, size_t column) {
    return values.conc ? values.conc[column] : (double)values.counts[column];
}

/* Adds, and returns what rounding lost (Knuth's TwoSum). */
INLINE double add(double *total, double term) {
    double sum = *total + term, from_term = sum - *total;
    double error = (*total - (sum - from_term)) + (term - from_term);
    *total = sum;
    return error;
}

/* A fixed-point number that spans every double, from 2^-1074 up, in 32-bit digits with room for carries. */
enum { DIGITS = 68 };
typedef struct {
    int64_t digits[DIGITS];
} Accumulator;

static void accumulate(Accumulator *sum, double finite) {
    uint64_t bits = bits_of(finite), exponent = bits << 1 >> 53, place = exponent - (exponent > 0);
    UnsignedWide mantissa = (UnsignedWide)(bits << 12 >> 12 | (uint64_t)(exponent > 0) << 52) << place % 32;
    for (int64_t *digit = sum->digits + place / 32; mantissa; mantissa >>= 32)
        *digit++ += (bits >> 63 ? -1 : 1) * (int64_t)(uint32_t)mantissa;
}

/* Returns whether the number is negative. */
static bool carry(int64_t *digits) {
    for (int i = 0; i + 1 < DIGITS; i++) digits[i + 1] += digits[i] >> 32, digits[i] &= UINT32_MAX;
    return digits[DIGITS - 1] < 0;
}

static double rounded(Accumulator *sum) {
    int64_t *digits = sum->digits;
    bool negative = carry(digits);
    if (negative) {
        for (int i = 0; i < DIGITS; i++) digits[i] = -digits[i];
        carry(digits);
    }
    int low = DIGITS - 3;
    while (low > 0 && !digits[low + 2]) low--;
    UnsignedWide leading = (UnsignedWide)digits[low + 2] << 64 | (UnsignedWide)digits[low + 1] << 32 | digits[low];
    for (int i = 0; i < low; i++) leading |= digits[i] != 0; /* breaks a tie that is none */
    return ldexp(negative ? -(double)leading : (double)leading, 32 * low - 1074);
}

/* NaN where a term is not finite. */
static double rounded_sum(const Term *terms, size_t count, Values values) {
    double high = 0, low = 0, lost = 0;
    for (const Term *term = terms; term < terms + count; term++)
        lost += fabs(add(&low, add(&high, term->weight * value_at(values, term->column))));
    if (lost == 0) return high + low;
    double margin = 2 * lost + fabs(low) * DBL_EPSILON, below = high + (low - margin);
    if (below == high + (low + margin)) return below;

    Accumulator sum = {{0}};
    for (const Term *term = terms; term < terms + count; term++) {
        double product = term->weight * value_at(values, term->column);
        if (!isfinite(product)) return NAN;
        accumulate(&sum, product);
    }
    return rounded(&sum);
}

/* The weights' magnitudes add up to less than 2^61, so this cannot wrap. */
static Wide whole_sum(const Term *terms, size_t count, const long long *counts) {
    Wide total = 0;
    for (const Term *term = terms; term < terms + count; term++)
        total += (Wide)term->whole_weight * counts[term->column];
    return total;
}

INLINE Wide whole_of(const Baseline *baseline) {
    return (Wide)((UnsignedWide)(uint64_t)baseline->high << 64 | baseline->low);
}

static double rounded_difference(Wide total, double other) {
    if (!isfinite(other)) return other;
    Accumulator sum = {{0}};
    accumulate(&sum, -other);
    accumulate(&sum, ldexp((double)(int64_t)(total >> 96), 96));
    for (int shift = 0; shift < 96; shift += 32) accumulate(&sum, ldexp((uint32_t)(total >> shift), shift));
    return rounded(&sum);
}

/* Infinite where it would be NaN. */
static double drift_of(const Tables *tables, const Sum *sum, Values values, const Baseline *baseline) {
    const Term *terms = tables->terms + sum->first_term;
    double drift;
    if (values.counts && sum->is_whole) {
        Wide total = whole_sum(terms, sum->term_count, values.counts) - whole_of(baseline);
        double whole = baseline->beyond != 0       ? rounded_difference(total, baseline->beyond)
                       : total == (int64_t)total ? (double)(int64_t)total
                                                   : (double)total;
        drift = (whole - baseline->fraction) * sum->unit;
    } else
        drift = rounded_sum(terms, sum->term_count, values) - baseline->value;
    return isnan(drift) ? INFINITY : fabs(drift);
}

/* The sum of `values` as a baseline for either array. Mirrors InvariantSum.baseline in tables.py. */
static Baseline baseline_from(const Tables *tables, const Sum *sum, Values values) {
    const Term *terms = tables->terms + sum->first_term;
    Baseline baseline = {0};
    Wide whole = 0;
    if (values.counts && sum->is_whole) {
        whole = whole_sum(terms, sum->term_count, values.counts);
        baseline.value = (double)whole * sum->unit;
    } else {
        baseline.value = rounded_sum(terms, sum->term_count, values);
        double units = baseline.value / sum->unit;
        if (fabs(units) < 0x1p126)
            whole = (Wide)units, baseline.fraction = units - (double)whole;
        else
            baseline.beyond = units;
    }
    baseline.low = (uint64_t)whole, baseline.high = (int64_t)(whole >> 64);
    if (isfinite(baseline.value)) baseline.limit = fmin(sum->atol + sum->rtol * fabs(baseline.value), DBL_MAX);
    return baseline;
}

#endif
