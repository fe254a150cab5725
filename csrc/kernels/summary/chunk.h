// Summarizes a chunk: one step's width of a panel's lanes, down all its rows.
#pragma once

#include "kernels/summary/speculation.h"

typedef struct {
    const Panel *panel;
    int offset; // lanes into the panel
    int lane;   // in the strip
    int rows;
    bool fresh;
    PrefetchPattern pattern;
    Reals bounds[MAX_STEP_CHAINS];
} Chunk;

typedef struct {
    Extent extents[CHAINS];
    Bits nonzero[CHAINS], excluded[CHAINS][EXCLUDED_KINDS];
    Chains chains[MAX_STEP_CHAINS];
} PassResult;

INLINE void pass_over_chunk(Tracking tracking, unsigned sums, PassResult *result,
                            const Chunk *chunk, DType dtype) {
    const Panel *panel = chunk->panel;
    int size = dtype_size(dtype);
    int step = step_bytes(dtype);
    int rows = chunk->rows;
    ptrdiff_t offset = (ptrdiff_t)chunk->offset * size;
    const uint8_t *selection = panel->selection ? panel->selection + chunk->offset : NULL;
    PrefetchPattern pattern = chunk->pattern;
    Pass pass;
    start_pass(&pass, chunk->bounds, rows, sums, dtype);
    for (ptrdiff_t row = 0; row < rows; row++) {
        prefetch_for_row(&pattern, row, step);
        take_step(&pass, panel->rows[row] + offset,
                  selection ? selection + row * panel->selection_pitch : NULL, step, tracking, sums,
                  dtype);
    }
    UNROLLED_FOR (int i = 0; i < step_vectors(dtype); i++) {
        result->extents[i] = extent_of(&pass.extrema[i], tracking, dtype);
        result->nonzero[i] = tracking < TRACK_FULL ? splat(rows, size) : pass.extrema[i].nonzero;
        UNROLLED_FOR (int which = 0; which < EXCLUDED_KINDS; which++)
            result->excluded[i][which] = excluded(&pass.extrema[i], which, size);
    }
    UNROLLED_FOR (int i = 0; i < step_chains(dtype); i++)
        result->chains[i] = ended_chains(&pass, i, chunk->bounds[i], rows, sums, dtype);
}

// Adds to a column of counts from a vector of counts in the elements' width.
INLINE void fold_counts(Strip *strip, Column column, int lane, Bits counts, bool fresh, int size) {
    for (int i = 0; i < VECTOR_BYTES / size; i += REAL_LANES)
        fold_count(strip, column, lane + i,
                   load_widened((const char *)&counts + i * size, size, 8, false), fresh);
}

INLINE void fold_tracked(Strip *strip, const Chunk *chunk, const PassResult *result,
                         Tracking tracking, DType dtype) {
    int size = dtype_size(dtype);
    Bits zeros = NO_LANES, nonfinite = NO_LANES;
    UNROLLED_FOR (int i = 0; i < step_vectors(dtype); i++) {
        int lane = chunk->lane + i * VECTOR_BYTES / size;
        if (strip->needs & NEED_EXTREMA)
            fold_extrema(strip, lane, result->extents[i].least, result->extents[i].greatest,
                         chunk->fresh, dtype);
        if (strip->needs & NEED_NONZERO)
            fold_counts(strip, COLUMN_NONZERO, lane, result->nonzero[i], chunk->fresh, size);
        zeros |= result->nonzero[i] ^ splat(chunk->rows, size);
        if (tracking != TRACK_EXCLUDE)
            continue;
        begin_exclusions(strip);
        UNROLLED_FOR (int which = 0; which < EXCLUDED_KINDS; which++) {
            fold_counts(strip, COLUMN_MASKED + which, lane, result->excluded[i][which], false,
                        size);
            nonfinite |= which == EXCLUDED_MASKED ? NO_LANES : result->excluded[i][which];
        }
    }
    strip->speculation.zeros = is_float(dtype) && tracking >= TRACK_FULL && any_set(zeros);
    strip->speculation.nonfinite = tracking == TRACK_EXCLUDE && any_set(nonfinite);
}

INLINE Span chain_span(const PassResult *result, int chain, DType dtype) {
    int per_vector = 8 / dtype_size(dtype);
    return span_of(result->extents[chain / per_vector], chain % per_vector * REAL_LANES, dtype);
}

// Raises the bounds to cover these elements. An output keeps its bound from panel to panel.
INLINE void raise_bounds(Chunk *chunk, const PassResult *result, DType dtype) {
    UNROLLED_FOR (int i = 0; i < step_chains(dtype); i++) {
        Reals own = bound_for(chain_span(result, i, dtype).peak);
        chunk->bounds[i] = (Reals)lanes_max((Bits)chunk->bounds[i], (Bits)own, 8);
    }
}

// Whether the tracking mode could handle the chunk. Also predicts whether a split sum is needed.
INLINE bool check_tracking(Strip *strip, const Chunk *chunk, const PassResult *result,
                           Tracking tracking, DType dtype) {
    // Joining the vectors first saves branches, and can only err towards caution.
    Extent extent = result->extents[0];
    UNROLLED_FOR (int i = 1; i < step_vectors(dtype); i++)
        extent = join_extents(extent, result->extents[i], dtype_size(dtype));
    if (!tracking_holds(strip, extent, tracking, dtype))
        return false;
    strip->speculation.split = needs_split(extent, chunk->rows, strip->needs, dtype);
    return true;
}

INLINE bool within_bounds(const Chunk *chunk, const PassResult *result, DType dtype) {
    Bits exceeded = NO_LANES;
    UNROLLED_FOR (int i = 0; i < step_chains(dtype); i++) {
        Span span = chain_span(result, i, dtype);
        exceeded |= (Bits)(span.peak > chunk->bounds[i]) & ~span.unsafe;
    }
    return !any_set(exceeded);
}

INLINE void fold_sums(Strip *strip, const Chunk *chunk, const PassResult *result, unsigned sums,
                      DType dtype) {
    Enclosure enclosures[MAX_STEP_CHAINS];
    UNROLLED_FOR (int i = 0; i < step_chains(dtype); i++) {
        int lane = chunk->lane + i * REAL_LANES;
        Enclosure own = enclose(result->chains[i], chunk->bounds[i], chain_span(result, i, dtype),
                                (SumSize){chunk->rows, chunk->rows + 1}, sums, dtype);
        if (strip->exact)
            enclosures[i] = own;
        else
            fold_enclosure(strip, lane, own, chunk->fresh, sums & SUM_SQUARES);
        if (!chunk->panel->last && (chunk->fresh || has_pivot(sums, dtype)))
            store_column(strip, COLUMN_BOUND, lane, (Bits)chunk->bounds[i]);
    }
    if (strip->exact)
        PER_ISA(fold_columns_exactly)(strip, chunk->panel, chunk->offset, enclosures,
                                      step_chains(dtype));
}

// Makes one pass in the given modes, and folds it into the strip. After a misspeculation it
// corrects the prediction instead, and returns false.
INLINE bool try_pass(Strip *strip, Chunk *chunk, Tracking tracking, unsigned sums, DType dtype) {
    PassResult result;
    WITH_MODES(pass_over_chunk, tracking, sums, dtype, &result, chunk);
    if (!check_tracking(strip, chunk, &result, tracking, dtype))
        return false;
    if (strip->needs & (NEED_SUM | NEED_SQUARES)) {
        if (!sums || (strip->speculation.split && !(sums & SUM_SPLIT)) ||
            (has_pivot(sums, dtype) && !within_bounds(chunk, &result, dtype))) {
            raise_bounds(chunk, &result, dtype);
            return false;
        }
        fold_sums(strip, chunk, &result, sums, dtype);
    }
    fold_tracked(strip, chunk, &result, tracking, dtype);
    return true;
}
