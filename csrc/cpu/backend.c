// The CPU's table of functions, and its settings from the environment.
#include "core/backend.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "core/base/cancel.h"
#include "cpu/cpu.h"
#include "cpu/runtime/isa.h"
#include "cpu/runtime/pool.h"
#include "cpu/runtime/scratch.h"

#define UNUSED __attribute__((unused))

static int list_devices(DeviceInfo devices[MAX_DEVICES], UNUSED Fault *fault) {
    char machine[64];
    name_machine(machine);
    devices[0].kind = "cpu";
    (void)snprintf(devices[0].description, sizeof devices[0].description, "%s, %s kernels", machine,
                   active_kernels()->name);
    return 1;
}

static bool reduce(UNUSED int device, const Reduction *reduction, Fault *fault) {
    Status status = cpu_reduce(reduction);
    return status == STATUS_OK || stop(fault, status);
}

static bool histogram(UNUSED int device, const Histogram *request, Fault *fault) {
    return stop(fault, cpu_histogram(request));
}

static bool arange(const Arange *range, char *data, UNUSED const Resident *resident, Fault *fault) {
    cpu_write_arange(range, data);
    return !is_interrupted() || stop(fault, STATUS_INTERRUPTED);
}

static bool quantiles(const Quantiles *request, Fault *fault) {
    return stop(fault, cpu_select(request));
}

static bool measure(int device, const Measurement *measurement, Fault *fault) {
    (void)device;
    return stop(fault, cpu_measure(measurement));
}

static bool vecdot(UNUSED int device, const Vecdot *request, Fault *fault) {
    return stop(fault, cpu_vecdot(request));
}

static bool quantize(const Input *input, const Quantizer *quantizer, float *results, Fault *fault) {
    return stop(fault, cpu_quantize(input, quantizer, results));
}

static bool matmul(const Matmul *request, Fault *fault) {
    return stop(fault, cpu_matmul(request));
}

static bool cumsum(const Cumsum *request, Fault *fault) {
    return stop(fault, cpu_cumsum(request));
}

static bool call_out(bool (*callback)(void)) {
    Scratch *scratch = set_scratch_aside();
    bool answer = callback();
    take_scratch_back(scratch);
    return answer;
}

static const char *isa_name(int rank) {
    const Kernels *supported[MAX_ISAS];
    if (rank < 0)
        return active_kernels()->name;
    return rank < supported_kernels(supported) ? supported[rank]->name : NULL;
}

static bool choose_isa(const char *name, const char *setting, Fault *fault) {
    const Kernels *supported[MAX_ISAS];
    char names[64] = "";
    for (int i = 0, count = supported_kernels(supported), length = 0; i < count; i++) {
        if (!*name || strcasecmp(name, supported[i]->name) == 0) {
            activate_kernels(supported[i]);
            return true;
        }
        length += snprintf(names + length, sizeof names - length, ", %s", supported[i]->name);
    }
    return refuse(fault, STATUS_BAD_VALUE, "%s is '%s', but this processor runs only %s", setting,
                  name, names + 2);
}

static bool set_isa(const char *name, Fault *fault) {
    return choose_isa(name, "the instruction set", fault);
}

static bool set_threads(int64_t count, Fault *fault) {
    if (count < 1 || count > MAX_THREADS)
        return refuse(fault, STATUS_BAD_VALUE, "the number of threads must be 1 to %d, not %lld",
                      MAX_THREADS, (long long)count);
    tensorstats_set_num_threads((int)count);
    return true;
}

// An environment variable without the spaces around it. Empty if it is not set.
static void read_variable(const char *name, char value[64]) {
    const char *text = getenv(name) ?: "";
    (void)snprintf(value, 64, "%.63s", text + strspn(text, " \t\r\n"));
    for (char *end = strchr(value, 0); end > value && strchr(" \t\r\n", end[-1]); end--)
        end[-1] = 0;
}

static bool start(Fault *fault) {
    char value[64], *end = value;
    read_variable("TENSORSTATS_NUM_THREADS", value);
    int64_t threads =
        *value ? strtoll(value, &end, 10) : clamp(usable_processors(), 1, MAX_THREADS);
    if (*end || !set_threads(threads, fault))
        return refuse(fault, STATUS_BAD_VALUE, "TENSORSTATS_NUM_THREADS must be 1 to %d, not '%s'",
                      MAX_THREADS, value);
    read_variable("TENSORSTATS_ISA", value);
    return choose_isa(value, "TENSORSTATS_ISA", fault);
}

const Backend CPU_BACKEND = {
    "cpu",
    .list_devices = list_devices,
    .reduce = reduce,
    .histogram = histogram,
    .arange = arange,
    .quantiles = quantiles,
    .measure = measure,
    .vecdot = vecdot,
    .quantize = quantize,
    .matmul = matmul,
    .cumsum = cumsum,
    .start = start,
    .call_out = call_out,
    .get_threads = tensorstats_get_num_threads,
    .set_threads = set_threads,
    .borrow_threads = borrow_threads,
    .isa_name = isa_name,
    .set_isa = set_isa,
    .allow_shortcuts = cpu_allow_shortcuts,
};
