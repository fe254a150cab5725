// Error metrics: how far elements are from their own casts, or from those of a reference. The sums
// are in doubles, in an order that depends only on the shape, so every layout, thread count and
// instruction set gives the same bits.
#pragma once

#include "core/figures.h"
#include "core/ops/reduction.h"

enum { ERROR_METRICS_PART = 1 << 18, MAX_CAST_BLOCK = 2048 };

// An output's elements are cut into this many parts, each with findings of its own. A part may be
// empty.
INLINE int64_t error_metrics_parts(int64_t length) {
    return larger(divide_up(length, ERROR_METRICS_PART), 1);
}

typedef struct {
    DType dtype;
    const double *scales, *zero_points; // of each output
    // With a block size, each block of a row of the last axis takes a scale that just fits it.
    int64_t block_size, row_length;
    double gain;            // a power of two that keeps squares in range
    CastFindings *findings; // [outputs][error_metrics_parts()]
} Cast;

typedef struct {
    double gain;
    Differences *findings;
} Comparison;
