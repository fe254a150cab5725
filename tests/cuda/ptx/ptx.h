// Runs PTX on the CPU, as NVIDIA's "Parallel Thread Execution ISA" describes it.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PTX_ERROR_BYTES = 256 };

// A module with one kernel. Any thread may launch it.
typedef struct PtxKernel PtxKernel;

// Device memory that a kernel may use, and where the host keeps it.
typedef struct {
    uint64_t start, bytes;
    char *host;
    bool is_writable;
} PtxSpan;

// Finds the span around a device address, or returns false. It holds until the launch ends.
typedef bool PtxLocate(void *context, uint64_t address, PtxSpan *span);

typedef struct {
    unsigned grid[3], block[3];
    void **parameters; // as for cuLaunchKernel
    PtxLocate *locate;
    void *context;
} PtxLaunch;

// Returns NULL for text that it does not know.
PtxKernel *ptx_load(const char *text, char error[PTX_ERROR_BYTES]);
void ptx_unload(PtxKernel *kernel);

const char *ptx_name(const PtxKernel *kernel);
size_t ptx_parameter_bytes(const PtxKernel *kernel, int index); // 0 after the last

// Returns false at the first access that is misaligned or out of bounds, at a barrier that some
// threads miss, and for a block that the kernel does not allow.
bool ptx_run(const PtxKernel *kernel, const PtxLaunch *launch, char error[PTX_ERROR_BYTES]);
