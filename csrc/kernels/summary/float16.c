// Counts, extrema and exact sums along a run of float16 or bfloat16.
//
// Their squares have at most 22 bits, so plain sums of a short *block* in doubles seldom round, and
// the processor's inexact flag tells when they did. Such a block is *sifted*: its tiny elements are
// set aside, to form later blocks, and the rest is summed again. The blocks' sums are added up by
// extraction.
#include "core/base/float_mode.h"
#include "kernels/extraction.h"
#include "kernels/summary/speculation.h"

enum {
    BLOCK_VECTORS = 32,
    RUN_VECTORS = RUN_BYTES / VECTOR_BYTES,
    MAX_BLOCKS = RUN_VECTORS / BLOCK_VECTORS,
};

// A vector's elements as float32, in any order.
typedef struct {
    Bits halves[2];
} Widened;

typedef struct {
    Reals values[2], squares[4];
} PlainSums;

typedef struct {
    int count, set_aside;
    int precision;
    bool sifts_all; // the flag cannot be trusted
    Reals values[MAX_BLOCKS], squares[MAX_BLOCKS];
    Widened filled[2][BLOCK_VECTORS]; // one is summed while the other is filled
    Widened tiny[RUN_VECTORS];
} Blocks;

INLINE void add_plainly(PlainSums *sums, const Widened *elements) {
    UNROLLED_FOR (int i = 0; i < 2; i++) {
        const char *singles = (const char *)&elements->halves[i];
        Reals x = load_reals(singles, DTYPE_FLOAT32);
        Reals y = load_reals(singles + VECTOR_BYTES / 2, DTYPE_FLOAT32);
        sums->values[i] = add_on_fma_unit(add_on_fma_unit(x, y), sums->values[i]);
        sums->squares[2 * i] = multiply_add(x, x, sums->squares[2 * i]);
        sums->squares[2 * i + 1] = multiply_add(y, y, sums->squares[2 * i + 1]);
    }
}

// Puts a block's sums in the next free place.
INLINE void store_sums(Blocks *blocks, const PlainSums *sums) {
    const Reals *squares = sums->squares;
    blocks->values[blocks->count] = sums->values[0] + sums->values[1];
    blocks->squares[blocks->count] = (squares[0] + squares[1]) + (squares[2] + squares[3]);
}

INLINE void sum_plainly(Blocks *blocks, const Widened *block, int vectors) {
    PlainSums sums = {0};
    for (int i = 0; i < vectors; i++)
        add_plainly(&sums, block + i);
    store_sums(blocks, &sums);
}

// Takes a power of two u with 2^53 u^2 above each lane's sum of squares, Q. Elements from
// 2^(precision - 1) u up are multiples of u, so no sum of their squares rounds. Nor does a sum of
// their 128 values, which is at most sqrt(128 Q) (Cauchy-Schwarz). The largest is among them.
static void sift(Blocks *blocks, const Widened *block, int vectors) {
    double squares = largest_lane((Bits)absolute(blocks->squares[blocks->count]));
    if (!isfinite(squares))
        return;
    int exponent = (int)(double_bits(squares) >> 52) - 1023; // Q < 2^(exponent + 2)
    int floor_exponent = ((exponent - 50) >> 1) + blocks->precision - 1;
    Bits floor = splat((uint64_t)larger(floor_exponent + 127, 0) << 23, 4);
    Widened large[BLOCK_VECTORS], *tiny = blocks->tiny + blocks->set_aside;
    for (int at = 0; at < vectors; at++) {
        Bits any = NO_LANES;
        UNROLLED_FOR (int i = 0; i < 2; i++) {
            Bits singles = block[at].halves[i];
            Bits small =
                singles & lanes_greater(floor, float_magnitudes(singles, DTYPE_FLOAT32), 4);
            large[at].halves[i] = singles ^ small;
            tiny->halves[i] = small;
            any |= small;
        }
        tiny += any_common(any, splat(INT32_MAX, 4));
    }
    blocks->set_aside = (int)(tiny - blocks->tiny);
    sum_plainly(blocks, large, vectors);
}

// Keeps the sums just stored, once they are exact. The inexact flag was clear, and is again.
INLINE void end_block(Blocks *blocks, const Widened *block, int vectors) {
    if (has_rounded() || blocks->sifts_all) {
        sift(blocks, block, vectors);
        clear_inexact_flag();
    }
    blocks->count++;
}

INLINE void add_block(Blocks *blocks, const Widened *block, int vectors) {
    sum_plainly(blocks, block, vectors);
    end_block(blocks, block, vectors);
}

// Tracks and widens the vector at byte `at`, of which `bytes` are present.
INLINE void take_vector(Extrema *extrema, Widened *widened, const Run *run, ptrdiff_t at, int bytes,
                        Tracking tracking, DType dtype) {
    bool is_whole = bytes == VECTOR_BYTES, excludes = tracking == TRACK_EXCLUDE;
    const char *source = run->data + at;
    Bits kept =
        track_vector(extrema, is_whole ? load_bits(source) : load_first(source, bytes),
                     is_whole ? ALL_LANES : first_bytes(bytes),
                     selected_lanes(excludes ? run->selection : NULL, at / 2, 2), tracking, dtype);
    if (dtype == DTYPE_BFLOAT16) {
        widened->halves[0] = (Bits)((U32)kept << 16);
        widened->halves[1] = (Bits)((U32)kept & 0xffff0000);
        return;
    }
    if (excludes || !is_whole) {
        THROUGH_MEMORY(kept);
        source = (const char *)&kept;
    }
    UNROLLED_FOR (int i = 0; i < 2; i++)
        widened->halves[i] = widen_float16(source + i * VECTOR_BYTES / 2);
}

// Each block is summed while the next is widened, where the registers allow, since one loop keeps
// the processor busier than two.
INLINE Extrema pass_over_run(Blocks *blocks, Run run, Tracking tracking, DType dtype) {
    const char *ahead = run.ahead ? run.ahead : run.data + PAGE_BYTES;
    Extrema extrema = empty_extrema(dtype);
    int bytes = 2 * run.length, waiting = 0;
    blocks->count = blocks->set_aside = 0;
    clear_inexact_flag();
    for (ptrdiff_t at = 0, turn = 0;; turn ^= 1) {
        Widened *last = blocks->filled[!turn], *next = blocks->filled[turn];
        ptrdiff_t end = smaller(at + BLOCK_VECTORS * VECTOR_BYTES, bytes);
        if (tracking == TRACK_FULL && at > 0 && end - at == BLOCK_VECTORS * VECTOR_BYTES) {
            PlainSums sums = {0};
            for (int i = 0; i < BLOCK_VECTORS; i++, at += VECTOR_BYTES) {
                prefetch(ahead + at);
                take_vector(&extrema, next + i, &run, at, VECTOR_BYTES, tracking, dtype);
                add_plainly(&sums, last + i);
            }
            store_sums(blocks, &sums);
            end_block(blocks, last, BLOCK_VECTORS);
            continue;
        }
        if (at > 0)
            add_block(blocks, last, waiting);
        if (at == bytes)
            return extrema;
        for (waiting = 0; at + VECTOR_BYTES <= end; at += VECTOR_BYTES) {
            prefetch(ahead + at);
            take_vector(&extrema, next + waiting++, &run, at, VECTOR_BYTES, tracking, dtype);
        }
        if (at < end)
            take_vector(&extrema, next + waiting++, &run, at, bytes % VECTOR_BYTES, tracking,
                        dtype);
        at = end;
    }
}

INLINE void fold_terms(Strip *strip, Column column, int lane, Reals *terms, int count) {
    Bits peak = NO_LANES;
    for (int i = 0; i < count; i++)
        peak = unsigned_max(peak, (Bits)absolute(terms[i]), 4);
    add_by_extraction(&(Total){.place = {strip, column, lane, 1}}, terms, count,
                      largest_lane(peak));
}

// Adds the blocks' sums to the strip, and then those of what was set aside, until nothing is.
static void fold_blocks(Strip *strip, const Run *run, Blocks *blocks) {
    if (run->fresh)
        fold_enclosure(strip, run->lane, (Enclosure){0}, true, true);
    for (;;) {
        if (strip->needs & NEED_SUM)
            fold_terms(strip, COLUMN_SUM, run->lane, blocks->values, blocks->count);
        fold_terms(strip, COLUMN_SQUARES, run->lane, blocks->squares, blocks->count);
        int left = blocks->set_aside;
        if (left == 0)
            return;
        blocks->count = blocks->set_aside = 0;
        clear_inexact_flag();
        for (int at = 0; at < left; at += BLOCK_VECTORS)
            add_block(blocks, blocks->tiny + at, (int)smaller(left - at, BLOCK_VECTORS));
    }
}

INLINE void summarize(Strip *strip, const Run *run, Blocks *blocks, DType dtype) {
    blocks->precision = DTYPES[dtype].precision;
    blocks->sifts_all = false;
    for (;; strip->speculation.misses++) {
        bool excludes = run->selection || strip->speculation.nonfinite;
        Tracking tracking = excludes ? TRACK_EXCLUDE : TRACK_FULL;
        Extrema extrema = excludes ? pass_over_run(blocks, *run, TRACK_EXCLUDE, dtype)
                                   : pass_over_run(blocks, *run, TRACK_FULL, dtype);
        if (!blocks->sifts_all && may_have_rounded()) {
            blocks->sifts_all = true;
            continue;
        }
        Extent extent = extent_of(&extrema, TRACK_FULL, dtype);
        extent.bottom = NO_LANES; // which then need not be tracked
        extent = extent_of_all_lanes(extent, 2);
        if (!tracking_holds(strip, extent, tracking, dtype))
            continue;
        if (strip->needs & NEED_EXTREMA)
            fold_extrema(strip, run->lane, extent.least, extent.greatest, run->fresh, dtype);
        fold_run_counts(strip, run, &extrema, tracking, dtype);
        fold_blocks(strip, run, blocks);
        return;
    }
}

void PER_ISA(summarize_float16)(Strip *strip, const Run *run) {
    Blocks blocks;
    __asm__ volatile("" ::"r"(&blocks)); // so that the flag's barriers keep its sums in their place
    if (strip->reduction->input.dtype == DTYPE_FLOAT16)
        summarize(strip, run, &blocks, DTYPE_FLOAT16);
    else
        summarize(strip, run, &blocks, DTYPE_BFLOAT16);
}
