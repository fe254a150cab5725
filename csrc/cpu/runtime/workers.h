// Tasks on the thread pool that can fail, and that need more memory than a thread's scratch.
#pragma once

#include "core/base/common.h"
#include "core/types.h"

typedef struct {
    // `memory` is the thread's own, aligned for any vector. It starts with `zeroed_bytes` of zeros,
    // and lasts from one task to the next.
    Status (*run)(const void *context, int64_t index, void *memory);
    const void *context;
    int64_t count;
    size_t bytes, zeroed_bytes;
} Tasks;

// Stops at the first failure or interrupt.
Status run_tasks(Tasks tasks, int threads);

// How many threads to use, if each should have at least `share` of the work.
int threads_for(double work, double share);
