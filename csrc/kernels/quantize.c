// Quantizes a tile in float32, for both fake_quantize and cast_report. See core/ops/quantizer.h.
#include "kernels/quantize.h"

#include <float.h>

typedef VECTOR_OF(float, VECTOR_BYTES) Floats;

enum {
    FLOAT_LANES = VECTOR_BYTES / 4,
    FRACTION_BITS = 23,
    FRACTION_MASK = (1 << FRACTION_BITS) - 1,
    INFINITY_BITS = 0xff << FRACTION_BITS,
};

INLINE Floats load_floats(const float *source) {
    return (Floats)load_bits(source);
}

INLINE Floats splat_float(float value) {
    return value - (Floats){0};
}

INLINE Floats blend_floats(I32 mask, Floats if_set, Floats if_clear) {
    return (Floats)blend((Bits)mask, (Bits)if_set, (Bits)if_clear);
}

// The lesser and the greater of two magnitudes. NaN is the greatest.

INLINE Floats lesser(Floats a, Floats b) {
    return (Floats)unsigned_min((Bits)a, (Bits)b, 4);
}

INLINE Floats greater(Floats a, Floats b) {
    return (Floats)unsigned_max((Bits)a, (Bits)b, 4);
}

INLINE Floats magnitudes_of(Floats x) {
    return (Floats)((I32)x & INT32_MAX);
}

static void round_integers_to_odd(double *values, const char *data, DType dtype, int length) {
    for (ptrdiff_t i = 0; i < length; i++) {
        uint64_t bits = load_element(data + 8 * i, 8), low = 0x7ff;
        bits = (bits | ((bits & low) + low)) & ~low;
        if (fabs(values[i]) >= 0x1p53)
            values[i] = is_signed_integer(dtype) ? (double)(int64_t)bits : (double)bits;
    }
}

void PER_ISA(widen)(double *values, const char *data, DType dtype, const Tile *tile) {
    int vectors = vectors_in(tile);
    Reals *wide = (Reals *)values;
    WITH_CONSTANT_TYPE(dtype, for (ptrdiff_t i = 0; i < vectors; i++) wide[i] =
                                  load_nearest(data, i * REAL_LANES, type))
    const uint8_t *selection = tile->selection;
    for (ptrdiff_t i = 0; selection && i < vectors; i++)
        wide[i] = keep_where(selected_lanes(selection, i * REAL_LANES, 8), wide[i]);
    memset(values + tile->length, 0, FLOAT_LANES * sizeof(double));
    if (is_wide_integer(dtype))
        round_integers_to_odd(values, data, dtype, tile->length);
}

// A grid's rounding, with no upper limit.
typedef struct {
    float least_normal; // below it, adding a float of 2^23 units rounds
    float pivot;
    int dropped; // bits of a larger float
} Rounding;

INLINE Rounding rounding_of(Grid grid) {
    return (Rounding){ldexpf(1, grid.unit_exponent + grid.fraction_bits),
                      ldexpf(1, grid.unit_exponent + FRACTION_BITS),
                      FRACTION_BITS - grid.fraction_bits};
}

// Of magnitudes, with ties to even.
INLINE Floats nearest_level(Floats size, Rounding rounding) {
    uint32_t low = (1U << rounding.dropped) - 1;
    U32 normal = ((U32)size + low / 2 + ((U32)size >> rounding.dropped & (low & 1))) & ~low;
    return blend_floats(size < rounding.least_normal, size + rounding.pivot - rounding.pivot,
                        (Floats)normal);
}

INLINE Floats nearest_nf4_level(Floats value) {
    I32 level = (I32)splat_float(NF4_LEVELS[0]);
    UNROLLED_FOR (int i = 0; i < LENGTH(NF4_LEVELS) - 1; i++)
        level ^= (value > nf4_cut(i)) &
                 ((I32)splat_float(NF4_LEVELS[i]) ^ (I32)splat_float(NF4_LEVELS[i + 1]));
    return (Floats)level;
}

// 2^(exponent - 127), for exponents from 0 to 254.
INLINE Floats e8m0_value(I32 exponent) {
    return greater((Floats)(exponent << FRACTION_BITS), splat_float(0x1p-127F));
}

// The scales of blocks with these largest magnitudes, and what their elements are multiplied by.
INLINE Floats scale_blocks(const Quantizer *quantizer, Floats peaks, Floats *factors) {
    float highest = quantizer->grid.highest, tensor_scale = quantizer->scales[0];
    Floats fitted = peaks / highest;
    switch (quantizer->rule) {
    case SCALE_MX_FLOOR:
    case SCALE_MX_UP: {
        I32 exponent = quantizer->rule == SCALE_MX_UP
                           ? ((I32)fitted + FRACTION_MASK) >> FRACTION_BITS & (fitted > 0x1p-127F)
                           : ((I32)peaks >> FRACTION_BITS) + 127 -
                                 ((I32)splat_float(highest) >> FRACTION_BITS);
        exponent = (I32)lanes_min(lanes_max((Bits)exponent, NO_LANES, 4), splat(254, 4), 4);
        *factors = e8m0_value(254 - exponent);
        return e8m0_value(exponent);
    }
    case SCALE_NVFP4: {
        Grid grid = grid_of(DTYPE_E4M3);
        Floats wanted = (Floats)((I32)(fitted / tensor_scale) & (fitted != 0));
        wanted = lesser(greater(wanted, splat_float(NVFP4_LEAST_SCALE)), splat_float(grid.highest));
        Floats scales = nearest_level(wanted, rounding_of(grid));
        *factors = 1 / tensor_scale / scales;
        return tensor_scale * scales;
    }
    case SCALE_NF4: *factors = 1 / greater(peaks, splat_float(NF4_LEAST_PEAK)); return peaks;
    default: // one step up, where rounding the scale down could make the peak overflow
        return *factors = (Floats)((I32)fitted - (fitted < (highest == FLT_MAX ? 1 : FLT_MIN)));
    }
}

// Overwrites up to a vector more.
INLINE void fill(float *target, float value, int64_t count) {
    for (int64_t i = 0; i < count; i += FLOAT_LANES)
        store_bits(target + i, (Bits)splat_float(value));
}

INLINE float peak_of(const float *elements, int count) {
    Floats peak = {0};
    int i = 0;
    for (; i + FLOAT_LANES <= count; i += FLOAT_LANES)
        peak = greater(peak, magnitudes_of(load_floats(elements + i)));
    if (i < count)
        peak = greater(
            peak, magnitudes_of((Floats)(load_bits(elements + i) & first_bytes(4 * (count - i)))));
    FOR_EACH_DISTANCE (distance, 4)
        peak = greater(peak, (Floats)exchange((Bits)peak, distance));
    return peak[0];
}

// The peaks wait in `results`.
INLINE void lay_out_blocks(const Quantizer *quantizer, int length, QuantizerWork *work, int size) {
    int blocks = (length + size - 1) / size;
    for (ptrdiff_t i = 0; i < blocks; i++)
        work->results[i] =
            peak_of(work->elements + i * size, (int)smaller(size, length - i * size));
    for (int first = 0; first < blocks; first += FLOAT_LANES) {
        Floats peaks = lesser(load_floats(work->results + first), splat_float(FLT_MAX)), factors;
        Floats scales = scale_blocks(quantizer, peaks, &factors);
        for (int i = 0, at = first * size; i < FLOAT_LANES && at < length; i++, at += size) {
            fill(work->factors + at, factors[i], smaller(size, length - at));
            fill(work->scales + at, scales[i], smaller(size, length - at));
        }
    }
    fill(work->factors + length, 1, 1);
    fill(work->scales + length, 1, 1);
}

static void lay_out_channels(float *target, const float *values, const Quantizer *quantizer,
                             const Tile *tile) {
    int64_t pitch = quantizer->channel_pitch, channels = quantizer->channels;
    int64_t channel = tile->position / pitch % channels, skipped = tile->position % pitch;
    for (int64_t at = 0, run; at < tile->length; at += run, skipped = 0) {
        run = smaller(pitch == 1 ? channels - channel : pitch - skipped, tile->length - at);
        if (pitch == 1)
            memcpy(target + at, values + channel, run * sizeof(float));
        else
            fill(target + at, values[channel], run);
        channel = pitch == 1 || channel + 1 == channels ? 0 : channel + 1;
    }
    fill(target + tile->length, values[0], 1);
}

// The numbers of each element, or with a mask of 0 one vector for all.
typedef struct {
    const float *values;
    int mask;
} Series;

INLINE Floats series_at(Series series, int i) {
    return load_floats(series.values + (i & series.mask));
}

static Series by_channel(float *target, const float *values, const Quantizer *quantizer,
                         const Tile *tile) {
    if (quantizer->channel_pitch > 0)
        lay_out_channels(target, values, quantizer, tile);
    else
        fill(target, values[tile->output], 1);
    return (Series){target, quantizer->channel_pitch > 0 ? -1 : 0};
}

// Rounds the reference to float32, with 0 for what is not finite. Returns whether there was any.
INLINE bool narrow(ErrorWork *work, int length, bool is_exact, double gain, const Series *to_odd) {
    Bits finite = ALL_LANES;
    for (int i = 0; i < round_up(length, FLOAT_LANES); i += REAL_LANES) {
        Reals x = (Reals)load_bits(work->reference + i);
        finite &= are_finite(x);
        x = keep_where(are_finite(x), is_exact ? x : x * gain);
        Words bits = (Words) __builtin_convertvector(x, Singles);
        if (!is_exact && to_odd) {
            Reals near = reals_from_float32(bits);
            Words scales = load_words(to_odd->values + (i & to_odd->mask), 4, false);
            Words moves = (Words)((scales & FRACTION_MASK) == 0) &
                          __builtin_convertvector((near != x) & (I64)are_finite(near), Words);
            Words is_above = __builtin_convertvector(absolute(near) > absolute(x), Words);
            bits = (bits + (is_above & moves)) | (moves & 1);
        }
        memcpy(work->quantizer.elements + i, &bits, sizeof bits);
    }
    return any_set(~finite);
}

typedef struct {
    Series factors, scales, zero_points;
    bool has_specials; // NaNs or infinities
} Scaling;

// Reads the tile as the work's reference and its float32 elements, and finds their scales.
static Scaling prepare(const Quantizer *quantizer, DType dtype, const Tile *tile, ErrorWork *all) {
    QuantizerWork *work = &all->quantizer;
    Series scales = by_channel(work->scales, quantizer->scales, quantizer, tile);
    Scaling scaling = {scales, scales,
                       by_channel(work->zero_points, quantizer->zero_points, quantizer, tile)};
    int shift = quantizer->shifts[tile->output], length = tile->length;
    PER_ISA(widen)(all->reference, tile->data, dtype, tile);
    scaling.has_specials = shift == 0 && dtype_size(dtype) <= (is_float(dtype) ? 4 : 2)
                               ? narrow(all, length, true, 1, NULL)
                               : narrow(all, length, false, ldexp(1, -shift),
                                        may_round_to_odd(quantizer) ? &scales : NULL);
    if (quantizer->rule == SCALE_GIVEN)
        return scaling;
    lay_out_blocks(quantizer, length, work, (int)quantizer->block_size);
    scaling.factors = (Series){work->factors, -1};
    scaling.scales = (Series){work->scales, -1};
    return scaling;
}

typedef enum { DIVIDES, MULTIPLIES, LOOKS_UP } Method;

// Writes whole vectors of results. If it counts, zeros count as flushed, and what is not finite
// becomes 0.
INLINE void round_elements(const Quantizer *quantizer, const Scaling *given, const float *elements,
                           int length, float *results, Method method, int64_t *counts) {
    Scaling scaling = *given;
    Grid grid = quantizer->grid;
    Rounding rounding = rounding_of(grid);
    Floats overflow = splat_float(quantizer->overflow);
    float zero = grid.has_negative_zero ? -0.0F : 0; // adding it leaves the sign, or drops it
    bool saturates = quantizer->saturates;
    I32 found[ERROR_COUNT_KINDS] = {0};
    for (int i = 0; i < length; i += FLOAT_LANES) {
        Floats x = load_floats(elements + i), factors = series_at(scaling.factors, i);
        Floats wanted = method == DIVIDES ? x / factors : x * factors, level;
        I32 sign = (I32)x & INT32_MIN, outside = {0}, subnormal = {0};
        if (method == LOOKS_UP) {
            level = nearest_nf4_level(wanted);
        } else {
            // Zeros stay zeros, even where a factor is infinite.
            wanted = method == DIVIDES ? wanted : (Floats)((I32)wanted & (x != 0));
            Floats size = nearest_level(magnitudes_of(wanted), rounding);
            Floats end =
                blend_floats(sign >> 31, splat_float(grid.lowest), splat_float(grid.highest));
            end = magnitudes_of(end - series_at(scaling.zero_points, i));
            outside = size > end;
            size = saturates ? lesser(size, end) : blend_floats(outside, overflow, size);
            subnormal = (size < grid.least_normal) & (size != 0);
            level = (Floats)((I32)size | sign) + zero;
        }
        Floats y = level * series_at(scaling.scales, i);
        if (method == DIVIDES && saturates)
            y = (Floats)((I32)lesser(magnitudes_of(y), splat_float(FLT_MAX)) |
                         ((I32)y & INT32_MIN));
        if (counts) {
            I32 lost = (I32)magnitudes_of(y) >= INFINITY_BITS;
            found[NONFINITE_MISMATCHES] -= lost;
            found[OVERFLOWED] -= outside | lost;
            found[FLUSHED] -= (y == 0) & ~outside;
            found[SUBNORMAL] -= subnormal;
            y = (Floats)((I32)y & ~lost);
        }
        store_bits(results + i, (Bits)y);
    }
    for (int kind = 0; counts && kind < ERROR_COUNT_KINDS; kind++)
        counts[kind] += lanes_total((Bits)found[kind], 4);
}

INLINE void round_tile(const Quantizer *quantizer, const Scaling *scaling, const float *elements,
                       int length, float *results, int64_t *counts) {
    if (quantizer->rule <= SCALE_FITTED)
        round_elements(quantizer, scaling, elements, length, results, DIVIDES, counts);
    else if (quantizer->rule == SCALE_NF4)
        round_elements(quantizer, scaling, elements, length, results, LOOKS_UP, counts);
    else
        round_elements(quantizer, scaling, elements, length, results, MULTIPLIES, counts);
}

void PER_ISA(cast_tile)(const Quantizer *quantizer, DType dtype, const Tile *tile, ErrorWork *work,
                        int64_t counts[ERROR_COUNT_KINDS]) {
    Scaling scaling = prepare(quantizer, dtype, tile, work);
    float *results = work->quantizer.results;
    round_tile(quantizer, &scaling, work->quantizer.elements, tile->length, results, counts);
    double gain = ldexp(1, quantizer->shifts[tile->output]);
    Reals *reference = (Reals *)work->reference, *actual = (Reals *)work->actual;
    Bits zeros = NO_LANES;
    for (ptrdiff_t i = 0, end = round_up(tile->length, FLOAT_LANES) / REAL_LANES; i < end; i++) {
        reference[i] = keep_where(are_finite(reference[i]), reference[i]);
        actual[i] = reals_from_float32(load_words(results + i * REAL_LANES, 4, false)) * gain;
        zeros -= (Bits)(reference[i] == 0);
    }
    counts[FLUSHED] -= lanes_total(zeros, 8);
}

// NaNs, infinities and masked elements are their own results.
static void pass_through(float *results, DType dtype, const Tile *tile, double *values) {
    PER_ISA(widen)(values, tile->data, dtype, &(Tile){.length = tile->length});
    for (int i = 0; i < tile->length; i++) {
        if (isfinite(values[i]) && (!tile->selection || tile->selection[i]))
            continue;
        if (dtype == DTYPE_FLOAT32) // a conversion would make a signalling NaN quiet
            memcpy(results + i, tile->data + i * sizeof(float), sizeof(float));
        else
            results[i] = (float)values[i];
    }
}

void PER_ISA(quantize)(const Quantizer *quantizer, DType dtype, const Tile *tile, ErrorWork *work,
                       float *results) {
    Scaling scaling = prepare(quantizer, dtype, tile, work);
    float *target = tile->length % FLOAT_LANES == 0 ? results : work->quantizer.results;
    round_tile(quantizer, &scaling, work->quantizer.elements, tile->length, target, NULL);
    if (target != results)
        memcpy(results, target, tile->length * sizeof(float));
    if (scaling.has_specials || tile->selection)
        pass_through(results, dtype, tile, work->reference);
}
