// A state is the exact totals of one output, in a form that can be merged and stored: a Tally, then
// the sum and the sum of squares as two's complement integers of 32-bit limbs, lowest first. The
// elements' type fixes the units and lengths of the sums. Equal totals have equal bytes, and the
// state of no elements is all zeros.
#pragma once

#include "core/ops/totals.h"

// Limb 0 weighs 2^(32 * scale).
typedef struct {
    int scale, count;
} Limbs;

typedef struct {
    DType dtype;
    Limbs sum, squares;
    size_t bytes;
} StateShape;

typedef struct {
    Tally tally;
    uint32_t limbs[];
} State;

StateShape state_shape(DType dtype);

INLINE State *state_at(const void *states, const StateShape *shape, int64_t index) {
    return (State *)((const char *)states + index * shape->bytes);
}

// All of these add to a state. Values are sums of elements of its type, or of their squares.
void state_add_tally(State *state, const StateShape *shape, const Tally *tally);
void state_add_term(State *state, const StateShape *shape, bool to_squares, Term term);
void state_add_sums(State *state, const StateShape *shape, const Sums *sums);

// The target's type is the source's, or float64.
void merge_states(void *targets, DType to, const void *sources, DType from, int64_t count);

// Adds fewer than 2^32 states to one, of the same type.
void pool_states(State *target, const StateShape *shape, const void *sources, int64_t count);

// Writes a reduction's outputs from `count` states of its input's type.
Status write_from_states(const Reduction *reduction, const void *states, int64_t count);
