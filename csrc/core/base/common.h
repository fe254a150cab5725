// Small definitions that every layer uses.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are read as low bytes");
_Static_assert(sizeof(void *) == 8, "offsets and counts share one 64-bit range");

// Forced inlining is what turns a constant dtype argument into a specialised loop, and unrolling
// lets a small array of vectors live in registers. With sanitizers' checks in every copy, the
// kernels would take far too long to compile.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define INLINE static inline
#define UNROLLED_FOR for
#elif defined(__clang__)
// It optimizes a function before inlining it. Given a count, it would unroll loops of unknown
// length.
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED_FOR(...) _Pragma("clang loop unroll(full)") for (__VA_ARGS__)
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED_FOR(...) _Pragma("GCC unroll 32") for (__VA_ARGS__)
#endif

#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

INLINE int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

INLINE int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

INLINE int64_t clamp(int64_t value, int64_t lowest, int64_t highest) {
    return smaller(larger(value, lowest), highest);
}

INLINE int64_t divide_up(int64_t value, int64_t divisor) {
    return (value + divisor - 1) / divisor;
}

INLINE int64_t round_up(int64_t value, int64_t multiple) {
    return divide_up(value, multiple) * multiple;
}

// The greatest power of two that is at most `value`, or else 1.
INLINE int64_t power_of_two_within(int64_t value) {
    return 1LL << (63 - __builtin_clzll(larger(value, 1)));
}
