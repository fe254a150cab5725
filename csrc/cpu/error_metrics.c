// Runs the kernels of compare, cast_report and fake_quantize.
#include "kernels/error_metrics.h"

#include <stdlib.h>

#include "core/platform/platform.h"
#include "cpu/cpu.h"
#include "cpu/runtime/isa.h"
#include "cpu/tiles.h"

enum { PART_ELEMENTS = 1 << 18 }; // roughly

_Static_assert(MAX_CAST_BLOCK - TILE_LENGTH <= 0, "a block is scaled within its tile");

// The parts of a visit hold whole blocks.
static Visit visit_in_blocks(const Plan *plan, const Quantizer *quantizer) {
    Visit visit = {plan, .outputs = plan->kept.size, .part_length = PART_ELEMENTS};
    if (quantizer && quantizer->block_size > 0) {
        int64_t block = visit.block_size = quantizer->block_size;
        int64_t row = visit.row_length = quantizer->row_length;
        bool runs_on = row % block == 0 || row == plan->reduced.size;
        visit.part_length = round_up(PART_ELEMENTS, runs_on ? block : row);
    }
    return visit;
}

typedef struct {
    Visit visit;
    Measurement of_parts;
    Mutex *lock; // if they are added to something shared
} MeasuringJob;

// A thread has totals for each of the outputs that it may be reading side by side.
typedef struct {
    ErrorWork work;
    ErrorTotals totals[];
} Measurer;

static void measure_tile(const Visit *visit, void *state, const Tile *tile) {
    const MeasuringJob *job = (const MeasuringJob *)visit;
    Measurer *measurer = state;
    int64_t length = visit->plan->reduced.size, end = tile->position + tile->length;
    ErrorTotals *totals =
        &measurer->totals[tile->length < length ? tile->output % TILE_COLUMNS : 0];
    active_kernels()->errors->measure(&job->of_parts, tile, &measurer->work, totals);
    if (end < length && end % visit->part_length != 0)
        return;
    if (job->lock)
        lock_mutex(job->lock);
    deliver_errors(&job->of_parts, tile->output, totals);
    if (job->lock)
        unlock_mutex(job->lock);
    *totals = (ErrorTotals){0};
}

Status cpu_measure(const Measurement *measurement) {
    Plan plan, other;
    plan_in_order(&plan, measurement->reference, measurement->reduced_axes, true);
    MeasuringJob job = {visit_in_blocks(&plan, measurement->quantizer), *measurement};
    if (measurement->actual) {
        plan_in_order(&other, measurement->actual, measurement->reduced_axes, true);
        job.visit.other = &other;
    }
    int64_t outputs = plan.kept.size;
    job.visit.take = measure_tile;
    job.visit.state_bytes = sizeof(Measurer) + smaller(outputs, TILE_COLUMNS) * sizeof(ErrorTotals);
    ErrorTotals *states = NULL; // which collect the parts of long outputs
    if (plan.reduced.size > job.visit.part_length) {
        states = calloc(outputs, sizeof *states);
        if (!states)
            return STATUS_NO_MEMORY;
        job.of_parts = (Measurement){measurement->reference, measurement->actual,
                                     measurement->quantizer, .states = states};
    }
    Mutex lock = MUTEX_INITIALIZER;
    job.lock = states || measurement->pool ? &lock : NULL;
    Status status = visit_tiles(&job.visit);
    for (int64_t i = 0; states && status == STATUS_OK && i < outputs; i++)
        deliver_errors(measurement, i, &states[i]);
    free(states);
    return status;
}

typedef struct {
    Visit visit;
    const Quantizer *quantizer;
    float *results;
} QuantizingJob;

static void quantize_tile(const Visit *visit, void *state, const Tile *tile) {
    const QuantizingJob *job = (const QuantizingJob *)visit;
    active_kernels()->errors->quantize(job->quantizer, visit->plan->input->dtype, tile, state,
                                       job->results + tile->position);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the job writes them
Status cpu_quantize(const Input *input, const Quantizer *quantizer, float *results) {
    Plan plan;
    plan_in_order(&plan, input, ALL_AXES, true);
    QuantizingJob job = {visit_in_blocks(&plan, quantizer), quantizer, results};
    job.visit.take = quantize_tile;
    job.visit.state_bytes = sizeof(ErrorWork);
    return visit_tiles(&job.visit);
}
