// The part of an accumulator's totals that stays on devices, so that updates need not wait.
#include "api/accumulator/accumulator.h"

// Enough for the sketches of 4,096 channels of float32.
enum { MAX_TABLES = 11 };
#define MAX_SKETCH_BYTES ((MAX_TABLES - 1LL) * MAX_ACCUMULATOR_BYTES)

// Of the batches of one type on one device.
struct DeviceTotals {
    DeviceId device;
    DType dtype, coded;
    int64_t visited; // elements of each channel
    Resident *states;
    int table_count;
    Histogram tables[MAX_TABLES]; // each counts some of the channels, into its `accumulator`
    DeviceTotals *next;
};

bool can_stay_on_device(const Accumulator *accumulator, const Input *batch, uint64_t axes) {
    if (!batch->resident || extent_of(batch, ALL_AXES) == 0)
        return false;
    AccumulatorOptions options = accumulator->options;
    int64_t channels = extent_of(batch, ~axes);
    int64_t bins = options.has_sketch ? sketch_binning(options.has_channels, batch->dtype).bins : 0;
    return channels * backend_of(batch->device)->accumulator_bytes(batch->dtype) <=
               MAX_ACCUMULATOR_BYTES &&
           channels * bins * (int64_t)sizeof(int64_t) <= MAX_SKETCH_BYTES;
}

void free_device_totals(DeviceTotals *list) {
    for (DeviceTotals *next; list; list = next) {
        ts_free(&(DeviceMemory){list->device, list->states});
        for (int i = 0; i < list->table_count; i++)
            ts_free(&(DeviceMemory){list->device, (Resident *)list->tables[i].accumulator});
        next = list->next;
        free(list);
    }
}

// With the count of elements read, which follows the bins.
static int64_t table_length(const Histogram *table) {
    return table->outputs * table->binning.bins + 1;
}

static bool allocate_on_device(DeviceTotals *on, const Accumulator *accumulator, Fault *fault) {
    const Backend *backend = backend_of(on->device);
    int64_t channels = accumulator->totals.channels;
    on->states = backend->allocate(index_of(on->device),
                                   channels * backend->accumulator_bytes(on->dtype), true, fault);
    Binning binning = sketch_binning(accumulator->options.has_channels, on->dtype);
    int64_t most = (MAX_ACCUMULATOR_BYTES / (int)sizeof(int64_t) - 1) / binning.bins;
    for (int64_t first = 0; on->states && accumulator->options.has_sketch && first < channels;
         first += most) {
        Histogram *table = &on->tables[on->table_count++];
        *table = (Histogram){
            .first = first, .outputs = smaller(most, channels - first), .binning = binning};
        table->accumulator = backend->allocate(
            index_of(on->device), table_length(table) * (int)sizeof(int64_t), true, fault);
        if (!table->accumulator)
            return false;
    }
    return on->states;
}

// If a step after the first fails, fetch() finds that the counts of elements disagree.
static bool submit(DeviceTotals *on, const Input *batch, uint64_t axes, Fault *fault) {
    if (!add_states(batch, axes, STAT_STATE, NULL, on->states, fault))
        return false;
    for (int i = 0; i < on->table_count; i++) {
        Histogram table = on->tables[i];
        table.input = batch;
        table.reduced_axes = axes;
        if (!run_histogram(&table, fault))
            return false;
    }
    on->visited += extent_of(batch, axes);
    return true;
}

bool update_on_device(Accumulator *accumulator, const Input *batch, uint64_t axes, Fault *fault) {
    for (DeviceTotals *on = accumulator->on_devices; on; on = on->next)
        if (on->device == batch->device && on->dtype == batch->dtype && on->coded == batch->coded)
            return submit(on, batch, axes, fault);
    DeviceTotals *on = allocate_zeros(1, sizeof *on, fault);
    if (!on)
        return false;
    *on = (DeviceTotals){batch->device, batch->dtype, batch->coded};
    if (!allocate_on_device(on, accumulator, fault) || !submit(on, batch, axes, fault)) {
        free_device_totals(on);
        return false;
    }
    on->next = accumulator->on_devices;
    accumulator->on_devices = on;
    return true;
}

static bool check_whole(bool is_whole, Fault *fault) {
    return is_whole ||
           fail(
               fault,
               "the device did only part of an update, so the accumulator's totals are incomplete");
}

static bool fetch(const DeviceTotals *on, Totals *totals, Fault *fault) {
    const Backend *backend = backend_of(on->device);
    AUTO_FREE char *copy =
        allocate_zeros(totals->channels, backend->accumulator_bytes(on->dtype), fault);
    if (!copy || !backend->download(on->states, copy, fault) ||
        !check_whole(backend->read_accumulator(totals->states, on->dtype, copy, totals->channels,
                                               on->visited),
                     fault))
        return false;
    for (int i = 0; i < on->table_count; i++) {
        Histogram table = on->tables[i];
        AUTO_FREE int64_t *counts = table.counts =
            allocate_zeros(table_length(&table), sizeof(int64_t), fault);
        if (!counts || !backend->download(table.accumulator, (char *)counts, fault) ||
            !check_whole(counts[table_length(&table) - 1] == table.outputs * on->visited, fault) ||
            !sketch_add_table(&totals->sketch, &table, on->dtype, on->visited, fault))
            return false;
    }
    return true;
}

bool fetch_device_totals(Accumulator *accumulator, Fault *fault) {
    ENTER_SCOPE(false);
    for (DeviceTotals *on; (on = accumulator->on_devices);) {
        AUTO_TOTALS more = {0};
        if (!start_totals(&more, accumulator->options.has_channels, accumulator->totals.channels,
                          on->coded ?: on->dtype, fault) ||
            !fetch(on, &more, fault) || !add_totals(&accumulator->totals, &more, fault))
            return false;
        accumulator->on_devices = on->next;
        on->next = NULL;
        free_device_totals(on);
    }
    return true;
}
