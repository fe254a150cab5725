#include "core/number/round.h"

#include <math.h>

// |x| is near the result times 2^(32 * dyadic_top(x)). x is not zero.
static double leading_fraction(const Dyadic *x) {
    double fraction = 0;
    for (int place = dyadic_top(x) - 3; place < dyadic_top(x); place++)
        fraction = (fraction + dyadic_limb(x, place)) * 0x1p-32;
    return fraction;
}

// The magnitude bits of a float within a few steps of the quotient or its root.
static uint64_t guess(const Dyadic *numerator, const Dyadic *denominator, bool root, DType dtype) {
    double fraction = leading_fraction(numerator) / leading_fraction(denominator);
    int exponent = 32 * (dyadic_top(numerator) - dyadic_top(denominator));
    Term term = double_term(root ? sqrt(fraction) : fraction);
    // Cut the 53 bits to the type's precision, and further where the result is denormal.
    int dropped = 52 - fraction_bits(dtype);
    int doublings =
        term.exponent + (root ? exponent / 2 : exponent) + dropped - unit_exponent(dtype);
    if (doublings < 0)
        return term.magnitude >> smaller(dropped - doublings, 63);
    if (doublings >= 1 << exponent_bits(dtype))
        return overflow_bits(dtype);
    uint64_t bits = ((uint64_t)doublings << fraction_bits(dtype)) + (term.magnitude >> dropped);
    return bits < overflow_bits(dtype) ? bits : overflow_bits(dtype);
}

// Whether the quotient or its root rounds to a magnitude above `bits`.
static bool rounds_above(uint64_t bits, const Dyadic *numerator, const Dyadic *denominator,
                         bool root, DType dtype) {
    Term below = element_term(bits, dtype);
    Dyadic midpoint, once, twice;
    dyadic_set(&midpoint, (Term){2 * below.magnitude + 1, below.exponent - 1, false});
    dyadic_multiply(&once, &midpoint, denominator);
    if (root)
        dyadic_multiply(&twice, &midpoint, &once);
    int order = dyadic_compare_magnitudes(numerator, root ? &twice : &once);
    return order > 0 || (order == 0 && (bits & 1));
}

uint64_t round_quotient(const Dyadic *numerator, const Dyadic *denominator, bool root,
                        DType dtype) {
    if (numerator->length == 0)
        return 0;
    uint64_t bits = guess(numerator, denominator, root, dtype);
    while (bits > 0 && !rounds_above(bits - 1, numerator, denominator, root, dtype))
        bits--;
    while (bits < overflow_bits(dtype) && rounds_above(bits, numerator, denominator, root, dtype))
        bits++;
    if (bits == overflow_bits(dtype))
        return infinity_bits(dtype, numerator->negative);
    return bits | (numerator->negative ? sign_bit(dtype) : 0);
}

Status round_value(const Dyadic *value, DType dtype, bool wrap, uint64_t *bits) {
    if (is_float(dtype)) {
        static const Dyadic one = {.length = 1, .limbs = {1}};
        *bits = round_quotient(value, &one, false, dtype);
        return STATUS_OK;
    }
    uint64_t magnitude = (uint64_t)dyadic_limb(value, 1) << 32 | dyadic_limb(value, 0);
    uint64_t limit = largest_integer(dtype);
    if (value->negative)
        limit = is_signed_integer(dtype) ? limit + 1 : 0;
    if (!wrap && (dyadic_top(value) > 2 || magnitude > limit))
        return STATUS_OVERFLOW;
    if (dtype == DTYPE_BOOL)
        *bits = value->length > 0;
    else
        *bits = (value->negative ? -magnitude : magnitude) & (2 * sign_bit(dtype) - 1);
    return STATUS_OK;
}

Status convert_element(uint64_t source, DType from, DType to, uint64_t *bits) {
    bool negative = is_negative(source, from);
    if (is_nan(source, from)) {
        *bits = nan_bits(to);
    } else if (from == to) {
        *bits = source;
    } else if (!is_finite(source, from)) {
        *bits = infinity_bits(to, negative);
    } else if (magnitude_bits(source, from) == 0) {
        *bits = negative ? sign_bit(to) : 0;
    } else {
        Dyadic value;
        dyadic_set(&value, element_term(source, from));
        return round_value(&value, to, false, bits);
    }
    return STATUS_OK;
}
