// An LU of J - shift I whose pivots and fill were fixed when the kernel was made: see elimination.py.
//
// Step k eliminates the unknown PIVOT_ORDER[k]. Its row of L is entries[ROW_STARTS[k] .. UPPER_STARTS[k]),
// and its row of U, divided by the pivot, follows up to ROW_STARTS[k + 1]. COLUMNS names each entry's
// unknown. After SPARSE_STEPS, what is left of the matrix is nearly full: dense_lu.h takes it from there.

#define PIVOTS 0

typedef struct {
    slot entries[FACTOR_ENTRIES + 1];
    slot reciprocals[UNKNOWNS];  // of the pivots, by unknown
    slot row[UNKNOWNS];          // the one in work, by unknown
#if DENSE
    DenseFactors dense;
#endif
} Factors;

#define FOR_EACH_ENTRY(at, first, end) \
    UNROLLED_IF_SMALL for (int at = first, at##_end = end; at < at##_end; at++)

// Leaves the step's row in `row`, less its multiples of the sparse rows above it.
FUNCTION void reduce_row(Factors *factors, const slot *slopes, real shift, int step) {
    slot *entries = factors->entries, *row = factors->row;
    int pivot = PIVOT_ORDER[step];
    row[pivot] = every(0);
    FOR_EACH_ENTRY(at, ROW_STARTS[step], ROW_STARTS[step + 1]) row[COLUMNS[at]] = every(0);
    FOR_EACH_ENTRY(at, SLOPE_STARTS[pivot], SLOPE_STARTS[pivot + 1]) row[SLOPE_COLUMNS[at]] = slopes[at];
    row[pivot] = row[pivot] - (pivot < STATES ? shift : every(1));

    FOR_EACH_ENTRY(at, ROW_STARTS[step], UPPER_STARTS[step]) {
        int column = COLUMNS[at], earlier = STEP_OF[column];
        real factor = row[column];
        entries[at] = factor * factors->reciprocals[column];
        FOR_EACH_ENTRY(above, UPPER_STARTS[earlier], ROW_STARTS[earlier + 1]) {
            row[COLUMNS[above]] = row[COLUMNS[above]] - factor * entries[above];
        }
    }
}

INLINE_IF_SMALL void factorise(Factors *factors, const slot *slopes, real shift) {
    slot *row = factors->row;
    UNROLLED_IF_SMALL for (int step = 0; step < SPARSE_STEPS; step++) {
        reduce_row(factors, slopes, shift, step);
        real reciprocal = 1.0 / row[PIVOT_ORDER[step]];
        factors->reciprocals[PIVOT_ORDER[step]] = reciprocal;
        FOR_EACH_ENTRY(at, UPPER_STARTS[step], ROW_STARTS[step + 1]) {
            factors->entries[at] = reciprocal * row[COLUMNS[at]];
        }
    }
#if DENSE
    for (int i = 0; i < DENSE; i++) {
        for (int j = 0; j < DENSE; j++) row[PIVOT_ORDER[SPARSE_STEPS + j]] = every(0);
        reduce_row(factors, slopes, shift, SPARSE_STEPS + i);
        for (int j = 0; j < DENSE; j++) factors->dense.matrix[i][j] = row[PIVOT_ORDER[SPARSE_STEPS + j]];
    }
    factorise_dense(&factors->dense);
#endif
}

// Each row of `updates` is (target, entry, source). Neighbours do not wait for each other, and there is no
// inner loop whose end the processor would have to guess.
FUNCTION void subtract_products(slot *x, const slot *entries, const position *updates, int count) {
    UNROLLED_IF_FEW_ENTRIES for (int at = 0; at < 3 * count; at += 3) {
        x[updates[at]] = x[updates[at]] - entries[updates[at + 1]] * x[updates[at + 2]];
    }
}

// From the right-hand side to the solution, in place.
INLINE_IF_SMALL void substitute(Factors *RESTRICT factors, slot *RESTRICT x) {
    subtract_products(x, factors->entries, FORWARD, FORWARD_UPDATES);
    UNROLLED_IF_FEW_ENTRIES for (int step = 0; step < SPARSE_STEPS; step++) {
        x[PIVOT_ORDER[step]] = x[PIVOT_ORDER[step]] * factors->reciprocals[PIVOT_ORDER[step]];
    }
#if DENSE
    for (int i = 0; i < DENSE; i++) factors->dense.x[i] = x[PIVOT_ORDER[SPARSE_STEPS + i]];
    substitute_dense(&factors->dense);
    for (int i = 0; i < DENSE; i++) x[PIVOT_ORDER[SPARSE_STEPS + i]] = factors->dense.x[i];
#endif
    subtract_products(x, factors->entries, BACKWARD, BACKWARD_UPDATES);
}
