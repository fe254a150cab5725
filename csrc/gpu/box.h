// Cuts a reduction into strips of outputs, and each strip into boxes of elements. A strip's records
// fit the device at once. A box is one dispatch: it fits a batch, and one block of each resident
// operand.
#pragma once

#include "core/layout/plan.h"

// Kept and reduced loops together, in memory order. The OPERAND_OUTPUT stride of a kept loop counts
// outputs of the strip, and that of a reduced loop counts positions.
typedef struct {
    Nest nest;
    uint64_t kept; // a bit for each loop
    Offsets base;
    int64_t first_output, first_position;
    int64_t outputs;
} Box;

INLINE bool is_kept(const Box *box, int level) {
    return box->kept >> level & 1;
}

// All the elements of as many outputs from `first` on as form a box, and at most `most_outputs`.
void cut_strip(Box *strip, const Plan *plan, int64_t first, int64_t most_outputs);

// The largest box that begins at step `first` of a strip, has at most `most_elements`, and reaches
// into no further block of a resident operand. Each such box is a range of the strip's steps.
void cut_box(Box *box, const Box *strip, const Input *input, int64_t first, int64_t most_elements);

// The reduced loop that threads walk along, or -1 if the box has none.
int run_level(const Box *box);
