// Cumulative sums in balls. A sum that lost nothing has radius 0, and decides even a tie. That is
// so for most data.
#include "kernels/scan.h"

#include <math.h>

#include "core/base/float_mode.h"
#include "kernels/quantize.h"
#include "kernels/round_balls.h"
#include "kernels/table.h"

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
    Ball high = two_sum(sum.high, x.high), low = two_sum(sum.low, high.low);
    Reals radius = dtype == DTYPE_FLOAT64 ? sum.radius + x.radius : sum.radius;
    return (Ball){high.high, low.high, radius + absolute(low.low)};
}

// The work on a tile, with what is constant in its loops.
typedef struct {
    const char *elements;
    DType dtype;
    ptrdiff_t length;
    Balls sums, carries;
    const char *next_elements, *next_results;
    ptrdiff_t element_size, result_size;
} Pass;

INLINE void prefetch_next(const Pass *pass, ptrdiff_t i) {
    prefetch(pass->next_elements + i * pass->element_size);
    prefetch(pass->next_results + i * pass->result_size);
}

// Takes the rows in turn. A vector that reaches past a row's end writes what the next row replaces.
// So this serves for one lane too, though slowly.
INLINE void scan_across(const Pass *pass, ptrdiff_t lanes) {
    for (ptrdiff_t first = 0; first < pass->length; first += lanes) {
        for (ptrdiff_t lane = 0; lane < lanes; lane += REAL_LANES) {
            Ball terms = load_terms(pass->elements, first + lane, pass->dtype);
            Ball sum = add_terms(ball_at(pass->carries, lane), terms, pass->dtype);
            put_ball(pass->sums, first + lane, sum);
            put_ball(pass->carries, lane, sum);
            prefetch_next(pass, first + lane);
        }
    }
}

// Adds to each lane the carry and the lanes before it, and adds all lanes to the carry.
INLINE Reals prefix_sums(Reals x, Reals *carry) {
    const Bits offsets = load_bits((const int64_t[]){0, 8, 16, 24, 32, 40, 48, 56});
    Reals total = x;
    UNROLLED_FOR (int distance = 8; distance < VECTOR_BYTES; distance *= 2) {
        Reals other = (Reals)exchange((Bits)total, distance);
        x += keep_where((offsets & distance) != 0, other);
        total += other;
    }
    x += *carry;
    *carry += total;
    return x;
}

INLINE Ball first_carry(const Pass *pass) {
    Reals high = splat_real(pass->carries.high[0]);
    return (Ball){high, keep_where(are_finite(high), splat_real(pass->carries.low[0])),
                  splat_real(pass->carries.radius[0])};
}

// Normalized, so that its low part has bits to spare.
INLINE void put_carry(const Pass *pass, Ball sum) {
    sum.low = keep_where(are_finite(sum.high), sum.low);
    put_ball(pass->carries, 0, ball_normalize(sum));
}

// The fast way along one lane, for elements of up to 32 bits: plain sums from the tile's start, to
// go with the carry's high part. Returns false, and keeps the carry, if one of them was rounded.
INLINE bool scan_plainly(const Pass *pass) {
    Ball carry = first_carry(pass);
    Reals base = keep_where(are_finite(carry.high), carry.high), total = carry.high - base;
    Reals radius = carry.radius + absolute(carry.low);
    clear_inexact_flag();
    for (ptrdiff_t i = 0; i < pass->length; i += REAL_LANES) {
        Reals x = load_reals(pass->elements + i * dtype_size(pass->dtype), pass->dtype);
        put_ball(pass->sums, i, (Ball){prefix_sums(x, &total), base, radius});
        prefetch_next(pass, i);
    }
    if (may_have_rounded())
        return false;
    Reals last = splat_real(pass->sums.high[pass->length - 1]);
    put_carry(pass, add_terms(carry, (Ball){last}, DTYPE_FLOAT64));
    return true;
}

INLINE Reals finite_magnitude(Reals x) {
    return keep_where(are_finite(x), absolute(x));
}

// Along one lane, with each term cut in two at a pivot P.
//
// If some magnitudes total under P / 4, each x + P lies within a binade of P. So (x + P) - P is a
// multiple of half of P's last place, and so is any sum of those, which is below P / 2 and thus a
// double. What is left of each x is a double too. The sums of these rests mostly are exact as well,
// and in any case round each of them at most SCAN_TILE times.
INLINE void scan_in_parts(const Pass *pass) {
    Ball carry = first_carry(pass);
    Reals magnitudes = {0}, rests = {0}, radius = {0};
    for (ptrdiff_t i = 0; i < pass->length; i += REAL_LANES) {
        Ball x = load_terms(pass->elements, i, pass->dtype);
        magnitudes += finite_magnitude(x.high);
        radius = (Reals)((Bits)radius | (Bits)x.radius); // 0 or infinite
    }
    Reals pivot = 5 * (reals_total(magnitudes) + finite_magnitude(carry.high));
    Reals high = (carry.high + pivot) - pivot, carried_rest = carry.high - high;
    for (ptrdiff_t i = 0; i < pass->length; i += REAL_LANES) {
        Ball x = load_terms(pass->elements, i, pass->dtype);
        Reals part = (x.high + pivot) - pivot;
        rests += finite_magnitude(x.high - part) + x.low;
        store_bits(pass->sums.high + i, (Bits)prefix_sums(part, &high));
        store_bits(pass->sums.low + i, (Bits)(x.high - part));
        prefetch_next(pass, i);
    }
    rests = reals_total(rests) + absolute(carried_rest) + absolute(carry.low);

    // The way through memory keeps each addition on its own side of the flag's clearing.
    put_ball(pass->carries, 0, (Ball){carried_rest, carry.low, rests});
    clear_inexact_flag();
    Reals low = (Reals)load_bits(pass->carries.high) + (Reals)load_bits(pass->carries.low);
    for (ptrdiff_t i = 0; i < pass->length; i += REAL_LANES) {
        Reals rest = (Reals)load_bits(pass->sums.low + i);
        if (is_wide_integer(pass->dtype))
            rest += load_terms(pass->elements, i, pass->dtype).low;
        store_bits(pass->sums.low + i, (Bits)prefix_sums(rest, &low));
    }
    radius = reals_total(radius) + carry.radius;
    if (may_have_rounded()) // the constant stands in for a bound that underflows
        radius += SCAN_TILE * 0x1p-53 * rests + 0x1p-1070;
    for (ptrdiff_t i = 0; i < pass->length; i += REAL_LANES)
        store_bits(pass->sums.radius + i, (Bits)radius);
    put_carry(pass, (Ball){high, splat_real(pass->sums.low[pass->length - 1]), radius});
}

typedef enum { PLAINLY, IN_PARTS, ACROSS } Method;

INLINE bool sum_elements(Pass pass, DType dtype, Method method, int lanes) {
    pass.dtype = dtype;
    if (method == PLAINLY)
        return !is_wide_integer(dtype) && scan_plainly(&pass);
    if (method == IN_PARTS)
        scan_in_parts(&pass);
    else
        scan_across(&pass, lanes);
    return true;
}

static bool sum_tile(const Cumsum *cumsum, ScanTile *tile, Method method) {
    DType dtype = cumsum->input->dtype;
    Pass pass = {tile->elements,
                 .length = tile->rows * tile->lanes,
                 .sums = balls_of(&tile->sums),
                 .carries = balls_of(&tile->carries),
                 .next_elements = tile->next_elements,
                 .next_results = tile->next_results,
                 .element_size = dtype_size(dtype),
                 .result_size = dtype_size(cumsum->output.dtype)};
    if (dtype != DTYPE_FLOAT32 && dtype_size(dtype) < 8) {
        PER_ISA(widen)(tile->widened, tile->elements, dtype, &(Tile){.length = (int)pass.length});
        pass.elements = (const char *)tile->widened;
    }
    switch (dtype) {
    case DTYPE_FLOAT32: return sum_elements(pass, DTYPE_FLOAT32, method, tile->lanes);
    case DTYPE_INT64: return sum_elements(pass, DTYPE_INT64, method, tile->lanes);
    case DTYPE_UINT64: return sum_elements(pass, DTYPE_UINT64, method, tile->lanes);
    default: return sum_elements(pass, DTYPE_FLOAT64, method, tile->lanes);
    }
}

static Method fastest_method(const Cumsum *cumsum, const ScanTile *tile) {
    return tile->lanes > 1 ? ACROSS : dtype_size(cumsum->input->dtype) == 8 ? IN_PARTS : PLAINLY;
}

static void add(const Cumsum *cumsum, ScanTile *tile) {
    if (!sum_tile(cumsum, tile, fastest_method(cumsum, tile)))
        sum_tile(cumsum, tile, IN_PARTS);
}

// Each method is slower than the one before, and leaves smaller radii.
static bool scan(const Cumsum *cumsum, ScanTile *tile) {
    Output output = {.dtype = cumsum->output.dtype, .data = tile->results};
    Ball carry = ball_at(balls_of(&tile->carries), 0);
    for (Method method = fastest_method(cumsum, tile); method <= ACROSS; method++) {
        put_ball(balls_of(&tile->carries), 0, carry);
        if (sum_tile(cumsum, tile, method) &&
            !PER_ISA(round_balls)(balls_of(&tile->sums), tile->rows * tile->lanes, &output,
                                  cumsum->wrap))
            return false;
    }
    return true;
}

static void merge(RunningSums *sums, RunningSums *others, int lanes) {
    for (ptrdiff_t i = 0; i < lanes; i += REAL_LANES)
        put_ball(balls_of(sums), i,
                 ball_add(ball_at(balls_of(sums), i), ball_at(balls_of(others), i)));
}

const ScanKernels PER_ISA(scan_kernels) = {add, scan, merge};
