// The one rounding: from an exact value to an element, to nearest with ties to even. Integer
// comparisons decide every case, so the floating-point mode has no say. The result's type is
// native.
#pragma once

#include "core/base/status.h"
#include "core/number/dyadic.h"

// numerator / denominator, or its square root, as a float type. The denominator is positive.
uint64_t round_quotient(const Dyadic *numerator, const Dyadic *denominator, bool root, DType dtype);

// For an integer type the value must be an integer, and must fit unless `wrap` is set.
Status round_value(const Dyadic *value, DType dtype, bool wrap, uint64_t *bits);

// An element in another type. A float may become only a float.
Status convert_element(uint64_t source, DType from, DType to, uint64_t *bits);
