#include "gpu/device.h"

#include "gpu/resident.h"

bool open_device(Device *device, const Driver *driver, const Adapter *adapters, int index,
                 Fault *fault) {
    *device = (Device){driver, driver->open(index, fault), &adapters[index]};
    bool opened = device->context && driver->create_buffer(device->context, &device->records,
                                                           RECORD_BYTES, ON_DEVICE, fault);
    for (int i = 0; opened && i < BATCH_COUNT; i++)
        opened = driver->create_buffer(device->context, &device->batches[i].staging,
                                       staging_capacity(), MAPPED_BY_HOST, fault);
    if (!opened)
        close_device(device);
    return opened;
}

void close_device(Device *device) {
    if (!device->context)
        return;
    const Driver *driver = device->driver;
    driver->wait_until_idle(device->context);
    evict_residents(device);
    for (int i = 0; i < BATCH_COUNT; i++)
        driver->destroy_buffer(device->context, &device->batches[i].staging);
    driver->destroy_buffer(device->context, &device->records);
    driver->close(device->context);
    device->context = NULL;
}

void set_limits(Device *device, const Limits *ceilings) {
    const Adapter *adapter = device->adapter;
    bool in_software = adapter->kind == SOFTWARE_GPU;
    bool discrete = adapter->kind == DISCRETE_GPU;
    device->limits = (Limits){
        // Every device allows allocations of 1 GiB.
        .block_bytes = power_of_two_within(smaller(adapter->max_binding_bytes, 1 << 30)),
        .staging_bytes = MAX_STAGING_BYTES,
        .batch_elements = in_software ? 1 << 22
                          : discrete  ? 1 << 29
                                      : 1 << 24,
        .threads = in_software ? 1 << 12 : 1 << 17,
        .lanes = in_software ? 8 : 32,
        .group_threads =
            in_software ? 64 : power_of_two_within(smaller(adapter->max_group_threads, 256)),
        .shared_bytes = power_of_two_within(smaller(adapter->max_shared_bytes, 32 << 10)),
        .burst_bytes = in_software ? 1 : 64,
        .memory_bytes = adapter->memory_bytes,
    };
#define LOWER(name)         \
    if (ceilings->name > 0) \
        device->limits.name = smaller(device->limits.name, ceilings->name);
    FOR_EACH_LIMIT(LOWER)
}
