#include "cpu/tiles.h"

#include <pthread.h>
#include <stdlib.h>

#include "core/float_mode.h"
#include "core/gather.h"
#include "cpu/pool.h"

enum {
    COLUMNS = 16,            // that are gathered together, to share their cache lines
    TASK_ELEMENTS = 1 << 17, // about
    MEMORY_BYTES = 40 << 20, // for all threads
};

typedef struct {
    _Alignas(MAX_VECTOR_BYTES) char panel[8 * COLUMNS * TILE_LENGTH];
    char data[8 * TILE_LENGTH], other[8 * TILE_LENGTH];
    uint8_t selection[TILE_LENGTH], other_selection[TILE_LENGTH];
    int64_t unflushed;
    _Alignas(MAX_VECTOR_BYTES) char state[];
} Worker;

typedef struct {
    const Visit *visit;
    bool in_columns;
    int64_t group, groups, tasks; // a task is a part of a group of outputs
    _Atomic int64_t next;
    char *workers;
    size_t worker_bytes;
    pthread_mutex_t lock;
} Tour;

static void flush(Tour *tour, Worker *worker) {
    if (tour->visit->flush && worker->unflushed > 0) {
        pthread_mutex_lock(&tour->lock);
        tour->visit->flush(tour->visit, worker->state);
        pthread_mutex_unlock(&tour->lock);
    }
    worker->unflushed = 0;
}

static const char *find_elements(const Plan *plan, const Offsets *base, const Tile *tile,
                                 char *buffer) {
    Cursor cursor;
    cursor_start(&cursor, &plan->reduced, base, tile->position);
    if (is_dense(plan, &plan->reduced) && tile->length <= cursor_run(&cursor) &&
        tile->length % TILE_GRAIN == 0)
        return plan->input->data + cursor.at.of[OPERAND_DATA];
    gather_elements(plan, &plan->reduced, base, tile->position, tile->length, buffer);
    return buffer;
}

static bool selects_all(const Plan *plan, const Offsets *base, const Tile *tile, uint8_t *buffer) {
    return plan->input->mask_count == 0 ||
           gather_selection(plan, &plan->reduced, base, tile->position, tile->length, buffer);
}

// Completes a tile whose elements may already be there.
static void hand_over(Tour *tour, Worker *worker, Tile tile) {
    const Visit *visit = tour->visit;
    Offsets base = locate_output(visit->plan, tile.output);
    if (!tile.data)
        tile.data = find_elements(visit->plan, &base, &tile, worker->data);
    tile.selection =
        selects_all(visit->plan, &base, &tile, worker->selection) ? NULL : worker->selection;
    if (visit->other) {
        base = locate_output(visit->other, tile.output);
        tile.other = find_elements(visit->other, &base, &tile, worker->other);
        if (!selects_all(visit->other, &base, &tile, worker->other_selection)) {
            for (int i = 0; tile.selection && i < tile.length; i++)
                worker->other_selection[i] &= tile.selection[i];
            tile.selection = worker->other_selection;
        }
    }
    visit->take(visit, worker->state, &tile);
    worker->unflushed += tile.length;
    if (worker->unflushed > INT32_MAX)
        flush(tour, worker);
}

// Copies a few neighbouring columns row by row, then takes each out of that copy.
static void take_columns(Tour *tour, Worker *worker, Tile tile, int64_t columns) {
    const Plan *plan = tour->visit->plan;
    int size = dtype_size(plan->input->dtype);
    Nest rows = {.depth = plan->reduced.depth + 1, .loops[0] = plan->kept.loops[0]};
    rows.loops[0].extent = columns;
    memcpy(rows.loops + 1, plan->reduced.loops, plan->reduced.depth * sizeof(Loop));
    Offsets base = locate_output(plan, tile.output);
    gather_elements(plan, &rows, &base, tile.position * columns, tile.length * columns,
                    worker->panel);
    tile.data = worker->data;
    for (int64_t column = 0; column < columns; column++, tile.output++) {
        copy_elements(worker->data, worker->panel + column * size, columns * size, tile.length,
                      size);
        hand_over(tour, worker, tile);
    }
}

static int tile_length(const Visit *visit, int64_t position, int64_t end) {
    if (visit->block_size == 0)
        return (int)smaller(end - position, TILE_LENGTH);
    if (visit->row_length % visit->block_size != 0)
        end = position + visit->row_length - position % visit->row_length;
    return (int)smaller(end - position, TILE_LENGTH / visit->block_size * visit->block_size);
}

static void take_task(Tour *tour, Worker *worker, int64_t task) {
    const Visit *visit = tour->visit;
    int64_t parts = tour->tasks / tour->groups;
    int64_t first = visit->first + task / parts * tour->group;
    int64_t last = smaller(first + tour->group, visit->first + visit->outputs) - 1;
    int64_t start = task % parts * visit->part_length;
    int64_t end = smaller(start + visit->part_length, visit->plan->reduced.size);
    int64_t width = visit->plan->kept.loops[0].extent;
    for (int64_t output = first, count; output <= last; output += count) {
        count = tour->in_columns ? clamp(last + 1 - output, 1, COLUMNS) : 1;
        count = smaller(count, width - output % width);
        Tile tile = {.output = output, .position = start};
        do {
            tile.length = tile_length(visit, tile.position, end);
            if (count > 1)
                take_columns(tour, worker, tile, count);
            else
                hand_over(tour, worker, tile);
        } while ((tile.position += tile.length) < end);
    }
}

static void work(void *context, int64_t index) {
    Tour *tour = context;
    Worker *worker = (Worker *)(tour->workers + index * tour->worker_bytes);
    memset(worker->state, 0, tour->next < tour->tasks ? tour->visit->state_bytes : 0);
    worker->unflushed = 0;
    for (int64_t task; (task = tour->next++) < tour->tasks;)
        take_task(tour, worker, task);
    flush(tour, worker);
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
    Tour tour = {visit, lies_in_columns(plan) && !paged, .lock = PTHREAD_MUTEX_INITIALIZER};
    tour.group = round_up(divide_up(TASK_ELEMENTS, length + 32), tour.in_columns ? COLUMNS : 1);
    tour.groups = divide_up(visit->outputs, tour.group);
    tour.tasks = tour.groups * parts;
    tour.worker_bytes = round_up((int64_t)(sizeof(Worker) + visit->state_bytes), MAX_VECTOR_BYTES);
    int64_t threads = smaller(tensorstats_get_num_threads(), MAX_JOB_THREADS);
    threads = paged ? 1 : clamp(smaller(tour.tasks, MEMORY_BYTES / tour.worker_bytes), 1, threads);
    tour.workers = aligned_alloc(MAX_VECTOR_BYTES, threads * tour.worker_bytes);
    if (!tour.workers)
        return STATUS_NO_MEMORY;
    FloatMode mode = enter_default_float_mode();
    pool_run(work, &tour, threads, (int)threads);
    restore_float_mode(mode);
    free(tour.workers);
    return STATUS_OK;
}
