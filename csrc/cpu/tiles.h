// Hands each output's elements to a visitor in dense tiles, on several threads. It serves the
// operations that spend too long on each element to gain from the reductions' runs and panels.
#pragma once

#include "core/base/status.h"
#include "core/layout/plan.h"
#include "kernels/kernels.h"

// The most consecutive outputs whose tiles a thread takes in turn, to share their cache lines.
enum { TILE_COLUMNS = 32 };

typedef struct Visit Visit;
struct Visit {
    const Plan *plan, *other; // `other` is NULL, or has the same shape and both are in C order
    int64_t first, outputs;
    // A part is this many elements of an output. One thread takes it, in order; no tile crosses it.
    int64_t part_length;
    // If not 0, tiles hold whole blocks of rows, but for each row's last. A part is whole rows, or
    // whole blocks if they divide a row or there is only one.
    int64_t block_size, row_length;

    size_t state_bytes; // of each thread, zeros at first
    void (*take)(const Visit *visit, void *state, const Tile *tile);
    // Collects a thread's state under a lock, at its end and before 2^32 elements. May be NULL.
    void (*flush)(const Visit *visit, void *state);
};

// If memory runs out, the visitor has seen nothing.
Status visit_tiles(const Visit *visit);
