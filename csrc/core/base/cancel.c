#include "core/base/cancel.h"

#include <time.h>

static _Thread_local Watch *current;

void set_watch(Watch *watch) {
    current = watch;
}

Watch *current_watch(void) {
    return current;
}

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

// A handler may make a call of its own, which must not find this one's watch.
static void ask(Watch *watch) {
    current = NULL;
    watch->interrupted = watch->has_signal_raised();
    current = watch;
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
