// A strip's records, from clearing them to reading them on the host. shaders/pairs.h has their
// form.
#include "core/base/counters.h"
#include "gpu/errors/job.h"
#include "gpu/job.h"

enum {
    PART_TEAMS = 1024, // threads that add to one record, so that none waits long for its atomics
    FOLD_FAN_IN = 64,
};

// Sum k is of the products of these sides.
enum { PRODUCTS = 1 };
static const int FACTORS[3][2] = {{ACTUAL, ACTUAL}, {ACTUAL, REFERENCE}, {REFERENCE, REFERENCE}};

// In units of a type's least positive value, any element is below 2^bits.

static int unit_of(DType dtype) {
    return is_float(dtype) ? unit_exponent(dtype) : 0;
}

static int bits_of(DType dtype) {
    return is_float(dtype) ? top_exponent(dtype) + 1 - unit_exponent(dtype) : 8 * dtype_size(dtype);
}

int64_t lay_out_records(ErrorJob *job) {
    job->sum_words[0] = PAIR_SUMS_WORD;
    for (int k = 0; k < 3; k++) {
        int bits = bits_of(job->dtypes[FACTORS[k][0]]) + bits_of(job->dtypes[FACTORS[k][1]]);
        int64_t digits = divide_up(bits + __builtin_ctzll(MAX_ELEMENTS) + 1, DIGIT_BITS);
        job->sum_words[k + 1] = job->sum_words[k] + (job->vecdot && k != PRODUCTS ? 0 : digits);
    }
    return (job->sum_words[3] + MAXIMA_WORDS) * (int64_t)sizeof(Word);
}

static Strip plan_strip(const ErrorJob *job, int64_t first, int64_t outputs) {
    const Quantizer *quantizer = job->measurement->quantizer;
    int64_t teams =
        power_of_two_within(smaller(job->device->limits.threads / outputs, job->length / 16));
    Strip strip = {first, outputs, larger(teams, block_lanes(quantizer)),
                   divide_up(teams, PART_TEAMS)};
    strip.maxima_word = outputs * strip.parts * job->sum_words[3];
    strip.words = strip.maxima_word + (has_maxima(job) ? outputs * teams * MAXIMA_WORDS : 0);
    return strip;
}

static Region first_words(const ErrorJob *job, int64_t words) {
    return (Region){job->device->records.handle, 0, words * (int64_t)sizeof(Word)};
}

bool begin_strip(ErrorJob *job, Fault *fault) {
    job->strip = plan_strip(job, job->first_output, box_extent(job, true));
    if (!begin_task(job->device, 0, 0, fault))
        return false;
    clear_region(job->device, first_words(job, job->strip.words));
    return true;
}

static uint64_t pair_at(const Word *words, ptrdiff_t index) {
    return load_element((const char *)(words + 2 * index), sizeof(Pair));
}

static double gap_of(uint64_t key) {
    uint64_t implicit = 1ULL << 52;
    return key ? ldexp((double)(key % implicit + implicit), (int)(key >> 52) - GAP_BIAS - 52) : 0;
}

// Adds sum k of an output's records.
static void add_sum(LongAccumulator *sum, int k, const ErrorJob *job, const Word *record,
                    int64_t parts) {
    int unit = unit_of(job->dtypes[FACTORS[k][0]]) + unit_of(job->dtypes[FACTORS[k][1]]);
    for (int64_t part = 0; part < parts; part++, record += job->sum_words[3])
        add_digits(sum, (Record){record, 1}, (int)job->sum_words[k], (int)job->sum_words[k + 1],
                   unit);
}

static int64_t count_in(int kind, const ErrorJob *job, const Word *record, int64_t parts) {
    int64_t count = 0;
    for (int64_t part = 0; part < parts; part++, record += job->sum_words[3])
        count += (int64_t)pair_at(record, kind);
    return count;
}

static Status receive_dot(const ErrorJob *job, int64_t output, const Word *record, int64_t parts) {
    DotTotal total = {.specials = (count_in(POSINF_PRODUCTS, job, record, parts) ? HAS_POSINF : 0) |
                                  (count_in(NEGINF_PRODUCTS, job, record, parts) ? HAS_NEGINF : 0)};
    add_sum(&total.sum, PRODUCTS, job, record, parts);
    return write_dot(job->vecdot, output, &total);
}

static void receive_errors(const ErrorJob *job, int64_t output, const Word *record, int64_t parts,
                           const Word *maxima) {
    ErrorTotals totals = {0};
    LongAccumulator *sums[] = {&totals.actual_squares, &totals.products, &totals.reference_squares};
    for (int k = 0; k < 3; k++)
        add_sum(sums[k], k, job, record, parts);
    for (int kind = 0; kind < ERROR_COUNT_KINDS; kind++)
        totals.counts[kind] = count_in(kind, job, record, parts);
    if (maxima && pair_at(maxima, 0) != 0) {
        totals.has_gap = true;
        totals.worst_index = (int64_t)~pair_at(maxima, 0);
        totals.max_abs = gap_of(pair_at(maxima, 1));
        totals.max_ulp = gap_of(pair_at(maxima, 2));
    }
    deliver_errors(job->measurement, output, &totals);
}

static bool receive_totals(const Delivery *delivery, Fault *fault) {
    const ErrorJob *job = delivery->context;
    Strip strip = plan_strip(job, delivery->first, delivery->count);
    const Word *record = (const Word *)delivery->data, *maxima = record + strip.maxima_word;
    for (int64_t i = 0; i < strip.outputs; i++, record += strip.parts * job->sum_words[3]) {
        int64_t visited = count_in(PAIR_COUNT_KINDS, job, record, strip.parts);
        count_event(COUNTER_SHADER_ELEMENTS, visited);
        if (visited != job->length)
            return fail_as_cut_short(fault);
        if (!job->vecdot)
            receive_errors(job, strip.first + i, record, strip.parts,
                           has_maxima(job) ? maxima + i * MAXIMA_WORDS : NULL);
        else if (!stop(fault, receive_dot(job, strip.first + i, record, strip.parts)))
            return false;
    }
    return true;
}

bool end_strip(const ErrorJob *job, Fault *fault) {
    Device *device = job->device;
    const Strip *strip = &job->strip;
    int64_t teams = has_maxima(job) ? strip->teams : 0;
    Region totals =
        first_words(job, strip->maxima_word + (teams > 0 ? strip->outputs * MAXIMA_WORDS : 0));
    if (!begin_task(device, totals.bytes, 0, fault))
        return false;
    for (; teams > 1; teams = divide_up(teams, FOLD_FAN_IN)) {
        Fold fold = {strip->maxima_word, strip->outputs * teams,
                     strip->outputs * divide_up(teams, FOLD_FAN_IN)};
        Dispatch work = {plain_variant(SHADER_MAXIMA), &fold, sizeof fold,
                         .records = first_words(job, strip->words),
                         .groups = {groups_for(fold.left), 1}};
        if (!dispatch(device, &work, fault))
            return false;
    }
    Region staged = stage(device, totals.bytes);
    copy_region(device, staged, totals);
    count_event(COUNTER_BYTES_FROM_DEVICE, totals.bytes);
    expect(device, (Delivery){receive_totals, job, staged.data, strip->first, strip->outputs});
    return true;
}
