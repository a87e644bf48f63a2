// Correctly rounded sums, as summation.py computes them.

FUNCTION real two_sum(real left, real right, real *error) {
    real total = left + right, from_right = total - left;
    *error = (left - (total - from_right)) + (right - from_right);
    return total;
}

// Boldo and Melquiond (2008): the tail is rounded to odd, so that a near tie is never taken for a tie.
FUNCTION real sum_of_three(real a, real b, real c) {
    real pair_error, total_error, tail_error;
    real total = two_sum(a, two_sum(b, c, &pair_error), &total_error);
    real tail = two_sum(total_error, pair_error, &tail_error);
    mask rounded_outwards = (tail_error < 0) != (tail < 0);
    real towards_zero = pick(rounded_outwards, real_of(bits_of(tail) - 1), tail);
    return total + pick(absolute(tail_error) > 0, real_of(bits_of(towards_zero) | 1), tail);
}

// Two exact parts, and a small rest with the sum of its terms' magnitudes (Ogita, Rump and Oishi, 2005).
typedef struct {
    real high, middle, rest, magnitude;
} Sum;

FUNCTION void add_term(Sum *sum, real term) {
    real error;
    sum->high = two_sum(sum->high, term, &error);
    sum->middle = two_sum(sum->middle, error, &error);
    sum->rest += error;
    sum->magnitude += absolute(error);
}

// `in_doubt` is set where the rounding cannot be settled here, or the sum is not finite.
FUNCTION real rounded_sum(const Sum *sum, int terms, mask *in_doubt) {
    real below = sum->high + sum->middle, above = below;
    if (any(sum->magnitude > 0)) {
        real error = rounded_product(sum->magnitude, every(terms * (1.0 / (1LL << 50))));
        below = sum_of_three(sum->high, sum->middle, sum->rest - error);
        above = sum_of_three(sum->high, sum->middle, sum->rest + error);
    }
    *in_doubt = (below != above) | NOT(is_finite(below));
    return below;
}
