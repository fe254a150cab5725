// The exact totals of one output, which every back end produces, and the statistics that follow
// from them.
#pragma once

#include "core/base/status.h"
#include "core/number/long_accumulator.h"
#include "core/ops/reduction.h"

// Counts and extrema.
typedef struct {
    int64_t size; // selected elements
    int64_t nan_count, posinf_count, neginf_count;
    int64_t nonzero_count;    // among the finite elements
    uint64_t least, greatest; // finite elements; meaningless when there are none
} Tally;

// Exact sums over the finite elements.
typedef struct {
    LongAccumulator values; // of their magnitudes, under NEED_ABSOLUTE
    LongAccumulator squares;
} Sums;

INLINE int64_t finite_count(const Tally *tally) {
    return tally->size - tally->nan_count - tally->posinf_count - tally->neginf_count;
}

// False when the tally alone fixes every output: no element is finite, or a NaN or an infinity
// takes over.
bool sums_matter(const Reduction *reduction, const Tally *tally);

// Writes element `index` of every output. `sums` is read only if sums_matter().
Status write_results(const Reduction *reduction, const Tally *tally, const Sums *sums,
                     int64_t index);

INLINE void write_result(const Output *output, int64_t index, uint64_t bits) {
    int size = dtype_size(output->dtype);
    store_element(output->data + index * size, bits, size);
}
