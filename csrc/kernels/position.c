// argmin and argmax. Each element gets an integer rank, and the first of the highest rank wins.
#include "kernels/results.h"

typedef struct {
    Bits reverse;  // all ones for argmin
    Bits nan_rank; // the highest, or the lowest when NaNs are skipped
    Bits skip_nan;
} Ranking;

INLINE Ranking ranking_of(const Strip *strip, DType dtype) {
    const Reduction *reduction = strip->reduction;
    Bits skip_nan = reduction->skip == SKIP_NAN ? ALL_LANES : NO_LANES;
    return (Ranking){reduction->outputs[0].statistic == STAT_ARGMIN ? ALL_LANES : NO_LANES,
                     highest_keys(dtype) ^ skip_nan, skip_nan};
}

// The elements' ranks. As in NumPy, -0 and +0 rank alike. A lane that is not live ranks lowest.
INLINE Bits ranks(Bits elements, Bits live, const Ranking *ranking, DType dtype) {
    int size = dtype_size(dtype);
    Bits keys = sort_keys(elements, dtype);
    if (is_float(dtype))
        keys = lanes_subtract(keys, lanes_negative(elements, size), size);
    keys = blend(nan_lanes(elements, dtype), ranking->nan_rank, keys ^ ranking->reverse);
    return blend(live, keys, lowest_keys(dtype));
}

// The live lanes that have this rank. An integer may itself rank lowest, so `live` is checked too.
INLINE Bits lanes_with_rank(Bits elements, Bits live, Bits rank, const Ranking *ranking,
                            DType dtype) {
    live &= ~(nan_lanes(elements, dtype) & ranking->skip_nan);
    return live & lanes_equal(ranks(elements, ALL_LANES, ranking, dtype), rank, dtype_size(dtype));
}

// Keeps the better of the strip's position and a candidate, in 64-bit lanes.
INLINE void fold_position(Strip *strip, int lane, Bits rank, Bits position, bool fresh) {
    if (!fresh) {
        Bits old_rank = load_column(strip, COLUMN_RANK, lane);
        Bits old_position = load_column(strip, COLUMN_POSITION, lane);
        // As an unsigned number, the -1 of "none" comes after every position.
        Bits earlier = (Bits)((U64)position < (U64)old_position);
        Bits wins = (Bits)(rank > old_rank) | ((Bits)(rank == old_rank) & earlier);
        rank = blend(wins, rank, old_rank);
        position = blend(wins, position, old_position);
    }
    store_column(strip, COLUMN_RANK, lane, rank);
    store_column(strip, COLUMN_POSITION, lane, position);
}

// The run's vector at byte `at`, which may be cut short by its end.
INLINE Bits load_from_run(const Run *run, int at, Bits *live, DType dtype) {
    int size = dtype_size(dtype);
    int left = run->length * size - at;
    *live = selected_lanes(run->selection, at / size, size);
    if (left >= VECTOR_BYTES)
        return load_elements(run->data + at, dtype);
    *live &= first_bytes(left);
    return canonical(load_first(run->data + at, left), dtype);
}

INLINE Bits best_rank(const Run *run, const Ranking *ranking, DType dtype) {
    int size = dtype_size(dtype);
    int bytes = run->length * size;
    Bits best = lowest_keys(dtype);
    int at = 0;
    for (; !run->selection && at + 64 <= bytes; at += 64) {
        prefetch_for_run(run->data, run->ahead, at);
#pragma GCC unroll 4
        for (int offset = 0; offset < 64; offset += VECTOR_BYTES) {
            Bits elements = load_elements(run->data + at + offset, dtype);
            best = lanes_max(best, ranks(elements, ALL_LANES, ranking, dtype), size);
        }
    }
    for (; at < bytes; at += VECTOR_BYTES) {
        Bits live;
        Bits elements = load_from_run(run, at, &live, dtype);
        best = lanes_max(best, ranks(elements, live, ranking, dtype), size);
    }
    FOR_EACH_DISTANCE (distance, size)
        best = lanes_max(best, exchange(best, distance), size);
    return best;
}

INLINE int64_t first_with_rank(const Run *run, Bits rank, const Ranking *ranking, DType dtype) {
    int size = dtype_size(dtype);
    for (int at = 0; at < run->length * size; at += VECTOR_BYTES) {
        Bits live;
        Bits elements = load_from_run(run, at, &live, dtype);
        Bits found = lanes_with_rank(elements, live, rank, ranking, dtype);
        for (int word = 0; any_set(found) && word < REAL_LANES; word++)
            if (found[word])
                return run->position + (at + 8 * word + __builtin_ctzll(found[word]) / 8) / size;
    }
    return -1;
}

// Finds the best rank, and its position only if it beats the strip's, which few runs do.
INLINE void locate_in_run(DType dtype, Strip *strip, const Run *run) {
    Ranking ranking = ranking_of(strip, dtype);
    Bits best = best_rank(run, &ranking, dtype);
    Bits rank = load_widened(&best, dtype_size(dtype), 8, true);
    if (run->fresh || rank[0] > integer_at(strip, COLUMN_RANK, run->lane) ||
        integer_at(strip, COLUMN_POSITION, run->lane) < 0)
        fold_position(strip, run->lane, rank, splat(first_with_rank(run, best, &ranking, dtype), 8),
                      run->fresh);
}

INLINE void locate_in_panel(DType dtype, Strip *strip, const Panel *panel) {
    int size = dtype_size(dtype);
    Ranking ranking = ranking_of(strip, dtype);
    for (int lane = 0; lane < panel->lanes; lane += VECTOR_BYTES / size) {
        Bits best = lowest_keys(dtype);
        Bits best_row = ALL_LANES;
        for (int row = panel->row_count - 1; row >= 0; row--) { // backwards: the first equal stays
            prefetch(panel->ahead[row] + lane * size);
            Bits elements = load_elements(panel->rows[row] + lane * size, dtype);
            Bits live = selected_lanes(panel->selection, row * panel->selection_pitch + lane, size);
            best = lanes_max(best, ranks(elements, live, &ranking, dtype), size);
            best_row = blend(lanes_with_rank(elements, live, best, &ranking, dtype),
                             splat(row, size), best_row);
        }
        for (int i = 0; i < VECTOR_BYTES / size; i += REAL_LANES) {
            Bits rank = load_widened((const char *)&best + i * size, size, 8, true);
            Bits row = load_widened((const char *)&best_row + i * size, size, 8, true);
            Bits position = (panel->position + row * panel->position_step) | lanes_negative(row, 8);
            fold_position(strip, panel->first_lane + lane + i, rank, position, panel->fresh);
        }
    }
}

SPECIALIZE(static, locate_along, locate_in_run, Run)
SPECIALIZE(static, locate_across, locate_in_panel, Panel)

static void merge(Strip *strip, const Strip *other, int first_lane, int64_t shift) {
    for (int lane = 0; lane < strip->lanes; lane += REAL_LANES) {
        Bits position = load_column(other, COLUMN_POSITION, first_lane + lane);
        fold_position(strip, lane, load_column(other, COLUMN_RANK, first_lane + lane),
                      (position + shift) | lanes_negative(position, 8), false);
    }
}

static void finish(Strip *strip, const Output *output, char *results) {
    Destination to = {strip, output->dtype, results};
    for (int lane = 0; lane < strip->lanes; lane += REAL_LANES) {
        Bits position = load_column(strip, COLUMN_POSITION, lane);
        store_counts(&to, lane, position, lanes_negative(position, 8));
    }
}

const Family PER_ISA(position_family) = {locate_along, locate_across, merge, finish};
