// The instructions that compute. Floats have only the forms that round to nearest, keep denormals
// and may not be fused, so a kernel with any other is refused.
#include <math.h>
#include <string.h>

#include "kernel.h"

// PTX's types, by their names there.
typedef int8_t s8;
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;
typedef uint8_t u8;
typedef uint16_t u16, b16;
typedef uint32_t u32, b32;
typedef uint64_t u64, b64, pred;

static float real(u32 bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// Every NaN that arithmetic gives is the canonical one.
static u32 bits_of(float value) {
    u32 bits;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? 0x7fffffff : bits;
}

static float from_half(u16 bits) {
    u32 shifted = (bits & 0x7fffU) << 13;
    float size = (bits & 0x7c00) == 0x7c00 ? real(shifted | 0x7f800000) : real(shifted) * 0x1p112F;
    return bits >> 15 ? -size : size;
}

// A NaN loses to a number, and -0 is below +0.
static u32 least(u32 a, u32 b) {
    return real(a) == real(b) ? a | b : bits_of(fminf(real(a), real(b)));
}

static u32 greatest(u32 a, u32 b) {
    return real(a) == real(b) ? a & b : bits_of(fmaxf(real(a), real(b)));
}

static s64 saturate(float value, double low, double high) {
    return isnan(value) ? 0 : (s64)(value < low ? low : value > high ? high : value);
}

// Of a value that has been extended to 64 bits.
static u64 bit_field(u64 value, u8 start, u8 length, bool is_signed) {
    s64 fill = is_signed ? (s64)value >> 63 : 0;
    u64 field = start > 63 ? (u64)fill : is_signed ? (u64)((s64)value >> start) : value >> start;
    if (length == 0 || length > 63)
        return length == 0 ? 0 : field;
    field <<= 64 - length;
    return is_signed ? (u64)((s64)field >> (64 - length)) : field >> (64 - length);
}

#define WIDTH(T) (8 * sizeof(T))
#define SHIFTED_OUT(T) ((u32)raw_b >= WIDTH(T))

// Each is X(identifier, name, the result's type, the type of a, b and c, the result).
// clang-format off
#define SAME(X, op, T, value) X(op##_##T, #op "." #T, T, T, value)
#define FORM(X, op, form, R, T, value) X(op##_##form##_##T, #op "." #form "." #T, R, T, value)
#define REAL(X, op, value) X(op##_f32, #op ".rn.f32", u32, u32, bits_of(value))
#define REAL_TEST(X, op, value) X(setp_##op##_f32, "setp." #op ".f32", pred, u32, value)
#define CONVERT(X, R, T) X(cvt_##R##_##T, "cvt." #R "." #T, R, T, a)

#define ANY_TYPE(X, T)                                                                  \
    SAME(X, mov, T, a) SAME(X, selp, T, c ? a : b)                                      \
    FORM(X, setp, eq, pred, T, a == b) FORM(X, setp, ne, pred, T, a != b)

#define LOGIC(X, T) SAME(X, and, T, a & b) SAME(X, or, T, a | b) SAME(X, xor, T, a ^ b)

#define BITS(X, T)                                                                      \
    ANY_TYPE(X, T) LOGIC(X, T) SAME(X, not, T, ~a)                                      \
    SAME(X, shl, T, SHIFTED_OUT(T) ? 0 : (u64)a << (raw_b & 63))

// Division by 0 may give anything.
#define INTEGER(X, T, Wide)                                                             \
    ANY_TYPE(X, T)                                                                      \
    SAME(X, add, T, (u64)a + b) SAME(X, sub, T, (u64)a - b)                             \
    SAME(X, min, T, a < b ? a : b) SAME(X, max, T, a > b ? a : b)                       \
    SAME(X, div, T, b ? (T)((Wide)a / b) : (T)-1)                                   \
    SAME(X, rem, T, b ? (T)((Wide)a % b) : (T)-1)                                       \
    SAME(X, shr, T, SHIFTED_OUT(T) ? a >> (WIDTH(T) - 1) >> 1 : a >> (raw_b & 63))      \
    FORM(X, mul, lo, T, T, (u64)a * b) FORM(X, mad, lo, T, T, (u64)a * b + c)           \
    FORM(X, mul, hi, T, T, (Wide)a * b >> WIDTH(T))                                     \
    FORM(X, setp, lt, pred, T, a < b) FORM(X, setp, le, pred, T, a <= b)                \
    FORM(X, setp, gt, pred, T, a > b) FORM(X, setp, ge, pred, T, a >= b)

#define SIGNED(X, T, Wide)                                                              \
    INTEGER(X, T, Wide) SAME(X, neg, T, -(u64)a) SAME(X, abs, T, a < 0 ? -(u64)a : (u64)a)

#define OPERATIONS(X)                                                                   \
    BITS(X, b16) BITS(X, b32) BITS(X, b64)                                              \
    INTEGER(X, u16, s64) INTEGER(X, u32, u64) INTEGER(X, u64, unsigned __int128)        \
    SIGNED(X, s16, s32) SIGNED(X, s32, s64) SIGNED(X, s64, __int128)                    \
    LOGIC(X, pred) SAME(X, not, pred, !a) SAME(X, mov, pred, a != 0)                    \
    FORM(X, mul, wide, u32, u16, (u32)a * b) FORM(X, mul, wide, s32, s16, a * b)        \
    FORM(X, mul, wide, u64, u32, (u64)a * b) FORM(X, mul, wide, s64, s32, (s64)a * b)   \
    SAME(X, popc, b32, __builtin_popcount(a))                                           \
    SAME(X, clz, b32, a ? __builtin_clz(a) : 32)                                        \
    SAME(X, clz, b64, a ? __builtin_clzll(a) : 64)                                      \
    SAME(X, bfe, u32, bit_field(a, b, c, false)) SAME(X, bfe, s32, bit_field(a, b, c, true)) \
    SAME(X, bfe, u64, bit_field(a, b, c, false))                                        \
    X(shf_l, "shf.l.wrap.b32", u32, u32, ((u64)b << 32 | a) << (c & 31) >> 32)          \
    X(shf_r, "shf.r.wrap.b32", u32, u32, ((u64)b << 32 | a) >> (c & 31))                \
    X(cas, "cas.b32", u32, u32, a == b ? c : a)                                         \
    CONVERT(X, u16, u32) CONVERT(X, u16, u64) CONVERT(X, u32, u16) CONVERT(X, u32, u64) \
    CONVERT(X, u64, u16) CONVERT(X, u64, u32) CONVERT(X, s32, s8) CONVERT(X, s32, s16)  \
    CONVERT(X, s64, s16) CONVERT(X, s64, s32)                                           \
    X(mov_f32, "mov.f32", u32, u32, a) X(selp_f32, "selp.f32", u32, u32, c ? a : b)     \
    X(neg_f32, "neg.f32", u32, u32, bits_of(-real(a)))                                  \
    X(abs_f32, "abs.f32", u32, u32, bits_of(fabsf(real(a))))                            \
    X(min_f32, "min.f32", u32, u32, least(a, b))                                        \
    X(max_f32, "max.f32", u32, u32, greatest(a, b))                                     \
    REAL(X, add, real(a) + real(b)) REAL(X, sub, real(a) - real(b))                     \
    REAL(X, mul, real(a) * real(b)) REAL(X, fma, fmaf(real(a), real(b), real(c)))       \
    REAL_TEST(X, eq, real(a) == real(b)) REAL_TEST(X, neu, real(a) != real(b))          \
    REAL_TEST(X, lt, real(a) < real(b)) REAL_TEST(X, geu, !(real(a) < real(b)))         \
    REAL_TEST(X, le, real(a) <= real(b)) REAL_TEST(X, gtu, !(real(a) <= real(b)))       \
    REAL_TEST(X, gt, real(a) > real(b)) REAL_TEST(X, leu, !(real(a) > real(b)))         \
    REAL_TEST(X, ge, real(a) >= real(b)) REAL_TEST(X, ltu, !(real(a) >= real(b)))       \
    X(f32_of_s32, "cvt.rn.f32.s32", u32, s32, bits_of((float)a))                        \
    X(f32_of_u32, "cvt.rn.f32.u32", u32, u32, bits_of((float)a))                        \
    X(f32_of_f16, "cvt.f32.f16", u32, u16, bits_of(from_half(a)))                       \
    X(unit_f32, "cvt.sat.f32.f32", u32, u32, real(a) > 0 ? least(a, bits_of(1)) : 0)    \
    X(whole_f32, "cvt.rzi.f32.f32", u32, u32, bits_of(truncf(real(a))))                 \
    X(s32_of_f32, "cvt.rzi.s32.f32", s32, u32, saturate(real(a), INT32_MIN, INT32_MAX)) \
    X(u32_of_f32, "cvt.rzi.u32.f32", u32, u32, saturate(real(a), 0, UINT32_MAX))
// clang-format on

#define DEFINE(identifier, name, R, T, value)                                                      \
    static void identifier(Row result, const Row as, const Row bs, const Row cs, const Row mask) { \
        FOR_EACH_LANE (lane) {                                                                     \
            __attribute__((unused)) u64 raw_b = bs[lane];                                          \
            __attribute__((unused)) T a = (T)as[lane], b = (T)raw_b, c = (T)cs[lane];              \
            result[lane] ^= (result[lane] ^ (u64)(R)(value)) & mask[lane];                         \
        }                                                                                          \
    }
OPERATIONS(DEFINE) // NOLINT(bugprone-*, cert-*): each converts as PTX does

Operation *find_operation(const char *wanted) {
#define ENTRY(identifier, name, ...) {name, identifier},
    static const struct {
        const char *name;
        Operation *operation;
    } TABLE[] = {OPERATIONS(ENTRY)};
    for (size_t i = 0; i < sizeof TABLE / sizeof *TABLE; i++)
        if (*TABLE[i].name == *wanted && strcmp(TABLE[i].name, wanted) == 0)
            return TABLE[i].operation;
    return NULL;
}
