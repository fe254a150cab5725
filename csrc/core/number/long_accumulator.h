// A long (Kulisch) accumulator is a sum that never rounds: one fixed-point integer wide enough for
// MAX_ELEMENTS squares of any float64. Adding is integer addition, so the order of the terms cannot
// matter.
#pragma once

#include "core/number/dyadic.h"

enum {
    LONG_ACCUMULATOR_SCALE = -68,  // digit 0 weighs 2^(32 * -68), below the least square, 2^-2148
    LONG_ACCUMULATOR_DIGITS = 136, // up to 2^2176, above the largest total, 2^(2048 + 48)
};

// Digits are 32 bits apart and held in 64, so that carries can wait. All zeros is the sum 0.
typedef struct {
    int64_t digits[LONG_ACCUMULATOR_DIGITS];
    int uncarried; // terms since the last carry
} LongAccumulator;

void long_accumulator_carry(LongAccumulator *sum);

INLINE void long_accumulator_add(LongAccumulator *sum, Term term) {
    int place = (term.exponent >> 5) - LONG_ACCUMULATOR_SCALE;
    unsigned __int128 shifted = (unsigned __int128)term.magnitude << (term.exponent & 31);
    int64_t sign = term.negative ? -1 : 1;
    for (int i = 0; i < 3; i++)
        sum->digits[place + i] += sign * (uint32_t)(shifted >> (32 * i));
    if (++sum->uncarried == 1 << 20) // far from the 2^31 that a digit could take
        long_accumulator_carry(sum);
}

INLINE void long_accumulator_add_wide(LongAccumulator *sum, unsigned __int128 magnitude,
                                      int exponent, bool negative) {
    long_accumulator_add(sum, (Term){(uint64_t)magnitude, exponent, negative});
    long_accumulator_add(sum, (Term){(uint64_t)(magnitude >> 64), exponent + 64, negative});
}

void long_accumulator_merge(LongAccumulator *sum, const LongAccumulator *other);

void long_accumulator_read(const LongAccumulator *sum, Dyadic *value);
