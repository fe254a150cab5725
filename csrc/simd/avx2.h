// AVX2 with FMA and F16C. simd/vector.h describes each function.
#pragma once

#include <immintrin.h>

#define VECTOR_BYTES 32
#define WIDE(name) _mm256_##name
#define HALF(name) _mm_##name
#define LOAD_HALF _mm_loadu_si128
#define EXTREMUM_64(operation, b_wins) (Bits) _mm256_blendv_pd((Reals)a, (Reals)b, (Reals)(b_wins))
typedef __m128i HalfRegister;

#include "simd/x86.h"

// The instructions work within 16-byte halves, which a last permutation puts in order.
INLINE Bits unzip_lanes(Bits a, Bits b, int odd, int size) {
    Bits halves;
    if (size == 2)
        halves = _mm256_packus_epi32((Bits)((U32)a >> 16 * odd & 0xffff),
                                     (Bits)((U32)b >> 16 * odd & 0xffff));
    else if (size == 4)
        halves = (Bits)(odd ? _mm256_shuffle_ps((__m256)a, (__m256)b, _MM_SHUFFLE(3, 1, 3, 1))
                            : _mm256_shuffle_ps((__m256)a, (__m256)b, _MM_SHUFFLE(2, 0, 2, 0)));
    else
        halves = odd ? _mm256_unpackhi_epi64(a, b) : _mm256_unpacklo_epi64(a, b);
    return _mm256_permute4x64_epi64(halves, _MM_SHUFFLE(3, 1, 2, 0));
}

INLINE Bits load_first(const void *source, int bytes) {
    if (bytes % 4 == 0)
        return _mm256_maskload_epi32(source, (Bits)((I32){0, 4, 8, 12, 16, 20, 24, 28} < bytes));
    return copy_first(source, bytes);
}

INLINE bool any_common(Bits a, Bits b) {
    return !_mm256_testz_si256(a, b);
}

INLINE Bits exchange_groups(Bits bits, int bytes) {
    if (bytes == 16)
        return _mm256_permute4x64_epi64(bits, _MM_SHUFFLE(1, 0, 3, 2));
    return _mm256_shuffle_epi32(bits, _MM_SHUFFLE(1, 0, 3, 2));
}
