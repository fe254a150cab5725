// The kernels of cast_report and compare. Both widen a tile to doubles, and add in TILE_GRAIN lanes
// with no fused operation, so that every instruction set rounds alike.
#include "kernels/error_metrics.h"

#include <math.h>

#include "kernels/lanes.h"

enum { GROUP = TILE_GRAIN / REAL_LANES, TILE_VECTORS = TILE_LENGTH / REAL_LANES };

typedef struct {
    Reals lanes[GROUP];
} Sum;

static double total(const Sum *sum) {
    double result = 0;
    UNROLLED_FOR (int i = 0; i < TILE_GRAIN; i++)
        result += sum->lanes[i / REAL_LANES][i % REAL_LANES];
    return result;
}

static double count_of(Bits negated_counts) {
    return (double)lanes_total(-negated_counts, 8);
}

// Converts to doubles, with 0 for masked elements and padding. Returns the number of vectors.
static int widen(Reals *values, const char *data, DType dtype, const Tile *tile) {
    int length = tile->length, vectors = (int)round_up(length, TILE_GRAIN) / REAL_LANES;
    const uint8_t *selection = tile->selection;
    WITH_CONSTANT_TYPE(dtype, for (ptrdiff_t i = 0; i < vectors; i++) values[i] =
                                  keep_where(selected_lanes(selection, i * REAL_LANES, 8),
                                             load_nearest(data, i * REAL_LANES, type)))
    memset((double *)values + length, 0, (vectors * REAL_LANES - length) * sizeof(double));
    return vectors;
}

// The values that a type can hold. In a binade, floats are `spacing` times its start apart.
typedef struct {
    double lowest, highest;
    double least_normal, spacing; // for integers, 1 and 0
} Grid;

static Grid grid_of(DType dtype) {
    if (!is_float(dtype)) {
        double highest = (double)largest_integer(dtype);
        return (Grid){is_signed_integer(dtype) ? -highest - 1 : 0, highest, 1, 0};
    }
    Term top = element_term(overflow_bits(dtype) - 1, dtype);
    double highest = ldexp((double)top.magnitude, top.exponent);
    return (Grid){-highest, highest, ldexp(1, unit_exponent(dtype) + fraction_bits(dtype)),
                  ldexp(1, -fraction_bits(dtype))};
}

INLINE Reals ulp_at(Reals x, Grid grid) {
    Bits binade = (Bits)x & (long long)overflow_bits(DTYPE_FLOAT64);
    Reals start = (Reals)lanes_max(binade, (Bits)splat_real(grid.least_normal), 8);
    return grid.spacing == 0 ? splat_real(1) : start * grid.spacing;
}

// Finds the scale that maps each block's largest finite magnitude to the type's.
static void fit_scales(double *scales, const double *values, int length, const Cast *cast,
                       double highest) {
    for (int first = 0; first < length; first += (int)cast->block_size) {
        int end = (int)smaller(first + cast->block_size, length);
        int64_t peak = 0; // as bits, which compare faster
#pragma omp simd reduction(max : peak)
        for (int i = first; i < end; i++) {
            int64_t size = ((const int64_t *)values)[i] & INT64_MAX;
            size = size < (int64_t)overflow_bits(DTYPE_FLOAT64) ? size : 0;
            peak = size > peak ? size : peak;
        }
        double scale = ((Reals)splat(peak, 8))[0] / highest;
        scale = scale > 0 ? scale : 1;
#pragma omp simd
        for (int i = first; i < (end < length ? end : (int)round_up(end, TILE_GRAIN)); i++)
            scales[i] = scale;
    }
}

static void measure_cast(const Cast *cast, DType dtype, const Tile *tile, void *work,
                         CastFindings *findings) {
    Reals *values = work, *scales = values + TILE_VECTORS;
    int vectors = widen(values, tile->data, dtype, tile);
    Grid grid = grid_of(cast->dtype);
    bool by_block = cast->block_size > 0;
    if (by_block)
        fit_scales((double *)scales, (double *)values, tile->length, cast, grid.highest);
    Reals one_scale = splat_real(cast->scales[tile->output]);
    double zero = cast->zero_points[tile->output], gain = cast->gain;
    Bits far = (Bits)splat_real(4 * grid.highest), sign = splat(sign_bit(DTYPE_FLOAT64), 8);
    Sum signal = {0}, noise = {0};
    Bits overflowed = NO_LANES, flushed = NO_LANES, subnormal = NO_LANES;
    for (int first = 0; first < vectors; first += GROUP) {
        UNROLLED_FOR (int i = 0; i < GROUP; i++) {
            Reals x = keep_where(are_finite(values[first + i]), values[first + i]);
            Reals scale = by_block ? scales[first + i] : one_scale;
            Bits wanted = (Bits)(x / scale + zero);
            Reals near = (Reals)(lanes_min(wanted & ~sign, far, 8) | (wanted & sign));
            Reals pivot = INTEGER_PIVOT * ulp_at(near, grid);
            Reals level = (near + pivot) - pivot;
            Bits above = (Bits)(level > grid.highest), below = (Bits)(level < grid.lowest);
            level = blend_reals(above, splat_real(grid.highest),
                                blend_reals(below, splat_real(grid.lowest), level)) -
                    zero;
            overflowed += above | below;
            flushed += (Bits)((level == 0) & (x != 0)) & ~(above | below);
            subnormal += (Bits)((level != 0) & (absolute(level) < grid.least_normal));
            x *= gain;
            Reals error = level * (scale * gain) - x;
            signal.lanes[i] += x * x;
            noise.lanes[i] += error * error;
        }
    }
    findings->signal += total(&signal);
    findings->noise += total(&noise);
    findings->overflowed += count_of(overflowed);
    findings->flushed += count_of(flushed);
    findings->subnormal += count_of(subnormal);
}

// Adds or subtracts the part of each 64-bit integer that its double lost.
static void add_remainders(double *sums, const Reals *values, const char *data, DType dtype,
                           const Tile *tile, int sign) {
    for (ptrdiff_t i = 0; is_wide_integer(dtype) && i < tile->length; i++) {
        uint64_t bits = load_element(data + 8 * i, 8);
        __int128 exact = is_signed_integer(dtype) ? (__int128)(int64_t)bits : bits;
        if (!tile->selection || tile->selection[i])
            sums[i] += sign * (double)(int64_t)(exact - (__int128)((const double *)values)[i]);
    }
}

// The first selected pair of finite elements that are this far apart, or -1.
static int find_gap(const double *gaps, const Tile *tile, double gap) {
    for (int i = 0; i < tile->length; i++)
        if (gaps[i] == gap && (!tile->selection || tile->selection[i]))
            return i;
    return -1;
}

static void measure_differences(double gain, DType dtype, DType reference_dtype, const Tile *tile,
                                void *work, Differences *findings) {
    Reals *actual = work, *reference = actual + TILE_VECTORS, *gaps = reference + TILE_VECTORS;
    int vectors = widen(actual, tile->data, dtype, tile);
    widen(reference, tile->other, reference_dtype, tile);
    bool has_remainders = is_wide_integer(dtype) || is_wide_integer(reference_dtype);
    if (has_remainders) {
        memset(gaps, 0, vectors * sizeof(Reals));
        add_remainders((double *)gaps, actual, tile->data, dtype, tile, 1);
        add_remainders((double *)gaps, reference, tile->other, reference_dtype, tile, -1);
    }
    Grid grid = grid_of(dtype);
    Sum signal = {0}, noise = {0}, actual_signal = {0}, products = {0};
    Bits max_abs = NO_LANES, max_ulp = NO_LANES, mismatches = NO_LANES;
    for (int first = 0; first < vectors; first += GROUP) {
        UNROLLED_FOR (int i = 0; i < GROUP; i++) {
            Reals a = actual[first + i], b = reference[first + i];
            Bits finite = are_finite(a) & are_finite(b);
            // NOLINTNEXTLINE(misc-redundant-expression): NaN
            mismatches += ~finite & (Bits)((a != b) & ((a == a) | (b == b)));
            Reals gap = absolute(has_remainders ? a - b + gaps[first + i] : a - b);
            gaps[first + i] = (Reals)((Bits)gap | ~finite);
            a = keep_where(finite, a);
            b = keep_where(finite, b);
            gap = keep_where(finite, gap);
            max_abs = lanes_max(max_abs, (Bits)gap, 8);
            max_ulp = lanes_max(max_ulp, (Bits)(gap / ulp_at(b, grid)), 8);
            a *= gain;
            b *= gain;
            gap = has_remainders ? gap * gain : a - b;
            signal.lanes[i] += b * b;
            noise.lanes[i] += gap * gap;
            actual_signal.lanes[i] += a * a;
            products.lanes[i] += a * b;
        }
    }
    findings->signal += total(&signal);
    findings->noise += total(&noise);
    findings->actual_signal += total(&actual_signal);
    findings->products += total(&products);
    findings->mismatches += count_of(mismatches);
    findings->max_ulp = fmax(findings->max_ulp, largest_lane(max_ulp));
    double gap = largest_lane(max_abs);
    int worst = gap > findings->max_abs ? find_gap((double *)gaps, tile, gap) : -1;
    if (worst >= 0) {
        findings->max_abs = gap;
        findings->worst_position = (double)(tile->position + worst);
    }
}

const ErrorKernels PER_ISA(error_kernels) = {measure_cast, measure_differences};
