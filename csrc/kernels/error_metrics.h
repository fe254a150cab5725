// The kernels of cast_report and compare.
#pragma once

#include "core/ops/error_metrics.h"
#include "kernels/kernels.h"

enum { ERROR_METRICS_WORK_BYTES = 3 * TILE_LENGTH * sizeof(double) };

typedef struct ErrorKernels {
    // Both add to `findings`. `work` has ERROR_METRICS_WORK_BYTES, aligned for vectors.
    void (*measure_cast)(const Cast *cast, DType dtype, const Tile *tile, void *work,
                         CastFindings *findings);
    void (*measure_differences)(double gain, DType dtype, DType reference_dtype, const Tile *tile,
                                void *work, Differences *findings);
} ErrorKernels;
