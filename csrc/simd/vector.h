// The vector operations that the kernels are written in. The build names one instruction set's
// header in ISA_HEADER, which defines the functions declared here; the rest is shared.
#pragma once

#include ISA_HEADER

// The minimum and maximum of signed lanes of `size` bytes, and then of unsigned ones.
INLINE Bits lanes_min(Bits a, Bits b, int size);
INLINE Bits lanes_max(Bits a, Bits b, int size);
INLINE Bits unsigned_min(Bits a, Bits b, int size);
INLINE Bits unsigned_max(Bits a, Bits b, int size);

// The even or the odd lanes of a, then those of b. Lanes have at least 2 bytes.
INLINE Bits unzip_lanes(Bits a, Bits b, int odd, int size);

// Adds up the products of neighbouring lanes of 1 or 2 bytes, in lanes twice as wide, which they
// must fit. All are signed, but for bytes of `a`.
INLINE Bits dot_pairs(Bits a, Bits b, int size);

// Looks up the low 4 bits of each byte in a table of 16 bytes. Negative bytes give 0.
INLINE Bits look_up_bytes(uint64_t low, uint64_t high, Bits indices);

// The same bits, whose origin the compiler need not look into.
INLINE Bits opaque(Bits bits);

// A partial load: reads only `bytes` bytes, at most a vector, and zeroes the rest.
INLINE Bits load_first(const void *source, int bytes);

// Whether some bit is set in both.
INLINE bool any_common(Bits a, Bits b);

// Swaps neighbouring groups of 8 bytes or more.
INLINE Bits exchange_groups(Bits bits, int bytes);

// a * b + c, fused or not.
INLINE Reals multiply_add(Reals a, Reals b, Reals c);

// a * b + c rounded once, even without FMA. The rounded product plus c must be exact.
INLINE Reals product_residual(Reals a, Reals b, Reals c);

INLINE Reals square_root(Reals x);

// Loads integers of `from` bytes, and widens them to fill a vector of lanes of `to` bytes.
INLINE Bits load_widened(const void *source, int from, int to, bool is_signed);

// Loads REAL_LANES integers of up to 4 bytes, and widens them to 4.
INLINE Words load_words(const void *source, int size, bool is_signed);

INLINE Reals reals_from_int32(Words words);
INLINE Reals reals_from_float32(Words words);

INLINE Reals load_float16(const void *source);

// Loads half a vector of float16, as a vector of float32.
INLINE Bits widen_float16(const void *source);

#define NO_LANES ((Bits){0})
#define ALL_LANES (~NO_LANES)

INLINE bool any_set(Bits bits) {
    return any_common(bits, bits);
}

INLINE Bits splat(uint64_t value, int size){
#define SPLAT(n) (U##n){0} + (uint##n##_t)value
    RETURN_BY_SIZE(size, SPLAT)}

INLINE Bits lanes_add(Bits a, Bits b, int size){
#define ADD(n) (U##n) a + (U##n)b
    RETURN_BY_SIZE(size, ADD)}

INLINE Bits lanes_subtract(Bits a, Bits b, int size){
#define SUBTRACT(n) (U##n) a - (U##n)b
    RETURN_BY_SIZE(size, SUBTRACT)}

INLINE Bits lanes_negative(Bits bits, int size) {
    // With AVX-512 a comparison would go by way of a mask register. Bytes have no shift.
    if (size == 2)
        return (Bits)((I16)bits >> 15);
    if (size == 4)
        return (Bits)((I32)bits >> 31);
    return size == 8 ? bits >> 63 : lanes_greater(NO_LANES, bits, size);
}

// A mask of the first `bytes` bytes.
INLINE Bits first_bytes(int bytes) {
    static const int64_t ramp[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
    return load_bits((const char *)ramp + 64 - bytes);
}

// Swaps neighbouring groups of any power of two bytes.
INLINE Bits exchange(Bits bits, int bytes) {
    switch (bytes) {
    case 1: return (Bits)((U16)bits << 8 | (U16)bits >> 8);
    case 2: return (Bits)((U32)bits << 16 | (U32)bits >> 16);
    case 4: return (Bits)((U64)bits << 32 | (U64)bits >> 32);
    default: return exchange_groups(bits, bytes);
    }
}

// The steps of a butterfly reduction. Combining each lane with its exchange() partner at every
// distance leaves the total in all lanes.
#define FOR_EACH_DISTANCE(distance, size) \
    UNROLLED_FOR (int distance = VECTOR_BYTES / 2; (distance) >= (size); (distance) /= 2)

// The sum of all lanes, read as unsigned.
INLINE int64_t lanes_total(Bits bits, int size) {
    if (size < 2)
        bits = (Bits)(((U16)bits & 0xff) + ((U16)bits >> 8));
    if (size < 4)
        bits = (Bits)(((U32)bits & 0xffff) + ((U32)bits >> 16));
    if (size < 8)
        bits = (Bits)(((U64)bits & 0xffffffff) + ((U64)bits >> 32));
    FOR_EACH_DISTANCE (distance, 8)
        bits += exchange(bits, distance);
    return bits[0];
}

// Stores the low `size` bytes of each 64-bit lane.
INLINE void store_narrowed(void *target, Bits bits, int size) {
    Words words = __builtin_convertvector((U64)bits, Words);
    Shorts shorts = __builtin_convertvector(words, Shorts);
    Bytes bytes = __builtin_convertvector(shorts, Bytes);
    switch (size) {
    case 1: memcpy(target, &bytes, sizeof bytes); break;
    case 2: memcpy(target, &shorts, sizeof shorts); break;
    case 4: memcpy(target, &words, sizeof words); break;
    default: store_bits(target, bits);
    }
}

INLINE Reals splat_real(double value) {
    return value - (Reals){0};
}

INLINE double power_of_two(int exponent) {
    return ((Reals)splat((uint64_t)(exponent + 1023) << 52, 8))[0];
}

INLINE Reals absolute(Reals x) {
    return (Reals)((Bits)x & INT64_MAX);
}

INLINE Reals blend_reals(Bits mask, Reals if_set, Reals if_clear) {
    return (Reals)blend(mask, (Bits)if_set, (Bits)if_clear);
}

INLINE Reals keep_where(Bits mask, Reals x) {
    return (Reals)(mask & (Bits)x);
}

// The sum of all lanes, in every lane.
INLINE Reals reals_total(Reals x) {
    FOR_EACH_DISTANCE (distance, 8)
        x += (Reals)exchange((Bits)x, distance);
    return x;
}

// The magic number of float-integer conversion: doubles near it, and their bits, are 1 apart.
#define INTEGER_PIVOT 0x1.8p52
#define SMALL_INTEGER_BITS 51

// Both conversions are exact for magnitudes of up to SMALL_INTEGER_BITS bits.
INLINE Reals reals_from_integers(Bits integers) {
    return (Reals)lanes_add(integers, (Bits)splat_real(INTEGER_PIVOT), 8) - INTEGER_PIVOT;
}

INLINE Bits integers_from_reals(Reals x) {
    return lanes_subtract((Bits)(x + INTEGER_PIVOT), (Bits)splat_real(INTEGER_PIVOT), 8);
}
