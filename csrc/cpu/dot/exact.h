// One dot product with no shortcuts, for an output that a faster pass could not decide.
#pragma once

#include "core/ops/vecdot.h"

// Elements of a native type, in native byte order, `stride` bytes apart.
typedef struct {
    const char *data;
    ptrdiff_t stride;
    DType dtype;
} Strided;

// Rounds it as a sum is rounded. It needs the default float mode, and is not interrupted.
Status exact_dot(Strided a, Strided b, int64_t length, DType result, bool wrap, uint64_t *bits);
