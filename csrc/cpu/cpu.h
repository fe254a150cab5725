// The CPU back end.
#pragma once

#include "core/ops/arange.h"
#include "core/ops/cumsum.h"
#include "core/ops/error_metrics.h"
#include "core/ops/matmul.h"
#include "core/ops/radix_select.h"
#include "core/ops/reduction.h"
#include "core/ops/vecdot.h"

// Writes the reduction's outputs. Safe to call from several threads at once.
Status cpu_reduce(const Reduction *reduction);

// Every element of the range fits its type.
void cpu_write_arange(const Arange *range, char *data);

// These two need the default float mode. A histogram that runs out of memory has counted nothing.
Status cpu_histogram(const Histogram *histogram);
Status cpu_select(const Quantiles *quantiles);

// These need it too, and at least one element.
Status cpu_measure(const Measurement *measurement);
Status cpu_vecdot(const Vecdot *vecdot);
Status cpu_quantize(const Input *input, const Quantizer *quantizer, float *results);
Status cpu_matmul(const Matmul *matmul);
Status cpu_cumsum(const Cumsum *cumsum);

// For tests: with shortcuts off, every sum is taken again exactly and rounded in integers.
void cpu_allow_shortcuts(bool allow);
bool cpu_allows_shortcuts(void);
