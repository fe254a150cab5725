// Properties of the element types, all derived from their rows in core/types.h. An element is
// passed as its stored bits, zero-extended to 64. Only codes.c knows those of float8_e8m0fnu.
#pragma once

#include "core/base/common.h"
#include "core/types.h"

INLINE int dtype_size(DType dtype) {
    return DTYPES[dtype].size;
}

INLINE bool is_float(DType dtype) {
    return DTYPES[dtype].kind == KIND_FLOAT;
}

INLINE bool is_signed_integer(DType dtype) {
    return DTYPES[dtype].kind == KIND_SIGNED;
}

INLINE uint64_t sign_bit(DType dtype) {
    return 1ULL << (dtype_bits(dtype) - 1);
}

INLINE uint64_t magnitude_mask(DType dtype) {
    return sign_bit(dtype) - 1;
}

INLINE uint64_t largest_integer(DType dtype) {
    if (dtype == DTYPE_BOOL)
        return 1;
    return magnitude_mask(dtype) | (is_signed_integer(dtype) ? 0 : sign_bit(dtype));
}

// The type of an element's magnitude: |-128| needs uint8.
INLINE DType magnitude_dtype(DType dtype) {
    if (dtype == DTYPE_INT4)
        return DTYPE_UINT4;
    return is_signed_integer(dtype) ? (DType)(dtype - DTYPE_INT8 + DTYPE_UINT8) : dtype;
}

// Properties of the float types.

INLINE int fraction_bits(DType dtype) {
    return DTYPES[dtype].precision - 1;
}

INLINE int exponent_bits(DType dtype) {
    return dtype_bits(dtype) - DTYPES[dtype].precision;
}

// The smallest denormal is 2^unit_exponent.
INLINE int unit_exponent(DType dtype) {
    return 1 - DTYPES[dtype].bias - fraction_bits(dtype);
}

// What the exponent field of all ones would stand for.
INLINE int top_exponent(DType dtype) {
    return (1 << exponent_bits(dtype)) - 1 - DTYPES[dtype].bias;
}

INLINE bool has_infinity(DType dtype) {
    return DTYPES[dtype].specials == SPECIALS_IEEE;
}

INLINE bool has_nan(DType dtype) {
    return DTYPES[dtype].specials != SPECIALS_NONE;
}

INLINE bool has_unsigned_zero(DType dtype) {
    return DTYPES[dtype].specials == SPECIALS_UNSIGNED_ZERO;
}

// The magnitude that follows the largest finite one: infinity, or NaN, or one past all magnitudes.
INLINE uint64_t overflow_bits(DType dtype) {
    if (has_infinity(dtype))
        return magnitude_mask(dtype) >> fraction_bits(dtype) << fraction_bits(dtype);
    return magnitude_mask(dtype) +
           (is_float(dtype) && (has_unsigned_zero(dtype) || !has_nan(dtype)));
}

// Every magnitude above this one is a NaN.
INLINE uint64_t largest_number_bits(DType dtype) {
    return overflow_bits(dtype) - !has_infinity(dtype);
}

// The canonical quiet NaN.
INLINE uint64_t nan_bits(DType dtype) {
    return overflow_bits(dtype) | (has_infinity(dtype) ? 1ULL << (fraction_bits(dtype) - 1) : 0);
}

INLINE uint64_t infinity_bits(DType dtype, bool negative) {
    if (!has_infinity(dtype))
        return nan_bits(dtype);
    return overflow_bits(dtype) | (negative ? sign_bit(dtype) : 0);
}

// Elements of any type.

INLINE bool is_nan(uint64_t bits, DType dtype) {
    if (has_unsigned_zero(dtype))
        return bits == nan_bits(dtype);
    return is_float(dtype) && (bits & magnitude_mask(dtype)) > largest_number_bits(dtype);
}

INLINE bool is_finite(uint64_t bits, DType dtype) {
    if (has_unsigned_zero(dtype))
        return bits != nan_bits(dtype);
    return !is_float(dtype) || (bits & magnitude_mask(dtype)) < overflow_bits(dtype);
}

INLINE bool is_negative(uint64_t bits, DType dtype) {
    return (is_float(dtype) || is_signed_integer(dtype)) && (bits & sign_bit(dtype));
}

// The bits of |element|, in magnitude_dtype(dtype).
INLINE uint64_t magnitude_bits(uint64_t bits, DType dtype) {
    if (!is_negative(bits, dtype))
        return bits;
    return is_float(dtype) ? bits ^ sign_bit(dtype) : 2 * sign_bit(dtype) - bits;
}

// Whether a sorts below b. -0 sorts below +0.
INLINE bool sorts_below(uint64_t a, uint64_t b, DType dtype) {
    if (is_negative(a, dtype) != is_negative(b, dtype))
        return is_negative(a, dtype);
    return is_float(dtype) && is_negative(a, dtype) ? a > b : a < b;
}

INLINE uint64_t load_element(const char *source, int size) {
    uint64_t bits = 0;
    switch (size) { // a constant size makes each copy one move
    case 1: memcpy(&bits, source, 1); break;
    case 2: memcpy(&bits, source, 2); break;
    case 4: memcpy(&bits, source, 4); break;
    default: memcpy(&bits, source, 8);
    }
    return bits;
}

INLINE void store_element(char *target, uint64_t bits, int size) {
    switch (size) {
    case 1: memcpy(target, &bits, 1); break;
    case 2: memcpy(target, &bits, 2); break;
    case 4: memcpy(target, &bits, 4); break;
    default: memcpy(target, &bits, 8);
    }
}

INLINE uint64_t double_bits(double value) {
    return load_element((const char *)&value, sizeof value);
}
