// Brings the boxes of a strip to the shaders that read elements.
#include "core/base/counters.h"
#include "core/layout/gather.h"
#include "gpu/job.h"
#include "gpu/resident.h"

// A box's elements or its mask, as a shader sees them. Places count elements.
typedef struct {
    Region region;
    int64_t start;
    int64_t strides[MAX_DIMS];
    Nest to_gather; // empty if nothing has to be staged
} View;

static void view_resident(View *view, const Resident *resident, const Box *box, int operand,
                          int size) {
    view->region = block_at(resident, box->base.of[operand]);
    view->start = byte_in_block(resident, box->base.of[operand]) / size;
    for (int level = 0; level < box->nest.depth; level++)
        view->strides[level] = box->nest.loops[level].stride.of[operand] / size;
}

// Lays the operands from `first` to before `end` out densely, leaving broadcast loops as they are.
static void view_staged(View *view, const Box *box, int first, int end, int size) {
    Nest *nest = &view->to_gather;
    nest->size = 1;
    for (int level = 0; level < box->nest.depth; level++) {
        Loop loop = {box->nest.loops[level].extent};
        bool moves = false;
        for (int operand = first; operand < end && loop.extent > 1; operand++) {
            loop.stride.of[operand] = box->nest.loops[level].stride.of[operand];
            moves |= loop.stride.of[operand] != 0;
        }
        if (moves) {
            view->strides[level] = nest->size;
            nest->loops[nest->depth++] = loop;
            nest->size *= loop.extent;
        }
    }
    merge_loops(nest, size);
}

// Begins the box's task.
static bool view_operands(const Job *job, const Box *box, View *data, View *mask, Fault *fault) {
    const Input *input = job->input;
    int size = dtype_size(input->dtype);
    *data = *mask = (View){0};
    if (input->resident)
        view_resident(data, input->resident, box, OPERAND_DATA, size);
    else
        view_staged(data, box, OPERAND_DATA, OPERAND_DATA + 1, size);
    if (input->mask_count > 0 && input->masks[0].resident)
        view_resident(mask, input->masks[0].resident, box, OPERAND_MASK, 1);
    else if (input->mask_count > 0)
        view_staged(mask, box, OPERAND_MASK, OPERAND_COUNT, 1);

    Device *device = job->device;
    int64_t elements = data->to_gather.size, flags = mask->to_gather.size;
    if (!begin_task(device, elements * size + flags, box->nest.size * element_cost(job), fault))
        return false;
    if (elements > 0) {
        data->region = stage(device, elements * size);
        gather_elements(&job->plan, &data->to_gather, &box->base, 0, elements, data->region.data);
    }
    if (flags > 0) {
        mask->region = stage(device, flags);
        gather_selection(&job->plan, &mask->to_gather, &box->base, 0, flags,
                         (uint8_t *)mask->region.data);
    }
    count_event(COUNTER_BYTES_TO_DEVICE, elements * size + flags);
    return true;
}

static void describe_loops(Walk *walk, const Box *box, const View *data, const View *mask) {
    int run = run_level(box);
    walk->run = (BoxLoop){.extent = 1};
    for (int kept = 1; kept >= 0; kept--) {
        walk->kept_loops = walk->all_loops;
        for (int level = 0; level < box->nest.depth; level++) {
            const Loop *loop = &box->nest.loops[level];
            if (loop->extent > 1 && is_kept(box, level) == kept)
                *(level == run ? &walk->run : &walk->loops[walk->all_loops++]) =
                    (BoxLoop){loop->extent, data->strides[level], mask->strides[level],
                              .place_stride = loop->stride.of[OPERAND_OUTPUT]};
        }
    }
}

// Whether an operand is dense along a loop, which always starts on a multiple of `alignment`.
static bool is_aligned(const Box *box, const View *view, int dense_level, int64_t alignment) {
    int64_t starts = view->start;
    for (int level = 0; level < box->nest.depth; level++)
        if (level != dense_level && box->nest.loops[level].extent > 1)
            starts |= view->strides[level];
    return dense_level >= 0 && view->strides[dense_level] == 1 && starts % alignment == 0;
}

// The loop that neighbouring threads differ in, if each 8 of them share a row. Else -1.
static int column_level(const Box *box, const Walk *walk) {
    int level = 0;
    while (level < box->nest.depth && !(is_kept(box, level) && box->nest.loops[level].extent > 1))
        level++;
    return level < box->nest.depth && box->nest.loops[level].extent % STEP_ELEMENTS == 0 &&
                   walk->lanes == 1 && walk->group_outputs >= STEP_ELEMENTS &&
                   walk->run.extent >= STEP_ELEMENTS
               ? level
               : -1;
}

// The READS_ that suit a box.
static Word choose_loads(const Job *job, const Box *box, const View *data, const Walk *walk) {
    Word mask = job->input->mask_count > 0 && !walk->masks_runs ? READS_MASK : 0;
    int64_t alignment = smaller(STEP_ELEMENTS, 16 / dtype_size(job->input->dtype));
    if (!is_summary(job) || (mask && !walk->has_mask_vectors))
        return mask;
    if (is_aligned(box, data, run_level(box), alignment))
        return mask | READS_VECTORS;
    bool transposes = can_transpose(&job->device->limits, &job->record) &&
                      is_aligned(box, data, column_level(box, walk), alignment);
    return mask | (transposes ? READS_COLUMNS : 0);
}

// Enough for the outputs, and to keep a subgroup's threads apart. Each must be cleared and merged.
static int64_t slots_in_use(const Job *job, Launch launch) {
    return merges_in_groups(job)
               ? clamp(job->device->limits.lanes, launch.group_outputs, job->slots)
               : 0;
}

static bool feed_box(const Job *job, const Box *box, Launch launch, bool is_first, Fault *fault) {
    const Reduction *reduction = job->reduction;
    View data, mask;
    if (!view_operands(job, box, &data, &mask, fault))
        return false;
    Walk walk = {.area = launch.area,
                 .data_start = data.start,
                 .mask_start = mask.start,
                 .first_output = box->first_output,
                 .outputs = box->outputs,
                 .first_position = box->first_position,
                 .teams = smaller(launch.teams, count_tiles(job, box)),
                 .tiles = count_tiles(job, box),
                 .tiles_per_run = tiles_per_run(job, box),
                 .square_word = job->record.square_word,
                 .skips_nan = reduction && reduction->skip == SKIP_NAN,
                 .seeks_least = reduction && reduction->outputs[0].statistic == STAT_ARGMIN,
                 .lanes = job->lanes,
                 .group_outputs = launch.group_outputs,
                 .has_mask_vectors = is_aligned(box, &mask, run_level(box), STEP_ELEMENTS),
                 .slots = slots_in_use(job, launch),
                 .is_first_box = is_first,
                 .bins = job->bins};
    describe_loops(&walk, box, &data, &mask);
    walk.masks_runs = is_summary(job) && job->input->mask_count > 0 && walk.run.mask_stride == 0;
    Word features = job->features | choose_loads(job, box, &data, &walk);
    Dispatch work = {reading_variant(&job->device->limits, &job->record, features, job->slots),
                     &walk,
                     sizeof walk,
                     data.region,
                     mask.region,
                     job->histogram && job->histogram->accumulator
                         ? block_at(job->histogram->accumulator, 0)
                         : all_records(job),
                     .groups = {divide_up(box->outputs, launch.group_outputs),
                                divide_up(walk.teams * launch.group_outputs * job->lanes,
                                          job->device->limits.group_threads)}};
    count_passes(job, launch.area, is_first && walk.slots ? 1 : 2);
    count_event(COUNTER_SHADER_ROUNDS,
                divide_up(box->outputs * walk.tiles * job->lanes, SUBGROUP_THREADS));
    return dispatch(job->device, &work, fault);
}

bool feed_strip(const Job *job, const Box *strip, Launch launch, Fault *fault) {
    Box box;
    for (int64_t first = 0; first < strip->nest.size; first += box.nest.size) {
        cut_box(&box, strip, job->input, first, job->box_elements);
        while (count_tiles(job, &box) > job->max_rounds * launch.teams)
            cut_box(&box, strip, job->input, first, box.nest.size / 2);
        if (!feed_box(job, &box, launch, first == 0, fault))
            return false;
    }
    return true;
}
