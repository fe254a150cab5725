// Runs a launch, one block at a time. Each warp runs alone up to a barrier, so one that is missing
// shows. Within a warp, the threads that are furthest behind go first, and so they meet again.
#include <fenv.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "kernel.h"

enum { MAX_THREADS = 1024, MAX_GRID_Y_Z = 65535, GARBAGE = 0xa5 };

// Where a thread goes on: at an instruction, or there after a barrier, or nowhere.
enum { AT_BARRIER = 1 << 30, ENDED = INT_MAX };

typedef struct {
    int first_thread;
    int places[LANES];
    Row *registers;
} Warp;

typedef struct {
    const PtxKernel *kernel;
    const PtxLaunch *launch;
    unsigned block[3];
    int threads;
    Row *registers;
    char *shared, *local;
    PtxSpan span; // the last that was found
    char *error;
} Machine;

static uint64_t *row(const Machine *machine, const Warp *warp, Operand operand) {
    return operand < 0 ? machine->kernel->constants[~operand] : warp->registers[operand];
}

static bool find_variable(const Machine *machine, Space space, uint64_t address, int thread,
                          PtxSpan *span) {
    const PtxKernel *kernel = machine->kernel;
    uint64_t window = space == GENERIC ? VARIABLE_WINDOW : 0;
    uint64_t index = ((address - window) >> VARIABLE_SHIFT) - 1;
    if (index >= (uint64_t)kernel->variable_count)
        return false;
    const Variable *variable = &kernel->variables[index];
    char *host = variable->space == PARAM ? machine->launch->parameters[variable->place]
                 : variable->space == SHARED
                     ? machine->shared + variable->place
                     : machine->local + thread * kernel->space_bytes[LOCAL] + variable->place;
    *span = (PtxSpan){variable->address + window, variable->bytes, host, variable->space != PARAM};
    return space == GENERIC || space == variable->space;
}

// Where the host keeps what an instruction accesses, or NULL if it may not.
static char *locate(Machine *machine, const Instruction *instruction, uint64_t address,
                    int thread) {
    Space space = instruction->space;
    PtxSpan span = machine->span;
    bool found = true;
    if (space > GLOBAL || (space == GENERIC && address >= VARIABLE_WINDOW)) {
        found = find_variable(machine, space, address, thread, &span);
    } else if (address - span.start >= span.bytes) {
        found = machine->launch->locate(machine->launch->context, address, &span);
        machine->span = span;
    }
    uint64_t bytes = instruction->bytes * instruction->count, offset = address - span.start;
    const char *fault = !found || offset > span.bytes || bytes > span.bytes - offset
                            ? "out of bounds"
                        : (address & (bytes - 1)) != 0                   ? "misaligned"
                        : instruction->kind != LOAD && !span.is_writable ? "read-only"
                                                                         : NULL;
    if (!fault)
        return span.host + offset;
    complain(machine->error,
             "line %d: thread %d of block (%u, %u) %s %" PRIu64 " bytes at %s address %#" PRIx64
             ", which is %s",
             instruction->line, thread, machine->block[0], machine->block[1],
             instruction->kind == LOAD ? "reads" : "writes", bytes, SPACE_NAMES[space], address,
             fault);
    return NULL;
}

static uint64_t load(const char *memory, const Instruction *instruction) {
    uint64_t value = 0;
    if (instruction->bytes == 4) // the usual size, for which the copy is inlined
        memcpy(&value, memory, 4);
    else
        memcpy(&value, memory, instruction->bytes);
    int spare = 64 - 8 * instruction->bytes;
    return instruction->is_signed ? (uint64_t)((int64_t)(value << spare) >> spare) : value;
}

static bool access_memory(Machine *machine, const Warp *warp, const Instruction *instruction,
                          const Row mask) {
    uint64_t *operands[MAX_OPERANDS];
    for (int i = 0; i < MAX_OPERANDS; i++)
        operands[i] = row(machine, warp, instruction->operands[i]);
    const uint64_t *addresses = operands[instruction->kind == STORE ? 0 : instruction->count];
    Row word = {0};
    FOR_EACH_LANE (lane) {
        if (!mask[lane])
            continue;
        char *memory = locate(machine, instruction, addresses[lane] + instruction->offset,
                              warp->first_thread + lane);
        if (!memory)
            return false;
        for (int i = 0; i < instruction->count; i++, memory += instruction->bytes) {
            if (instruction->kind == STORE) {
                memcpy(memory, &operands[1 + i][lane], instruction->bytes);
                continue;
            }
            uint64_t old = word[lane] = load(memory, instruction);
            if (instruction->kind == ATOMIC) {
                instruction->operation(word, word, operands[2], operands[3], mask);
                memcpy(memory, &word[lane], instruction->bytes);
            }
            operands[i][lane] = old;
        }
    }
    return true;
}

// Runs the threads that are at `place` until they jump, stop, or reach others at `end`.
static bool run_threads(Machine *machine, Warp *warp, int place, int end) {
    Row active, guarded;
    FOR_EACH_LANE (lane)
        active[lane] = -(uint64_t)(warp->places[lane] == place);
    const uint64_t *mask = active;
    int target = end;
    while (place < end) {
        const Instruction *instruction = &machine->kernel->instructions[place++];
        const Operand *operands = instruction->operands;
        mask = instruction->guard ? guarded : active;
        if (instruction->guard) {
            const uint64_t *guard = row(machine, warp, instruction->guard);
            FOR_EACH_LANE (lane)
                guarded[lane] = active[lane] & -((guard[lane] & 1) ^ instruction->is_negated);
        }
        if (instruction->kind == COMPUTE) {
            instruction->operation(row(machine, warp, operands[0]), row(machine, warp, operands[1]),
                                   row(machine, warp, operands[2]), row(machine, warp, operands[3]),
                                   mask);
        } else if (instruction->kind > ATOMIC) {
            target = instruction->kind == BRANCH    ? (int)instruction->offset
                     : instruction->kind == BARRIER ? AT_BARRIER + place
                                                    : ENDED;
            break;
        } else if (!access_memory(machine, warp, instruction, mask)) {
            return false;
        }
    }
    FOR_EACH_LANE (lane)
        warp->places[lane] = mask[lane] ? target : active[lane] ? place : warp->places[lane];
    return true;
}

static int least_place_after(const Warp *warp, int place) {
    int least = AT_BARRIER;
    FOR_EACH_LANE (lane)
        least =
            warp->places[lane] > place && warp->places[lane] < least ? warp->places[lane] : least;
    return least;
}

static bool run_warp(Machine *machine, Warp *warp) {
    for (int place; (place = least_place_after(warp, -1)) < AT_BARRIER;)
        if (!run_threads(machine, warp, place, least_place_after(warp, place)))
            return false;
    return true;
}

static Warp start_warp(const Machine *machine, int index) {
    const unsigned *size = machine->launch->block;
    Warp warp = {.first_thread = index * LANES,
                 .registers = machine->registers + (size_t)index * machine->kernel->register_count};
    FOR_EACH_LANE (lane) {
        unsigned thread = warp.first_thread + lane;
        for (int axis = 0; axis < 3; thread /= size[axis++]) {
            warp.registers[TID + axis][lane] = thread % size[axis];
            warp.registers[NTID + axis][lane] = size[axis];
            warp.registers[CTAID + axis][lane] = machine->block[axis];
            warp.registers[NCTAID + axis][lane] = machine->launch->grid[axis];
        }
        warp.places[lane] = warp.first_thread + lane < machine->threads ? 0 : ENDED;
    }
    return warp;
}

static bool run_block(Machine *machine) {
    Warp warps[MAX_THREADS / LANES] = {0};
    int count = (machine->threads + LANES - 1) / LANES;
    bool goes_backwards = (machine->block[0] + machine->block[1]) % 2;
    memset(machine->shared, GARBAGE, machine->kernel->space_bytes[SHARED]);
    for (int i = 0; i < count; i++)
        warps[i] = start_warp(machine, i);
    for (int place = 0; place != ENDED;) {
        for (int i = 0; i < count; i++)
            if (!run_warp(machine, &warps[goes_backwards ? count - 1 - i : i]))
                return false;
        place = warps[0].places[0];
        for (int thread = 0; thread < machine->threads; thread++) {
            int *own = &warps[thread / LANES].places[thread % LANES];
            if (*own != place)
                return complain(machine->error, "threads 0 and %d do not reach the same barrier",
                                thread);
            *own -= AT_BARRIER;
        }
    }
    return true;
}

static bool run_grid(Machine *machine) {
    const unsigned *grid = machine->launch->grid;
    unsigned *block = machine->block;
    for (block[2] = 0; block[2] < grid[2]; block[2]++)
        for (block[1] = 0; block[1] < grid[1]; block[1]++)
            for (block[0] = 0; block[0] < grid[0]; block[0]++)
                if (!run_block(machine))
                    return false;
    return true;
}

bool ptx_run(const PtxKernel *kernel, const PtxLaunch *launch, char error[PTX_ERROR_BYTES]) {
    const unsigned *grid = launch->grid, *block = launch->block;
    uint64_t threads = (uint64_t)block[0] * block[1] * block[2];
    if (threads == 0 || threads > MAX_THREADS ||
        (kernel->block[0] && memcmp(block, kernel->block, sizeof kernel->block) != 0))
        return complain(error, "the kernel takes no block of %" PRIu64 " threads", threads);
    if (grid[0] - 1 >= INT_MAX || grid[1] - 1 >= MAX_GRID_Y_Z || grid[2] - 1 >= MAX_GRID_Y_Z)
        return complain(error, "no grid may be (%u, %u, %u)", grid[0], grid[1], grid[2]);

    // Launches take turns with the same memory, since fresh pages would cost more than most of
    // them.
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static char *memory;
    static size_t capacity;
    size_t register_bytes = (threads + LANES - 1) / LANES * kernel->register_count * sizeof(Row);
    size_t bytes =
        register_bytes + kernel->space_bytes[SHARED] + threads * kernel->space_bytes[LOCAL];
    pthread_mutex_lock(&lock);
    if (!memory || bytes > capacity) {
        free(memory);
        capacity = bytes + -bytes % sizeof(Row);
        memory = needed(aligned_alloc(sizeof(Row), capacity));
    }
    Machine machine = {.kernel = kernel,
                       .launch = launch,
                       .threads = (int)threads,
                       .registers = (Row *)memory,
                       .shared = memory + register_bytes,
                       .local = memory + register_bytes + kernel->space_bytes[SHARED],
                       .error = error};
    fenv_t callers;
    (void)fegetenv(&callers);
    (void)fesetenv(FE_DFL_ENV);
    bool ran = run_grid(&machine);
    (void)fesetenv(&callers);
    pthread_mutex_unlock(&lock);
    return ran;
}
