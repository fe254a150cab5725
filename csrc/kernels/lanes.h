// Reads a tile's elements REAL_LANES at a time, each in a 64-bit lane.
#pragma once

#include "kernels/build.h"
#include "kernels/elements.h"

// Makes a call in which `type` is the dtype, as a constant.
#define CASE_OF_DTYPE(call, id, ...)   \
    case DTYPE_##id: {                 \
        const DType type = DTYPE_##id; \
        call;                          \
        break;                         \
    }
#define WITH_CONSTANT_TYPE(dtype, call)     \
    switch (dtype) {                        \
        FOR_EACH_DTYPE(CASE_OF_DTYPE, call) \
    default: __builtin_unreachable();       \
    }

// The elements from `index` on, in the top bits of their lanes.
INLINE U64 load_left_aligned(const char *data, ptrdiff_t index, DType dtype) {
    int size = dtype_size(dtype);
    U64 bits = (U64)load_widened(data + index * size, size, 8, false);
    return (dtype == DTYPE_BOOL ? (U64)(bits != 0) & 1 : bits) << (64 - 8 * size);
}

INLINE Bits are_nan(U64 aligned, DType dtype) {
    if (!is_float(dtype))
        return NO_LANES;
    uint64_t largest = largest_number_bits(dtype) << (64 - 8 * dtype_size(dtype));
    return ((Bits)aligned & INT64_MAX) > (long long)largest;
}

// The elements from `index` on, as the nearest doubles.
INLINE Reals load_nearest(const char *data, ptrdiff_t index, DType dtype) {
    const char *source = data + index * dtype_size(dtype);
    if (dtype == DTYPE_INT64)
        return __builtin_convertvector((I64)load_bits(source), Reals);
    if (dtype == DTYPE_UINT64)
        return __builtin_convertvector((U64)load_bits(source), Reals);
    Reals x = load_reals(source, dtype);
    return dtype == DTYPE_E4M3
               ? (Reals)((Bits)x | are_nan(load_left_aligned(data, index, dtype), dtype))
               : x;
}

INLINE double largest_lane(Bits magnitudes) {
    FOR_EACH_DISTANCE (distance, 8)
        magnitudes = lanes_max(magnitudes, exchange(magnitudes, distance), 8);
    return ((Reals)magnitudes)[0];
}

INLINE Bits are_finite(Reals x) {
    return (Bits)(absolute(x) < __builtin_inf());
}
