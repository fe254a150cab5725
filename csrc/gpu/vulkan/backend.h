// What the files of the Vulkan back end share. backend.c has its table of functions.
#pragma once

#include "core/backend.h"

enum { MAX_VULKAN_DEVICES = MAX_DEVICES };

// X(name): what bounds the work on a device. Each but the last is a power of two.
#define FOR_EACH_LIMIT(X)                                                   \
    X(block_bytes)    /* in one allocation, and so in one binding */        \
    X(staging_bytes)  /* that cross to or from the host in one batch */     \
    X(batch_elements) /* that one batch reads, so that no watchdog fires */ \
    X(threads)        /* that fill the device */                            \
    X(lanes)          /* neighbouring threads whose loads coalesce */       \
    X(group_threads)  /* in a workgroup that reads elements */              \
    X(shared_bytes)   /* that a workgroup uses */                           \
    X(burst_bytes)    /* that a thread loads before it waits for any */     \
    X(memory_bytes)   /* in all resident arrays */

#define LIMIT_FIELD(name) int64_t name;
typedef struct {
    FOR_EACH_LIMIT(LIMIT_FIELD)
} Limits;
