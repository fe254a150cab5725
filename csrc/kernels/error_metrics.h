// The kernels of compare, cast_report and fake_quantize.
#pragma once

#include "core/ops/error_metrics.h"
#include "kernels/kernels.h"

enum { PADDED_TILE = TILE_LENGTH + 2 * MAX_VECTOR_BYTES / sizeof(float) };

// What quantizing a tile reads and writes. The scales are those of each element.
typedef struct {
    _Alignas(MAX_VECTOR_BYTES) float elements[PADDED_TILE];
    float results[PADDED_TILE];
    float factors[PADDED_TILE], scales[PADDED_TILE], zero_points[PADDED_TILE];
} QuantizerWork;

// A thread's working memory.
typedef struct {
    _Alignas(MAX_VECTOR_BYTES) double reference[PADDED_TILE];
    double actual[PADDED_TILE];
    union {
        double terms[PADDED_TILE];
        QuantizerWork quantizer;
    };
} ErrorWork;

// A tile's data is the reference, and its other the actual elements.
typedef struct ErrorKernels {
    void (*measure)(const Measurement *measurement, const Tile *tile, ErrorWork *work,
                    ErrorTotals *totals);
    void (*quantize)(const Quantizer *quantizer, DType dtype, const Tile *tile, ErrorWork *work,
                     float *results);
} ErrorKernels;
