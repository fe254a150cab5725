#include "cpu/runtime/workers.h"

#include <stdatomic.h>

#include "core/base/cancel.h"
#include "core/platform/platform.h"
#include "cpu/runtime/pool.h"
#include "kernels/strip.h"

enum { TURNS = 16 }; // of each thread: it takes that share of its tasks at a time

typedef struct {
    Tasks tasks;
    int64_t turn;
    _Atomic int64_t next;
    _Atomic Status status;
} Queue;

static Status take_tasks(Queue *queue, void *memory) {
    const Tasks *tasks = &queue->tasks;
    memset(memory, 0, tasks->zeroed_bytes);
    for (int64_t index = 0, end = 0, taken = 0; queue->status == STATUS_OK; index++, taken++) {
        if (index == end) {
            index = atomic_fetch_add(&queue->next, queue->turn);
            end = index + queue->turn;
        }
        if (index >= tasks->count)
            break;
        Status status = is_interrupted_at(taken) ? STATUS_INTERRUPTED
                                                 : tasks->run(tasks->context, index, memory);
        if (status != STATUS_OK)
            return status;
    }
    return STATUS_OK;
}

static void work(void *context, int64_t worker) {
    (void)worker;
    Queue *queue = context;
    void *memory =
        allocate_aligned(MAX_VECTOR_BYTES, round_up((int64_t)queue->tasks.bytes, MAX_VECTOR_BYTES));
    Status status = memory ? take_tasks(queue, memory) : STATUS_NO_MEMORY;
    if (status != STATUS_OK)
        queue->status = status;
    free_aligned(memory);
}

Status run_tasks(Tasks tasks, int threads) {
    threads = (int)smaller(threads, tasks.count);
    Queue queue = {tasks, divide_up(tasks.count, TURNS * threads)};
    pool_run(work, &queue, threads, threads);
    return is_interrupted() ? STATUS_INTERRUPTED : queue.status;
}

int threads_for(double work, double share) {
    int most = (int)smaller(tensorstats_get_num_threads(), MAX_JOB_THREADS);
    return work >= most * share ? most : (int)larger((int64_t)(work / share), 1);
}
