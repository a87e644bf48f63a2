// The LU of the last DENSE unknowns, without pivoting. It goes by tiles of TILE x TILE entries, which stay in
// registers while the rows and columns before them pass by. DENSE is a multiple of TILE.

typedef struct {
    slot matrix[DENSE][DENSE];  // then L below the diagonal, U above it, and the pivots' reciprocals on it
    slot x[DENSE];
} DenseFactors;

#define FOR_EACH_IN_TILE(i) UNROLLED for (int i = 0; i < TILE; i++)

typedef enum { IN_LOWER, ON_DIAGONAL, IN_UPPER } TilePlace;

FUNCTION void factorise_tile(slot (*a)[DENSE], int top, int left, TilePlace place) {
    int before = place == IN_LOWER ? left : top;
    real tile[TILE][TILE];
    FOR_EACH_IN_TILE(i) FOR_EACH_IN_TILE(j) tile[i][j] = a[top + i][left + j];
    for (int k = 0; k < before; k++) {
        FOR_EACH_IN_TILE(i) FOR_EACH_IN_TILE(j) tile[i][j] -= a[top + i][k] * a[k][left + j];
    }
    FOR_EACH_IN_TILE(i) FOR_EACH_IN_TILE(j) {
        int is_lower = place == IN_LOWER || (place == ON_DIAGONAL && j < i);
        FOR_EACH_IN_TILE(k) {
            if (k < (is_lower ? j : i)) tile[i][j] -= a[top + i][before + k] * a[before + k][left + j];
        }
        if (is_lower) tile[i][j] *= a[left + j][left + j];
        if (place == ON_DIAGONAL && i == j) tile[i][j] = 1.0 / tile[i][j];
        a[top + i][left + j] = tile[i][j];
    }
}

LARGE_FUNCTION void factorise_dense(DenseFactors *factors) {
    for (int top = 0; top < DENSE; top += TILE) {
        for (int left = 0; left < top; left += TILE) factorise_tile(factors->matrix, top, left, IN_LOWER);
        factorise_tile(factors->matrix, top, top, ON_DIAGONAL);
        for (int left = top + TILE; left < DENSE; left += TILE) {
            factorise_tile(factors->matrix, top, left, IN_UPPER);
        }
    }
}

// What is left of TILE rows' right-hand sides without the columns from `first` to `end`. Separate sums for a
// tile's columns keep the additions from waiting for each other.
FUNCTION void without_columns(const DenseFactors *factors, int top, int first, int end, real *rests) {
    real sums[TILE][TILE];
    FOR_EACH_IN_TILE(i) FOR_EACH_IN_TILE(j) sums[i][j] = every(0);
    for (int left = first; left < end; left += TILE) {
        FOR_EACH_IN_TILE(j) {
            FOR_EACH_IN_TILE(i) sums[i][j] += factors->matrix[top + i][left + j] * factors->x[left + j];
        }
    }
    FOR_EACH_IN_TILE(i) {
        rests[i] = factors->x[top + i];
        FOR_EACH_IN_TILE(j) rests[i] -= sums[i][j];
    }
}

LARGE_FUNCTION void substitute_dense(DenseFactors *factors) {
    real rests[TILE];
    for (int top = 0; top < DENSE; top += TILE) {
        without_columns(factors, top, 0, top, rests);
        FOR_EACH_IN_TILE(i) {
            FOR_EACH_IN_TILE(j) if (j < i) rests[i] -= factors->matrix[top + i][top + j] * rests[j];
            factors->x[top + i] = rests[i];
        }
    }
    for (int top = DENSE - TILE; top >= 0; top -= TILE) {
        without_columns(factors, top, top + TILE, DENSE, rests);
        UNROLLED for (int i = TILE - 1; i >= 0; i--) {
            FOR_EACH_IN_TILE(j) if (j > i) rests[i] -= factors->matrix[top + i][top + j] * rests[j];
            rests[i] *= factors->matrix[top + i][top + i];
            factors->x[top + i] = rests[i];
        }
    }
}
