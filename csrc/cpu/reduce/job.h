// One reduction on the CPU. The outputs are cut into strips and, when strips are few, each
// output's elements into parts. A task feeds one part of a strip to the kernels; parts are merged;
// and a complete strip is finalized into results.
#pragma once

#include <stdatomic.h>

#include "core/base/cancel.h"
#include "core/layout/plan.h"
#include "core/platform/platform.h"
#include "cpu/runtime/scratch.h"

typedef enum {
    SHAPE_ALONG,      // one output at a time, in runs
    SHAPE_ACROSS,     // many outputs at a time, in panels
    SHAPE_TRANSPOSED, // the same, for outputs that are short dense rows
} Shape;

typedef struct {
    Shape shape;
    int packing; // narrow rows adjacent in memory are read this many at a time, as one wide row
    int panel_rows;
    bool interleaved; // along: a strip takes one dense piece of each output, then the next of each
    int threads;
    int lanes;       // outputs in a full strip
    int64_t segment; // no strip crosses a multiple of this many outputs
    int64_t strips_per_segment;
    int64_t strips;
    int64_t strips_per_task; // 1 when there are parts
    int64_t parts;
    int64_t part_length; // elements of each output
} Schedule;

typedef struct {
    const Reduction *reduction;
    const Kernels *kernels;
    const Family *family;
    unsigned needs;
    bool shortcuts; // false in tests that force the exact fallback
    Schedule schedule;
    _Atomic Status status; // the first failure stops the tasks that have not begun
    Plan plan;
} Job;

// A range of outputs or of each output's elements, in the plan's order.
typedef struct {
    int64_t first, count;
} Range;

enum {
    PANEL_ROWS = 32,
    LONG_ROW_BYTES = 4096,    // which the hardware prefetches well
    TASK_BYTES = 1 << 18,     // the least input worth a task of its own
    PARALLEL_BYTES = 1 << 20, // less is finished before a worker could wake
    LAST_CACHE_BYTES = 1 << 23,
};

// schedule.c
void schedule_job(Job *job);
Range strip_outputs(const Job *job, int64_t strip);
Range part_elements(const Job *job, int64_t part);

// along.c, across.c and transposed.c: take a strip's elements into the scratch's columns.
typedef Strip Feed(const Job *job, Scratch *scratch, Range outputs, Range elements);
Feed feed_along, feed_across, feed_transposed; // in the order of Shape

// finalize.c: first vector code, then exact arithmetic for the lanes that it left pending.
void finish_strip(const Job *job, Scratch *scratch, Strip *strip, int64_t first_output);
Status finalize_strip(const Job *job, Scratch *scratch, const Strip *strip, int64_t first_output);

// exact_fallback.c: the exact sums of the outputs that start at `bases`, into scratch->sums.
Status exact_fallback(const Job *job, Scratch *scratch, const Offsets *bases, int count);

INLINE int element_size(const Job *job) {
    return dtype_size(job->reduction->input.dtype);
}

// Whether outputs come in dense pieces long enough to read in place. Shorter ones are gathered.
INLINE bool has_dense_pieces(const Plan *plan) {
    const Nest *nest = &plan->reduced;
    return is_dense(plan, nest) &&
           (nest->depth == 1 || nest->loops[0].extent * dtype_size(plan->input->dtype) >= 1024);
}

// Whether plain sums can read the nest's innermost loop in place, though it is not dense.
INLINE bool is_spaced(const Job *job, const Nest *nest) {
    const Input *input = job->plan.input;
    bool is_strided = nest->loops[0].stride.of[OPERAND_DATA] != sizeof(float);
    return job->needs == NEED_SUM && input->dtype == DTYPE_FLOAT32 &&
           is_strided != input->swapped && nest->loops[0].extent >= MAX_VECTOR_BYTES &&
           input->mask_count == 0 && !input->negated && !input->pager;
}

INLINE Spacing spacing_of(const Job *job, const Nest *nest) {
    return (Spacing){nest->loops[0].stride.of[OPERAND_DATA], job->plan.input->swapped};
}

// Whether the masks are constant along a panel's rows, so that a masked row can just be skipped.
INLINE bool masks_take_whole_rows(const Job *job) {
    for (int i = 0; i < job->plan.input->mask_count; i++)
        if (job->plan.kept.loops[0].stride.of[OPERAND_MASK + i] != 0)
            return false;
    return !(job->needs & NEED_POSITION); // positions assume evenly spaced rows
}

// Fills a panel row's spare lanes with its first element, so they cannot cause a misspeculation.
INLINE void pad_row(char *row, int lanes, int padded_lanes, int size) {
    uint64_t first = load_element(row, size);
    for (int lane = lanes; lane < padded_lanes; lane++)
        store_element(row + lane * size, first, size);
}

INLINE int64_t input_bytes(const Job *job) {
    return job->plan.kept.size * job->plan.reduced.size * element_size(job);
}

// Whether to prefetch a sequential read as several streams (kernels/prefetch.h). On a Zen 3 they
// slow an input that is in the last cache by a sixth.
INLINE bool is_worth_streaming(const Job *job) {
    return input_bytes(job) > LAST_CACHE_BYTES;
}

INLINE void take_panel(const Job *job, Strip *strip, const Panel *panel, bool prefetches) {
    if (!job->kernels->sum_columns(strip, panel, NULL, prefetches))
        job->family->across(strip, panel);
}

INLINE void merge_strips(const Job *job, Strip *strip, const Strip *other, int first_lane,
                         int64_t shift) {
    job->family->merge(strip, other, first_lane, shift);
    strip->size += other->size;
}
