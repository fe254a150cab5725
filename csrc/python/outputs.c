// Chooses the results' types, makes room for them and hands them back.
#include "python/call.h"

#include "core/base/float_mode.h"

static bool is_stats(const Call *call) {
    return call->reduction.output_count == MAX_OUTPUTS;
}

// A count or a position.
static bool is_index(Statistic statistic) {
    return !(statistic_needs(statistic) & ~(NEED_NONZERO | NEED_POSITION));
}

static bool may_be_fractional(const Call *call) {
    Statistic statistic = call->function->first;
    return !is_index(statistic) &&
           (is_float(call->reduction.input.dtype) || statistic == STAT_MEAN ||
            statistic == STAT_VAR || statistic == STAT_STD || statistic == STAT_NORM);
}

static DType default_dtype(const Call *call, Statistic statistic) {
    DType input = call->reduction.input.dtype;
    if (is_index(statistic))
        return DTYPE_INT64;
    if (is_stats(call))
        return DTYPE_FLOAT64;
    if (statistic == STAT_QUANTIZED_MEAN)
        return input;
    if (statistic_needs(call->function->first) == NEED_EXTREMA)
        return statistic == STAT_ABSMAX ? magnitude_dtype(input) : input;
    if (is_float(input))
        return dtype_size(input) == 1 ? DTYPE_FLOAT32 : input;
    if (may_be_fractional(call))
        return DTYPE_FLOAT64;
    return DTYPES[input].kind == KIND_UNSIGNED ? DTYPE_UINT64 : DTYPE_INT64;
}

static bool read_dtype(PyObject *value, DType *dtype) {
    PyArray_Descr *descriptor;
    PyObject *name = PyType_Check(value) || PyArray_DescrCheck(value)
                         ? Py_NewRef(value)
                         : call_package("tensorstats._inputs.tensors", "dtype_name", "(O)", value);
    bool understood = name && PyArray_DescrConverter(name, &descriptor);
    Py_XDECREF(name);
    if (!understood)
        return false;
    bool supported = dtype_from_descriptor(descriptor, "dtype", dtype);
    Py_DECREF(descriptor);
    return supported;
}

static bool holds_all_of(DType wide, DType narrow) {
    return wide == narrow ||
           (is_float(wide) == is_float(narrow) && dtype_size(wide) > dtype_size(narrow) &&
            (is_signed_integer(wide) || !is_signed_integer(narrow)));
}

static bool choose_dtype(const Call *call, Output *output, PyArrayObject *out) {
    const char *name = call->function->name;
    DType out_dtype = default_dtype(call, output->statistic);
    if (out && !dtype_from_descriptor(PyArray_DESCR(out), "out", &out_dtype))
        return false;
    output->dtype = out_dtype;
    if (call->arguments[ARG_DTYPE] && !read_dtype(call->arguments[ARG_DTYPE], &output->dtype))
        return false;
    const char *type = DTYPES[output->dtype].name;
    if (!is_float(output->dtype) && may_be_fractional(call))
        return RAISE(PyExc_TypeError, "%s of %s needs a float result type, not %s", name,
                     DTYPES[call->reduction.input.dtype].name, type);
    if (is_float(output->dtype) && statistic_needs(output->statistic) == NEED_POSITION)
        return RAISE(PyExc_TypeError, "%s needs an integer result type, not %s", name, type);
    return !out || holds_all_of(out_dtype, output->dtype) ||
           RAISE(PyExc_TypeError, "out has type %s, which cannot hold every result of dtype %s",
                 DTYPES[out_dtype].name, type);
}

// A call that fails must leave `out` as it was, so the back end writes there only if no result
// can be refused, and nothing can stop it halfway. A long call with a small result takes a
// temporary, to stay open to interrupts.
static bool can_write_into(const Call *call, const Output *output, PyArrayObject *out) {
    bool may_overflow =
        !is_float(output->dtype) && !call->reduction.wrap &&
        (output->dtype != default_dtype(call, output->statistic) ||
         (statistic_needs(output->statistic) & (NEED_SUM | NEED_SQUARES | NEED_PRODUCT)));
    bool may_find_nothing = (statistic_needs(output->statistic) & (NEED_EXTREMA | NEED_POSITION)) &&
                            !output->has_initial && !call->arguments[ARG_INITIAL] &&
                            (call->reduction.input.mask_count > 0 || call->elements == 0 ||
                             call->reduction.skip == SKIP_NAN);
    bool is_long = call->elements > 1 << 22 && PyArray_NBYTES(out) <= 1 << 20;
    return call->reduction.output_count == 1 && !may_overflow && !may_find_nothing && !is_long &&
           call->device == CPU_INDEX && !call->reduction.input.pager &&
           PyArray_IS_C_CONTIGUOUS(out) &&
           PyArray_EquivTypes(PyArray_DESCR(out), descriptor_of(output->dtype));
}

static int result_shape(const Call *call, npy_intp *shape) {
    const Reduction *reduction = &call->reduction;
    int ndim = 0;
    for (int axis = 0; axis < reduction->input.ndim; axis++) {
        bool reduced = reduction->reduced_axes >> axis & 1;
        if (!reduced || call->keepdims)
            shape[ndim++] = reduced ? 1 : reduction->input.shape[axis];
    }
    return ndim;
}

static PyObject *new_array(DType dtype, int ndim, npy_intp *shape) {
    return PyArray_Empty(ndim, shape, (PyArray_Descr *)Py_NewRef((PyObject *)descriptor_of(dtype)),
                         0);
}

bool prepare_outputs(Call *call) {
    Reduction *reduction = &call->reduction;
    npy_intp shape[MAX_DIMS];
    int ndim = result_shape(call, shape);
    if (call->arguments[ARG_OUT]) {
        call->outs = call_package("tensorstats._inputs.arguments", "check_out", "(OiNO)",
                                  call->arguments[ARG_OUT], reduction->output_count,
                                  PyArray_IntTupleFromIntp(ndim, shape),
                                  call->arrays ? call->arrays : call->arguments[ARG_X]);
        if (!call->outs)
            return false;
    }
    for (int i = 0; i < reduction->output_count; i++) {
        Output *output = &reduction->outputs[i];
        PyArrayObject *out = call->outs ? (PyArrayObject *)PyTuple_GetItem(call->outs, i) : NULL;
        if (!choose_dtype(call, output, out))
            return false;
        // NumPy can make a scalar of another package's type only from an array.
        if (ndim == 0 && !out && descriptor_of(output->dtype)->type_num < NPY_USERDEF) {
            output->data = (char *)&call->scalars[i];
            continue;
        }
        call->writes_out = out && can_write_into(call, output, out);
        call->results[i] =
            call->writes_out ? Py_NewRef((PyObject *)out) : new_array(output->dtype, ndim, shape);
        if (!call->results[i])
            return false;
        output->data = PyArray_BYTES((PyArrayObject *)call->results[i]);
    }
    return true;
}

static PyObject *deliver(const Call *call, int i) {
    const Output *output = &call->reduction.outputs[i];
    PyObject *result = call->results[i];
    if (call->outs) {
        PyObject *out = PyTuple_GetItem(call->outs, i);
        FloatMode mode = enter_default_float_mode(); // widening could flush a denormal
        bool stored =
            result == out || PyArray_CopyInto((PyArrayObject *)out, (PyArrayObject *)result) == 0;
        restore_float_mode(mode);
        return stored ? Py_NewRef(out) : NULL;
    }
    if (result)
        return PyArray_Return((PyArrayObject *)Py_NewRef(result));
    if (!is_stats(call))
        return PyArray_Scalar(output->data, descriptor_of(output->dtype), NULL);
    if (output->dtype == DTYPE_INT64)
        return PyLong_FromUnsignedLongLong(call->scalars[i]);
    double value;
    memcpy(&value, output->data, sizeof value);
    return PyFloat_FromDouble(value);
}

PyObject *deliver_outputs(Call *call) {
    int count = call->reduction.output_count;
    if (count == 1)
        return deliver(call, 0);
    PyObject *values = PyTuple_New(count);
    for (int i = 0; values && i < count; i++) {
        PyObject *value = deliver(call, i);
        if (!value || PyTuple_SetItem(values, i, value) < 0)
            Py_CLEAR(values);
    }
    return values;
}
