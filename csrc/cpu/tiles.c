#include "cpu/tiles.h"

#include <stdlib.h>

#include "core/base/cancel.h"
#include "core/base/float_mode.h"
#include "core/layout/gather.h"
#include "core/platform/platform.h"
#include "cpu/runtime/isa.h"
#include "cpu/runtime/pool.h"

enum {
    CACHED_ROWS = 64,
    ROWS_AHEAD = 16, // to prefetch, since each row may lie in a page of its own
    COLUMN_BYTES = 8 * TILE_LENGTH + MAX_VECTOR_BYTES, // padded, for different cache sets
    TASK_ELEMENTS = 1 << 16,                           // roughly
    MEMORY_BYTES = 48 << 20,                           // for all threads
};

// A thread's buffers for one input. Pages that are never touched cost no memory.
typedef struct {
    _Alignas(MAX_VECTOR_BYTES) char columns[TILE_COLUMNS * COLUMN_BYTES];
    uint8_t selection[TILE_LENGTH];
} Buffers;

typedef struct {
    Buffers own, other;
    int64_t unflushed;
    _Alignas(MAX_VECTOR_BYTES) char state[];
} Worker;

typedef struct {
    const Visit *visit;
    bool in_columns;
    int64_t group, groups, tasks; // a task is a part of a group of outputs
    _Atomic int64_t next;
    char *workers;
    int64_t worker_bytes;
    Mutex lock;
} TileJob;

static void flush(TileJob *job, Worker *worker) {
    if (job->visit->flush && worker->unflushed > 0) {
        lock_mutex(&job->lock);
        job->visit->flush(job->visit, worker->state);
        unlock_mutex(&job->lock);
    }
    worker->unflushed = 0;
}

// A tile's elements in one input, and those of the next few outputs, `pitch` bytes apart.
typedef struct {
    const char *data;
    ptrdiff_t pitch;
} Columns;

// Turns `rows` rows into columns, as far as vectors can. Returns how far that is.
static int64_t transpose_rows(const Plan *plan, const Cursor *cursor, int64_t rows, int count,
                              char *target, ptrdiff_t pitch) {
    const Kernels *kernels = active_kernels();
    int size = dtype_size(plan->input->dtype);
    if (count == 1 || size == 1 || !is_dense(plan, &plan->kept))
        return 0;
    const char *source = plan->input->data + cursor->at.of[OPERAND_DATA];
    ptrdiff_t stride = plan->reduced.loops[0].stride.of[OPERAND_DATA];
    int chunk = panel_chunk(kernels->vector_bytes, size), whole = (int)rows & -chunk;
    for (ptrdiff_t first = 0; first < whole; first += chunk) {
        for (ptrdiff_t row = first + ROWS_AHEAD; row < first + ROWS_AHEAD + chunk; row++)
            for (int byte = 0; byte <= count * size; byte += CACHE_LINE)
                __builtin_prefetch(source + row * stride + byte);
        char *columns = target + first * size;
        kernels->transpose(&(Transposition){source + first * stride, stride, count, chunk, columns,
                                            columns, pitch},
                           size);
    }
    return whole;
}

static Columns find_columns(const Plan *plan, const Tile *tile, int count, char *buffer) {
    int size = dtype_size(plan->input->dtype);
    Offsets base = locate_output(plan, tile->output);
    Cursor cursor;
    cursor_start(&cursor, &plan->reduced, &base, tile->position);
    if (is_dense(plan, &plan->reduced) && tile->length <= cursor_run(&cursor) &&
        tile->length % TILE_GRAIN == 0)
        return (Columns){plan->input->data + cursor.at.of[OPERAND_DATA],
                         plan->kept.loops[0].stride.of[OPERAND_DATA]};
    ptrdiff_t pitch = (ptrdiff_t)TILE_LENGTH * size + MAX_VECTOR_BYTES;
    for (int64_t done = 0, rows; done < tile->length; done += rows) {
        int64_t left = tile->length - done, first = tile->position + done;
        char *target = buffer + done * size;
        cursor_start(&cursor, &plan->reduced, &base, first);
        rows =
            transpose_rows(plan, &cursor, smaller(left, cursor_run(&cursor)), count, target, pitch);
        if (rows > 0)
            continue;
        rows = count > 1 ? smaller(left, CACHED_ROWS) : left;
        Offsets start = base;
        for (int column = 0; column < count; column++) {
            gather_elements(plan, &plan->reduced, &start, first, rows, target + column * pitch);
            offsets_advance(&start, &plan->kept.loops[0].stride, 1);
        }
    }
    return (Columns){buffer, pitch};
}

// The tile's selection, or NULL if all of it is selected.
static uint8_t *find_selection(const Plan *plan, const Tile *tile, uint8_t *buffer) {
    if (!plan || plan->input->mask_count == 0)
        return NULL;
    Offsets base = locate_output(plan, tile->output);
    return gather_selection(plan, &plan->reduced, &base, tile->position, tile->length, buffer)
               ? NULL
               : buffer;
}

// Visits a tile, and the same positions in the next `count` - 1 outputs of the innermost loop.
static void visit_columns(TileJob *job, Worker *worker, Tile tile, int count) {
    const Visit *visit = job->visit;
    Columns own = find_columns(visit->plan, &tile, count, worker->own.columns), other = own;
    if (visit->other)
        other = find_columns(visit->other, &tile, count, worker->other.columns);
    for (int column = 0; column < count; column++, tile.output++) {
        tile.data = own.data + column * own.pitch;
        tile.other = other.data + column * other.pitch;
        const uint8_t *selection = find_selection(visit->plan, &tile, worker->own.selection);
        uint8_t *more = find_selection(visit->other, &tile, worker->other.selection);
        for (int i = 0; selection && more && i < tile.length; i++)
            more[i] &= selection[i];
        tile.selection = more ? more : selection;
        visit->take(visit, worker->state, &tile);
    }
    worker->unflushed += (int64_t)count * tile.length;
    if (worker->unflushed > INT32_MAX)
        flush(job, worker);
}

// How many outputs, from this one on, are steps of the innermost loop.
static int64_t outputs_in_line(const Plan *plan, int64_t output) {
    return plan ? plan->kept.loops[0].extent - output % plan->kept.loops[0].extent : TILE_COLUMNS;
}

static int tile_length(const Visit *visit, int64_t position, int64_t end) {
    if (visit->block_size == 0)
        return (int)smaller(end - position, TILE_LENGTH);
    if (visit->row_length % visit->block_size != 0)
        end = smaller(end, position + visit->row_length - position % visit->row_length);
    return (int)smaller(end - position, TILE_LENGTH / visit->block_size * visit->block_size);
}

static void take_task(TileJob *job, Worker *worker, int64_t task) {
    const Visit *visit = job->visit;
    int64_t parts = job->tasks / job->groups;
    int64_t first = visit->first + task / parts * job->group;
    int64_t last = smaller(first + job->group, visit->first + visit->outputs) - 1;
    int64_t start = task % parts * visit->part_length;
    int64_t end = smaller(start + visit->part_length, visit->plan->reduced.size);
    int64_t tiles = 0;
    for (int64_t output = first, count; output <= last; output += count) {
        count = smaller(job->in_columns ? TILE_COLUMNS : 1, last + 1 - output);
        count = smaller(count, smaller(outputs_in_line(visit->plan, output),
                                       outputs_in_line(visit->other, output)));
        Tile tile = {.output = output, .position = start};
        do {
            if (is_interrupted_at(tiles++))
                return;
            tile.length = tile_length(visit, tile.position, end);
            visit_columns(job, worker, tile, (int)count);
        } while ((tile.position += tile.length) < end);
    }
}

static void work(void *context, int64_t index) {
    TileJob *job = context;
    Worker *worker = (Worker *)(job->workers + index * job->worker_bytes);
    memset(worker->state, 0, job->next < job->tasks ? job->visit->state_bytes : 0);
    worker->unflushed = 0;
    for (int64_t task; (task = job->next++) < job->tasks && !is_interrupted();)
        take_task(job, worker, task);
    flush(job, worker);
}

static bool lies_in_columns(const Plan *plan) {
    return plan->kept.size > 1 && plan->reduced.size > 1 && !plan->input->pager &&
           llabs(plan->kept.loops[0].stride.of[OPERAND_DATA]) <
               llabs(plan->reduced.loops[0].stride.of[OPERAND_DATA]);
}

Status visit_tiles(const Visit *visit) {
    const Plan *plan = visit->plan;
    bool paged = plan->input->pager || (visit->other && visit->other->input->pager);
    int64_t length = larger(plan->reduced.size, 1), parts = divide_up(length, visit->part_length);
    TileJob job = {visit, lies_in_columns(plan) && !paged, .lock = MUTEX_INITIALIZER};
    job.group = round_up(divide_up(TASK_ELEMENTS, length + 32), job.in_columns ? TILE_COLUMNS : 1);
    job.groups = divide_up(visit->outputs, job.group);
    job.tasks = job.groups * parts;
    job.worker_bytes = round_up((int64_t)(sizeof(Worker) + visit->state_bytes), MAX_VECTOR_BYTES);
    int64_t threads = smaller(tensorstats_get_num_threads(), MAX_JOB_THREADS);
    threads = paged ? 1 : clamp(smaller(job.tasks, MEMORY_BYTES / job.worker_bytes), 1, threads);
    job.workers = allocate_aligned(MAX_VECTOR_BYTES, threads * job.worker_bytes);
    if (!job.workers)
        return STATUS_NO_MEMORY;
    FloatMode mode = enter_default_float_mode();
    pool_run(work, &job, threads, (int)threads);
    restore_float_mode(mode);
    free_aligned(job.workers);
    return is_interrupted() ? STATUS_INTERRUPTED : STATUS_OK;
}
