// The back end of a build made without Clang.
#include "core/backend.h"

const Backend CUDA_BACKEND = {
    "cuda", .absence = "this copy of tensorstats was built without Clang, which compiles its CUDA "
                       "kernels; install it (on Debian: clang), then reinstall tensorstats"};
