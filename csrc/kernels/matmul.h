// The kernels of matrix products. A block of results is summed one slab at a time: the same few
// steps of each of its rows of a and of its columns of b. Both are called lines here.
#pragma once

#include "core/ops/matmul.h"
#include "kernels/kernels.h"

enum {
    SLAB_DEPTH = 128,
    MAX_PANEL_LINES = 24,
    MAX_BLOCK_LINES = 10 * MAX_PANEL_LINES,
};

// One operand's part of a slab: dense elements, and then room for a vector.
typedef struct {
    const char *data;
    DType dtype;
    bool by_line; // they come line after line, and not step after step
} Slab;

// One operand's lines in a block, with memory for their part of a slab, in panels.
typedef struct {
    int count;
    void *panels;
} Lines;

typedef struct {
    Lines rows, columns;
    void *squares;    // the sums so far, for each pair of panels
    int64_t start;    // the steps before the slab
    int depth;        // its own
    bool compensated; // sums have twice the bits, at twice the cost or more
    double *staging;  // for STAGING_LENGTH
} Block;

enum { STAGING_LENGTH = MAX_PANEL_LINES * SLAB_DEPTH + 2 * MAX_VECTOR_BYTES / sizeof(double) };

typedef struct {
    uint8_t row, column;
} BlockIndex;

typedef struct MatmulKernels {
    int panel_lines;
    size_t panel_bytes, square_bytes;
    void (*pack)(const Block *block, Lines lines, Slab slab);
    void (*multiply)(const Block *block);
    // After the last slab: writes rows of results, `pitch` bytes apart. It lists those that are
    // undecided, and returns their number.
    int (*finish)(const Block *block, const Matmul *matmul, char *results, ptrdiff_t pitch,
                  BlockIndex *undecided);
} MatmulKernels;
