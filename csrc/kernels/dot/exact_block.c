// The exact fallback of dot products, for the few outputs that a ball cannot decide.
#include "core/base/counters.h"
#include "kernels/dot.h"
#include "kernels/quantize.h"
#include "kernels/sides.h"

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
    int length = tile->length, vectors = vectors_in(tile);
    double *a = work->widened[0], *b = work->widened[1];
    PER_ISA(widen)(a, tile->data, a_dtype, tile);
    PER_ISA(widen)(b, tile->other, b_dtype, tile);
    Span a_span = span_of((Reals *)a, vectors), b_span = span_of((Reals *)b, vectors);
    if (isinf(a_span.peak) || isinf(b_span.peak))
        total->specials |= find_specials(a, b, length);
    if (total->specials)
        return;
    Side a_side = side_of(a, tile->data, a_dtype, length);
    Side b_side = side_of(b, tile->other, b_dtype, length);
    if (is_tame(a_side, a_span) && is_tame(b_side, b_span)) {
        add_products(&(Total){&total->sum}, (Reals *)a, (Reals *)b, vectors,
                     a_span.peak * b_span.peak, (Reals *)work->terms);
    } else {
        count_event(COUNTER_SCALAR_BLOCKS, 1);
        add_one_by_one(&total->sum, a_side, b_side, 0, length);
    }
}

void PER_ISA(enclose_pairs)(Strip *strip, const PairPanel *panel, PanelWork *work);

const DotKernels PER_ISA(dot_kernels) = {PER_ISA(enclose_pairs), add_exactly};
