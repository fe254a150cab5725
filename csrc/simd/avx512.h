// AVX-512 with the F, BW, DQ and VL subsets. simd/vector.h describes each function.
#pragma once

#include <immintrin.h>

#define VECTOR_BYTES 64
#define WIDE(name) _mm512_##name
#define HALF(name) _mm256_##name
#define LOAD_HALF _mm256_loadu_si256
typedef __m256i HalfRegister;

#include "simd/x86.h"

INLINE Bits lanes_min(Bits a, Bits b, int size){
#define MINIMUM(n) _mm512_min_epi##n(a, b)
    RETURN_BY_SIZE(size, MINIMUM)}

INLINE Bits lanes_max(Bits a, Bits b, int size){
#define MAXIMUM(n) _mm512_max_epi##n(a, b)
    RETURN_BY_SIZE(size, MAXIMUM)}

INLINE Bits load_first(const void *source, int bytes) {
    return _mm512_maskz_loadu_epi8(_bzhi_u64(UINT64_MAX, bytes), source);
}

INLINE bool any_set(Bits bits) {
    return _mm512_test_epi64_mask(bits, bits);
}

INLINE Bits exchange_groups(Bits bits, int bytes) {
    switch (bytes) {
    case 32: return _mm512_shuffle_i64x2(bits, bits, _MM_SHUFFLE(1, 0, 3, 2));
    case 16: return _mm512_shuffle_i64x2(bits, bits, _MM_SHUFFLE(2, 3, 0, 1));
    default: return _mm512_shuffle_epi32(bits, _MM_PERM_BADC);
    }
}
