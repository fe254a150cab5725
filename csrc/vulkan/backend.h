// The Vulkan back end. It starts on first use, and any thread may call it.
#pragma once

#include "core/reduction.h"
#include "core/status.h"

enum { MAX_VULKAN_DEVICES = 32 };

// Why Vulkan could not do something, and what would help.
typedef struct {
    char message[400];
} Fault;

typedef struct {
    char description[256];
    const char *kind;
} DeviceInfo;

// Lists the devices, best first. Returns their number; when that is 0, the fault says why.
int vulkan_list_devices(DeviceInfo devices[MAX_VULKAN_DEVICES], Fault *fault);

// Writes the reduction's outputs. STATUS_DEVICE_ERROR comes with a fault.
Status vulkan_reduce(int device, const Reduction *reduction, Fault *fault);

// Frees everything, for good. Some drivers crash at exit unless this happens before their own
// destructors run.
void vulkan_shut_down(void);
