#include "core/base/status.h"

#include <stdarg.h>
#include <stdio.h>

bool refuse(Fault *fault, Status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(fault->message, sizeof fault->message, format, arguments);
    va_end(arguments);
    fault->status = status;
    return false;
}

bool stop(Fault *fault, Status status) {
    switch (status) {
    case STATUS_OK: return true;
    case STATUS_NO_MEMORY: return refuse(fault, status, "tensorstats ran out of working memory");
    case STATUS_OVERFLOW: return refuse(fault, status, "a result does not fit its type");
    case STATUS_EMPTY_SLICE:
        return refuse(fault, status,
                      "no element is selected in some slice, and the result type has no NaN");
    case STATUS_INTERRUPTED: return refuse(fault, status, "the call was interrupted");
    default: return false; // whoever chose any other status has written its message
    }
}
