#include "core/ops/error_metrics.h"

// As in long_accumulator_add(), carries wait.
static void add_sum(LongAccumulator *sum, const LongAccumulator *other) {
    for (int i = 0; i < LONG_ACCUMULATOR_DIGITS; i++)
        sum->digits[i] += other->digits[i];
    sum->uncarried += other->uncarried + 1;
    if (sum->uncarried >= 1 << 20)
        long_accumulator_carry(sum);
}

void merge_error_totals(ErrorTotals *totals, const ErrorTotals *other) {
    add_sum(&totals->actual_squares, &other->actual_squares);
    add_sum(&totals->products, &other->products);
    add_sum(&totals->reference_squares, &other->reference_squares);
    for (int i = 0; i < ERROR_COUNT_KINDS; i++)
        totals->counts[i] += other->counts[i];
    totals->max_ulp = fmax(totals->max_ulp, other->max_ulp);
    if (other->has_gap && is_worse(totals, other->max_abs, other->worst_index)) {
        totals->has_gap = true;
        totals->max_abs = other->max_abs;
        totals->worst_index = other->worst_index;
    }
}

// fraction * 4^exponent: a double with no limit on its range, and an easy square root.
typedef struct {
    double fraction;
    int exponent;
} Unbounded;

// To nearest, ties to even. Three limbs have 65 bits or more, so the last can stand for the rest.
static Unbounded rounded(const LongAccumulator *sum) {
    Dyadic value;
    long_accumulator_read(sum, &value);
    int first = dyadic_top(&value) - 3;
    unsigned __int128 leading = value.length > 3;
    for (int i = 0; i < 3; i++)
        leading |= (unsigned __int128)dyadic_limb(&value, first + i) << 32 * i;
    return (Unbounded){value.negative ? -(double)leading : (double)leading, 16 * first};
}

// The sum of (a - b)^2.
static Unbounded noise_of(const ErrorTotals *totals) {
    LongAccumulator sum;
    for (int i = 0; i < LONG_ACCUMULATOR_DIGITS; i++)
        sum.digits[i] = totals->actual_squares.digits[i] - 2 * totals->products.digits[i] +
                        totals->reference_squares.digits[i];
    return rounded(&sum);
}

// The ratio is taken in parts only where a double cannot hold it.
static double decibels(Unbounded signal, Unbounded noise) {
    if (noise.fraction == 0)
        return INFINITY;
    int exponent = 2 * (signal.exponent - noise.exponent), held = (int)clamp(exponent, -960, 960);
    return 10 *
           (log10(ldexp(signal.fraction / noise.fraction, held)) + (exponent - held) * log10(2));
}

static double cosine_of(const ErrorTotals *totals, Unbounded signal) {
    Unbounded actual = rounded(&totals->actual_squares), products = rounded(&totals->products);
    if (products.fraction == 0)
        return 0;
    double cosine = ldexp(products.fraction / sqrt(actual.fraction * signal.fraction),
                          2 * products.exponent - actual.exponent - signal.exponent);
    return fmax(fmin(cosine, 1), -1);
}

static Differences differences_of(const ErrorTotals *totals) {
    Unbounded signal = rounded(&totals->reference_squares), noise = noise_of(totals);
    bool same = noise.fraction == 0;
    return (Differences){
        totals->max_abs,
        totals->max_ulp,
        same ? 0 : ldexp(sqrt(noise.fraction / signal.fraction), noise.exponent - signal.exponent),
        decibels(signal, noise),
        same ? 1 : cosine_of(totals, signal),
        totals->has_gap ? totals->worst_index : -1,
        totals->counts[NONFINITE_MISMATCHES]};
}

static CastFindings losses_of(const ErrorTotals *totals) {
    const int64_t *counts = totals->counts;
    return (CastFindings){counts[NONFINITE_MISMATCHES] > 0
                              ? -INFINITY
                              : decibels(rounded(&totals->reference_squares), noise_of(totals)),
                          counts[OVERFLOWED], counts[FLUSHED], counts[SUBNORMAL]};
}

void deliver_errors(const Measurement *measurement, int64_t output, const ErrorTotals *totals) {
    if (measurement->differences)
        measurement->differences[output] = differences_of(totals);
    if (measurement->losses)
        measurement->losses[output] = losses_of(totals);
    if (measurement->states)
        merge_error_totals(&measurement->states[output], totals);
    if (measurement->pool)
        merge_error_totals(measurement->pool, totals);
}
