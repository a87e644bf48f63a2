// An LU of J - shift I whose pivots and fill were fixed when the kernel was made: see elimination.py.
//
// Step k eliminates the unknown PIVOT_ORDER[k]. Its row of L is entries[ROW_STARTS[k] .. UPPER_STARTS[k]), and
// its row of U, without the diagonal, follows up to ROW_STARTS[k + 1]. COLUMNS names each entry's unknown.

#define PIVOTS 0

typedef struct {
    slot entries[FACTOR_ENTRIES + 1];
    slot reciprocals[UNKNOWNS];  // of the pivots, by unknown
    slot row[UNKNOWNS];          // the one in work, by unknown
} Factors;

#define FOR_EACH_ENTRY(at, first, end) UNROLLED_IF_SMALL for (int at = first, at##_end = end; at < at##_end; at++)

INLINE_IF_SMALL void factorise(Factors *factors, const slot *slopes, real shift) {
    slot *entries = factors->entries, *row = factors->row;
    UNROLLED_IF_SMALL for (int step = 0; step < UNKNOWNS; step++) {
        int pivot = PIVOT_ORDER[step];
        row[pivot] = every(0);
        FOR_EACH_ENTRY(at, ROW_STARTS[step], ROW_STARTS[step + 1]) row[COLUMNS[at]] = every(0);
        FOR_EACH_ENTRY(at, SLOPE_STARTS[pivot], SLOPE_STARTS[pivot + 1]) row[SLOPE_COLUMNS[at]] = slopes[at];
        row[pivot] = row[pivot] - (pivot < STATES ? shift : every(1));

        FOR_EACH_ENTRY(at, ROW_STARTS[step], UPPER_STARTS[step]) {
            int column = COLUMNS[at], earlier = STEP_OF[column];
            real factor = row[column] * factors->reciprocals[column];
            entries[at] = factor;
            FOR_EACH_ENTRY(above, UPPER_STARTS[earlier], ROW_STARTS[earlier + 1]) {
                row[COLUMNS[above]] = row[COLUMNS[above]] - factor * entries[above];
            }
        }
        factors->reciprocals[pivot] = 1.0 / row[pivot];
        FOR_EACH_ENTRY(at, UPPER_STARTS[step], ROW_STARTS[step + 1]) entries[at] = row[COLUMNS[at]];
    }
}

// From the right-hand side to the solution, in place.
INLINE_IF_SMALL void substitute(const Factors *factors, slot *x) {
    const slot *entries = factors->entries;
    UNROLLED_IF_SMALL for (int step = 0; step < UNKNOWNS; step++) {
        real rest = x[PIVOT_ORDER[step]];
        FOR_EACH_ENTRY(at, ROW_STARTS[step], UPPER_STARTS[step]) rest -= entries[at] * x[COLUMNS[at]];
        x[PIVOT_ORDER[step]] = rest;
    }
    UNROLLED_IF_SMALL for (int step = UNKNOWNS - 1; step >= 0; step--) {
        real rest = x[PIVOT_ORDER[step]];
        FOR_EACH_ENTRY(at, UPPER_STARTS[step], ROW_STARTS[step + 1]) rest -= entries[at] * x[COLUMNS[at]];
        x[PIVOT_ORDER[step]] = rest * factors->reciprocals[PIVOT_ORDER[step]];
    }
}
