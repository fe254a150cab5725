#include "vulkan/stats.h"

#include "core/counters.h"
#include "core/gather.h"
#include "stats_layout.h"

// 16 MiB a dispatch: within the 128 MiB binding and the 65,535 groups that every device allows,
// and far too short for a watchdog to notice.
enum { CHUNK_GROUPS = 256, CHUNK_ELEMENTS = CHUNK_GROUPS * GROUP_ELEMENTS };

static const uint32_t CODE[] =
#include "stats.comp.inc"
    ;

const Shader STATS_SHADER = {CODE, sizeof CODE, CHUNK_ELEMENTS * sizeof(float),
                             sizeof(int32_t) * CHUNK_GROUPS * RECORD_WORDS};

static void add_digits(FixedSum *sum, const int32_t *digits, int count, int unit) {
    for (int i = 0; i < count; i++) {
        Term term = integer_term(digits[i]);
        term.exponent = unit + DIGIT_BITS * i;
        fixed_sum_add(sum, term);
    }
}

static uint64_t bits_from_key(int32_t key) {
    return (uint32_t)(key < 0 ? key ^ INT32_MAX : key);
}

// A record with no finite element has NaNs for extrema, which sort outside all numbers.
static void add_record(Tally *tally, Sums *sums, const int32_t *record) {
    tally->size += record[RECORD_SIZE];
    tally->nan_count += record[RECORD_NAN_COUNT];
    tally->posinf_count += record[RECORD_POSINF_COUNT];
    tally->neginf_count += record[RECORD_NEGINF_COUNT];
    tally->nonzero_count += record[RECORD_NONZERO_COUNT];
    uint64_t least = bits_from_key(record[RECORD_LEAST_KEY]);
    uint64_t greatest = bits_from_key(record[RECORD_GREATEST_KEY]);
    if (sorts_below(least, tally->least, DTYPE_FLOAT32))
        tally->least = least;
    if (sorts_below(tally->greatest, greatest, DTYPE_FLOAT32))
        tally->greatest = greatest;
    add_digits(&sums->values, record + RECORD_SUM, SUM_DIGITS, record[RECORD_UNIT]);
    add_digits(&sums->squares, record + RECORD_SQUARES, SQUARE_DIGITS, 2 * record[RECORD_UNIT]);
    count_event(COUNTER_SHADER_REPASSES, record[RECORD_REPASSES]);
}

static int64_t chunk_length(const Plan *plan, int64_t chunk) {
    return smaller(plan->reduced.size - chunk * CHUNK_ELEMENTS, CHUNK_ELEMENTS);
}

static bool send_chunk(const Device *device, const Plan *plan, int64_t chunk, Fault *fault) {
    const Slot *slot = &device->slots[chunk % SLOT_COUNT];
    int64_t length = chunk_length(plan, chunk);
    float *staged = slot->input.data;
    gather_elements(plan, &plan->reduced, &plan->origin, chunk * CHUNK_ELEMENTS, length,
                    (char *)staged);
    memset(staged + length, 0, (round_up(length, 4) - length) * sizeof(float));
    return submit_slot(device, slot, length, divide_up(length, GROUP_ELEMENTS), fault);
}

static bool receive_chunk(const Device *device, const Plan *plan, int64_t chunk, Tally *tally,
                          Sums *sums, Fault *fault) {
    const Slot *slot = &device->slots[chunk % SLOT_COUNT];
    if (!await_slot(device, slot, fault))
        return false;
    int64_t groups = divide_up(chunk_length(plan, chunk), GROUP_ELEMENTS);
    for (int64_t group = 0; group < groups; group++) {
        int32_t *record = (int32_t *)slot->output.data + group * RECORD_WORDS;
        // Some drivers cut a shader short without an error. Its sums must not become a result.
        int64_t expected =
            smaller(chunk_length(plan, chunk) - group * GROUP_ELEMENTS, GROUP_ELEMENTS);
        if (record[RECORD_SIZE] != expected || record[RECORD_UNIT] < HIGHEST_UNIT - 31 ||
            record[RECORD_UNIT] > HIGHEST_UNIT)
            return fail(fault, "the Vulkan driver did not run the whole shader; update the driver, "
                               "or use device=\"cpu\"");
        add_record(tally, sums, record);
        record[RECORD_SIZE] = 0; // so that it cannot pass for a later dispatch's
    }
    count_event(COUNTER_SHADER_ELEMENTS, chunk_length(plan, chunk));
    return true;
}

bool total_on_device(const Device *device, const Plan *plan, Tally *tally, Sums *sums,
                     Fault *fault) {
    *tally = (Tally){.least = bits_from_key(INT32_MAX), .greatest = bits_from_key(INT32_MIN)};
    *sums = (Sums){0};
    int64_t chunks = divide_up(plan->reduced.size, CHUNK_ELEMENTS);
    for (int64_t chunk = 0; chunk <= chunks; chunk++) {
        if (chunk < chunks && !send_chunk(device, plan, chunk, fault))
            return false;
        if (chunk > 0 && !receive_chunk(device, plan, chunk - 1, tally, sums, fault))
            return false;
    }
    return true;
}
