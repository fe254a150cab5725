#include "kernels/table.h"

#define QUOTE(isa) #isa
#define QUOTE_EXPANDED(isa) QUOTE(isa)

const Kernels PER_ISA(kernels) = {
    .name = QUOTE_EXPANDED(ISA),
    .vector_bytes = VECTOR_BYTES,
    .summary = &PER_ISA(summary_family),
    .position = &PER_ISA(position_family),
    .product = &PER_ISA(product_family),
    .transpose = PER_ISA(transpose),
    .sum_short_rows = PER_ISA(sum_short_rows),
    .sum_run = PER_ISA(sum_run),
    .sum_columns = PER_ISA(sum_columns),
    .add_exactly = PER_ISA(add_exactly),
    .write_arange = PER_ISA(write_arange),
    .find_bins = PER_ISA(find_bins),
    .errors = &PER_ISA(error_kernels),
    .dots = &PER_ISA(dot_kernels),
    .matmul = &PER_ISA(matmul_kernels),
    .scans = &PER_ISA(scan_kernels),
};
