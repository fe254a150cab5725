// 64-bit Arm. simd/vector.h describes each function.
#pragma once

#include <arm_neon.h>

#define VECTOR_BYTES 16

#include "simd/types.h"

// NEON has no minimum or maximum of 64-bit lanes, so those compare and blend.
#define DEFINE_EXTREMUM(name, operation, type, b_wins)                        \
    INLINE Bits name(Bits a, Bits b, int size) {                              \
        switch (size) {                                                       \
        case 1: return (Bits)operation##8((type##8x16_t)a, (type##8x16_t)b);  \
        case 2: return (Bits)operation##16((type##16x8_t)a, (type##16x8_t)b); \
        case 4: return (Bits)operation##32((type##32x4_t)a, (type##32x4_t)b); \
        default: return blend(b_wins, b, a);                                  \
        }                                                                     \
    }
DEFINE_EXTREMUM(lanes_min, vminq_s, int, lanes_greater(a, b, 8))
DEFINE_EXTREMUM(lanes_max, vmaxq_s, int, lanes_greater(b, a, 8))
DEFINE_EXTREMUM(unsigned_min, vminq_u, uint, unsigned_greater(a, b, 8))
DEFINE_EXTREMUM(unsigned_max, vmaxq_u, uint, unsigned_greater(b, a, 8))

INLINE Bits unzip_lanes(Bits a, Bits b, int odd, int size) {
#define UNZIP(n, lanes)                                                          \
    (Bits)(odd ? vuzp2q_u##n((uint##n##x##lanes##_t)a, (uint##n##x##lanes##_t)b) \
               : vuzp1q_u##n((uint##n##x##lanes##_t)a, (uint##n##x##lanes##_t)b))
    return size == 2 ? UNZIP(16, 8) : size == 4 ? UNZIP(32, 4) : UNZIP(64, 2);
}

INLINE Bits dot_pairs(Bits a, Bits b, int size) {
    if (size == 1)
        return dot_byte_pairs(a, b);
    int16x8_t first = (int16x8_t)a, second = (int16x8_t)b;
    return (Bits)vpaddq_s32(vmull_s16(vget_low_s16(first), vget_low_s16(second)),
                            vmull_high_s16(first, second));
}

INLINE Bits look_up_bytes(uint64_t low, uint64_t high, Bits indices) {
    return (Bits)vqtbl1q_u8((uint8x16_t)(U64){low, high}, (uint8x16_t)((U8)indices & 0x8f));
}

INLINE Bits opaque(Bits bits) {
    return bits;
}

INLINE Bits load_first(const void *source, int bytes) {
    return bytes == VECTOR_BYTES ? load_bits(source) : copy_first(source, bytes);
}

INLINE bool any_common(Bits a, Bits b) {
    return vmaxvq_u32((uint32x4_t)(a & b));
}

INLINE Bits exchange_groups(Bits bits, int bytes) {
    (void)bytes; // always 8
    return (Bits)vextq_u64((uint64x2_t)bits, (uint64x2_t)bits, 1);
}

INLINE Reals multiply_add(Reals a, Reals b, Reals c) {
    return (Reals)vfmaq_f64((float64x2_t)c, (float64x2_t)a, (float64x2_t)b);
}

INLINE Reals product_residual(Reals a, Reals b, Reals c) {
    return multiply_add(a, b, c);
}

INLINE Reals square_root(Reals x) {
    return (Reals)vsqrtq_f64((float64x2_t)x);
}

// Doubles the width of the lanes in the low half.
INLINE Bits widen_once(Bits bits, int size, bool is_signed) {
    uint64x1_t low = vget_low_u64((uint64x2_t)bits);
    switch (size) {
    case 1: return is_signed ? (Bits)vmovl_s8((int8x8_t)low) : (Bits)vmovl_u8((uint8x8_t)low);
    case 2: return is_signed ? (Bits)vmovl_s16((int16x4_t)low) : (Bits)vmovl_u16((uint16x4_t)low);
    default: return is_signed ? (Bits)vmovl_s32((int32x2_t)low) : (Bits)vmovl_u32((uint32x2_t)low);
    }
}

// `bytes` bytes of integers of `from` bytes, each widened to `to`.
INLINE Bits load_and_widen(const void *source, int bytes, int from, int to, bool is_signed) {
    long long narrow = 0;
    memcpy(&narrow, source, bytes);
    Bits bits = {narrow};
    for (int size = from; size < to; size *= 2)
        bits = widen_once(bits, size, is_signed);
    return bits;
}

INLINE Bits load_widened(const void *source, int from, int to, bool is_signed) {
    return from == to ? load_bits(source)
                      : load_and_widen(source, VECTOR_BYTES / to * from, from, to, is_signed);
}

INLINE Words load_words(const void *source, int size, bool is_signed) {
    return (Words)vget_low_u32(
        (uint32x4_t)load_and_widen(source, REAL_LANES * size, size, 4, is_signed));
}

INLINE Reals reals_from_int32(Words words) {
    return (Reals)vcvtq_f64_s64(vmovl_s32((int32x2_t)words));
}

INLINE Reals reals_from_float32(Words words) {
    return (Reals)vcvt_f64_f32((float32x2_t)words);
}

INLINE Reals load_float16(const void *source) {
    uint64x1_t halves =
        vget_low_u64((uint64x2_t)load_and_widen(source, 2 * REAL_LANES, 2, 2, false));
    return (Reals)vcvt_f64_f32(vget_low_f32(vcvt_f32_f16((float16x4_t)halves)));
}

INLINE Bits widen_float16(const void *source) {
    return (Bits)vcvt_f32_f16((float16x4_t)vld1_u8(source));
}
