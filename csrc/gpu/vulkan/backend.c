// Owns the instance and the devices, and lets one call at a time use them.
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "core/base/float_mode.h"
#include "gpu/vulkan/arange.h"
#include "gpu/vulkan/baseline.h"
#include "gpu/vulkan/reduce.h"
#include "gpu/vulkan/resident.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool holds_lock;
static _Thread_local FloatMode callers_float_mode;
static _Atomic pid_t owner; // the process that first used Vulkan
static Instance instance;
static Device devices[MAX_VULKAN_DEVICES];
static Limits ceilings;

// A forked child inherits handles, and perhaps a lock, without the threads behind them. Any
// Vulkan call there could hang.
static bool is_owner(void) {
    pid_t first = 0;
    return atomic_compare_exchange_strong(&owner, &first, getpid()) || first == getpid();
}

static bool vulkan_is_in_call(void) {
    return holds_lock;
}

static void leave(void) {
    restore_float_mode(callers_float_mode);
    holds_lock = false;
    pthread_mutex_unlock(&lock);
}

// Holds the lock, with the instance open, if it returns true.
static bool enter(Fault *fault) {
    fault->device_lost = false;
    if (!is_owner())
        return fail(fault, "Vulkan cannot be used in a process forked after it was started; use "
                           "the \"spawn\" start method, or device=\"cpu\"");
    if (holds_lock)
        return fail(fault, "a signal handler cannot use Vulkan while the call that it interrupted "
                           "does; use device=\"cpu\"");
    pthread_mutex_lock(&lock);
    holds_lock = true;
    callers_float_mode = enter_default_float_mode();
    bool ready = check_open_to_work(fault) && (instance.handle || open_instance(&instance, fault));
    if (!ready)
        leave();
    return ready;
}

static bool prepare_device(int index, Fault *fault) {
    if (index >= instance.adapter_count)
        return fail(fault, "there is no device vulkan:%d; see tensorstats.devices()", index);
    Device *device = &devices[index];
    if (device->lost)
        return fail(fault, "the device was lost in an earlier call, with all arrays on it; restart "
                           "Python, or use device=\"cpu\"");
    if (!device->handle && !open_device(device, &instance.adapters[index], fault))
        return false;
    set_limits(device, &ceilings);
    return true;
}

// Unless it returns NULL, leave_device() must follow.
static Device *enter_device(int index, Fault *fault) {
    if (!enter(fault))
        return NULL;
    if (prepare_device(index, fault))
        return &devices[index];
    leave();
    return NULL;
}

static bool leave_device(Device *device, bool succeeded, Fault *fault) {
    if (!succeeded) {
        abandon_work(&device->queue, fault);
        device->lost = fault->device_lost;
    }
    reap_residents(device);
    leave();
    return succeeded;
}

static int vulkan_list_devices(DeviceInfo infos[MAX_VULKAN_DEVICES], Fault *fault) {
    if (!enter(fault))
        return 0;
    int count = instance.adapter_count;
    for (int i = 0; i < count; i++)
        infos[i] = instance.adapters[i].info;
    leave();
    return count;
}

static bool vulkan_reduce(int index, const Reduction *reduction, Fault *fault) {
    Device *device = enter_device(index, fault);
    return device && leave_device(device, reduce_on_device(device, reduction, fault), fault);
}

static bool vulkan_histogram(int index, const Histogram *histogram, Fault *fault) {
    Device *device = enter_device(index, fault);
    return device && leave_device(device, histogram_on_device(device, histogram, fault), fault);
}

static Resident *vulkan_allocate(int index, int64_t bytes, bool as_accumulator, Fault *fault) {
    Device *device = enter_device(index, fault);
    Resident *resident =
        device ? (as_accumulator ? allocate_accumulator : allocate_resident)(device, bytes, fault)
               : NULL;
    return device && leave_device(device, resident, fault) ? resident : NULL;
}

static void vulkan_free(Resident *resident) {
    if (is_owner())
        free_resident(resident);
}

static Device *enter_home(const Resident *resident, Fault *fault) {
    return enter_device((int)(resident->device - devices), fault);
}

static bool vulkan_upload(const Resident *resident, int64_t first_byte, const Input *input,
                          Fault *fault) {
    Device *device = enter_home(resident, fault);
    return device && leave_device(device, upload(resident, first_byte, input, fault), fault);
}

static bool vulkan_download(const Resident *resident, char *target, Fault *fault) {
    Device *device = enter_home(resident, fault);
    return device && leave_device(device, download(resident, target, fault), fault);
}

static bool vulkan_arange(const Arange *range, char *data __attribute__((unused)),
                          const Resident *resident, Fault *fault) {
    Device *device = enter_home(resident, fault);
    return device && leave_device(device, write_arange(resident, range, fault), fault);
}

// The options: whether to sum the array or only read it, and the 16-byte steps of each thread.
static bool vulkan_run_baseline(const Resident *resident, const int *options, Fault *fault) {
    Device *device = enter_home(resident, fault);
    return device &&
           leave_device(device, run_baseline(resident, options[0], options[1], fault), fault);
}

static bool vulkan_set_limit(const char *name, int64_t ceiling, Fault *fault) {
#define LIMIT_IF_NAMED(field) strcmp(name, #field) == 0 ? &ceilings.field:
    int64_t *limit = !name ? NULL : FOR_EACH_LIMIT(LIMIT_IF_NAMED) NULL;
    if (name && !limit)
        return refuse(fault, STATUS_BAD_VALUE, "there is no limit %s", name);
    if (!enter(fault))
        return false;
    if (limit)
        *limit = ceiling;
    else
        ceilings = (Limits){0};
    leave();
    return true;
}

// Some drivers crash at exit unless this runs before their own destructors.
static void vulkan_shut_down(void) {
    if (!is_owner() || holds_lock)
        return;
    refuse_further_work();
    pthread_mutex_lock(&lock);
    for (int i = 0; i < instance.adapter_count; i++)
        if (devices[i].handle)
            vk.DeviceWaitIdle(devices[i].handle);
    evict_residents();
    for (int i = 0; i < instance.adapter_count; i++)
        close_device(&devices[i]);
    close_instance(&instance);
    pthread_mutex_unlock(&lock);
}

const Backend VULKAN_BACKEND = {
    "vulkan",
    .list_devices = vulkan_list_devices,
    .reduce = vulkan_reduce,
    .histogram = vulkan_histogram,
    .arange = vulkan_arange,
    .allocate = vulkan_allocate,
    .free = vulkan_free,
    .upload = vulkan_upload,
    .download = vulkan_download,
    .accumulator_bytes = vulkan_accumulator_bytes,
    .read_accumulator = vulkan_read_accumulator,
    .is_in_call = vulkan_is_in_call,
    .shut_down = vulkan_shut_down,
    .set_limit = vulkan_set_limit,
    .run_baseline = vulkan_run_baseline,
};
