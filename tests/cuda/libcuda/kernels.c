// Modules and launches. If STAND_IN_CUDA_MODULES names a folder, each module's text is left there.
#include <stdio.h>

#include "stand_in.h"

enum { MAX_PARAMETERS = 16, MAX_PARAMETER_BYTES = 4096, MAX_BLOCK = 1024, MAX_GRID_YZ = 65535 };

// A module has one function, and so is that function.
struct CUfunc_st {
    CUcontext context;
    PtxKernel *kernel; // NULL once unloaded
};

typedef struct {
    void *pointers[MAX_PARAMETERS];
    char bytes[MAX_PARAMETER_BYTES];
} Parameters;

static void keep_text(const char *text) {
    static int count;
    const char *folder = getenv("STAND_IN_CUDA_MODULES");
    char path[4096];
    if (!folder)
        return;
    (void)snprintf(path, sizeof path, "%s/%d.ptx", folder, count++);
    FILE *file = fopen(path, "w");
    bool written = file && fputs(text, file) >= 0;
    if (!file || fclose(file) != 0 || !written)
        misuse(CUDA_SUCCESS, "the text could not be written");
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    ENTER(IN_CONTEXT | UNSAFE_IN_CAPTURE);
    keep_text(image);
    char error[PTX_ERROR_BYTES];
    struct CUfunc_st function = {current_context(), ptx_load(image, error)};
    REQUIRE(function.kernel, CUDA_ERROR_INVALID_PTX, error);
    *module = memcpy(malloc(sizeof function), &function, sizeof function);
    stand_in.objects++;
    return CUDA_SUCCESS;
}

#define REQUIRE_LOADED(function)                                                          \
    REQUIRE((function) && (function)->kernel && (function)->context == current_context(), \
            CUDA_ERROR_INVALID_HANDLE, "the module is unloaded, or of another context")

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name) {
    ENTER(IN_CONTEXT);
    CUfunction function = (CUfunction)hmod;
    REQUIRE_LOADED(function);
    REQUIRE(strcmp(name, ptx_name(function->kernel)) == 0, CUDA_ERROR_NOT_FOUND, "no such kernel");
    *hfunc = function;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule hmod) {
    ENTER(IN_CONTEXT | UNSAFE_IN_CAPTURE | RELEASES);
    CUfunction function = (CUfunction)hmod;
    REQUIRE_LOADED(function);
    ptx_unload(function->kernel);
    function->kernel = NULL, stand_in.objects--;
    return CUDA_SUCCESS;
}

static void run_launch(const Command *command) {
    const PtxKernel *kernel = ((CUfunction)command->object)->kernel;
    char error[PTX_ERROR_BYTES] = "the module was unloaded before its kernel ran";
    if (!command->context->sticky_error && !(kernel && ptx_run(kernel, &command->launch, error)))
        command->context->sticky_error = misuse(CUDA_ERROR_ILLEGAL_ADDRESS, error);
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra) {
    ENTER(IN_CONTEXT);
    REQUIRE_LOADED(f);
    REQUIRE(gridDimX - 1 < INT32_MAX && gridDimY - 1 < MAX_GRID_YZ && gridDimZ - 1 < MAX_GRID_YZ &&
                (uint64_t)blockDimX * blockDimY * blockDimZ - 1 < MAX_BLOCK,
            CUDA_ERROR_INVALID_VALUE, "the grid or the block is empty or too large");
    REQUIRE(!extra && !sharedMemBytes, CUDA_ERROR_NOT_SUPPORTED, "the stand-in lacks this");
    Parameters copy;
    size_t used = 0, offsets[MAX_PARAMETERS] = {0};
    for (int i = 0; ptx_parameter_bytes(f->kernel, i) > 0; i++) {
        size_t bytes = ptx_parameter_bytes(f->kernel, i);
        REQUIRE(i < MAX_PARAMETERS && used + bytes <= MAX_PARAMETER_BYTES, CUDA_ERROR_INVALID_VALUE,
                "too many parameters");
        memcpy(copy.bytes + used, kernelParams[i], bytes);
        offsets[i] = used, used += bytes;
    }
    Parameters *kept = memcpy(malloc(sizeof copy), &copy, sizeof copy);
    for (int i = 0; i < MAX_PARAMETERS; i++)
        kept->pointers[i] = kept->bytes + offsets[i];
    PtxLaunch launch = {{gridDimX, gridDimY, gridDimZ},
                        {blockDimX, blockDimY, blockDimZ},
                        kept->pointers,
                        locate,
                        f->context};
    return enqueue(hStream, (Command){run_launch, .object = f, .copy = kept, .launch = launch});
}
