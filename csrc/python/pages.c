// Lets a back end read a tensor on another accelerator, through tensorstats/_pages.py.
#include "python/call.h"

static _Thread_local bool turning;

bool check_not_turning(void) {
    return !turning || RAISE(PyExc_RuntimeError, "tensorstats was called again while it was "
                                                 "copying a tensor from an accelerator");
}

static bool read_page(PageTurner *turner, int64_t element) {
    const Call *call = (const Call *)((const char *)turner - offsetof(Call, turner));
    Py_CLEAR(turner->page);
    turner->page = call_package("tensorstats._inputs.pages", "page_at", "(OKL)", turner->pages,
                                call->reduction.reduced_axes, element);
    if (!turner->page)
        return false;
    PyArrayObject *data = (PyArrayObject *)PyTuple_GetItem(turner->page, 1);
    PyObject *flags = PyTuple_GetItem(turner->page, 2);
    turner->pager.first = PyLong_AsLongLong(PyTuple_GetItem(turner->page, 0));
    turner->pager.end = turner->pager.first + PyArray_SIZE(data);
    turner->pager.data = PyArray_BYTES(data);
    turner->pager.flags = flags == Py_None ? NULL : PyArray_BYTES((PyArrayObject *)flags);
    return true;
}

static bool turn_to(Pager *pager, int64_t element) {
    PageTurner *turner = (PageTurner *)pager;
    if (turner->raised[0])
        return false;
    PyGILState_STATE lock = PyGILState_Ensure();
    pager->first = pager->end = 0;
    turning = true;
    bool turned = read_page(turner, element);
    turning = false;
    PyErr_Fetch(&turner->raised[0], &turner->raised[1], &turner->raised[2]);
    PyGILState_Release(lock);
    return turned;
}

void open_pages(Call *call) {
    Input *input = &call->reduction.input;
    call->turner = (PageTurner){{.turn_to = turn_to}, call->turner.pages};
    int64_t elements = 1;
    for (int reduced = 1; reduced >= 0; reduced--) {
        for (int axis = input->ndim - 1; axis >= 0; axis--) {
            if ((int)(call->reduction.reduced_axes >> axis & 1) == reduced) {
                input->strides[axis] = elements * dtype_size(input->dtype);
                input->masks[0].strides[axis] = elements;
                elements *= input->shape[axis];
            }
        }
    }
}

bool close_pages(Call *call) {
    PyObject **raised = call->turner.raised;
    Py_XDECREF(call->turner.page);
    if (raised[0])
        PyErr_Restore(raised[0], raised[1], raised[2]);
    return !raised[0];
}
