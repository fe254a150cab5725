// Runs a reduction on an open device.
#pragma once

#include "gpu/vulkan/device.h"

bool reduce_on_device(Device *device, const Reduction *reduction, Fault *fault);
bool histogram_on_device(Device *device, const Histogram *histogram, Fault *fault);

int vulkan_accumulator_bytes(DType dtype);
bool vulkan_read_accumulator(void *states, DType dtype, const void *accumulator, int64_t count,
                             int64_t visited);
