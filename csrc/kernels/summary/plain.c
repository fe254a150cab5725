// Sums of 16- and 32-bit floats in plain doubles, with nothing tracked. With squares they are rough
// sums. Without, the processor's inexact flag tells whether any addition rounded.
#include "core/base/float_mode.h"
#include "kernels/summary/rough_sums.h"

enum {
    GROUP_ROWS = 8,
    MIN_PLAIN_RUN = 256, // the inexact flag is slow to clear and to read
};

// Where a panel's totals wait to be judged. These columns are not otherwise in use.
static const Column VALUES = COLUMN_LEAST, SQUARES = COLUMN_GREATEST;

typedef enum { DENSE, SWAPPED, ALTERNATE, STRIDED } Layout;

// Each loop is compiled for one of these. Only the stride of STRIDED is not a constant.
typedef struct {
    DType dtype;
    Layout layout;
    ptrdiff_t stride;
    bool has_squares;
} Mode;

INLINE Mode dense(DType dtype, bool has_squares) {
    return (Mode){dtype, DENSE, dtype_size(dtype), has_squares};
}

// Calls loop(..., mode) with the spacing's layout as a constant.
#define WITH_SPACING(spacing, loop, ...)                                          \
    ((spacing)->is_swapped ? loop(__VA_ARGS__, (Mode){DTYPE_FLOAT32, SWAPPED, 4}) \
     : (spacing)->stride == 8                                                     \
         ? loop(__VA_ARGS__, (Mode){DTYPE_FLOAT32, ALTERNATE, 8})                 \
         : loop(__VA_ARGS__, (Mode){DTYPE_FLOAT32, STRIDED, (spacing)->stride}))

// The elements of a step's chain.
INLINE Reals load_chain(const char *step, int chain, Mode mode) {
    const char *source = step + chain * REAL_LANES * mode.stride;
    if (mode.layout == DENSE)
        return load_reals(source, mode.dtype);
    Words words;
    if (mode.layout == SWAPPED) {
        typedef VECTOR_OF(uint8_t, sizeof(Words)) WordBytes;
        WordBytes bytes = (WordBytes)load_words(source, 4, false), swapped;
        UNROLLED_FOR (int i = 0; i < 4 * REAL_LANES; i++)
            swapped[i] = bytes[i ^ 3];
        words = (Words)swapped;
    } else if (mode.layout == ALTERNATE) { // two chains at once, and not past the last element
        const char *pair = step + chain / 2 * (2 * VECTOR_BYTES - 4);
        Bits both = unzip_lanes(load_bits(pair), load_bits(pair + VECTOR_BYTES), chain / 2, 4);
        words = load_words((const char *)&both + chain % 2 * sizeof words, 4, false);
    } else {
        UNROLLED_FOR (int i = 0; i < REAL_LANES; i++)
            words[i] = load_element(source + i * mode.stride, 4);
    }
    return reals_from_float32(words);
}

// Without squares the FMA unit is free, and the adders have the conversions to do.
INLINE void add_step(RoughSums *sums, const char *source, Mode mode) {
    UNROLLED_FOR (int i = 0; i < ROUGH_CHAINS; i++) {
        Reals x = load_chain(source, i, mode);
        sums[i] = mode.has_squares ? add_roughly(sums[i], x)
                                   : (RoughSums){add_on_fma_unit(x, sums[i].values)};
    }
}

// Counts down.
static bool is_backing_off(Strip *strip) {
    bool is_waiting = strip->speculation.rough_backoff > 0;
    strip->speculation.rough_backoff -= is_waiting;
    return is_waiting;
}

INLINE bool sum_run(Strip *strip, const Run *run, Mode mode) {
    RoughSums sums[ROUGH_CHAINS] = {0}, total = {0};
    char padded[4 * ROUGH_LANES];
    if (!mode.has_squares)
        clear_inexact_flag();
    ptrdiff_t at = 0, whole = run->length & -ROUGH_LANES;
    while (at < whole) {
        ptrdiff_t size = mode.layout == ALTERNATE ? 8 : 4;
        if (mode.layout != STRIDED)
            prefetch_for_run(run->data, run->ahead, size * at);
        for (ptrdiff_t end = smaller(at + TURN_BYTES / size, whole); at < end; at += ROUGH_LANES)
            add_step(sums, run->data + at * mode.stride, mode);
    }
    if (at < run->length && mode.layout == DENSE)
        add_step(sums,
                 pad_tail(padded, sizeof padded, run->data + 4 * at, 4 * (int)(run->length - at)),
                 mode);
    UNROLLED_FOR (int i = 0; i < ROUGH_CHAINS; i++)
        total = (RoughSums){total.values + sums[i].values, total.squares + sums[i].squares};
    total = (RoughSums){reals_total(total.values), reals_total(total.squares)};
    __asm__ volatile("" : "+m"(total)); // or its last additions might move past the flag's test
    // A term passes its chain's additions, 3 between chains and 3 between lanes.
    int depth = run->length / ROUGH_LANES + 7;
    SumSize length = {run->length, depth};
    if ((!mode.has_squares && may_have_rounded()) ||
        any_set(need_exact_sums(strip, total, length, mode.has_squares))) {
        back_off_rough_sums(strip);
        return false;
    }
    fold_rough_sums(strip, run->lane, total, length, run->fresh, mode.has_squares);
    return true;
}

bool PER_ISA(sum_run)(Strip *strip, const Run *run, const Spacing *spacing) {
    bool has_squares = rough_sums_suffice(strip);
    if (strip->reduction->input.dtype != DTYPE_FLOAT32 || run->selection ||
        run->length < (has_squares ? ROUGH_LANES : MIN_PLAIN_RUN) ||
        (!has_squares && strip->needs != NEED_SUM) || is_backing_off(strip))
        return false;
    if (spacing)
        return WITH_SPACING(spacing, sum_run, strip, run);
    return has_squares ? sum_run(strip, run, dense(DTYPE_FLOAT32, true))
                       : sum_run(strip, run, dense(DTYPE_FLOAT32, false));
}

// Reads a group of rows from end to end, which the hardware can prefetch if they are long.
INLINE void add_rows(const Strip *strip, const Panel *panel, int first, bool prefetches,
                     Mode mode) {
    char *values = cell(strip, VALUES, 0), *squares = cell(strip, SQUARES, 0);
    const char *rows[GROUP_ROWS], *ahead[GROUP_ROWS];
    int count = (int)smaller(panel->row_count - first, GROUP_ROWS);
    for (int i = 0; i < count; i++) {
        int next = first + count + i, past = next - panel->row_count;
        rows[i] = panel->rows[first + i];
        ahead[i] = past < 0 ? panel->rows[next] : panel->ahead[past];
    }
    for (ptrdiff_t lane = 0, lanes = panel->lanes; lane < lanes; lane += ROUGH_LANES) {
        RoughSums sums[ROUGH_CHAINS];
        UNROLLED_FOR (int i = 0; i < ROUGH_CHAINS; i++) {
            ptrdiff_t at = 8 * lane + i * VECTOR_BYTES;
            sums[i] = first == 0 ? (RoughSums){0}
                                 : (RoughSums){(Reals)load_bits(values + at),
                                               (Reals)load_bits(squares + at)};
        }
        UNROLLED_FOR (int row = 0; row < GROUP_ROWS; row++) {
            if (row >= count)
                break;
            if (prefetches)
                prefetch_bytes(ahead[row] + lane * mode.stride, (int)mode.stride * ROUGH_LANES);
            add_step(sums, rows[row] + lane * mode.stride, mode);
        }
        UNROLLED_FOR (int i = 0; i < ROUGH_CHAINS; i++) {
            store_bits(values + 8 * lane + i * VECTOR_BYTES, (Bits)sums[i].values);
            if (mode.has_squares)
                store_bits(squares + 8 * lane + i * VECTOR_BYTES, (Bits)sums[i].squares);
        }
    }
}

INLINE void add_panel(const Strip *strip, const Panel *panel, const Spacing *spacing,
                      bool prefetches, bool has_squares) {
    DType dtype = strip->reduction->input.dtype;
    for (int row = 0; row < panel->row_count; row += GROUP_ROWS)
        if (spacing)
            WITH_SPACING(spacing, add_rows, strip, panel, row, false);
        else if (dtype == DTYPE_FLOAT16)
            add_rows(strip, panel, row, prefetches, dense(DTYPE_FLOAT16, has_squares));
        else if (dtype == DTYPE_BFLOAT16)
            add_rows(strip, panel, row, prefetches, dense(DTYPE_BFLOAT16, has_squares));
        else if (prefetches)
            add_rows(strip, panel, row, true, dense(DTYPE_FLOAT32, has_squares));
        else
            add_rows(strip, panel, row, false, dense(DTYPE_FLOAT32, has_squares));
}

// Adds the totals of ROUGH_LANES lanes to the strip, or returns false if they will not do.
INLINE bool fold_totals(Strip *strip, int first_lane, int offset, int rows, bool fresh, bool last,
                        bool has_squares) {
    RoughSums sums[ROUGH_CHAINS];
    SumSize length = {rows, rows};
    Bits unsuited = NO_LANES;
    UNROLLED_FOR (int i = 0; i < ROUGH_CHAINS; i++) {
        sums[i] = (RoughSums){(Reals)load_column(strip, VALUES, offset + i * REAL_LANES),
                              (Reals)load_column(strip, SQUARES, offset + i * REAL_LANES)};
        unsuited |= need_exact_sums(strip, sums[i], length, has_squares);
    }
    if (any_set(unsuited))
        return false;
    UNROLLED_FOR (int i = 0; i < ROUGH_CHAINS; i++) {
        int lane = first_lane + offset + i * REAL_LANES;
        fold_rough_sums(strip, lane, sums[i], length, fresh, has_squares);
        if (fresh && !last) // the general pass will raise it, if it takes a later panel
            store_column(strip, COLUMN_BOUND, lane, NO_LANES);
    }
    return true;
}

// The general pass takes ROUGH_LANES lanes instead.
static void hand_over_lanes(Strip *strip, const Panel *panel, int offset) {
    Panel part = *panel;
    part.first_lane += offset;
    part.lanes = ROUGH_LANES;
    for (int row = 0; row < part.row_count; row++)
        part.ahead[row] = part.rows[row] += offset * dtype_size(strip->reduction->input.dtype);
    PER_ISA(summarize_across)(strip, &part);
}

INLINE int sum_panel(Strip *shared_strip, const Panel *panel, const Spacing *spacing,
                     bool prefetches, bool has_squares) {
    Strip strip = *shared_strip; // a copy, which the stores cannot alias
    if (!has_squares)
        clear_inexact_flag();
    add_panel(&strip, panel, spacing, prefetches, has_squares);
    int lanes = !has_squares && may_have_rounded() ? 0 : panel->lanes, missed = 0, offset = 0;
    int first_lane = panel->first_lane, rows = panel->row_count;
    for (bool fresh = panel->fresh, last = panel->last; offset < lanes; offset += ROUGH_LANES) {
        if (fold_totals(&strip, first_lane, offset, rows, fresh, last, has_squares))
            continue;
        if (spacing)
            break;
        hand_over_lanes(shared_strip, panel, offset);
        missed += ROUGH_LANES;
    }
    if (2 * (offset - missed) < panel->lanes)
        back_off_rough_sums(shared_strip);
    return offset;
}

int PER_ISA(sum_columns)(Strip *strip, const Panel *panel, const Spacing *spacing,
                         bool prefetches) {
    DType dtype = strip->reduction->input.dtype;
    if ((dtype != DTYPE_FLOAT32 && dtype != DTYPE_BFLOAT16 && dtype != DTYPE_FLOAT16) ||
        panel->selection || panel->row_count == 0 || is_backing_off(strip))
        return 0;
    if (strip->needs == NEED_SUM)
        return sum_panel(strip, panel, spacing, prefetches, false);
    return rough_sums_suffice(strip) ? sum_panel(strip, panel, NULL, prefetches, true) : 0;
}
