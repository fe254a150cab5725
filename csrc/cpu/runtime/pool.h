// A small thread pool. Workers start on first use, sleep when idle and do not survive a fork;
// the child starts its own. (OpenMP's would hang there, and data loaders fork.)
#pragma once

#include "core/parallel_for.h"
#include "core/platform/platform.h"

enum {
    MAX_THREADS = 1024,
    MAX_JOB_THREADS = 64, // that one call really uses
};

// The most threads that one call may use, its own included. Exported for threadpoolctl.
EXPORTED int tensorstats_get_num_threads(void);
EXPORTED void tensorstats_set_num_threads(int count);

// Makes this thread's calls run on the application's threads, or with NULL on the pool's again.
void borrow_threads(ParallelFor *parallel_for);

typedef void Task(void *context, int64_t index);

// Calls task(context, i) for each i below `count`, on up to `threads` threads, and returns when
// all are done. The caller takes tasks too, and takes them all if the pool is busy.
void pool_run(Task *task, void *context, int64_t count, int threads);
