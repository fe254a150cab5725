// Specialises the shaders that read elements, for a type and a device.
#pragma once

#include "gpu/device.h"
#include "gpu/records.h"

// The records that a workgroup of summary.comp has room for in shared memory.
int64_t record_slots(const Limits *limits, const RecordShape *record);

// Whether READS_COLUMNS fits, and pays: only a device that waits for memory gains by it.
bool can_transpose(const Limits *limits, const RecordShape *record);

Variant reading_variant(const Limits *limits, const RecordShape *record, Word features,
                        int64_t slots);
