// Cuts cumulative sums into tasks and tiles, and works out exactly what the kernels leave open.
#include <math.h>
#include <stdlib.h>

#include "core/base/cancel.h"
#include "core/base/counters.h"
#include "core/layout/gather.h"
#include "core/number/round.h"
#include "cpu/cpu.h"
#include "cpu/runtime/isa.h"
#include "cpu/runtime/scratch.h"
#include "cpu/runtime/workers.h"
#include "kernels/scan.h"

enum {
    THREAD_ELEMENTS = 1 << 17,
    LONG_SCAN = 128,    // from here on, dense elements are best taken along one sum
    FEW_LANES = 4,      // below this, so are any elements
    STRIDED_LANES = 32, // in a tile, if each lane has cache lines of its own
};

// A task takes one piece of each of a group of sums, which are the lanes of its tiles. Sums are cut
// into pieces only to give all threads work. A first pass then finds the pieces' totals.
typedef struct {
    const Cumsum *cumsum;
    const Kernels *kernels;
    Nest steps;     // over one sum's elements
    Loop lanes;     // over the sums that lie side by side
    Nest others;    // over the rest
    int group_size; // lanes
    int64_t groups, pieces;
    RunningSums *totals; // [pieces - 1][groups]
} Job;

// The exact sum of a lane's finite elements, which is brought up to date only on demand. So each
// element is added to it at most once in a task.
typedef struct {
    Sums sums;
    int64_t end;
} ExactSum;

typedef struct {
    ScanTile tile;
    char elements[8 * PADDED_SCAN_TILE], results[8 * PADDED_SCAN_TILE]; // unless they are in place
    Plan plan; // `kept` runs over the group's elements, row after row
    _Alignas(MAX_VECTOR_BYTES) char block[TILE_BYTES + MAX_VECTOR_BYTES];
    uint8_t selection[EXACT_BLOCK + MAX_VECTOR_BYTES];
    bool has_exact_sum[SCAN_TILE];
    ExactSum exact_sums[];
} Work;

static void add_loop(Nest *nest, Loop loop) {
    if (loop.extent > 1)
        nest->loops[nest->depth++] = loop;
    nest->size *= loop.extent;
}

static void plan_loops(Job *job) {
    const Input *input = job->cumsum->input;
    job->steps.depth = job->others.depth = 0;
    job->steps.size = job->others.size = 1;
    for (int axis = input->ndim - 1; axis >= 0; axis--) {
        Loop loop = {
            input->shape[axis],
            {{input->strides[axis], [OPERAND_OUTPUT] = job->steps.size * job->others.size}}};
        for (int mask = 0; mask < input->mask_count; mask++)
            loop.stride.of[OPERAND_MASK + mask] = input->masks[mask].strides[axis];
        add_loop(job->cumsum->axes >> axis & 1 ? &job->steps : &job->others, loop);
    }
    merge_loops(&job->steps, dtype_size(input->dtype));
    merge_loops(&job->others, dtype_size(input->dtype));
}

// The lanes are the innermost other loop, unless that makes small tiles and another is longer.
static void plan_lanes(Job *job) {
    int64_t length = job->steps.size;
    int enough = length >= LONG_SCAN ? FEW_LANES : STRIDED_LANES / 2;
    Loop *chosen = job->others.loops;
    for (int level = 1; level < job->others.depth && chosen->extent < enough; level++)
        if (job->others.loops[level].extent > chosen->extent)
            chosen = &job->others.loops[level];
    job->lanes = *chosen;
    job->others.size /= chosen->extent;
    chosen->extent = 1;

    const ptrdiff_t *step = job->steps.loops[0].stride.of, *across = job->lanes.stride.of;
    bool input_runs_along = llabs(step[OPERAND_DATA]) < llabs(across[OPERAND_DATA]);
    bool output_runs_along = step[OPERAND_OUTPUT] < across[OPERAND_OUTPUT];
    if (length >= LONG_SCAN &&
        (job->lanes.extent < FEW_LANES || (input_runs_along && output_runs_along)))
        job->group_size = 1;
    else if (input_runs_along || output_runs_along)
        job->group_size = (int)larger(SCAN_TILE / length, STRIDED_LANES);
    else
        job->group_size = SCAN_TILE;
    job->group_size = (int)smaller(job->group_size, job->lanes.extent);
    job->groups = job->others.size * divide_up(job->lanes.extent, job->group_size);
}

static void start_group(const Job *job, int64_t group, Work *work) {
    int64_t side_by_side = divide_up(job->lanes.extent, job->group_size);
    int64_t first = group % side_by_side * job->group_size;
    int lanes = work->tile.lanes = (int)smaller(job->lanes.extent - first, job->group_size);
    Plan *plan = &work->plan;
    Cursor cursor;
    cursor_start(&cursor, &job->others, &(Offsets){0}, group / side_by_side);
    offsets_advance(&cursor.at, &job->lanes.stride, first);
    plan->input = job->cumsum->input;
    plan->origin = cursor.at;
    plan->kept.depth = 0;
    plan->kept.size = 1;
    add_loop(&plan->kept, (Loop){lanes, job->lanes.stride});
    for (int level = 0; level < job->steps.depth; level++)
        add_loop(&plan->kept, job->steps.loops[level]);
    merge_loops(&plan->kept, dtype_size(plan->input->dtype));

    RunningSums *carries = &work->tile.carries;
    size_t bytes = lanes * sizeof(double) + MAX_VECTOR_BYTES;
    memset(carries->high, 0, bytes);
    memset(carries->low, 0, bytes);
    memset(carries->radius, 0, bytes);
    memset(work->has_exact_sum, 0, lanes);
    if (!cpu_allows_shortcuts())
        for (int lane = 0; lane < lanes; lane++)
            carries->radius[lane] = INFINITY;
}

// A masked element counts as 0.
static void gather_terms(Work *work, const Nest *nest, const Offsets *base, int64_t first,
                         int count, char *target) {
    const Plan *plan = &work->plan;
    int size = dtype_size(plan->input->dtype);
    gather_elements(plan, nest, base, first, count, target);
    memset(target + count * size, 0, MAX_VECTOR_BYTES);
    if (plan->input->mask_count > 0 &&
        !gather_selection(plan, nest, base, first, count, work->selection))
        for (int i = 0; i < count; i++)
            if (!work->selection[i])
                store_element(target + i * size, 0, size);
}

// Of a lane's first `end` elements. After an interrupt it is void.
static void read_exact_sum(const Job *job, Work *work, int lane, int64_t end, Dyadic *value) {
    ExactSum *exact = &work->exact_sums[lane];
    if (!work->has_exact_sum[lane])
        *exact = (ExactSum){0};
    work->has_exact_sum[lane] = true;
    Offsets base = work->plan.origin;
    offsets_advance(&base, &job->lanes.stride, lane);
    for (int64_t block = 0; exact->end < end && !is_interrupted_at(block); block++) {
        int count = (int)smaller(end - exact->end, EXACT_BLOCK);
        gather_terms(work, &job->steps, &base, exact->end, count, work->block);
        job->kernels->add_exactly(&exact->sums, work->plan.input->dtype, NEED_SUM, work->block,
                                  NULL, count);
        exact->end += count;
    }
    long_accumulator_read(&exact->sums.values, value);
}

static double nearest_double(const Dyadic *value) {
    uint64_t bits;
    double nearest;
    round_value(value, DTYPE_FLOAT64, false, &bits);
    memcpy(&nearest, &bits, sizeof nearest);
    return nearest;
}

// Replaces a carry by the tightest ball, so that one cancellation does not spoil all later sums.
static void renew_carry(const Job *job, Work *work, int lane, int64_t end) {
    RunningSums *carries = &work->tile.carries;
    Dyadic rests[3], part;
    double parts[3];
    read_exact_sum(job, work, lane, end, &rests[0]);
    parts[0] = nearest_double(&rests[0]);
    if (!isfinite(carries->high[lane]) || fabs(parts[0]) > LARGEST_TERM)
        return;
    for (int i = 1; i < 3; i++) {
        dyadic_set(&part, double_term(parts[i - 1]));
        dyadic_subtract(&rests[i], &rests[i - 1], &part);
        parts[i] = nearest_double(&rests[i]);
    }
    carries->high[lane] = parts[0];
    carries->low[lane] = parts[1];
    carries->radius[lane] = fabs(parts[2]);
}

// Rounds the undecided results of one lane, in the tile that begins at row `first`.
static Status settle_lane(const Job *job, Work *work, int lane, int64_t first) {
    ScanTile *tile = &work->tile;
    DType dtype = job->cumsum->output.dtype;
    int settled = 0, size = dtype_size(dtype);
    for (int row = 0, i = lane; row < tile->rows; row++, i += tile->lanes) {
        if (tile->sums.radius[i] == 0)
            continue;
        Dyadic value;
        uint64_t bits;
        read_exact_sum(job, work, lane, first + row + 1, &value);
        Status status = round_value(&value, dtype, job->cumsum->wrap, &bits);
        if (status != STATUS_OK)
            return status;
        store_element(tile->results + i * size, bits, size);
        settled++;
    }
    count_event(COUNTER_ROUNDED_EXACTLY, settled);
    if (settled > 0 && cpu_allows_shortcuts())
        renew_carry(job, work, lane, first + tile->rows);
    return settled > 0 && is_interrupted() ? STATUS_INTERRUPTED : STATUS_OK;
}

static char *result_at(const Job *job, const Offsets *at) {
    const Output *output = &job->cumsum->output;
    return output->data + at->of[OPERAND_OUTPUT] * dtype_size(output->dtype);
}

// Describes the tile that begins at row `first`.
static void open_tile(const Job *job, Work *work, int64_t first) {
    const Plan *plan = &work->plan;
    ScanTile *tile = &work->tile;
    int count = tile->rows * tile->lanes;
    Cursor cursor;
    cursor_start(&cursor, &plan->kept, &plan->origin, first * tile->lanes);
    int64_t spare = count % TILE_GRAIN == 0 ? cursor_run(&cursor) - count : -1;
    bool reads_in_place = spare >= (tile->lanes % TILE_GRAIN == 0 ? 0 : TILE_GRAIN) &&
                          is_dense(plan, &plan->kept) && plan->input->mask_count == 0;
    bool writes_in_place = spare >= 0 && plan->kept.loops[0].stride.of[OPERAND_OUTPUT] == 1;
    tile->results = writes_in_place ? result_at(job, &cursor.at) : work->results;
    tile->elements = plan->input->data + cursor.at.of[OPERAND_DATA];
    if (!reads_in_place) {
        gather_terms(work, &plan->kept, &plan->origin, first * tile->lanes, count, work->elements);
        tile->elements = work->elements;
    }

    // What comes next is further along the sums or, if they lie end to end, the next group.
    const Offsets *step = &job->steps.loops[0].stride;
    Offsets next = plan->origin;
    if (tile->lanes > 1 && step->of[OPERAND_OUTPUT] < job->lanes.stride.of[OPERAND_OUTPUT]) {
        offsets_advance(&next, &job->lanes.stride, tile->lanes);
        offsets_advance(&next, step, first * tile->lanes);
    } else {
        offsets_advance(&next, step, first + tile->rows);
    }
    tile->next_elements = plan->input->data + next.of[OPERAND_DATA];
    tile->next_results = result_at(job, &next);
}

static Status write_tile(const Job *job, Work *work, int64_t first) {
    ScanTile *tile = &work->tile;
    const Output *output = &job->cumsum->output;
    bool any_undecided = job->kernels->scans->scan(job->cumsum, tile);
    for (int lane = 0; any_undecided && lane < tile->lanes; lane++) {
        Status status = settle_lane(job, work, lane, first);
        if (status != STATUS_OK)
            return status;
    }
    if (tile->results == work->results)
        scatter_results(&work->plan, first * tile->lanes, tile->rows * tile->lanes, tile->results,
                        dtype_size(output->dtype), output);
    return STATUS_OK;
}

static Status take_piece(const Job *job, int64_t piece, Work *work, bool writes) {
    ScanTile *tile = &work->tile;
    int64_t first = job->steps.size * piece / job->pieces;
    int64_t end = job->steps.size * (piece + 1) / job->pieces;
    Status status = STATUS_OK;
    for (int64_t step = 0; first < end && status == STATUS_OK; first += tile->rows, step++) {
        if (is_interrupted_at(step))
            return STATUS_INTERRUPTED;
        tile->rows = (int)smaller(end - first, SCAN_TILE / tile->lanes);
        open_tile(job, work, first);
        if (writes)
            status = write_tile(job, work, first);
        else
            job->kernels->scans->add(job->cumsum, tile);
    }
    return status;
}

static Status find_total(const void *context, int64_t task, void *memory) {
    const Job *job = context;
    Work *work = memory;
    start_group(job, task % job->groups, work);
    Status status = take_piece(job, task / job->groups, work, false);
    job->totals[task] = work->tile.carries;
    return status;
}

static Status write_piece(const void *context, int64_t task, void *memory) {
    const Job *job = context;
    Work *work = memory;
    start_group(job, task % job->groups, work);
    for (int64_t before = task % job->groups; before < task; before += job->groups)
        job->kernels->scans->merge(&work->tile.carries, &job->totals[before], work->tile.lanes);
    return take_piece(job, task / job->groups, work, true);
}

Status cpu_cumsum(const Cumsum *cumsum) {
    Job job; // it is long, so it is not cleared
    job.cumsum = cumsum;
    job.kernels = active_kernels();
    job.totals = NULL;
    plan_loops(&job);
    int threads = threads_for((double)(job.steps.size * job.others.size), THREAD_ELEMENTS);
    plan_lanes(&job);
    job.pieces = larger(threads / job.groups, 1);

    Tasks tasks = {find_total, &job, (job.pieces - 1) * job.groups,
                   sizeof(Work) + job.group_size * sizeof(ExactSum)};
    Status status = STATUS_OK;
    if (tasks.count > 0) {
        job.totals = malloc(tasks.count * sizeof *job.totals);
        status = job.totals ? run_tasks(tasks, threads) : STATUS_NO_MEMORY;
    }
    tasks.run = write_piece;
    tasks.count += job.groups;
    status = status == STATUS_OK ? run_tasks(tasks, threads) : status;
    free(job.totals);
    return status;
}
