// The fast path along a run of float8, in integer dot products, which never round.
//
// An element is m 2^e half units, with |m| < 16 and e its exponent field, or 1 for a denormal. A
// *band* is eight values of e, within which m 2^(e % 8) is an integer below 2^11. Each band has its
// own sums. A 32-bit lane takes 4 elements from each of at most 128 vectors, so squares stay below
// 2^31, and a whole run's below 2^35.
#include "kernels/summary/pass.h"

enum { MAX_BANDS = 4 };

typedef struct {
    Extrema extrema;
    Bits values[MAX_BANDS], squares[MAX_BANDS];
    Bits byte_ones, word_ones, offsets[2]; // opaque, or GCC would make them anew in every step
} Bands;

// 2^(e % 8) where the exponent fields are in the band, and 0 elsewhere.
INLINE Bits band_scales(const Bands *sums, Bits exponents, int band, DType dtype) {
    uint64_t powers = band == 0 ? 0x8040201008040202 : 0x8040201008040201;
    if (exponent_bits(dtype) > 4) // fields of the other two bands become negative
        exponents = lanes_add(exponents, sums->offsets[band / 2], 1);
    return band % 2 ? look_up_bytes(0, powers, exponents) : look_up_bytes(powers, 0, exponents);
}

INLINE void take_vector(Bands *sums, Bits elements, Bits live, int bands, DType dtype) {
    Extrema *extrema = &sums->extrema;
    Bits magnitudes = float_magnitudes(elements, dtype);
    track_ends(extrema, elements, live, 1);
    extrema->nonzero = lanes_add(extrema->nonzero, unsigned_min(magnitudes, sums->byte_ones, 1), 1);

    int fraction = fraction_bits(dtype);
    Bits exponents = (Bits)((U16)magnitudes >> fraction) & splat(0x7f >> fraction, 1);
    Bits normal = (magnitudes & splat((1 << fraction) - 1, 1)) | splat(1 << fraction, 1);
    Bits signs = lanes_negative(elements, 1);
    Bits significands = lanes_subtract(unsigned_min(magnitudes, normal, 1) ^ signs, signs, 1);
    UNROLLED_FOR (int band = 0; band < bands; band++) {
        Bits scales = band_scales(sums, exponents, band, dtype);
        Bits even = dot_pairs(scales, significands & splat(0x00ff, 2), 1);
        Bits odd = dot_pairs(scales, significands & splat(0xff00, 2), 1);
        Bits values = dot_pairs(lanes_add(even, odd, 2), sums->word_ones, 2);
        Bits squares = lanes_add(dot_pairs(even, even, 2), dot_pairs(odd, odd, 2), 4);
        sums->values[band] = opaque(lanes_add(sums->values[band], values, 4));
        sums->squares[band] = opaque(lanes_add(sums->squares[band], squares, 4));
    }
}

INLINE double total_of(Bits sums) {
    const char *halves = (const char *)&sums;
    return reals_total(load_reals(halves, DTYPE_INT32) +
                       load_reals(halves + VECTOR_BYTES / 2, DTYPE_INT32))[0];
}

// Returns false, and adds nothing, if an element is not finite or is above the bands.
INLINE bool try_bands(Strip *strip, const Run *run, int bands, DType dtype) {
    const char *data = run->data, *ahead = ahead_of_heavy_loop(run);
    int rest = run->length % VECTOR_BYTES, whole = run->length - rest;
    Bands sums = {empty_extrema(dtype), .byte_ones = opaque(splat(1, 1)),
                  .word_ones = opaque(splat(1, 2)),
                  .offsets = {opaque(splat(128 - 16, 1)), opaque(splat(-16, 1))}};
    for (ptrdiff_t at = 0; at < whole; at += VECTOR_BYTES) {
        prefetch_for_run(data, ahead, at);
        take_vector(&sums, load_bits(data + at), ALL_LANES, bands, dtype);
    }
    if (rest > 0)
        take_vector(&sums, load_first(data + whole, rest), first_bytes(rest), bands, dtype);
    Extent extent = extent_of_all_lanes(extent_of(&sums.extrema, TRACK_FULL, dtype), 1);
    strip->speculation.nonfinite = any_set(nonfinite_lanes(extent.top, dtype));
    strip->speculation.bands = (((U8)extent.top)[0] >> fraction_bits(dtype)) / 8 + 1;
    if (strip->speculation.nonfinite || strip->speculation.bands > bands) {
        strip->speculation.misses++;
        return false;
    }
    if (strip->needs & NEED_EXTREMA)
        fold_extrema(strip, run->lane, extent.least, extent.greatest, run->fresh, dtype);
    if (strip->needs & NEED_NONZERO)
        fold_count(strip, COLUMN_NONZERO, run->lane, splat(lanes_total(sums.extrema.nonzero, 1), 8),
                   run->fresh);

    // All values fit 48 bits, and the squares of two bands 52.
    double values = 0, squares[2] = {0}, unit = power_of_two(unit_exponent(dtype) - 1);
    UNROLLED_FOR (int band = 0; band < bands; band++, unit *= 256) {
        values += total_of(sums.values[band]) * unit;
        squares[band / 2] += total_of(sums.squares[band]) * (unit * unit);
    }
    Enclosure enclosure = {{splat_real(values)},
                           two_sum(splat_real(squares[0]), splat_real(squares[1]))};
    PER_ISA(fold_run)(strip, run, &enclosure);
    return true;
}

bool PER_ISA(summarize_float8)(Strip *strip, const Run *run) {
    if (strip->speculation.nonfinite)
        return false;
    if (strip->reduction->input.dtype == DTYPE_E4M3)
        return try_bands(strip, run, 2, DTYPE_E4M3);
    if (strip->speculation.bands < MAX_BANDS && try_bands(strip, run, MAX_BANDS - 1, DTYPE_E5M2))
        return true;
    return !strip->speculation.nonfinite && try_bands(strip, run, MAX_BANDS, DTYPE_E5M2);
}
