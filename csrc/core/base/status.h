// How a back end's work ended. The binding turns a status into an exception.
#pragma once

typedef enum {
    STATUS_OK,
    STATUS_NO_MEMORY,
    STATUS_OVERFLOW,     // an integer result does not fit its type, or overflows upstream
    STATUS_EMPTY_SLICE,  // an extremum or its position was asked of no elements
    STATUS_INTERRUPTED,  // a signal handler has raised
    STATUS_DEVICE_ERROR, // comes with a message from the device's back end
} Status;
