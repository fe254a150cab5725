// Reads some outputs' elements a second time, and sums them exactly.
#include <stdlib.h>

#include "core/layout/gather.h"
#include "cpu/reduce/job.h"
#include "cpu/runtime/pool.h"

// Sums the outputs block by block, so that neighbours share their cache lines.
static void sum_elements(const Job *job, Scratch *scratch, const Offsets *bases, int count,
                         Range elements) {
    const Plan *plan = &job->plan;
    memset(scratch->sums, 0, count * sizeof(Sums));
    for (int64_t done = 0; done < elements.count && !is_interrupted(); done += EXACT_BLOCK) {
        int64_t first = elements.first + done;
        int length = (int)smaller(elements.count - done, EXACT_BLOCK);
        for (int i = 0; i < count; i++) {
            gather_elements(plan, &plan->reduced, &bases[i], first, length, scratch->tile);
            bool all_selected =
                plan->input->mask_count == 0 || gather_selection(plan, &plan->reduced, &bases[i],
                                                                 first, length, scratch->selection);
            job->kernels->add_exactly(&scratch->sums[i], plan->input->dtype, job->needs,
                                      scratch->tile, all_selected ? NULL : scratch->selection,
                                      length);
        }
    }
}

typedef struct {
    const Job *job;
    const Offsets *bases;
    int count;
    Mutex lock;
    _Atomic Status status;
    Sums totals[FALLBACK_LANES];
} Fallback;

static void sum_part(void *context, int64_t part) {
    Fallback *shared = context;
    Scratch *scratch = thread_scratch();
    if (!scratch) {
        shared->status = STATUS_NO_MEMORY;
        return;
    }
    sum_elements(shared->job, scratch, shared->bases, shared->count,
                 part_elements(shared->job, part));
    lock_mutex(&shared->lock);
    for (int i = 0; i < shared->count; i++) {
        long_accumulator_merge(&shared->totals[i].values, &scratch->sums[i].values);
        long_accumulator_merge(&shared->totals[i].squares, &scratch->sums[i].squares);
    }
    unlock_mutex(&shared->lock);
}

Status exact_fallback(const Job *job, Scratch *scratch, const Offsets *bases, int count) {
    if (job->schedule.parts == 1) {
        sum_elements(job, scratch, bases, count, part_elements(job, 0));
        return is_interrupted() ? STATUS_INTERRUPTED : STATUS_OK;
    }
    Fallback *shared = malloc(sizeof *shared);
    if (!shared)
        return STATUS_NO_MEMORY;
    *shared = (Fallback){job, bases, count, .lock = MUTEX_INITIALIZER};
    pool_run(sum_part, shared, job->schedule.parts, job->schedule.threads);
    memcpy(scratch->sums, shared->totals, count * sizeof(Sums));
    Status status = is_interrupted() ? STATUS_INTERRUPTED : shared->status;
    free(shared);
    return status;
}
