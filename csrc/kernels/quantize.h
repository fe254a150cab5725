// What error_metrics.c takes from quantize.c.
#pragma once

#include "kernels/error_metrics.h"
#include "kernels/lanes.h"

INLINE int vectors_in(const Tile *tile) {
    return (int)divide_up(tile->length, REAL_LANES);
}

// Converts to doubles, with 0 for masked elements and for a padding of a vector of floats. A 64-bit
// integer that no double holds is rounded to odd, which keeps its binade and its nearest float32.
void PER_ISA(widen)(double *values, const char *data, DType dtype, const Tile *tile);

// Fills in the reference and the actual elements, with 0 where one is not finite, and counts.
void PER_ISA(cast_tile)(const Quantizer *quantizer, DType dtype, const Tile *tile, ErrorWork *work,
                        int64_t counts[ERROR_COUNT_KINDS]);

void PER_ISA(quantize)(const Quantizer *quantizer, DType dtype, const Tile *tile, ErrorWork *work,
                       float *results);
