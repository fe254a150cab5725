// The exact elements of an Arange (core/types.h). No back end is given more than MAX_ELEMENTS.
#pragma once

#include "core/number/dyadic.h"
#include "core/number/threshold_table.h"

// False if the element is outside the type. If both ends are inside, so is all between.
bool arange_element(const Arange *range, int64_t index, uint64_t *bits);

// Of a quantized range that has elements. The key is the index, negated if the range descends.
void arange_thresholds(const Arange *range, ThresholdTable *table);

// The same value, with the magnitude's top bit set unless it is 0.
INLINE Term normalized_term(Term term) {
    int zeros = term.magnitude ? __builtin_clzll(term.magnitude) : 0;
    return (Term){term.magnitude << zeros, term.exponent - zeros, term.negative};
}

// An integer, modulo 2^64.
INLINE uint64_t wrapped_term(Term term) {
    return term.negative ? -term.magnitude : term.magnitude;
}
