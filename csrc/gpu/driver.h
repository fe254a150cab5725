// What the shared GPU code asks of a driver layer, such as vulkan/: devices, buffers, and batches
// of commands. It makes one call at a time, but for destroy_buffer(). A function that returns false
// or NULL has filled in the fault.
#pragma once

#include "core/backend.h"
#include "layout.h"

enum {
    BATCH_COUNT = 2,        // the host fills one while the device runs the other
    BATCH_DISPATCHES = 256, // at most
    BUFFER_PADDING = 16,  // a buffer's size is a multiple of this, since shaders read up to 4 words
    MAX_GROUPS = 1 << 15, // along one axis; every device allows 65,535
};

typedef enum {
    DISCRETE_GPU,
    INTEGRATED_GPU,
    VIRTUAL_GPU,
    OTHER_GPU,
    SOFTWARE_GPU
} GpuKind; // best first

// A device that has been found, and what it allows.
typedef struct {
    char description[sizeof (DeviceInfo){0}.description];
    GpuKind kind;
    int64_t memory_bytes, max_allocations, max_binding_bytes;
    int64_t max_group_threads, max_shared_bytes;
} Adapter;

typedef struct {
    void *handle, *memory; // the driver's
    void *data;            // NULL unless the host has mapped it
} Buffer;

typedef enum { ON_DEVICE, MAPPED_BY_HOST } Placement;

typedef struct {
    void *buffer; // its handle
    int64_t offset, bytes;
    char *data;
} Region;

// One for each compute shader.
typedef enum {
    SHADER_SUMMARY,
    SHADER_POSITION,
    SHADER_PRODUCT,
    SHADER_HISTOGRAM,
    SHADER_MERGE,
    SHADER_FINISH,
    SHADER_ARANGE,
    SHADER_BASELINE,
    SHADER_ERRORS,
    SHADER_MAXIMA,
} Shader;

// A shader, and the values of its specialisation constants.
typedef struct {
    Shader shader;
    struct {
        ElementType type;
        Word limbs, features, record_words, slots, burst, group_threads;
    } constants;
} Variant;

typedef struct {
    const char *name;
    // Its commands start as they are given, and copy their parameters. So a batch may take more
    // commands after it was submitted, and a buffer may be destroyed while commands still use it.
    bool is_eager;

    // Lists the devices that can compute. Fails if there is none.
    int (*start)(Adapter adapters[MAX_DEVICES], Fault *fault);
    void (*stop)(void);

    // Returns a context for a device of that list. Every other function takes one.
    void *(*open)(int index, Fault *fault);
    void (*wait_until_idle)(void *context);
    void (*close)(void *context);

    // After a failure the buffer must still be destroyed.
    bool (*create_buffer)(void *context, Buffer *buffer, int64_t bytes, Placement placement,
                          Fault *fault);
    void (*destroy_buffer)(void *context, Buffer *buffer);

    // Commands go to the batch that was begun last. Each sees all that earlier ones wrote, and so
    // does the host after a wait.
    bool (*begin)(void *context, int batch, Fault *fault);
    bool (*dispatch)(void *context, const Variant *variant, const Region bindings[BINDING_COUNT],
                     const int64_t groups[2], Fault *fault);
    void (*fill)(void *context, Region region, Word value);
    void (*copy)(void *context, Region target, Region source);
    bool (*submit)(void *context, Fault *fault);
    bool (*wait)(void *context, int batch, Fault *fault);

    // For an eager driver whose buffers' handles are addresses, so that it can read what other
    // libraries hold. The first has later commands wait for all that is on a stream of theirs, and
    // the second has that stream wait for all commands so far. Neither makes the host wait.
    bool (*follow)(void *context, void *stream, Fault *fault);
    bool (*lead)(void *context, void *stream, Fault *fault);
} Driver;
