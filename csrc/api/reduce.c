// Reductions: the types of their results, their checks, and the call to a back end.
#include <math.h>

#include "api/api.h"
#include "core/layout/gather.h"
#include "core/number/codes.h"
#include "core/number/round.h"
#include "core/ops/state.h"

// Below this many elements, preparing for an interrupt costs more than the work.
enum { BRIEF_REDUCTION = 4096 };

// A count or a position.
static bool is_index(Statistic statistic) {
    return !(statistic_needs(statistic) & ~(NEED_NONZERO | NEED_POSITION));
}

static bool may_be_fractional(Statistic statistic, DType input) {
    return is_float(input) ? !is_index(statistic) : statistic >= STAT_MEAN && statistic <= STAT_RMS;
}

DType ts_result_dtype(Statistic statistic, DType input) {
    if (is_index(statistic))
        return DTYPE_INT64;
    if (statistic_needs(statistic) == NEED_EXTREMA || statistic == STAT_QUANTIZED_MEAN)
        return statistic == STAT_ABSMAX ? magnitude_dtype(input) : input;
    if (is_float(input))
        return dtype_size(input) == 1 ? DTYPE_FLOAT32 : input;
    if (may_be_fractional(statistic, input))
        return DTYPE_FLOAT64;
    return DTYPES[input].kind == KIND_UNSIGNED ? DTYPE_UINT64 : DTYPE_INT64;
}

bool ts_check_result(const char *name, Statistic statistic, DType input, DType result,
                     Fault *fault) {
    if (result >= DTYPE_COUNT)
        return BAD_TYPE("%s has an unknown result type", name);
    if (is_coded(result) && result != ts_result_dtype(statistic, input))
        return BAD_TYPE(
            "%s of %s cannot be rounded to %s; use a wider type, and then fake_quantize", name,
            DTYPES[input].name, DTYPES[result].name);
    if (!is_float(result) && may_be_fractional(statistic, input))
        return BAD_TYPE("%s of %s needs a float result type, not %s", name, DTYPES[input].name,
                        DTYPES[result].name);
    return !is_float(result) || (statistic != STAT_ARGMIN && statistic != STAT_ARGMAX) ||
           BAD_TYPE("%s needs an integer result type, not %s", name, DTYPES[result].name);
}

// The kernels are compiled for these sets of statistics only.
static bool is_known_set(const Reduction *reduction) {
    Statistic first = reduction->outputs[0].statistic;
    int count = reduction->output_count;
    if (reduction->skip == SKIP_NONFINITE)
        return first == STAT_SIZE && count == MAX_OUTPUTS;
    return count == 2 ? first == STAT_MIN
                      : count == 1 && first >= STAT_MIN && first != STAT_RMS &&
                            first < STAT_QUANTIZED_MEAN;
}

bool check_outputs(const Reduction *reduction, Fault *fault) {
    bool known = is_known_set(reduction);
    for (int i = 0; known && i < reduction->output_count; i++) {
        const Output *output = &reduction->outputs[i];
        known = output->statistic == reduction->outputs[0].statistic + i;
        // A field of Stats is NaN where no element is finite, so it is checked as for floats.
        DType input =
            reduction->skip == SKIP_NONFINITE ? DTYPE_FLOAT64 : given_dtype(&reduction->input);
        if (!ts_check_result("this statistic", output->statistic, input, output->dtype, fault))
            return false;
    }
    if (!known || reduction->accumulator || reduction->requantizer)
        return BAD_VALUE("one reduction cannot have these outputs");
    return fabs(reduction->ddof) <= (double)MAX_ELEMENTS ||
           BAD_VALUE("ddof must be a number between -2**48 and 2**48, not %g", reduction->ddof);
}

bool run_reduction(const Reduction *reduction, Fault *fault) {
    DeviceId device = reduction->input.device;
    return backend_of(device)->reduce(index_of(device), reduction, fault) &&
           check_pager(&reduction->input, fault);
}

__attribute__((noinline)) bool reduce_to_codes(const Reduction *reduction, int64_t length,
                                               const void *states, Fault *fault) {
    Reduction wide = *reduction;
    AUTO_FREE uint16_t *memory = allocate_zeros(wide.output_count * length, sizeof *memory, fault);
    if (!memory)
        return false;
    for (int i = 0; i < wide.output_count; i++) {
        if (is_coded(wide.outputs[i].dtype))
            wide.outputs[i].data = (char *)(memory + i * length);
        wide.outputs[i].dtype = widened_dtype(wide.outputs[i].dtype);
    }
    if (!(states ? stop(fault, write_from_states(&wide, states, length))
                 : run_reduction(&wide, fault)))
        return false;
    for (int i = 0; i < wide.output_count; i++) {
        const Output *output = &reduction->outputs[i];
        if (is_coded(output->dtype))
            encode_elements((uint8_t *)output->data, wide.outputs[i].data, length, output->dtype);
    }
    return true;
}

// Whether an output has no value unless an element is selected.
static bool needs_an_element(const Reduction *reduction) {
    const Output *output = &reduction->outputs[0];
    return (statistic_needs(output->statistic) & (NEED_EXTREMA | NEED_POSITION)) &&
           !output->has_initial;
}

// Flattened, since a small call is over in 150 ns.
__attribute__((flatten)) bool ts_reduce(const Reduction *reduction, Fault *fault) {
    const Input *input = &reduction->input;
    if (!ts_check_input(input, fault) || !check_outputs(reduction, fault))
        return false;
    int64_t elements = extent_of(input, ALL_AXES);
    if (elements == 0 && needs_an_element(reduction) &&
        extent_of(input, reduction->reduced_axes) == 0)
        return stop(fault, STATUS_EMPTY_SLICE); // even with no outputs, as in NumPy
    bool coded = has_coded_output(reduction);
    if (input->device == CPU_DEVICE && elements > 0 && elements < BRIEF_REDUCTION && !coded)
        return run_reduction(reduction, fault);
    ENTER_SCOPE(!reduction->runs_to_end && !input->pager); // a pager can stop the call itself
    if (coded)
        return reduce_to_codes(reduction, extent_of(input, ~reduction->reduced_axes), NULL, fault);
    return run_reduction(reduction, fault);
}

bool ts_may_fail_halfway(const Reduction *reduction) {
    const Input *input = &reduction->input;
    const Output *output = &reduction->outputs[0];
    unsigned needs = statistic_needs(output->statistic);
    bool may_overflow = !is_float(output->dtype) && !reduction->wrap &&
                        (output->dtype != ts_result_dtype(output->statistic, given_dtype(input)) ||
                         (needs & (NEED_SUM | NEED_SQUARES | NEED_PRODUCT)));
    bool may_find_nothing =
        needs_an_element(reduction) &&
        (input->mask_count > 0 || extent_of(input, ALL_AXES) == 0 || reduction->skip == SKIP_NAN);
    return may_overflow || may_find_nothing || reduction->output_count > 1 ||
           input->device != CPU_DEVICE || input->pager;
}

static bool is_whole(uint64_t bits, DType dtype) {
    Dyadic value;
    dyadic_set(&value, element_term(bits, dtype));
    return value.scale >= 0;
}

// Rounding the initial value first cannot change which value wins.
bool ts_set_initial(Output *output, const Input *number, Fault *fault) {
    ENTER_SCOPE(false);
    if (output->dtype >= DTYPE_COUNT)
        return BAD_TYPE("initial is for an unknown result type");
    if (number->ndim != 0 || number->resident || number->pager)
        return BAD_TYPE("initial must be one number, not an array with %d axes", number->ndim);
    Plan plan;
    uint64_t bits = 0;
    plan_in_order(&plan, number, ALL_AXES, true);
    gather_elements(&plan, &plan.reduced, &plan.origin, 0, 1, (char *)&bits);
    DType from = number->dtype, to = widened_dtype(output->dtype);
    const char *name = DTYPES[output->dtype].name;
    double value = element_value(bits, from);
    if (!is_float(to) && (is_finite(bits, from) ? !is_whole(bits, from) : is_nan(bits, from)))
        return BAD_VALUE("initial must be a whole number for %s, not %g", name, value);
    if (!is_float(to) && value == 0)
        bits = 0;
    output->has_initial =
        (is_float(to) || is_finite(bits, from)) &&
        convert_element(bits, from, to, &output->initial) == STATUS_OK &&
        is_nan(output->initial, to) == is_nan(bits, from) &&
        (!is_coded(output->dtype) ||
         encode_elements(&(uint8_t){0}, (char *)&output->initial, 1, output->dtype));
    return output->has_initial ||
           refuse(fault, STATUS_OVERFLOW, "initial %.17g does not fit %s", value, name);
}
