// Makes requests that the Python binding never would, and prints why each is refused.
#include <stdio.h>

#include "tensorstats.h"

static Fault fault;

static void show(bool succeeded) {
    (void)puts(succeeded ? "accepted" : fault.message);
}

int main(void) {
    float x[2] = {1, 2};
    double results[2];
    Reduction good = {.reduced_axes = ALL_AXES,
                      .output_count = 1,
                      .outputs = {{STAT_MEAN, DTYPE_FLOAT64, (char *)results}}};
    ts_view(&good.input, x, DTYPE_FLOAT32, 1, (int64_t[]){2});
    Reduction bad[] = {good, good, good, good, good, good};
    bad[0].output_count = 2;
    bad[1].outputs[0].statistic = STAT_STATE;
    bad[2].outputs[0].dtype = DTYPE_INT8;
    bad[3].input.device = 999;
    bad[4].input.shape[0] = -1;
    bad[5].input.dtype = DTYPE_COUNT;
    for (int i = 0; i < 6; i++)
        show(ts_reduce(&bad[i], &fault));

    Accumulator *accumulator = ts_accumulator_new((AccumulatorOptions){0}, &fault);
    show(ts_accumulator_reduce(accumulator, 5, &good, &fault));
    good.outputs[0].statistic = STAT_PROD;
    show(ts_accumulator_reduce(accumulator, 1, &good, &fault));
    show(ts_accumulator_add(accumulator, &good.input, 0, false, &fault));
    ts_accumulator_free(accumulator);

    show(ts_arange(&(Arange){DTYPE_INT8, 2, {127}, {1}}, results, NULL, false, &fault));
    show(ts_arange(&(Arange){DTYPE_FLOAT64, 2, {1, 99999}, {1}}, results, NULL, false, &fault));

    DeviceId device;
    DeviceMemory memory;
    if (!ts_find_device("vulkan", &device, &fault) || !ts_allocate(&memory, device, 4, &fault))
        return 1;
    show(ts_upload(&memory, 0, &bad[0].input, &fault));
    ts_free(&memory);
    ts_shut_down();
}
