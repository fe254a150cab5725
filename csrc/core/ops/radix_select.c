#include "core/ops/radix_select.h"

#include <math.h>
#include <stdlib.h>

#include "core/number/round.h"

enum { TABLE_BITS = 18, LEAST_DIGIT_BITS = 4 };

Place place_of(const Quantiles *quantiles, int which, int64_t size) {
    double position = quantiles->fractions[which] * (double)(size - 1);
    Method method = quantiles->method;
    if (method == METHOD_LOWER || method == METHOD_HIGHER || method == METHOD_NEAREST)
        position = method == METHOD_LOWER    ? floor(position)
                   : method == METHOD_HIGHER ? ceil(position)
                                             : rint(position);
    double weight = position - floor(position);
    return (Place){{(int64_t)position, (int64_t)ceil(position)},
                   method == METHOD_MIDPOINT ? 0.5 : weight};
}

static uint64_t interpolate(uint64_t low, uint64_t high, double weight, DType from, DType to) {
    uint64_t bits = 0;
    if (low != high && !is_finite(low, from) && !is_finite(high, from))
        return nan_bits(to);
    if (low == high || !is_finite(low, from) || !is_finite(high, from)) {
        convert_element(is_finite(low, from) ? high : low, from, to, &bits);
        return bits;
    }
    Dyadic a, b, fall, share, part, value;
    dyadic_set(&a, element_term(low, from));
    dyadic_set(&b, element_term(high, from));
    dyadic_set(&share, double_term(weight));
    dyadic_subtract(&fall, &a, &b);
    dyadic_multiply(&part, &share, &fall);
    dyadic_subtract(&value, &a, &part);
    round_value(&value, to, false, &bits);
    return bits;
}

static void store(const Quantiles *quantiles, int which, int64_t output, uint64_t bits) {
    int size = dtype_size(quantiles->dtype);
    store_element(quantiles->results + (which * quantiles->outputs + output) * size, bits, size);
}

void write_quantile(const Quantiles *quantiles, int which, int64_t output, double weight,
                    const uint64_t keys[2]) {
    DType from = quantiles->input->dtype;
    store(quantiles, which, output,
          interpolate(element_from_key(keys[0], from), element_from_key(keys[1], from), weight,
                      from, quantiles->dtype));
}

Status write_no_quantiles(const Quantiles *quantiles, int64_t output) {
    if (!is_float(quantiles->dtype))
        return STATUS_EMPTY_SLICE;
    for (int which = 0; which < quantiles->count; which++)
        store(quantiles, which, output, nan_bits(quantiles->dtype));
    return STATUS_OK;
}

// The search for the target elements of some outputs, two for each quantile. Every array is indexed
// by output first.
typedef struct {
    const Quantiles *quantiles;
    Histogram histogram;
    int targets;
    uint64_t *keys; // each target's leading bits, as far as they are known
    int64_t *ranks; // each target's, among the elements with those leading bits
    uint64_t *slots;
    int64_t *sizes; // 0 for an output with no quantiles
} Search;

// Returns how many different keys there are, and fills `count` slots with them in rising order.
static int fill_slots(uint64_t *slots, int count, const uint64_t *keys, int key_count) {
    int found = 0;
    for (int i = 0; i < key_count; i++) {
        int64_t place = count_below(slots, found, keys[i]);
        if (place < found && slots[place] == keys[i])
            continue;
        memmove(slots + place + 1, slots + place, (found++ - place) * sizeof *slots);
        slots[place] = keys[i];
    }
    for (int i = found; i > 0 && i < count; i++)
        slots[i] = slots[i - 1];
    return found;
}

static int log2_within(int64_t value) {
    return __builtin_ctzll(power_of_two_within(value));
}

// Short outputs get short digits, since their bins would cost more than their elements.
static int most_digit_bits(const Quantiles *quantiles) {
    return (int)clamp(log2_within(quantiles->length) - 3, LEAST_DIGIT_BITS, TABLE_BITS);
}

static void plan_pass(Search *search, int known_bits) {
    int64_t outputs = search->histogram.outputs;
    int targets = search->targets, slots = 1;
    for (int64_t i = 0; i < outputs; i++)
        slots =
            (int)larger(slots, fill_slots(search->slots, 0, search->keys + i * targets, targets));
    for (int64_t i = 0; i < outputs; i++)
        fill_slots(search->slots + i * slots, slots, search->keys + i * targets, targets);
    int bits = (int)smaller(most_digit_bits(search->quantiles),
                            log2_within((1 << TABLE_BITS) / (outputs * slots)));
    bits = (int)smaller(bits, 8 * dtype_size(search->quantiles->input->dtype) - known_bits);
    search->histogram.binning =
        (Binning){BY_DIGIT, ((int64_t)slots << bits) + 1, search->slots, slots, known_bits, bits};
    memset(search->histogram.counts, 0, outputs * search->histogram.binning.bins * sizeof(int64_t));
}

static void place_targets(Search *search, int64_t output, int64_t size, int64_t nans) {
    const Quantiles *quantiles = search->quantiles;
    search->sizes[output] = has_quantiles(quantiles, size, nans) ? size : 0;
    for (int64_t which = 0; which < quantiles->count; which++)
        memcpy(search->ranks + output * search->targets + 2 * which,
               place_of(quantiles, (int)which, larger(size, 1)).ranks, 2 * sizeof(int64_t));
}

// Learns the next digit of each of an output's targets.
static void narrow(Search *search, int64_t output) {
    const Binning *binning = &search->histogram.binning;
    int64_t digits = 1LL << binning->digit_bits;
    uint64_t *counts = (uint64_t *)search->histogram.counts + output * binning->bins;
    for (uint64_t *slot = counts; slot < counts + binning->bins - 1; slot += digits)
        for (int64_t digit = 1; digit < digits; digit++)
            slot[digit] += slot[digit - 1];
    if (binning->known_bits == 0)
        place_targets(search, output, (int64_t)counts[digits - 1], (int64_t)counts[digits]);
    const uint64_t *slots = binning->keys + output * binning->key_count;
    for (int64_t i = output * search->targets; i < (output + 1) * search->targets; i++) {
        const uint64_t *totals =
            counts + count_below(slots, binning->key_count, search->keys[i]) * digits;
        uint64_t digit = count_below(totals, digits - 1, search->ranks[i] + 1);
        search->ranks[i] -= digit > 0 ? (int64_t)totals[digit - 1] : 0;
        search->keys[i] |= digit << (64 - binning->known_bits - binning->digit_bits);
    }
}

static Status write_found(const Search *search, int64_t output) {
    const Quantiles *quantiles = search->quantiles;
    if (search->sizes[output] == 0)
        return write_no_quantiles(quantiles, search->histogram.first + output);
    for (int which = 0; which < quantiles->count; which++)
        write_quantile(quantiles, which, search->histogram.first + output,
                       place_of(quantiles, which, search->sizes[output]).weight,
                       search->keys + output * search->targets + 2LL * which);
    return STATUS_OK;
}

static Status search_strip(Search *search, CountHistogram *count_histogram, void *back_end) {
    Histogram *histogram = &search->histogram;
    memset(search->keys, 0, histogram->outputs * search->targets * sizeof(uint64_t));
    Status status;
    int known = 0;
    do {
        plan_pass(search, known);
        status = count_histogram(histogram, back_end);
        for (int64_t i = 0; i < histogram->outputs; i++)
            narrow(search, i);
        known += histogram->binning.digit_bits;
    } while (known < 8 * dtype_size(histogram->input->dtype) && status == STATUS_OK);
    for (int64_t i = 0; i < histogram->outputs && status == STATUS_OK; i++)
        status = write_found(search, i);
    return status;
}

Status radix_select(const Quantiles *quantiles, CountHistogram *count_histogram, void *back_end) {
    int targets = 2 * quantiles->count;
    int bits = quantiles->has_costly_passes ? LEAST_DIGIT_BITS : most_digit_bits(quantiles);
    int64_t strip = clamp((1 << (TABLE_BITS - bits)) / targets, 1, larger(quantiles->outputs, 1));
    int64_t cells = strip * targets;
    int64_t *memory = malloc((3 * cells + 2 * strip + (1 << TABLE_BITS)) * sizeof(int64_t));
    if (!memory)
        return STATUS_NO_MEMORY;
    Search search = {
        quantiles,
        {quantiles->input, quantiles->reduced_axes, .counts = memory + 3 * cells + strip},
        targets,
        .keys = (uint64_t *)memory,
        .ranks = memory + cells,
        .slots = (uint64_t *)memory + 2 * cells,
        .sizes = memory + 3 * cells};
    Status status = STATUS_OK;
    for (int64_t first = 0; first < quantiles->outputs && status == STATUS_OK; first += strip) {
        search.histogram.first = first;
        search.histogram.outputs = smaller(strip, quantiles->outputs - first);
        status = search_strip(&search, count_histogram, back_end);
    }
    free(memory);
    return status;
}
