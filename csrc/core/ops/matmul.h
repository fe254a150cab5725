// Matrix products: the request.
#pragma once

#include "core/types.h"

// The inputs have the shapes (..., M, K) and (..., K, N), with the same leading extents. No extent
// is 0, and there is no mask or pager. The output is (..., M, N), in C order.
typedef struct {
    const Input *a, *b;
    Output output;
    bool wrap; // integer results are taken modulo 2^bits
} Matmul;
