#include "cpu/interrupts.h"

#include <time.h>

#include "cpu/scratch.h"

static _Thread_local Watch *current;

Watch *swap_watch(Watch *watch) {
    Watch *previous = current;
    current = watch;
    return previous;
}

Watch *current_watch(void) {
    return current;
}

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

// A handler may make a call of its own, which must find neither this one's watch nor its scratch.
static void ask(Watch *watch) {
    Scratch *scratch = set_scratch_aside();
    current = NULL;
    watch->interrupted = watch->has_signal_raised();
    current = watch;
    take_scratch_back(scratch);
}

bool is_interrupted(void) {
    Watch *watch = current;
    if (!watch)
        return false;
    if (!watch->interrupted && pthread_equal(watch->caller, pthread_self()) &&
        now() >= watch->next_poll) {
        if (watch->next_poll > 0)
            ask(watch);
        watch->next_poll = now() + POLL_NANOSECONDS;
    }
    return watch->interrupted;
}
