// Feeds a strip whose outputs are short dense rows, by transposing a few at a time into a panel.
#include "core/layout/gather.h"
#include "cpu/reduce/job.h"

// Nothing is prefetched between batches, so they are small.
enum { BATCH_BYTES = 4096 };

// Transposes a batch. The lanes that do not fill a chunk are copied one by one.
static void fill_panel(const Job *job, Transposition *batch, int lanes) {
    int size = element_size(job);
    int chunk = panel_chunk(job->kernels->vector_bytes, size);
    batch->lanes = lanes & -chunk;
    job->kernels->transpose(batch, size);
    for (int row = 0; batch->lanes < lanes && row < batch->length; row++) {
        char *target = batch->target + row * batch->pitch;
        for (int lane = batch->lanes; lane < lanes; lane++)
            store_element(target + lane * size,
                          load_element(batch->source + lane * batch->stride + row * size, size),
                          size);
        pad_row(target, lanes, batch->lanes + chunk, size);
    }
}

Strip feed_transposed(const Job *job, Scratch *scratch, Range outputs, Range elements) {
    const Plan *plan = &job->plan;
    int size = element_size(job);
    int length = (int)elements.count;
    int chunk = panel_chunk(job->kernels->vector_bytes, size);
    int batch_lanes = (int)round_up(divide_up(BATCH_BYTES, (int64_t)length * size), chunk);
    ptrdiff_t stride = plan->kept.loops[0].stride.of[OPERAND_DATA];
    const char *data = plan->input->data + locate_output(plan, outputs.first).of[OPERAND_DATA];
    Strip strip = empty_strip(job->reduction, job->needs, (int)outputs.count, scratch->columns);
    strip.size = length;

    Transposition batch = {
        .stride = stride, .target = scratch->tile, .pitch = (ptrdiff_t)batch_lanes * size};
    Panel panel;
    panel.is_streamed = false;
    panel.selection = NULL;
    panel.selection_pitch = 0;
    panel.position_step = 1;
    for (int row = 0; row < smaller(length, MAX_PANEL_ROWS); row++)
        panel.rows[row] = batch.target + row * batch.pitch;
    for (int lane = 0; lane < strip.lanes; lane += batch_lanes) {
        if (stride == (ptrdiff_t)length * size)
            lane = job->kernels->sum_short_rows(&strip, lane, data + lane * stride, length);
        if (lane == strip.lanes)
            break;
        int lanes = (int)smaller(strip.lanes - lane, batch_lanes);
        const char *later = data + (lane + 2 * batch_lanes) * stride;
        panel.first_lane = lane;
        panel.lanes = (lanes + chunk - 1) & -chunk;
        for (int first = 0; first < length; first += MAX_PANEL_ROWS) {
            panel.row_count = batch.length = (int)smaller(length - first, MAX_PANEL_ROWS);
            panel.fresh = first == 0;
            panel.last = first + MAX_PANEL_ROWS >= length;
            panel.position = first;
            for (int row = 0; row < panel.row_count; row++)
                panel.ahead[row] = later + (first + row) * batch.pitch;
            batch.ahead = later + first * batch.pitch;
            batch.source = data + lane * stride + first * size;
            fill_panel(job, &batch, lanes);
            take_panel(job, &strip, &panel, false);
        }
    }
    return strip;
}
