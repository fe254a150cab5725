// The functions that AVX2 and AVX-512 share. Only the width in an intrinsic's name differs.
#pragma once

#include "simd/types.h"

INLINE __m128i load_low(const void *source, int bytes) {
    switch (bytes) {
    case 4: return _mm_loadu_si32(source);
    case 8: return _mm_loadu_si64(source);
    default: return _mm_loadu_si128(source);
    }
}

// GCC would carry a running extremum or sum round its loop in two registers, one for each of its
// types, and so run out of them.
INLINE Bits opaque(Bits bits) {
    __asm__("" : "+v"(bits));
    return bits;
}

// The including header says how 64-bit lanes are compared, in EXTREMUM_64.
#define DEFINE_EXTREMUM(name, operation, b_wins)          \
    INLINE Bits name(Bits a, Bits b, int size) {          \
        switch (size) {                                   \
        case 1: return opaque(WIDE(operation##8)(a, b));  \
        case 2: return opaque(WIDE(operation##16)(a, b)); \
        case 4: return opaque(WIDE(operation##32)(a, b)); \
        default: return EXTREMUM_64(operation, b_wins);   \
        }                                                 \
    }
DEFINE_EXTREMUM(lanes_min, min_epi, lanes_greater(a, b, 8))
DEFINE_EXTREMUM(lanes_max, max_epi, lanes_greater(b, a, 8))
DEFINE_EXTREMUM(unsigned_min, min_epu, unsigned_greater(a, b, 8))
DEFINE_EXTREMUM(unsigned_max, max_epu, unsigned_greater(b, a, 8))

INLINE Bits dot_pairs(Bits a, Bits b, int size) {
    return size == 1 ? WIDE(maddubs_epi16)(a, b) : WIDE(madd_epi16)(a, b);
}

INLINE Bits look_up_bytes(uint64_t low, uint64_t high, Bits indices) {
    Bits table = WIDE(unpacklo_epi64)((Bits)((U64){0} + low), (Bits)((U64){0} + high));
    return WIDE(shuffle_epi8)(table, indices);
}

INLINE Reals multiply_add(Reals a, Reals b, Reals c) {
    return WIDE(fmadd_pd)(a, b, c);
}

INLINE Reals product_residual(Reals a, Reals b, Reals c) {
    return multiply_add(a, b, c);
}

INLINE Reals square_root(Reals x) {
    return WIDE(sqrt_pd)(x);
}

INLINE Bits load_widened(const void *source, int from, int to, bool is_signed) {
    if (from == to)
        return load_bits(source);
#define WIDEN(from_bits, to_bits, narrow)                             \
    if (8 * from == (from_bits) && 8 * to == (to_bits))               \
    return is_signed ? WIDE(cvtepi##from_bits##_epi##to_bits)(narrow) \
                     : WIDE(cvtepu##from_bits##_epi##to_bits)(narrow)
    WIDEN(8, 16, LOAD_HALF(source));
    WIDEN(8, 32, load_low(source, VECTOR_BYTES / 4));
    WIDEN(8, 64, load_low(source, VECTOR_BYTES / 8));
    WIDEN(16, 32, LOAD_HALF(source));
    WIDEN(16, 64, load_low(source, VECTOR_BYTES / 4));
    WIDEN(32, 64, LOAD_HALF(source));
    __builtin_unreachable();
}

INLINE Words load_words(const void *source, int size, bool is_signed) {
    if (size == 4)
        return (Words)LOAD_HALF(source);
    __m128i narrow = load_low(source, size * REAL_LANES);
    if (size == 2)
        return (Words)(is_signed ? HALF(cvtepi16_epi32)(narrow) : HALF(cvtepu16_epi32)(narrow));
    return (Words)(is_signed ? HALF(cvtepi8_epi32)(narrow) : HALF(cvtepu8_epi32)(narrow));
}

INLINE Reals reals_from_int32(Words words) {
    return WIDE(cvtepi32_pd)((HalfRegister)words);
}

INLINE Reals reals_from_float32(Words words) {
    return WIDE(cvtps_pd)((Singles)words);
}

INLINE Reals load_float16(const void *source) {
    return reals_from_float32((Words)HALF(cvtph_ps)(load_low(source, 2 * REAL_LANES)));
}

INLINE Bits widen_float16(const void *source) {
    return (Bits)WIDE(cvtph_ps)(LOAD_HALF(source));
}
