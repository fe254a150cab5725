// Adds up to EXACT_BLOCK doubles to a long accumulator, with no rounding at all.
#pragma once

#include "kernels/lanes.h"

enum { MAX_LEVELS = 3 };

// Error-free extraction of the terms' leading bits. A sum that starts at a pivot keeps, exactly,
// the part of each term that is a multiple of its unit, as in kernels/summary/summation.h. The
// remainder is a double of at most 2^-40 of the terms' peak, and goes to the next level's sum.
typedef struct {
    int levels;
    double pivots[MAX_LEVELS];
    Reals chains[MAX_LEVELS];
} Extractor;

INLINE Extractor start_extraction(int levels, double peak) {
    Extractor extractor = {levels};
    UNROLLED_FOR (int level = 0; level < levels; level++) {
        extractor.pivots[level] = 4 * EXACT_BLOCK * peak;
        extractor.chains[level] = splat_real(extractor.pivots[level]);
        peak = 0x1p-52 * extractor.pivots[level];
    }
    return extractor;
}

// Returns the remainders that the last level leaves.
INLINE Reals extract(Extractor *extractor, Reals terms) {
    UNROLLED_FOR (int level = 0; level < extractor->levels; level++) {
        Reals before = extractor->chains[level];
        extractor->chains[level] += terms;
        terms -= extractor->chains[level] - before;
    }
    return terms;
}

INLINE void end_extraction(LongAccumulator *sum, const Extractor *extractor) {
    UNROLLED_FOR (int level = 0; level < extractor->levels; level++)
        long_accumulator_add(
            sum, double_term(reals_total(extractor->chains[level] - extractor->pivots[level])[0]));
}

// Adds terms of magnitude at most `peak`, however many rounds that takes.
static inline void add_by_extraction(LongAccumulator *sum, Reals *terms, int vectors, double peak) {
    while (peak > 0) {
        Extractor extractor = start_extraction(2, peak);
        Bits next_peak = NO_LANES;
        for (int i = 0; i < vectors; i++) {
            terms[i] = extract(&extractor, terms[i]);
            next_peak = lanes_max(next_peak, (Bits)absolute(terms[i]), 8);
        }
        end_extraction(sum, &extractor);
        peak = largest_lane(next_peak);
    }
}

// Adds each a * b, which is at most `peak`. A factor is 0, or between 2^-300 and 2^300 in
// magnitude. `work` has room for 2 * EXACT_BLOCK doubles.
static inline void add_products(LongAccumulator *sum, const Reals *a, const Reals *b, int vectors,
                                double peak, Reals *work) {
    Reals *products = work, *errors = work + EXACT_BLOCK / REAL_LANES;
    Bits any_error = NO_LANES;
    for (int i = 0; i < vectors; i++) {
        products[i] = a[i] * b[i];
        errors[i] = product_residual(a[i], b[i], -products[i]);
        any_error |= (Bits)absolute(errors[i]);
    }
    add_by_extraction(sum, products, vectors, peak);
    if (any_set(any_error))
        add_by_extraction(sum, errors, vectors, 0x1p-53 * peak);
}
