// The exact fallback of dot products, for the few outputs that a ball cannot decide.
#include "kernels/dot/enclose.h"
#include "kernels/quantize.h"
#include "kernels/sides.h"
#include "kernels/table.h"

// Finite factors count for nothing here, even if their product overflows a double.
static unsigned find_specials(const double *a, const double *b, int length) {
    unsigned specials = 0;
    for (int i = 0; i < length && specials != HAS_NAN; i++)
        if (!isfinite(a[i]) || !isfinite(b[i]))
            specials |= specials_of(a[i] * b[i]);
    return specials;
}

static void add_exactly(DotTotal *total, const Tile *tile, DType a_dtype, DType b_dtype,
                        ExactWork *work) {
    int length = tile->length;
    double *a = work->widened[0], *b = work->widened[1];
    PER_ISA(widen)(a, tile->data, a_dtype, tile);
    PER_ISA(widen)(b, tile->other, b_dtype, tile);
    Side sides[] = {side_of(a, tile->data, a_dtype, length),
                    side_of(b, tile->other, b_dtype, length)};
    if (!add_block((PairSums){{[1] = &total->sum}, 1, 2}, sides, 0, length, (Reals *)work->terms))
        total->specials |= find_specials(a, b, length);
}

const DotKernels PER_ISA(dot_kernels) = {PER_ISA(enclose_pairs), add_exactly};
