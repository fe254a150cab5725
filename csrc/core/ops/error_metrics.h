// How far elements are from others: from their own casts, or from a reference's. The sums are in
// doubles, in an order that depends only on the shape, so every layout, thread count and
// instruction set gives the same bits.
#pragma once

#include "core/ops/reduction.h"

enum { ERROR_METRICS_PART = 1 << 18, MAX_CAST_BLOCK = 2048 };

// The findings of each output. Each covers a part of its elements, or none.
INLINE int64_t error_metrics_parts(int64_t length) {
    return larger(divide_up(length, ERROR_METRICS_PART), 1);
}

typedef struct {
    double signal, noise; // sums of squares
    double overflowed, flushed, subnormal;
} CastFindings;

typedef struct {
    DType dtype;
    const double *scales, *zero_points; // of each output
    // With a block size, each block of a row of the last axis takes a scale that just fits it.
    int64_t block_size, row_length;
    double gain; // a power of two that keeps squares in range
    CastFindings *findings;
} Cast;

typedef struct {
    double signal, noise, actual_signal, products;
    double max_abs; // -1 while there is no finite pair
    double max_ulp, worst_position;
    double mismatches;
} Differences;

typedef struct {
    double gain;
    Differences *findings;
} Comparison;
