// Asks for memory ahead of the loops that read it. The processor's own prefetcher follows each
// stream apart, so a busy core gets up to a quarter more from four streams in turn than from one.
#pragma once

#include "kernels/kernels.h"
#include "simd/vector.h"

enum {
    CACHE_LINE = 64,
    PAGE_BYTES = 4096,
    STREAMS = 4,
    // Measured on a Xeon for AVX-512, and on a Zen 3, which gains nothing from streams of a page.
    STREAM_BYTES = VECTOR_BYTES == 64 ? PAGE_BYTES : 4 * PAGE_BYTES,
    TURN_BYTES = 4 * CACHE_LINE, // of one stream, before the next
};

INLINE void prefetch(const char *address) {
    __builtin_prefetch(address);
}

INLINE void prefetch_bytes(const char *start, int bytes) {
    UNROLLED_FOR (int line = 0; line < bytes; line += CACHE_LINE)
        prefetch(start + line);
}

// For memory that is read from end to end, with a call for every TURN_BYTES. While one aligned
// block of pages is read, this fetches all of the next.
INLINE void prefetch_onward(const char *reading) {
    enum { BLOCK_BYTES = STREAMS * STREAM_BYTES };
    size_t offset = (uintptr_t)reading % BLOCK_BYTES, turn = offset / TURN_BYTES;
    prefetch_bytes(reading - offset + BLOCK_BYTES + turn % STREAMS * STREAM_BYTES +
                       turn / STREAMS * TURN_BYTES,
                   TURN_BYTES);
}

// For a loop that has come to byte `at` of a run, in steps that divide TURN_BYTES.
INLINE void prefetch_for_run(const char *data, const char *ahead, ptrdiff_t at) {
    if (at % TURN_BYTES != 0)
        return;
    if (ahead)
        prefetch_bytes(ahead + at, TURN_BYTES);
    else
        prefetch_onward(data + at);
}

// A panel is read down its columns, but the next one is fetched along its rows, a quarter of them
// in each stream: memory is a third slower when addresses come in no order.
typedef struct {
    int rows;        // of each stream
    ptrdiff_t pitch; // from one stream to the next, or 0 if there is only one
    int row, byte;   // the first stream's place
} Fetcher;

// What to fetch while going down one column of a panel.
typedef struct {
    const char *start;
    ptrdiff_t to_next_row, to_next_round; // a round is STREAMS rows
} Fetches;

INLINE Fetcher start_fetching(const Panel *panel) {
    int rows = panel->row_count;
    if (rows == 0 || rows % STREAMS != 0)
        return (Fetcher){rows};
    ptrdiff_t stride = panel->ahead[1] - panel->ahead[0];
    bool is_even = panel->ahead[rows - 1] - panel->ahead[0] == (rows - 1) * stride;
    ptrdiff_t pitch = rows / STREAMS * stride;
    return is_even && pitch >= PAGE_BYTES ? (Fetcher){rows / STREAMS, pitch} : (Fetcher){rows};
}

// For the next column, which is `bytes` wide.
INLINE Fetches next_fetches(Fetcher fetcher, const Panel *panel, int bytes) {
    const char *start = panel->ahead[fetcher.row] + fetcher.byte;
    return fetcher.pitch ? (Fetches){start, fetcher.pitch, bytes}
                         : (Fetches){start, bytes, (ptrdiff_t)STREAMS * bytes};
}

INLINE void pass_column(Fetcher *fetcher, int bytes, int row_bytes) {
    for (fetcher->byte += fetcher->rows * bytes; fetcher->byte >= row_bytes;
         fetcher->byte -= row_bytes)
        fetcher->row++;
}

INLINE void prefetch_for_row(Fetches fetches, size_t row, int bytes) {
    prefetch_bytes(fetches.start + row % STREAMS * fetches.to_next_row +
                       row / STREAMS * fetches.to_next_round,
                   bytes);
}
