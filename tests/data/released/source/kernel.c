// Emitted by verifier. layout.json names the entries of y, p and out.
// To keep the written order of operations, compile with -fno-fast-math -ffp-contract=off -fno-builtin.

#include <math.h>
#include <stddef.h>

static inline double smaller(double a, double b) { return a < b || a != a ? a : b; }
static inline double larger(double a, double b) { return a > b || a != a ? a : b; }

static void part0(double t, const double *restrict y, const double *restrict p, double *restrict s, double *restrict out) {
    // block 0
    out[0] = ((p[0] * y[0]) * y[1]);
    // block 1
    out[1] = (p[1] * y[1]);
    // block 2
    out[2] = ((-1.0) * out[0]);
    // block 3
    out[3] = ((1.0 * out[0]) + ((-1.0) * out[1]));
    // block 4
    out[4] = (1.0 * out[1]);
}

void observe(double t, const double *y, const double *p, double *w, double *out) {
    double s[1];
    (void)w;
    part0(t, y, p, s, out);
}

// States lie on the last axis. p has a column for each, or one for all.
void observe_many(size_t count, const double *t, const double *y, const double *p, size_t p_count,
                  double *out) {
    double own_y[3 + 1], own_p[2 + 1], own_out[5];
    for (size_t state = 0; state < count; state++) {
        for (size_t row = 0; row < 3; row++) own_y[row] = y[row * count + state];
        if (state < p_count)
            for (size_t row = 0; row < 2; row++) own_p[row] = p[row * p_count + state];
        observe(t[state], own_y, own_p, NULL, own_out);
        for (size_t row = 0; row < 5; row++) out[row * count + state] = own_out[row];
    }
}
