// A histogram: how many of each output's selected elements fall in each bin. Quantiles and the
// sketches of accumulators are built on it too.
#pragma once

#include "core/ops/reduction.h"

// How an element finds its bin.
typedef enum {
    // A finite element's bin is the number of `keys` that are at most its key. Any other is left
    // out, or goes to the first or the last bin.
    BY_BOUNDS,
    // Each output has `key_count` slots, with rising `keys`. An element goes to the first slot that
    // has its key's `known_bits` leading bits, if any, and there to the bin that its next
    // `digit_bits` name. The last bin is for NaNs.
    BY_DIGIT,
    // A finite element goes by its nearest float64: a row for each binade of its type, after one
    // for zeros; in a row, a page for each sign; in a page, a bin for each 6 leading fraction bits.
    BY_BINADE,
} Rule;

enum {
    MAX_HISTOGRAM_BINS = (1 << 21) + 2, // of all outputs together, except in a device accumulator
    MAX_UNBROKEN_HISTOGRAM = 1 << 23,   // elements that the CPU counts without an interruption
    PAGE_BINS = 64,
    MAX_PAGES = 2 * 2048,
};

typedef struct {
    Rule rule;
    int64_t bins; // of each output
    const uint64_t *keys;
    int key_count, known_bits, digit_bits;
} Binning;

typedef struct {
    const Input *input;
    uint64_t reduced_axes;
    int64_t first, outputs; // in C order
    Binning binning;
    int64_t *counts; // [outputs][bins], added to
    // Or a device accumulator, which holds such counts and then the number of elements read. The
    // call then does not wait.
    const Resident *accumulator;
    // On the CPU, BY_BINADE can add to pages instead. Each is [outputs][PAGE_BINS], or is NULL and
    // left out, as one more after the last must be.
    void *const *pages;
    bool has_narrow_pages; // of 32-bit counts
    bool *used_pages;      // or it can only set a flag for each page that has elements
} Histogram;

// Keys sort as unsigned integers in the order of their elements, with -0 below +0. They fill the
// top bits, and the rest are 0.
INLINE uint64_t key_of(uint64_t element, DType dtype) {
    uint64_t flips = is_float(dtype) && is_negative(element, dtype) ? UINT64_MAX
                     : is_float(dtype) || is_signed_integer(dtype)  ? sign_bit(dtype)
                                                                    : 0;
    return ((dtype == DTYPE_BOOL ? element != 0 : element) ^ flips) << (64 - 8 * dtype_size(dtype));
}

INLINE uint64_t element_from_key(uint64_t key, DType dtype) {
    int unused_bits = 64 - 8 * dtype_size(dtype);
    if (is_float(dtype) && (int64_t)key >= 0)
        return ~key >> unused_bits;
    return key >> unused_bits ^ (is_float(dtype) || is_signed_integer(dtype) ? sign_bit(dtype) : 0);
}

// How many of the sorted `keys` are below `key`.
INLINE int64_t count_below(const uint64_t *keys, int64_t count, uint64_t key) {
    const uint64_t *first = keys;
    for (; count > 1; count -= count / 2)
        first += first[count / 2 - 1] < key ? count / 2 : 0;
    return first - keys + (count > 0 && *first < key);
}

// Row r > 0 is the binade whose float64 exponent field is r plus this.
INLINE int binade_offset(DType dtype) {
    return (int)larger(1022 + (is_float(dtype) ? unit_exponent(dtype) : 0), 0);
}

INLINE int64_t binade_bins(DType dtype) {
    int top = is_float(dtype) ? top_exponent(dtype) : 8 * dtype_size(dtype);
    return 2LL * PAGE_BINS * (1024 + top - binade_offset(dtype));
}
