/* The stream of launches, which runs as a block without warps. */
#include "runtime/simt/check.h"
#include "runtime/simt/interpreter.h"

typedef struct {
    Interpreter in;
    int64_t id[SIMT_GRID_RANK], registers[ISA_REGISTER_COUNT];
    SimtLaunch launch; /* the next one */
    SimtLaunchFunction *function;
    void *context;
    Decisions *decisions;
    const Memories *memories;
    const Shadow *shadow;
    LinkPort *port;
    Journal *journal;
} Stream;

static bool read_launch(const SimtBlock *block, SimtLaunch *launch, Error *error)
{
    const IsaInstruction *instruction = simt_block_op(block)->instruction;
    Shape grid = {instruction->operands[0].count, {1, 1, 1}};
    operand_read_list(&instruction->operands[0], block->registers, grid.dims);
    if (!shape_is_valid(&grid))
        return block_refuse_shape(block, &grid, error);
    memcpy(launch->grid, grid.dims, sizeof launch->grid);
    launch->blocks = shape_elements(&grid);
    launch->needs = simt_launch_needs(instruction);
    return true;
}

static bool journal(const Stream *stream, int instruction, Error *error)
{
    return simt_journal_step(stream->journal, &stream->in.block, instruction, JOURNAL_NOBODY,
                             error);
}

static bool run_launch(Stream *stream, Error *error)
{
    SimtBlock *block = &stream->in.block;
    SimtLaunch *launch = &stream->launch;
    launch->instruction = block->next;
    launch->is_halt = simt_block_op(block)->opcode == SIMT_HALT;
    launch->is_link = isa_is_link(simt_block_op(block)->opcode);
    launch->blocks = 0;
    if (!(launch->is_halt || launch->is_link || read_launch(block, launch, error)) ||
        !simt_block_skip(block, error) || !journal(stream, launch->instruction, error))
        return false;
    launch->stream_steps = launch->steps_left - block->steps_left;
    launch->steps_left = block->steps_left;
    if (!stream->function(stream->context, launch, error))
        return false;
    block->steps_left = launch->steps_left;
    launch->padding = launch->is_link ? launch->padding : 0;
    launch->peeks = 0;
    return true;
}

static bool add_padding(Stream *stream, Error *error)
{
    SimtBlock *block = &stream->in.block;
    int64_t count =
        operand_value(simt_block_op(block)->instruction->operands[0].value, block->registers);
    if (count < 0 || __builtin_add_overflow(stream->launch.padding, count, &stream->launch.padding))
        return block_fault(block, -1, error, "the count is negative, or overflows 64 bits");
    return simt_block_skip(block, error);
}

static bool peek(Stream *stream, Error *error)
{
    SimtBlock *block = &stream->in.block;
    Peek site = {block->code->program, block->next, block->registers};
    stream->launch.peeks++;
    return decisions_read_dram(stream->decisions, &site, stream->memories, stream->shadow, error) &&
           simt_block_skip(block, error);
}

static bool use_link(Stream *stream, Error *error)
{
    SimtBlock *block = &stream->in.block;
    if (!stream->memories)
        return run_launch(stream, error);
    double points = link_points(simt_block_op(block)->instruction, block->registers);
    return simt_block_charge(block, points, error) &&
           links_call(stream->port, block->code->program,
                      &(LinkCall){block->next, block->registers}, error) &&
           simt_block_skip(block, error);
}

static bool run_between_launches(Stream *stream, Error *error)
{
    SimtBlock *block = &stream->in.block;
    SimtOpcode opcode = simt_block_op(block)->opcode;
    switch (opcode) {
    case SIMT_PADDING: return add_padding(stream, error);
    case SIMT_PEEK: return peek(stream, error);
    default: return isa_is_link(opcode) ? use_link(stream, error) : simt_block_step(block, error);
    }
}

static bool run_stream(Stream *stream, Error *error)
{
    const SimtBlock *block = &stream->in.block;
    for (bool goes_on = true; goes_on;) {
        int instruction = block->next;
        switch (simt_block_op(block)->opcode) {
        case SIMT_HALT: return run_launch(stream, error);
        case SIMT_LAUNCH: goes_on = run_launch(stream, error); break;
        default:
            goes_on = run_between_launches(stream, error) && journal(stream, instruction, error);
        }
    }
    return false;
}

bool simt_walk(const SimtCode *code, const Launch *entry, const Memories *memories,
               const Shadow *shadow, SimtLaunchFunction *function, void *context, Error *error)
{
    Stream stream = {.function = function,
                     .context = context,
                     .decisions = entry->decisions,
                     .memories = memories,
                     .shadow = shadow,
                     .port = entry->port,
                     .journal = entry->journal};
    SimtBlock *block = &stream.in.block;
    block->id = stream.id, block->registers = stream.registers;
    int64_t steps = steps_allowed(entry->limits);
    stream.launch = (SimtLaunch){code, .registers = block->registers, .steps_left = steps,
                                 .limits = entry->limits};
    block->code = code;
    block->launch = &stream.launch;
    block->next = entry->entry->start;
    block->steps_left = steps;
    launch_set_registers(entry, block->registers);
    return run_stream(&stream, error);
}
