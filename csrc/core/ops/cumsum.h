// Cumulative sums: the request.
#pragma once

#include "core/types.h"

// The input has at least one element, and no pager. Each sum runs over the axes in C order. The
// output has the input's shape, in C order.
typedef struct {
    const Input *input;
    uint64_t axes;
    Output output;
    bool wrap; // integer results are taken modulo 2^bits
} Cumsum;
