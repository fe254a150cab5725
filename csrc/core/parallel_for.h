// How an application lends its threads: the signature of PyTorch's torch_parallel_for().
#pragma once

#include <stdint.h>

// Cuts the range into pieces of at least `grain`, and returns when `body` has taken them all.
typedef int32_t ParallelFor(int64_t begin, int64_t end, int64_t grain,
                            void (*body)(int64_t begin, int64_t end, void *context), void *context);
