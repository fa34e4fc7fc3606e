/* The little of OpenCL 1.2 that is used, loaded as the program runs, so that building needs neither
 * its headers nor its library. The names and numbers are those of the Khronos specification. */
#ifndef KILN_KIT_OPENCL_H
#define KILN_KIT_OPENCL_H

#include <stddef.h>
#include <stdint.h>

#include "message.h"

typedef struct ClObject *ClHandle;

enum {
    CL_DEVICE_TYPE_CPU = 1 << 1,
    CL_DEVICE_TYPE_GPU = 1 << 2,
    CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT = 1 << 7,
    CL_MEM_READ_WRITE = 1,
    CL_MEM_OBJECT_ALLOCATION_FAILURE = -4,
    CL_OUT_OF_RESOURCES = -5,
    CL_OUT_OF_HOST_MEMORY = -6,
    CL_DEVICE_TYPE = 0x1000,
    CL_DEVICE_MAX_COMPUTE_UNITS = 0x1002,
    CL_DEVICE_MAX_WORK_GROUP_SIZE = 0x1004,
    CL_DEVICE_MAX_CLOCK_FREQUENCY = 0x100c,
    CL_DEVICE_MAX_MEM_ALLOC_SIZE = 0x1010,
    CL_DEVICE_SINGLE_FP_CONFIG = 0x101b,
    CL_DEVICE_GLOBAL_MEM_CACHE_SIZE = 0x101e,
    CL_DEVICE_GLOBAL_MEM_SIZE = 0x101f,
    CL_DEVICE_LOCAL_MEM_SIZE = 0x1023,
    CL_DEVICE_ENDIAN_LITTLE = 0x1026,
    CL_DEVICE_COMPILER_AVAILABLE = 0x1028,
    CL_DEVICE_NAME = 0x102b,
    CL_DEVICE_EXTENSIONS = 0x1030,
    CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT = 0x103a,
    CL_PROGRAM_BUILD_LOG = 0x1183,
    CL_DEVICE_WARP_SIZE_NV = 0x4003,
    CL_DEVICE_WAVEFRONT_WIDTH_AMD = 0x4043,
};

// clang-format off
#define OPENCL_FUNCTIONS(X) /* result, name, parameters */ \
    X(int32_t, GetPlatformIDs, (uint32_t, ClHandle *, uint32_t *)) \
    X(int32_t, GetDeviceIDs, (ClHandle, uint64_t, uint32_t, ClHandle *, uint32_t *)) \
    X(int32_t, GetDeviceInfo, (ClHandle, uint32_t, size_t, void *, size_t *)) \
    X(ClHandle, CreateContext, (const intptr_t *, uint32_t, const ClHandle *, void (*)(void), void *, int32_t *)) \
    X(ClHandle, CreateCommandQueue, (ClHandle, ClHandle, uint64_t, int32_t *)) \
    X(ClHandle, CreateBuffer, (ClHandle, uint64_t, size_t, void *, int32_t *)) \
    X(ClHandle, CreateProgramWithSource, (ClHandle, uint32_t, const char *const *, const size_t *, int32_t *)) \
    X(int32_t, BuildProgram, (ClHandle, uint32_t, const ClHandle *, const char *, void (*)(void), void *)) \
    X(int32_t, GetProgramBuildInfo, (ClHandle, ClHandle, uint32_t, size_t, void *, size_t *)) \
    X(ClHandle, CreateKernel, (ClHandle, const char *, int32_t *)) \
    X(int32_t, SetKernelArg, (ClHandle, uint32_t, size_t, const void *)) \
    X(int32_t, EnqueueNDRangeKernel, (ClHandle, ClHandle, uint32_t, const size_t *, const size_t *, const size_t *, uint32_t, const ClHandle *, ClHandle *)) \
    X(int32_t, EnqueueWriteBuffer, (ClHandle, ClHandle, uint32_t, size_t, size_t, const void *, uint32_t, const ClHandle *, ClHandle *)) \
    X(int32_t, EnqueueReadBuffer, (ClHandle, ClHandle, uint32_t, size_t, size_t, void *, uint32_t, const ClHandle *, ClHandle *)) \
    X(int32_t, Finish, (ClHandle)) \
    X(int32_t, ReleaseKernel, (ClHandle)) \
    X(int32_t, ReleaseProgram, (ClHandle)) \
    X(int32_t, ReleaseMemObject, (ClHandle)) \
    X(int32_t, ReleaseCommandQueue, (ClHandle)) \
    X(int32_t, ReleaseContext, (ClHandle))
// clang-format on

typedef struct {
#define AS_MEMBER(result, name, parameters) result(*name) parameters;
    OPENCL_FUNCTIONS(AS_MEMBER)
#undef AS_MEMBER
    ClHandle device;
    char name[128]; /* in printable ASCII */
} OpenCl;

/* Devices are numbered from 0 through all platforms. -1 takes the first GPU, or else the first. The
 * library stays loaded, since drivers leave threads behind. */
bool opencl_find(OpenCl *cl, int number, Message *error);

/* An integer property of the device, or 0 if it has none. */
int64_t opencl_number(const OpenCl *cl, uint32_t property);
bool opencl_has_extension(const OpenCl *cl, const char *name);

/* The local memory in which a block of so many threads emulates its shuffles; see dialect.cl. */
static inline int64_t opencl_exchange_bytes(int64_t threads)
{
    return threads ? 8 * threads + 16 : 0;
}

#endif
