// One call of matmul, from Python's arguments to its result.
#include "python/binding.h"

PyObject *call_matmul(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"a", "b", "dtype", "out", "overflow", NULL};
    PyObject *x, *y, *dtype = NULL, *out = NULL;
    bool wrap = false;
    Output output = {STAT_SUM};
    int ndim;
    npy_intp shape[MAX_DIMS];
    SOURCE(first);
    SOURCE(second);
    const Input *a = &first.reduction.input, *b = &second.reduction.input;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "OO|$OOO&:matmul", names, &x, &y, &dtype,
                                     &out, to_wrap, &wrap) ||
        !open_whole(&first, x, NULL, CPU_DEVICE, "a") ||
        !open_whole(&second, y, NULL, CPU_DEVICE, "b") ||
        !CHECK(ts_matmul_shape(a, b, &ndim, (int64_t *)shape, &fault)) ||
        !read_product_dtype("matmul", a, b, dtype, out, &output.dtype))
        return NULL;
    OWNED PyArrayObject *result = new_result(output.dtype, ndim, shape, out);
    if (!result)
        return NULL;
    output.data = PyArray_BYTES(result);
    Fault fault;
    return WITHOUT_GIL(ts_matmul(a, b, &output, wrap, &fault)) ||
                   raise_for_result("matmul", output.dtype, &fault)
               ? deliver_result(result, out)
               : NULL;
}
