// A stand-in for NVIDIA's libcuda, written from the documentation in cuda.h. It has two devices.
//
// It does the least that the documentation promises. Work runs only when the host waits for it or
// for something that it precedes, so a missing wait gives a wrong answer. Fresh memory is garbage,
// and the host cannot read a device address. Any misuse is an error, and also a complaint that the
// tests collect, since a caller may ignore errors.
#pragma once

#include <cuda.h>
#include <stdlib.h>
#include <string.h>

#include "../ptx/ptx.h"

typedef struct Command Command;

struct CUstream_st {
    CUcontext context; // NULL once destroyed
    bool is_blocking;
    uint64_t enqueued, done;
    Command *first, *last;
};

struct CUctx_st {
    int references;
    CUresult sticky_error;
    struct CUstream_st legacy_stream;
};

struct Command {
    void (*run)(const Command *command);
    CUcontext context;
    CUdeviceptr target, source;
    uint64_t count;
    unsigned value;
    void *object;
    void *copy; // of what the host passed; it is freed with the command
    PtxLaunch launch;
    Command *next;
};

// What a function needs or does, beyond an initialised library.
enum {
    IN_CONTEXT = 1,
    UNSAFE_IN_CAPTURE = 2,
    RELEASES = 4, // it works after a sticky error, and no failure is injected into it
};

// Begins every function. It holds the library's lock until the function returns.
#define ENTER(traits)                                                         \
    __attribute__((cleanup(leave))) CUresult entry = enter(__func__, traits); \
    if (entry)                                                                \
    return entry

#define REQUIRE(condition, error, complaint) \
    if (!(condition))                        \
    return misuse(error, complaint)

// contexts.c
CUresult enter(const char *function, int traits);
void leave(const CUresult *entry);
CUresult misuse(CUresult error, const char *complaint);
CUcontext current_context(void);

// What a test reads and sets.
extern struct Controls {
    int64_t objects;       // alive: references, streams, events, allocations and modules
    int64_t waits;         // of the host
    int64_t calls_to_fail; // if it is n, the nth call from now runs out of memory
    char complaint[400];   // the first
} stand_in;

// streams.c
CUresult enqueue(CUstream stream, Command command);
CUresult check_no_capture(void);

// memory.c
PtxLocate locate;

// Not CUDA's. Commands may then only read an allocation, and only from byte `first` on. A copy from
// the host may still write it.
CUresult cuFenceOff(CUdeviceptr address, size_t first, CUstream stream);
