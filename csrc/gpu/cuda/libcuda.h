// The part of CUDA's driver API that we use, so that building needs no toolkit. A test includes
// NVIDIA's cuda.h first, and checks each constant and function here against it.
#pragma once

#include <stddef.h>

// X(name, value)
#define FOR_EACH_CUDA_CONSTANT(X)                       \
    X(CUDA_SUCCESS, 0)                                  \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                      \
    X(CUDA_ERROR_NOT_INITIALIZED, 3)                    \
    X(CUDA_ERROR_ECC_UNCORRECTABLE, 214)                \
    X(CUDA_ERROR_ILLEGAL_ADDRESS, 700)                  \
    X(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, 701)          \
    X(CUDA_ERROR_LAUNCH_FAILED, 719)                    \
    X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906)          \
    X(CU_DEVICE_ATTRIBUTE_INTEGRATED, 18)               \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
    X(CU_EVENT_DISABLE_TIMING, 2)                       \
    X(CU_MEMHOSTALLOC_DEVICEMAP, 2)                     \
    X(CU_STREAM_NON_BLOCKING, 1)                        \
    X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)                \
    X(CU_STREAM_CAPTURE_STATUS_NONE, 0)

#ifndef CUDA_VERSION
#define CUDA_ENUMERATOR(name, value) name = (value),
enum { FOR_EACH_CUDA_CONSTANT(CUDA_ENUMERATOR) };

typedef unsigned CUresult, CUdevice_attribute, CUstreamCaptureMode, CUstreamCaptureStatus;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
#endif

// X(name without "cu", the version in its symbol, parameters). Each returns a CUresult.
#define FOR_EACH_CUDA_FUNCTION(X)                                                            \
    X(Init, , unsigned flags)                                                                \
    X(GetErrorString, , CUresult, const char **)                                             \
    X(DeviceGetCount, , int *)                                                               \
    X(DeviceGet, , CUdevice *, int ordinal)                                                  \
    X(DeviceGetName, , char *, int length, CUdevice)                                         \
    X(DeviceGetAttribute, , int *, CUdevice_attribute, CUdevice)                             \
    X(DeviceTotalMem, _v2, size_t *, CUdevice)                                               \
    X(DevicePrimaryCtxRetain, , CUcontext *, CUdevice)                                       \
    X(DevicePrimaryCtxRelease, _v2, CUdevice)                                                \
    X(CtxPushCurrent, _v2, CUcontext)                                                        \
    X(CtxPopCurrent, _v2, CUcontext *)                                                       \
    X(ThreadExchangeStreamCaptureMode, , CUstreamCaptureMode *)                              \
    X(StreamCreate, , CUstream *, unsigned flags)                                            \
    X(StreamDestroy, _v2, CUstream)                                                          \
    X(StreamIsCapturing, , CUstream, CUstreamCaptureStatus *)                                \
    X(StreamSynchronize, , CUstream)                                                         \
    X(StreamWaitEvent, , CUstream, CUevent, unsigned flags)                                  \
    X(EventCreate, , CUevent *, unsigned flags)                                              \
    X(EventDestroy, _v2, CUevent)                                                            \
    X(EventRecord, , CUevent, CUstream)                                                      \
    X(EventSynchronize, , CUevent)                                                           \
    X(MemAllocAsync, , CUdeviceptr *, size_t, CUstream)                                      \
    X(MemFreeAsync, , CUdeviceptr, CUstream)                                                 \
    X(MemHostAlloc, , void **, size_t, unsigned flags)                                       \
    X(MemHostGetDevicePointer, _v2, CUdeviceptr *, void *, unsigned flags)                   \
    X(MemFreeHost, , void *)                                                                 \
    X(MemcpyAsync, , CUdeviceptr target, CUdeviceptr source, size_t, CUstream)               \
    X(MemsetD32Async, , CUdeviceptr, unsigned value, size_t words, CUstream)                 \
    X(ModuleLoadData, , CUmodule *, const void *text)                                        \
    X(ModuleGetFunction, , CUfunction *, CUmodule, const char *name)                         \
    X(ModuleUnload, , CUmodule)                                                              \
    X(LaunchKernel, , CUfunction, unsigned grid_x, unsigned grid_y, unsigned grid_z,         \
      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream, \
      void **parameters, void **extra)

#define CUDA_FUNCTION_FIELD(name, version, ...) CUresult (*(name))(__VA_ARGS__);
typedef struct {
    FOR_EACH_CUDA_FUNCTION(CUDA_FUNCTION_FIELD)
} CudaFunctions;
