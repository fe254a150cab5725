// The shaders as CUDA kernels: PTX, compiled when the package is built.
//
// A kernel's first parameter is the struct at BINDING_PARAMETERS, by value. The device address of
// each further binding follows, and must be a multiple of 16. A block has `group_threads` threads
// along x, and the text declares all the shared memory that it needs.
#pragma once

#include "gpu/driver.h"

#define KERNEL_NAME "shader"

// The text of a module with one kernel, for the caller to free. NULL if there is no memory.
char *ptx_of(const Variant *variant);
