/* OpenCL tells a device's sizes and limits, but no bandwidth and nothing of matrix units. So this
 * starts from the family's reference machine, and sets what the device reports. */
#include "runtime/opencl/detect.h"

#include <inttypes.h>

#include "runtime/kit/opencl.h"
#include "targets/simt_isa.h"

/* Drivers keep a little local memory for themselves. */
enum { SPARE_LOCAL_BYTES = 64, MOST_THREADS = 1024, USUAL_WARP = 32 };

static void set_name(Target *target, const char *device)
{
    size_t length = 0;
    for (; *device && length < TARGET_NAME_BYTES - 1; device++) {
        char c = (char)(*device >= 'A' && *device <= 'Z' ? *device - 'A' + 'a' : *device);
        if (is_digit(c) || (c >= 'a' && c <= 'z'))
            target->name[length++] = c;
        else if (length && target->name[length - 1] != '-')
            target->name[length++] = '-';
    }
    length -= length && target->name[length - 1] == '-';
    if (length)
        target->name[length] = '\0';
}

static int64_t power_of_two_within(int64_t most)
{
    return (int64_t)1 << (63 - __builtin_clzll((uint64_t)max_i64(most, 1)));
}

static void set_blocks(Target *target, const OpenCl *cl)
{
    int64_t threads = min_i64(opencl_number(cl, CL_DEVICE_MAX_WORK_GROUP_SIZE), MOST_THREADS);
    int64_t warp = max_i64(opencl_number(cl, CL_DEVICE_WARP_SIZE_NV),
                           opencl_number(cl, CL_DEVICE_WAVEFRONT_WIDTH_AMD));
    int64_t local = opencl_number(cl, CL_DEVICE_LOCAL_MEM_SIZE);
    warp = power_of_two_within(min_i64(min_i64(warp ? warp : USUAL_WARP, SIMT_MAX_WARP), threads));
    while (threads > warp && 4 * opencl_exchange_bytes(threads) > local)
        threads /= 2;
    target->cores.warp = warp;
    target->cores.threads = threads / warp * warp;
    target->scratchpad.size_bytes =
        floor_div(local - opencl_exchange_bytes(threads) - SPARE_LOCAL_BYTES, 1024) * 1024;
}

bool opencl_detect(Target *target, int number, Text *notes, Error *error)
{
    OpenCl cl;
    Message message;
    if (!opencl_find(&cl, number, &message))
        return error_set(error, ERROR_UNSUPPORTED, "%s", message.text);
    if (!target_load(target, target_family_name(FAMILY_SIMT), NULL, 0, error))
        return false;
    set_name(target, cl.name);
    set_blocks(target, &cl);
    int64_t megahertz = opencl_number(&cl, CL_DEVICE_MAX_CLOCK_FREQUENCY);
    if (megahertz)
        target->clock.frequency_hz = 1e6 * (double)megahertz;
    target->cores.count = opencl_number(&cl, CL_DEVICE_MAX_COMPUTE_UNITS);
    if (opencl_number(&cl, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU)
        target->vector.lanes = max_i64(opencl_number(&cl, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT), 1);
    target->cache.size_bytes = opencl_number(&cl, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE);
    target->dram.size_bytes = opencl_number(&cl, CL_DEVICE_GLOBAL_MEM_SIZE);
    target->matrix.macs = max_i64(target->vector.lanes / target->matrix.count, 1);
    target->matrix.sparse = 1;
    for (int i = 0; i < target->matrix.format_count; i++)
        target->matrix.formats[i].rate = 1;
    text_add(notes,
             "The clock, the cores, the limits of a block and the sizes of the memories are what\n"
             "OpenCL reports, less the room in which shuffles are emulated. Matrix instructions\n"
             "have the rate of the lanes, on which OpenCL runs them. All else is assumed, so\n"
             "cycles and energy on this description predict nothing.\n");
    return target_validate(target, error) || error_prefix(error, "%s cannot be described", cl.name);
}
