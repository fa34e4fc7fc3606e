/* A block's storage, and the loops that run it. */
#include <stdlib.h>

#include "runtime/fault.h"
#include "runtime/simt/interpreter.h"

static Interpreter *interpreter_of(SimtBlock *block)
{
    return (Interpreter *)block;
}

SimtBlock *simt_block_create(const SimtCode *code, const Memories *memories, Error *error)
{
    Interpreter *in = calloc(1, sizeof *in);
    if (!in || !(in->scratch = memory_reserve(sizeof(Scratch))) ||
        !(in->plans.storage = memory_reserve(PLAN_STORAGE_BYTES))) {
        simt_block_destroy((SimtBlock *)in);
        error_no_memory(error);
        return NULL;
    }
    SimtBlock *block = &in->block;
    block->code = code;
    in->gang.uniform_words = SIMT_GRID_RANK + code->register_count;
    block->id = in->gang.uniforms = in->scratch->uniforms;
    block->registers = block->id + SIMT_GRID_RANK;
    block->width = (int)code->program->target.cores.warp;
    for (Space space = SPACE_DRAM; space < SPACE_SCRATCHPAD; space++) {
        block->memory[space] = memories ? memories->bytes[space] : NULL;
        block->memory_bytes[space] = memory_size(code->program, space);
    }
    return block;
}

void simt_block_destroy(SimtBlock *block)
{
    Interpreter *in = interpreter_of(block);
    if (!in)
        return;
    memory_release(in->storage.bytes, in->storage.size_bytes);
    for (int side = 0; side < 2; side++)
        memory_release(in->decoded[side].bytes, in->decoded[side].size_bytes);
    memory_release(in->plans.storage, PLAN_STORAGE_BYTES);
    memory_release(in->scratch, sizeof(Scratch));
    free(in);
}

/* Grows at least twofold, since a new mapping must be faulted in again. */
bool mapping_reserve(Mapping *mapping, int64_t size_bytes, Error *error)
{
    if (size_bytes <= mapping->size_bytes)
        return true;
    memory_release(mapping->bytes, mapping->size_bytes);
    mapping->size_bytes = max_i64(size_bytes, 2 * mapping->size_bytes);
    if ((mapping->bytes = memory_reserve(mapping->size_bytes)))
        return true;
    mapping->size_bytes = 0;
    return error_no_memory(error);
}

/* The storage holds the masks, the registers and shared memory. Products and loads read whole
 * vectors, so there is room after that. */
static bool lay_out_storage(Interpreter *in, BlockNeeds needs, int size, Error *error)
{
    enum { MASK_SETS = ISA_PREDICATE_COUNT + 3 + 2 * (SIMT_MAX_NESTING + 1) };
    SimtBlock *block = &in->block;
    Gang *gang = &in->gang;
    int warps = block->predicate_step = size * gang->warps;
    bool has_memory = block->memory[SPACE_DRAM] != NULL;
    int64_t lanes_at = round_up(MASK_SETS * warps * (int64_t)sizeof(LaneMask), CACHE_LINE);
    int64_t shared_at = round_up(lanes_at + warps * block->warp_words * 4, CACHE_LINE);
    gang->shared_step = round_up(needs.shared_bytes, CACHE_LINE);
    int64_t rest = has_memory ? size * gang->shared_step + PATTERN_SLACK_BYTES : CACHE_LINE;
    if (!mapping_reserve(&in->storage, shared_at + rest, error))
        return false;
    gang->predicates = (LaneMask *)in->storage.bytes;
    gang->active = gang->predicates + ISA_PREDICATE_COUNT * warps;
    in->existing = gang->active + warps;
    in->guarded = in->existing + warps;
    in->saved = in->guarded + warps;
    gang->lanes = (uint32_t *)in->storage.bytes + lanes_at / 4 + SPARE_COUNT * block->width;
    gang->shared = has_memory ? in->storage.bytes + shared_at : NULL;
    block->memory_bytes[SPACE_SCRATCHPAD] = needs.shared_bytes;
    return true;
}

static void number_lanes(Interpreter *in, int warp, int threads)
{
    const SimtBlock *block = &in->block;
    in->existing[warp] = low_bits(threads);
    for (int lane = 0; lane < block->width; lane++) {
        simt_block_row(block, warp, SPARE_ZEROS)[lane] = 0;
        simt_block_row(block, warp, SPARE_WARP_ID)[lane] = (uint32_t)warp;
        simt_block_row(block, warp, SPARE_LANE_ID)[lane] = (uint32_t)lane;
        simt_block_row(block, warp, SPARE_THREAD_ID)[lane] = (uint32_t)(warp * block->width + lane);
    }
}

bool simt_block_bind(SimtBlock *block, const SimtLaunch *launch, Host *host, Error *error)
{
    return simt_gang_bind(block, launch, 1, host, error);
}

bool simt_gang_bind(SimtBlock *block, const SimtLaunch *launch, int size, Host *host, Error *error)
{
    Interpreter *in = interpreter_of(block);
    int width = block->width;
    block->launch = launch;
    block->steps_left = launch->steps_left;
    in->gang.warps = (int)ceil_div(launch->needs.threads, width);
    block->warp_words = (launch->needs.registers + SPARE_COUNT) * width;
    if (!lay_out_storage(in, launch->needs, size, error))
        return false;
    in->warps = (Warps){.warp_words = block->warp_words, .width = width, low_bits(width)};
    for (int member = size - 1; member >= 0; member--) {
        gang_point_at(in, member, 1);
        for (int warp = 0; warp < block->warps; warp++)
            number_lanes(in, warp, (int)min_i64(width, launch->needs.threads - warp * width));
    }
    in->host = host;
    in->tile_kernels = host_kernels_within(host, MAX_LANES);
    in->kernels = host_kernels_within(host, width)->warps;
    in->loans.kernels = in->tile_kernels->warps;
    plans_clear(&in->plans);
    return true;
}

void simt_block_start(SimtBlock *block, int64_t number)
{
    Interpreter *in = interpreter_of(block);
    const SimtLaunch *launch = block->launch;
    block->number = number;
    simt_find_block_id(launch, number, block->id);
    block->next = launch->instruction + 1;
    block->has_ended = in->is_idle = false;
    block->is_converged = true;
    memcpy(block->registers, launch->registers,
           (size_t)block->code->register_count * sizeof *block->registers);
    for (int warp = 0; warp < block->warps; warp++)
        block->active[warp] = in->existing[warp];
    in->copies.count = in->loans.count = 0;
    in->copies.are_deferred = false;
}

static bool refuse_steps(const SimtBlock *block, Error *error)
{
    RunLimits limits = block->launch->limits;
    return monitor_check(limits.monitor, error) &&
           block_fault(block, -1, error, FAULT_STEP_LIMIT, limits.max_steps);
}

static inline bool may_step(SimtBlock *block)
{
    return --block->steps_left >= 0 && !monitor_is_cancelled(block->launch->limits.monitor);
}

bool simt_block_afford(const SimtBlock *block, double points, Error *error)
{
    return steps_for_points(points) <= block->steps_left || refuse_steps(block, error);
}

bool simt_block_charge(SimtBlock *block, double points, Error *error)
{
    return !block->launch->limits.max_steps ||
           (block->steps_left -= steps_for_points(points)) >= 0 || refuse_steps(block, error);
}

static inline bool step(Interpreter *in, const Routine *routines, Error *error)
{
    SimtBlock *block = &in->block;
    const Routine *routine = &routines[block->next];
    if (!may_step(block))
        return refuse_steps(block, error);
    in->following = block->next + 1;
    if (!routine->run(in, routine, error))
        return false;
    block->next = in->following;
    return true;
}

bool simt_block_step(SimtBlock *block, Error *error)
{
    return step(interpreter_of(block), block->code->routines, error);
}

bool simt_block_skip(SimtBlock *block, Error *error)
{
    if (!may_step(block))
        return refuse_steps(block, error);
    const SimtOp *ops = block->code->ops;
    if (ops[block->next].instruction->opcode->nesting == NESTING_OPENS)
        while (ops[block->next].opcode != SIMT_END)
            block->next = ops[block->next].partner;
    block->next++;
    return true;
}

bool simt_block_run(SimtBlock *block, Error *error)
{
    Interpreter *in = interpreter_of(block);
    const Routine *routines = block->code->routines;
    in->copies.are_deferred = true;
    while (!block->has_ended) {
        int next = block->next, stretch = routines[next].stretch;
        if (stretch <= block->steps_left) {
            block->steps_left -= stretch;
            for (int end = next + stretch; next < end; block->next = ++next)
                if (!routines[next].run(in, &routines[next], error))
                    return false;
        }
        if (!step(in, routines, error))
            return false;
    }
    return true;
}
