// Streams a float32 tensor through shaders/stats.comp, and merges the workgroups' records.
#pragma once

#include "core/plan.h"
#include "core/totals.h"
#include "vulkan/device.h"

extern const Shader STATS_SHADER;

// The plan has one output and no mask.
bool total_on_device(const Device *device, const Plan *plan, Tally *tally, Sums *sums,
                     Fault *fault);
