// The kernels of dot products.
#pragma once

#include "core/ops/vecdot.h"
#include "kernels/kernels.h"

enum {
    WIDENED_PANEL = 2048, // the most pairs that are widened, with each row rounded up to a step
    MAX_STEP = MAX_VECTOR_BYTES / sizeof(float),
};

// The pairs that a kernel takes at a time. A row must be readable up to a multiple of this.
INLINE int dot_step(int vector_bytes) {
    return vector_bytes / (int)sizeof(float);
}

// One operand's part of a panel: rows of native elements, `pitch` bytes apart.
typedef struct {
    const char *data;
    DType dtype;
    ptrdiff_t pitch;
    bool repeats; // each row is one step of equal elements, which stands for all its steps
} Rows;

// Each row has pairs of one output, or else, `across`, one pair of each of `length` outputs.
typedef struct {
    Rows a, b;
    const uint8_t *selection; // row after row, or NULL
    int rows, length;
    bool across;
    bool in_balls;  // or else in plain sums, which take only products that doubles hold
    int first_lane; // of the strip. Lanes come in rising order.
    bool fresh;     // these lanes have no sums yet
} PairPanel;

// Whether the kernels read unmasked pairs as they are. Others are widened to doubles first.
INLINE bool is_read_in_place(DType a, DType b, bool in_balls) {
    bool is_narrow = a == DTYPE_FLOAT16 || a == DTYPE_BFLOAT16 || a == DTYPE_INT8;
    return a == b && (a == DTYPE_FLOAT64 || a == DTYPE_FLOAT32 || (is_narrow && !in_balls));
}

// A thread's working memory for a panel, and for an exact block.

typedef struct {
    _Alignas(MAX_VECTOR_BYTES) double widened[2][WIDENED_PANEL + MAX_STEP];
} PanelWork;

typedef struct {
    _Alignas(MAX_VECTOR_BYTES) double widened[2][EXACT_BLOCK + MAX_STEP];
    double terms[2 * EXACT_BLOCK];
} ExactWork;

typedef struct DotKernels {
    // Adds a panel to the balls of a strip's COLUMN_SUM, and overwrites its COLUMN_SQUARES. A sum
    // that has an element that no finite double holds, or that nears overflow, gets no finite
    // radius.
    void (*enclose)(Strip *strip, const PairPanel *panel, PanelWork *work);
    // Adds a tile of up to EXACT_BLOCK pairs with no rounding at all.
    void (*add_exactly)(DotTotal *total, const Tile *tile, DType a, DType b, ExactWork *work);
} DotKernels;
