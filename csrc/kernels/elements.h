// Decodes vectors of any type: as bits, as integers that sort like the elements, and as doubles.
#pragma once

#include "core/number/dtype.h"
#include "simd/vector.h"

// Makes each bool 0 or 1, since NumPy takes any nonzero byte as true.
INLINE Bits canonical(Bits bits, DType dtype) {
    return dtype == DTYPE_BOOL ? unsigned_min(bits, splat(1, 1), 1) : bits;
}

INLINE Bits load_elements(const char *source, DType dtype) {
    return canonical(load_bits(source), dtype);
}

INLINE Bits splat_element(uint64_t bits, DType dtype) {
    return splat(bits, dtype_size(dtype));
}

INLINE Bits float_magnitudes(Bits elements, DType dtype) {
    return elements & splat_element(magnitude_mask(dtype), dtype);
}

// Signed integers in the elements' order, with -0 below +0. Applied to keys, gives the elements.
INLINE Bits sort_keys(Bits elements, DType dtype) {
    if (is_float(dtype))
        return elements ^ float_magnitudes(lanes_negative(elements, dtype_size(dtype)), dtype);
    return is_signed_integer(dtype) ? elements : elements ^ splat_element(sign_bit(dtype), dtype);
}

INLINE Bits lowest_keys(DType dtype) {
    return splat_element(sign_bit(dtype), dtype);
}

INLINE Bits highest_keys(DType dtype) {
    return ~lowest_keys(dtype);
}

INLINE Bits magnitudes_above(Bits elements, uint64_t limit, DType dtype) {
    if (!is_float(dtype))
        return NO_LANES;
    int size = dtype_size(dtype);
    return lanes_negative(
        lanes_subtract(splat(limit, size), float_magnitudes(elements, dtype), size), size);
}

INLINE Bits nan_lanes(Bits elements, DType dtype) {
    return is_float(dtype) ? magnitudes_above(elements, largest_number_bits(dtype), dtype)
                           : NO_LANES;
}

INLINE Bits nonfinite_lanes(Bits elements, DType dtype) {
    return is_float(dtype) ? magnitudes_above(elements, overflow_bits(dtype) - 1, dtype) : NO_LANES;
}

// A mask, in lanes of `size` bytes, of the selected elements from `index` on.
INLINE Bits selected_lanes(const uint8_t *selection, ptrdiff_t index, int size) {
    if (!selection)
        return ALL_LANES;
    return lanes_subtract(NO_LANES, load_widened(selection + index, 1, size, false), size);
}

// Turns a sign-extended float8 into a float16. For float8_e4m3fn it is 2^8 too small, the bias
// being 7 and not 15, and the copy of the sign in the exponent's first bit has to be cleared.
#define FLOAT8_AS_FLOAT16(extended, dtype) \
    ((dtype) == DTYPE_E4M3 ? (extended) << 7 & 0xbfff : (extended) << 8)

INLINE double float8_scale(DType dtype) {
    return dtype == DTYPE_E4M3 ? 256 : 1;
}

INLINE Reals load_float8(const char *source, DType dtype) {
    Shorts halves =
        FLOAT8_AS_FLOAT16(__builtin_convertvector(load_words(source, 1, true), Shorts), dtype);
    return load_float16(&halves) * float8_scale(dtype);
}

// REAL_LANES elements, exactly, but for 64-bit integers past SMALL_INTEGER_BITS and for the NaN
// of float8_e4m3fn, which reads as 480.
INLINE Reals load_reals(const char *source, DType dtype) {
    int size = dtype_size(dtype);
    switch (dtype) {
    case DTYPE_BOOL: return reals_from_int32((Words)(load_words(source, 1, false) != 0) & 1);
    case DTYPE_UINT32:
    case DTYPE_INT64:
    case DTYPE_UINT64: return reals_from_integers(load_widened(source, size, 8, false));
    case DTYPE_FLOAT16: return load_float16(source);
    case DTYPE_BFLOAT16: return reals_from_float32(load_words(source, 2, false) << 16);
    case DTYPE_FLOAT32: return reals_from_float32(load_words(source, 4, false));
    case DTYPE_FLOAT64: return (Reals)load_bits(source);
    case DTYPE_E4M3:
    case DTYPE_E5M2: return load_float8(source, dtype);
    default: return reals_from_int32(load_words(source, size, is_signed_integer(dtype)));
    }
}

INLINE bool is_wide_integer(DType dtype) {
    return dtype_size(dtype) == 8 && !is_float(dtype);
}

// The magnitude of a 64-bit integer, or 1 less if it is negative.
INLINE Bits wide_magnitudes(Bits integers, DType dtype) {
    return is_signed_integer(dtype) ? integers ^ lanes_negative(integers, 8) : integers;
}

// A mask of the 64-bit integers whose magnitudes are too large for load_reals().
INLINE Bits too_wide(Bits magnitudes) {
    return (Bits)((U64)magnitudes >> SMALL_INTEGER_BITS != 0);
}

// Copies fewer than `capacity` bytes and fills up with zeros, so that a loop can take a last whole
// step without reading past an array's end.
INLINE const char *pad_tail(char *padded, int capacity, const char *source, int bytes) {
    for (int at = 0; at < capacity; at += VECTOR_BYTES) {
        int left = (int)clamp(bytes - at, 0, VECTOR_BYTES);
        store_bits(padded + at, left > 0 ? load_first(source + at, left) : NO_LANES);
    }
    return padded;
}
