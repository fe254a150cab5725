// The errors of a cast and of one array against another. A back end measures parts of each output,
// and their sums are then added exactly.
#include <math.h>

#include "api/api.h"

static bool check_on_cpu(const Input *input, const char *name, Fault *fault) {
    return ts_check_input(input, fault) &&
           (backend_of(input->device)->compare ||
            fail(fault, "%s has no kernel for %s; pass device='cpu' or None", name,
                 backend_of(input->device)->name));
}

// A power of two that keeps sums of squares in range. Only float64 elements need one.
static bool choose_gain(const Input *const inputs[], int count, double *gain, Fault *fault) {
    double peak = 0;
    bool needed = false;
    for (int i = 0; i < count; i++) {
        double own = 1;
        if (inputs[i]->dtype == DTYPE_FLOAT64) {
            Reduction absmax = {*inputs[i], ALL_AXES, SKIP_NONFINITE, .output_count = 1,
                                .outputs[0] = {STAT_ABSMAX, DTYPE_FLOAT64, (char *)&own}};
            if (!run_reduction(&absmax, fault))
                return false;
            needed = true;
        }
        peak = fmax(peak, own);
    }
    int exponent;
    frexp(peak, &exponent);
    *gain = needed ? ldexp(1, (int)smaller(400 - exponent, 1000)) : 1;
    return true;
}

// From [outputs][parts] to [outputs] findings, each of which is `bytes` of doubles.
static bool add_parts(const void *found, int64_t outputs, int64_t parts, size_t bytes, void *totals,
                      Fault *fault) {
    Reduction sum = {
        .reduced_axes = 1 << 1, .output_count = 1, .outputs[0] = {STAT_SUM, DTYPE_FLOAT64, totals}};
    ts_view(&sum.input, found, DTYPE_FLOAT64, 3,
            (int64_t[]){outputs, parts, (int64_t)(bytes / sizeof(double))});
    return run_reduction(&sum, fault);
}

bool ts_is_cast_target(DType dtype) {
    return dtype < DTYPE_COUNT && dtype != DTYPE_BOOL && dtype != DTYPE_E8M0 &&
           dtype_size(dtype) <= (is_float(dtype) ? 4 : 2);
}

static bool check_target(const Input *input, uint64_t reduced_axes, const CastTarget *target,
                         Fault *fault) {
    if (!ts_is_cast_target(target->dtype))
        return BAD_TYPE("a cast must be to a float of up to 32 bits or an integer of up to 16");
    if (target->in_blocks && (target->block_size < 1 || target->block_size > MAX_CAST_BLOCK))
        return BAD_VALUE("block_size must be 1 to %d, not %lld", MAX_CAST_BLOCK,
                         (long long)target->block_size);
    if (target->in_blocks && input->ndim > 0 && !(reduced_axes >> (input->ndim - 1) & 1))
        return BAD_VALUE("blocks lie along the last axis, so channel_axis must be another one");
    double highest =
        is_float(target->dtype) || target->in_blocks ? 0 : (double)largest_integer(target->dtype);
    double lowest = highest > 0 && is_signed_integer(target->dtype) ? -highest - 1 : 0;
    for (int64_t i = extent_of(input, ~reduced_axes) - 1; i >= 0; i--) {
        double zero = target->zero_points[i], scale = target->scales[i];
        if (!(zero >= lowest && zero <= highest && zero == floor(zero)))
            return highest > 0
                       ? BAD_VALUE("zero_point must be whole, from %g to %g, not %g", lowest,
                                   highest, zero)
                       : BAD_VALUE("zero_point must be 0 for floats and for blocks, not %g", zero);
        if (!(scale > 0 && isfinite(scale)))
            return BAD_VALUE("scale must be finite and above 0, not %g", scale);
    }
    return true;
}

bool ts_measure_cast(const Input *input, uint64_t reduced_axes, const CastTarget *target,
                     CastFindings *findings, Fault *fault) {
    ENTER_SCOPE(!input->pager);
    if (!check_on_cpu(input, "cast_report", fault) ||
        !check_target(input, reduced_axes, target, fault))
        return false;
    int64_t outputs = extent_of(input, ~reduced_axes), length = extent_of(input, reduced_axes);
    int64_t parts = error_metrics_parts(length);
    AUTO_FREE CastFindings *found = allocate_zeros(outputs * parts, sizeof *found, fault);
    Cast cast = {target->dtype,
                 target->scales,
                 target->zero_points,
                 target->in_blocks ? target->block_size : 0,
                 input->ndim > 0 ? input->shape[input->ndim - 1] : 1,
                 .findings = found};
    return found &&
           (outputs * length == 0 ||
            (choose_gain(&input, 1, &cast.gain, fault) &&
             backend_of(input->device)->measure_cast(input, reduced_axes, &cast, fault))) &&
           check_pager(input, fault) &&
           add_parts(found, outputs, parts, sizeof *found, findings, fault);
}

// Maxima are not sums. The first part with the greatest difference has its position.
static void take_maxima(Differences *total, const Differences *found, int64_t parts) {
    const Differences *worst = found;
    total->max_ulp = 0;
    for (int64_t i = 0; i < parts; i++) {
        worst = found[i].max_abs > worst->max_abs ? &found[i] : worst;
        total->max_ulp = fmax(total->max_ulp, found[i].max_ulp);
    }
    total->max_abs = worst->max_abs;
    total->worst_position = worst->worst_position;
}

bool ts_compare(const Input *actual, const Input *reference, uint64_t reduced_axes,
                Differences *findings, Fault *fault) {
    ENTER_SCOPE(!actual->pager && !reference->pager);
    if (!check_on_cpu(actual, "compare", fault) || !check_on_cpu(reference, "compare", fault) ||
        !check_same_shape(actual, reference, fault))
        return false;
    int64_t outputs = extent_of(actual, ~reduced_axes), length = extent_of(actual, reduced_axes);
    int64_t parts = error_metrics_parts(length);
    AUTO_FREE Differences *found = allocate_zeros(outputs * parts, sizeof *found, fault);
    if (!found)
        return false;
    for (int64_t i = 0; i < outputs * parts; i++)
        found[i].max_abs = found[i].worst_position = -1;
    Comparison comparison = {.findings = found};
    bool done = (outputs * length == 0 ||
                 (choose_gain((const Input *[]){actual, reference}, 2, &comparison.gain, fault) &&
                  backend_of(actual->device)
                      ->compare(actual, reference, reduced_axes, &comparison, fault))) &&
                check_pager(actual, fault) && check_pager(reference, fault) &&
                add_parts(found, outputs, parts, sizeof *found, findings, fault);
    for (int64_t i = 0; done && i < outputs; i++)
        take_maxima(&findings[i], found + i * parts, parts);
    return done;
}
