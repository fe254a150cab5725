// An accumulator's recursive lock. A mutex would not do: a waiter must stay open to interrupts, and
// a forked child must notice a holder that did not come along.
#include <stdatomic.h>

#include "api/accumulator/accumulator.h"

// Threads are numbered from 1 as they first take a lock. A fork ends all that have a number by
// then, except the one that forks.
static _Atomic int64_t last_thread;
static _Thread_local int64_t this_thread;
static int64_t last_thread_before_fork, forking_thread;

static void note_fork(void) {
    last_thread_before_fork = last_thread;
    forking_thread = this_thread;
}

__attribute__((constructor)) static void prepare_for_forks(void) {
    after_fork(note_fork);
}

bool is_orphaned(const Accumulator *accumulator) {
    int64_t holder = accumulator->holder;
    return holder > 0 && holder <= last_thread_before_fork && holder != forking_thread;
}

static bool wait_a_little(const Accumulator *accumulator, Fault *fault) {
    if (is_orphaned(accumulator))
        return refuse(fault, STATUS_IN_USE,
                      "another thread was using this accumulator when the process forked");
    if (is_in_device_call()) // for which the holder may be waiting
        return refuse(fault, STATUS_IN_USE,
                      "a signal handler cannot wait for an accumulator during a call on a device");
    sleep_briefly();
    return !is_interrupted() || stop(fault, STATUS_INTERRUPTED);
}

bool ts_accumulator_lock(Accumulator *accumulator, Fault *fault) {
    ENTER_SCOPE(true);
    this_thread = this_thread ?: ++last_thread;
    int64_t holder = 0;
    for (; !atomic_compare_exchange_strong(&accumulator->holder, &holder, this_thread) &&
           holder != this_thread;
         holder = 0)
        if (!wait_a_little(accumulator, fault))
            return false;
    accumulator->depth++;
    return true;
}

void ts_accumulator_unlock(Accumulator *accumulator) {
    if (this_thread > 0 && accumulator->holder == this_thread && --accumulator->depth == 0)
        accumulator->holder = 0;
}

Accumulator *hold(Accumulator *accumulator, bool fetches, Fault *fault) {
    if (!ts_accumulator_lock(accumulator, fault))
        return NULL;
    if (!fetches || fetch_device_totals(accumulator, fault))
        return accumulator;
    ts_accumulator_unlock(accumulator);
    return NULL;
}

void release(Accumulator **held) {
    if (*held)
        ts_accumulator_unlock(*held);
}
