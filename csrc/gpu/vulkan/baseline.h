// The benchmark's yardsticks, which ship so that an installed copy can be timed.
#pragma once

#include "gpu/vulkan/resident.h"

bool run_baseline(const Resident *resident, bool sums, int steps, Fault *fault);
