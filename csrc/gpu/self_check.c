// A known answer that a device must give before it gives any other.
//
// The shaders cut floats into limbs by adding and subtracting constants. A compiler that simplified
// or reordered those steps, as Vulkan forbids, would lose low bits in silence. So the elements have
// full significands, and exponents that fit a window and reach every limb. The last ones are
// denormal, for a device that flushes them where it may not.
#include "core/base/counters.h"
#include "core/ops/state.h"
#include "gpu/operations.h"

enum { ELEMENTS = 512, DENORMALS = 4, MAX_STATE_WORDS = 32 };

static uint32_t known_element(uint32_t index) {
    uint32_t exponent = index >= ELEMENTS - DENORMALS ? 0 : 127 - index % STEP_ELEMENTS * 3;
    return ((index + 1) * 0x9e3779b9 & 0x807fffff) | exponent << 23;
}

bool check_arithmetic(Device *device, Fault *fault) {
    StateShape shape = state_shape(DTYPE_FLOAT32);
    uint64_t expected[MAX_STATE_WORDS] = {0}, actual[MAX_STATE_WORDS] = {0};
    uint32_t elements[ELEMENTS];
    for (int i = 0; i < ELEMENTS; i++) {
        uint32_t bits = elements[i] = known_element(i);
        Term term = element_term(bits, DTYPE_FLOAT32);
        State *state = (State *)expected;
        state_add_tally(state, &shape,
                        &(Tally){1, .nonzero_count = 1, .least = bits, .greatest = bits});
        state_add_term(state, &shape, false, term);
        state_add_term(state, &shape, true,
                       (Term){term.magnitude * term.magnitude, 2 * term.exponent});
    }
    Reduction reduction = {{DTYPE_FLOAT32, .data = (const char *)elements, .ndim = 1,
                            .shape = {ELEMENTS}, .strides = {sizeof *elements}},
                           .reduced_axes = 1,
                           .skip = SKIP_NONFINITE,
                           .output_count = 1,
                           .outputs[0] = {STAT_STATE, .data = (char *)actual}};
    int64_t counted[COUNTER_COUNT]; // the GPUs' counters are of the callers' work alone
    for (int i = COUNTER_PIPELINES; i < COUNTER_COUNT; i++)
        counted[i] = counters[i];
    bool ran = reduce_on_device(device, &reduction, fault);
    for (int i = COUNTER_PIPELINES; i < COUNTER_COUNT; i++)
        counters[i] = counted[i];
    return ran && (memcmp(actual, expected, sizeof expected) == 0 ||
                   fail(fault,
                        "%s got a known sum wrong, so its results cannot be trusted; update its "
                        "driver, or use device=\"cpu\"",
                        device->adapter->description));
}
