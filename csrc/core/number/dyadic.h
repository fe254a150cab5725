// Exact arithmetic on numbers of the form integer * 2^exponent.
#pragma once

#include "core/number/dtype.h"

// A product of two limb-aligned operands may take the sum of their lengths. The longest is the
// square of a float64 sum, which lies between 2^-1074 and 2^1072 and so has 68 limbs.
enum { DYADIC_LIMBS = 140 };

// The value is the sum of limbs[i] * 2^(32 * (scale + i)). Neither end limb is 0.
typedef struct {
    bool negative;
    int scale;
    int length; // 0 for zero
    uint32_t limbs[DYADIC_LIMBS];
} Dyadic;

INLINE Term integer_term(int64_t value) {
    return (Term){magnitude_bits(value, DTYPE_INT64), 0, value < 0};
}

// The element must be finite.
INLINE Term element_term(uint64_t bits, DType dtype) {
    Term term = {magnitude_bits(bits, dtype), 0, is_negative(bits, dtype)};
    if (is_float(dtype)) {
        // Denormals share the first normal binade's unit; each later binade doubles it.
        uint64_t doublings = larger((int64_t)(term.magnitude >> fraction_bits(dtype)) - 1, 0);
        term.magnitude -= doublings << fraction_bits(dtype);
        term.exponent = unit_exponent(dtype) + (int)doublings;
    }
    return term;
}

INLINE Term double_term(double value) {
    return element_term(double_bits(value), DTYPE_FLOAT64);
}

void dyadic_set(Dyadic *x, Term term);

// Restores the invariant after the limbs were written directly.
void dyadic_trim(Dyadic *x);

// The result may not be one of the operands.
void dyadic_multiply(Dyadic *product, const Dyadic *a, const Dyadic *b);
void dyadic_subtract(Dyadic *difference, const Dyadic *a, const Dyadic *b);

// The sign of |a| - |b|.
int dyadic_compare_magnitudes(const Dyadic *a, const Dyadic *b);

// The limb of weight 2^(32 * place).
INLINE uint32_t dyadic_limb(const Dyadic *x, int place) {
    int i = place - x->scale;
    return i >= 0 && i < x->length ? x->limbs[i] : 0;
}

// |x| < 2^(32 * dyadic_top(x)).
INLINE int dyadic_top(const Dyadic *x) {
    return x->scale + x->length;
}
