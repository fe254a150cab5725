// Counts of the rarer paths taken since start-up, so that tests can prove that they reached them.
#pragma once

#include <stdatomic.h>

#include "core/base/common.h"

#define FOR_EACH_COUNTER(X)                                                                      \
    X(MISSPECULATIONS, "misspeculations") /* passes over a block that had to be repeated */      \
    X(ROUNDED_EXACTLY, "rounded_exactly") /* outputs that needed multi-word arithmetic */        \
    X(READ_AGAIN, "read_again")           /* outputs whose elements were summed a second time */ \
    X(SCALAR_BLOCKS, "scalar_blocks")     /* blocks of that second sum taken one by one */       \
    X(POOL_JOBS, "pool_jobs")             /* times that the thread pool was woken */             \
    X(PIPELINES, "pipelines")             /* GPU pipelines built */                              \
    X(SUBMISSIONS, "submissions")         /* batches of GPU commands */                          \
    X(DISPATCHES, "dispatches")           /* of shaders */                                       \
    X(SCRATCH_BYTES, "scratch_bytes") /* of records, each time that they are written or read */  \
    X(SHADER_ELEMENTS, "shader_elements")     /* elements that shaders report having read */     \
    X(SHADER_ROUNDS, "shader_rounds")         /* of subgroups, at least */                       \
    X(SHADER_SPILLS, "shader_spills")         /* such rounds that spilled, at least */           \
    X(SHADER_RESULTS, "shader_results")       /* outputs that a shader wrote   */                \
    X(BYTES_TO_DEVICE, "bytes_to_device")     /* of elements and masks */                        \
    X(BYTES_FROM_DEVICE, "bytes_from_device") /* of elements, results and records */

#define COUNTER_ENUMERATOR(id, name) COUNTER_##id,
typedef enum { FOR_EACH_COUNTER(COUNTER_ENUMERATOR) COUNTER_COUNT } Counter;

extern _Atomic int64_t counters[COUNTER_COUNT];

INLINE void count_event(Counter counter, int64_t times) {
    if (times > 0)
        atomic_fetch_add_explicit(&counters[counter], times, memory_order_relaxed);
}
