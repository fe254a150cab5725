// Fills in the blanks of the PTX that shaders/cuda/to_ptx.py has made.
#define _GNU_SOURCE // NOLINT(*-reserved-identifier, cert-dcl*): for vasprintf()
#include "gpu/cuda/ptx.h"

#include <stdarg.h>
#include <stdio.h>

static char *print(const char *format, ...) {
    va_list values;
    va_start(values, format);
    char *text;
    int length = vasprintf(&text, format, values);
    va_end(values);
    return length < 0 ? NULL : text;
}

// Each text has a statement in ptx.inc, which returns it if the variant fits.
char *ptx_of(const Variant *variant) {
    Shader shader = variant->shader;
    Word constants[CONSTANT_COUNT];
    memcpy(constants, &variant->constants, sizeof constants);
#include "ptx.inc"
    return NULL;
}
