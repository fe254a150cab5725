#include "gpu/variant.h"

enum {
    MAX_SLOTS = 32, // one for each bank of shared memory
    MAX_BURST = 4,  // each step of a burst is another copy of the main loop
};

// Beside the slots, summary.comp keeps a word for each subgroup.
static int64_t spare_shared_bytes(const Limits *limits) {
    return limits->shared_bytes -
           divide_up(limits->group_threads, SUBGROUP_THREADS) * (int64_t)sizeof(Word);
}

int64_t record_slots(const Limits *limits, const RecordShape *record) {
    int64_t room = spare_shared_bytes(limits) / (record->words * (int64_t)sizeof(Word));
    return power_of_two_within(smaller(room, MAX_SLOTS));
}

bool can_transpose(const Limits *limits, const RecordShape *record) {
    int64_t size = dtype_size(record->dtype);
    int64_t slot_bytes = record_slots(limits, record) * record->words * (int64_t)sizeof(Word);
    return size <= 4 && limits->burst_bytes >= STEP_ELEMENTS * size &&
           slot_bytes + limits->group_threads * STEP_ELEMENTS * size <= spare_shared_bytes(limits);
}

Variant reading_variant(const Limits *limits, const RecordShape *record, Word features,
                        int64_t slots) {
    Shader shader = features & (COUNTS_BOUNDS | COUNTS_DIGITS | COUNTS_BINADES) ? SHADER_HISTOGRAM
                    : features & WANTS_POSITION                                 ? SHADER_POSITION
                    : features & WANTS_PRODUCT                                  ? SHADER_PRODUCT
                                                                                : SHADER_SUMMARY;
    int64_t size = dtype_size(record->dtype);
    if (!(features & (READS_VECTORS | READS_COLUMNS)))
        size = larger(size, sizeof(Word)); // loaded on its own, an element fills a word at least
    return (Variant){shader,
                     {element_type(record->dtype), record->limbs, features, record->words, slots,
                      clamp(limits->burst_bytes / (STEP_ELEMENTS * size), 1, MAX_BURST),
                      limits->group_threads}};
}
