// Hands each output's elements to a visitor in dense tiles, on several threads. This serves the
// work that is too slow for each element to gain from the reductions' special shapes.
#pragma once

#include "core/base/status.h"
#include "core/layout/plan.h"
#include "kernels/kernels.h"

typedef struct Visit Visit;
struct Visit {
    const Plan *plan, *other; // `other` is NULL, or has the same shape and both are in C order
    int64_t first, outputs;
    // One thread takes this many elements of an output, in order. No tile crosses a multiple of it.
    int64_t part_length;
    // If not 0, tiles hold whole blocks of rows, but for each row's last. A part is whole rows, or
    // whole blocks if they divide a row.
    int64_t block_size, row_length;

    size_t state_bytes; // of each thread, zeros at first
    void (*take)(const Visit *visit, void *state, const Tile *tile);
    // Called by one thread at a time: at its end, and before it has taken 2^32 elements. Or NULL.
    void (*flush)(const Visit *visit, void *state);
};

// If memory runs out, the visitor has seen nothing.
Status visit_tiles(const Visit *visit);
