// AVX-512 with the F, BW, DQ and VL subsets. simd/vector.h describes each function.
#pragma once

#include <immintrin.h>

#define VECTOR_BYTES 64
#define WIDE(name) _mm512_##name
#define HALF(name) _mm256_##name
#define LOAD_HALF _mm256_loadu_si256
#define EXTREMUM_64(operation, b_wins) _mm512_##operation##64(a, b)
typedef __m256i HalfRegister;

#include "simd/x86.h"

INLINE Bits unzip_lanes(Bits a, Bits b, int odd, int size) {
    const I16 evens = {0,  2,  4,  6,  8,  10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30,
                       32, 34, 36, 38, 40, 42, 44, 46, 48, 50, 52, 54, 56, 58, 60, 62};
    const I32 even_words = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    switch (size) {
    case 2: return _mm512_permutex2var_epi16(a, (Bits)(evens + (int16_t)odd), b);
    case 4: return _mm512_permutex2var_epi32(a, (Bits)(even_words + odd), b);
    default: return _mm512_permutex2var_epi64(a, (Bits){0, 2, 4, 6, 8, 10, 12, 14} + odd, b);
    }
}

INLINE Bits load_first(const void *source, int bytes) {
    return _mm512_maskz_loadu_epi8(_bzhi_u64(UINT64_MAX, bytes), source);
}

INLINE bool any_common(Bits a, Bits b) {
    return _mm512_test_epi64_mask(a, b);
}

INLINE Bits exchange_groups(Bits bits, int bytes) {
    switch (bytes) {
    case 32: return _mm512_shuffle_i64x2(bits, bits, _MM_SHUFFLE(1, 0, 3, 2));
    case 16: return _mm512_shuffle_i64x2(bits, bits, _MM_SHUFFLE(2, 3, 0, 1));
    default: return _mm512_shuffle_epi32(bits, _MM_PERM_BADC);
    }
}
