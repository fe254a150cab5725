// A module for each variant of a shader.
#include <stdlib.h>

#include "core/base/counters.h"
#include "gpu/cuda/context.h"
#include "gpu/cuda/ptx.h"

struct Module {
    Variant variant;
    CUmodule handle;
    CUfunction kernel;
    Module *next;
};

static bool load(Module *module, Fault *fault) {
    char *text = ptx_of(&module->variant);
    bool loaded =
        text ? CALL(fault, ModuleLoadData, &module->handle, text) : stop(fault, STATUS_NO_MEMORY);
    free(text);
    if (loaded && !CALL(fault, ModuleGetFunction, &module->kernel, module->handle, KERNEL_NAME)) {
        cu.ModuleUnload(module->handle);
        return false;
    }
    count_event(COUNTER_PIPELINES, loaded);
    return loaded;
}

CUfunction find_kernel(Context *context, const Variant *variant, Fault *fault) {
    for (const Module *module = context->modules; module; module = module->next)
        if (memcmp(&module->variant, variant, sizeof *variant) == 0)
            return module->kernel;
    Module *module = malloc(sizeof *module);
    if (!module) {
        stop(fault, STATUS_NO_MEMORY);
        return NULL;
    }
    *module = (Module){*variant, .next = context->modules};
    if (!load(module, fault)) {
        free(module);
        return NULL;
    }
    context->modules = module;
    return module->kernel;
}

void unload_modules(Context *context) {
    for (Module *module = context->modules, *next; module; module = next) {
        next = module->next;
        cu.ModuleUnload(module->handle);
        free(module);
    }
}
