// Products. The magnitude is a double-double in [1, 2) with its exponent kept apart, so nothing
// overflows or underflows on the way.
//
// A multiplication errs by less than 2^-103, and MAX_ELEMENTS of them by less than 2^-55: with the
// final rounding, under one unit in the last place. An integer product that fits 64 bits is exact,
// since all that lies below `high` is then a small integer.
#include "kernels/results.h"

typedef struct {
    Reals high, low;
    Bits exponent;
    Reals sign;   // the product of each factor's sign, or of the factor itself if 0, inf or NaN
    Bits wrapped; // the integers' product modulo 2^64
} Product;

#define EXPONENT_FIELD ((long long)overflow_bits(DTYPE_FLOAT64))

INLINE Product empty_product(void) {
    return (Product){.high = splat_real(1), .sign = splat_real(1), .wrapped = splat(1, 8)};
}

// Moves the exponent of a positive, normal `high` into the integer.
INLINE Product normalize(Product x) {
    Bits field = (Bits)x.high & EXPONENT_FIELD;
    Reals scale = (Reals)(EXPONENT_FIELD - (1LL << 52) - field);
    x.high *= scale;
    x.low *= scale;
    x.exponent += (Bits)((U64)field >> 52) - 1023;
    return x;
}

INLINE Product multiply(Product a, Product b) {
    Ball head = two_product(a.high, b.high);
    Reals tail = head.low + multiply_add(a.high, b.low, a.low * b.high);
    Reals high = head.high + tail;
    return normalize((Product){high, tail - (high - head.high), a.exponent + b.exponent,
                               a.sign * b.sign, (Bits)((U64)a.wrapped * (U64)b.wrapped)});
}

// Elements as exact pairs of doubles.
INLINE Ball load_pairs(const char *source, DType dtype) {
    if (is_wide_integer(dtype)) {
        Bits integers = load_bits(source);
        Bits upper = is_signed_integer(dtype) ? integers >> 32 : (Bits)((U64)integers >> 32);
        return two_sum(reals_from_integers(upper) * 0x1p32,
                       reals_from_integers(integers & UINT32_MAX));
    }
    Reals x = load_reals(source, dtype);
    if (dtype == DTYPE_E4M3)
        x = blend_reals((Bits)(absolute(x) == 480), splat_real(NAN), x);
    return (Ball){.high = x};
}

// The elements as products of one factor. A lane that is not live gets the factor 1.
INLINE Product load_factors(const char *source, Bits live, bool skip_nan, DType dtype) {
    Ball pair = load_pairs(source, dtype);
    if (skip_nan)
        live &= ~nan_lanes((Bits)pair.high, DTYPE_FLOAT64);
    Reals x = blend_reals(live, pair.high, splat_real(1));
    Bits negative = (Bits)x & INT64_MIN;
    Bits ordinary = (Bits)((absolute(x) > 0) & (absolute(x) < INFINITY));
    Product factor = {.high = blend_reals(ordinary, absolute(x), splat_real(1)),
                      .low = (Reals)((live & (Bits)pair.low) ^ negative),
                      .sign = blend_reals(ordinary, (Reals)((Bits)splat_real(1) | negative), x)};
    if (dtype == DTYPE_FLOAT64) { // the two ends of its range have no normal reciprocal
        Bits tiny = (Bits)(factor.high < 1);
        factor.high *= blend_reals(tiny, splat_real(0x1p64), splat_real(0x1p-64));
        factor.exponent = blend(tiny, splat(-64, 8), splat(64, 8));
    }
    if (!is_float(dtype))
        factor.wrapped = blend(
            live, is_wide_integer(dtype) ? load_bits(source) : integers_from_reals(x), splat(1, 8));
    return normalize(factor);
}

INLINE Product load_product(const Strip *strip, int lane) {
    return (Product){(Reals)load_column(strip, COLUMN_PRODUCT_HIGH, lane),
                     (Reals)load_column(strip, COLUMN_PRODUCT_LOW, lane),
                     load_column(strip, COLUMN_PRODUCT_EXPONENT, lane),
                     (Reals)load_column(strip, COLUMN_PRODUCT_SIGN, lane),
                     load_column(strip, COLUMN_PRODUCT_WRAPPED, lane)};
}

static void fold_product(Strip *strip, int lane, Product x, bool fresh) {
    if (!fresh)
        x = multiply(load_product(strip, lane), x);
    store_column(strip, COLUMN_PRODUCT_HIGH, lane, (Bits)x.high);
    store_column(strip, COLUMN_PRODUCT_LOW, lane, (Bits)x.low);
    store_column(strip, COLUMN_PRODUCT_EXPONENT, lane, x.exponent);
    store_column(strip, COLUMN_PRODUCT_SIGN, lane, (Bits)x.sign);
    store_column(strip, COLUMN_PRODUCT_WRAPPED, lane, x.wrapped);
}

static Product multiply_lanes(Product x) {
    FOR_EACH_DISTANCE (distance, 8)
        x = multiply(
            x, (Product){(Reals)exchange((Bits)x.high, distance),
                         (Reals)exchange((Bits)x.low, distance), exchange(x.exponent, distance),
                         (Reals)exchange((Bits)x.sign, distance), exchange(x.wrapped, distance)});
    return x;
}

INLINE void multiply_run(DType dtype, Strip *strip, const Run *run) {
    int size = dtype_size(dtype);
    bool skip_nan = strip->reduction->skip == SKIP_NAN;
    Product product = empty_product();
    Product other = empty_product(); // the two alternate, to overlap their latencies
    char padded[VECTOR_BYTES];
    for (int i = 0; i < run->length; i += REAL_LANES) {
        const char *source = run->data + i * size;
        Bits live = selected_lanes(run->selection, i, 8);
        int left = run->length - i;
        if (left < REAL_LANES) {
            source = pad_tail(padded, VECTOR_BYTES, source, left * size);
            live &= first_bytes(8 * left);
        }
        Product next = multiply(other, load_factors(source, live, skip_nan, dtype));
        other = product;
        product = next;
    }
    fold_product(strip, run->lane, multiply_lanes(multiply(product, other)), run->fresh);
}

INLINE void multiply_panel(DType dtype, Strip *strip, const Panel *panel) {
    int size = dtype_size(dtype);
    bool skip_nan = strip->reduction->skip == SKIP_NAN;
    for (int lane = 0; lane < panel->lanes; lane += REAL_LANES) {
        Product product = empty_product();
        for (int row = 0; row < panel->row_count; row++) {
            Bits live = selected_lanes(panel->selection, row * panel->selection_pitch + lane, 8);
            prefetch(panel->ahead[row] + lane * size);
            product = multiply(product,
                               load_factors(panel->rows[row] + lane * size, live, skip_nan, dtype));
        }
        fold_product(strip, panel->first_lane + lane, product, panel->fresh);
    }
}

SPECIALIZE(static, multiply_along, multiply_run, Run)
SPECIALIZE(static, multiply_across, multiply_panel, Panel)

static void merge(Strip *strip, const Strip *other, int first_lane, int64_t shift) {
    (void)shift;
    for (int lane = 0; lane < strip->lanes; lane += REAL_LANES)
        fold_product(strip, lane, load_product(other, first_lane + lane), false);
}

static void finish(Strip *strip, const Output *output, char *results) {
    Destination to = {strip, output->dtype, results};
    bool wraps = strip->reduction->wrap && !is_float(to.dtype) && to.dtype != DTYPE_BOOL;
    for (int lane = 0; lane < strip->lanes; lane += REAL_LANES) {
        Product x = load_product(strip, lane);
        if (wraps) {
            store_results(&to, lane, x.wrapped, NO_LANES);
            continue;
        }
        Bits moderate = (Bits)((x.exponent > -300) & (x.exponent < 300) & (absolute(x.sign) == 1));
        Reals scale = x.sign * (Reals)((U64)(x.exponent + 1023) << 52);
        store_rounded(&to, lane, (Ball){.high = x.high * scale, .low = x.low * scale}, ~moderate);
    }
}

const Family PER_ISA(product_family) = {multiply_along, multiply_across, merge, finish};
