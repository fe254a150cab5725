// Dot products: the request, the exact total of one output, and its one rounding.
#pragma once

#include "core/base/status.h"
#include "core/number/long_accumulator.h"

// The inputs have one shape, with at least one element, and one device. Neither has a pager.
typedef struct {
    const Input *a, *b;
    int axis;
    Output output;
    bool wrap; // integer results are taken modulo 2^bits
} Vecdot;

// The products that are not finite. Zero times infinity is a NaN.
enum { HAS_POSINF = 1, HAS_NEGINF = 2, HAS_NAN = HAS_POSINF | HAS_NEGINF };

// All zeros are the total of no products. The sum means nothing once there are specials.
typedef struct {
    LongAccumulator sum;
    unsigned specials;
} DotTotal;

INLINE unsigned specials_of(double product) {
    if (__builtin_isnan(product))
        return HAS_NAN;
    return __builtin_isinf(product) ? product > 0 ? HAS_POSINF : HAS_NEGINF : 0;
}

// As a sum is rounded.
Status round_dot(const DotTotal *total, DType dtype, bool wrap, uint64_t *bits);

// Rounds a total to element `index` of the output.
Status write_dot(const Vecdot *vecdot, int64_t index, const DotTotal *total);
