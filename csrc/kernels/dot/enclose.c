// Encloses dot products in balls.
//
// Products that are doubles can be added up plainly. A sum of n of them takes fewer than n
// roundings, each of a running sum or of the difference between two. So each errs by at most 2^-52
// of the largest running sum, the *peak*; and not at all if the processor's inexact flag stays
// clear, as it does for zeros and small integers. Sums in balls are slower, and measure their
// errors.
#include "kernels/dot/enclose.h"
#include "core/base/float_mode.h"
#include "kernels/ball.h"
#include "kernels/quantize.h"

typedef VECTOR_OF(float, VECTOR_BYTES) Floats;

enum {
    STEP = 2 * REAL_LANES,
    AHEAD_BYTES = 512, // to prefetch, in each of the streams that are read side by side
    SHORT_ROW_BYTES = 128,
    GROUP_ROWS = 4, // that are read side by side, across
};

// The type of the elements that a loop reads, and how it adds.
typedef struct {
    DType dtype;
    bool in_balls;
} Method;

typedef struct {
    Reals a, b;
} Factors;

typedef struct {
    Factors halves[2];
} Step;

INLINE Floats load_floats(const char *source, DType dtype) {
    if (dtype == DTYPE_INT8)
        return __builtin_convertvector((I32)load_widened(source, 1, 4, true), Floats);
    return dtype == DTYPE_FLOAT16 ? (Floats)widen_float16(source)
                                  : (Floats)((U32)load_widened(source, 2, 4, false) << 16);
}

// Elements of under 32 bits are multiplied as floats. Only bfloat16 can overflow or underflow then.
INLINE Step load_step(const char *a, const char *b, DType dtype) {
    int size = dtype_size(dtype);
    Floats products = size < 4 ? load_floats(a, dtype) * load_floats(b, dtype) : (Floats){0};
    Step step;
    UNROLLED_FOR (int i = 0; i < 2; i++) {
        int at = i * REAL_LANES * size;
        Words half;
        memcpy(&half, (char *)&products + i * sizeof half, sizeof half);
        step.halves[i] = size < 4 ? (Factors){reals_from_float32(half), splat_real(1)}
                                  : (Factors){load_reals(a + at, dtype), load_reals(b + at, dtype)};
    }
    return step;
}

// Turns all pairs but the first `count` into zeros.
INLINE Step first_pairs(Step step, int count) {
    UNROLLED_FOR (int i = 0; i < 2; i++) {
        Bits kept = first_bytes(8 * (int)clamp(count - i * REAL_LANES, 0, REAL_LANES));
        step.halves[i] =
            (Factors){keep_where(kept, step.halves[i].a), keep_where(kept, step.halves[i].b)};
    }
    return step;
}

// A running sum is a Ball. A plain one has its peak in place of the radius, and no low part.

// Half-lanes compare faster, and still give a bound.
INLINE Reals higher(Reals peak, Reals other) {
    return (Reals)unsigned_max((Bits)peak, (Bits)other, 4);
}

INLINE Ball plain_sum(Reals value, Reals peak) {
    return (Ball){value, .radius = higher(peak, absolute(value))};
}

INLINE Ball add_product(Ball sum, Factors x, Method method) {
    if (!method.in_balls)
        return plain_sum(multiply_add(x.a, x.b, sum.high), sum.radius);
    if (method.dtype == DTYPE_FLOAT64)
        return ball_add(sum, two_product(x.a, x.b));
    Ball head = two_sum(sum.high, x.a * x.b), tail = two_sum(sum.low, head.low);
    return (Ball){head.high, tail.high, sum.radius + absolute(tail.low)};
}

INLINE Ball add_two(Ball sum, Factors x, Factors y, Method method) {
    return method.in_balls ? add_product(add_product(sum, x, method), y, method)
                           : plain_sum(sum.high + multiply_add(y.a, y.b, x.a * x.b), sum.radius);
}

INLINE Ball add_step(Ball sum, Step step, Method method) {
    return add_two(sum, step.halves[0], step.halves[1], method);
}

INLINE Ball join_sums(Ball x, Ball y, bool in_balls) {
    return in_balls ? ball_add(x, y) : plain_sum(x.high + y.high, higher(x.radius, y.radius));
}

// Of each two lanes that are `distance` apart, moves both of `a` to the first lane of the two
// vectors, and both of `b` to the second.
INLINE void trade_lanes(Reals *a, Reals *b, int distance) {
    Bits second;
    UNROLLED_FOR (int lane = 0; lane < REAL_LANES; lane++)
        second[lane] = lane & distance ? -1 : 0;
    Reals given = blend_reals(second, *a, *b);
    *a = blend_reals(second, *b, *a);
    *b = (Reals)exchange((Bits)given, 8 * distance);
}

// Lane i of the result is the total of sum i's lanes.
INLINE Ball totals_of(Ball sums[REAL_LANES], Method method) {
    UNROLLED_FOR (int round = 0; round < __builtin_ctz(REAL_LANES); round++) {
        UNROLLED_FOR (int i = 0; i < REAL_LANES / 2; i++) {
            if (i >= REAL_LANES / 2 >> round)
                continue;
            Ball x = sums[2 * i], y = sums[2 * i + 1];
            trade_lanes(&x.high, &y.high, 1 << round);
            trade_lanes(&x.low, &y.low, 1 << round);
            trade_lanes(&x.radius, &y.radius, 1 << round);
            sums[i] = join_sums(x, y, method.in_balls);
        }
    }
    return sums[0];
}

// Where to prefetch in each operand, from what is being read.
typedef struct {
    ptrdiff_t a, b;
} Ahead;

// The step at a row and a byte. Those of rows that repeat all lie at their start.
INLINE Step read_step(const PairPanel *panel, ptrdiff_t row, ptrdiff_t at, Ahead ahead,
                      DType dtype) {
    const char *a = panel->a.data + row * panel->a.pitch + (panel->a.repeats ? 0 : at);
    const char *b = panel->b.data + row * panel->b.pitch + (panel->b.repeats ? 0 : at);
    prefetch(a + ahead.a);
    prefetch(b + ahead.b);
    return load_step(a, b, dtype);
}

// The rows that begin at a row and a position, and lie `spacing` rows apart.
INLINE PairPanel rows_from(PairPanel panel, ptrdiff_t row, int spacing, int position, DType dtype) {
    ptrdiff_t at = (ptrdiff_t)position * dtype_size(dtype);
    panel.a = (Rows){panel.a.data + row * panel.a.pitch + at, dtype, spacing * panel.a.pitch};
    panel.b = (Rows){panel.b.data + row * panel.b.pitch + at, dtype, spacing * panel.b.pitch};
    panel.length -= position;
    return panel;
}

// Adds each of the first `count` rows to its own sum.
INLINE void add_along(Ball *sums, PairPanel panel, int count, Ahead ahead, Method method) {
    ptrdiff_t size = dtype_size(method.dtype), at = 0;
    for (; at + STEP * size <= panel.length * size; at += STEP * size)
        UNROLLED_FOR (int i = 0; i < count; i++)
            sums[i] = add_step(sums[i], read_step(&panel, i, at, ahead, method.dtype), method);
    int left = panel.length & (STEP - 1);
    if (left == 0)
        return;
    UNROLLED_FOR (int i = 0; i < count; i++) {
        Step step = read_step(&panel, i, at, ahead, method.dtype);
        sums[i] = add_step(sums[i], first_pairs(step, left), method);
    }
}

// The total of all lanes of all sums, in every lane.
__attribute__((noinline)) static Ball total_of(const Ball sums[REAL_LANES], bool in_balls) {
    Ball total = sums[0];
    for (int i = 1; i < REAL_LANES; i++)
        total = join_sums(total, sums[i], in_balls);
    FOR_EACH_DISTANCE (distance, 8) {
        Ball other = {(Reals)exchange((Bits)total.high, distance),
                      (Reals)exchange((Bits)total.low, distance),
                      (Reals)exchange((Bits)total.radius, distance)};
        total = join_sums(total, other, in_balls);
    }
    return total;
}

// Reads one row in pieces, side by side, unless balls make the arithmetic the slower part.
INLINE Ball sum_row(const PairPanel *panel, int row, Method method) {
    Ahead ahead = {AHEAD_BYTES, AHEAD_BYTES};
    PairPanel pieces = rows_from(*panel, row, 0, 0, method.dtype);
    pieces.length = method.in_balls ? 0 : panel->length / REAL_LANES & -STEP;
    pieces.a.pitch = pieces.b.pitch = (ptrdiff_t)pieces.length * dtype_size(method.dtype);
    Ball sums[REAL_LANES] = {0}, totals[REAL_LANES];
    add_along(sums, pieces, REAL_LANES, ahead, method);
    add_along(sums, rows_from(*panel, row, 0, REAL_LANES * pieces.length, method.dtype), 1,
              (Ahead){REAL_LANES * AHEAD_BYTES, REAL_LANES * AHEAD_BYTES}, method);
    UNROLLED_FOR (int i = 0; i < REAL_LANES; i++) // a copy, so that the sums stay in registers
        totals[i] = sums[i];
    return total_of(totals, method.in_balls);
}

// Stores a vector of running sums, `spacing` lanes apart.
INLINE void store_spaced(Strip *strip, int lane, int spacing, Ball sums) {
    Reals parts[] = {sums.high, sums.low, sums.radius};
    UNROLLED_FOR (int part = 0; part < 3; part++)
        UNROLLED_FOR (int i = 0; i < REAL_LANES; i++)
            set_integer_at(strip, COLUMN_SQUARES + part, lane + i * spacing,
                           ((Bits)parts[part])[i]);
}

// A vector's worth of rows are read side by side. Unless they are short they lie far apart, since
// memory serves several streams a fifth faster than one.
INLINE void sum_along(Strip *strip, PairPanel panel, Method method) {
    int bytes = panel.length * dtype_size(method.dtype), groups = panel.rows / REAL_LANES;
    bool is_short = bytes <= SHORT_ROW_BYTES;
    int rows_ahead = REAL_LANES * AHEAD_BYTES / bytes;
    Ahead ahead = is_short ? (Ahead){rows_ahead * panel.a.pitch, rows_ahead * panel.b.pitch}
                           : (Ahead){AHEAD_BYTES, AHEAD_BYTES};
    for (int group = 0; group < groups; group++) {
        int first = is_short ? group * REAL_LANES : group, spacing = is_short ? 1 : groups;
        Ball sums[REAL_LANES];
        UNROLLED_FOR (int i = 0; i < REAL_LANES; i++)
            sums[i] = (Ball){0};
        add_along(sums, rows_from(panel, first, spacing, 0, method.dtype), REAL_LANES, ahead,
                  method);
        Ball totals = totals_of(sums, method);
        if (is_short)
            fold_ball(strip, COLUMN_SQUARES, first, totals, true);
        else
            store_spaced(strip, first, spacing, totals);
    }
    for (int row = groups * REAL_LANES; row < panel.rows; row++)
        fold_ball(strip, COLUMN_SQUARES, row, sum_row(&panel, row, method), true);
}

// Adds `count` rows to the running sums of all lanes, from end to end. Prefetches run along each
// row, and on into the same row of the next group.
INLINE void add_across(Strip *strip, const PairPanel *panel, int first, int count, Method method) {
    ptrdiff_t size = dtype_size(method.dtype), bytes = panel->length * size;
    ptrdiff_t groups = AHEAD_BYTES / bytes;
    Ahead to_next = {count * panel->a.pitch - bytes, count * panel->b.pitch - bytes};
    Ahead ahead = {AHEAD_BYTES + groups * to_next.a, AHEAD_BYTES + groups * to_next.b};
    int turn = (int)((bytes - AHEAD_BYTES % bytes) / size) & -STEP;
    for (int lane = 0; lane < panel->length; lane += STEP) {
        if (lane == turn)
            ahead = (Ahead){ahead.a + to_next.a, ahead.b + to_next.b};
        Step steps[GROUP_ROWS];
        UNROLLED_FOR (int i = 0; i < count; i++)
            steps[i] = read_step(panel, first + i, lane * size, ahead, method.dtype);
        UNROLLED_FOR (int half = 0; half < 2; half++) {
            int at = lane + half * REAL_LANES;
            Ball sum = load_ball(strip, COLUMN_SQUARES, at);
            if (count == 1)
                sum = add_product(sum, steps[0].halves[half], method);
            UNROLLED_FOR (int i = 1; i < count; i += 2)
                sum = add_two(sum, steps[i - 1].halves[half], steps[i].halves[half], method);
            store_column(strip, COLUMN_SQUARES, at, (Bits)sum.high);
            if (method.in_balls)
                store_column(strip, COLUMN_SQUARES_LOW, at, (Bits)sum.low);
            store_column(strip, COLUMN_SQUARES_RADIUS, at, (Bits)sum.radius);
        }
    }
}

INLINE void sum_across(Strip *strip, PairPanel panel, Method method) {
    for (Column column = COLUMN_SQUARES; column <= COLUMN_SQUARES_RADIUS; column++)
        memset(cell(strip, column, 0), 0, round_up(panel.length, STEP) * sizeof(double));
    int row = 0;
    for (; row + GROUP_ROWS <= panel.rows; row += GROUP_ROWS)
        add_across(strip, &panel, row, GROUP_ROWS, method);
    for (; row < panel.rows; row++)
        add_across(strip, &panel, row, 1, method);
}

INLINE void sum_panel(Strip strip, const PairPanel *panel, Method method) {
    if (panel->across)
        sum_across(&strip, *panel, method);
    else
        sum_along(&strip, *panel, method);
}

INLINE void sum_either_way(Strip strip, const PairPanel *panel, DType dtype) {
    if (panel->in_balls)
        sum_panel(strip, panel, (Method){dtype, true});
    else
        sum_panel(strip, panel, (Method){dtype, false});
}

// Turns a panel's running sums into balls, and adds those to the strip's.
static void fold_panel(Strip strip, const PairPanel *panel) {
    int terms = panel->across ? panel->rows : panel->length;
    int lanes = panel->across ? panel->length : panel->rows;
    bool rounded = may_have_rounded();
    double scale = panel->in_balls ? 1 : rounded ? terms * 0x1p-52 : 0;
    double underflow = panel->a.dtype == DTYPE_BFLOAT16 ? 0x1p-149 : 0x1p-1000; // of a product
    double lost = may_have_underflowed() ? terms * underflow : 0;
    for (int lane = 0; lane < lanes; lane += REAL_LANES) {
        Ball sum = load_ball(&strip, COLUMN_SQUARES, lane);
        // The last term is NaN for a sum so large that later steps could overflow, and else 0.
        sum.radius = sum.radius * scale + lost + sum.high * 0x1p100 * 0;
        fold_ball(&strip, COLUMN_SUM, panel->first_lane + lane, sum, panel->fresh);
    }
}

// The widened 64-bit integers that may have been rounded become NaN.
static void spoil_rounded(Reals *values, int vectors) {
    for (int i = 0; i < vectors; i++)
        values[i] = (Reals)((Bits)values[i] | (Bits)(absolute(values[i]) >= 0x1p53));
}

static Rows widen_rows(double *values, Rows rows, const PairPanel *panel) {
    int count = rows.pitch == 0 && !panel->selection ? 1 : panel->rows;
    int length = rows.repeats ? STEP : panel->length;
    bool adjacent = rows.pitch == (ptrdiff_t)length * dtype_size(rows.dtype);
    ptrdiff_t pitch = adjacent ? length : round_up(length, STEP);
    Tile tile = {.selection = panel->selection, .length = adjacent ? count * length : length};
    for (ptrdiff_t row = 0; row < (adjacent ? 1 : count); row++) {
        PER_ISA(widen)(values + row * pitch, rows.data + row * rows.pitch, rows.dtype, &tile);
        if (is_wide_integer(rows.dtype))
            spoil_rounded((Reals *)(values + row * pitch), vectors_in(&tile));
        tile.selection = tile.selection ? tile.selection + length : NULL;
    }
    return (Rows){(char *)values, DTYPE_FLOAT64, count > 1 ? pitch * 8 : 0, rows.repeats};
}

void PER_ISA(enclose_pairs)(Strip *strip, const PairPanel *given, PanelWork *work) {
    PairPanel panel = *given;
    if (panel.selection || !is_read_in_place(panel.a.dtype, panel.b.dtype, panel.in_balls)) {
        panel.a = widen_rows(work->widened[0], panel.a, &panel);
        panel.b = widen_rows(work->widened[1], panel.b, &panel);
    }
    clear_inexact_flag();
    switch (panel.a.dtype) {
    case DTYPE_INT8: sum_panel(*strip, &panel, (Method){DTYPE_INT8}); break;
    case DTYPE_FLOAT16: sum_panel(*strip, &panel, (Method){DTYPE_FLOAT16}); break;
    case DTYPE_BFLOAT16: sum_panel(*strip, &panel, (Method){DTYPE_BFLOAT16}); break;
    case DTYPE_FLOAT32: sum_either_way(*strip, &panel, DTYPE_FLOAT32); break;
    default: sum_either_way(*strip, &panel, DTYPE_FLOAT64);
    }
    fold_panel(*strip, &panel);
}
