// What every shader begins with.
#extension GL_EXT_control_flow_attributes : require

#include "layout.h"

layout(local_size_x_id = CONSTANT_GROUP_THREADS) in;

// Unrolled when the shaders are built, so that arrays stay in registers and no pass is counted.
#define UNROLLED_FOR [[unroll]] for
