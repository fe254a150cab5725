// The fast path for column sums of int8 or uint8. It needs no extrema and no speculation: a panel's
// sums fit 16 bits, and while a total fits a double, the rest of its ball stays 0.
#pragma once

#include "kernels/summary/pass.h"

// Rows are read a few at a time from end to end, which is nearly the order of memory.
enum { GROUP_ROWS = 8 };

INLINE bool only_sums_bytes(const Strip *strip, const Panel *panel, DType dtype) {
    return (dtype == DTYPE_INT8 || dtype == DTYPE_UINT8) && strip->needs == NEED_SUM &&
           !panel->selection && panel->row_count > 0 && strip->size <= MAX_MEAN_ELEMENTS;
}

INLINE void add_rows(int16_t *sums, const Panel *panel, int first, int count, bool is_streamed,
                     DType dtype) {
    const char *rows[GROUP_ROWS];
    UNROLLED_FOR (int i = 0; i < count; i++)
        rows[i] = panel->rows[first + i];
    // The next group is fetched meanwhile: in the order of memory, if its rows are adjacent.
    // A long read is a twelfth faster if streams also fetch from further ahead.
    int next = first + count, total = panel->row_count;
    const char *ahead = next < total ? panel->rows[next] : panel->ahead[0];
    ptrdiff_t lanes = panel->lanes, pitch = count > 1 ? rows[1] - rows[0] : lanes;
    ptrdiff_t along = pitch == lanes ? count : 1, down = pitch == lanes ? VECTOR_BYTES : pitch;
    for (ptrdiff_t lane = 0; lane < lanes; lane += VECTOR_BYTES) {
        UNROLLED_FOR (int i = 0; i < count; i++)
            prefetch(ahead + lane * along + i * down);
        UNROLLED_FOR (int at = 0; at < count * VECTOR_BYTES; at += TURN_BYTES)
            if (is_streamed)
                prefetch_for_run(rows[0], NULL, lane * count + at);
        UNROLLED_FOR (int half = 0; half < VECTOR_BYTES; half += VECTOR_BYTES / 2) {
            U16 sum = (U16)(first == 0 ? NO_LANES : load_bits(sums + lane + half));
            UNROLLED_FOR (int i = 0; i < count; i++)
                sum += (U16)load_widened(rows[i] + lane + half, 1, 2, is_signed_integer(dtype));
            store_bits(sums + lane + half, (Bits)sum);
        }
    }
}

// The strip is a copy, which the stores cannot alias.
INLINE void sum_byte_columns(Strip strip, const Panel *panel, DType dtype) {
    int16_t sums[MAX_STRIP_LANES] __attribute__((aligned(MAX_VECTOR_BYTES)));
    int row = 0;
    for (; panel->is_streamed && row + GROUP_ROWS <= panel->row_count; row += GROUP_ROWS)
        add_rows(sums, panel, row, GROUP_ROWS, true, dtype);
    UNROLLED_FOR (int count = GROUP_ROWS; count > 0; count /= 2)
        for (; row + count <= panel->row_count; row += count)
            add_rows(sums, panel, row, count, false, dtype);
    int lanes = panel->lanes, first = panel->first_lane;
    for (int i = 0; panel->fresh && i < lanes; i += REAL_LANES)
        fold_ball(&strip, COLUMN_SUM, first + i,
                  (Ball){.high = load_reals((const char *)(sums + i), DTYPE_INT16)}, true);
    for (int i = panel->fresh ? lanes : 0; i < lanes; i += REAL_LANES)
        store_column(&strip, COLUMN_SUM, first + i,
                     (Bits)(load_reals((const char *)(sums + i), DTYPE_INT16) +
                            (Reals)load_column(&strip, COLUMN_SUM, first + i)));
}
