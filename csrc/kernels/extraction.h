// Adds up to EXACT_BLOCK doubles to a total, with no rounding at all.
#pragma once

#include "kernels/lanes.h"
#include "kernels/summary/tails.h"

enum { MAX_LEVELS = 3 };

// Error-free extraction of the terms' leading bits. A sum that starts at a pivot keeps, exactly,
// the part of each term that is a multiple of its unit, as in kernels/summary/summation.h. The
// remainder is a double of at most 2^-40 of the terms' peak, and goes to the next level's sum.
typedef struct {
    int levels;
    double pivots[MAX_LEVELS];
    Reals chains[MAX_LEVELS];
} Extractor;

// Where a sum goes: to a long accumulator, or if there is none, to a strip.
typedef struct {
    LongAccumulator *sum;
    Place place;
    const char *ahead[2]; // NULL, or what to prefetch meanwhile: a double of each for each term
} Total;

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

INLINE void end_extraction(const Total *total, const Extractor *extractor) {
    Reals parts[MAX_LEVELS + 1] = {0};
    UNROLLED_FOR (int level = 0; level < extractor->levels; level++) {
        parts[level] = extractor->chains[level] - extractor->pivots[level];
        if (total->place.lanes <= 1)
            parts[level] = reals_total(parts[level]);
        if (total->sum)
            long_accumulator_add(total->sum, double_term(parts[level][0]));
    }
    for (int level = 0; !total->sum && level < extractor->levels; level += 2)
        PER_ISA(fold_with_tail)(total->place, &(Ball){parts[level], parts[level + 1]}, false);
}

// Adds terms of magnitude at most `peak`, however many rounds that takes.
static inline void add_by_extraction(const Total *sum, Reals *terms, int vectors, double peak) {
    while (peak > 0) {
        Extractor extractor = start_extraction(2, peak);
        Bits next_peak = NO_LANES;
        for (int i = 0; i < vectors; i++) {
            for (int k = 0; k < 2 && sum->ahead[0]; k++)
                prefetch(sum->ahead[k] + (ptrdiff_t)i * VECTOR_BYTES);
            terms[i] = extract(&extractor, terms[i]);
            // Half-lanes compare faster, and still give a bound.
            next_peak = unsigned_max(next_peak, (Bits)absolute(terms[i]), 4);
        }
        end_extraction(sum, &extractor);
        peak = largest_lane(next_peak);
    }
}

// Adds each a * b, which is at most `peak`. A factor is 0, or between 2^-300 and 2^300 in
// magnitude. `work` has room for twice the vectors.
static inline void add_products(const Total *sum, const Reals *a, const Reals *b, int vectors,
                                double peak, Reals *work) {
    Reals *products = work, *errors = work + vectors;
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
