// Moves small pieces between the user's arrays and dense tiles. Each function covers `count`
// steps of a nest, from step `first`, with the nest placed at `base`.
#pragma once

#include "core/layout/plan.h"

// Copies elements, widened, in native byte order and with any lazy negation applied.
void gather_elements(const Plan *plan, const Nest *nest, const Offsets *base, int64_t first,
                     int64_t count, char *tile);

// The same, for a caller that knows what it will read later: the bytes `ahead` of these.
void gather_ahead(const Plan *plan, const Nest *nest, const Offsets *base, int64_t first,
                  int64_t count, char *tile, ptrdiff_t ahead);

// Writes 1 for an element that all masks select and 0 for any other. Returns whether all are 1.
bool gather_selection(const Plan *plan, const Nest *nest, const Offsets *base, int64_t first,
                      int64_t count, uint8_t *tile);

// Makes elements that lie `stride` bytes apart dense.
void copy_elements(char *target, const char *source, ptrdiff_t stride, int64_t count, int size);

// Copies results, which lie `pitch` bytes apart, to their places in an output.
void scatter_results(const Plan *plan, int64_t first, int64_t count, const char *results, int pitch,
                     const Output *output);
