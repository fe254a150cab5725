// Feeds a strip one output at a time, in runs: in place where elements are dense, else gathered.
#include "core/layout/gather.h"
#include "cpu/reduce/job.h"

enum { PREFETCH_DISTANCE = 2048 }; // in bytes, for a single stream

// Tries plain sums on a run that is not dense, where it is. If they take it, it may be shortened.
static bool feed_spaced(const Job *job, Strip *strip, const Offsets *base, Run *run) {
    Spacing spacing = spacing_of(job, &job->plan.reduced);
    Cursor cursor;
    cursor_start(&cursor, &job->plan.reduced, base, run->position);
    Run part = {job->plan.input->data + cursor.at.of[OPERAND_DATA],
                NULL,
                (int)smaller(run->length, cursor_run(&cursor)) & -(MAX_VECTOR_BYTES / 2),
                run->lane,
                run->fresh,
                run->position};
    if (!job->kernels->sum_run(strip, &part, &spacing))
        return false;
    *run = part;
    return true;
}

static int64_t advance(Run *run) {
    run->fresh = false;
    return run->position += run->length;
}

// What a run prefetches when the next follows it in memory. AVX-512's streams are short enough for
// any input.
static const char *ahead_in_sequence(const Job *job, const char *data) {
    bool streams = is_worth_streaming(job) || job->kernels->vector_bytes == 64;
    return streams ? NULL : data + PREFETCH_DISTANCE;
}

static void feed_output(const Job *job, Scratch *scratch, Strip *strip, int lane,
                        const Offsets *base, ptrdiff_t to_next_output, Range elements) {
    const Plan *plan = &job->plan;
    const Nest *nest = &plan->reduced;
    const char *data = plan->input->data;
    int size = element_size(job);
    int capacity = run_capacity(job->kernels->vector_bytes, size);
    bool in_place = has_dense_pieces(plan), spaced = is_spaced(job, nest);
    int64_t end = elements.first + elements.count;
    Run run = {.lane = lane, .fresh = true, .position = elements.first};
    Cursor cursor;
    cursor_start(&cursor, nest, base, elements.first);
    ptrdiff_t next_output = cursor.at.of[OPERAND_DATA] + to_next_output;
    int64_t runs = 0;
    do {
        run.length = (int)smaller(end - run.position, capacity);
        if (spaced && feed_spaced(job, strip, base, &run))
            continue;
        if (in_place) {
            run.data = data + cursor.at.of[OPERAND_DATA];
            // A shorter first run aligns those that follow it.
            if (smaller(cursor_run(&cursor), end - run.position) > capacity)
                run.length -= (int)((uintptr_t)run.data % MAX_VECTOR_BYTES) / size;
            run.length = (int)smaller(run.length, cursor_run(&cursor));
            cursor_advance(&cursor, run.length);
            bool has_more = run.position + run.length < end || to_next_output == 0;
            run.ahead = data + (has_more ? cursor.at.of[OPERAND_DATA] : next_output);
            if (run.ahead == run.data + (ptrdiff_t)run.length * size)
                run.ahead = ahead_in_sequence(job, run.data);
        } else {
            gather_elements(plan, nest, base, run.position, run.length, scratch->tile);
            run.ahead = run.data = scratch->tile;
            if (!plan->input->pager && nest->loops[0].extent >= capacity) { // memory would idle
                cursor_start(&cursor, nest, base, run.position + run.length);
                run.ahead = data + cursor.at.of[OPERAND_DATA];
            }
        }
        bool all_selected =
            plan->input->mask_count == 0 ||
            gather_selection(plan, nest, base, run.position, run.length, scratch->selection);
        run.selection = all_selected ? NULL : scratch->selection;
        if (!job->kernels->sum_run(strip, &run, NULL))
            job->family->along(strip, &run);
    } while (advance(&run) < end && !is_interrupted_at(runs++));
}

static Strip feed_outputs(const Job *job, Scratch *scratch, char *columns, Speculation speculation,
                          Range outputs, Range elements) {
    const Plan *plan = &job->plan;
    Strip strip = empty_strip(job->reduction, job->needs, (int)outputs.count, columns);
    strip.size = elements.count;
    strip.speculation = speculation;
    Cursor output;
    cursor_start(&output, &plan->kept, &plan->origin, outputs.first);
    for (int lane = 0; lane < strip.lanes; lane++) {
        Offsets base = output.at;
        if (lane + 1 < strip.lanes)
            cursor_advance(&output, 1);
        feed_output(job, scratch, &strip, lane, &base,
                    output.at.of[OPERAND_DATA] - base.of[OPERAND_DATA], elements);
    }
    return strip;
}

// Interleaved outputs are read in memory order: piece by piece, into a second strip.
Strip feed_along(const Job *job, Scratch *scratch, Range outputs, Range elements) {
    if (!job->schedule.interleaved)
        return feed_outputs(job, scratch, scratch->columns, (Speculation){0}, outputs, elements);
    int64_t extent = job->plan.reduced.loops[0].extent;
    int64_t end = elements.first + elements.count;
    Range piece = {elements.first, smaller(extent - elements.first % extent, elements.count)};
    Strip strip = feed_outputs(job, scratch, scratch->columns, (Speculation){0}, outputs, piece);
    while ((piece.first += piece.count) < end && !is_interrupted()) {
        piece.count = smaller(extent, end - piece.first);
        Strip more =
            feed_outputs(job, scratch, scratch->columns + strip_bytes(strip.lanes, strip.exact),
                         strip.speculation, outputs, piece);
        merge_strips(job, &strip, &more, 0, 0);
        strip.speculation = more.speculation;
    }
    return strip;
}
