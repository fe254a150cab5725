// The CPU back end behind a pipe, so that tests can drive a build for another processor.
//
// A request is 64-bit words, in the order read below, then the elements and any mask, both in C
// order. The reply is the status as a word, then each output.
#include <stdio.h>
#include <stdlib.h>

#include "cpu/cpu.h"
#include "cpu/runtime/isa.h"
#include "cpu/runtime/pool.h"

enum { MAX_ELEMENTS_SENT = 1 << 20 };

static void receive(void *target, size_t bytes) {
    if (fread(target, 1, bytes, stdin) != bytes)
        exit(feof(stdin) ? EXIT_SUCCESS : EXIT_FAILURE);
}

static int64_t word(void) {
    int64_t value;
    receive(&value, sizeof value);
    return value;
}

static int word_up_to(int limit) {
    int64_t value = word();
    if (value < 0 || value > limit)
        exit(EXIT_FAILURE);
    return (int)value;
}

static void send(const void *source, size_t bytes) {
    if (fwrite(source, 1, bytes, stdout) != bytes || fflush(stdout) != 0)
        exit(EXIT_FAILURE);
}

static void serve(void) {
    static char data[8 * MAX_ELEMENTS_SENT], mask[MAX_ELEMENTS_SENT];
    static char outputs[MAX_OUTPUTS][8 * MAX_ELEMENTS_SENT];
    cpu_allow_shortcuts(word());
    tensorstats_set_num_threads((int)word());

    Reduction reduction = {0};
    Input *input = &reduction.input;
    reduction.skip = (Skip)word();
    reduction.reduced_axes = word();
    input->dtype = (DType)word_up_to(NATIVE_DTYPE_COUNT - 1);
    input->mask_count = word_up_to(1);
    input->ndim = word_up_to(MAX_DIMS);
    int64_t elements = 1, results = 1;
    for (int axis = input->ndim - 1; axis >= 0; axis--) {
        input->shape[axis] = word_up_to(MAX_ELEMENTS_SENT);
        input->strides[axis] = elements * dtype_size(input->dtype);
        input->masks[0].strides[axis] = elements;
        elements *= input->shape[axis];
        results *= reduction.reduced_axes >> axis & 1 ? 1 : input->shape[axis];
    }
    if (elements > MAX_ELEMENTS_SENT || results > MAX_ELEMENTS_SENT)
        exit(EXIT_FAILURE);
    reduction.output_count = word_up_to(MAX_OUTPUTS);
    for (int i = 0; i < reduction.output_count; i++) {
        reduction.outputs[i].statistic = (Statistic)word();
        reduction.outputs[i].dtype = (DType)word_up_to(NATIVE_DTYPE_COUNT - 1);
        reduction.outputs[i].data = outputs[i];
    }
    receive(data, elements * dtype_size(input->dtype));
    receive(mask, elements * input->mask_count);
    input->data = data;
    input->masks[0].data = mask;

    int64_t status = cpu_reduce(&reduction);
    send(&status, sizeof status);
    for (int i = 0; i < reduction.output_count; i++)
        send(outputs[i], results * dtype_size(reduction.outputs[i].dtype));
}

int main(void) {
    const Kernels *supported[MAX_ISAS];
    if (supported_kernels(supported) < 2)
        return EXIT_FAILURE;
    (void)printf("%s %s\n", supported[0]->name, supported[1]->name);
    send("", 0);
    for (;;)
        serve();
}
