/* An OpenCL library with one poor device: no extensions, 16 KiB of local memory and 1 MiB in all.
 * It can do nothing but say so. */
#include <string.h>

#include "runtime/kit/opencl.h"

static int32_t give_one(ClHandle *handles, uint32_t *count)
{
    static char object;
    *handles = (ClHandle)&object;
    *count = 1;
    return 0;
}

#define DECLARE(result, name, parameters) result cl##name parameters;
OPENCL_FUNCTIONS(DECLARE)

int32_t clGetPlatformIDs(uint32_t room, ClHandle *platforms, uint32_t *count)
{
    return room ? give_one(platforms, count) : -1;
}

int32_t clGetDeviceIDs(ClHandle platform, uint64_t type, uint32_t room, ClHandle *devices,
                       uint32_t *count)
{
    return platform && type && room ? give_one(devices, count) : -1;
}

static uint64_t number_of(uint32_t property)
{
    switch (property) {
    case CL_DEVICE_TYPE: return CL_DEVICE_TYPE_GPU;
    case CL_DEVICE_MAX_COMPUTE_UNITS: return 6;
    case CL_DEVICE_MAX_WORK_GROUP_SIZE: return 128;
    case CL_DEVICE_MAX_CLOCK_FREQUENCY: return 700;
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE: return 1 << 19;
    case CL_DEVICE_GLOBAL_MEM_SIZE: return 1 << 20;
    case CL_DEVICE_LOCAL_MEM_SIZE: return 1 << 14;
    case CL_DEVICE_WAVEFRONT_WIDTH_AMD: return 64;
    default: return property == CL_DEVICE_ENDIAN_LITTLE || property == CL_DEVICE_COMPILER_AVAILABLE;
    }
}

int32_t clGetDeviceInfo(ClHandle device, uint32_t property, size_t room, void *value, size_t *size)
{
    static const char name[] = "Poor --> \033<GPU>";
    uint64_t number = number_of(property);
    bool is_name = property == CL_DEVICE_NAME;
    if (size)
        *size = is_name ? sizeof name : sizeof number;
    if (value)
        memcpy(value, is_name ? (const void *)name : &number, room);
    return !device;
}

ClHandle clCreateContext(const intptr_t *properties, uint32_t count, const ClHandle *devices,
                         void (*notify)(void), void *context, int32_t *status)
{
    (void)properties, (void)count, (void)devices, (void)notify, (void)context;
    *status = CL_OUT_OF_HOST_MEMORY;
    return NULL;
}
