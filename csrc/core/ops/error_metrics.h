// Error metrics: how far elements are from those of a reference, or from their own casts. A back
// end collects exact totals, which no order or split of the elements can change, and every figure
// follows from those.
#pragma once

#include "core/figures.h"
#include "core/number/long_accumulator.h"
#include "core/ops/quantizer.h"

typedef enum {
    NONFINITE_MISMATCHES, // for a cast: finite elements that become infinite or NaN
    OVERFLOWED,
    FLUSHED,
    SUBNORMAL,
    ERROR_COUNT_KINDS,
} ErrorCount;

// Of pairs (a, b) of an actual element and its reference. All zeros are the totals of none.
typedef struct {
    LongAccumulator actual_squares, products, reference_squares;
    int64_t counts[ERROR_COUNT_KINDS];
    // A cast has none of these. A gap is |a - b|, rounded once to a double.
    bool has_gap;
    double max_abs, max_ulp;
    int64_t worst_index;
} ErrorTotals;

typedef struct {
    const Input *reference;
    const Input *actual;        // or else:
    const Quantizer *quantizer; // which makes the actual elements of the reference's
    uint64_t reduced_axes;
    // Where the outputs go. Each may be NULL.
    Differences *differences;
    CastFindings *losses;
    ErrorTotals *states, *pool; // to add to: one for each output, and one for all
} Measurement;

// The steps that max_ulp counts: those of a float type, or for an integer type always 1.
INLINE Grid steps_of(DType dtype) {
    return is_float(dtype) ? (Grid){fraction_bits(dtype), unit_exponent(dtype)} : (Grid){1023, 0};
}

// The greater gap wins, and of equal ones the earlier.
INLINE bool is_worse(const ErrorTotals *totals, double gap, int64_t index) {
    return !totals->has_gap || gap > totals->max_abs ||
           (gap == totals->max_abs && index < totals->worst_index);
}

void merge_error_totals(ErrorTotals *totals, const ErrorTotals *other);

// Takes the totals of all of an output's elements. Only one thread at a time may add to a state.
void deliver_errors(const Measurement *measurement, int64_t output, const ErrorTotals *totals);
