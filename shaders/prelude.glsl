// What every shader begins with.
#extension GL_EXT_control_flow_attributes : require

#include "layout.h"

layout(local_size_x_id = CONSTANT_GROUP_THREADS) in;

// A Vulkan device may flush them. CUDA does not, and its build says so.
#ifndef KEEPS_DENORMALS
#define KEEPS_DENORMALS false
#endif

// Unrolled when the shaders are built, so that arrays stay in registers and no pass is counted.
#define UNROLLED_FOR [[unroll]] for
