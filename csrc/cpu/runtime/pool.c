#include "cpu/runtime/pool.h"

#include <pthread.h>
#include <signal.h>
#include <time.h>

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
    pthread_mutex_t lock;
    pthread_cond_t work_available, workers_done;
    Batch *batch; // NULL when the pool is free
    int workers;
    int openings;     // workers that may still join the batch
    _Atomic int busy; // workers inside the batch
} Pool;

#define IDLE_POOL                                \
    {.lock = PTHREAD_MUTEX_INITIALIZER,          \
     .work_available = PTHREAD_COND_INITIALIZER, \
     .workers_done = PTHREAD_COND_INITIALIZER}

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
    pthread_atfork(NULL, NULL, forget_workers);
}

static void take_tasks(Batch *batch) {
    for (int64_t index; (index = batch->next++) < batch->count;)
        batch->task(batch->context, index);
}

static void *work(void *unused) {
    enter_default_float_mode();
    pthread_mutex_lock(&pool.lock);
    for (;;) {
        while (pool.openings == 0)
            pthread_cond_wait(&pool.work_available, &pool.lock);
        pool.openings--;
        pool.busy++;
        Batch *batch = pool.batch;
        pthread_mutex_unlock(&pool.lock);
        set_cancel_token(batch->token);
        take_tasks(batch);
        pthread_mutex_lock(&pool.lock);
        pool.openings = 0; // no task is left
        if (--pool.busy == 0)
            pthread_cond_signal(&pool.workers_done);
    }
    return unused;
}

// If the system refuses a thread, the batch makes do with fewer.
static void start_workers(int wanted) {
    sigset_t all, previous; // signals belong to the application's threads
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &previous);
    pthread_t thread;
    while (pool.workers < wanted && pthread_create(&thread, NULL, work, NULL) == 0) {
        pthread_detach(thread);
        pool.workers++;
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

static bool open_batch(Batch *batch, int helpers) {
    pthread_mutex_lock(&pool.lock);
    bool was_free = !pool.batch;
    if (was_free) {
        if (pool.workers < helpers)
            start_workers(helpers);
        pool.batch = batch;
        pool.openings = helpers;
        count_event(COUNTER_POOL_JOBS, 1);
    }
    pthread_mutex_unlock(&pool.lock);
    for (int i = 0; was_free && i < helpers; i++)
        pthread_cond_signal(&pool.work_available);
    return was_free;
}

// Waits a while for the workers, then polls for interrupts, which only the caller's thread can do.
static void await_workers(void) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += POLL_NANOSECONDS;
    until =
        (struct timespec){until.tv_sec + until.tv_nsec / 1000000000, until.tv_nsec % 1000000000};
    if (pthread_cond_timedwait(&pool.workers_done, &pool.lock, &until) == 0)
        return;
    pthread_mutex_unlock(&pool.lock);
    is_interrupted();
    pthread_mutex_lock(&pool.lock);
}

// Waits for the workers that joined in time to take a task, and frees the pool.
static void close_batch(void) {
    // Spin first: the last tasks end microseconds apart, sooner than a sleeping thread would wake.
    for (int spins = 0; pool.busy > 0 && spins < 100000; spins++)
        ;
    pthread_mutex_lock(&pool.lock);
    pool.openings = 0;
    while (pool.busy > 0)
        await_workers();
    pool.batch = NULL;
    pthread_mutex_unlock(&pool.lock);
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
