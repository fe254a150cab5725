// Software prefetching. The hardware prefetcher follows each stream of addresses separately, so a
// busy core reads up to a quarter faster from four interleaved streams than from one.
#pragma once

#include "kernels/kernels.h"
#include "simd/vector.h"

enum {
    PAGE_BYTES = 4096,
    STREAMS = 4,
    TURN_BYTES = 4 * CACHE_LINE, // that a loop reads between prefetches
    FEW_ROWS = 8,
};

INLINE void prefetch(const char *address) {
    __builtin_prefetch(address);
}

INLINE void prefetch_bytes(const char *start, int bytes) {
    UNROLLED_FOR (int line = 0; line < bytes; line += CACHE_LINE)
        prefetch(start + line);
}

// Prefetches for a sequential read, which calls it every TURN_BYTES. While one aligned block of
// pages is read, this fetches all of the next, as several streams. A Xeon, with AVX-512, does best
// with a page for each stream and a turn from one at a time. A Zen 3 needs longer streams, and
// gains up to a sixth if they alternate line by line.
INLINE void prefetch_onward(const char *reading) {
    enum { STREAM_BYTES = VECTOR_BYTES == 64 ? PAGE_BYTES : 8 * PAGE_BYTES };
    enum { BLOCK_BYTES = (VECTOR_BYTES == 64 ? STREAMS : 2) * STREAM_BYTES };
    size_t offset = (uintptr_t)reading % BLOCK_BYTES, turn = offset / TURN_BYTES;
    const char *block = reading - offset + BLOCK_BYTES;
    if (VECTOR_BYTES == 64)
        prefetch_bytes(block + turn % STREAMS * STREAM_BYTES + turn / STREAMS * TURN_BYTES,
                       TURN_BYTES);
    else
        UNROLLED_FOR (int i = 0; i < TURN_BYTES / CACHE_LINE; i++)
            prefetch(block + i % 2 * STREAM_BYTES + turn * (TURN_BYTES / 2) + i / 2 * CACHE_LINE);
}

// Prefetches for a loop that is at byte `at` of a run, and moves in steps that divide TURN_BYTES.
INLINE void prefetch_for_run(const char *data, const char *ahead, ptrdiff_t at) {
    if (at % TURN_BYTES != 0)
        return;
    if (ahead)
        prefetch_bytes(ahead + at, TURN_BYTES);
    else
        prefetch_onward(data + at);
}

// Prefetches the next panel along its rows, a quarter of them in each stream, while this one is
// read down its columns: memory is a third slower when addresses come in no order. A few long rows
// are streams already, so each is fetched TURN_BYTES ahead, which keeps it in the L1 cache.
typedef struct {
    int rows;        // of each stream, or 0 where the panel's own rows are the streams
    ptrdiff_t pitch; // from one stream to the next, or 0 if there is only one
    int row, byte;   // the first stream's place
} Prefetcher;

// The addresses to prefetch while going down one column of a panel.
typedef struct {
    const char *start;
    ptrdiff_t to_next_row, to_next_round; // a round is STREAMS rows
} PrefetchPattern;

// The distance between rows, or 0 unless they seem evenly spaced.
INLINE ptrdiff_t even_stride(const char *const *rows, int count) {
    if (count < 2)
        return 0;
    ptrdiff_t stride = rows[1] - rows[0];
    return rows[count - 1] - rows[0] == (count - 1) * stride ? stride : 0;
}

INLINE Prefetcher start_prefetcher(const Panel *panel, int row_bytes) {
    int rows = panel->row_count;
    if (rows <= FEW_ROWS && row_bytes >= PAGE_BYTES) {
        ptrdiff_t stride = even_stride(panel->rows, rows);
        if (stride >= 2 * PAGE_BYTES)
            return (Prefetcher){0, stride};
    }
    ptrdiff_t pitch = rows % STREAMS == 0 ? rows / STREAMS * even_stride(panel->ahead, rows) : 0;
    return pitch >= PAGE_BYTES ? (Prefetcher){rows / STREAMS, pitch} : (Prefetcher){rows};
}

// The pattern for the column that is `bytes` wide and begins at byte `at` of each row.
INLINE PrefetchPattern column_pattern(Prefetcher prefetcher, const Panel *panel, int at,
                                      int bytes) {
    if (prefetcher.rows == 0 && prefetcher.pitch)
        return (PrefetchPattern){panel->rows[0] + at + TURN_BYTES, prefetcher.pitch,
                                 STREAMS * prefetcher.pitch};
    const char *start = panel->ahead[prefetcher.row] + prefetcher.byte;
    return prefetcher.pitch ? (PrefetchPattern){start, prefetcher.pitch, bytes}
                            : (PrefetchPattern){start, bytes, (ptrdiff_t)STREAMS * bytes};
}

INLINE void skip_column(Prefetcher *prefetcher, int bytes, int row_bytes) {
    for (prefetcher->byte += prefetcher->rows * bytes; prefetcher->byte >= row_bytes;
         prefetcher->byte -= row_bytes)
        prefetcher->row++;
}

// Prefetches for a row, and moves the pattern on to the next.
INLINE void prefetch_for_row(PrefetchPattern *pattern, size_t row, int bytes) {
    prefetch_bytes(pattern->start, bytes);
    ptrdiff_t to_first_stream = pattern->to_next_round - (STREAMS - 1) * pattern->to_next_row;
    pattern->start += (row + 1) % STREAMS == 0 ? to_first_stream : pattern->to_next_row;
}
