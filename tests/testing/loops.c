// Valid kernels whose loops NumPy cannot express. Compiled once for each float type, REAL.
#include <stdint.h>

#ifndef REAL
#define REAL float
#endif

// NOLINTNEXTLINE(misc-use-internal-linkage): ctypes looks it up
void kahan_sum(const REAL *x, int64_t rows, int64_t length, REAL *sums) {
    for (int64_t row = 0; row < rows; row++) {
        REAL sum = 0;
        REAL lost = 0;
        for (int64_t i = 0; i < length; i++) {
            REAL term = x[(row * length) + i] - lost;
            REAL next = sum + term;
            lost = (next - sum) - term;
            sum = next;
        }
        sums[row] = sum;
    }
}

// For each row, the mean and then the sum of the squared deviations from it.
// NOLINTNEXTLINE(misc-use-internal-linkage): ctypes looks it up
void welford(const REAL *x, int64_t rows, int64_t length, REAL *moments) {
    for (int64_t row = 0; row < rows; row++) {
        REAL mean = 0;
        REAL squares = 0;
        for (int64_t i = 0; i < length; i++) {
            REAL value = x[(row * length) + i];
            REAL step = value - mean;
            mean += step / (REAL)(i + 1);
            squares += step * (value - mean);
        }
        moments[2 * row] = mean;
        moments[(2 * row) + 1] = squares;
    }
}
