// The kit's device.h for kernels that were built with cuda.h. Each thread of a block is a fibre,
// which runs until it must wait for others. Memory starts as NaNs.
#include <stdlib.h>
#include <ucontext.h>

#include <algorithm>
#include <vector>

#include "cuda.h"
extern "C" {
#include "device.h"
}

enum { WARP = 32, STACK_BYTES = 1 << 17, MOST_THREADS = 1024, MOST_ARGUMENTS = 16 };

struct Device {
    const DeviceProgram *program;
    std::vector<uint4> memories[DEVICE_SPACES];
};

// Threads that wait for each other. What they share in one round is left alone during the next.
struct Group {
    int alive, arrived, round;
    bool any[2];
    Offer offers[2][WARP];
};

struct Copy {
    int to, bytes, group;
    const unsigned char *from;
};

struct Fibre {
    ucontext_t context;
    Group *awaited;
    int round, groups;
    bool has_ended;
    std::vector<Copy> copies;
};

uint4 threadIdx, blockIdx;
unsigned char *shared;

static const DeviceKernel *kernel;
static int64_t arguments[DEVICE_SPACES + MOST_ARGUMENTS];
static ucontext_t scheduler;
static Fibre fibres[MOST_THREADS];
static Group block, warps[MOST_THREADS / WARP];
alignas(16) static char stacks[MOST_THREADS][STACK_BYTES];

static void require(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "%s: %s\n", kernel->function_name, what);
        abort();
    }
}

static void release_if_whole(Group *group)
{
    if (group->arrived && group->arrived == group->alive) {
        group->arrived = 0;
        group->any[++group->round % 2] = false;
    }
}

static void meet(Group *group)
{
    Fibre *self = &fibres[threadIdx.x];
    self->awaited = group;
    self->round = group->round;
    group->arrived++;
    release_if_whole(group);
    if (self->round == group->round)
        swapcontext(&self->context, &scheduler);
}

const Offer *meet_warp(Offer offer)
{
    Group *warp = &warps[threadIdx.x / WARP];
    Offer *offers = warp->offers[warp->round % 2];
    offers[threadIdx.x % WARP] = offer;
    meet(warp);
    return offers;
}

bool __syncthreads_or(bool holds)
{
    bool *any = &block.any[block.round % 2];
    *any |= holds;
    meet(&block);
    return *any;
}

void check_shared(int at, int bytes)
{
    require(at >= 0 && at + bytes <= kernel->shared_bytes, "an access outside shared memory");
    require(at % bytes == 0, "a misaligned access to shared memory");
}

void start_copy(int to, const unsigned char *from, int bytes)
{
    Fibre *self = &fibres[threadIdx.x];
    check_shared(to, bytes);
    require((uintptr_t)from % bytes == 0, "a copy from a misaligned address");
    self->copies.push_back({to, bytes, self->groups, from});
}

void copy_commit()
{
    fibres[threadIdx.x].groups++;
}

void finish_copies(int groups_left)
{
    Fibre *self = &fibres[threadIdx.x];
    auto copy = self->copies.begin();
    for (; copy != self->copies.end() && copy->group < self->groups - groups_left; ++copy)
        memcpy(shared + copy->to, copy->from, copy->bytes);
    self->copies.erase(self->copies.begin(), copy);
}

// A function ignores the arguments that it has no parameters for.
static void run_thread()
{
    const int64_t *x = arguments;
    ((void (*)(...))kernel->function)(x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7], x[8], x[9],
                                      x[10], x[11], x[12], x[13], x[14], x[15], x[16], x[17], x[18],
                                      x[19]);
    fibres[threadIdx.x].has_ended = true;
    for (Group *group : {&block, &warps[threadIdx.x / WARP]}) {
        group->alive--;
        release_if_whole(group);
    }
}

static void run_block()
{
    std::vector<uint4> room(kernel->shared_bytes / 16, uint4{~0u, ~0u, ~0u, ~0u});
    shared = (unsigned char *)room.data();
    block = Group{(int)kernel->threads};
    for (int t = 0; t < kernel->threads; t++) {
        Fibre *fibre = &(fibres[t] = Fibre{});
        warps[t / WARP] = Group{t % WARP + 1};
        getcontext(&fibre->context);
        fibre->context.uc_stack = {stacks[t], 0, STACK_BYTES};
        fibre->context.uc_link = &scheduler;
        makecontext(&fibre->context, run_thread, 0);
    }
    for (bool has_moved = true; block.alive;) {
        require(has_moved, "its threads wait for each other");
        has_moved = false;
        for (threadIdx.x = 0; threadIdx.x < kernel->threads; threadIdx.x++) {
            Fibre *fibre = &fibres[threadIdx.x];
            if (fibre->has_ended || (fibre->awaited && fibre->awaited->round == fibre->round))
                continue;
            has_moved = true;
            swapcontext(&scheduler, &fibre->context);
        }
    }
}

Device *device_open(const DeviceProgram *program, int, Message *)
{
    Device *device = new Device{program};
    for (int space = 0; space < DEVICE_SPACES; space++)
        device->memories[space].assign(device_room(program, (DeviceSpace)space) / 16,
                                       {~0u, ~0u, ~0u, ~0u});
    return device;
}

void device_close(Device *device)
{
    delete device;
}

const char *device_name(const Device *)
{
    return "an emulation";
}

double device_seconds(const Device *)
{
    return 0;
}

bool device_write(Device *device, DeviceSpace space, int64_t address, const void *bytes,
                  int64_t size, Message *)
{
    std::copy_n((const char *)bytes, size, (char *)device->memories[space].data() + address);
    return true;
}

bool device_read(Device *device, DeviceSpace space, int64_t address, void *bytes, int64_t size,
                 Message *)
{
    std::copy_n((char *)device->memories[space].data() + address, size, (char *)bytes);
    return true;
}

bool device_launch(Device *device, int index, const int64_t *grid, const int64_t *values,
                   Message *error)
{
    kernel = &device->program->kernels[index];
    int64_t sizes[3];
    if (!device_shape_grid(kernel, grid, sizes, error))
        return false;
    require(sizes[1] <= 65535 && sizes[2] <= 65535, "its grid is too tall");
    require(kernel->argument_count <= MOST_ARGUMENTS, "too many arguments to emulate");
    for (int space = 0; space < DEVICE_SPACES; space++)
        arguments[space] = (int64_t)device->memories[space].data();
    std::copy_n(values, kernel->argument_count, arguments + DEVICE_SPACES);
    for (blockIdx.z = 0; blockIdx.z < sizes[2]; blockIdx.z++)
        for (blockIdx.y = 0; blockIdx.y < sizes[1]; blockIdx.y++)
            for (blockIdx.x = 0; blockIdx.x < sizes[0]; blockIdx.x++)
                run_block();
    return true;
}
