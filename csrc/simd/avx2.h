// AVX2 with FMA and F16C. simd/vector.h describes each function.
#pragma once

#include <immintrin.h>

#define VECTOR_BYTES 32
#define WIDE(name) _mm256_##name
#define HALF(name) _mm_##name
#define LOAD_HALF _mm_loadu_si128
typedef __m128i HalfRegister;

#include "simd/x86.h"

INLINE Bits lanes_min(Bits a, Bits b, int size) {
    switch (size) {
    case 1: return _mm256_min_epi8(a, b);
    case 2: return _mm256_min_epi16(a, b);
    case 4: return _mm256_min_epi32(a, b);
    default: return _mm256_blendv_epi8(a, b, a > b);
    }
}

INLINE Bits lanes_max(Bits a, Bits b, int size) {
    switch (size) {
    case 1: return _mm256_max_epi8(a, b);
    case 2: return _mm256_max_epi16(a, b);
    case 4: return _mm256_max_epi32(a, b);
    default: return _mm256_blendv_epi8(b, a, a > b);
    }
}

INLINE Bits load_first(const void *source, int bytes) {
    Bits bits = {0};
    memcpy(&bits, source, bytes);
    return bits;
}

INLINE bool any_set(Bits bits) {
    return !_mm256_testz_si256(bits, bits);
}

INLINE Bits exchange_groups(Bits bits, int bytes) {
    if (bytes == 16)
        return _mm256_permute4x64_epi64(bits, _MM_SHUFFLE(1, 0, 3, 2));
    return _mm256_shuffle_epi32(bits, _MM_SHUFFLE(1, 0, 3, 2));
}
