/* device.h on OpenCL 1.2. */
#include "device.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "opencl.h"

struct Device {
    OpenCl cl;
    const DeviceProgram *program;
    ClHandle context, queue, code, memories[DEVICE_SPACES];
    bool is_busy;
    double started, seconds;
    ClHandle kernels[];
};

static double mebibytes(int64_t bytes)
{
    return (double)bytes / (1 << 20);
}

static bool succeeded(const Device *device, int32_t status, const char *what, Message *error)
{
    bool lacks_room = status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_RESOURCES ||
                      status == CL_OUT_OF_HOST_MEMORY;
    return status == 0 ||
           message_set(error, "%s failed on %s%s (OpenCL error %d)", what, device->cl.name,
                       lacks_room ? ", which has too little memory or other resources" : "",
                       status);
}

static bool check_features(const OpenCl *cl, unsigned features, Message *error)
{
    const char *missing = NULL;
    if (!opencl_number(cl, CL_DEVICE_COMPILER_AVAILABLE))
        missing = "a compiler";
    else if (!opencl_number(cl, CL_DEVICE_ENDIAN_LITTLE))
        missing = "little-endian memory";
    else if (features & DEVICE_DOUBLES && !opencl_has_extension(cl, "cl_khr_fp64"))
        missing = "f64 (cl_khr_fp64)";
    else if (features & DEVICE_WIDE_ATOMICS &&
             !(opencl_has_extension(cl, "cl_khr_int64_base_atomics") &&
               opencl_has_extension(cl, "cl_khr_int64_extended_atomics")))
        missing = "atomics of 64 bits (cl_khr_int64_extended_atomics)";
    return !missing ||
           message_set(error, "the program needs %s, which %s lacks", missing, cl->name);
}

static bool check_memory(const OpenCl *cl, const DeviceProgram *program, Message *error)
{
    int64_t total = 0, largest = 0, all = opencl_number(cl, CL_DEVICE_GLOBAL_MEM_SIZE);
    int64_t at_once = opencl_number(cl, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    for (int space = 0; space < DEVICE_FAULT; space++) {
        int64_t room = device_room(program, (DeviceSpace)space);
        total += room;
        largest = room > largest ? room : largest;
    }
    return (total <= all && largest <= at_once) ||
           message_set(error,
                       "%s has too little memory: the program needs %.1f MiB, with %.1f in one "
                       "buffer, but there are %.1f and at most %.1f in one",
                       cl->name, mebibytes(total), mebibytes(largest), mebibytes(all),
                       mebibytes(at_once));
}

static bool check_block(const OpenCl *cl, const DeviceKernel *kernel, Message *error)
{
    static const char fix[] = "compile the model for the description that `kiln targets --detect` "
                              "prints";
    int64_t threads = opencl_number(cl, CL_DEVICE_MAX_WORK_GROUP_SIZE);
    int64_t local = opencl_number(cl, CL_DEVICE_LOCAL_MEM_SIZE);
    int64_t needed = kernel->shared_bytes + opencl_exchange_bytes(kernel->exchange_threads);
    if (kernel->threads > threads)
        return message_set(error,
                           "%s needs %" PRId64 " threads in a block, but %s allows %" PRId64 "; %s",
                           kernel->function_name, kernel->threads, cl->name, threads, fix);
    return needed <= local ||
           message_set(error,
                       "%s needs %" PRId64 " bytes of local memory, but %s has %" PRId64 "; %s",
                       kernel->function_name, needed, cl->name, local, fix);
}

static bool refuse_source(const Device *device, Message *error)
{
    const OpenCl *cl = &device->cl;
    size_t size = 0;
    cl->GetProgramBuildInfo(device->code, cl->device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = calloc(size + 1, 1);
    if (log)
        cl->GetProgramBuildInfo(device->code, cl->device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    message_set(error, "%s could not compile the kernels:\n%s", cl->name, log ? log : "");
    free(log);
    return false;
}

/* A CPU keeps a thread's registers in memory anyway, and compiles rolled loops far sooner. */
static bool build(Device *device, Message *error)
{
    const OpenCl *cl = &device->cl;
    const DeviceProgram *program = device->program;
    bool divides =
        opencl_number(cl, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    char options[256];
    int length = snprintf(
        options, sizeof options, "-w%s%s", divides ? " -cl-fp32-correctly-rounded-divide-sqrt" : "",
        opencl_number(cl, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU ? " -DKEEP_ROLLED" : "");
    if (program->is_guarded)
        snprintf(options + length, sizeof options - (size_t)length,
                 " -DGUARDED -Ddram_bytes=%" PRId64 " -Dweights_bytes=%" PRId64
                 " -Dstate_bytes=%" PRId64,
                 program->bytes[DEVICE_DRAM], program->bytes[DEVICE_WEIGHTS],
                 program->bytes[DEVICE_STATE]);
    int32_t status;
    device->code = cl->CreateProgramWithSource(device->context, 1, &program->source, NULL, &status);
    return succeeded(device, status, "reading the kernels", error) &&
           (cl->BuildProgram(device->code, 1, &cl->device, options, NULL, NULL) == 0 ||
            refuse_source(device, error));
}

static bool create_kernels(Device *device, Message *error)
{
    int32_t status = 0;
    for (int i = 0; i < device->program->kernel_count && !status; i++) {
        device->kernels[i] = device->cl.CreateKernel(
            device->code, device->program->kernels[i].function_name, &status);
        for (uint32_t space = 0; space < DEVICE_SPACES && !status; space++)
            status = device->cl.SetKernelArg(device->kernels[i], space, sizeof(ClHandle),
                                             (const void *)&device->memories[space]);
    }
    return succeeded(device, status, "loading the kernels", error);
}

static bool start(Device *device, int number, Message *error)
{
    OpenCl *cl = &device->cl;
    const DeviceProgram *program = device->program;
    bool ok = opencl_find(cl, number, error) && check_features(cl, program->features, error) &&
              check_memory(cl, program, error);
    for (int i = 0; i < program->kernel_count && ok; i++)
        ok = check_block(cl, &program->kernels[i], error);
    if (!ok)
        return false;
    int32_t status;
    device->context = cl->CreateContext(NULL, 1, &cl->device, NULL, NULL, &status);
    if (!status)
        device->queue = cl->CreateCommandQueue(device->context, cl->device, 0, &status);
    for (int space = 0; space < DEVICE_SPACES && !status; space++)
        device->memories[space] =
            cl->CreateBuffer(device->context, CL_MEM_READ_WRITE,
                             (size_t)device_room(program, (DeviceSpace)space), NULL, &status);
    return succeeded(device, status, "reserving memory", error) &&
           (!program->kernel_count || (build(device, error) && create_kernels(device, error)));
}

Device *device_open(const DeviceProgram *program, int number, Message *error)
{
    Device *device = calloc(1, sizeof *device + (size_t)program->kernel_count * sizeof(ClHandle));
    if (!device) {
        message_set(error, "out of memory");
        return NULL;
    }
    device->program = program;
    if (start(device, number, error))
        return device;
    device_close(device);
    return NULL;
}

static void release(int32_t (*function)(ClHandle), ClHandle object)
{
    if (object)
        function(object);
}

void device_close(Device *device)
{
    if (!device)
        return;
    const OpenCl *cl = &device->cl;
    release(cl->Finish, device->queue);
    for (int i = 0; i < device->program->kernel_count; i++)
        release(cl->ReleaseKernel, device->kernels[i]);
    release(cl->ReleaseProgram, device->code);
    for (int space = 0; space < DEVICE_SPACES; space++)
        release(cl->ReleaseMemObject, device->memories[space]);
    release(cl->ReleaseCommandQueue, device->queue);
    release(cl->ReleaseContext, device->context);
    free(device);
}

const char *device_name(const Device *device)
{
    return device->cl.name;
}

double device_seconds(const Device *device)
{
    return device->seconds;
}

static double now(void)
{
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static bool wait_for_launches(Device *device, Message *error)
{
    if (!device->is_busy)
        return true;
    device->is_busy = false;
    int32_t status = device->cl.Finish(device->queue);
    device->seconds += now() - device->started;
    return succeeded(device, status, "a kernel", error);
}

bool device_write(Device *device, DeviceSpace space, int64_t address, const void *bytes,
                  int64_t size, Message *error)
{
    return wait_for_launches(device, error) &&
           (!size || succeeded(device,
                               device->cl.EnqueueWriteBuffer(device->queue, device->memories[space],
                                                             true, (size_t)address, (size_t)size,
                                                             bytes, 0, NULL, NULL),
                               "writing memory", error));
}

bool device_read(Device *device, DeviceSpace space, int64_t address, void *bytes, int64_t size,
                 Message *error)
{
    return wait_for_launches(device, error) &&
           (!size || succeeded(device,
                               device->cl.EnqueueReadBuffer(device->queue, device->memories[space],
                                                            true, (size_t)address, (size_t)size,
                                                            bytes, 0, NULL, NULL),
                               "reading memory", error));
}

bool device_launch(Device *device, int kernel, const int64_t *grid, const int64_t *arguments,
                   Message *error)
{
    const DeviceKernel *needs = &device->program->kernels[kernel];
    int64_t sizes[3] = {0};
    if (!device_shape_grid(needs, grid, sizes, error))
        return false;
    size_t block[3] = {(size_t)needs->threads, 1, 1};
    size_t all[3] = {(size_t)sizes[0] * block[0], (size_t)sizes[1], (size_t)sizes[2]};
    int32_t status = 0;
    for (int i = 0; i < needs->argument_count && !status; i++)
        status = device->cl.SetKernelArg(device->kernels[kernel], (uint32_t)(DEVICE_SPACES + i),
                                         sizeof *arguments, &arguments[i]);
    device->started = device->is_busy ? device->started : now();
    device->is_busy = true;
    if (!status)
        status = device->cl.EnqueueNDRangeKernel(device->queue, device->kernels[kernel], 3, NULL,
                                                 all, block, 0, NULL, NULL);
    return succeeded(device, status, needs->function_name, error);
}
