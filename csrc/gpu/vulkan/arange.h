#pragma once

#include "gpu/vulkan/resident.h"

// The array has the range's type and length.
bool write_progression(const Resident *resident, const Progression *range, Fault *fault);
