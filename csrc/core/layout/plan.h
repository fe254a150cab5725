// Turns any axes and strides into two small loop nests: one over the outputs, one over each
// output's elements.
#pragma once

#include "core/ops/reduction.h"

enum { OPERAND_DATA, OPERAND_OUTPUT, OPERAND_MASK, OPERAND_COUNT = OPERAND_MASK + MAX_MASKS };

// In bytes, but in elements for OPERAND_OUTPUT, since the outputs' types differ.
typedef struct {
    ptrdiff_t of[OPERAND_COUNT];
} Offsets;

typedef struct {
    int64_t extent;
    Offsets stride;
} Loop;

typedef struct {
    int64_t size;         // the product of the extents
    int depth;            // at least 1
    Loop loops[MAX_DIMS]; // innermost first
} Nest;

typedef struct {
    const Input *input;
    Offsets origin;
    Nest kept;    // in C order when a result needs its own index, else in memory order
    Nest reduced; // in C order when the reduction asks for a position, else in memory order
} Plan;

void plan_reduction(Plan *plan, const Reduction *reduction);

// With the outputs in C order.
void plan_in_order(Plan *plan, const Input *input, uint64_t reduced_axes, bool elements_too);

// Joins each loop that only carries on from the one inside it.
void merge_loops(Nest *nest, int element_size);

// Whether steps of the nest's innermost loop can be read in place as an array.
INLINE bool is_dense(const Plan *plan, const Nest *nest) {
    const Input *input = plan->input;
    return nest->loops[0].stride.of[OPERAND_DATA] == dtype_size(input->dtype) && !input->swapped &&
           !input->negated && !input->pager && !input->coded;
}

// A place in a nest.
typedef struct {
    const Nest *nest;
    Offsets at;
    int64_t index[MAX_DIMS];
} Cursor;

INLINE void offsets_advance(Offsets *offsets, const Offsets *stride, int64_t steps) {
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        offsets->of[operand] += stride->of[operand] * steps;
}

INLINE void cursor_start(Cursor *cursor, const Nest *nest, const Offsets *base, int64_t position) {
    cursor->nest = nest;
    cursor->at = *base;
    int level = 0;
    do {
        const Loop *loop = &nest->loops[level];
        int64_t outer = position < loop->extent || position == 0 ? 0 : position / loop->extent;
        cursor->index[level] = position - outer * loop->extent;
        offsets_advance(&cursor->at, &loop->stride, cursor->index[level]);
        position = outer;
    } while (++level < nest->depth);
}

// The steps left in the innermost loop.
INLINE int64_t cursor_run(const Cursor *cursor) {
    return cursor->nest->loops[0].extent - cursor->index[0];
}

// Takes at most cursor_run() steps.
INLINE void cursor_advance(Cursor *cursor, int64_t steps) {
    for (int level = 0;; level++, steps = 1) {
        const Loop *loop = &cursor->nest->loops[level];
        cursor->index[level] += steps;
        if (cursor->index[level] < loop->extent || level == cursor->nest->depth - 1) {
            offsets_advance(&cursor->at, &loop->stride, steps);
            return;
        }
        offsets_advance(&cursor->at, &loop->stride, steps - loop->extent);
        cursor->index[level] = 0;
    }
}

// The offsets of an output's first element.
INLINE Offsets locate_output(const Plan *plan, int64_t position) {
    Cursor cursor;
    cursor_start(&cursor, &plan->kept, &plan->origin, position);
    return cursor.at;
}
