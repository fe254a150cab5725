// Brings pairs of elements to the kernels of dot products: in place, or else gathered.
#pragma once

#include "core/layout/plan.h"
#include "kernels/dot.h"

enum { GATHERED_BYTES = 32768 }; // of one input's part of a panel, at most

typedef struct {
    Plan plans[2]; // their outputs come in one order, that of memory
    bool across;   // neighbouring outputs lie closer together than an output's elements
    bool is_masked;
    int step; // of the kernels
} PairLayout;

// Some positions of some consecutive outputs. Across, those lie within one line.
typedef struct {
    int64_t output, position;
    int outputs, positions;
    bool across;
} Patch;

typedef struct {
    _Alignas(MAX_VECTOR_BYTES) char elements[2][GATHERED_BYTES + MAX_STEP * sizeof(double)];
    uint8_t selections[2][WIDENED_PANEL + MAX_STEP];
} PanelBuffers;

void lay_out_pairs(PairLayout *layout, const Vecdot *vecdot, int step);

// How many outputs, from this one on, the kernels should take together at most. A *line* is a run
// of outputs that are evenly spaced in both inputs. Only short lines are worth gathering.
int64_t outputs_together(const PairLayout *layout, int64_t output);

// Whether more is gathered than a step for each row.
bool needs_gathering(const PairLayout *layout, Patch patch);

PairPanel find_panel(const PairLayout *layout, Patch patch, PanelBuffers *buffers);
