// Feeds a strip one output at a time, in runs: in place where elements are dense, else gathered.
#include "core/gather.h"
#include "cpu/job.h"

enum {
    MIN_PIECE_BYTES = 2048, // shorter dense pieces are cheaper to join than to summarize apart
    MIN_PREFETCH_DISTANCE = 4096,
};

// `next_output` is where reading goes on after this output.
static void feed_output(const Job *job, Scratch *scratch, Strip *strip, int lane,
                        const Offsets *base, const char *next_output, Range elements) {
    const Plan *plan = &job->plan;
    const Nest *nest = &plan->reduced;
    const char *data = plan->input->data;
    int size = element_size(job);
    int capacity = run_capacity(job->kernels->vector_bytes, size);
    bool in_place = is_dense(plan, nest) &&
                    (nest->depth == 1 || nest->loops[0].extent * size >= MIN_PIECE_BYTES);
    int64_t end = elements.first + elements.count;
    Run run = {.lane = lane, .fresh = true, .position = elements.first, .spare = scratch->spare};
    Cursor cursor;
    cursor_start(&cursor, nest, base, elements.first);
    do {
        run.length = (int)smaller(end - run.position, capacity);
        if (in_place) {
            run.length = (int)smaller(run.length, cursor_run(&cursor));
            run.data = data + cursor.at.of[OPERAND_DATA];
            cursor_advance(&cursor, run.length);
            run.ahead = run.position + run.length < nest->size ? data + cursor.at.of[OPERAND_DATA]
                                                               : next_output;
            if (run.ahead == run.data + (ptrdiff_t)run.length * size)
                run.ahead = run.data + larger((int64_t)run.length * size, MIN_PREFETCH_DISTANCE);
        } else {
            gather_elements(plan, nest, base, run.position, run.length, scratch->tile);
            run.ahead = run.data = scratch->tile;
        }
        bool all_selected =
            plan->input->mask_count == 0 ||
            gather_selection(plan, nest, base, run.position, run.length, scratch->selection);
        run.selection = all_selected ? NULL : scratch->selection;
        job->family->along(strip, &run);
        run.fresh = false;
        run.position += run.length;
    } while (run.position < end);
}

Strip feed_along(const Job *job, Scratch *scratch, Range outputs, Range elements) {
    const Plan *plan = &job->plan;
    Strip strip = empty_strip(job->reduction, job->needs, (int)outputs.count, scratch->columns);
    strip.size = elements.count;
    Cursor output;
    cursor_start(&output, &plan->kept, &plan->origin, outputs.first);
    for (int lane = 0; lane < strip.lanes; lane++) {
        Offsets base = output.at;
        cursor_advance(&output, 1);
        feed_output(job, scratch, &strip, lane, &base,
                    plan->input->data + output.at.of[OPERAND_DATA], elements);
    }
    return strip;
}
