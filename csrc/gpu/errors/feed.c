// Brings a box of pairs to shaders/errors.comp.
#include <stdlib.h>

#include "core/base/counters.h"
#include "core/layout/gather.h"
#include "gpu/errors/job.h"
#include "gpu/records.h"

enum {
    TURN_PAIRS = 32,                   // at most, outside blocks
    MENDED_BYTES = MAX_CAST_BLOCK * 8, // for an operand, at the end of the device's records
};

_Static_assert(RULE_GIVEN == SCALE_GIVEN && RULE_FITTED == SCALE_FITTED &&
                   RULE_MX_FLOOR == SCALE_MX_FLOOR && RULE_MX_UP == SCALE_MX_UP &&
                   RULE_NVFP4 == SCALE_NVFP4 && RULE_NF4 == SCALE_NF4 &&
                   PAIR_COUNT_KINDS == ERROR_COUNT_KINDS,
               "the shader has the host's numbers");

// An operand of the box, as the shader sees it. Places count elements.
typedef struct {
    const Input *input; // NULL if there is no such operand
    const Resident *resident;
    int size;
    Region region;
    int64_t start, strides[MAX_DIMS + 1];
    Nest to_gather; // empty if nothing has to be staged
} View;

static void find_operand(View *view, const ErrorJob *job, int operand) {
    const Input *input = job->inputs[operand / 2];
    *view = (View){0};
    if (input && operand % 2 == 0)
        *view = (View){input, input->resident, dtype_size(input->dtype)};
    else if (input && input->mask_count > 0)
        *view = (View){input, input->masks[0].resident, 1};
}

bool straddles_blocks(const ErrorJob *job, int operand) {
    View view;
    find_operand(&view, job, operand);
    int64_t lowest = operand_offset(job->base, operand), reach = 0;
    for (const Axis *axis = job->axes; axis < job->axes + job->depth; axis++) {
        int64_t span = operand_offset(axis->strides, operand) * (axis->extent - 1);
        lowest += smaller(span, 0);
        reach += llabs(span);
    }
    return view.resident && reach >= bytes_left_in_block(view.resident, lowest);
}

// Only a quantization block, which cannot be cut, still straddles. It is joined on the device.
static void mend_block(View *view, const ErrorJob *job, int operand) {
    const Axis *run = &job->axes[job->run];
    ptrdiff_t stride = operand_offset(run->strides, operand), size = view->size;
    view->region = (Region){job->device->records.handle,
                            RECORD_BYTES - (operand + 1LL) * MENDED_BYTES, MENDED_BYTES};
    view->strides[job->run] = 1;
    for (int64_t i = 0, count; i < run->extent; i += count) {
        int64_t byte = operand_offset(job->base, operand) + i * stride;
        int64_t left = bytes_left_in_block(view->resident, byte) / size;
        count = stride == size ? smaller(run->extent - i, left) : 1;
        Region block = block_at(view->resident, byte);
        copy_region(job->device,
                    (Region){view->region.buffer, view->region.offset + i * size, count * size},
                    (Region){block.buffer, block.offset + byte_in_block(view->resident, byte),
                             count * size});
    }
}

static void view_resident(View *view, const ErrorJob *job, int operand) {
    int64_t byte = operand_offset(job->base, operand);
    view->region = block_at(view->resident, byte);
    view->start = byte_in_block(view->resident, byte) / view->size;
    for (int i = 0; i < job->depth; i++)
        view->strides[i] = operand_offset(job->axes[i].strides, operand) / view->size;
}

// Lays the operand out densely, leaving broadcast axes as they are.
static void view_staged(View *view, const ErrorJob *job, int operand) {
    Nest *nest = &view->to_gather;
    nest->size = 1;
    for (int i = 0; i < job->depth; i++) {
        Loop loop = {job->axes[i].extent};
        const ptrdiff_t *strides = job->axes[i].strides[operand / 2].of;
        bool moves = false;
        for (int k = 0; k < OPERAND_COUNT; k++) {
            loop.stride.of[k] = (k >= OPERAND_MASK) == operand % 2 ? strides[k] : 0;
            moves |= loop.stride.of[k] != 0;
        }
        if (moves && loop.extent > 1) {
            view->strides[i] = nest->size;
            nest->loops[nest->depth++] = loop;
            nest->size *= loop.extent;
        }
    }
    merge_loops(nest, view->size);
}

static int64_t staged_bytes(const View *view) {
    return view->to_gather.size * view->size;
}

// The actual elements share a binding with their mask.
static void stage_operands(View views[PAIR_OPERANDS], const ErrorJob *job) {
    View *actual = &views[PAIR_OPERANDS - 2], *actual_mask = actual + 1;
    for (int operand = 0; operand < PAIR_OPERANDS; operand++) {
        View *view = &views[operand];
        int64_t count = view->to_gather.size, bytes = staged_bytes(view);
        if (count == 0)
            continue;
        view->start = view == actual_mask ? staged_bytes(actual) : 0;
        view->region = view == actual_mask ? actual->region
                       : view == actual    ? stage(job->device, bytes + staged_bytes(actual_mask))
                                           : stage(job->device, bytes);
        Plan plan;
        plan.input = view->input; // all that gathering reads of it
        char *target = view->region.data + view->start;
        const Offsets *base = &job->base[operand / 2];
        if (operand % 2)
            gather_selection(&plan, &view->to_gather, base, 0, count, (uint8_t *)target);
        else
            gather_elements(&plan, &view->to_gather, base, 0, count, target);
        count_event(COUNTER_BYTES_TO_DEVICE, bytes);
    }
}

static Word float_bits(float value) {
    return load_element((const char *)&value, sizeof value);
}

static int64_t table_bytes(const ErrorJob *job) {
    return (CHANNELS_WORD + CHANNEL_WORDS * job->strip.outputs) * (int64_t)sizeof(Word);
}

static Region stage_tables(const ErrorJob *job, const Quantizer *quantizer) {
    Region region = stage(job->device, table_bytes(job));
    Word *words = (Word *)region.data;
    memcpy(words, NF4_LEVELS, sizeof NF4_LEVELS);
    for (int i = 0; i < LENGTH(NF4_LEVELS) - 1; i++)
        words[CUTS_WORD + i] = float_bits(nf4_cut(i));
    for (int64_t i = 0, channel = job->strip.first; i < job->strip.outputs; i++, channel++) {
        float zero = quantizer->zero_points[channel];
        Word own[CHANNEL_WORDS] = {
            float_bits(quantizer->scales[channel]), float_bits(quantizer->grid.highest - zero),
            float_bits(fabsf(quantizer->grid.lowest - zero)), quantizer->shifts[channel]};
        memcpy(words + CHANNELS_WORD + i * CHANNEL_WORDS, own, sizeof own);
    }
    return region;
}

static Levels levels_of(Grid grid) {
    return (Levels){grid.fraction_bits, grid.unit_exponent, float_bits(grid.highest),
                    float_bits(grid.least_normal)};
}

static void describe_cast(PairWalk *walk, const Quantizer *quantizer) {
    walk->rule = quantizer->rule;
    walk->saturates = quantizer->saturates;
    walk->may_round_to_odd = may_round_to_odd(quantizer);
    walk->least_block_scale =
        float_bits(quantizer->rule == SCALE_NF4 ? NF4_LEAST_PEAK : NVFP4_LEAST_SCALE);
    walk->levels = levels_of(quantizer->grid);
    walk->scale_levels = levels_of(grid_of(DTYPE_E4M3));
}

// Along a dense run, neighbouring threads take neighbouring elements.
static void deal_turns(PairWalk *walk, const ErrorJob *job) {
    const Axis *run = &job->axes[job->run];
    int64_t in_block = block_lanes(job->measurement->quantizer);
    int64_t lanes = job->run > 0 ? 1 : smaller(job->device->limits.lanes, job->strip.teams);
    walk->lanes = in_block ?: smaller(lanes, run->extent);
    walk->span = smaller(in_block ? run->grain : (int64_t)walk->lanes * TURN_PAIRS, run->extent);
    walk->turns_per_run = divide_up(run->extent, walk->span) * walk->lanes;
    walk->turns = box_extent(job, false) / run->extent * walk->turns_per_run;
    walk->teams = smaller(job->strip.teams, walk->turns);
}

bool overloads_threads(const ErrorJob *job) {
    PairWalk walk;
    deal_turns(&walk, job);
    return divide_up(walk.turns, walk.teams) * divide_up(walk.span, walk.lanes) > THREAD_PAIRS;
}

static void describe_loops(PairWalk *walk, const ErrorJob *job, const View views[PAIR_OPERANDS]) {
    for (int operand = 0; operand < PAIR_OPERANDS; operand++)
        walk->starts.of[operand] = views[operand].start;
    for (int kept = 1; kept >= 0; kept--) {
        walk->kept_loops = walk->all_loops;
        for (int i = 0; i < job->depth; i++) {
            const Axis *axis = &job->axes[i];
            if (axis->kept != kept || (axis->extent == 1 && i != job->run))
                continue;
            PairLoop *loop = i == job->run ? &walk->run : &walk->loops[walk->all_loops++];
            *loop = (PairLoop){.place_stride = axis->place_stride, axis->extent};
            for (int operand = 0; operand < PAIR_OPERANDS; operand++)
                loop->strides.of[operand] = views[operand].strides[i];
        }
    }
}

bool feed_pairs(const ErrorJob *job, Fault *fault) {
    const Quantizer *quantizer = job->measurement->quantizer;
    View views[PAIR_OPERANDS];
    int64_t outputs = box_extent(job, true), bytes = quantizer ? table_bytes(job) : 0;
    for (int operand = 0; operand < PAIR_OPERANDS; operand++) {
        find_operand(&views[operand], job, operand);
        if (views[operand].input && !views[operand].resident)
            view_staged(&views[operand], job, operand);
        bytes += staged_bytes(&views[operand]);
    }
    if (!begin_task(job->device, bytes, outputs * box_extent(job, false) * PAIR_COST, fault))
        return false;
    stage_operands(views, job);
    for (int operand = 0; operand < PAIR_OPERANDS; operand++)
        if (views[operand].resident)
            (straddles_blocks(job, operand) ? mend_block : view_resident)(&views[operand], job,
                                                                          operand);
    const Strip *strip = &job->strip;
    PairWalk walk = {element_type(job->dtypes[REFERENCE]),
                     element_type(job->dtypes[ACTUAL]),
                     .first_position = job->first_position,
                     .first_output = job->first_output - strip->first,
                     .outputs = outputs,
                     .outputs_are_adjacent = job->axes[0].kept,
                     .has_mask = views[1].input != NULL,
                     .has_actual_mask = views[3].input != NULL,
                     .record_words = job->sum_words[3],
                     .parts = strip->parts,
                     .maxima_word = strip->maxima_word,
                     .strip_outputs = strip->outputs};
    memcpy(&walk.sum_words, job->sum_words, sizeof walk.sum_words);
    deal_turns(&walk, job);
    describe_loops(&walk, job, views);
    if (quantizer)
        describe_cast(&walk, quantizer);
    else
        walk.levels = levels_of(steps_of(given_dtype(job->inputs[ACTUAL])));
    Dispatch work = {plain_variant(SHADER_ERRORS),
                     &walk,
                     sizeof walk,
                     views[0].region,
                     views[1].region,
                     {job->device->records.handle, 0, strip->words * (int64_t)sizeof(Word)},
                     {groups_for(outputs * walk.teams), 1},
                     quantizer ? stage_tables(job, quantizer) : views[2].region};
    work.variant.constants.features =
        (quantizer ? PAIRS_ARE_CASTS : 0) | (job->vecdot ? PAIRS_ARE_FACTORS : 0) |
        (views[0].size == 8 || views[2].size == 8 ? PAIRS_ARE_WIDE : 0);
    return dispatch(job->device, &work, fault);
}
