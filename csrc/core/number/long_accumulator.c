#include "core/number/long_accumulator.h"

void long_accumulator_carry(LongAccumulator *sum) {
    for (int i = 0; i < LONG_ACCUMULATOR_DIGITS - 1; i++) {
        sum->digits[i + 1] += sum->digits[i] >> 32;
        sum->digits[i] &= UINT32_MAX;
    }
    sum->uncarried = 0;
}

void long_accumulator_merge(LongAccumulator *sum, const LongAccumulator *other) {
    for (int i = 0; i < LONG_ACCUMULATOR_DIGITS; i++)
        sum->digits[i] += other->digits[i];
    long_accumulator_carry(sum);
}

// Writes sign * digits as limbs. Returns false if that value is negative.
static bool carry_into_limbs(Dyadic *value, const int64_t *digits, int count, int64_t sign) {
    int64_t carry = 0;
    for (int i = 0; i < count; i++) {
        carry += sign * digits[i];
        value->limbs[i] = (uint32_t)carry;
        carry >>= 32;
    }
    value->limbs[count] = (uint32_t)carry;
    value->length = count + 1;
    return carry >= 0;
}

static bool are_eight_zeros(const int64_t *digits) {
    int64_t any = 0;
    for (int i = 0; i < 8; i++)
        any |= digits[i];
    return any == 0;
}

void long_accumulator_read(const LongAccumulator *sum, Dyadic *value) {
    int first = 0;
    int end = LONG_ACCUMULATOR_DIGITS;
    while (end >= 8 && are_eight_zeros(sum->digits + end - 8))
        end -= 8;
    while (first + 8 <= end && are_eight_zeros(sum->digits + first))
        first += 8;
    while (end > 0 && sum->digits[end - 1] == 0)
        end--;
    while (first < end && sum->digits[first] == 0)
        first++;
    value->scale = LONG_ACCUMULATOR_SCALE + first;
    value->negative = !carry_into_limbs(value, sum->digits + first, end - first, 1);
    if (value->negative)
        carry_into_limbs(value, sum->digits + first, end - first, -1);
    dyadic_trim(value);
}
