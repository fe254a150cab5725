// Runs shaders/arange.comp over a resident array.
#include "gpu/operations.h"

#include "core/base/counters.h"
#include "gpu/records.h"

enum {
    MAX_DISPATCH_ELEMENTS = 1 << 22, // within the 65,535 workgroups that every device allows

    // With both terms normalized to 64 bits, every midpoint near an element is a multiple of the
    // larger term's unit. An addend below half that unit counts only by its sign, so a wider gap
    // between the exponents may be narrowed to these. Then an element fits 178 bits.
    MAX_START_LEAD = 64 + 48 + 1,
    MAX_STEP_LEAD = 64 + 1,
};

static void describe_floats(Fill *fill, const Arange *range) {
    Term start = normalized_term(range->start), step = normalized_term(range->step);
    start.exponent = start.magnitude ? start.exponent : step.exponent;
    step.exponent = step.magnitude ? step.exponent : start.exponent;
    int64_t gap = clamp(start.exponent - step.exponent, -MAX_STEP_LEAD, MAX_START_LEAD);
    fill->start = (Addend){start.magnitude, larger(gap, 0), start.negative};
    fill->step = (Addend){step.magnitude, larger(-gap, 0), step.negative};
    fill->first_exponent = start.exponent - fill->start.shift;
    fill->exponent = gap >= 0 ? fill->first_exponent : step.exponent - fill->step.shift;
}

static Fill describe(const Arange *range) {
    Fill fill = {element_type(range->dtype), .is_quantized = range->scale > 0};
    if (is_float(range->dtype)) {
        describe_floats(&fill, range);
    } else if (fill.is_quantized) { // the integers are the threshold table's keys
        fill.step.magnitude = range->step.negative ? -1 : 1;
    } else {
        fill.start.magnitude = wrapped_term(range->start);
        fill.step.magnitude = wrapped_term(range->step);
    }
    return fill;
}

bool write_arange(const Resident *resident, const Arange *range, Fault *fault) {
    Device *device = resident->device;
    Fill fill = describe(range);
    ThresholdTable table = {0};
    if (fill.is_quantized && range->length > 0)
        arange_thresholds(range, &table);
    int size = dtype_size(range->dtype);
    int64_t most = clamp(device->limits.batch_elements, sizeof(Word), MAX_DISPATCH_ELEMENTS) * size;
    for (int64_t byte = 0, bytes; byte < resident->bytes; byte += bytes) {
        bytes = smaller(smaller(resident->bytes - byte, bytes_left_in_block(resident, byte)), most);
        fill.first_index = byte / size;
        fill.first_word = byte % resident->block_bytes / sizeof(Word);
        fill.threads = divide_up(bytes, larger(size, sizeof(Word)));
        if (!begin_task(device, 0, bytes / size, fault))
            return false;
        Dispatch work = {plain_variant(SHADER_ARANGE),
                         &fill,
                         sizeof fill,
                         block_at(resident, byte),
                         stage_copy(device, &table, sizeof table),
                         .groups = {groups_for(fill.threads), 1}};
        if (!dispatch(device, &work, fault))
            return false;
        count_event(COUNTER_SHADER_RESULTS, bytes / size);
    }
    return finish_work(device, fault);
}
