/* device.h on the CUDA runtime.
 *
 * Launches are noted until something waits for them, and then run as one graph. A graph is kept
 * with its notes, so the same launches replay it, and the same kernels with other sizes update it.
 */
#include "device.h"

#include <cuda_runtime_api.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { KEPT_GRAPHS = 8, MOST_NOTES = 1 << 15, LEAST_CAPABILITY = 8 };
/* A launch's notes are its kernel, its grid, and its arguments. */
enum { NOTE_GRID = 1, NOTE_ARGUMENTS = 4 };

typedef struct {
    int count;
    int64_t items[MOST_NOTES];
} Notes;

typedef struct {
    cudaGraphExec_t graph;
    Notes notes;
} KeptGraph;

struct Device {
    const DeviceProgram *program;
    int number;
    struct cudaDeviceProp properties;
    void *memories[DEVICE_SPACES];
    cudaStream_t stream;
    cudaEvent_t start, end;
    bool overlaps; /* a kernel may start while the last one ends; see START in dialect.cuh */
    double seconds;
    Notes pending;
    KeptGraph kept[KEPT_GRAPHS];
    int oldest;
};

static bool succeeded(cudaError_t status, const char *what, Message *error)
{
    return status == cudaSuccess ||
           message_set(error, "%s failed: %s", what, cudaGetErrorString(status));
}

static const void *function_of(const DeviceKernel *kernel)
{
    const void *address;
    memcpy(&address, &kernel->function, sizeof address);
    return address;
}

static bool find_gpu(Device *device, Message *error)
{
    int count = 0;
    cudaError_t status = cudaGetDeviceCount(&count);
    if (status != cudaSuccess || !count)
        return message_set(error, "no CUDA device was found: %s", cudaGetErrorString(status));
    if (device->number >= count)
        return message_set(error, "there is no CUDA device %d; the last is %d", device->number,
                           count - 1);
    if (!succeeded(cudaSetDevice(device->number), "choosing the device", error) ||
        !succeeded(cudaGetDeviceProperties(&device->properties, device->number),
                   "asking the device", error))
        return false;
    return device->properties.major >= LEAST_CAPABILITY ||
           message_set(error, "%s has compute capability %d.%d, but the kernels need %d.0",
                       device_name(device), device->properties.major, device->properties.minor,
                       LEAST_CAPABILITY);
}

static bool load_kernel(Device *device, const DeviceKernel *kernel, Message *error)
{
    int64_t room = (int64_t)device->properties.sharedMemPerBlockOptin;
    if (kernel->shared_bytes > room)
        return message_set(
            error,
            "%s needs %" PRId64 " bytes of shared memory, but %s has %" PRId64
            " for a block; compile the model with --set scratchpad.size=%" PRId64 "B",
            kernel->function_name, kernel->shared_bytes, device_name(device), room, room);
    struct cudaFuncAttributes attributes;
    if (!succeeded(cudaFuncGetAttributes(&attributes, function_of(kernel)), "loading the kernels",
                   error))
        return false;
    device->overlaps &= attributes.ptxVersion >= 90;
    return succeeded(cudaFuncSetAttribute(function_of(kernel),
                                          cudaFuncAttributeMaxDynamicSharedMemorySize,
                                          (int)kernel->shared_bytes),
                     "reserving shared memory", error);
}

static bool reserve_memory(Device *device, Message *error)
{
    size_t free_bytes = 0, all = 0, needed = 0;
    cudaError_t status = cudaMemGetInfo(&free_bytes, &all);
    for (int space = 0; space < DEVICE_SPACES; space++) {
        size_t room = (size_t)device_room(device->program, (DeviceSpace)space);
        needed += room;
        status = status ? status : cudaMalloc(&device->memories[space], room);
    }
    if (status == cudaErrorMemoryAllocation)
        return message_set(
            error, "%s has too little memory: the program needs %.1f MiB, and %.1f are free",
            device_name(device), (double)needed / (1 << 20), (double)free_bytes / (1 << 20));
    return succeeded(status, "reserving memory", error);
}

Device *device_open(const DeviceProgram *program, int number, Message *error)
{
    Device *device = calloc(1, sizeof *device);
    if (!device) {
        message_set(error, "out of memory");
        return NULL;
    }
    device->program = program;
    device->number = number < 0 ? 0 : number;
    device->overlaps = true;
    bool ok = find_gpu(device, error);
    for (int i = 0; i < program->kernel_count && ok; i++)
        ok = load_kernel(device, &program->kernels[i], error);
    if (ok && reserve_memory(device, error) &&
        succeeded(cudaStreamCreateWithFlags(&device->stream, cudaStreamNonBlocking),
                  "making a stream", error) &&
        succeeded(cudaEventCreate(&device->start), "making an event", error) &&
        succeeded(cudaEventCreate(&device->end), "making an event", error))
        return device;
    device_close(device);
    return NULL;
}

void device_close(Device *device)
{
    if (!device)
        return;
    for (int i = 0; i < KEPT_GRAPHS && device->kept[i].graph; i++)
        cudaGraphExecDestroy(device->kept[i].graph);
    for (int space = 0; space < DEVICE_SPACES && device->memories[space]; space++)
        cudaFree(device->memories[space]);
    if (device->start)
        cudaEventDestroy(device->start);
    if (device->end)
        cudaEventDestroy(device->end);
    if (device->stream)
        cudaStreamDestroy(device->stream);
    free(device);
}

const char *device_name(const Device *device)
{
    return device->properties.name;
}

double device_seconds(const Device *device)
{
    return device->seconds;
}

static cudaError_t issue(Device *device, int64_t *notes)
{
    const DeviceKernel *kernel = &device->program->kernels[notes[0]];
    const int64_t *grid = notes + NOTE_GRID;
    void *arguments[DEVICE_SPACES + DEVICE_MOST_ARGUMENTS];
    for (int i = 0; i < DEVICE_SPACES + kernel->argument_count; i++)
        arguments[i] = i < DEVICE_SPACES ? (void *)&device->memories[i]
                                         : (void *)&notes[NOTE_ARGUMENTS + i - DEVICE_SPACES];
    cudaLaunchAttribute overlap = {.id = cudaLaunchAttributeProgrammaticStreamSerialization,
                                   .val.programmaticStreamSerializationAllowed = 1};
    cudaLaunchConfig_t launch = {
        .gridDim = {(unsigned)grid[0], (unsigned)grid[1], (unsigned)grid[2]},
        .blockDim = {(unsigned)kernel->threads, 1, 1},
        .dynamicSmemBytes = (size_t)kernel->shared_bytes,
        .stream = device->stream,
        .attrs = &overlap,
        .numAttrs = device->overlaps};
    return cudaLaunchKernelExC(&launch, function_of(kernel), arguments);
}

static cudaError_t capture(Device *device, cudaGraph_t *graph)
{
    Notes *notes = &device->pending;
    cudaError_t status = cudaStreamBeginCapture(device->stream, cudaStreamCaptureModeThreadLocal);
    if (status)
        return status;
    for (int at = 0; at < notes->count && !status;
         at += NOTE_ARGUMENTS + device->program->kernels[notes->items[at]].argument_count)
        status = issue(device, notes->items + at);
    cudaError_t ended = cudaStreamEndCapture(device->stream, graph);
    return status ? status : ended;
}

/* The graph of the same launches, or else one that is likely to have the same kernels, or else the
 * oldest. */
static KeptGraph *find_graph(Device *device, bool *is_same)
{
    const Notes *notes = &device->pending;
    KeptGraph *alike = NULL;
    for (KeptGraph *kept = device->kept; kept < device->kept + KEPT_GRAPHS; kept++) {
        if (kept->notes.count != notes->count || kept->notes.items[0] != notes->items[0])
            continue;
        alike = kept;
        if ((*is_same =
                 !memcmp(kept->notes.items, notes->items, (size_t)notes->count * sizeof(int64_t))))
            break;
    }
    if (alike)
        return alike;
    alike = &device->kept[device->oldest];
    device->oldest = (device->oldest + 1) % KEPT_GRAPHS;
    return alike;
}

static cudaError_t remake(Device *device, KeptGraph *kept)
{
    cudaGraph_t graph = NULL;
    cudaGraphExecUpdateResultInfo outcome;
    cudaError_t status = capture(device, &graph);
    kept->notes.count = 0;
    if (!status && (!kept->graph || cudaGraphExecUpdate(kept->graph, graph, &outcome))) {
        cudaGraphExec_t old = kept->graph, fresh = NULL;
        cudaGetLastError();
        if (!(status = cudaGraphInstantiateWithFlags(&fresh, graph, 0)))
            kept->graph = fresh;
        if (old && !status)
            cudaGraphExecDestroy(old);
    }
    if (graph)
        cudaGraphDestroy(graph);
    if (!status) {
        kept->notes.count = device->pending.count;
        memcpy(kept->notes.items, device->pending.items,
               (size_t)kept->notes.count * sizeof(int64_t));
    }
    return status;
}

static bool run_pending(Device *device, Message *error)
{
    if (!succeeded(cudaSetDevice(device->number), "choosing the device", error))
        return false;
    if (!device->pending.count)
        return true;
    bool is_same = false;
    KeptGraph *kept = find_graph(device, &is_same);
    cudaError_t status = is_same ? cudaSuccess : remake(device, kept);
    float milliseconds = 0;
    device->pending.count = 0;
    status = status ? status : cudaEventRecord(device->start, device->stream);
    status = status ? status : cudaGraphLaunch(kept->graph, device->stream);
    status = status ? status : cudaEventRecord(device->end, device->stream);
    status = status ? status : cudaEventSynchronize(device->end);
    status = status ? status : cudaEventElapsedTime(&milliseconds, device->start, device->end);
    device->seconds += 1e-3 * milliseconds;
    return succeeded(status, "running the kernels", error);
}

static bool copy(Device *device, void *to, const void *from, int64_t size, Message *error)
{
    return run_pending(device, error) &&
           succeeded(cudaMemcpyAsync(to, from, (size_t)size, cudaMemcpyDefault, device->stream),
                     "a copy", error) &&
           succeeded(cudaStreamSynchronize(device->stream), "a copy", error);
}

bool device_write(Device *device, DeviceSpace space, int64_t address, const void *bytes,
                  int64_t size, Message *error)
{
    return copy(device, (char *)device->memories[space] + address, bytes, size, error);
}

bool device_read(Device *device, DeviceSpace space, int64_t address, void *bytes, int64_t size,
                 Message *error)
{
    return copy(device, bytes, (char *)device->memories[space] + address, size, error);
}

bool device_launch(Device *device, int kernel, const int64_t *grid, const int64_t *arguments,
                   Message *error)
{
    const DeviceKernel *needs = &device->program->kernels[kernel];
    int count = NOTE_ARGUMENTS + needs->argument_count;
    if (device->pending.count + count > MOST_NOTES && !run_pending(device, error))
        return false;
    int64_t *notes = device->pending.items + device->pending.count;
    if (!device_shape_grid(needs, grid, notes + NOTE_GRID, error))
        return false;
    notes[0] = kernel;
    memcpy(notes + NOTE_ARGUMENTS, arguments, (size_t)needs->argument_count * sizeof *arguments);
    device->pending.count += count;
    return true;
}
