// Builds and checks array views, masks and axes.
#include <stdio.h>

#include "api/api.h"

void ts_view(Input *input, const void *data, DType dtype, int ndim, const int64_t *shape) {
    *input = (Input){dtype, CPU_DEVICE, data, .ndim = ndim};
    set_dtype(input, dtype);
    if (dtype >= DTYPE_COUNT || ndim > MAX_DIMS)
        return; // for ts_check_input() to refuse
    uint64_t stride = dtype_size(dtype);
    for (int axis = ndim - 1; axis >= 0; axis--) {
        input->shape[axis] = shape[axis];
        input->strides[axis] = (ptrdiff_t)stride;
        stride *= shape[axis];
    }
}

static bool has_known_type(const Input *input) {
    return input->dtype < NATIVE_DTYPE_COUNT &&
           (!input->coded ||
            (is_coded(input->coded) && widened_dtype(input->coded) == input->dtype));
}

bool ts_check_input(const Input *input, Fault *fault) {
    if (!has_known_type(input) || (unsigned)input->ndim > MAX_DIMS ||
        (unsigned)input->mask_count > MAX_MASKS)
        return BAD_VALUE("x needs a known type, at most %d axes and at most %d masks", MAX_DIMS,
                         MAX_MASKS);
    if (input->coded && (input->swapped || input->negated))
        return BAD_TYPE("x is a negated or byte-swapped view of %s", DTYPES[input->coded].name);
    int64_t product = 1; // of the extents that are not 0, so that extent_of() cannot overflow
    for (int axis = 0; axis < input->ndim; axis++)
        if (input->shape[axis] < 0 ||
            __builtin_mul_overflow(product, input->shape[axis] ?: 1, &product))
            return BAD_VALUE("x has an extent that is negative or too large");
    if (product > MAX_ELEMENTS && extent_of(input, ALL_AXES) > 0)
        return BAD_VALUE("x has %lld elements; the limit is 2**48", (long long)product);
    if (input->device == CPU_DEVICE)
        return !input->resident || BAD_VALUE("x is in device memory, which the CPU cannot read");
    return check_device(input->device, fault);
}

ShapeText shape_text(const Input *input) {
    ShapeText shape = {"("};
    size_t length = 1;
    for (int axis = 0; axis < input->ndim && length < sizeof shape.text - 32; axis++)
        length += snprintf(shape.text + length, sizeof shape.text - length, "%s%lld",
                           axis ? ", " : "", (long long)input->shape[axis]);
    (void)snprintf(shape.text + length, sizeof shape.text - length, input->ndim == 1 ? ",)" : ")");
    return shape;
}

bool check_same_shape(const Input *actual, const Input *reference, Fault *fault) {
    return (actual->ndim == reference->ndim &&
            memcmp(actual->shape, reference->shape, actual->ndim * sizeof(int64_t)) == 0) ||
           BAD_VALUE("actual has shape %s, but reference has shape %s", shape_text(actual).text,
                     shape_text(reference).text);
}

bool check_on_host(const Input *input, const char *operation, Fault *fault) {
    return ts_check_input(input, fault) &&
           ((input->device == CPU_DEVICE && !input->pager) ||
            BAD_VALUE("%s runs only on the CPU, and takes no pager", operation));
}

bool ts_add_mask(Input *input, const Input *mask, bool hides, Fault *fault) {
    if (!ts_check_input(input, fault) || !ts_check_input(mask, fault))
        return false;
    if (mask->dtype != DTYPE_BOOL && extent_of(mask, ALL_AXES) > 0) // an empty list has no type
        return BAD_TYPE("where must be boolean, not %s; pass `where=mask != 0`",
                        DTYPES[given_dtype(mask)].name);
    if (input->mask_count == MAX_MASKS || (mask->resident && mask->device != input->device))
        return BAD_VALUE("x takes %d masks, each on the host or on its own device", MAX_MASKS);
    Mask *added = &input->masks[input->mask_count];
    *added = (Mask){mask->data, mask->resident, .hides = hides};
    for (int own = 0, axis = input->ndim - mask->ndim; own < mask->ndim; own++, axis++) {
        if (axis < 0 || (mask->shape[own] != 1 && mask->shape[own] != input->shape[axis]))
            return BAD_VALUE("where has shape %s, which does not broadcast to the shape of x, %s",
                             shape_text(mask).text, shape_text(input).text);
        added->strides[axis] = mask->shape[own] == 1 ? 0 : mask->strides[own];
    }
    input->mask_count++;
    return true;
}

void ts_use_pager(Input *input, Pager *pager, uint64_t reduced_axes) {
    input->pager = pager;
    input->mask_count = input->mask_count > 0;
    input->masks[0] = (Mask){0};
    int64_t elements = 1;
    for (int reduced = 1; reduced >= 0; reduced--) {
        for (int axis = input->ndim - 1; axis >= 0; axis--) {
            if ((int)(reduced_axes >> axis & 1) == reduced) {
                input->strides[axis] = elements * dtype_size(given_dtype(input));
                input->masks[0].strides[axis] = elements;
                elements *= input->shape[axis];
            }
        }
    }
}

static bool check_axis(int64_t axis, int ndim, Fault *fault) {
    if (axis >= -ndim && axis < ndim && ndim <= MAX_DIMS)
        return true;
    refuse(fault, STATUS_BAD_AXIS, "axis %lld is out of bounds for %d axes", (long long)axis, ndim);
    return false;
}

bool ts_add_axis(uint64_t *axes, int64_t axis, int ndim, Fault *fault) {
    ndim = ndim ?: 1; // as in NumPy's sum, a scalar is one element along an axis of its own
    if (!check_axis(axis, ndim, fault))
        return false;
    axis += axis < 0 ? ndim : 0;
    if (*axes >> axis & 1)
        return BAD_VALUE("axis %d is repeated", (int)axis);
    *axes |= 1ULL << axis;
    return true;
}

bool ts_other_axes(uint64_t *axes, int64_t axis, int ndim, Fault *fault) {
    if (!check_axis(axis, ndim, fault))
        return false;
    *axes = ~(1ULL << (axis < 0 ? axis + ndim : axis));
    return true;
}

bool find_choice(const char *setting, const char *name, const char *const choices[], int count,
                 int *index, Fault *fault) {
    for (*index = 0; *index < count; ++*index)
        if (strcmp(name, choices[*index]) == 0)
            return true;
    char known[256];
    for (int i = 0, length = 0; i < count; i++)
        length += snprintf(known + length, sizeof known - length, "'%s', ", choices[i]);
    return BAD_VALUE("%s must be one of %snot '%s'", setting, known, name);
}
