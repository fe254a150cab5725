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
    // If it is borrowed, the blocks are parts of a buffer that is not ours.
    Loan loan;
    void *borrowed;
    int64_t origin; // of its first element; the offsets below count from there, in both directions
    Buffer blocks[];
};

Resident *allocate_resident(Device *device, int64_t bytes, Fault *fault);

// In one block, and all zeros.
Resident *allocate_accumulator(Device *device, int64_t bytes, Fault *fault);

// Its blocks reach from the lowest element to the highest.
Resident *borrow_resident(Device *device, const Input *view, Loan loan, Fault *fault);

// After work that was left running: keeps the owners of borrowed operands from changing them early.
bool hand_back(Device *device, const Input *input, Fault *fault);

// Needs no lock. While batches are running, the memory stays until reap_residents() finds them
// done.
void free_resident(Resident *resident);
void reap_residents(Device *device);

// Takes the memory of every array on a device, ahead of closing it. The arrays may be freed later.
void evict_residents(const Device *device);

// The block that holds a byte.
Region block_at(const Resident *resident, int64_t byte);

INLINE int64_t byte_in_block(const Resident *resident, int64_t byte) {
    return (resident->origin + byte) % resident->block_bytes;
}

// From a byte to the end of its block.
INLINE int64_t bytes_left_in_block(const Resident *resident, int64_t byte) {
    return resident->block_bytes - byte_in_block(resident, byte);
}

bool upload(const Resident *resident, int64_t first_byte, const Input *input, Fault *fault);
bool download(const Resident *resident, char *target, Fault *fault);
