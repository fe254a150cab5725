#pragma once

#include "gpu/vulkan/resident.h"

// The array has the range's type and length.
bool write_arange(const Resident *resident, const Arange *range, Fault *fault);
