// Runs a reduction on an open device.
#pragma once

#include "gpu/vulkan/device.h"

bool reduce_on_device(Device *device, const Reduction *reduction, Fault *fault);
bool take_census_on_device(Device *device, const Census *census, Fault *fault);
