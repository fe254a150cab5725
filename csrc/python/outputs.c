// Checks an array that is given as `out`.
#include "python/binding.h"

// Deciding overlap exactly can take exponential time. Past this effort, arrays count as
// overlapping.
enum { OVERLAP_EFFORT = 100000 };

bool check_apart(PyObject *a, PyObject *b, const char *message) {
    if (!PyArray_Check(b))
        return true;
    OWNED PyObject *shares = PyObject_CallFunction(may_share_memory, "OOi", a, b, OVERLAP_EFFORT);
    return shares && (shares == Py_False || RAISE(PyExc_ValueError, "%s", message));
}

// False if each axis steps over all that the axes with smaller steps reach.
static bool may_overlap_itself(PyArrayObject *array) {
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        npy_intp step = llabs(PyArray_STRIDE(array, axis)), reach = PyArray_ITEMSIZE(array);
        for (int other = 0; other < PyArray_NDIM(array); other++)
            if (other != axis && llabs(PyArray_STRIDE(array, other)) <= step)
                reach += llabs(PyArray_STRIDE(array, other)) * (PyArray_DIM(array, other) - 1);
        if (PyArray_DIM(array, axis) > 1 && step < reach)
            return PyArray_SIZE(array) > 0;
    }
    return false;
}

static bool check_unmasked(PyObject *out) {
    PyObject *ma =
        PyArray_CheckExact(out) ? NULL : PyDict_GetItemString(PyImport_GetModuleDict(), "numpy.ma");
    OWNED PyObject *mask = ma ? PyObject_CallMethod(ma, "getmask", "O", out) : Py_NewRef(Py_None);
    return mask && (!PyArray_Check(mask) ||
                    RAISE(PyExc_TypeError,
                          "out is a masked array, whose mask would hide results; pass out.data"));
}

bool check_out(PyObject *out, int ndim, const npy_intp *shape, PyObject *inputs) {
    PyArrayObject *array = (PyArrayObject *)out;
    if (!PyArray_Check(out))
        return RAISE(PyExc_TypeError, "out must be a NumPy array, not %R", Py_TYPE(out));
    if (!check_unmasked(out))
        return false;
    if (PyArray_NDIM(array) != ndim || !PyArray_CompareLists(PyArray_DIMS(array), shape, ndim)) {
        OWNED PyObject *own = PyObject_GetAttrString(out, "shape");
        OWNED PyObject *wanted = own ? PyArray_IntTupleFromIntp(ndim, shape) : NULL;
        return wanted && RAISE(PyExc_ValueError, "out has shape %R, but the result has shape %R",
                               own, wanted);
    }
    if (!PyArray_ISWRITEABLE(array))
        return RAISE(PyExc_ValueError, "out is read-only");
    if (may_overlap_itself(array))
        return RAISE(PyExc_ValueError, "out overlaps itself: its strides are too small");
    bool several = inputs && PyTuple_Check(inputs);
    for (Py_ssize_t i = 0; inputs && i < (several ? PyTuple_Size(inputs) : 1); i++)
        if (!check_apart(out, several ? PyTuple_GetItem(inputs, i) : inputs,
                         "out overlaps x or its mask, and inputs are never changed"))
            return false;
    return true;
}
