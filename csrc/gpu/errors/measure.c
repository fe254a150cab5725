// Cuts a measurement into strips and boxes.
#include <stdlib.h>

#include "gpu/errors/job.h"
#include "gpu/operations.h"

enum { GOOD_RUN = 32 }; // finding a run costs divisions, so a shorter one gives way to the longest

static Axis axis_of(const ErrorJob *job, int index) {
    Axis axis = {job->inputs[REFERENCE]->shape[index], 1,
                 !(job->measurement->reduced_axes >> index & 1)};
    for (int side = 0; side < SIDES && job->inputs[side]; side++) {
        const Input *input = job->inputs[side];
        axis.strides[side].of[OPERAND_DATA] = input->strides[index];
        for (int mask = 0; mask < input->mask_count; mask++)
            axis.strides[side].of[OPERAND_MASK + mask] = input->masks[mask].strides[index];
    }
    return axis;
}

static bool continues(const Axis *inner, const Axis *outer) {
    bool alike = inner->kept == outer->kept && inner->extent % inner->grain == 0;
    for (int side = 0; side < SIDES; side++)
        for (int i = 0; i < OPERAND_COUNT; i++)
            alike &= inner->strides[side].of[i] * inner->extent == outer->strides[side].of[i];
    return alike;
}

// From the last axis to the first, with those joined that can be. The first in the list is reduced:
// it is the one that blocks lie along, or else one of a single step.
static void list_axes(ErrorJob *job) {
    const Quantizer *quantizer = job->measurement->quantizer;
    int index = job->inputs[REFERENCE]->ndim - 1;
    bool in_blocks = block_lanes(quantizer) > 0;
    job->axes[0] = in_blocks && index >= 0 ? axis_of(job, index--) : (Axis){1};
    job->axes[0].grain = in_blocks ? quantizer->block_size : 1;
    job->axes[0].place_stride = job->depth = 1;
    for (; index >= 0; index--) {
        Axis axis = axis_of(job, index), *inner = &job->axes[job->depth - 1];
        axis.place_stride = box_extent(job, axis.kept);
        if (continues(inner, &axis))
            inner->extent *= axis.extent;
        else if (axis.extent > 1)
            job->axes[job->depth++] = axis;
    }
}

// Pages must be read in their own order. A broadcast axis goes outermost.
static uint64_t nesting_order(const ErrorJob *job, const Axis *axis) {
    int side = job->inputs[ACTUAL] && job->inputs[ACTUAL]->pager ? ACTUAL : REFERENCE;
    return (uint64_t)llabs(axis->strides[side].of[OPERAND_DATA]) - 1;
}

static void sort_axes(ErrorJob *job) {
    Axis *axes = job->axes;
    for (int i = 1; i < job->depth; i++) {
        Axis axis = axes[i];
        int at = i;
        for (; at > 0 && nesting_order(job, &axis) < nesting_order(job, &axes[at - 1]); at--)
            axes[at] = axes[at - 1];
        axes[at] = axis;
        job->run += at <= job->run;
    }
    if (block_lanes(job->measurement->quantizer) > 0)
        return;
    for (int i = 0; i < job->depth && axes[job->run].extent < GOOD_RUN; i++)
        if (!axes[i].kept && axes[i].extent > axes[job->run].extent)
            job->run = i;
}

// What a cut is meant to lessen: the reach of an operand with its number, or one of these.
enum { OUTPUTS = PAIR_OPERANDS, POSITIONS, ELEMENTS };

// NULL if no cut would help. Outputs are cut in C order, so that a strip is a range of them.
static Axis *axis_to_cut(ErrorJob *job, int goal) {
    Axis *best = NULL;
    int64_t most = 0;
    for (int i = 0; i < job->depth; i++) {
        Axis *axis = &job->axes[i];
        int64_t gain = goal < OUTPUTS    ? llabs(operand_offset(axis->strides, goal))
                       : goal == OUTPUTS ? axis->kept * axis->place_stride
                                         : (goal == ELEMENTS || !axis->kept) * (i + 1LL);
        if (axis->extent > axis->grain && gain > most) {
            best = axis;
            most = gain;
        }
    }
    return best;
}

static void move_box(ErrorJob *job, const Axis *axis, int64_t steps) {
    for (int side = 0; side < SIDES; side++)
        offsets_advance(&job->base[side], &axis->strides[side], steps);
    *(axis->kept ? &job->first_output : &job->first_position) += steps * axis->place_stride;
}

static bool in_halves(ErrorJob *job, Axis *axis, bool (*take)(ErrorJob *, Fault *), Fault *fault) {
    int64_t whole = axis->extent, half = round_up(whole / 2, axis->grain);
    axis->extent = half;
    bool done = take(job, fault);
    axis->extent = whole - half;
    move_box(job, axis, half);
    done = done && take(job, fault);
    move_box(job, axis, -half);
    axis->extent = whole;
    return done;
}

static Axis *cut_for_size(ErrorJob *job) {
    bool is_large = box_extent(job, true) * box_extent(job, false) > job->box_elements;
    return is_large ? axis_to_cut(job, ELEMENTS) : NULL;
}

static bool take_box(ErrorJob *job, Fault *fault) {
    Axis *axis = cut_for_size(job);
    for (int operand = 0; !axis && operand < PAIR_OPERANDS; operand++)
        axis = straddles_blocks(job, operand) ? axis_to_cut(job, operand) : NULL;
    if (!axis && overloads_threads(job))
        axis = axis_to_cut(job, POSITIONS);
    return axis ? in_halves(job, axis, take_box, fault) : feed_pairs(job, fault);
}

// A strip has no more outputs than a box reaches, so that each box has work for all its threads.
static bool take_strip(ErrorJob *job, Fault *fault) {
    const Axis *next = cut_for_size(job);
    if (box_extent(job, true) > job->strip_outputs || (next && next->kept))
        return in_halves(job, axis_to_cut(job, OUTPUTS), take_strip, fault);
    return begin_strip(job, fault) && take_box(job, fault) && end_strip(job, fault);
}

static bool take_pairs(Device *device, const Measurement *measurement, const Vecdot *vecdot,
                       Fault *fault) {
    const Input *reference = measurement->reference, *actual = measurement->actual;
    const Quantizer *quantizer = measurement->quantizer;
    DType cast = quantizer && quantizer->has_shifts ? DTYPE_FLOAT64 : DTYPE_FLOAT32;
    ErrorJob job = {device,
                    measurement,
                    vecdot,
                    {reference, actual},
                    {reference->dtype, actual ? actual->dtype : cast}};
    list_axes(&job);
    sort_axes(&job);
    job.length = box_extent(&job, false);

    const Limits *limits = &device->limits;
    int64_t staged = 0; // bytes of a pair
    for (int side = 0; side < SIDES && job.inputs[side]; side++) {
        const Input *input = job.inputs[side];
        staged += (input->resident ? 0 : dtype_size(input->dtype)) +
                  (input->mask_count > 0 && !input->masks[0].resident);
    }
    int64_t half_staging = limits->staging_bytes / 2; // the rest is for a cast's scales
    job.strip_outputs = clamp(half_staging / lay_out_records(&job), 1, limits->threads);
    job.box_elements =
        smaller(limits->batch_elements / PAIR_COST, limits->threads * (THREAD_PAIRS / 2));
    if (staged > 0)
        job.box_elements = smaller(job.box_elements, half_staging / staged);
    return take_strip(&job, fault) && finish_work(device, fault);
}

bool measure_on_device(Device *device, const Measurement *measurement, Fault *fault) {
    return take_pairs(device, measurement, NULL, fault);
}

bool vecdot_on_device(Device *device, const Vecdot *vecdot, Fault *fault) {
    Measurement pairs = {vecdot->a, vecdot->b, .reduced_axes = 1ULL << vecdot->axis};
    return take_pairs(device, &pairs, vecdot, fault);
}
