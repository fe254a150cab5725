// The back end of a build made without the Vulkan SDK.
#include "core/backend.h"

const Backend VULKAN_BACKEND = {
    "vulkan",
    .absence = "this copy of tensorstats was built without the Vulkan SDK; install its headers and "
               "glslc (on Debian: libvulkan-dev and glslc), then reinstall tensorstats"};
