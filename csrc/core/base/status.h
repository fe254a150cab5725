// Reporting a failure. These fill in the fault and return false, so that a check reads
// `return holds || refuse(...)`.
#pragma once

#include "core/types.h"

__attribute__((format(printf, 3, 4))) bool refuse(Fault *fault, Status status, const char *format,
                                                  ...);

// A failure of a device.
#define fail(fault, ...) refuse(fault, STATUS_DEVICE_ERROR, __VA_ARGS__)

// With the status's standard message. For STATUS_OK it returns true.
bool stop(Fault *fault, Status status);
