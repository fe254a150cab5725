// Cuts matrix products into blocks. A block is summed plainly, then with compensation if that left
// many results undecided. The few that remain are exact dot products.
#include <stdlib.h>

#include "core/base/cancel.h"
#include "core/base/counters.h"
#include "core/layout/gather.h"
#include "cpu/cpu.h"
#include "cpu/runtime/isa.h"
#include "cpu/runtime/workers.h"
#include "kernels/dot.h"
#include "kernels/matmul.h"

enum {
    THREAD_PRODUCTS = 1 << 21,
    DOT_COST = 32,   // of an exact dot product, in results of a compensated block
    DOT_BATCH = 144, // exact dot products that are taken together, to share their lines
    HARD_STREAK = 7, // blocks that go straight to compensated sums, after one that needed them
};

// A stack of matrices, each as lines of steps: the rows of a, or the columns of b.
typedef struct {
    Plan plan; // `kept` runs over the matrices
    Loop lines, steps;
    int block_lines;
    int64_t blocks; // in one matrix
} Operand;

typedef struct {
    const Matmul *matmul;
    const Kernels *kernels;
    Operand a, b;
    bool needs_compensation;
    // Where the parts of Work.memory begin.
    size_t column_panels, squares, slab, undecided;
} Job;

// Dense copies of the same steps of a few lines. Those of one panel have different places.
typedef struct {
    int lines[MAX_PANEL_LINES]; // -1 for an empty place
    char runs[MAX_PANEL_LINES][8 * EXACT_BLOCK];
} LineCache;

typedef struct {
    int hard_blocks;
    ExactWork exact;
    DotTotal totals[DOT_BATCH];
    LineCache caches[2];
    _Alignas(MAX_VECTOR_BYTES) double staging[STAGING_LENGTH];
    char memory[];
} Work;

// One operand's lines in a block.
typedef struct {
    const Operand *operand;
    Offsets origin;
    int64_t first;
    int count;
} Part;

static Loop loop_along(const Input *input, int axis) {
    return (Loop){input->shape[axis], {{[OPERAND_DATA] = input->strides[axis]}}};
}

static void plan_operand(Operand *operand, const Input *input, int line_axis, int step_axis) {
    plan_in_order(&operand->plan, input, 1ULL << line_axis | 1ULL << step_axis, true);
    operand->lines = loop_along(input, line_axis);
    operand->steps = loop_along(input, step_axis);
}

// If all matrices of b are one, the evenly spaced rows of all matrices of a are one matrix too.
static void join_matrices(Operand *a, const Operand *b) {
    const Nest *stack = &b->plan.kept;
    if (stack->depth > 1 || stack->loops[0].stride.of[OPERAND_DATA] != 0)
        return;
    Plan rows;
    plan_in_order(&rows, a->plan.input, 1ULL << (a->plan.input->ndim - 1), true);
    if (rows.kept.depth == 1) {
        a->lines = (Loop){rows.kept.size, {{rows.kept.loops[0].stride.of[OPERAND_DATA]}}};
        a->plan.kept.size = 1;
    }
}

// Into even blocks of whole panels.
static void cut_lines(Operand *operand, int most_lines, int panel_lines) {
    int64_t lines = operand->lines.extent;
    operand->block_lines =
        (int)round_up(divide_up(lines, divide_up(lines, most_lines)), panel_lines);
    operand->blocks = divide_up(lines, operand->block_lines);
}

// Returns their number. Large blocks pack each element fewer times, but all threads need some.
static int64_t plan_blocks(Job *job, int threads) {
    for (int lines = MAX_BLOCK_LINES;; lines -= MAX_PANEL_LINES) {
        cut_lines(&job->a, lines, job->kernels->matmul->panel_lines);
        cut_lines(&job->b, lines, job->kernels->matmul->panel_lines);
        int64_t blocks = job->a.plan.kept.size * job->a.blocks * job->b.blocks;
        if (blocks >= 2 * threads - 1 || lines == MAX_PANEL_LINES)
            return blocks;
    }
}

// Returns the bytes of Work.memory.
static size_t plan_memory(Job *job) {
    const MatmulKernels *kernels = job->kernels->matmul;
    size_t rows = job->a.block_lines, columns = job->b.block_lines, side = kernels->panel_lines;
    job->column_panels = rows / side * kernels->panel_bytes;
    job->squares = job->column_panels + columns / side * kernels->panel_bytes;
    job->slab = job->squares + rows / side * (columns / side) * kernels->square_bytes;
    job->undecided = job->slab + (rows > columns ? rows : columns) * 8 * SLAB_DEPTH;
    return job->undecided + rows * columns * sizeof(BlockIndex);
}

static Part part_of(const Operand *operand, int64_t matrix, int64_t block) {
    Part part = {operand, locate_output(&operand->plan, matrix), block * operand->block_lines};
    part.count = (int)smaller(operand->lines.extent - part.first, operand->block_lines);
    offsets_advance(&part.origin, &operand->lines.stride, part.first);
    return part;
}

// Copies `depth` steps from `start` on, of `count` lines from `line` on, in the order of memory.
static Slab gather_lines(const Part *part, int line, int count, int64_t start, int depth,
                         char *target) {
    const Operand *operand = part->operand;
    Loop lines = {count, operand->lines.stride}, steps = {depth, operand->steps.stride};
    Offsets base = part->origin;
    offsets_advance(&base, &lines.stride, line);
    offsets_advance(&base, &steps.stride, start);
    bool by_line = count == 1 || (depth > 1 && llabs(steps.stride.of[OPERAND_DATA]) <=
                                                   llabs(lines.stride.of[OPERAND_DATA]));
    Nest nest; // it is long, so it is not cleared
    nest.size = count * depth;
    nest.depth = 2;
    nest.loops[0] = by_line ? steps : lines;
    nest.loops[1] = by_line ? lines : steps;
    DType dtype = operand->plan.input->dtype;
    merge_loops(&nest, dtype_size(dtype));
    gather_elements(&operand->plan, &nest, &base, 0, nest.size, target);
    return (Slab){target, dtype, by_line};
}

static char *result_at(const Job *job, char *corner, BlockIndex at) {
    return corner +
           (at.row * job->b.lines.extent + at.column) * dtype_size(job->matmul->output.dtype);
}

// Writes the results that it can prove. Returns the number of the others, or -1 at an interrupt.
static int enclose_block(const Job *job, Work *work, const Part parts[2], char *corner,
                         bool compensated) {
    const MatmulKernels *kernels = job->kernels->matmul;
    Block block = {{parts[0].count, work->memory},
                   {parts[1].count, work->memory + job->column_panels},
                   work->memory + job->squares,
                   .compensated = compensated,
                   .staging = work->staging};
    for (int64_t start = 0; start < job->a.steps.extent; start += SLAB_DEPTH) {
        if (start > 0 && is_interrupted())
            return -1;
        block.start = start;
        block.depth = (int)smaller(job->a.steps.extent - start, SLAB_DEPTH);
        for (int i = 0; i < 2; i++)
            kernels->pack(&block, i == 0 ? block.rows : block.columns,
                          gather_lines(&parts[i], 0, parts[i].count, start, block.depth,
                                       work->memory + job->slab));
        kernels->multiply(&block);
    }
    return kernels->finish(&block, job->matmul, corner,
                           result_at(job, corner, (BlockIndex){1, 0}) - corner,
                           (BlockIndex *)(work->memory + job->undecided));
}

static const char *cached_run(LineCache *cache, const Part *part, int line, int64_t start,
                              int depth) {
    int place = line % MAX_PANEL_LINES;
    if (cache->lines[place] != line)
        gather_lines(part, line, 1, start, depth, cache->runs[place]);
    cache->lines[place] = line;
    return cache->runs[place];
}

// Takes up to DOT_BATCH results.
static Status write_exactly(const Job *job, Work *work, const Part parts[2], char *corner,
                            const BlockIndex *at, int count) {
    const Matmul *matmul = job->matmul;
    memset(work->totals, 0, count * sizeof *work->totals);
    for (int64_t start = 0; start < job->a.steps.extent; start += EXACT_BLOCK) {
        if (is_interrupted())
            return STATUS_INTERRUPTED;
        int depth = (int)smaller(job->a.steps.extent - start, EXACT_BLOCK);
        for (int i = 0; i < 2; i++)
            memset(work->caches[i].lines, -1, sizeof work->caches[i].lines);
        for (int i = 0; i < count; i++) {
            Tile tile = {cached_run(&work->caches[0], &parts[0], at[i].row, start, depth),
                         cached_run(&work->caches[1], &parts[1], at[i].column, start, depth),
                         .length = depth};
            job->kernels->dots->add_exactly(&work->totals[i], &tile, matmul->a->dtype,
                                            matmul->b->dtype, &work->exact);
        }
    }
    for (int i = 0; i < count; i++) {
        uint64_t bits;
        Status status = round_dot(&work->totals[i], matmul->output.dtype, matmul->wrap, &bits);
        if (status != STATUS_OK)
            return status;
        store_element(result_at(job, corner, at[i]), bits, dtype_size(matmul->output.dtype));
    }
    return STATUS_OK;
}

// Writes what doubles can prove, and lists the rest as enclose_block() does.
static int enclose_cheaply(const Job *job, Work *work, const Part parts[2], char *corner) {
    int results = parts[0].count * parts[1].count;
    if (!cpu_allows_shortcuts()) {
        for (int i = 0; i < results; i++)
            ((BlockIndex *)(work->memory + job->undecided))[i] =
                (BlockIndex){i / parts[1].count, i % parts[1].count};
        return results;
    }
    if (work->hard_blocks > 0) {
        work->hard_blocks--;
    } else if (!job->needs_compensation) {
        int undecided = enclose_block(job, work, parts, corner, false);
        if (undecided * DOT_COST <= results)
            return undecided;
        work->hard_blocks = HARD_STREAK;
    }
    return enclose_block(job, work, parts, corner, true);
}

static Status write_block(const void *context, int64_t task, void *memory) {
    const Job *job = context;
    Work *work = memory;
    const Output *output = &job->matmul->output;
    int64_t band = task / job->b.blocks, matrix = band / job->a.blocks;
    Part parts[2] = {part_of(&job->a, matrix, band % job->a.blocks),
                     part_of(&job->b, matrix, task % job->b.blocks)};
    int64_t row = matrix * job->a.lines.extent + parts[0].first;
    char *corner =
        output->data + (row * job->b.lines.extent + parts[1].first) * dtype_size(output->dtype);
    int count = enclose_cheaply(job, work, parts, corner);
    const BlockIndex *undecided = (const BlockIndex *)(work->memory + job->undecided);
    Status status = count < 0 ? STATUS_INTERRUPTED : STATUS_OK;
    for (int i = 0; i < count && status == STATUS_OK; i += DOT_BATCH)
        status = write_exactly(job, work, parts, corner, undecided + i,
                               (int)smaller(count - i, DOT_BATCH));
    count_event(COUNTER_READ_AGAIN, count);
    return status;
}

// Plain sums decide a result of over 32 bits only if they are exact, which takes short operands.
static bool needs_compensation(const Matmul *matmul) {
    DType result = matmul->output.dtype;
    return (result == DTYPE_FLOAT64 || !is_float(result)) &&
           dtype_size(matmul->a->dtype) + dtype_size(matmul->b->dtype) > 4;
}

Status cpu_matmul(const Matmul *matmul) {
    Job job; // it is long, so it is not cleared
    job.matmul = matmul;
    job.kernels = active_kernels();
    job.needs_compensation = needs_compensation(matmul);
    int last = matmul->a->ndim - 1;
    plan_operand(&job.a, matmul->a, last - 1, last);
    plan_operand(&job.b, matmul->b, last, last - 1);
    join_matrices(&job.a, &job.b);
    // Fewer than 16 lines or steps save little.
    double products = (double)job.a.plan.kept.size * (double)larger(job.a.lines.extent, 16) *
                      (double)larger(job.b.lines.extent, 16) *
                      (double)larger(job.a.steps.extent, 16);
    int threads = threads_for(products, THREAD_PRODUCTS);
    int64_t blocks = plan_blocks(&job, threads);
    return run_tasks(
        (Tasks){write_block, &job, blocks, sizeof(Work) + plan_memory(&job), sizeof(int)}, threads);
}
