// Turns a strip's sums into quantized means. The sums are below 2^53, so their balls are doubles.
#include "kernels/results.h"

// Rounds estimates by adding INTEGER_PIVOT, and returns whether one is near a tie. They must fit an
// int. Only the leading bits of the distances are compared, which may raise a false alarm.
static bool round_estimates(const Requantizer *shared, const double *sums, uint8_t *elements,
                            int count) {
    const Requantizer to = *shared; // a copy, which the stores cannot alias
    int32_t farthest = 0;           // of the estimates, from their integers
#pragma omp simd reduction(max : farthest)
    for (int i = 0; i < count; i++) {
        double x = estimate_level(&to, sums[i]), nearest = x + INTEGER_PIVOT - INTEGER_PIVOT;
        int32_t distance = (int32_t)(double_bits(fabs(x - nearest)) >> 32);
        farthest = distance > farthest ? distance : farthest;
        elements[i] = level_element((int)nearest + to.out_zero_point, to.dtype);
    }
    return farthest >= (int32_t)(double_bits(NEARLY_HALF) >> 32);
}

static void requantize_exactly(const Requantizer *to, const double *sums, uint8_t *elements,
                               int count) {
    bool fit = to->factor * (double)to->count * UINT8_MAX < 0x1p30;
    if (fit && !round_estimates(to, sums, elements, count))
        return;
    for (int i = 0; i < count; i++)
        if (!fit || is_near_tie(estimate_level(to, sums[i])))
            elements[i] = level_element((int)level_of(to, sums[i], false), to->dtype);
}

// Requantizes with TFLite's or XNNPACK's arithmetic. With `as_xnnpack` constant, it vectorizes.
INLINE void emulate(const Requantizer *shared, bool as_xnnpack, bool ties_go_up, const double *sums,
                    uint8_t *elements, int count) {
    const Requantizer to = *shared;
#pragma omp simd
    for (int i = 0; i < count; i++) {
        int level = as_xnnpack ? xnnpack_level(&to, sums[i])
                               : tflite_level(&to, sums[i], ties_go_up) + (int)to.bias;
        elements[i] = level_element(level, DTYPE_INT8);
    }
}

// Whether every result is defined. Levels rise with the sum, so the extremes nearly always show it.
static bool are_defined(const Requantizer *to, bool ties_go_up, const double *sums, int count) {
    bool defined = is_defined(level_of(to, (double)to->count * INT8_MIN, ties_go_up)) &&
                   is_defined(level_of(to, (double)to->count * INT8_MAX, ties_go_up));
    for (int i = 0; !defined && i < count; i++)
        if (!is_defined(level_of(to, sums[i], ties_go_up)))
            return false;
    return true;
}

void PER_ISA(finish_quantized_mean)(Strip *strip, char *results) {
    const Requantizer *to = strip->reduction->requantizer;
    for (int lane = 0, count; lane < strip->lanes; lane += count) {
        Stretch stretch = stretch_at(to, strip->first_output + lane);
        count = (int)smaller(stretch.count, strip->lanes - lane);
        const double *sums = (const double *)cell(strip, COLUMN_SUM, lane);
        uint8_t *elements = (uint8_t *)results + lane;
        if (to->arithmetic == ARITHMETIC_EXACT)
            requantize_exactly(to, sums, elements, count);
        else if (!are_defined(to, stretch.ties_go_up, sums, count)) // core/ops/totals.c refuses
            for (int any = 0; any < strip->lanes; any += REAL_LANES)
                mark_pending(&(Destination){strip}, any, ALL_LANES);
        else if (to->arithmetic == ARITHMETIC_XNNPACK)
            emulate(to, true, false, sums, elements, count);
        else
            emulate(to, false, stretch.ties_go_up, sums, elements, count);
    }
}
