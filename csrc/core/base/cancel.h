// A cancel token lets Ctrl-C stop a long call. Every 50 ms the calling thread polls the caller, and
// the pool's threads see the answer. What an interrupted call wrote must be discarded.
#pragma once

#include "core/platform/platform.h"

enum { POLL_NANOSECONDS = 50 * 1000 * 1000 }; // asking may have to wait for the GIL

typedef struct {
    bool (*should_stop)(void); // it may call the library again
    uintptr_t caller;          // its thread
    int64_t next_poll;         // 0 at first
    _Atomic bool interrupted;
} CancelToken;

// Sets this thread's token. With NULL, nothing is interrupted.
void set_cancel_token(CancelToken *token);
CancelToken *current_cancel_token(void);

// Takes some tens of nanoseconds. The caller holds no lock that a handler could wait for.
bool is_interrupted(void);

// For tight loops: looks on every 64th step.
INLINE bool is_interrupted_at(int64_t step) {
    return step % 64 == 63 && is_interrupted();
}
