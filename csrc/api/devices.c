// The registry of back ends, the names of their devices, and memory on them.
#include <stdio.h>
#include <strings.h>

#include "api/api.h"

const Backend *const BACKENDS[] = {&CPU_BACKEND, &VULKAN_BACKEND, &CUDA_BACKEND, NULL};
enum { BACKEND_COUNT = LENGTH(BACKENDS) - 1 };

const char *ts_backend_name(int backend) {
    return backend >= 0 && backend < BACKEND_COUNT ? BACKENDS[backend]->name : NULL;
}

bool check_device(DeviceId device, Fault *fault) {
    if (device != CPU_DEVICE && (device < MAX_DEVICES || device >= BACKEND_COUNT * MAX_DEVICES))
        return fail(fault, "there is no device number %d", device);
    return !backend_of(device)->absence || fail(fault, "%s", backend_of(device)->absence);
}

bool is_in_device_call(void) {
    for (int i = 0; i < BACKEND_COUNT; i++)
        if (BACKENDS[i]->is_in_call && BACKENDS[i]->is_in_call())
            return true;
    return false;
}

int ts_list_devices(int backend, DeviceInfo devices[MAX_DEVICES], Fault *fault) {
    return check_device(backend * MAX_DEVICES, fault)
               ? BACKENDS[backend]->list_devices(devices, fault)
               : 0;
}

void ts_device_name(DeviceId device, char name[DEVICE_NAME_BYTES]) {
    (void)snprintf(name, DEVICE_NAME_BYTES, device == CPU_DEVICE ? "%s" : "%s:%d",
                   ts_backend_name(device / MAX_DEVICES) ?: "unknown", index_of(device));
}

static bool find_in_backend(int backend, const char *name, DeviceId *device, Fault *fault) {
    DeviceInfo devices[MAX_DEVICES];
    char known[MAX_DEVICES * (DEVICE_NAME_BYTES + 2)], candidate[DEVICE_NAME_BYTES];
    int count = ts_list_devices(backend, devices, fault), length = 0;
    for (int i = 0; i < count; i++) {
        *device = backend * MAX_DEVICES + i;
        ts_device_name(*device, candidate);
        if (!strchr(name, ':') || strcasecmp(name, candidate) == 0)
            return true;
        length += snprintf(known + length, sizeof known - length, ", %s", candidate);
    }
    return count > 0 && fail(fault, "there is no device '%s'; use one of: cpu%s", name, known);
}

bool ts_find_device(const char *name, DeviceId *device, Fault *fault) {
    *device = CPU_DEVICE;
    if (strcasecmp(name, BACKENDS[0]->name) == 0)
        return true;
    char known[BACKEND_COUNT * 3 * DEVICE_NAME_BYTES];
    for (int i = 1, length = 0; i < BACKEND_COUNT; i++) {
        const char *stem = BACKENDS[i]->name;
        if (strcspn(name, ":") == strlen(stem) && strncasecmp(name, stem, strlen(stem)) == 0)
            return find_in_backend(i, name, device, fault);
        length += snprintf(known + length, sizeof known - length, ", '%s' or '%s:N'", stem, stem);
    }
    return fail(fault, "unknown device '%s'; use 'cpu'%s", name, known);
}

bool ts_allocate(DeviceMemory *memory, DeviceId device, int64_t bytes, Fault *fault) {
    if (device == CPU_DEVICE || bytes < 0)
        return BAD_VALUE("device memory needs a GPU, and a size of 0 or more");
    *memory = (DeviceMemory){device, NULL, bytes};
    if (check_device(device, fault))
        memory->resident = backend_of(device)->allocate(index_of(device), bytes, false, fault);
    return memory->resident;
}

bool ts_borrow(DeviceMemory *memory, const Input *view, void *stream, bool is_owners_stream,
               Fault *fault) {
    *memory = (DeviceMemory){view->device};
    if (!ts_check_input(view, fault))
        return false;
    if (view->coded)
        return BAD_TYPE("%s cannot be read in place; use device=\"cpu\"", DTYPES[view->coded].name);
    uintptr_t offsets = (uintptr_t)view->data;
    for (int axis = 0; axis < view->ndim; axis++)
        offsets |= view->strides[axis];
    if (view->device == CPU_DEVICE || !view->data || offsets % dtype_size(view->dtype) != 0)
        return BAD_VALUE("a GPU reads elements only at multiples of their size in its own memory; "
                         "pass a copy, or use device=\"cpu\"");
    memory->resident =
        backend_of(view->device)
            ->borrow(index_of(view->device), view, (Loan){stream, is_owners_stream}, fault);
    return memory->resident;
}

void ts_free(const DeviceMemory *memory) {
    if (memory->resident)
        backend_of(memory->device)->free(memory->resident);
}

bool ts_upload(const DeviceMemory *memory, int64_t first_byte, const Input *input, Fault *fault) {
    ENTER_SCOPE(true);
    if (!ts_check_input(input, fault))
        return false;
    if (input->resident || input->pager || first_byte < 0 ||
        first_byte > memory->bytes - extent_of(input, ALL_AXES) * dtype_size(input->dtype))
        return BAD_VALUE("an upload needs an array on the host that fits the device memory");
    return backend_of(memory->device)->upload(memory->resident, first_byte, input, fault);
}

bool ts_download(const DeviceMemory *memory, void *target, Fault *fault) {
    ENTER_SCOPE(true);
    return backend_of(memory->device)->download(memory->resident, target, fault);
}
