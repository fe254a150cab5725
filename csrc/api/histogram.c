// Histograms between given edges, and the quantiles that are built on histograms.
#include <math.h>

#include "api/api.h"
#include "core/number/codes.h"

double element_value(uint64_t bits, DType dtype) {
    Term term = element_term(bits, dtype);
    double size = is_finite(bits, dtype) ? ldexp((double)term.magnitude, term.exponent)
                  : is_nan(bits, dtype)  ? NAN
                                         : INFINITY;
    return term.negative ? -size : size;
}

Binning pattern_binning(DType dtype) {
    int bits = 8 * dtype_size(dtype);
    return (Binning){BY_DIGIT, (1 << bits) + 1, .key_count = 1, .digit_bits = bits};
}

bool run_histogram(const Histogram *histogram, Fault *fault) {
    DeviceId device = histogram->input->device;
    return backend_of(device)->histogram(index_of(device), histogram, fault) &&
           check_pager(histogram->input, fault);
}

bool ts_check_bin_count(int64_t bins, Fault *fault) {
    int most = MAX_HISTOGRAM_BINS - 2; // one more bin lies on either side
    return (bins >= 1 && bins <= most) ||
           BAD_VALUE("bins must give 1 to %d bins, not %lld", most, (long long)bins);
}

// Close values have an exact difference. False if either is NaN.
static bool is_at_most(Edge a, Edge b) {
    return (a.value == b.value ? 0 : a.value - b.value) <= b.remainder - a.remainder;
}

bool check_edges(const Edges *edges, Fault *fault) {
    if (!ts_check_bin_count(edges->bins, fault))
        return false;
    for (int64_t i = 0; i < edges->bins; i++)
        if (!is_at_most(edges->values[i], edges->values[i + 1]))
            return BAD_VALUE("the edges in bins must rise, and none may be NaN");
    return true;
}

void count_value(const Edges *edges, double value, int64_t times, int64_t *bin, int64_t *counts) {
    Edge at = {value};
    while (*bin < edges->bins - 1 && is_at_most(edges->values[*bin + 1], at))
        ++*bin;
    if (is_at_most(edges->values[0], at) && is_at_most(at, edges->values[edges->bins]))
        counts[*bin] += times;
}

// For types of 8 or 16 bits: counts each bit pattern, and then sorts the patterns into the bins.
static bool count_patterns(const Input *input, const Edges *edges, int64_t *counts, Fault *fault) {
    Binning binning = pattern_binning(input->dtype);
    AUTO_FREE int64_t *table = allocate_zeros(binning.bins, sizeof(int64_t), fault);
    if (!table || !run_histogram(&(Histogram){input, ALL_AXES, 0, 1, binning, table}, fault))
        return false;
    for (int64_t i = 0, bin = 0; i < binning.bins - 1; i++)
        if (table[i] > 0 && is_finite(pattern_at(i, input->dtype), input->dtype))
            count_value(edges, element_value(pattern_at(i, input->dtype), input->dtype), table[i],
                        &bin, counts);
    return true;
}

// The least element of 32 or 64 bits that is at an edge or, if `strictly`, above it. False if the
// type has none.
static bool least_element_from(Edge edge, bool strictly, DType dtype, uint64_t *bits) {
    if (is_float(dtype)) {
        bool single = dtype == DTYPE_FLOAT32;
        double near = single ? (float)edge.value : (double)edge.value;
        if (strictly ? is_at_most((Edge){near}, edge) : !is_at_most(edge, (Edge){near}))
            near = single ? nextafterf((float)near, INFINITY) : nextafter(near, INFINITY);
        near = near == 0 ? -0.0 : near;
        *bits = single ? load_element((const char *)&(float){(float)near}, 4) : double_bits(near);
        return true;
    }
    __int128 highest = largest_integer(dtype), lowest = is_signed_integer(dtype) ? -highest - 1 : 0;
    // In two halves, since on Windows the runtime's helpers for long double cannot be trusted.
    LongDouble value = edge.value < -0x1p65 ? -0x1p65 : edge.value > 0x1p65 ? 0x1p65 : edge.value;
    int64_t high = (int64_t)(value * 0x1p-32);
    LongDouble rest = value - (LongDouble)high * 0x1p32;
    int64_t low = (int64_t)rest;
    low += strictly ? rest >= (LongDouble)low : rest > (LongDouble)low;
    low += value == edge.value ? (int64_t)edge.remainder : 0;
    __int128 least = (__int128)high * (1LL << 32) + low;
    *bits = (uint64_t)(least < lowest ? lowest : least);
    return least <= highest;
}

// For wider types: turns each edge into a sort key, and counts between those.
static bool count_between(const Input *input, const Edges *edges, int64_t *counts, Fault *fault) {
    int64_t bins = edges->bins;
    AUTO_FREE uint64_t *keys = allocate_zeros(2 * bins + 3, sizeof(int64_t), fault);
    if (!keys)
        return false;
    int64_t *table = (int64_t *)keys + bins + 1; // with one more bin on either side
    int key_count = 0;
    for (uint64_t bits;
         key_count <= bins &&
         least_element_from(edges->values[key_count], key_count == bins, input->dtype, &bits);
         key_count++)
        keys[key_count] = key_of(bits, input->dtype);
    Binning binning = {BY_BOUNDS, key_count + 1, keys, key_count};
    if (!run_histogram(&(Histogram){input, ALL_AXES, 0, 1, binning, table}, fault))
        return false;
    memcpy(counts, table + 1, bins * sizeof(int64_t));
    if (edges->span_all && !is_float(input->dtype)) { // a float64 edge may just miss an int64
        counts[0] += table[0];
        counts[bins - 1] += table[bins + 1];
    }
    return true;
}

bool ts_histogram(const Input *input, const Edges *edges, int64_t *counts, Fault *fault) {
    ENTER_SCOPE(!input->pager);
    if (!ts_check_input(input, fault) || !check_edges(edges, fault))
        return false;
    memset(counts, 0, edges->bins * sizeof(int64_t));
    return (dtype_size(input->dtype) <= 2 ? count_patterns : count_between)(input, edges, counts,
                                                                            fault);
}

bool check_fractions(Fractions fractions, Fault *fault) {
    for (int64_t i = 0; i < fractions.count; i++)
        if (!(fractions.values[i] >= 0 && fractions.values[i] <= 1))
            return BAD_VALUE("q must lie between 0 and 1, not at %.16g", fractions.values[i]);
    return true;
}

static Status count_for_select(const Histogram *histogram, void *fault) {
    return run_histogram(histogram, fault) ? STATUS_OK : ((Fault *)fault)->status;
}

// The words of a SelectPass.
typedef struct {
    uint64_t first, outputs, key_count, known_bits, digit_bits;
    uint64_t keys[];
} PassWords;

enum { HEADER_WORDS = sizeof(PassWords) / sizeof(uint64_t) };

static Status count_in_parts(const Histogram *histogram, void *context) {
    const Binning *binning = &histogram->binning;
    int64_t keys = histogram->outputs * binning->key_count;
    AUTO_FREE PassWords *words = malloc(sizeof(PassWords) + keys * sizeof(uint64_t));
    if (!words)
        return STATUS_NO_MEMORY;
    *words = (PassWords){histogram->first, histogram->outputs, binning->key_count,
                         binning->known_bits, binning->digit_bits};
    memcpy(words->keys, binning->keys, keys * sizeof(uint64_t));
    SelectPass pass = {&words->first, HEADER_WORDS + keys, histogram->outputs * binning->bins};
    Parts *parts = context;
    return parts->count(parts, &pass, histogram->counts) ? STATUS_OK : STATUS_INTERRUPTED;
}

static bool suits_part(const SelectPass *pass, uint64_t outputs, uint64_t element_bits) {
    const PassWords *words = (const PassWords *)pass->words;
    if (pass->word_count < HEADER_WORDS || pass->bins > MAX_HISTOGRAM_BINS ||
        (words->outputs | words->key_count) > MAX_HISTOGRAM_BINS || words->digit_bits > 20)
        return false;
    uint64_t keys = words->outputs * words->key_count;
    return keys > 0 && words->first < outputs && words->outputs <= outputs - words->first &&
           words->digit_bits > 0 && words->known_bits < element_bits &&
           words->known_bits + words->digit_bits <= element_bits &&
           (uint64_t)pass->word_count == HEADER_WORDS + keys &&
           (uint64_t)pass->bins == (keys << words->digit_bits) + words->outputs;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the histogram adds to it
bool ts_count_pass(const Input *part, uint64_t reduced_axes, const SelectPass *pass,
                   int64_t *counts, Fault *fault) {
    ENTER_SCOPE(!part->pager);
    if (!ts_check_input(part, fault))
        return false;
    if (!suits_part(pass, extent_of(part, ~reduced_axes), 8ULL * dtype_size(part->dtype)))
        return BAD_VALUE("the pass does not suit the shape and type of this part");
    const PassWords *words = (const PassWords *)pass->words;
    int64_t outputs = (int64_t)words->outputs;
    Binning binning = {BY_DIGIT,
                       pass->bins / outputs,
                       words->keys,
                       (int)words->key_count,
                       (int)words->known_bits,
                       (int)words->digit_bits};
    return run_histogram(
        &(Histogram){part, reduced_axes, (int64_t)words->first, outputs, binning, counts}, fault);
}

static bool run_quantiles(const Quantiles *quantiles, Parts *parts, Fault *fault) {
    const Backend *backend = backend_of(quantiles->input->device);
    if (parts)
        return stop(fault, radix_select(quantiles, count_in_parts, parts));
    if (backend->quantiles)
        return backend->quantiles(quantiles, fault) && check_pager(quantiles->input, fault);
    return stop(fault, radix_select(quantiles, count_for_select, fault));
}

// Back ends write no coded type. An output with no quantile is NaN, which the type may not have.
static bool pick_codes(Quantiles quantiles, Parts *parts, Fault *fault) {
    DType dtype = quantiles.dtype;
    uint8_t *codes = (uint8_t *)quantiles.results;
    int64_t count = quantiles.count * quantiles.outputs;
    quantiles.dtype = widened_dtype(dtype);
    AUTO_FREE char *wide = quantiles.results = allocate_zeros(count, sizeof(uint16_t), fault);
    return wide && run_quantiles(&quantiles, parts, fault) &&
           (encode_elements(codes, wide, count, dtype) || stop(fault, STATUS_EMPTY_SLICE));
}

bool ts_quantiles(const Input *input, Parts *parts, uint64_t reduced_axes, Fractions fractions,
                  const char *method, Skip skip, const Output *output, Fault *fault) {
    static const char *const METHODS[] = {"linear", "lower", "higher", "nearest", "midpoint"};
    ENTER_SCOPE(!input->pager);
    int chosen;
    if (!ts_check_input(input, fault) || !check_fractions(fractions, fault) ||
        !find_choice("method", method, METHODS, LENGTH(METHODS), &chosen, fault))
        return false;
    bool only_picks = chosen != METHOD_LINEAR && chosen != METHOD_MIDPOINT;
    if (!(only_picks && output->dtype == given_dtype(input)) &&
        !ts_check_result("a quantile", STAT_MEAN, given_dtype(input), output->dtype, fault))
        return false;
    int64_t outputs = extent_of(input, ~reduced_axes);
    for (int64_t first = 0; first < fractions.count && outputs > 0; first += MAX_QUANTILES) {
        Quantiles some = {input,
                          reduced_axes,
                          (int)smaller(fractions.count - first, MAX_QUANTILES),
                          fractions.values + first,
                          chosen,
                          skip != SKIP_NOTHING,
                          outputs,
                          extent_of(input, reduced_axes),
                          output->dtype,
                          output->data + first * outputs * dtype_size(output->dtype),
                          .has_costly_passes = parts};
        if (!(is_coded(some.dtype) ? pick_codes(some, parts, fault)
                                   : run_quantiles(&some, parts, fault)))
            return false;
    }
    return true;
}
