// Plain sums of short float32 rows, adjacent in memory. Each row is added up into one vector, and
// only those are transposed, which takes far fewer shuffles than making a panel of the rows.
#include "core/base/float_mode.h"
#include "kernels/summary/rough_sums.h"

typedef struct {
    const char *row;     // the first of the next REAL_LANES
    const char *fetched; // the next address to pass to prefetch_onward()
    int bytes;           // of a row
} Reader;

INLINE Reals add_neighbours(Reals a, Reals b) {
    return (Reals)unzip_lanes((Bits)a, (Bits)b, 0, 8) + (Reals)unzip_lanes((Bits)a, (Bits)b, 1, 8);
}

// Lane i of the result is the total of row i's lanes.
INLINE RoughSums totals_of(RoughSums *rows) {
    UNROLLED_FOR (int round = 1; round <= __builtin_ctz(REAL_LANES); round++)
        UNROLLED_FOR (int i = 0; i < REAL_LANES / 2; i++)
            if (i < REAL_LANES >> round)
                rows[i] = (RoughSums){add_neighbours(rows[2 * i].values, rows[2 * i + 1].values),
                                      add_neighbours(rows[2 * i].squares, rows[2 * i + 1].squares)};
    return rows[0];
}

// Takes up to a vector from each of REAL_LANES rows.
INLINE void add_slice(Reader *reader, int at, int bytes, bool is_first, RoughSums *rows) {
    const char *read = reader->row + (ptrdiff_t)(at + bytes) * REAL_LANES;
    for (; reader->fetched < read; reader->fetched += TURN_BYTES)
        prefetch_onward(reader->fetched);
    UNROLLED_FOR (int i = 0; i < REAL_LANES; i++) {
        const char *source = reader->row + (ptrdiff_t)i * reader->bytes + at;
        Bits elements = bytes == VECTOR_BYTES ? load_bits(source) : load_first(source, bytes);
        source = bytes == VECTOR_BYTES ? source : (const char *)&elements;
        UNROLLED_FOR (int half = 0; half < VECTOR_BYTES; half += VECTOR_BYTES / 2) {
            Reals x = load_reals(source + half, DTYPE_FLOAT32);
            rows[i] = is_first && half == 0 ? (RoughSums){x, x * x} : add_roughly(rows[i], x);
        }
    }
}

// Sums the next ROUGH_LANES rows. Returns false if plain sums will not do, and must be redone.
INLINE bool sum_chunk(Strip *strip, int first_lane, Reader *reader, int length, bool has_squares) {
    Bits unsuited = NO_LANES;
    for (int lane = first_lane; lane < first_lane + ROUGH_LANES; lane += REAL_LANES) {
        RoughSums rows[REAL_LANES];
        add_slice(reader, 0, VECTOR_BYTES, true, rows);
        int at = VECTOR_BYTES;
        for (; at + VECTOR_BYTES <= reader->bytes; at += VECTOR_BYTES)
            add_slice(reader, at, VECTOR_BYTES, false, rows);
        if (at < reader->bytes)
            add_slice(reader, at, reader->bytes % VECTOR_BYTES, false, rows);
        reader->row += (ptrdiff_t)REAL_LANES * reader->bytes;
        RoughSums sums = totals_of(rows);
        // A term passes the additions in its lane, and at most 3 between lanes.
        int depth = length / REAL_LANES + 4;
        unsuited |= need_exact_sums(strip, sums, (SumSize){length, depth}, has_squares);
        fold_rough_sums(strip, lane, sums, (SumSize){length, depth}, true, has_squares);
    }
    return !any_set(unsuited);
}

INLINE int sum_chunks(Strip *shared_strip, int lane, const char *rows, int length,
                      bool has_squares) {
    Strip strip = *shared_strip; // a copy, which the stores cannot alias
    Reader reader = {rows, rows, length * (int)sizeof(float)};
    int end = lane;
    if (!has_squares)
        clear_inexact_flag();
    while (end + ROUGH_LANES <= strip.lanes && sum_chunk(&strip, end, &reader, length, has_squares))
        end += ROUGH_LANES;
    end = !has_squares && may_have_rounded() ? lane : end;
    if (end + ROUGH_LANES <= strip.lanes)
        back_off_rough_sums(shared_strip);
    return end;
}

int PER_ISA(sum_short_rows)(Strip *strip, int lane, const char *rows, int length) {
    if (strip->reduction->input.dtype != DTYPE_FLOAT32 || length < 2 * REAL_LANES ||
        strip->speculation.rough_backoff > 0)
        return lane;
    if (strip->needs == NEED_SUM)
        return sum_chunks(strip, lane, rows, length, false);
    return rough_sums_suffice(strip) ? sum_chunks(strip, lane, rows, length, true) : lane;
}
