// The vector types, at the width that the instruction set's header chose.
#pragma once

#include "core/base/common.h"

#define VECTOR_OF(type, bytes) type __attribute__((vector_size(bytes)))

enum { REAL_LANES = VECTOR_BYTES / 8 };

// Untyped bits. Functions take the lanes' size in bytes as an argument, which is a constant in
// the inner loops. As a mask, each lane is all ones or all zeros.
typedef VECTOR_OF(long long, VECTOR_BYTES) Bits;

typedef VECTOR_OF(double, VECTOR_BYTES) Reals;

// Narrower vectors, with as many lanes as Reals.
typedef VECTOR_OF(float, 4 * REAL_LANES) Singles;
typedef VECTOR_OF(uint32_t, 4 * REAL_LANES) Words;
typedef VECTOR_OF(uint16_t, 2 * REAL_LANES) Shorts;
typedef VECTOR_OF(uint8_t, REAL_LANES) Bytes;

typedef VECTOR_OF(int8_t, VECTOR_BYTES) I8;
typedef VECTOR_OF(int16_t, VECTOR_BYTES) I16;
typedef VECTOR_OF(int32_t, VECTOR_BYTES) I32;
typedef VECTOR_OF(int64_t, VECTOR_BYTES) I64;
typedef VECTOR_OF(uint8_t, VECTOR_BYTES) U8;
typedef VECTOR_OF(uint16_t, VECTOR_BYTES) U16;
typedef VECTOR_OF(uint32_t, VECTOR_BYTES) U32;
typedef VECTOR_OF(uint64_t, VECTOR_BYTES) U64;

// Returns OPERATION(bits per lane), for a size in bytes.
#define RETURN_BY_SIZE(size, OPERATION)    \
    switch (size) {                        \
    case 1: return (Bits)(OPERATION(8));   \
    case 2: return (Bits)(OPERATION(16));  \
    case 4: return (Bits)(OPERATION(32));  \
    default: return (Bits)(OPERATION(64)); \
    }

INLINE Bits load_bits(const void *source) {
    Bits bits;
    memcpy(&bits, source, sizeof bits);
    return bits;
}

INLINE Bits copy_first(const void *source, int bytes) {
    Bits bits = {0};
    memcpy(&bits, source, bytes);
    return bits;
}

INLINE void store_bits(void *target, Bits bits) {
    memcpy(target, &bits, sizeof bits);
}

INLINE Bits lanes_greater(Bits a, Bits b, int size){
#define GREATER(n) (I##n) a > (I##n)b
    RETURN_BY_SIZE(size, GREATER)}

INLINE Bits unsigned_greater(Bits a, Bits b, int size){
#define ABOVE(n) (U##n) a > (U##n)b
    RETURN_BY_SIZE(size, ABOVE)}

INLINE Bits lanes_equal(Bits a, Bits b, int size){
#define EQUAL(n) (I##n) a == (I##n)b
    RETURN_BY_SIZE(size, EQUAL)}

INLINE Bits blend(Bits mask, Bits if_set, Bits if_clear) {
    return (mask & if_set) | (~mask & if_clear);
}

// dot_pairs() of bytes, where no instruction does it.
INLINE Bits dot_byte_pairs(Bits a, Bits b) {
    I16 even = (I16)((U16)a & 0xff) * ((I16)((U16)b << 8) >> 8);
    return (Bits)(even + (I16)((U16)a >> 8) * ((I16)b >> 8));
}
