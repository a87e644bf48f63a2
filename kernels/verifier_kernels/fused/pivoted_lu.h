// A dense LU of J - shift I with partial pivoting, for a member whose fixed pivots went bad. One lane only.
//
// Columns go in the order of the sparse LU, so that most multipliers are 0 and their rows are skipped.

#define PIVOTS 1

typedef struct {
    slot matrix[UNKNOWNS][UNKNOWNS];
    slot swapped_with[UNKNOWNS];
    slot ordered[UNKNOWNS];
} Factors;

LARGE_FUNCTION void factorise(Factors *factors, const slot *slopes, real shift) {
    slot(*a)[UNKNOWNS] = factors->matrix;
    for (int row = 0; row < UNKNOWNS; row++) {
        int unknown = PIVOT_ORDER[row];
        for (int column = 0; column < UNKNOWNS; column++) a[row][column] = 0.0;
        for (int at = SLOPE_STARTS[unknown]; at < SLOPE_STARTS[unknown + 1]; at++) {
            a[row][STEP_OF[SLOPE_COLUMNS[at]]] = slopes[at];
        }
        a[row][row] = a[row][row] - (unknown < STATES ? shift : 1.0);
    }
    for (int step = 0; step < UNKNOWNS; step++) {
        int largest = step;
        for (int row = step + 1; row < UNKNOWNS; row++) {
            if (absolute(a[row][step]) > absolute(a[largest][step])) largest = row;
        }
        factors->swapped_with[step] = largest;
        for (int column = 0; column < UNKNOWNS; column++) {
            real held = a[step][column];
            a[step][column] = a[largest][column];
            a[largest][column] = held;
        }
        for (int row = step + 1; row < UNKNOWNS; row++) {
            if (a[row][step] == 0) continue;
            real factor = a[row][step] / a[step][step];
            a[row][step] = factor;
            for (int column = step + 1; column < UNKNOWNS; column++) {
                a[row][column] = a[row][column] - factor * a[step][column];
            }
        }
    }
}

LARGE_FUNCTION void substitute(Factors *factors, slot *x) {
    slot(*a)[UNKNOWNS] = factors->matrix, *ordered = factors->ordered;
    for (int row = 0; row < UNKNOWNS; row++) ordered[row] = x[PIVOT_ORDER[row]];
    for (int row = 0; row < UNKNOWNS; row++) {
        int other = (int)factors->swapped_with[row];
        real rest = ordered[other];
        ordered[other] = ordered[row];
        for (int column = 0; column < row; column++) rest -= a[row][column] * ordered[column];
        ordered[row] = rest;
    }
    for (int row = UNKNOWNS - 1; row >= 0; row--) {
        real rest = ordered[row];
        for (int column = row + 1; column < UNKNOWNS; column++) rest -= a[row][column] * ordered[column];
        ordered[row] = rest / a[row][row];
        x[PIVOT_ORDER[row]] = ordered[row];
    }
}
