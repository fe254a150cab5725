// One call of a reduction, from Python's arguments to its results.
#include "python/binding.h"

typedef struct {
    const Function *function;
    PyObject *arguments[ARG_COUNT]; // borrowed; NULL when absent or None
    Source *source;
    Reduction *reduction;     // the source's
    Accumulator *accumulator; // if one stands for x
    uint64_t elements;
    int ndim; // of the results
    npy_intp shape[MAX_DIMS];
    PyObject *outs[2];              // borrowed
    PyObject *results[MAX_OUTPUTS]; // owned: what the library writes, or NULL for a scalar
    uint64_t scalars[MAX_OUTPUTS];
} Call;

static const char *const NAMES[ARG_COUNT] = {"x",      "axis", "keepdims", "where",
                                             "device", "out",  "dtype",    "overflow",
                                             "ddof",   "ord",  "initial"};
static PyObject *interned_names[ARG_COUNT];

bool intern_argument_names(void) {
    for (int i = 0; i < ARG_COUNT; i++) {
        interned_names[i] = PyUnicode_InternFromString(NAMES[i]);
        if (!interned_names[i])
            return false;
    }
    return true;
}

static Argument find_argument(PyObject *keyword) {
    for (Argument i = 0; i < ARG_COUNT; i++)
        if (keyword == interned_names[i])
            return i;
    Argument found = 0;
    while (found < ARG_COUNT && !is_text(keyword, NAMES[found]))
        found++;
    return found;
}

static bool takes(const Call *call, Argument argument) {
    return call->function->arguments >> argument & 1;
}

static bool match_arguments(Call *call, PyObject *const *values, Py_ssize_t positional,
                            PyObject *keywords) {
    const char *name = call->function->name;
    if (positional > 2)
        return RAISE(PyExc_TypeError, "%s() takes only x and axis by position, not %zd arguments",
                     name, positional);
    Py_ssize_t count = positional + (keywords ? PyTuple_Size(keywords) : 0);
    for (Py_ssize_t i = 0; i < count; i++) {
        Argument argument = (Argument)i;
        if (i >= positional) {
            PyObject *keyword = PyTuple_GetItem(keywords, i - positional);
            argument = find_argument(keyword);
            if (!takes(call, argument))
                return RAISE(PyExc_TypeError, "%s() got an unexpected keyword argument %R", name,
                             keyword);
            if (argument < positional)
                return RAISE(PyExc_TypeError, "%s() got multiple values for argument %R", name,
                             keyword);
        }
        if (values[i] != Py_None || argument == ARG_X)
            call->arguments[argument] = values[i];
    }
    return call->arguments[ARG_X] || RAISE(PyExc_TypeError, "%s() is missing its argument x", name);
}

// Hands the whole call to the adapter's function for a lazy array.
static PyObject *defer(const Call *call, PyObject *function) {
    OWNED PyObject *named = PyDict_New();
    for (int i = 0; named && i < ARG_COUNT; i++)
        if (call->arguments[i] && PyDict_SetItem(named, interned_names[i], call->arguments[i]) < 0)
            return NULL;
    return named ? call_adapter(function, "(sO)", call->function->name, named) : NULL;
}

static bool read_ord(Output *output, PyObject *ord) {
    double order = PyFloat_AsDouble(ord);
    PyErr_Clear();
    if (order == INFINITY) // the norm of nothing is 0
        *output = (Output){STAT_ABSMAX, .has_initial = true, .initial = 0};
    else if (order == 1)
        output->statistic = STAT_NORM1;
    else if (order != 2)
        return RAISE(PyExc_ValueError, "ord must be 1, 2 or inf, not %R", ord);
    return true;
}

// An accumulator has one result for each channel, whatever the axes.
static bool open_accumulator(Call *call) {
    int64_t channels;
    DType dtype;
    if (!RUN(ts_accumulator_shape(call->accumulator, &channels, &dtype, &fault)))
        return false;
    set_dtype(&call->reduction->input, dtype);
    call->ndim = ts_accumulator_options(call->accumulator).has_channels;
    call->elements = call->shape[0] = channels;
    return !call->arguments[ARG_OUT] || RAISE(PyExc_TypeError, "an accumulator takes no out");
}

static bool open_array(Call *call, PyObject **deferred) {
    PyObject *const *given = call->arguments;
    DeviceId device = DATAS_OWN_DEVICE;
    int keepdims = given[ARG_KEEPDIMS] ? PyObject_IsTrue(given[ARG_KEEPDIMS]) : 0;
    if (keepdims < 0 || (given[ARG_DEVICE] && !to_device(given[ARG_DEVICE], &device)) ||
        !open_source(call->source, given[ARG_X], given[ARG_WHERE], device, "x", deferred))
        return false;
    if (*deferred)
        return true;
    call->elements = 1;
    for (int axis = 0; axis < call->reduction->input.ndim; axis++)
        call->elements *= call->reduction->input.shape[axis];
    call->ndim = reduce_over(call->source, given[ARG_AXIS], keepdims, call->shape);
    // An input that is too large is refused before room is made for its results.
    return call->ndim >= 0 && (call->elements <= MAX_ELEMENTS ||
                               CHECK(ts_check_input(&call->reduction->input, &fault)));
}

static bool read_outs(Call *call) {
    PyObject *out = call->arguments[ARG_OUT];
    int count = call->reduction->output_count;
    if ((PyTuple_Check(out) ? PyTuple_Size(out) : 1) != count)
        return RAISE(PyExc_TypeError, "out must be %s",
                     count == 1 ? "one array" : "a pair of arrays");
    for (int i = 0; i < count; i++) {
        call->outs[i] = PyTuple_Check(out) ? PyTuple_GetItem(out, i) : out;
        if (!check_out(call->outs[i], call->ndim, call->shape,
                       call->source->operands ?: call->arguments[ARG_X]))
            return false;
    }
    return count == 1 || check_apart(call->outs[0], call->outs[1], "the two arrays of out overlap");
}

static bool is_stats(const Call *call) {
    return call->reduction->output_count == MAX_OUTPUTS;
}

// `dtype` names the result's type, or else `out` does.
static bool choose_dtype(const Call *call, Output *output, PyObject *out) {
    const Function *function = call->function;
    DType input = given_dtype(&call->reduction->input);
    if (!out && !call->arguments[ARG_DTYPE]) {
        output->dtype = !is_stats(call)                ? ts_result_dtype(function->first, input)
                        : output->statistic < STAT_MIN ? DTYPE_INT64
                                                       : DTYPE_FLOAT64;
        return true;
    }
    return read_result_dtype(call->arguments[ARG_DTYPE], out, &output->dtype) &&
           CHECK(ts_check_result(function->name, function->first, input, output->dtype, &fault)) &&
           (!out || check_room(out, output->dtype));
}

// For minmax, `initial` is a pair. NumPy reads anything but a tensor, and an int that no integer
// type holds is read as a float.
static bool read_initial(const Call *call, int i) {
    PyObject *initial = call->arguments[ARG_INITIAL];
    bool is_pair = call->reduction->output_count == 2;
    if (is_pair && (!PySequence_Check(initial) || PySequence_Size(initial) != 2)) {
        PyErr_Clear();
        return RAISE(PyExc_TypeError,
                     "initial must be a pair (for the minimum, for the maximum), not %R", initial);
    }
    OWNED PyObject *item = is_pair ? PySequence_GetItem(initial, i) : Py_NewRef(initial);
    OWNED PyObject *array = item && !PyObject_HasAttrString(item, "__dlpack__")
                                ? PyArray_FROM_O(item)
                                : Py_XNewRef(item);
    bool is_huge =
        array && PyLong_Check(item) && PyArray_TYPE((PyArrayObject *)array) == NPY_OBJECT;
    OWNED PyObject *value = is_huge ? PyNumber_Float(item) : Py_XNewRef(array);
    SOURCE(number);
    return value && open_source(&number, value, NULL, CPU_DEVICE, "initial", NULL) &&
           CHECK(ts_set_initial(&call->reduction->outputs[i], &number.reduction.input, &fault));
}

// A call that fails must leave `out` as it was, so the library writes there only if nothing can
// stop it halfway. A long call with a small result takes a temporary, to stay open to interrupts.
static bool can_write_into(const Call *call, PyArrayObject *out) {
    bool is_long = call->elements > 1 << 22 && PyArray_NBYTES(out) <= 1 << 20;
    return !is_long && !ts_may_fail_halfway(call->reduction) && PyArray_IS_C_CONTIGUOUS(out) &&
           PyArray_EquivTypes(PyArray_DESCR(out), descriptor_of(call->reduction->outputs[0].dtype));
}

static bool prepare_output(Call *call, int i) {
    Output *output = &call->reduction->outputs[i];
    PyArrayObject *out = call->arguments[ARG_OUT] ? (PyArrayObject *)call->outs[i] : NULL;
    if (!choose_dtype(call, output, (PyObject *)out) ||
        (call->arguments[ARG_INITIAL] && !read_initial(call, i)))
        return false;
    // These counts are mostly 0, and fresh pages of zeros cost nothing until they are written.
    output->is_zeroed = output->statistic >= STAT_NAN_COUNT && output->statistic <= STAT_ZERO_COUNT;
    // NumPy can make a scalar of another package's type only from an array.
    if (call->ndim == 0 && !out && descriptor_of(output->dtype)->type_num < NPY_USERDEF) {
        output->data = (char *)&call->scalars[i];
        call->scalars[i] = 0;
        return true;
    }
    call->reduction->runs_to_end = out && can_write_into(call, out);
    call->results[i] = call->reduction->runs_to_end ? Py_NewRef((PyObject *)out)
                       : output->is_zeroed
                           ? PyArray_ZEROS(call->ndim, call->shape, NPY_INT64, 0)
                           : (PyObject *)new_array(output->dtype, call->ndim, call->shape);
    output->data = call->results[i] ? PyArray_BYTES((PyArrayObject *)call->results[i]) : NULL;
    return call->results[i];
}

// These two failures get advice in terms of the function's own arguments.
static bool raise_for_call(const Call *call, const Fault *fault) {
    const char *name = call->function->name;
    DType dtype = call->reduction->outputs[0].dtype;
    if (fault->status == STATUS_OVERFLOW && !takes(call, ARG_OVERFLOW) && !PyErr_Occurred())
        return RAISE(PyExc_OverflowError, "the result of %s does not fit %s", name,
                     DTYPES[dtype].name);
    if (fault->status == STATUS_EMPTY_SLICE && !PyErr_Occurred())
        return RAISE(PyExc_ValueError, "%s of an empty%s slice: no element is selected%s", name,
                     call->function->skip == SKIP_NAN && !takes(call, ARG_INITIAL) ? " or all-NaN"
                                                                                   : "",
                     takes(call, ARG_INITIAL) ? "; pass initial" : "");
    return raise_for_result(name, dtype, fault);
}

static bool run(const Call *call) {
    Reduction *reduction = call->reduction;
    Fault fault;
    bool done;
    if (call->accumulator)
        done = WITHOUT_GIL(
            ts_accumulator_reduce(call->accumulator, call->elements, reduction, &fault));
    else if (is_brief(&reduction->input))
        done = ts_reduce(reduction, &fault);
    else
        done = WITHOUT_GIL(ts_reduce(reduction, &fault));
    return done || raise_for_call(call, &fault);
}

static PyObject *deliver(const Call *call, int i) {
    const Output *output = &call->reduction->outputs[i];
    if (call->results[i])
        return deliver_result((PyArrayObject *)call->results[i],
                              call->arguments[ARG_OUT] ? call->outs[i] : NULL);
    if (!is_stats(call))
        return PyArray_Scalar(output->data, descriptor_of(output->dtype), NULL);
    if (output->dtype == DTYPE_INT64)
        return PyLong_FromUnsignedLongLong(call->scalars[i]);
    double value;
    memcpy(&value, output->data, sizeof value);
    return PyFloat_FromDouble(value);
}

static PyObject *compute(Call *call) {
    Reduction *reduction = call->reduction;
    PyObject *const *given = call->arguments, *deferred = NULL;
    call->accumulator = accumulator_in(given[ARG_X]);
    if ((given[ARG_DDOF] && !read_number(given[ARG_DDOF], "ddof", &reduction->ddof)) ||
        (given[ARG_OVERFLOW] && !to_wrap(given[ARG_OVERFLOW], &reduction->wrap)) ||
        (given[ARG_ORD] && !read_ord(&reduction->outputs[0], given[ARG_ORD])) ||
        !(call->accumulator ? open_accumulator(call) : open_array(call, &deferred)))
        return NULL;
    if (deferred)
        return defer(call, deferred);
    bool ready = !given[ARG_OUT] || read_outs(call);
    for (int i = 0; ready && i < reduction->output_count; i++)
        ready = prepare_output(call, i);
    if (!ready || !run(call))
        return NULL;
    if (reduction->output_count == 1)
        return deliver(call, 0);
    PyObject *values = PyTuple_New(reduction->output_count);
    for (int i = 0; values && i < reduction->output_count; i++) {
        PyObject *value = deliver(call, i);
        if (!value || PyTuple_SetItem(values, i, value) < 0)
            Py_CLEAR(values);
    }
    return values;
}

// Flattened, since a small call is over in 150 ns.
__attribute__((flatten)) PyObject *call_reduction(const Function *function, PyObject *const *values,
                                                  Py_ssize_t positional, PyObject *keywords) {
    SOURCE(source);
    Call call; // both are long, so only what is used is set
    call.function = function;
    call.source = &source;
    memset((void *)call.arguments, 0, sizeof call.arguments);
    Reduction *reduction = call.reduction = &source.reduction;
    reduction->skip = function->skip;
    reduction->ddof = 0;
    reduction->wrap = reduction->runs_to_end = false;
    reduction->requantizer = NULL;
    reduction->accumulator = NULL;
    int count = reduction->output_count = (int)(function->last - function->first + 1);
    for (int i = 0; i < count; i++) {
        reduction->outputs[i] = (Output){.statistic = function->first + i};
        call.results[i] = NULL;
    }
    PyObject *result = match_arguments(&call, values, positional, keywords) ? compute(&call) : NULL;
    for (int i = 0; i < count; i++)
        Py_XDECREF(call.results[i]);
    return result;
}
