// Each thread's working memory, kept between calls. It is too large for a caller's stack, and
// allocating it anew would cost a small call more than its arithmetic.
#pragma once

#include "kernels/kernels.h"

enum {
    TILE_BYTES = 4 * EXACT_BLOCK * sizeof(double),
    SELECTION_BYTES = 2 * MAX_RUN_LENGTH,
    FALLBACK_LANES = 8, // outputs that are read again together, to share their cache lines
};

typedef struct {
    _Alignas(MAX_VECTOR_BYTES) char tile[TILE_BYTES + MAX_VECTOR_BYTES];
    char results[8 * MAX_STRIP_LANES + MAX_VECTOR_BYTES];
    uint8_t selection[SELECTION_BYTES + MAX_VECTOR_BYTES];
    Sums sums[FALLBACK_LANES];
    _Alignas(MAX_VECTOR_BYTES) char columns[]; // of MAX_STRIP_LANES, or a third as many exact ones
} Scratch;

// This thread's scratch, or NULL when memory runs out. It is freed when the thread ends.
Scratch *thread_scratch(void);

// Detaches the thread's scratch, and later restores it. A call that a signal handler makes between
// the two gets scratch of its own, and so cannot overwrite that of the interrupted call.
Scratch *set_scratch_aside(void);
void take_scratch_back(Scratch *scratch);
