// The kernels of cumulative sums.
#pragma once

#include "core/ops/cumsum.h"
#include "kernels/kernels.h"

enum { SCAN_TILE = 512, PADDED_SCAN_TILE = SCAN_TILE + 2 * MAX_VECTOR_BYTES / sizeof(double) };

// Balls hold no element above this, and no sum above 2^49 times as much.
#define LARGEST_TERM 0x1p850

// Sums as balls (kernels/ball.h). A high part that is not finite is the sum, by IEEE's rules.
typedef struct {
    double high[PADDED_SCAN_TILE], low[PADDED_SCAN_TILE], radius[PADDED_SCAN_TILE];
} RunningSums;

// A tile has rows of `lanes` elements, one for each of as many sums. Its elements and its results
// are dense. Kernels read each row, and read and write the tile, in whole vectors; one that ends
// the tile is filled with zeros.
typedef struct {
    _Alignas(MAX_VECTOR_BYTES) double widened[PADDED_SCAN_TILE];
    RunningSums sums;    // up to each element
    RunningSums carries; // of each lane, up to the tile
    int rows, lanes;
    const char *elements;
    char *results;
    const char *next_elements, *next_results; // where to prefetch as many
} ScanTile;

typedef struct ScanKernels {
    // Adds the elements to the carries.
    void (*add)(const Cumsum *cumsum, ScanTile *tile);
    // Also writes the results, and returns whether any is undecided. The radius in `sums` is then 1
    // for those, and 0 for the rest.
    bool (*scan)(const Cumsum *cumsum, ScanTile *tile);
    void (*merge)(RunningSums *sums, RunningSums *others, int lanes);
} ScanKernels;
