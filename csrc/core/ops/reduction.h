// One call, as the binding hands it to a back end.
#pragma once

#include "core/ops/requantizer.h"

enum {
    MAX_DIMS = 64, // NumPy's own limit
    MAX_MASKS = 3, // `where`, and the masks of x and of `where` when they are masked arrays
};

// The error bounds and the widths of the exact sums rest on this limit.
#define MAX_ELEMENTS (1LL << 48)

typedef enum {
    // The fields of ts.Stats, in its order.
    STAT_SIZE,
    STAT_COUNT,
    STAT_NAN_COUNT,
    STAT_POSINF_COUNT,
    STAT_NEGINF_COUNT,
    STAT_ZERO_COUNT,
    STAT_MIN,
    STAT_MAX,
    STAT_ABSMAX,
    STAT_SUM,
    STAT_MEAN,
    STAT_VAR,
    STAT_STD,
    STAT_NORM,
    STAT_RMS,
    // The rest stand alone in their reduction.
    STAT_NONZERO_COUNT,
    STAT_SUMSQ,
    STAT_NORM1,
    STAT_ARGMIN,
    STAT_ARGMAX,
    STAT_PROD,
    STAT_QUANTIZED_MEAN,
    STAT_STATE,           // added to the output, which is of core/ops/state.h
    STAT_MAGNITUDE_STATE, // the same, with only the counts and the sum of magnitudes
} Statistic;

enum { MAX_OUTPUTS = STAT_RMS + 1 };

// What must be collected from the elements, beyond the counts of NaNs and infinities.
enum {
    NEED_EXTREMA = 1 << 0,
    NEED_NONZERO = 1 << 1,
    NEED_SUM = 1 << 2,
    NEED_SQUARES = 1 << 3,
    NEED_ABSOLUTE = 1 << 4, // the sum is of magnitudes
    NEED_POSITION = 1 << 5,
    NEED_PRODUCT = 1 << 6,
};

INLINE unsigned statistic_needs(Statistic statistic) {
    switch (statistic) {
    case STAT_ZERO_COUNT:
    case STAT_NONZERO_COUNT: return NEED_NONZERO;
    case STAT_MIN:
    case STAT_MAX:
    case STAT_ABSMAX: return NEED_EXTREMA;
    case STAT_SUM:
    case STAT_MEAN:
    case STAT_QUANTIZED_MEAN: return NEED_SUM;
    case STAT_VAR:
    case STAT_STD: return NEED_SUM | NEED_SQUARES;
    case STAT_NORM:
    case STAT_RMS:
    case STAT_SUMSQ: return NEED_SQUARES;
    case STAT_NORM1:
    case STAT_MAGNITUDE_STATE: return NEED_SUM | NEED_ABSOLUTE;
    case STAT_STATE: return NEED_EXTREMA | NEED_NONZERO | NEED_SUM | NEED_SQUARES;
    case STAT_ARGMIN:
    case STAT_ARGMAX: return NEED_POSITION;
    case STAT_PROD: return NEED_PRODUCT;
    default: return 0;
    }
}

// Which of the selected elements a statistic leaves out.
typedef enum { SKIP_NOTHING, SKIP_NAN, SKIP_NONFINITE } Skip;

// Memory on a Vulkan device. An operand that lies there has no `data`, and is dense but for
// broadcasting.
typedef struct Resident Resident;

// Elements that reach the host a page at a time. An input with a pager has no `data` and at most
// one mask. Both are dense with the kept axes outermost, so that one thread reads them in order.
typedef struct Pager Pager;
struct Pager {
    int64_t first, end; // the elements at hand
    const char *data, *flags;
    bool (*turn_to)(Pager *pager, int64_t element); // after a failure the results are void
};

// Booleans of the input's shape.
typedef struct {
    const char *data;
    const Resident *resident; // only if there is no other mask
    ptrdiff_t strides[MAX_DIMS];
    bool hides; // true leaves an element out, as in a masked array
} Mask;

typedef struct {
    DType dtype;
    const char *data;
    const Resident *resident;
    Pager *pager;
    int ndim;
    int64_t shape[MAX_DIMS];
    ptrdiff_t strides[MAX_DIMS];
    bool swapped; // stored in the other byte order
    bool negated; // stands for the negatives of what is stored
    int mask_count;
    Mask masks[MAX_MASKS];
} Input;

typedef struct {
    Statistic statistic;
    DType dtype;
    char *data; // C-contiguous over the kept axes
    bool has_initial;
    uint64_t initial; // an element of `dtype`
} Output;

typedef struct {
    Input input;
    uint64_t reduced_axes; // a bit for each axis
    Skip skip;
    double ddof;
    bool wrap;                      // integer results are taken modulo 2^bits
    const Requantizer *requantizer; // only for STAT_QUANTIZED_MEAN
    const Resident
        *accumulator; // takes the place of STAT_STATE's output, and the call does not wait
    int output_count;
    Output outputs[MAX_OUTPUTS];
} Reduction;

INLINE unsigned reduction_needs(const Reduction *reduction) {
    unsigned needs = 0;
    for (int i = 0; i < reduction->output_count; i++)
        needs |= statistic_needs(reduction->outputs[i].statistic);
    return needs;
}

INLINE bool keeps_states(const Reduction *reduction) {
    return reduction->outputs[0].statistic >= STAT_STATE;
}
