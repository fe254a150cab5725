// Runs shaders/baseline.comp over a resident array, as directly as the queue allows.
#include "gpu/operations.h"

enum { QUAD_BYTES = 16, MAX_THREADS = RECORD_BYTES / QUAD_BYTES };

bool run_baseline(const Resident *resident, bool sums, int steps, Fault *fault) {
    Device *device = resident->device;
    for (int64_t byte = 0; byte < resident->bytes; byte += resident->block_bytes) {
        Region block = block_at(resident, byte);
        Baseline baseline = {block.bytes / QUAD_BYTES, .lanes = device->limits.lanes};
        baseline.steps = clamp(steps, divide_up(baseline.quads + 1, MAX_THREADS), 4096);
        Dispatch work = {
            {SHADER_BASELINE, {.features = sums ? WANTS_SUM : 0, .group_threads = GROUP_THREADS}},
            &baseline,
            sizeof baseline,
            block,
            .records = {device->records.handle, 0, RECORD_BYTES},
            .groups = {
                groups_for(round_up(divide_up(baseline.quads, baseline.steps), baseline.lanes)),
                1}};
        if (!begin_task(device, 0, 0, fault) || !dispatch(device, &work, fault))
            return false;
    }
    return finish_work(device, fault);
}
