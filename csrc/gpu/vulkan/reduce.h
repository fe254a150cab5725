// Runs a reduction on an open device.
#pragma once

#include "gpu/vulkan/device.h"

bool reduce_on_device(Device *device, const Reduction *reduction, Fault *fault);
bool histogram_on_device(Device *device, const Histogram *histogram, Fault *fault);
