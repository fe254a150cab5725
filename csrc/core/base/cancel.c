#include "core/base/cancel.h"

static _Thread_local CancelToken *current;

void set_cancel_token(CancelToken *token) {
    current = token;
}

CancelToken *current_cancel_token(void) {
    return current;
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
    if (!token->interrupted && token->caller == current_thread() &&
        monotonic_nanoseconds() >= token->next_poll) {
        if (token->next_poll > 0)
            ask(token);
        token->next_poll = monotonic_nanoseconds() + POLL_NANOSECONDS;
    }
    return token->interrupted;
}
