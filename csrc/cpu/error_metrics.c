// Runs the kernels of cast_report and compare.
#include "kernels/error_metrics.h"
#include "cpu/cpu.h"
#include "cpu/runtime/isa.h"
#include "cpu/tiles.h"

_Static_assert(MAX_CAST_BLOCK - TILE_LENGTH <= 0, "a block is scaled within its tile");

typedef struct {
    Visit visit;
    const void *request;
    int64_t parts;
} MetricsJob;

static int64_t findings_index(const Visit *visit, const Tile *tile) {
    return tile->output * ((const MetricsJob *)visit)->parts + tile->position / visit->part_length;
}

static void cast_tile(const Visit *visit, void *state, const Tile *tile) {
    const Cast *cast = ((const MetricsJob *)visit)->request;
    active_kernels()->errors->measure_cast(cast, visit->plan->input->dtype, tile, state,
                                           &cast->findings[findings_index(visit, tile)]);
}

static void compare_tile(const Visit *visit, void *state, const Tile *tile) {
    const Comparison *comparison = ((const MetricsJob *)visit)->request;
    active_kernels()->errors->measure_differences(
        comparison->gain, visit->plan->input->dtype, visit->other->input->dtype, tile, state,
        &comparison->findings[findings_index(visit, tile)]);
}

static Status measure(Visit visit, const void *request) {
    int64_t grain = visit.block_size == 0                      ? 1
                    : visit.row_length % visit.block_size == 0 ? visit.block_size
                                                               : visit.row_length;
    visit.outputs = visit.plan->kept.size;
    visit.part_length = round_up(ERROR_METRICS_PART, grain);
    visit.state_bytes = ERROR_METRICS_WORK_BYTES;
    MetricsJob job = {visit, request, error_metrics_parts(visit.plan->reduced.size)};
    return visit_tiles(&job.visit);
}

Status cpu_measure_cast(const Input *input, uint64_t reduced_axes, const Cast *cast) {
    Plan plan;
    plan_in_order(&plan, input, reduced_axes, true);
    return measure((Visit){&plan, .block_size = cast->block_size, .row_length = cast->row_length,
                           .take = cast_tile},
                   cast);
}

Status cpu_compare(const Input *actual, const Input *reference, uint64_t reduced_axes,
                   const Comparison *comparison) {
    Plan plan, other;
    plan_in_order(&plan, actual, reduced_axes, true);
    plan_in_order(&other, reference, reduced_axes, true);
    return measure((Visit){&plan, &other, .take = compare_tile}, comparison);
}
