// Cumulative sums in balls. Every error is measured, so a sum that lost nothing has radius 0 and
// decides even a tie. That is so for most data.
#include "kernels/scan.h"

#include <math.h>

#include "kernels/quantize.h"
#include "kernels/round_balls.h"

INLINE Balls balls_of(RunningSums *sums) {
    return (Balls){sums->high, sums->low, sums->radius};
}

// A 64-bit integer takes both parts of its ball. A huge float leaves only an infinite radius, so
// that no finite sum overflows.
INLINE Ball load_terms(const char *elements, ptrdiff_t i, DType dtype) {
    const char *source = elements + i * dtype_size(dtype);
    if (is_wide_integer(dtype)) {
        Bits x = load_bits(source), top = is_signed_integer(dtype) ? x >> 32 : (Bits)((U64)x >> 32);
        return (Ball){reals_from_integers(top) * 0x1p32, reals_from_integers(x & UINT32_MAX)};
    }
    Reals x = load_reals(source, dtype);
    if (dtype != DTYPE_FLOAT64)
        return (Ball){x};
    Bits huge = (Bits)(absolute(x) > LARGEST_TERM) & are_finite(x);
    return (Ball){keep_where(~huge, x), .radius = keep_where(huge, splat_real(INFINITY))};
}

INLINE Ball add_terms(Ball sum, Ball x, DType dtype) {
    if (is_wide_integer(dtype))
        return ball_add(sum, x);
    return ball_join(two_sum(sum.high, x.high), (Ball){sum.low}, sum.radius + x.radius);
}

// A low part that stays small has bits to spare for what later sums round away.
INLINE Ball as_carry(Ball sum) {
    sum.low = keep_where(are_finite(sum.high), sum.low);
    return ball_normalize(sum);
}

// Takes the rows in turn. A vector that reaches past a row's end writes what the next row replaces.
// So this serves for one lane too, though with one element a vector.
INLINE void scan_across(ScanTile *tile, const char *elements, DType dtype) {
    Balls sums = balls_of(&tile->sums), carries = balls_of(&tile->carries);
    ptrdiff_t lanes = tile->lanes, last = (tile->rows - 1) * lanes;
    for (ptrdiff_t first = 0; first <= last; first += lanes) {
        for (ptrdiff_t lane = 0; lane < lanes; lane += REAL_LANES) {
            Ball terms = load_terms(elements, first + lane, dtype);
            Ball sum = add_terms(ball_at(carries, lane), terms, dtype);
            put_ball(sums, first + lane, sum);
            put_ball(carries, lane, first == last ? as_carry(sum) : sum);
        }
    }
}

// Along one lane, terms are cut into parts that add up exactly in any order.
//
// If some magnitudes total at most P / 4, each x + P lies within a binade of P. So (x + P) - P is
// a multiple of half of P's last place, and so is any sum of those, which is below P / 2 and thus a
// double. What is left of x is a double of at most 2^-52 P. Those of a tile and its carry are fewer
// than 2^11, so the pivot 2^-39 P cuts them in the same way. What that leaves is the radius.
_Static_assert(2 * (SCAN_TILE + 1) < 1 << 11, "the second pivot is large enough");

INLINE Ball cut(Reals x, Reals pivot) {
    Reals high = (x + pivot) - pivot, rest = x - high;
    Reals low = (rest + 0x1p-39 * pivot) - 0x1p-39 * pivot;
    return (Ball){high, low, absolute(rest - low)};
}

INLINE Ball add_parts(Ball a, Ball b) {
    return (Ball){a.high + b.high, a.low + b.low, a.radius + b.radius};
}

INLINE Ball cut_ball(Ball x, Reals pivot, DType dtype) {
    Ball parts = cut(x.high, pivot);
    if (dtype == DTYPE_FLOAT64)
        parts.radius += x.radius;
    return is_wide_integer(dtype) ? add_parts(parts, cut(x.low, pivot)) : parts;
}

INLINE Reals finite_magnitude(Ball x) {
    return keep_where(are_finite(x.high), absolute(x.high) + absolute(x.low));
}

// Adds to each lane the carry and the lanes before it, and adds all lanes to the carry.
INLINE Reals prefix_sums(Reals x, Reals *carry) {
    Reals total = x;
    UNROLLED_FOR (int distance = 8; distance < VECTOR_BYTES; distance *= 2) {
        Bits is_later =
            (load_bits((const int64_t[]){0, 8, 16, 24, 32, 40, 48, 56}) & distance) != 0;
        Reals other = (Reals)exchange((Bits)total, distance);
        x += keep_where(is_later, other);
        total += other;
    }
    x += *carry;
    *carry += total;
    return x;
}

INLINE void scan_along(ScanTile *tile, const char *elements, DType dtype, bool only_total) {
    RunningSums *carries = &tile->carries;
    Ball carry = {splat_real(carries->high[0]), splat_real(carries->low[0])}, total = {0};
    Reals magnitudes = {0};
    int length = tile->rows;
    for (ptrdiff_t i = 0; i < length; i += REAL_LANES)
        magnitudes += finite_magnitude(load_terms(elements, i, dtype));
    Reals pivot = 4.5 * (reals_total(magnitudes) + finite_magnitude(carry));
    carry = add_parts(cut(carry.high, pivot), cut(carry.low, pivot));
    carry.radius += carries->radius[0];
    for (ptrdiff_t i = 0; i < length; i += REAL_LANES) {
        Ball x = cut_ball(load_terms(elements, i, dtype), pivot, dtype);
        if (only_total)
            total = add_parts(total, x);
        else
            put_ball(balls_of(&tile->sums), i,
                     (Ball){prefix_sums(x.high, &carry.high), prefix_sums(x.low, &carry.low),
                            prefix_sums(x.radius, &carry.radius)});
    }
    total = (Ball){reals_total(total.high), reals_total(total.low), reals_total(total.radius)};
    put_ball(balls_of(carries), 0, as_carry(add_parts(carry, total)));
}

typedef enum { ACROSS, ALONG, TOTAL_ALONG } Method;

INLINE void sum_elements(ScanTile *tile, const char *elements, DType dtype, Method method) {
    if (method == ACROSS)
        scan_across(tile, elements, dtype);
    else if (method == ALONG)
        scan_along(tile, elements, dtype, false);
    else
        scan_along(tile, elements, dtype, true);
}

static void sum_tile(ScanTile *tile, DType dtype, Method method) {
    const char *elements = tile->elements;
    if (dtype != DTYPE_FLOAT32 && dtype_size(dtype) < 8) {
        PER_ISA(widen)(tile->widened, elements, dtype, &(Tile){.length = tile->rows * tile->lanes});
        elements = (const char *)tile->widened;
    }
    switch (dtype) {
    case DTYPE_FLOAT32: sum_elements(tile, elements, DTYPE_FLOAT32, method); break;
    case DTYPE_INT64: sum_elements(tile, elements, DTYPE_INT64, method); break;
    case DTYPE_UINT64: sum_elements(tile, elements, DTYPE_UINT64, method); break;
    default: sum_elements(tile, elements, DTYPE_FLOAT64, method);
    }
}

static void add(const Cumsum *cumsum, ScanTile *tile) {
    sum_tile(tile, cumsum->input->dtype, tile->lanes == 1 ? TOTAL_ALONG : ACROSS);
}

static bool scan_by(Method method, const Cumsum *cumsum, ScanTile *tile) {
    Output output = {.dtype = cumsum->output.dtype, .data = tile->results};
    sum_tile(tile, cumsum->input->dtype, method);
    return PER_ISA(round_balls)(balls_of(&tile->sums), tile->rows * tile->lanes, &output,
                                cumsum->wrap);
}

// Cutting loses the terms that are far below the tile's largest, which early sums may need.
static bool scan(const Cumsum *cumsum, ScanTile *tile) {
    if (tile->lanes == 1) {
        Ball carry = ball_at(balls_of(&tile->carries), 0);
        if (!scan_by(ALONG, cumsum, tile))
            return false;
        put_ball(balls_of(&tile->carries), 0, carry);
    }
    return scan_by(ACROSS, cumsum, tile);
}

static void merge(RunningSums *sums, RunningSums *others, int lanes) {
    for (ptrdiff_t i = 0; i < lanes; i += REAL_LANES)
        put_ball(balls_of(sums), i,
                 as_carry(ball_add(ball_at(balls_of(sums), i), ball_at(balls_of(others), i))));
}

const ScanKernels PER_ISA(scan_kernels) = {add, scan, merge};
