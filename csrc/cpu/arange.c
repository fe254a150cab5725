// Shares the writing of a range among threads.
#include "core/base/cancel.h"
#include "core/base/float_mode.h"
#include "cpu/cpu.h"
#include "cpu/runtime/isa.h"
#include "cpu/runtime/pool.h"

// A huge page or more for the common types, so that threads seldom fault on the same one.
enum { TASK_ELEMENTS = 1 << 20 };

typedef struct {
    const Arange *range;
    char *data;
    ThresholdTable table; // of a quantized range
} Writing;

static void write_intervals(const Writing *writing, int64_t first, int64_t end) {
    const Arange *range = writing->range;
    for (int interval = 1; interval < TOP_INTERVAL; interval++) {
        int64_t low = writing->table.thresholds[interval - 1],
                high = writing->table.thresholds[interval];
        int64_t from = larger(range->step.negative ? 1 - high : low, first);
        int64_t to = smaller(range->step.negative ? 1 - low : high, end);
        if (from < to)
            memset(writing->data + from, element_in(interval, range->dtype), to - from);
    }
}

static void write_part(void *context, int64_t task) {
    const Writing *writing = context;
    const Arange *range = writing->range;
    int64_t first = task * TASK_ELEMENTS, end = smaller(first + TASK_ELEMENTS, range->length);
    if (is_interrupted())
        return;
    if (range->scale > 0) {
        write_intervals(writing, first, end);
        return;
    }
    for (; first < end; first += ARANGE_BLOCK)
        active_kernels()->write_arange(range, first, (int)smaller(end - first, ARANGE_BLOCK),
                                       writing->data + first * dtype_size(range->dtype));
}

// NOLINTNEXTLINE(readability-non-const-parameter): the tasks write to it
void cpu_write_arange(const Arange *range, char *data) {
    Writing writing = {range, data};
    FloatMode mode = enter_default_float_mode();
    if (range->scale > 0 && range->length > 0)
        arange_thresholds(range, &writing.table);
    pool_run(write_part, &writing, divide_up(range->length, TASK_ELEMENTS),
             (int)smaller(tensorstats_get_num_threads(), MAX_JOB_THREADS));
    restore_float_mode(mode);
}
