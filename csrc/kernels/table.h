// The tables of products and scans, in one instruction set's build.
#pragma once

#include "kernels/build.h"

extern const struct DotKernels PER_ISA(dot_kernels);
extern const struct MatmulKernels PER_ISA(matmul_kernels);
extern const struct ScanKernels PER_ISA(scan_kernels);
