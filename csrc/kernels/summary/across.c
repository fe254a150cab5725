// Counts, extrema and sums across the rows of a panel. Each lane is an output.
#include "kernels/summary/byte_columns.h"
#include "kernels/summary/chunk.h"

INLINE void summarize(DType dtype, Strip *strip, const Panel *panel) {
    if (only_sums_bytes(strip, panel, dtype)) {
        sum_byte_columns(*strip, panel, dtype);
        return;
    }
    int size = dtype_size(dtype);
    Prefetcher prefetcher = start_prefetcher(panel, panel->lanes * size);
    for (int offset = 0; offset < panel->lanes; offset += step_lanes(dtype)) {
        Chunk chunk = {panel, offset, panel->first_lane + offset, panel->row_count, panel->fresh};
        chunk.pattern = column_pattern(prefetcher, panel, offset * size, step_bytes(dtype));
        skip_column(&prefetcher, step_bytes(dtype), panel->lanes * size);
        UNROLLED_FOR (int i = 0; i < step_chains(dtype); i++)
            chunk.bounds[i] = (Reals)(chunk.fresh ? NO_LANES
                                                  : load_column(strip, COLUMN_BOUND,
                                                                chunk.lane + i * REAL_LANES));
        if (chunk.fresh &&
            has_pivot(speculate_sums(strip, dtype), dtype)) // a pass that only finds bounds
            try_pass(strip, &chunk, speculate_tracking(strip, panel->selection, dtype), 0, dtype);
        while (!try_pass(strip, &chunk, speculate_tracking(strip, panel->selection, dtype),
                         speculate_sums(strip, dtype), dtype))
            strip->speculation.misses++;
    }
}

SPECIALIZE(extern, PER_ISA(summarize_across), summarize, Panel)
