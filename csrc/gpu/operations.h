// What a GPU can be asked to do. The caller has the device to itself.
#pragma once

#include "gpu/resident.h"

bool reduce_on_device(Device *device, const Reduction *reduction, Fault *fault);
bool histogram_on_device(Device *device, const Histogram *histogram, Fault *fault);
bool measure_on_device(Device *device, const Measurement *measurement, Fault *fault);
bool vecdot_on_device(Device *device, const Vecdot *vecdot, Fault *fault);
bool write_arange(const Resident *resident, const Arange *range, Fault *fault);

// Only reads an array, or sums it inexactly, `steps` times 16 bytes for each thread.
bool run_baseline(const Resident *resident, bool sums, int steps, Fault *fault);

// Fails if the device gets a known answer wrong.
bool check_arithmetic(Device *device, Fault *fault);

// As in core/backend.h. They need no device.
int accumulator_bytes(DType dtype);
bool read_accumulator(void *states, DType dtype, const void *copy, int64_t count, int64_t visited);
