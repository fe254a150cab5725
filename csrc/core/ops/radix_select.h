// Quantiles by radix select. A quantile lies between the elements of two ranks, and each histogram
// pass finds one more digit of those elements' sort keys.
#pragma once

#include "core/base/status.h"
#include "core/ops/histogram.h"

enum { MAX_QUANTILES = 256 }; // at once

typedef enum { METHOD_LINEAR, METHOD_LOWER, METHOD_HIGHER, METHOD_NEAREST, METHOD_MIDPOINT } Method;

typedef struct {
    const Input *input;
    uint64_t reduced_axes;
    int count;
    const double *fractions; // from 0 to 1
    Method method;
    bool skips_nan;
    int64_t outputs, length; // and the elements of each
    DType dtype;             // a float type, or else the input's and the method only picks
    char *results;           // [count][outputs]
    bool has_costly_passes;  // however few outputs they count, so each takes as many as it can
} Quantiles;

// The value is `weight` of the way from the element of one rank to that of the other.
typedef struct {
    int64_t ranks[2];
    double weight;
} Place;

// Among `size` elements, at least one.
Place place_of(const Quantiles *quantiles, int which, int64_t size);

void write_quantile(const Quantiles *quantiles, int which, int64_t output, double weight,
                    const uint64_t keys[2]);

INLINE bool has_quantiles(const Quantiles *quantiles, int64_t size, int64_t nans) {
    return size > 0 && (nans == 0 || quantiles->skips_nan);
}

// For an output that has none: NaNs, or an error if the type has no NaN.
Status write_no_quantiles(const Quantiles *quantiles, int64_t output);

typedef Status CountHistogram(const Histogram *histogram, void *back_end);

Status radix_select(const Quantiles *quantiles, CountHistogram *count_histogram, void *back_end);
