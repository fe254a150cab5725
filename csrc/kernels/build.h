// The names that the kernel sources share within one instruction set's build.
#pragma once

#include "kernels/prefetch.h"
#include "simd/vector.h"

#define JOIN(name, isa) name##_##isa
#define JOIN_EXPANDED(name, isa) JOIN(name, isa)
#define PER_ISA(name) JOIN_EXPANDED(name, ISA)

extern const Kernels PER_ISA(kernels);
extern const Family PER_ISA(summary_family), PER_ISA(position_family), PER_ISA(product_family);
extern const struct ErrorKernels PER_ISA(error_kernels);

void PER_ISA(summarize_along)(Strip *strip, const Run *run);
bool PER_ISA(summarize_in_window)(Strip *strip, const Run *run);
void PER_ISA(summarize_float16)(Strip *strip, const Run *run);
bool PER_ISA(summarize_float8)(Strip *strip, const Run *run);
void PER_ISA(summarize_across)(Strip *strip, const Panel *panel);
int PER_ISA(sum_short_rows)(Strip *strip, int lane, const char *rows, int length);
bool PER_ISA(sum_run)(Strip *strip, const Run *run, const Spacing *spacing);
int PER_ISA(sum_columns)(Strip *strip, const Panel *panel, const Spacing *spacing, bool prefetches);
void PER_ISA(finish_summary)(Strip *strip, const Output *output, char *results);
void PER_ISA(finish_quantized_mean)(Strip *strip, char *results);
void PER_ISA(write_arange)(const Arange *range, int64_t first, int count, char *target);
int PER_ISA(find_bins)(const BinLookup *lookup, DType dtype, int64_t output, const Tile *tile,
                       uint32_t *bins);
void PER_ISA(transpose)(const Transposition *job, int size);
void PER_ISA(add_exactly)(Sums *sums, DType dtype, unsigned needs, char *block,
                          const uint8_t *selection, int length);

#define INSTANTIATE(kernel, id, ...)                             \
    static void kernel##_##id(Strip *strip, const void *block) { \
        kernel(DTYPE_##id, strip, block);                        \
    }
#define INSTANCE_NAME(kernel, id, ...) kernel##_##id,

// Compiles kernel(dtype, strip, block) for each dtype, and defines `name` to call the right one.
#define SPECIALIZE(linkage, name, kernel, Block)                                                 \
    FOR_EACH_DTYPE(INSTANTIATE, kernel)                                                          \
    linkage void name(Strip *strip, const Block *block) {                                        \
        static void (*const by_dtype[])(Strip *,                                                 \
                                        const void *) = {FOR_EACH_DTYPE(INSTANCE_NAME, kernel)}; \
        by_dtype[strip->reduction->input.dtype](strip, block);                                   \
    }

INLINE Bits load_column(const Strip *strip, Column column, int lane) {
    return load_bits(cell(strip, column, lane));
}

// Stores a vector of lanes. A run's kernel has its result in every lane, and may store them all,
// since the lanes after its own have no state yet.
INLINE void store_column(Strip *strip, Column column, int lane, Bits bits) {
    store_bits(cell(strip, column, lane), bits);
}
