// Makes a back end of a driver layer. Everything but the driver is shared among GPU back ends.
#pragma once

#include "gpu/operations.h"

// A driver and its devices. It starts on first use.
typedef struct {
    const Driver *driver;
    int count; // 0 until it has started
    Adapter adapters[MAX_DEVICES];
    Device devices[MAX_DEVICES];
    Limits ceilings;
} Gpus;

// As in core/backend.h.
int gpu_list_devices(Gpus *gpus, DeviceInfo *infos, Fault *fault);
bool gpu_reduce(Gpus *gpus, int index, const Reduction *reduction, Fault *fault);
bool gpu_histogram(Gpus *gpus, int index, const Histogram *histogram, Fault *fault);
bool gpu_measure(Gpus *gpus, int index, const Measurement *measurement, Fault *fault);
bool gpu_vecdot(Gpus *gpus, int index, const Vecdot *vecdot, Fault *fault);
Resident *gpu_allocate(Gpus *gpus, int index, int64_t bytes, bool as_accumulator, Fault *fault);
Resident *gpu_borrow(Gpus *gpus, int index, const Input *view, Loan loan, Fault *fault);
bool gpu_set_limit(Gpus *gpus, const char *name, int64_t ceiling, Fault *fault);
void gpu_shut_down(Gpus *gpus);

// These find their device through the resident memory. They go into the table as they are.
bool gpu_arange(const Arange *range, char *data, const Resident *resident, Fault *fault);
void gpu_free(Resident *resident);
bool gpu_upload(const Resident *resident, int64_t first_byte, const Input *input, Fault *fault);
bool gpu_download(const Resident *resident, char *target, Fault *fault);
bool gpu_run_baseline(const Resident *resident, const int *options, Fault *fault);
bool gpu_is_in_call(void);

// Defines the table of a back end, and the functions that bind it to its driver.
#define DEFINE_GPU_BACKEND(table, prefix, its_driver)                                        \
    static Gpus gpus = {&(its_driver)};                                                      \
    static int list_devices(DeviceInfo infos[MAX_DEVICES], Fault *fault) {                   \
        return gpu_list_devices(&gpus, infos, fault);                                        \
    }                                                                                        \
    static bool reduce(int index, const Reduction *reduction, Fault *fault) {                \
        return gpu_reduce(&gpus, index, reduction, fault);                                   \
    }                                                                                        \
    static bool histogram(int index, const Histogram *request, Fault *fault) {               \
        return gpu_histogram(&gpus, index, request, fault);                                  \
    }                                                                                        \
    static bool measure(int index, const Measurement *request, Fault *fault) {               \
        return gpu_measure(&gpus, index, request, fault);                                    \
    }                                                                                        \
    static bool vecdot(int index, const Vecdot *request, Fault *fault) {                     \
        return gpu_vecdot(&gpus, index, request, fault);                                     \
    }                                                                                        \
    static Resident *allocate(int index, int64_t bytes, bool as_accumulator, Fault *fault) { \
        return gpu_allocate(&gpus, index, bytes, as_accumulator, fault);                     \
    }                                                                                        \
    static Resident *borrow(int index, const Input *view, Loan loan, Fault *fault) {         \
        return gpu_borrow(&gpus, index, view, loan, fault);                                  \
    }                                                                                        \
    static bool set_limit(const char *name, int64_t ceiling, Fault *fault) {                 \
        return gpu_set_limit(&gpus, name, ceiling, fault);                                   \
    }                                                                                        \
    static void shut_down(void) {                                                            \
        gpu_shut_down(&gpus);                                                                \
    }                                                                                        \
    const Backend table = {prefix,                                                           \
                           .list_devices = list_devices,                                     \
                           .reduce = reduce,                                                 \
                           .histogram = histogram,                                           \
                           .measure = measure,                                               \
                           .vecdot = vecdot,                                                 \
                           .arange = gpu_arange,                                             \
                           .allocate = allocate,                                             \
                           .borrow = borrow,                                                 \
                           .free = gpu_free,                                                 \
                           .upload = gpu_upload,                                             \
                           .download = gpu_download,                                         \
                           .accumulator_bytes = accumulator_bytes,                           \
                           .read_accumulator = read_accumulator,                             \
                           .is_in_call = gpu_is_in_call,                                     \
                           .shut_down = shut_down,                                           \
                           .set_limit = set_limit,                                           \
                           .run_baseline = gpu_run_baseline}
