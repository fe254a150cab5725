#include "core/ops/arange.h"

#include "core/number/round.h"

// base + times * term.
static void add_multiple(Dyadic *result, const Dyadic *base, int64_t times, Term term) {
    Dyadic minus_times, factor, product;
    dyadic_set(&minus_times, integer_term(-times));
    dyadic_set(&factor, term);
    dyadic_multiply(&product, &minus_times, &factor);
    dyadic_subtract(result, base, &product);
}

static void value_at(Dyadic *value, const Arange *range, int64_t index) {
    Dyadic start;
    dyadic_set(&start, range->start);
    add_multiple(value, &start, index, range->step);
}

// Within 512 of this even number, the float16 values are the integers, and their bits count up.
enum { PIVOT = 1536, PIVOT_BITS = 0x6600 };

static int interval_at_index(const Arange *range, int64_t index) {
    Dyadic value, numerator, scale;
    value_at(&value, range, index);
    add_multiple(&numerator, &value, range->zero_point + PIVOT, double_term(range->scale));
    dyadic_set(&scale, double_term(range->scale));
    int16_t bits = (int16_t)round_quotient(&numerator, &scale, false, DTYPE_FLOAT16);
    return interval_of(bits - PIVOT_BITS, range->dtype);
}

bool arange_element(const Arange *range, int64_t index, uint64_t *bits) {
    if (range->scale > 0) {
        int interval = interval_at_index(range, index);
        *bits = element_in(interval, range->dtype);
        return interval > 0 && interval < TOP_INTERVAL;
    }
    Dyadic value;
    value_at(&value, range, index);
    return round_value(&value, range->dtype, false, bits) == STATUS_OK &&
           is_finite(*bits, range->dtype);
}

static int interval_at_key(const void *range, int64_t key) {
    return interval_at_index(range, key < 0 ? -key : key);
}

void arange_thresholds(const Arange *range, ThresholdTable *table) {
    int64_t last = range->step.negative ? 1 - range->length : range->length - 1;
    build_threshold_table(table, interval_at_key, range, smaller(last, 0), larger(last, 0));
}
