// Counts, extrema and sums across the rows of a panel. Each lane is an output.
#include "kernels/summary/byte_columns.h"
#include "kernels/summary/rough_sums.h"

typedef struct {
    int offset; // lanes into the panel
    Prefetcher prefetcher;
} Progress;

INLINE Chunk chunk_at(const Strip *strip, const Panel *panel, Progress progress, int lanes,
                      DType dtype) {
    int size = dtype_size(dtype);
    Chunk chunk = {
        panel,
        progress.offset,
        panel->first_lane + progress.offset,
        panel->row_count,
        panel->fresh,
        panel->last,
        column_pattern(progress.prefetcher, panel, progress.offset * size, lanes * size)};
    UNROLLED_FOR (int i = 0; i < step_chains(dtype); i++)
        chunk.bounds[i] =
            (Reals)(chunk.fresh ? NO_LANES
                                : load_column(strip, COLUMN_BOUND, chunk.lane + i * REAL_LANES));
    return chunk;
}

INLINE void advance(Progress *progress, const Panel *panel, int lanes, DType dtype) {
    progress->offset += lanes;
    skip_column(&progress->prefetcher, lanes * dtype_size(dtype), panel->lanes * dtype_size(dtype));
}

// Takes chunks for as long as rough sums suit them. Returns where it stopped.
INLINE Progress take_rough_sums(Strip *shared_strip, const Panel *panel, Progress progress) {
    Strip strip = *shared_strip; // a copy, which the stores cannot alias
    for (; progress.offset < panel->lanes; advance(&progress, panel, ROUGH_LANES, DTYPE_FLOAT32)) {
        Chunk chunk = chunk_at(&strip, panel, progress, ROUGH_LANES, DTYPE_FLOAT32);
        if (!try_rough_sums(&strip, &chunk)) {
            back_off_rough_sums(shared_strip);
            break;
        }
    }
    return progress;
}

// The fast path: takes chunks for as long as the cheapest modes suffice. With its modes constant
// this is straight-line code, which matters when the rows are few.
INLINE void take_fast_path(Strip *shared_strip, const Panel *panel, Progress *shared_progress,
                           unsigned needs, DType dtype) {
    Strip strip = *shared_strip; // copies, which the stores cannot alias
    Progress progress = *shared_progress;
    strip.needs = needs;
    strip.exact = false; // states have other needs
    unsigned sums = sum_mode(needs, false, dtype);
    for (; progress.offset < panel->lanes; advance(&progress, panel, step_lanes(dtype), dtype)) {
        Chunk chunk = chunk_at(&strip, panel, progress, step_lanes(dtype), dtype);
        bool afresh = chunk.fresh && has_pivot(sums, dtype);
        if (!(afresh ? try_two_passes(&strip, &chunk, sums, dtype)
                     : try_pass(&strip, &chunk, TRACK_SPAN, sums, dtype))) {
            strip.speculation.misses++;
            break;
        }
    }
    shared_strip->speculation = strip.speculation;
    *shared_progress = progress;
}

INLINE bool fast_path_applies(const Strip *strip, const Panel *panel, DType dtype) {
    return is_float(dtype) && (dtype_size(dtype) == 2 || dtype_size(dtype) == 4) &&
           speculate_tracking(strip, panel->selection, dtype) == TRACK_SPAN &&
           speculate_sums(strip, dtype) == sum_mode(strip->needs, false, dtype);
}

INLINE void summarize(DType dtype, Strip *strip, const Panel *panel) {
    if (only_sums_bytes(strip, panel, dtype)) {
        sum_byte_columns(*strip, panel, dtype);
        return;
    }
    Progress progress = {0, start_prefetcher(panel, panel->lanes * dtype_size(dtype))};
    if (strip->speculation.rough_backoff > 0)
        strip->speculation.rough_backoff--;
    else if (dtype == DTYPE_FLOAT32 && !panel->selection && panel->row_count >= MIN_ROUGH_ROWS &&
             rough_sums_suffice(strip))
        progress = take_rough_sums(strip, panel, progress);
    for (; progress.offset < panel->lanes; advance(&progress, panel, step_lanes(dtype), dtype)) {
        if (fast_path_applies(strip, panel, dtype)) {
            if (strip->needs == NEED_SUM)
                take_fast_path(strip, panel, &progress, NEED_SUM, dtype);
            else if (strip->needs == (NEED_SUM | NEED_SQUARES))
                take_fast_path(strip, panel, &progress, NEED_SUM | NEED_SQUARES, dtype);
            if (progress.offset == panel->lanes)
                return;
        }
        Chunk chunk = chunk_at(strip, panel, progress, step_lanes(dtype), dtype);
        if (chunk.fresh &&
            has_pivot(speculate_sums(strip, dtype), dtype)) // a pass that only finds bounds
            try_pass(strip, &chunk, speculate_tracking(strip, panel->selection, dtype), 0, dtype);
        while (!try_pass(strip, &chunk, speculate_tracking(strip, panel->selection, dtype),
                         speculate_sums(strip, dtype), dtype))
            strip->speculation.misses++;
    }
}

SPECIALIZE(extern, PER_ISA(summarize_across), summarize, Panel)
