#include "kernels/summary/tails.h"

enum {
    BLOCK_LENGTH = MAX_PANEL_ROWS * MAX_VECTOR_BYTES / 8,
    BLOCK_VECTORS = 4 * BLOCK_LENGTH / REAL_LANES, // the room that extraction needs
};

static void add_to_tail(Place place, Reals x) {
    Strip *strip = place.strip;
    x = keep_where(first_bytes(8 * place.lanes), x);
    for (int i = 0; i < MAX_TAIL_LENGTH; i++) {
        if (!any_set((Bits)absolute(x)))
            return;
        if (i == strip->tail_length)
            memset(cell(strip, tail_column(COLUMN_SUM, strip->tail_length++), 0), 0,
                   2 * strip->pitch);
        Column column = tail_column(place.column, i);
        Ball sum = two_sum((Reals)load_column(strip, column, place.lane), x);
        store_column(strip, column, place.lane, (Bits)sum.high);
        x = sum.low;
    }
    Reals radius = (Reals)load_column(strip, place.column + 2, place.lane) + absolute(x);
    store_column(strip, place.column + 2, place.lane, (Bits)radius);
}

// The steps are ball_add()'s.
INLINE void fold_exactly(Place place, Ball x, bool fresh) {
    if (fresh) {
        fold_ball(place.strip, place.column, place.lane, x, true);
        return;
    }
    Ball sum = load_ball(place.strip, place.column, place.lane);
    Ball highs = two_sum(sum.high, x.high), lows = two_sum(sum.low, x.low);
    Ball low = two_sum(highs.low, lows.high);
    fold_ball(place.strip, place.column, place.lane,
              (Ball){highs.high, low.high, sum.radius + x.radius}, true);
    if (any_common((Bits)lows.low | (Bits)low.low, splat(INT64_MAX, 8))) {
        add_to_tail(place, lows.low);
        add_to_tail(place, low.low);
    }
}

void PER_ISA(fold_with_tail)(Place place, const Ball *x, bool fresh) {
    if (place.strip->exact)
        fold_exactly(place, *x, fresh);
    else
        fold_ball(place.strip, place.column, place.lane, *x, fresh);
}

void PER_ISA(merge_with_tail)(Place place, const Strip *other, int other_lane) {
    fold_exactly(place, load_ball(other, place.column, other_lane), false);
    for (int i = 0; i < other->tail_length; i++)
        add_to_tail(place, (Reals)load_column(other, tail_column(place.column, i), other_lane));
}

// Adds the sums if they are exact. If not, only starts fresh lanes, and returns false.
INLINE bool fold_if_exact(Strip *strip, int lane, int lanes, const Enclosure *sums, bool fresh) {
    static const Enclosure nothing;
    bool is_exact = !any_set((Bits)sums->values.radius | (Bits)sums->squares.radius);
    if (!is_exact)
        sums = &nothing;
    fold_exactly((Place){strip, COLUMN_SUM, lane, lanes}, sums->values, fresh);
    if (strip->needs & NEED_SQUARES)
        fold_exactly((Place){strip, COLUMN_SQUARES, lane, lanes}, sums->squares, fresh);
    return is_exact;
}

void PER_ISA(fold_run)(Strip *strip, const Run *run, const Enclosure *sums) {
    if (!strip->exact) {
        fold_enclosure(strip, run->lane, *sums, run->fresh, strip->needs & NEED_SQUARES);
        return;
    }
    if (fold_if_exact(strip, run->lane, 1, sums, run->fresh))
        return;
    size_t size = dtype_size(strip->reduction->input.dtype);
    Reals block[BLOCK_VECTORS];
    for (int at = 0; at < run->length && real_at(strip, COLUMN_SUM_RADIUS, run->lane) == 0;
         at += BLOCK_LENGTH) {
        int length = (int)smaller(run->length - at, BLOCK_LENGTH);
        memcpy(block, run->data + at * size, length * size);
        PER_ISA(extract_into_strip)
        (strip, run->lane, 1, (char *)block, run->selection ? run->selection + at : NULL, length);
    }
}

static void extract_column(Strip *strip, const Panel *panel, int offset) {
    size_t size = dtype_size(strip->reduction->input.dtype), bytes = size * REAL_LANES;
    Reals block[BLOCK_VECTORS];
    uint8_t selection[BLOCK_LENGTH + VECTOR_BYTES];
    for (int row = 0; row < panel->row_count; row++) {
        for (size_t at = 0; at < bytes; at += REAL_LANES)
            memcpy((char *)block + row * bytes + at, panel->rows[row] + offset * size + at,
                   REAL_LANES);
        if (panel->selection)
            memcpy(selection + row * REAL_LANES,
                   panel->selection + row * panel->selection_pitch + offset, REAL_LANES);
    }
    PER_ISA(extract_into_strip)
    (strip, panel->first_lane + offset, REAL_LANES, (char *)block,
     panel->selection ? selection : NULL, panel->row_count * REAL_LANES);
}

void PER_ISA(fold_columns_exactly)(Strip *strip, const Panel *panel, int offset,
                                   const Enclosure *sums, int vectors) {
    for (int i = 0; i < vectors; i++, offset += REAL_LANES)
        if (!fold_if_exact(strip, panel->first_lane + offset, REAL_LANES, sums + i, panel->fresh))
            extract_column(strip, panel, offset);
}
