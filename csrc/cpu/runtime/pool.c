#include "cpu/runtime/pool.h"

#include "core/base/cancel.h"
#include "core/base/counters.h"
#include "core/base/float_mode.h"

typedef struct {
    Task *task;
    void *context;
    int64_t count;
    _Atomic int64_t next;
    CancelToken *token;
} Batch;

typedef struct {
    Mutex lock;
    Condition work_available, workers_done;
    Batch *batch; // NULL when the pool is free
    int workers;
    int openings;     // workers that may still join the batch
    _Atomic int busy; // workers inside the batch
} Pool;

#define IDLE_POOL                             \
    {.lock = MUTEX_INITIALIZER,               \
     .work_available = CONDITION_INITIALIZER, \
     .workers_done = CONDITION_INITIALIZER}

static Pool pool = IDLE_POOL;
static _Atomic int thread_limit = 1;
static _Thread_local ParallelFor *borrowed;
static bool is_forked; // borrowed threads may be gone, and their owner would wait for them

int tensorstats_get_num_threads(void) {
    return thread_limit;
}

void tensorstats_set_num_threads(int count) {
    thread_limit = (int)clamp(count, 1, MAX_THREADS);
}

static void forget_workers(void) {
    pool = (Pool)IDLE_POOL;
    is_forked = true;
}

__attribute__((constructor)) static void prepare_for_forks(void) {
    after_fork(forget_workers);
}

static void take_tasks(Batch *batch) {
    for (int64_t index; (index = batch->next++) < batch->count;)
        batch->task(batch->context, index);
}

static void work(void) {
    enter_default_float_mode();
    lock_mutex(&pool.lock);
    for (;;) {
        while (pool.openings == 0)
            await_condition(&pool.work_available, &pool.lock);
        pool.openings--;
        pool.busy++;
        Batch *batch = pool.batch;
        unlock_mutex(&pool.lock);
        set_cancel_token(batch->token);
        take_tasks(batch);
        lock_mutex(&pool.lock);
        pool.openings = 0; // no task is left
        if (--pool.busy == 0)
            signal_condition(&pool.workers_done);
    }
}

static bool open_batch(Batch *batch, int helpers) {
    lock_mutex(&pool.lock);
    bool was_free = !pool.batch;
    if (was_free) {
        while (pool.workers < helpers && start_thread(work)) // or the batch makes do with fewer
            pool.workers++;
        pool.batch = batch;
        pool.openings = helpers;
        count_event(COUNTER_POOL_JOBS, 1);
    }
    unlock_mutex(&pool.lock);
    for (int i = 0; was_free && i < helpers; i++)
        signal_condition(&pool.work_available);
    return was_free;
}

// Waits a while for the workers, then polls for interrupts, which only the caller's thread can do.
static void await_workers(void) {
    if (await_condition_for(&pool.workers_done, &pool.lock, POLL_NANOSECONDS))
        return;
    unlock_mutex(&pool.lock);
    is_interrupted();
    lock_mutex(&pool.lock);
}

// Waits for the workers that joined in time to take a task, and frees the pool.
static void close_batch(void) {
    // Spin first: the last tasks end microseconds apart, sooner than a sleeping thread would wake.
    for (int spins = 0; pool.busy > 0 && spins < 100000; spins++)
        ;
    lock_mutex(&pool.lock);
    pool.openings = 0;
    while (pool.busy > 0)
        await_workers();
    pool.batch = NULL;
    unlock_mutex(&pool.lock);
}

void borrow_threads(ParallelFor *parallel_for) {
    borrowed = is_forked ? NULL : parallel_for;
}

static void work_as_guest(int64_t begin, int64_t end, void *batch) {
    (void)begin, (void)end;
    FloatMode mode = enter_default_float_mode();
    CancelToken *token = current_cancel_token();
    set_cancel_token(((Batch *)batch)->token);
    take_tasks(batch);
    set_cancel_token(token);
    restore_float_mode(mode);
}

void pool_run(Task *task, void *context, int64_t count, int threads) {
    int helpers = (int)smaller(threads, count) - 1;
    Batch batch = {task, context, count, 0, helpers > 0 ? current_cancel_token() : NULL};
    if (helpers > 0 && borrowed) {
        borrowed(0, helpers + 1, 1, work_as_guest, &batch);
        take_tasks(&batch); // none is left, unless that failed
        return;
    }
    if (helpers > 0 && open_batch(&batch, helpers)) {
        take_tasks(&batch);
        close_batch();
        return;
    }
    for (int64_t index = 0; index < count; index++)
        task(context, index);
}
