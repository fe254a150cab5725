// Starts drivers, opens devices, and lets one call at a time use them.
#include "gpu/backend.h"

#include <stdatomic.h>

#include "core/base/float_mode.h"
#include "core/platform/platform.h"

static Mutex lock = MUTEX_INITIALIZER;
static _Thread_local bool holds_lock;
static _Thread_local FloatMode callers_float_mode;
static _Atomic int64_t owner; // the process that first used a GPU

// A forked child inherits handles, and perhaps a lock, without the threads behind them. Any call
// to a driver there could hang.
static bool is_owner(void) {
    int64_t first = 0;
    return atomic_compare_exchange_strong(&owner, &first, current_process()) ||
           first == current_process();
}

bool gpu_is_in_call(void) {
    return holds_lock;
}

static void unlock(void) {
    restore_float_mode(callers_float_mode);
    holds_lock = false;
    unlock_mutex(&lock);
}

// Holds the lock if it returns true.
static bool take_lock(const Driver *driver, Fault *fault) {
    fault->device_lost = false;
    if (!is_owner())
        return fail(fault,
                    "%s cannot be used in a process forked after a GPU driver was started; use the "
                    "\"spawn\" start method, or device=\"cpu\"",
                    driver->name);
    if (holds_lock)
        return fail(fault,
                    "a signal handler cannot use %s while the call that it interrupted does; use "
                    "device=\"cpu\"",
                    driver->name);
    lock_mutex(&lock);
    holds_lock = true;
    callers_float_mode = enter_default_float_mode();
    return check_open_to_work(driver, fault) || (unlock(), false);
}

// The same, with the driver started.
static bool start(Gpus *gpus, Fault *fault) {
    if (!take_lock(gpus->driver, fault))
        return false;
    if (gpus->count == 0)
        gpus->count = gpus->driver->start(gpus->adapters, fault);
    return gpus->count > 0 || (unlock(), false);
}

// Ends a call on a device, and lets go of the lock.
static bool leave(Device *device, bool succeeded, Fault *fault) {
    if (!succeeded) {
        abandon_work(device, fault);
        device->lost |= fault->device_lost;
    }
    reap_residents(device);
    unlock();
    return succeeded;
}

// With the lock held. If it returns true, leave() must follow.
static bool make_ready(Device *device, Fault *fault) {
    if (device->lost)
        fail(fault, "the device was lost in an earlier call, with all arrays on it; restart "
                    "Python, or use device=\"cpu\"");
    else if (!device->trusted)
        device->trusted = check_arithmetic(device, fault);
    return (device->trusted && !device->lost) || leave(device, false, fault);
}

// Holds the lock unless it returns NULL.
static Device *find_open(Gpus *gpus, int index, Fault *fault) {
    if (!start(gpus, fault))
        return NULL;
    Device *device = &gpus->devices[index];
    if (device->context)
        return device;
    if (index >= gpus->count) {
        fail(fault, "there is no %s device %d; see tensorstats.devices()", gpus->driver->name,
             index);
    } else if (open_device(device, gpus->driver, gpus->adapters, index, fault)) {
        set_limits(device, &gpus->ceilings);
        return device;
    }
    unlock();
    return NULL;
}

// Unless it returns NULL, leave() must follow.
static Device *enter(Gpus *gpus, int index, Fault *fault) {
    Device *device = find_open(gpus, index, fault);
    return device && make_ready(device, fault) ? device : NULL;
}

static bool enter_home(const Resident *resident, Fault *fault) {
    return take_lock(resident->device->driver, fault) && make_ready(resident->device, fault);
}

int gpu_list_devices(Gpus *gpus, DeviceInfo *infos, Fault *fault) {
    static const char *const KINDS[] = {"discrete", "integrated", "virtual", "other", "software"};
    if (!start(gpus, fault))
        return 0;
    int count = gpus->count;
    for (int i = 0; i < count; i++) {
        memcpy(infos[i].description, gpus->adapters[i].description, sizeof infos->description);
        infos[i].kind = KINDS[gpus->adapters[i].kind];
    }
    unlock();
    return count;
}

bool gpu_reduce(Gpus *gpus, int index, const Reduction *reduction, Fault *fault) {
    Device *device = enter(gpus, index, fault);
    return device &&
           leave(device,
                 reduce_on_device(device, reduction, fault) &&
                     (!reduction->accumulator || hand_back(device, &reduction->input, fault)),
                 fault);
}

bool gpu_histogram(Gpus *gpus, int index, const Histogram *histogram, Fault *fault) {
    Device *device = enter(gpus, index, fault);
    return device &&
           leave(device,
                 histogram_on_device(device, histogram, fault) &&
                     (!histogram->accumulator || hand_back(device, histogram->input, fault)),
                 fault);
}

bool gpu_measure(Gpus *gpus, int index, const Measurement *measurement, Fault *fault) {
    Device *device = enter(gpus, index, fault);
    return device && leave(device, measure_on_device(device, measurement, fault), fault);
}

bool gpu_vecdot(Gpus *gpus, int index, const Vecdot *vecdot, Fault *fault) {
    Device *device = enter(gpus, index, fault);
    return device && leave(device, vecdot_on_device(device, vecdot, fault), fault);
}

Resident *gpu_allocate(Gpus *gpus, int index, int64_t bytes, bool as_accumulator, Fault *fault) {
    Device *device = enter(gpus, index, fault);
    Resident *resident =
        device ? (as_accumulator ? allocate_accumulator : allocate_resident)(device, bytes, fault)
               : NULL;
    return device && leave(device, resident, fault) ? resident : NULL;
}

// It runs no shader, so a stream that the driver refuses is refused before any has been built.
Resident *gpu_borrow(Gpus *gpus, int index, const Input *view, Loan loan, Fault *fault) {
    const Driver *driver = gpus->driver;
    if (!driver->follow) {
        fail(fault, "%s cannot read another library's memory", driver->name);
        return NULL;
    }
    Device *device = find_open(gpus, index, fault);
    if (!device)
        return NULL;
    Resident *resident = driver->follow(device->context, loan.stream, fault)
                             ? borrow_resident(device, view, loan, fault)
                             : NULL;
    unlock();
    return resident;
}

void gpu_free(Resident *resident) {
    if (is_owner())
        free_resident(resident);
}

bool gpu_upload(const Resident *resident, int64_t first_byte, const Input *input, Fault *fault) {
    return enter_home(resident, fault) &&
           leave(resident->device, upload(resident, first_byte, input, fault), fault);
}

bool gpu_download(const Resident *resident, char *target, Fault *fault) {
    return enter_home(resident, fault) &&
           leave(resident->device, download(resident, target, fault), fault);
}

bool gpu_arange(const Arange *range, char *data __attribute__((unused)), const Resident *resident,
                Fault *fault) {
    return enter_home(resident, fault) &&
           leave(resident->device, write_arange(resident, range, fault), fault);
}

// The options: whether to sum the array or only read it, and the 16-byte steps of each thread.
bool gpu_run_baseline(const Resident *resident, const int *options, Fault *fault) {
    return enter_home(resident, fault) &&
           leave(resident->device, run_baseline(resident, options[0], options[1], fault), fault);
}

bool gpu_set_limit(Gpus *gpus, const char *name, int64_t ceiling, Fault *fault) {
#define LIMIT_IF_NAMED(field) strcmp(name, #field) == 0 ? &gpus->ceilings.field:
    int64_t *limit = !name ? NULL : FOR_EACH_LIMIT(LIMIT_IF_NAMED) NULL;
    if (name && !limit)
        return refuse(fault, STATUS_BAD_VALUE, "there is no limit %s", name);
    if (!take_lock(gpus->driver, fault))
        return false;
    if (limit)
        *limit = ceiling;
    else
        gpus->ceilings = (Limits){0};
    for (Device *device = gpus->devices; device < gpus->devices + gpus->count; device++)
        if (device->context)
            set_limits(device, &gpus->ceilings);
    unlock();
    return true;
}

// Some drivers crash at exit unless this runs before their own destructors.
void gpu_shut_down(Gpus *gpus) {
    if (!is_owner() || holds_lock)
        return;
    refuse_further_work();
    lock_mutex(&lock);
    for (Device *device = gpus->devices; device < gpus->devices + gpus->count; device++)
        close_device(device);
    if (gpus->count > 0)
        gpus->driver->stop();
    gpus->count = 0;
    unlock_mutex(&lock);
}
