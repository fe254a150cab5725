#include "cpu/dot/exact.h"

#include "core/layout/gather.h"
#include "cpu/runtime/isa.h"
#include "kernels/dot.h"

static const char *dense_block(Strided run, int64_t first, int count, char *buffer) {
    int size = dtype_size(run.dtype);
    const char *source = run.data + first * run.stride;
    if (run.stride == size && count % TILE_GRAIN == 0)
        return source;
    copy_elements(buffer, source, run.stride, count, size);
    return buffer;
}

Status exact_dot(Strided a, Strided b, int64_t length, DType result, bool wrap, uint64_t *bits) {
    DotTotal total = {0};
    ExactWork work;
    char buffers[2][EXACT_BLOCK * sizeof(double)];
    for (int64_t first = 0; first < length && total.specials != HAS_NAN; first += EXACT_BLOCK) {
        int count = (int)smaller(length - first, EXACT_BLOCK);
        Tile tile = {dense_block(a, first, count, buffers[0]),
                     dense_block(b, first, count, buffers[1]), .length = count};
        active_kernels()->dots->add_exactly(&total, &tile, a.dtype, b.dtype, &work);
    }
    return round_dot(&total, result, wrap, bits);
}
