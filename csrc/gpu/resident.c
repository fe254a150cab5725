#include "gpu/resident.h"

#include <stdlib.h>

#include "core/base/counters.h"
#include "core/layout/gather.h"
#include "core/platform/platform.h"

enum { OWN_ALLOCATIONS = BATCH_COUNT + 1 }; // the staging buffers and the records

// Apart from the back end's lock, since a garbage collection may free an array during a call.
static Mutex lock = MUTEX_INITIALIZER;
static Resident *residents; // a list

static void count_usage(const Resident *resident, int sign) {
    resident->device->resident_bytes += sign * resident->bytes;
    resident->device->resident_blocks += sign * resident->block_count;
}

static bool has_room(const Device *device, int64_t bytes, int64_t blocks, Fault *fault) {
    const double mebibyte = 1 << 20;
    if (bytes > device->limits.memory_bytes - device->resident_bytes)
        return fail(fault,
                    "the device is out of memory: it has %.1f MiB, arrays hold %.1f MiB, and this "
                    "one needs %.1f MiB; free some, or use device=\"cpu\"",
                    (double)device->limits.memory_bytes / mebibyte,
                    (double)device->resident_bytes / mebibyte, (double)bytes / mebibyte);
    return device->resident_blocks + blocks + OWN_ALLOCATIONS <= device->adapter->max_allocations ||
           fail(fault,
                "the device allows only %lld allocations; free some arrays, or join small ones",
                (long long)device->adapter->max_allocations);
}

static void enlist(Resident *resident) {
    lock_mutex(&lock);
    resident->next = residents;
    if (residents)
        residents->previous = resident;
    residents = resident;
    count_usage(resident, 1);
    unlock_mutex(&lock);
}

static Resident *allocate_blocks(Device *device, int64_t bytes, int64_t block_bytes, Fault *fault) {
    if (device->unreaped > 0 && !finish_work(device, fault))
        return NULL;
    reap_residents(device);
    int64_t blocks = bytes / block_bytes + (bytes % block_bytes > 0);
    if (!has_room(device, bytes, blocks, fault))
        return NULL;
    Resident *resident = calloc(1, sizeof *resident + blocks * sizeof(Buffer));
    if (!resident) {
        stop(fault, STATUS_NO_MEMORY);
        return NULL;
    }
    *resident = (Resident){device, bytes, block_bytes, blocks};
    enlist(resident);
    for (int64_t i = 0; i < blocks; i++) {
        if (!device->driver->create_buffer(device->context, &resident->blocks[i],
                                           smaller(block_bytes, bytes - i * block_bytes), ON_DEVICE,
                                           fault)) {
            free_resident(resident);
            return NULL;
        }
    }
    return resident;
}

Resident *allocate_resident(Device *device, int64_t bytes, Fault *fault) {
    return allocate_blocks(device, bytes, device->limits.block_bytes, fault);
}

Resident *allocate_accumulator(Device *device, int64_t bytes, Fault *fault) {
    Resident *accumulator = allocate_blocks(device, bytes, bytes, fault);
    if (!accumulator)
        return NULL;
    if (begin_task(device, 0, 0, fault)) {
        clear_region(device, block_at(accumulator, 0));
        if (leave_running(device, fault))
            return accumulator;
    }
    free_resident(accumulator);
    return NULL;
}

Resident *borrow_resident(Device *device, const Input *view, Loan loan, Fault *fault) {
    Resident *resident = malloc(sizeof *resident);
    if (!resident) {
        stop(fault, STATUS_NO_MEMORY);
        return NULL;
    }
    int64_t below = 0, above = dtype_size(view->dtype);
    for (int axis = 0; axis < view->ndim; axis++)
        *(view->strides[axis] < 0 ? &below : &above) +=
            llabs(view->strides[axis]) * larger(view->shape[axis] - 1, 0);
    below += (intptr_t)(view->data - below) & (BUFFER_PADDING - 1); // for vectors to be aligned
    *resident = (Resident){device,
                           below + above,
                           device->limits.block_bytes,
                           .loan = loan,
                           .borrowed = (char *)view->data - below,
                           .origin = below};
    return resident;
}

bool hand_back(Device *device, const Input *input, Fault *fault) {
    const Resident *operands[] = {input->resident,
                                  input->mask_count > 0 ? input->masks[0].resident : NULL};
    for (int i = 0; i < LENGTH(operands); i++) {
        const Loan *loan = operands[i] && operands[i]->borrowed ? &operands[i]->loan : NULL;
        if (loan &&
            !(loan->is_owners_stream ? device->driver->lead(device->context, loan->stream, fault)
                                     : finish_work(device, fault)))
            return false;
    }
    return true;
}

static void evict(Resident *resident) {
    if (resident->block_count > 0)
        count_usage(resident, -1);
    for (; resident->block_count > 0; resident->block_count--)
        resident->device->driver->destroy_buffer(resident->device->context,
                                                 &resident->blocks[resident->block_count - 1]);
}

static void destroy(Resident *resident) {
    evict(resident);
    *(resident->previous ? &resident->previous->next : &residents) = resident->next;
    if (resident->next)
        resident->next->previous = resident->previous;
    free(resident);
}

void free_resident(Resident *resident) {
    Device *device = resident->device;
    if (resident->borrowed) {
        free(resident);
        return;
    }
    lock_mutex(&lock);
    device->unreaped++; // first, so that a call that ends now does not miss it
    resident->last_batch = device->submitted;
    if (resident->block_count == 0 || device->driver->is_eager ||
        resident->last_batch <= device->completed) {
        device->unreaped--;
        destroy(resident);
    }
    unlock_mutex(&lock);
}

void reap_residents(Device *device) {
    if (device->unreaped == 0)
        return;
    lock_mutex(&lock);
    for (Resident *resident = residents, *next; resident; resident = next) {
        next = resident->next;
        if (resident->device == device && resident->last_batch > 0 &&
            resident->last_batch <= device->completed) {
            device->unreaped--;
            destroy(resident);
        }
    }
    unlock_mutex(&lock);
}

void evict_residents(const Device *device) {
    lock_mutex(&lock);
    for (Resident *resident = residents; resident; resident = resident->next)
        if (resident->device == device)
            evict(resident);
    unlock_mutex(&lock);
}

Region block_at(const Resident *resident, int64_t byte) {
    int64_t index = (resident->origin + byte) / resident->block_bytes;
    int64_t start = index * resident->block_bytes;
    int64_t bytes = smaller(resident->block_bytes, resident->bytes - start);
    return resident->borrowed ? (Region){resident->borrowed, start, bytes}
                              : (Region){resident->blocks[index].handle, 0, bytes};
}

// As much of the bytes from `first` to before `end` as one copy can move.
static Region next_piece(const Resident *resident, int64_t first, int64_t end) {
    int64_t bytes = smaller(smaller(end - first, bytes_left_in_block(resident, first)),
                            resident->device->limits.staging_bytes);
    return (Region){block_at(resident, first).buffer, byte_in_block(resident, first), bytes};
}

bool upload(const Resident *resident, int64_t first_byte, const Input *input, Fault *fault) {
    Device *device = resident->device;
    Plan plan;
    plan_in_order(&plan, input, UINT64_MAX, true);
    int size = dtype_size(input->dtype);
    int64_t end = first_byte + plan.reduced.size * size;
    if (first_byte < 0 || first_byte % size != 0 || end > resident->bytes)
        return fail(fault, "the elements do not fit the array on the device");
    for (int64_t byte = first_byte, bytes; byte < end; byte += bytes) {
        Region piece = next_piece(resident, byte, end);
        bytes = piece.bytes;
        if (!begin_task(device, bytes, 0, fault))
            return false;
        Region staged = stage(device, bytes);
        gather_elements(&plan, &plan.reduced, &plan.origin, (byte - first_byte) / size,
                        bytes / size, staged.data);
        copy_region(device, piece, staged);
        count_event(COUNTER_BYTES_TO_DEVICE, bytes);
    }
    return finish_work(device, fault);
}

static bool receive_bytes(const Delivery *delivery, Fault *fault) {
    (void)fault;
    memcpy(*(char *const *)delivery->context + delivery->first, delivery->data, delivery->count);
    count_event(COUNTER_BYTES_FROM_DEVICE, delivery->count);
    return true;
}

bool download(const Resident *resident, char *target, Fault *fault) {
    Device *device = resident->device;
    for (int64_t byte = 0, bytes; byte < resident->bytes; byte += bytes) {
        Region piece = next_piece(resident, byte, resident->bytes);
        bytes = piece.bytes;
        if (!begin_task(device, bytes, 0, fault))
            return false;
        Region staged = stage(device, bytes);
        copy_region(device, staged, piece);
        expect(device, (Delivery){receive_bytes, (const void *)&target, staged.data, byte, bytes});
    }
    return finish_work(device, fault);
}
