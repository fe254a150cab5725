// Arrays that stay on a device.
#pragma once

#include "gpu/queue.h"

// Cut into blocks, so that each fits one allocation and one binding.
struct Resident {
    Device *device;
    int64_t bytes, block_bytes;
    int64_t block_count; // 0 once evicted
    int64_t last_batch;  // 0, or once freed the last that may still use it
    Resident *previous, *next;
    Buffer blocks[];
};

Resident *allocate_resident(Device *device, int64_t bytes, Fault *fault);

// In one block, and all zeros.
Resident *allocate_accumulator(Device *device, int64_t bytes, Fault *fault);

// Needs no lock. While batches are running, the memory stays until reap_residents() finds them
// done.
void free_resident(Resident *resident);
void reap_residents(Device *device);

// Takes the memory of every array on a device, ahead of closing it. The arrays may be freed later.
void evict_residents(const Device *device);

// The block that holds a byte.
Region block_at(const Resident *resident, int64_t byte);

// From a byte to the end of its block.
INLINE int64_t bytes_left_in_block(const Resident *resident, int64_t byte) {
    return resident->block_bytes - byte % resident->block_bytes;
}

bool upload(const Resident *resident, int64_t first_byte, const Input *input, Fault *fault);
bool download(const Resident *resident, char *target, Fault *fault);
