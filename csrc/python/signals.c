// Python runs signal handlers on its main thread only, so only that thread asks about them.
#include "python/binding.h"

#include <pthread.h>
#include <unistd.h>

static pthread_t main_thread;

static void become_main_thread(void) {
    main_thread = pthread_self();
}

static bool has_signal_raised(void) {
    if (!pthread_equal(main_thread, pthread_self()))
        return false;
    PyGILState_STATE lock = PyGILState_Ensure();
    pid_t process = getpid();
    bool raised = PyErr_CheckSignals() < 0;
    if (!raised && getpid() != process) // the other threads' work did not come along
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
    main_thread = (pthread_t)PyLong_AsUnsignedLong(ident); // NOLINT(performance-no-int-to-ptr)
    ts_set_interrupt_check(has_signal_raised);
    pthread_atfork(NULL, NULL, become_main_thread);
    return true;
}
