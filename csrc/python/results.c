// What becomes of a call's results: their type, their overflow, and their way into `out`.
#include "python/binding.h"

static bool is_given(PyObject *argument) {
    return argument && argument != Py_None;
}

int to_wrap(PyObject *overflow, void *wrap) {
    *(bool *)wrap = is_text(overflow, "wrap");
    return *(bool *)wrap || !is_given(overflow) || is_text(overflow, "raise") ||
           RAISE(PyExc_ValueError, "overflow must be 'raise' or 'wrap', not %R", overflow);
}

static bool dtype_of_out(PyObject *out, DType *dtype) {
    return PyArray_Check(out)
               ? dtype_from_descriptor(PyArray_DESCR((PyArrayObject *)out), "out", dtype)
               : RAISE(PyExc_TypeError, "out must be a NumPy array, not %R", Py_TYPE(out));
}

bool read_result_dtype(PyObject *dtype, PyObject *out, DType *result) {
    *result = DTYPE_COUNT;
    return is_given(dtype) ? to_dtype(dtype, result) : !is_given(out) || dtype_of_out(out, result);
}

bool read_product_dtype(const char *name, const Input *a, const Input *b, PyObject *dtype,
                        PyObject *out, DType *result) {
    return read_result_dtype(dtype, out, result) &&
           CHECK(*result == DTYPE_COUNT
                     ? ts_product_dtype(name, given_dtype(a), given_dtype(b), result, &fault)
                     : ts_check_product(name, given_dtype(a), given_dtype(b), *result, &fault));
}

static bool holds_all_of(DType wide, DType narrow) {
    // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): both are known types
    const DTypeInfo *to = &DTYPES[wide], *from = &DTYPES[widened_dtype(narrow)];
    return wide == narrow || wide == widened_dtype(narrow) ||
           ((to->kind == KIND_FLOAT) == (from->kind == KIND_FLOAT) && to->size > from->size &&
            (to->kind == KIND_SIGNED || from->kind != KIND_SIGNED));
}

bool check_room(PyObject *out, DType result) {
    DType room;
    return dtype_of_out(out, &room) &&
           (holds_all_of(room, result) ||
            RAISE(PyExc_TypeError, "out has type %s, which cannot hold every result of dtype %s",
                  DTYPES[room].name, DTYPES[result].name));
}

PyArrayObject *new_result(DType dtype, int ndim, const npy_intp *shape, PyObject *out) {
    bool fits = !is_given(out) || (check_out(out, ndim, shape, NULL) && check_room(out, dtype));
    return fits ? new_array(dtype, ndim, shape) : NULL;
}

bool raise_for_result(const char *name, DType dtype, const Fault *fault) {
    if (fault->status != STATUS_OVERFLOW || PyErr_Occurred())
        return raise_fault(fault);
    return RAISE(PyExc_OverflowError,
                 "the result of %s does not fit %s; pass a wider dtype, or overflow='wrap'", name,
                 DTYPES[dtype].name);
}

static void copy_into(void *pair) {
    PyArrayObject **arrays = (PyArrayObject **)pair;
    PyArray_CopyInto(arrays[0], arrays[1]);
}

PyObject *deliver_result(PyArrayObject *result, PyObject *out) {
    if (!is_given(out))
        return PyArray_Return((PyArrayObject *)Py_NewRef((PyObject *)result));
    if ((PyObject *)result != out) // widening could flush a denormal in the caller's mode
        ts_in_default_float_mode(copy_into, (void *)(PyObject *[]){out, (PyObject *)result});
    return result_if(!PyErr_Occurred(), out);
}
