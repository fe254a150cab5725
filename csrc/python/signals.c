// Python runs signal handlers on its main thread only, so only that thread asks about them.
#include "python/binding.h"

#include <unistd.h>

#include "cpu/runtime/scratch.h"

static pthread_t main_thread;

static void become_main_thread(void) {
    main_thread = pthread_self();
}

static bool has_signal_raised(void) {
    if (!pthread_equal(main_thread, pthread_self()))
        return false;
    PyGILState_STATE lock = PyGILState_Ensure();
    pid_t process = getpid();
    Scratch *scratch = set_scratch_aside(); // a handler may make a call of its own
    bool raised = PyErr_CheckSignals() < 0;
    take_scratch_back(scratch);
    if (!raised && getpid() != process) // the other threads' work did not come along
        raised = !RAISE(PyExc_RuntimeError, "a signal handler forked in the middle of a call");
    PyGILState_Release(lock);
    return raised;
}

bool load_signals(void) {
    PyObject *thread = call_package("threading", "main_thread", "()");
    PyObject *ident = thread ? PyObject_GetAttrString(thread, "ident") : NULL;
    Py_XDECREF(thread);
    if (!ident)
        return false;
    main_thread = (pthread_t)PyLong_AsUnsignedLong(ident); // NOLINT(performance-no-int-to-ptr)
    Py_DECREF(ident);
    pthread_atfork(NULL, NULL, become_main_thread);
    return true;
}

CancelToken signal_cancel_token(void) {
    return (CancelToken){has_signal_raised, pthread_self()};
}
