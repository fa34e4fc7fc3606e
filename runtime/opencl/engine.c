#include "runtime/opencl/engine.h"

#include <inttypes.h>
#include <stdlib.h>

#include "runtime/fault.h"
#include "runtime/printer/listing.h"
#include "runtime/signature.h"
#include "runtime/simt/block.h"

struct OpenClEngine {
    const Program *program;
    SimtCode *code;
    Listing listing;
    DeviceProgram loaded;
    Device *device;
    const Launch *launch; /* of the current run */
    const Memories *memories;
};

bool opencl_parse_device(const char *word, bool *is_opencl, int *number, Error *error)
{
    static const char prefix[] = "opencl:";
    bool is_numbered = strncmp(word, prefix, strlen(prefix)) == 0;
    const char *digits = is_numbered ? word + strlen(prefix) : "";
    size_t length = strspn(digits, "0123456789");
    *number = length && length <= 6 && !digits[length] ? (int)strtol(digits, NULL, 10) : -1;
    *is_opencl = *number >= 0 || strcmp(word, "opencl") == 0;
    return *is_opencl || strcmp(word, "host") == 0 ||
           error_set(error, ERROR_INPUT,
                     "the device is \"%s\", expected host, opencl or opencl:N%s", word,
                     strcmp(word, "cuda") == 0 ? "; for CUDA there is `kiln export --cuda`" : "");
}

static bool pass_on(const Message *message, ErrorCode code, Error *error)
{
    return error_set(error, code, "%s", message->text);
}

static bool open_device(OpenClEngine *engine, int number, Error *error)
{
    const Program *program = engine->program;
    Listing *listing = &engine->listing;
    Text source = {0};
    listing_print_kernels(&source, listing, 0, listing->kernels.count);
    DeviceKernel *kernels = ARENA_NEW(&listing->arena, DeviceKernel, listing->kernels.count);
    engine->loaded =
        (DeviceProgram){listing->kernels.count,
                        kernels,
                        {program->dram_bytes, program->constants.size_bytes, program->state_bytes},
                        listing->features,
                        text_keep(&source, &listing->arena),
                        .is_guarded = true};
    if (!kernels || !engine->loaded.source)
        return error_no_memory(error);
    for (int i = 0; i < listing->kernels.count; i++)
        kernels[i] = listing->kernels.items[i].device;
    Message message;
    engine->device = device_open(&engine->loaded, number, &message);
    return (engine->device &&
            device_write(engine->device, DEVICE_WEIGHTS, 0, program->constants.bytes,
                         program->constants.size_bytes, &message)) ||
           pass_on(&message, ERROR_UNSUPPORTED, error);
}

OpenClEngine *opencl_engine_create(const Program *program, int number, Error *error)
{
    OpenClEngine *engine = calloc(1, sizeof *engine);
    if (!engine) {
        error_no_memory(error);
        return NULL;
    }
    engine->program = program;
    if (listing_print(&engine->listing, program, DIALECT_OPENCL, error) &&
        (engine->code = simt_code_create(program, error)) && open_device(engine, number, error))
        return engine;
    opencl_engine_destroy(engine);
    return NULL;
}

void opencl_engine_destroy(OpenClEngine *engine)
{
    if (!engine)
        return;
    device_close(engine->device);
    simt_code_destroy(engine->code);
    listing_free(&engine->listing);
    free(engine);
}

const char *opencl_engine_device_name(const OpenClEngine *engine)
{
    return device_name(engine->device);
}

/* Between the same place in the host's memories and the device's. */
static bool move(OpenClEngine *engine, bool is_sent, Space space, int64_t address, int64_t size,
                 Error *error)
{
    DeviceSpace there = space == SPACE_STATE ? DEVICE_STATE : DEVICE_DRAM;
    Message message;
    if (!size)
        return true;
    uint8_t *bytes = engine->memories->bytes[space] + address;
    return (is_sent ? device_write(engine->device, there, address, bytes, size, &message)
                    : device_read(engine->device, there, address, bytes, size, &message)) ||
           pass_on(&message, ERROR_EXECUTION, error);
}

static bool move_tensor(OpenClEngine *engine, bool is_sent, const ProgramTensor *tensor,
                        Error *error)
{
    return tensor->address == PROGRAM_IN_PLACE ||
           move(engine, is_sent, SPACE_DRAM, tensor->address, program_tensor_bytes(tensor), error);
}

static bool move_all(OpenClEngine *engine, bool is_sent, Error *error)
{
    const ProgramEntry *entry = engine->launch->entry;
    const ProgramTensor *ports = is_sent ? entry->inputs.items : entry->outputs.items;
    bool ok = move(engine, is_sent, SPACE_STATE, 0, engine->program->state_bytes, error);
    for (int i = 0; i < (is_sent ? entry->inputs.count : entry->outputs.count) && ok; i++)
        ok = move_tensor(engine, is_sent, &ports[i], error);
    for (int i = 0; i < entry->states.count && ok; i++) {
        const ProgramState *state = &entry->states.items[i];
        ok = move_tensor(engine, is_sent, is_sent ? &state->before : &state->after, error);
    }
    for (int i = 0; i < entry->lengths.count && ok && !is_sent; i++) {
        const Length *length = &entry->lengths.items[i];
        ok = length->kind != LENGTH_FOUND ||
             move(engine, false, SPACE_DRAM, length->address, sizeof(int64_t), error);
    }
    return ok;
}

bool opencl_engine_load(OpenClEngine *engine, const Launch *launch, const Memories *memories,
                        Error *error)
{
    Message message;
    engine->launch = launch;
    engine->memories = memories;
    return (device_write(engine->device, DEVICE_FAULT, 0, &(DeviceFault){0}, sizeof(DeviceFault),
                         &message) ||
            pass_on(&message, ERROR_EXECUTION, error)) &&
           move_all(engine, true, error);
}

/* A program that strays may have overwritten nothing but its own memories, so the record holds. */
static bool check_fault(OpenClEngine *engine, Error *error)
{
    DeviceFault fault;
    Message message;
    if (!device_read(engine->device, DEVICE_FAULT, 0, &fault, sizeof fault, &message))
        return pass_on(&message, ERROR_EXECUTION, error);
    if (fault.kind == DEVICE_BAD_INDEX)
        return fault_at(engine->program, fault.instruction, error,
                        "index %" PRId64 " is outside %" PRId64 "..%" PRId64, fault.index,
                        fault.low, (int64_t)((uint64_t)fault.high - 1));
    return !fault.kind ||
           fault_at(engine->program, fault.instruction, error,
                    "an access is out of bounds or misaligned; a run on the host tells which");
}

static bool fetch_flag(void *context, Space space, int64_t address, Error *error)
{
    return check_fault(context, error) &&
           (space == SPACE_CONSTANT || move(context, false, space, address, 1, error));
}

static int compare_kernels(const void *first, const void *second)
{
    const ListedKernel *a = first, *b = second;
    return a->entry != b->entry ? a->entry - b->entry
                                : a->device.instruction - b->device.instruction;
}

static bool run_launch(void *context, SimtLaunch *launch, Error *error)
{
    OpenClEngine *engine = context;
    const Listing *listing = &engine->listing;
    if (!launch->blocks)
        return true;
    ListedKernel key = {{.instruction = launch->instruction},
                        (int)(engine->launch->entry - engine->program->entries.items)};
    const ListedKernel *kernel = bsearch(
        &key, listing->kernels.items, (size_t)listing->kernels.count, sizeof key, compare_kernels);
    if (!kernel)
        return error_set(error, ERROR_INTERNAL, "the launch at instruction %d was not printed",
                         launch->instruction);
    int64_t arguments[DEVICE_MOST_ARGUMENTS];
    for (int i = 0; i < kernel->device.argument_count; i++)
        arguments[i] = operand_value(kernel->arguments[i], launch->registers);
    Message message;
    return device_launch(engine->device, (int)(kernel - listing->kernels.items), launch->grid,
                         arguments, &message) ||
           pass_on(&message, ERROR_EXECUTION, error);
}

bool opencl_engine_run(OpenClEngine *engine, const Launch *launch, const Memories *memories,
                       Error *error)
{
    Decisions *decisions = launch->decisions;
    decisions->flags.length = 0;
    decisions->fetch = fetch_flag;
    decisions->fetcher = engine;
    bool ok = simt_walk(engine->code, launch, memories, NULL, run_launch, engine, error);
    decisions->fetch = NULL;
    return ok && check_fault(engine, error) && move_all(engine, false, error);
}
