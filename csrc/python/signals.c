// Python runs signal handlers on its main thread only, so only that thread asks about them.
#include "python/binding.h"

static unsigned long main_thread;
static int forks;

static void become_main_thread(void) {
    main_thread = PyThread_get_thread_ident();
    forks++;
}

static bool has_signal_raised(void) {
    if (PyThread_get_thread_ident() != main_thread)
        return false;
    PyGILState_STATE lock = PyGILState_Ensure();
    int forks_before = forks;
    bool raised = PyErr_CheckSignals() < 0;
    if (!raised && forks != forks_before) // the other threads' work did not come along
        raised = !RAISE(PyExc_RuntimeError, "a signal handler forked in the middle of a call");
    PyGILState_Release(lock);
    return raised;
}

bool watch_signals(void) {
    OWNED PyObject *threading = PyImport_ImportModule("threading");
    OWNED PyObject *thread = threading ? PyObject_CallMethod(threading, "main_thread", NULL) : NULL;
    OWNED PyObject *ident = thread ? PyObject_GetAttrString(thread, "ident") : NULL;
    if (!ident)
        return false;
    main_thread = PyLong_AsUnsignedLong(ident);
    ts_set_interrupt_check(has_signal_raised);
    ts_after_fork(become_main_thread);
    return true;
}
