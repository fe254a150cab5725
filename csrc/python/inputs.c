// Describes x and its masks to the back ends. tensorstats/_arguments.py turns anything but a plain
// array into Operands first.
#include "python/call.h"

enum {
    FIELD_DATA,
    FIELD_NEGATED,
    FIELD_MASKS, // `where` itself, then the two that hide
    FIELD_DEVICE = FIELD_MASKS + MAX_MASKS,
    FIELD_MEMORY,
    FIELD_MASK_MEMORY,
    FIELD_PAGES,
    FIELD_STATES,
};

bool describe_array(Input *input, PyArrayObject *array) {
    input->data = PyArray_BYTES(array);
    input->resident = NULL;
    input->pager = NULL;
    input->ndim = PyArray_NDIM(array);
    input->swapped = PyArray_ISBYTESWAPPED(array);
    input->negated = false;
    input->mask_count = 0;
    for (int axis = 0; axis < input->ndim; axis++) {
        input->shape[axis] = PyArray_DIM(array, axis);
        input->strides[axis] = PyArray_STRIDE(array, axis);
    }
    return dtype_from_descriptor(PyArray_DESCR(array), "x", &input->dtype);
}

static bool describe_data(Call *call, PyArrayObject *array) {
    Input *input = &call->reduction.input;
    if (!describe_array(input, array))
        return false;
    call->elements = 1;
    for (int axis = 0; axis < input->ndim; axis++)
        call->elements *= input->shape[axis];
    return call->elements <= MAX_ELEMENTS ||
           RAISE(PyExc_ValueError, "x has %lld elements; the limit is 2**48",
                 (long long)call->elements);
}

// The mask is boolean. Unless it is a stand-in, it is already broadcast to the shape of x.
static void describe_mask(Input *input, PyArrayObject *array, bool hides) {
    Mask *mask = &input->masks[input->mask_count++];
    mask->data = PyArray_BYTES(array);
    mask->resident = NULL;
    mask->hides = hides;
    for (int axis = 0; axis < input->ndim; axis++)
        mask->strides[axis] = PyArray_STRIDE(array, axis);
}

// Strides in C order, or 0 along axes where the stand-in has one element.
static void lay_out_densely(ptrdiff_t *strides, PyArrayObject *stand_in) {
    ptrdiff_t stride = PyArray_ITEMSIZE(stand_in);
    for (int axis = PyArray_NDIM(stand_in) - 1; axis >= 0; axis--) {
        strides[axis] = PyArray_DIM(stand_in, axis) > 1 ? stride : 0;
        stride *= PyArray_DIM(stand_in, axis);
    }
}

static void *field(const Call *call, int index) {
    PyObject *item = PyTuple_GetItem(call->arrays, index);
    return item == Py_None ? NULL : item;
}

static void describe_places(Call *call) {
    Input *input = &call->reduction.input;
    call->device = (int)PyLong_AsLong(field(call, FIELD_DEVICE));
    if (field(call, FIELD_MEMORY)) {
        input->resident = resident_in(field(call, FIELD_MEMORY));
        lay_out_densely(input->strides, field(call, FIELD_DATA));
    }
    if (field(call, FIELD_MASK_MEMORY)) {
        input->masks[0].resident = resident_in(field(call, FIELD_MASK_MEMORY));
        lay_out_densely(input->masks[0].strides, field(call, FIELD_MASKS));
    }
    call->states = field(call, FIELD_STATES) ? PyArray_DATA(field(call, FIELD_STATES)) : NULL;
    call->turner.pages = field(call, FIELD_PAGES);
    input->pager = call->turner.pages ? &call->turner.pager : NULL;
}

bool describe_operands(Call *call, PyObject *operands) {
    Input *input = &call->reduction.input;
    call->arrays = operands;
    if (!describe_data(call, field(call, FIELD_DATA)))
        return false;
    input->negated = field(call, FIELD_NEGATED) == Py_True;
    for (int i = 0; i < MAX_MASKS; i++)
        if (field(call, FIELD_MASKS + i))
            describe_mask(input, field(call, FIELD_MASKS + i), i > 0);
    describe_places(call);
    return true;
}

bool read_input(Call *call) {
    PyObject *x = call->arguments[ARG_X];
    PyObject *where = call->arguments[ARG_WHERE];
    if (PyArray_CheckExact(x) && !where) {
        call->device = (int)larger(call->device, CPU_INDEX);
        return describe_data(call, (PyArrayObject *)x);
    }
    PyObject *device =
        call->device == WHERE_THE_DATA_LIVES ? Py_NewRef(Py_None) : PyLong_FromLong(call->device);
    PyObject *operands = call_package("tensorstats._inputs.arguments", "unpack", "(OON)", x,
                                      where ? where : Py_None, device);
    return operands && describe_operands(call, operands);
}
