#include "core/base/cancel.h"

#include <time.h>

static _Thread_local CancelToken *current;

void set_cancel_token(CancelToken *token) {
    current = token;
}

CancelToken *current_cancel_token(void) {
    return current;
}

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

// A handler may make a call of its own, which must not find this one's token.
static void ask(CancelToken *token) {
    current = NULL;
    token->interrupted = token->should_stop();
    current = token;
}

bool is_interrupted(void) {
    CancelToken *token = current;
    if (!token)
        return false;
    if (!token->interrupted && pthread_equal(token->caller, pthread_self()) &&
        now() >= token->next_poll) {
        if (token->next_poll > 0)
            ask(token);
        token->next_poll = now() + POLL_NANOSECONDS;
    }
    return token->interrupted;
}
