// Counts, extrema and sums across the rows of a panel. Each lane is an output.
#include "kernels/summation.h"

// One panel_chunk() of lanes, down all the rows.
typedef struct {
    const Panel *panel;
    const char *const *rows;
    ptrdiff_t offset; // into each row
    int lane;
    SpanBits span;
} Chunk;

INLINE int chunk_bytes(DType dtype) {
    return panel_chunk(VECTOR_BYTES, dtype_size(dtype)) * dtype_size(dtype);
}

// Widens a vector of counts from the elements' width.
INLINE void fold_counts(Strip *strip, Column column, int lane, Bits counts, bool fresh, int size) {
    char narrow[VECTOR_BYTES];
    store_bits(narrow, counts);
    for (int i = 0; i < VECTOR_BYTES / size; i += REAL_LANES)
        fold_count(strip, column, lane + i, load_widened(narrow + i * size, size, 8, false), fresh);
}

INLINE void fold_scan(Strip *strip, Chunk *chunk, int at, Scan scan, DType dtype) {
    int size = dtype_size(dtype);
    int lane = chunk->lane + at / size;
    bool fresh = chunk->panel->fresh;
    if (strip->needs & NEED_EXTREMA)
        fold_extrema(strip, lane, scan.least, scan.greatest, fresh, dtype);
    if (strip->needs & NEED_NONZERO)
        fold_counts(strip, COLUMN_NONZERO, lane, scan.nonzero, fresh, size);
    store_span(&chunk->span, at, &scan, dtype);
}

// Returns false, having changed nothing, if the chunk holds a NaN or an infinity.
INLINE bool scan_chunk(unsigned parts, Strip *strip, Chunk *chunk, DType dtype) {
    const Panel *panel = chunk->panel;
    int vectors = chunk_bytes(dtype) / VECTOR_BYTES;
    Scan scans[CHAINS];
    for (int i = 0; i < vectors; i++)
        scans[i] = empty_scan(dtype);
    for (int row = 0; row < panel->row_count; row++) {
#pragma GCC unroll 4
        for (int i = 0; i < vectors; i++) {
            ptrdiff_t offset = chunk->offset + i * VECTOR_BYTES;
            if (i * VECTOR_BYTES % 128 == 0)
                prefetch(panel->ahead[row] + offset);
            scan_step(&scans[i], load_elements(chunk->rows[row] + offset, dtype), ALL_LANES, parts,
                      dtype);
        }
    }
#pragma GCC unroll 4
    for (int i = 0; i < vectors; i++) {
        scans[i] = end_scan(scans[i], parts, dtype);
        if (saw_nonfinite(&scans[i], dtype))
            return false;
    }
#pragma GCC unroll 4
    for (int i = 0; i < vectors; i++)
        fold_scan(strip, chunk, i * VECTOR_BYTES, scans[i], dtype);
    return true;
}

// Copies the elements that count to the rows `clean`, and points the chunk at those.
INLINE void sift_chunk(Strip *strip, Chunk *chunk, const char **clean, DType dtype) {
    const Panel *panel = chunk->panel;
    int size = dtype_size(dtype);
    begin_sifting(strip);
    for (int at = 0; at < chunk_bytes(dtype); at += VECTOR_BYTES) {
        ptrdiff_t offset = chunk->offset + at;
        Scan scan = empty_scan(dtype);
        Sift sift = {0};
        for (int row = 0; row < panel->row_count; row++) {
            char *target = panel->spare + row * chunk_bytes(dtype);
            Bits selected = selected_lanes(panel->selection,
                                           row * panel->selection_pitch + offset / size, size);
            prefetch(panel->ahead[row] + offset);
            store_bits(target + at,
                       sift_step(&scan, &sift, load_elements(chunk->rows[row] + offset, dtype),
                                 ALL_LANES, selected, dtype));
            clean[row] = target;
        }
        for (int i = 0; i < SIFT_COUNTS; i++)
            fold_counts(strip, COLUMN_HIDDEN + i, chunk->lane + at / size, sift.counts[i], false,
                        size);
        fold_scan(strip, chunk, at, end_scan(scan, SCAN_ALL, dtype), dtype);
    }
    chunk->rows = clean;
    chunk->offset = 0;
}

// Sums CHAINS vectors of lanes, from lane `first` of the chunk.
INLINE void sum_lanes(unsigned mode, Strip *strip, const Chunk *chunk, int first, const Span *spans,
                      DType dtype) {
    const Panel *panel = chunk->panel;
    int size = dtype_size(dtype);
    ptrdiff_t ahead = (ptrdiff_t)(chunk->lane - panel->first_lane) * size;
    Chains chains[CHAINS];
#pragma GCC unroll 4
    for (int i = 0; i < CHAINS; i++)
        chains[i] = start_chains(spans[i], mode, dtype);
    for (int row = 0; row < panel->row_count; row++) {
        const char *source = chunk->rows[row] + chunk->offset + first * size;
        for (int line = 0; line < chunk_bytes(dtype); line += 128)
            prefetch(panel->ahead[row] + ahead + line + 64);
#pragma GCC unroll 4
        for (int i = 0; i < CHAINS; i++)
            add_to_chains(&chains[i], source + i * REAL_LANES * size, mode, dtype);
    }
#pragma GCC unroll 4
    for (int i = 0; i < CHAINS; i++)
        fold_chains(strip, chunk->lane + first + i * REAL_LANES,
                    end_chains(chains[i], spans[i], mode, dtype), spans[i], panel->fresh, mode,
                    dtype);
}

INLINE void sum_chunk(Strip *strip, const Chunk *chunk, DType dtype) {
    int size = dtype_size(dtype);
    int rows = chunk->panel->row_count;
    for (int first = 0; first < panel_chunk(VECTOR_BYTES, size); first += CHAINS * REAL_LANES) {
        Span spans[CHAINS];
        Bits inexact = NO_LANES;
#pragma GCC unroll 4
        for (int i = 0; i < CHAINS; i++) {
            spans[i] =
                load_span(&chunk->span, (first + i * REAL_LANES) * size, rows, rows + 1, dtype);
            inexact |= needs_split(spans[i], dtype);
        }
        bool split = any_set(inexact) && (strip->needs & NEED_SUM);
        WITH_SUM_MODE(strip->needs, split, sum_lanes, strip, chunk, first, spans, dtype);
    }
}

INLINE void summarize(DType dtype, Strip *strip, const Panel *panel) {
    int size = dtype_size(dtype);
    unsigned parts = scan_parts(strip->needs, dtype);
    const char *clean[PANEL_ROWS];
    for (int lane = 0; lane < panel->lanes; lane += panel_chunk(VECTOR_BYTES, size)) {
        Chunk chunk;
        chunk.panel = panel;
        chunk.rows = panel->rows;
        chunk.offset = (ptrdiff_t)lane * size;
        chunk.lane = panel->first_lane + lane;
        if (panel->selection ||
            (parts && !WITH_SCAN_PARTS(parts, scan_chunk, strip, &chunk, dtype)))
            sift_chunk(strip, &chunk, clean, dtype);
        if (strip->needs & (NEED_SUM | NEED_SQUARES))
            sum_chunk(strip, &chunk, dtype);
    }
}

SPECIALIZE(PER_ISA(summarize_across), summarize, Panel)
