// What a back end must collect for each statistic of a Reduction (core/types.h).
#pragma once

#include "core/ops/requantizer.h"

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

INLINE unsigned reduction_needs(const Reduction *reduction) {
    unsigned needs = 0;
    for (int i = 0; i < reduction->output_count; i++)
        needs |= statistic_needs(reduction->outputs[i].statistic);
    return needs;
}

INLINE bool keeps_states(const Reduction *reduction) {
    return reduction->outputs[0].statistic >= STAT_STATE;
}
