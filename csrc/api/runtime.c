// Start-up, settings, interrupts, and the hooks for tests.
#include "api/api.h"
#include "core/base/counters.h"

static bool (*_Atomic interrupt_check)(void);

bool ts_start(Fault *fault) {
    for (int i = 0; BACKENDS[i]; i++)
        if (BACKENDS[i]->start && !BACKENDS[i]->start(fault))
            return false;
    return true;
}

void ts_shut_down(void) {
    for (int i = 0; BACKENDS[i]; i++)
        if (BACKENDS[i]->shut_down)
            BACKENDS[i]->shut_down();
}

void ts_set_interrupt_check(bool (*should_stop)(void)) {
    interrupt_check = should_stop;
}

void ts_after_fork(void (*handler)(void)) {
    after_fork(handler);
}

int64_t ts_physical_memory(void) {
    return physical_memory();
}

static bool should_stop(void) {
    bool (*check)(void) = interrupt_check;
    return check && backend_of(CPU_DEVICE)->call_out(check);
}

void enter_scope(Scope *scope, bool may_stop) {
    *scope = (Scope){
        {should_stop, current_thread()}, current_cancel_token(), enter_default_float_mode()};
    set_cancel_token(may_stop ? &scope->token : NULL);
}

void leave_scope(Scope *scope) {
    set_cancel_token(scope->outer_token);
    restore_float_mode(scope->callers_mode);
}

void ts_in_default_float_mode(void (*function)(void *), void *context) {
    ENTER_SCOPE(false);
    function(context);
}

void *allocate_zeros(int64_t count, size_t size, Fault *fault) {
    void *memory = calloc(larger(count, 1), size);
    if (!memory)
        stop(fault, STATUS_NO_MEMORY);
    return memory;
}

void ts_borrow_threads(ParallelFor *parallel_for) {
    backend_of(CPU_DEVICE)->borrow_threads(parallel_for);
}

int ts_get_num_threads(void) {
    return backend_of(CPU_DEVICE)->get_threads();
}

bool ts_set_num_threads(int64_t count, Fault *fault) {
    return backend_of(CPU_DEVICE)->set_threads(count, fault);
}

const char *ts_isa_name(int rank) {
    return backend_of(CPU_DEVICE)->isa_name(rank);
}

bool ts_set_isa(const char *name, Fault *fault) {
    return backend_of(CPU_DEVICE)->set_isa(name, fault);
}

const char *ts_read_counter(int counter, int64_t *value) {
#define COUNTER_NAME(id, name) name,
    static const char *const NAMES[] = {FOR_EACH_COUNTER(COUNTER_NAME)};
    if (counter >= COUNTER_COUNT)
        return NULL;
    *value = counters[counter];
    return NAMES[counter];
}

void ts_allow_shortcuts(bool allow) {
    backend_of(CPU_DEVICE)->allow_shortcuts(allow);
}

bool ts_set_limit(const char *name, int64_t ceiling, Fault *fault) {
    for (int i = 0; BACKENDS[i]; i++)
        if (BACKENDS[i]->set_limit && !BACKENDS[i]->set_limit(name, ceiling, fault))
            return false;
    return true;
}

bool ts_run_baseline(const DeviceMemory *memory, const int options[8], Fault *fault) {
    ENTER_SCOPE(true);
    return backend_of(memory->device)->run_baseline(memory->resident, options, fault);
}
