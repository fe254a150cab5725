// Plain C on 16-byte vector types, for any processor. simd/vector.h describes each function.
#pragma once

#include <math.h>

#define VECTOR_BYTES 16

#include "core/number/dtype.h"
#include "simd/types.h"

INLINE Bits lanes_min(Bits a, Bits b, int size) {
    return blend(lanes_greater(a, b, size), b, a);
}

INLINE Bits lanes_max(Bits a, Bits b, int size) {
    return blend(lanes_greater(a, b, size), a, b);
}

INLINE Bits unsigned_min(Bits a, Bits b, int size) {
    return blend(unsigned_greater(a, b, size), b, a);
}

INLINE Bits unsigned_max(Bits a, Bits b, int size) {
    return blend(unsigned_greater(a, b, size), a, b);
}

INLINE Bits unzip_lanes(Bits a, Bits b, int odd, int size) {
    if (size == 8)
        return (Bits){a[odd], b[odd]};
    if (size == 4)
        return (Bits)(U32){((U32)a)[odd], ((U32)a)[2 + odd], ((U32)b)[odd], ((U32)b)[2 + odd]};
    U16 first = (U16)a, second = (U16)b;
    return (Bits)(U16){first[odd],  first[2 + odd],  first[4 + odd],  first[6 + odd],
                       second[odd], second[2 + odd], second[4 + odd], second[6 + odd]};
}

INLINE Bits dot_pairs(Bits a, Bits b, int size) {
    if (size == 1)
        return dot_byte_pairs(a, b);
    return (Bits)(((I32)((U32)a << 16) >> 16) * ((I32)((U32)b << 16) >> 16) +
                  ((I32)a >> 16) * ((I32)b >> 16));
}

INLINE Bits look_up_bytes(uint64_t low, uint64_t high, Bits indices) {
    U8 table = (U8)(U64){low, high}, found;
    for (int i = 0; i < VECTOR_BYTES; i++)
        found[i] = table[((U8)indices)[i] % 16];
    return (Bits)found & (Bits)((I8)indices >= 0);
}

INLINE Bits opaque(Bits bits) {
    return bits;
}

INLINE Bits load_first(const void *source, int bytes) {
    return copy_first(source, bytes);
}

INLINE bool any_common(Bits a, Bits b) {
    return (a[0] & b[0]) | (a[1] & b[1]);
}

INLINE Bits exchange_groups(Bits bits, int bytes) {
    (void)bytes; // always 8
    return (Bits){bits[1], bits[0]};
}

INLINE Reals multiply_add(Reals a, Reals b, Reals c) {
    return a * b + c;
}

// The leading 26 bits, rounded, so that the rest also fits in 26 (Veltkamp's split).
INLINE Reals leading_half(Reals x) {
    Reals scaled = x * (0x1p27 + 1);
    return scaled - (scaled - x);
}

// Dekker's product gives what a * b lost, since the halves multiply exactly.
INLINE Reals product_residual(Reals a, Reals b, Reals c) {
    Reals a_high = leading_half(a), a_low = a - a_high;
    Reals b_high = leading_half(b), b_low = b - b_high;
    Reals product = a * b;
    Reals lost = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low;
    return (product + c) + lost;
}

INLINE Reals square_root(Reals x) {
    return (Reals){sqrt(x[0]), sqrt(x[1])};
}

INLINE int64_t load_integer(const void *source, int lane, int size, bool is_signed) {
    uint64_t bits = load_element((const char *)source + lane * size, size);
    int spare = 64 - 8 * size;
    return is_signed ? (int64_t)(bits << spare) >> spare : (int64_t)bits;
}

INLINE Bits load_widened(const void *source, int from, int to, bool is_signed) {
    if (from == to)
        return load_bits(source);
    if (to == 8)
        return (Bits){load_integer(source, 0, from, is_signed),
                      load_integer(source, 1, from, is_signed)};
    char lanes[VECTOR_BYTES];
    for (int lane = 0; lane < VECTOR_BYTES / to; lane++)
        store_element(lanes + lane * to, load_integer(source, lane, from, is_signed), to);
    return load_bits(lanes);
}

INLINE Words load_words(const void *source, int size, bool is_signed) {
    return (Words){load_integer(source, 0, size, is_signed),
                   load_integer(source, 1, size, is_signed)};
}

INLINE Reals reals_from_int32(Words words) {
    return (Reals){(int32_t)words[0], (int32_t)words[1]};
}

INLINE Reals reals_from_float32(Words words) {
    return __builtin_convertvector((Singles)words, Reals);
}

// Moved to the low end of a double's exponent, float16 bits read as the value over 2^1008.
INLINE Reals load_float16(const void *source) {
    U64 halves = (U64)load_widened(source, 2, 8, false);
    Reals value = (Reals)((halves & 0x8000) << 48 | (halves & 0x7fff) << 42) * 0x1p1008;
    Bits nonfinite = (Bits)((value >= 0x1p16) | (value <= -0x1p16));
    return (Reals)((Bits)value | (nonfinite & (long long)overflow_bits(DTYPE_FLOAT64)));
}

INLINE Bits widen_float16(const void *source) {
    Singles halves[2] = {
        __builtin_convertvector(load_float16(source), Singles),
        __builtin_convertvector(load_float16((const Shorts *)source + 1), Singles)};
    return load_bits(halves);
}
