// Shares the writing of a range among threads.
#include "core/base/cancel.h"
#include "core/base/float_mode.h"
#include "cpu/cpu.h"
#include "cpu/runtime/isa.h"
#include "cpu/runtime/pool.h"

// A task fills a huge page or more of the common types, so threads seldom fault on the same one.
enum { TASK_ELEMENTS = 1 << 20 };

typedef struct {
    const Arange *range;
    char *data;
    ThresholdTable table; // of a quantized range
} ArangeJob;

static void write_intervals(const ArangeJob *job, int64_t first, int64_t end) {
    const Arange *range = job->range;
    for (int interval = 1; interval < TOP_INTERVAL; interval++) {
        int64_t low = job->table.thresholds[interval - 1], high = job->table.thresholds[interval];
        int64_t from = larger(range->step.negative ? 1 - high : low, first);
        int64_t to = smaller(range->step.negative ? 1 - low : high, end);
        if (from < to)
            memset(job->data + from, element_in(interval, range->dtype), to - from);
    }
}

static void write_part(void *context, int64_t task) {
    const ArangeJob *job = context;
    const Arange *range = job->range;
    int64_t first = task * TASK_ELEMENTS, end = smaller(first + TASK_ELEMENTS, range->length);
    if (is_interrupted())
        return;
    if (range->scale > 0) {
        write_intervals(job, first, end);
        return;
    }
    for (; first < end; first += ARANGE_BLOCK)
        active_kernels()->write_arange(range, first, (int)smaller(end - first, ARANGE_BLOCK),
                                       job->data + first * dtype_size(range->dtype));
}

// NOLINTNEXTLINE(readability-non-const-parameter): the tasks write to it
void cpu_write_arange(const Arange *range, char *data) {
    ArangeJob job = {range, data};
    FloatMode mode = enter_default_float_mode();
    if (range->scale > 0 && range->length > 0)
        arange_thresholds(range, &job.table);
    pool_run(write_part, &job, divide_up(range->length, TASK_ELEMENTS),
             (int)smaller(tensorstats_get_num_threads(), MAX_JOB_THREADS));
    restore_float_mode(mode);
}
