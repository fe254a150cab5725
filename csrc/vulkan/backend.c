// Owns the instance and the devices, behind one lock.
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "core/float_mode.h"
#include "vulkan/stats.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pid_t owner; // the process that first used Vulkan
static bool shut_down;
static Instance instance;
static Device devices[MAX_VULKAN_DEVICES];

// A forked child inherits handles, and perhaps the lock, without the threads behind them. Any
// Vulkan call there could hang.
static bool is_owner(void) {
    pid_t first = 0;
    return atomic_compare_exchange_strong(&owner, &first, getpid()) || first == getpid();
}

// Holds the lock, with the instance open, if it returns true.
static bool enter(Fault *fault) {
    if (!is_owner())
        return fail(fault, "Vulkan cannot be used in a process forked after it was started; use "
                           "the \"spawn\" start method, or device=\"cpu\"");
    pthread_mutex_lock(&lock);
    bool ready = shut_down ? fail(fault, "Vulkan has been shut down, because Python is exiting")
                           : instance.handle || open_instance(&instance, fault);
    if (!ready)
        pthread_mutex_unlock(&lock);
    return ready;
}

int vulkan_list_devices(DeviceInfo infos[MAX_VULKAN_DEVICES], Fault *fault) {
    if (!enter(fault))
        return 0;
    int count = instance.adapter_count;
    for (int i = 0; i < count; i++)
        infos[i] = instance.adapters[i].info;
    pthread_mutex_unlock(&lock);
    return count;
}

static bool is_supported(const Reduction *reduction, const Plan *plan, Fault *fault) {
    DType dtype = reduction->input.dtype;
    if (reduction_needs(reduction) & (NEED_ABSOLUTE | NEED_POSITION | NEED_PRODUCT))
        return fail(fault, "Vulkan cannot yet compute products, positions or 1-norms; use "
                           "device=\"cpu\"");
    if (dtype != DTYPE_FLOAT32)
        return fail(fault, "Vulkan takes only float32 so far, not %s; use device=\"cpu\"",
                    DTYPES[dtype].name);
    if (plan->kept.size != 1)
        return fail(fault, "Vulkan reduces only whole tensors so far; drop axis, or use "
                           "device=\"cpu\"");
    if (reduction->input.mask_count > 0)
        return fail(fault, "Vulkan cannot yet apply where or a masked array's mask; use "
                           "device=\"cpu\"");
    return true;
}

static bool run(int index, const Plan *plan, Tally *tally, Sums *sums, Fault *fault) {
    if (index >= instance.adapter_count)
        return fail(fault, "there is no device vulkan:%d; see tensorstats.devices()", index);
    Device *device = &devices[index];
    if ((device->handle || open_device(device, &instance.adapters[index], &STATS_SHADER, fault)) &&
        total_on_device(device, plan, tally, sums, fault))
        return true;
    close_device(device);
    return false;
}

Status vulkan_reduce(int device, const Reduction *reduction, Fault *fault) {
    Plan plan;
    plan_reduction(&plan, reduction);
    if (!is_supported(reduction, &plan, fault) || !enter(fault))
        return STATUS_DEVICE_ERROR;
    Tally tally;
    Sums sums;
    FloatMode mode = enter_default_float_mode();
    bool totalled = run(device, &plan, &tally, &sums, fault);
    pthread_mutex_unlock(&lock);
    Status status = totalled ? write_results(reduction, &tally, &sums, 0) : STATUS_DEVICE_ERROR;
    restore_float_mode(mode);
    return status;
}

void vulkan_shut_down(void) {
    if (!is_owner())
        return;
    pthread_mutex_lock(&lock);
    for (int i = 0; i < instance.adapter_count; i++)
        close_device(&devices[i]);
    close_instance(&instance);
    shut_down = true;
    pthread_mutex_unlock(&lock);
}
