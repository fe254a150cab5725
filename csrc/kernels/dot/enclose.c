// Encloses dot products in balls.
//
// Products that are doubles are added up plainly. A sum of n of them takes fewer than n roundings,
// each of a running sum or of the difference between two. So each errs by at most 2^-52 of the
// largest running sum, the *peak*; and not at all if the processor's inexact flag stays clear, as
// it does for zeros and small integers. Any other products, and those for a float64 result, are
// added up as balls, which measure their own errors.
#include "core/base/float_mode.h"
#include "kernels/ball.h"
#include "kernels/dot.h"
#include "kernels/quantize.h"

typedef VECTOR_OF(float, VECTOR_BYTES) Floats;

enum { STEP = 2 * REAL_LANES, AHEAD_BYTES = 2048 };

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
    return method.in_balls ? ball_add(sum, two_product(x.a, x.b))
                           : plain_sum(multiply_add(x.a, x.b, sum.high), sum.radius);
}

INLINE Ball add_step(Ball sum, Step step, Method method) {
    Factors x = step.halves[0], y = step.halves[1];
    return method.in_balls ? add_product(add_product(sum, x, method), y, method)
                           : plain_sum(sum.high + multiply_add(y.a, y.b, x.a * x.b), sum.radius);
}

INLINE Ball unzip_sums(Ball a, Ball b, int odd) {
    return (Ball){(Reals)unzip_lanes((Bits)a.high, (Bits)b.high, odd, 8),
                  (Reals)unzip_lanes((Bits)a.low, (Bits)b.low, odd, 8),
                  (Reals)unzip_lanes((Bits)a.radius, (Bits)b.radius, odd, 8)};
}

// Lane i of the result is the total of sum i's lanes.
INLINE Ball totals_of(Ball sums[REAL_LANES], Method method) {
    UNROLLED_FOR (int count = REAL_LANES / 2; count > 0; count /= 2) {
        for (ptrdiff_t i = 0; i < count; i++) {
            Ball even = unzip_sums(sums[2 * i], sums[2 * i + 1], 0);
            Ball odd = unzip_sums(sums[2 * i], sums[2 * i + 1], 1);
            sums[i] = method.in_balls
                          ? ball_add(even, odd)
                          : plain_sum(even.high + odd.high, higher(even.radius, odd.radius));
        }
    }
    return sums[0];
}

INLINE Ball sum_row(const char *a, const char *b, int length, Method method) {
    ptrdiff_t size = dtype_size(method.dtype), bytes = length * size, at = 0;
    Ball sum = {0};
    for (; at + CACHE_LINE <= bytes; at += CACHE_LINE) {
        prefetch(a + at + AHEAD_BYTES);
        prefetch(b + at + AHEAD_BYTES);
        UNROLLED_FOR (int byte = 0; byte < CACHE_LINE; byte += STEP * size)
            sum = add_step(sum, load_step(a + at + byte, b + at + byte, method.dtype), method);
    }
    for (; at < bytes; at += STEP * size) {
        prefetch(a + at + AHEAD_BYTES);
        prefetch(b + at + AHEAD_BYTES);
        Step step = load_step(a + at, b + at, method.dtype);
        sum = add_step(sum, at + STEP * size <= bytes ? step : first_pairs(step, length % STEP),
                       method);
    }
    return sum;
}

INLINE void sum_along(Strip *strip, PairPanel panel, Method method) {
    for (ptrdiff_t first = 0; first < panel.rows; first += REAL_LANES) {
        Ball sums[REAL_LANES];
        for (ptrdiff_t i = 0, row = first; i < REAL_LANES; i++, row++)
            sums[i] = row < panel.rows
                          ? sum_row(panel.a.data + row * panel.a.pitch,
                                    panel.b.data + row * panel.b.pitch, panel.length, method)
                          : (Ball){0};
        fold_ball(strip, COLUMN_SQUARES, (int)first, totals_of(sums, method), true);
    }
}

// The next panel is likely to have the next rows.
INLINE void sum_across(Strip *strip, PairPanel panel, Method method) {
    ptrdiff_t size = dtype_size(method.dtype);
    ptrdiff_t a_ahead = panel.rows * panel.a.pitch, b_ahead = panel.rows * panel.b.pitch;
    for (int lane = 0; lane < panel.length; lane += STEP) {
        const char *a = panel.a.data + (panel.a.repeats ? 0 : lane * size);
        const char *b = panel.b.data + (panel.b.repeats ? 0 : lane * size);
        Ball sums[2] = {0};
        for (int row = 0; row < panel.rows; row++, a += panel.a.pitch, b += panel.b.pitch) {
            prefetch(a + a_ahead);
            prefetch(b + b_ahead);
            Step step = load_step(a, b, method.dtype);
            UNROLLED_FOR (int i = 0; i < 2; i++)
                sums[i] = add_product(sums[i], step.halves[i], method);
        }
        UNROLLED_FOR (int i = 0; i < 2; i++)
            fold_ball(strip, COLUMN_SQUARES, lane + i * REAL_LANES, sums[i], true);
    }
}

INLINE void sum_panel(Strip strip, const PairPanel *panel, Method method) {
    if (panel->across)
        sum_across(&strip, *panel, method);
    else
        sum_along(&strip, *panel, method);
}

// Turns a panel's running sums into balls, and adds those to the strip's.
static void fold_panel(Strip strip, const PairPanel *panel, Method method) {
    int terms = panel->across ? panel->rows : panel->length;
    int lanes = panel->across ? panel->length : panel->rows;
    bool rounded = may_have_rounded();
    double scale = method.in_balls ? 1 : rounded ? terms * 0x1p-52 : 0;
    double underflow = method.dtype == DTYPE_BFLOAT16 ? 0x1p-149 : 0x1p-1000; // of a product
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

// Whether plain sums will nearly always decide the result. Those of integers must be exact.
static bool plain_sums_suffice(DType a, DType b, DType result) {
    int bits = (DTYPES[a].precision ?: dtype_bits(a)) + (DTYPES[b].precision ?: dtype_bits(b));
    return is_float(a) || is_float(b) ? bits <= 53 && result != DTYPE_FLOAT64 : bits <= 40;
}

void PER_ISA(enclose_pairs)(Strip *strip, const PairPanel *given, PanelWork *work) {
    PairPanel panel = *given;
    DType a = panel.a.dtype, b = panel.b.dtype, result = strip->reduction->outputs[0].dtype;
    if (panel.selection || !is_read_in_place(a, b, result)) {
        panel.a = widen_rows(work->widened[0], panel.a, &panel);
        panel.b = widen_rows(work->widened[1], panel.b, &panel);
    }
    Method method = {panel.a.dtype, !plain_sums_suffice(a, b, result)};
    clear_inexact_flag();
    switch (method.in_balls ? DTYPE_COUNT : method.dtype) {
    case DTYPE_INT8: sum_panel(*strip, &panel, (Method){DTYPE_INT8}); break;
    case DTYPE_FLOAT16: sum_panel(*strip, &panel, (Method){DTYPE_FLOAT16}); break;
    case DTYPE_BFLOAT16: sum_panel(*strip, &panel, (Method){DTYPE_BFLOAT16}); break;
    case DTYPE_FLOAT32: sum_panel(*strip, &panel, (Method){DTYPE_FLOAT32}); break;
    case DTYPE_FLOAT64: sum_panel(*strip, &panel, (Method){DTYPE_FLOAT64}); break;
    default: sum_panel(*strip, &panel, (Method){DTYPE_FLOAT64, .in_balls = true});
    }
    fold_panel(*strip, &panel, method);
}
