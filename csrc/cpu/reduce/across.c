// Feeds a strip many outputs at a time, in panels: in place where the outputs' elements lie side by
// side, else gathered.
#include "core/layout/gather.h"
#include "cpu/reduce/job.h"

enum {
    GATHERED_ROWS_AHEAD = 4, // to prefetch
    CACHED_BYTES = 1 << 19,  // prefetching so small an input would only slow plain sums
};

typedef struct {
    const Job *job;
    Scratch *scratch;
    Strip strip;
    Range outputs;
    Offsets start; // of the first lane, relative to a row
    bool in_place;
    bool row_masked;
    int pitch;        // lanes, in whole chunks
    bool is_streamed; // as in Panel
    bool fresh;
    ptrdiff_t onward; // from a row of the last panel to what is probably read next
} Feeder;

typedef struct {
    int count;
    int64_t position;
    const char *data[MAX_PANEL_ROWS]; // of the first lane
    Offsets bases[MAX_PANEL_ROWS];    // only where lanes or masks must be gathered
} Rows;

static const char *row_data(const Feeder *feeder, const Offsets *row) {
    return feeder->job->plan.input->data + row->of[OPERAND_DATA] + feeder->start.of[OPERAND_DATA];
}

static bool is_selected(const Feeder *feeder, const Offsets *row) {
    const Input *input = feeder->job->plan.input;
    for (int i = 0; i < input->mask_count; i++) {
        ptrdiff_t offset = row->of[OPERAND_MASK + i] + feeder->start.of[OPERAND_MASK + i];
        if ((input->masks[i].data[offset] != 0) == input->masks[i].hides)
            return false;
    }
    return true;
}

// Takes the next rows, up to position `end`.
static void take_rows(const Feeder *feeder, Cursor *cursor, int64_t *position, int64_t end,
                      Rows *rows) {
    const Job *job = feeder->job;
    int packing = job->schedule.packing;
    int wanted = job->schedule.panel_rows;
    rows->position = *position;
    int64_t steps = smaller((int64_t)wanted * packing, end - *position);
    if (feeder->in_place && job->plan.input->mask_count == 0 && steps > 0 &&
        steps <= cursor_run(cursor)) {
        const char *first = row_data(feeder, &cursor->at);
        ptrdiff_t stride = packing * job->plan.reduced.loops[0].stride.of[OPERAND_DATA];
        rows->count = (int)steps >> __builtin_ctz(packing);
        for (int row = 0; row < rows->count; row++)
            rows->data[row] = first + row * stride;
        *position += steps;
        cursor_advance(cursor, steps);
        return;
    }
    for (rows->count = 0; rows->count < wanted && *position < end; *position += packing) {
        if (feeder->row_masked && *position % 4096 == 0 && is_interrupted())
            return; // all the rest may be masked, and so never fill a panel
        if (!feeder->row_masked || is_selected(feeder, &cursor->at)) {
            rows->data[rows->count] = row_data(feeder, &cursor->at);
            rows->bases[rows->count++] = cursor->at;
        }
        cursor_advance(cursor, packing);
    }
}

static void select_lanes(const Feeder *feeder, const Rows *rows, Panel *panel) {
    const Plan *plan = &feeder->job->plan;
    bool all_selected = true;
    for (int row = 0; row < rows->count; row++)
        all_selected &= gather_selection(plan, &plan->kept, &rows->bases[row],
                                         feeder->outputs.first, feeder->outputs.count,
                                         feeder->scratch->selection + row * feeder->pitch);
    panel->selection = all_selected ? NULL : feeder->scratch->selection;
}

// Whether software should prefetch for plain sums. The hardware of a Zen 3 does better on long
// rows.
static bool wants_prefetching(const Job *job, int lanes) {
    return input_bytes(job) > CACHED_BYTES &&
           (lanes * element_size(job) < LONG_ROW_BYTES || job->kernels->vector_bytes == 64);
}

// Whole chunks are read where they are. The last few lanes are copied, since the kernels would
// read past them.
static void feed_in_place(Feeder *feeder, const Rows *rows, const Rows *next, Panel *panel) {
    const Job *job = feeder->job;
    int size = element_size(job);
    int chunk = panel_chunk(job->kernels->vector_bytes, size);
    int lanes = feeder->strip.lanes;
    panel->lanes = lanes / chunk * chunk;
    memcpy((void *)panel->rows, (const void *)rows->data, rows->count * sizeof *rows->data);
    memcpy((void *)panel->ahead, (const void *)next->data, next->count * sizeof *next->data);
    for (int row = next->count; row < rows->count; row++)
        panel->ahead[row] = rows->data[row] + feeder->onward;
    panel->is_streamed = feeder->is_streamed;
    take_panel(job, &feeder->strip, panel, wants_prefetching(job, lanes));
    panel->is_streamed = false;
    if (panel->lanes == lanes)
        return;
    panel->first_lane = panel->lanes;
    panel->lanes = chunk;
    if (panel->selection)
        panel->selection += panel->first_lane;
    for (int row = 0; row < rows->count; row++) {
        char *copy = feeder->scratch->tile + row * chunk * size;
        memcpy(copy, panel->rows[row] + panel->first_lane * size,
               (size_t)(lanes - panel->first_lane) * size);
        pad_row(copy, lanes - panel->first_lane, chunk, size);
        panel->rows[row] = copy;
        panel->ahead[row] += panel->first_lane * size;
    }
    take_panel(job, &feeder->strip, panel, false);
}

// Returns how many lanes plain sums could take where they are.
static int feed_spaced(Feeder *feeder, const Rows *rows, Panel *panel) {
    const Job *job = feeder->job;
    Spacing spacing = spacing_of(job, &job->plan.kept);
    for (int row = 0; row < rows->count; row++)
        panel->rows[row] = panel->ahead[row] = rows->data[row];
    panel->lanes = feeder->strip.lanes & -panel_chunk(job->kernels->vector_bytes, sizeof(float));
    return job->kernels->sum_columns(&feeder->strip, panel, &spacing, false);
}

// Only a spaced strip can be wider than the tile.
static void feed_gathered(Feeder *feeder, const Rows *rows, Panel *panel) {
    const Job *job = feeder->job;
    const Plan *plan = &job->plan;
    int size = element_size(job), first = 0, most = feeder->pitch;
    ptrdiff_t ahead = GATHERED_ROWS_AHEAD * plan->reduced.loops[0].stride.of[OPERAND_DATA];
    if (is_spaced(job, &plan->kept)) {
        first = feed_spaced(feeder, rows, panel);
        most = TILE_BYTES / (MAX_PANEL_ROWS * size);
    }
    for (; first < feeder->pitch; first += most) {
        int lanes = (int)smaller(feeder->strip.lanes - first, most);
        panel->first_lane = first;
        panel->lanes = (int)smaller(feeder->pitch - first, most);
        for (int row = 0; row < rows->count; row++) {
            char *copy = feeder->scratch->tile + (ptrdiff_t)row * panel->lanes * size;
            gather_ahead(plan, &plan->kept, &rows->bases[row], feeder->outputs.first + first, lanes,
                         copy, ahead);
            pad_row(copy, lanes, panel->lanes, size);
            panel->rows[row] = panel->ahead[row] = copy;
        }
        take_panel(job, &feeder->strip, panel, false);
    }
}

static void start_panel(Feeder *feeder, Panel *panel, int row_count, int64_t position) {
    panel->row_count = row_count;
    panel->is_streamed = false;
    panel->selection = NULL;
    panel->selection_pitch = feeder->pitch;
    panel->first_lane = 0;
    panel->fresh = feeder->fresh;
    panel->last = feeder->job->plan.reduced.size <= feeder->job->schedule.panel_rows;
    panel->position = position;
    panel->ahead[0] = NULL; // for a panel with no rows
    panel->position_step = feeder->job->schedule.packing;

    feeder->fresh = false;
    feeder->strip.size += row_count;
}

// Feeds the last rows, too few to fill a packed one, with the lanes past them masked.
static void feed_leftover(Feeder *feeder, const Offsets *base, Range leftover) {
    Scratch *scratch = feeder->scratch;
    int64_t present = leftover.count * feeder->outputs.count;
    memcpy(scratch->tile, row_data(feeder, base), present * element_size(feeder->job));
    memset(scratch->selection, 0, feeder->pitch);
    memset(scratch->selection, 1, present);
    Panel panel;
    start_panel(feeder, &panel, 1, leftover.first);
    panel.rows[0] = panel.ahead[0] = scratch->tile;
    panel.selection = scratch->selection;
    panel.lanes = feeder->pitch;
    feeder->job->family->across(&feeder->strip, &panel);
}

// Merges the halves of a packed strip until each output has one lane.
static void unpack(const Job *job, Strip *strip) {
    for (int rows = job->schedule.packing / 2; rows > 0; rows /= 2) {
        strip->lanes /= 2;
        merge_strips(job, strip, strip, strip->lanes, rows);
    }
}

Strip feed_across(const Job *job, Scratch *scratch, Range outputs, Range elements) {
    const Plan *plan = &job->plan;
    int packing = job->schedule.packing;
    int lanes = (int)outputs.count * packing;
    Cursor cursor;
    cursor_start(&cursor, &plan->kept, &(Offsets){0}, outputs.first);
    Feeder feeder = {
        job,     scratch,   empty_strip(job->reduction, job->needs, lanes, scratch->columns),
        outputs, cursor.at, .fresh = true};
    feeder.in_place = is_dense(plan, &plan->kept) && outputs.count <= cursor_run(&cursor);
    feeder.row_masked = feeder.in_place && masks_take_whole_rows(job);
    feeder.pitch = (int)round_up(lanes, panel_chunk(job->kernels->vector_bytes, element_size(job)));

    int64_t row_bytes = (int64_t)lanes * element_size(job);
    bool rows_adjacent = plan->reduced.loops[0].stride.of[OPERAND_DATA] * packing == row_bytes;
    feeder.is_streamed = rows_adjacent && plan->reduced.depth == 1 &&
                         plan->input->mask_count == 0 && is_worth_streaming(job);
    feeder.onward =
        row_bytes *
        (rows_adjacent ? smaller(elements.count / packing, job->schedule.panel_rows) : 1);

    int64_t position = elements.first;
    int64_t end = elements.first + elements.count / packing * packing;
    Rows batches[2];
    Rows *rows = &batches[0];
    Rows *next = &batches[1];
    cursor_start(&cursor, &plan->reduced, &plan->origin, position);
    take_rows(&feeder, &cursor, &position, end, rows);
    int64_t panels = 0;
    do {
        take_rows(&feeder, &cursor, &position, end, next);
        Panel panel;
        start_panel(&feeder, &panel, rows->count, rows->position);
        if (plan->input->mask_count > 0 && !feeder.row_masked)
            select_lanes(&feeder, rows, &panel);
        if (feeder.in_place)
            feed_in_place(&feeder, rows, next, &panel);
        else
            feed_gathered(&feeder, rows, &panel);
        Rows *done = rows;
        rows = next;
        next = done;
    } while (rows->count > 0 && !is_interrupted_at(panels++));
    if (elements.count % packing > 0 && position == end)
        feed_leftover(&feeder, &cursor.at, (Range){end, elements.count % packing});
    unpack(job, &feeder.strip);
    return feeder.strip;
}
