/* A device with a program's kernels and memories. device_cuda.c and device_opencl.c each implement
 * this. Work is done in order, but perhaps only when something waits for it. */
#ifndef KILN_KIT_DEVICE_H
#define KILN_KIT_DEVICE_H

#include <stdbool.h>
#include <stdint.h>

#include "message.h"

/* Every kernel takes the start of each, in this order, and then its own arguments. */
typedef enum { DEVICE_DRAM, DEVICE_WEIGHTS, DEVICE_STATE, DEVICE_FAULT, DEVICE_SPACES } DeviceSpace;

enum { DEVICE_MOST_ARGUMENTS = 320 };

/* What kernels may need, and not every device has. */
enum { DEVICE_DOUBLES = 1, DEVICE_WIDE_ATOMICS = 2 };

typedef struct {
    const char *name, *function_name;
    void (*function)(void); /* only for CUDA */
    int instruction;        /* the index of its launch in the program */
    int64_t threads, shared_bytes;
    int64_t exchange_threads; /* that need room for emulated shuffles */
    int argument_count;
    bool is_flat; /* its blocks are launched as one row */
} DeviceKernel;

typedef struct {
    int kernel_count;
    const DeviceKernel *kernels;
    int64_t bytes[DEVICE_FAULT];
    unsigned features;
    /* Only for OpenCL. A guarded kernel makes no access that is out of bounds or misaligned, and
     * reports a fault in its place. */
    const char *source;
    bool is_guarded;
} DeviceProgram;

/* The contents of DEVICE_FAULT. The first thread that meets a fault fills it in, if `kind` is 0. */
enum { DEVICE_BAD_INDEX = 1, DEVICE_BAD_ADDRESS = 2 };
typedef struct {
    int32_t kind, instruction;
    int64_t index, low, high;
} DeviceFault;

typedef struct Device Device;

/* Takes the device of that number, or for -1 the likeliest. It borrows `program`. */
Device *device_open(const DeviceProgram *program, int number, Message *error);
void device_close(Device *device);
const char *device_name(const Device *device);

/* These wait for the launches before them. */
bool device_write(Device *device, DeviceSpace space, int64_t address, const void *bytes,
                  int64_t size, Message *error);
bool device_read(Device *device, DeviceSpace space, int64_t address, void *bytes, int64_t size,
                 Message *error);

/* `grid` has three sizes, none of them zero. */
bool device_launch(Device *device, int kernel, const int64_t *grid, const int64_t *arguments,
                   Message *error);
/* What all the launches that have been waited for took. */
double device_seconds(const Device *device);

/* No memory is empty, and the widest access at its last aligned address stays within it. */
static inline int64_t device_room(const DeviceProgram *program, DeviceSpace space)
{
    return space == DEVICE_FAULT ? (int64_t)sizeof(DeviceFault) : (program->bytes[space] | 15) + 1;
}

/* The sizes that a grid is launched with. */
static inline bool device_shape_grid(const DeviceKernel *kernel, const int64_t *grid,
                                     int64_t *sizes, Message *error)
{
    double blocks = (double)grid[0] * (double)grid[1] * (double)grid[2];
    if (blocks > INT32_MAX)
        return message_set(error, "%s has %.0f blocks, more than one launch can have",
                           kernel->function_name, blocks);
    for (int d = 0; d < 3; d++)
        sizes[d] = !kernel->is_flat ? grid[d] : d ? 1 : (int64_t)blocks;
    return true;
}

#endif
