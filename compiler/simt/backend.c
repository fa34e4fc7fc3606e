/* The SIMT backend. A kernel is one launch, whose blocks are the turns of its outer loops. Buffers
 * share registers as passes/simt/registers.h says, and each statement borrows a few more. */
#include "compiler/backend.h"

#include "compiler/marks.h"
#include "compiler/simt/lowering.h"
#include "passes/simt/registers.h"
#include <stdlib.h>

enum { LAUNCH_REGISTERS = 2, LAUNCH_SHARED_BYTES = 3 };

static const IntegerOpcodes integers = {SIMT_U_ADD, SIMT_U_SUB, SIMT_U_MIN, SIMT_U_MUL_ADD};

/* Wide types go first, so that none needs a gap to start at an even register. */
static void place_buffers(Lowering *l)
{
    const TileKernel *kernel = l->e.kernel;
    RegisterLife *lives = calloc((size_t)kernel->buffers.count + 1, sizeof *lives);
    if (!lives) {
        error_no_memory(l->e.error);
        return;
    }
    simt_share_registers(lives, kernel);
    for (int words = 2; words > 0; words--) {
        for (int i = 0; i < kernel->buffers.count; i++) {
            if (lives[i].home == i && lives[i].words == words)
                l->buffers[i].registers =
                    simt_allocate(l, kernel->buffers.items[i].dtype,
                                  spread_values(l->spread, lives[i].dims, l->warp));
        }
    }
    for (int i = 0; i < kernel->buffers.count; i++) {
        if (lives[i].home < 0)
            continue;
        l->buffers[i].registers.lanes = l->buffers[lives[i].home].registers.lanes;
        l->buffers[i].registers.dtype = kernel->buffers.items[i].dtype;
    }
    free(lives);
    l->shared_bytes = tile_kernel_bytes(kernel, TILE_SCRATCHPAD);
}

/* The count is known only once the launch is written, but stands before it. */
static void declare_padding(Lowering *l, int launch)
{
    Program *program = l->e.program;
    int first = program->code.count;
    l->e.depth = l->e.hoisted_count = 0;
    EMIT(&l->e, SIMT_PADDING, simt_sum_padding(l));
    int count = error_failed(l->e.error) ? 0 : program->code.count - first;
    IsaInstruction *code = program->code.items;
    for (int i = 0; i < count; i++) {
        IsaInstruction moved = code[first + i];
        memmove(&code[launch + i + 1], &code[launch + i], (size_t)(first - launch) * sizeof *code);
        code[launch + i] = moved;
    }
    ProgramWatch *watches = program->watches.items;
    for (int i = program->watches.count - 1; i >= 0 && watches[i].start >= launch; i--)
        watches[i].start += count, watches[i].end += count;
}

static void lower_launch(Lowering *l)
{
    int launch = simt_open_grid(l);
    place_buffers(l);
    (l->spread->kind == SPREAD_LANES ? simt_start_lanes : simt_start_fragments)(l);
    simt_lower_statements(l, l->grid_depth, l->e.kernel->statements.count - l->grid_depth);
    simt_emit_plain(l, SIMT_END);
    emitter_patch(&l->e, launch, LAUNCH_REGISTERS, l->lane_register_count);
    emitter_patch(&l->e, launch, LAUNCH_SHARED_BYTES, l->shared_bytes);
    if (l->padding > 0 || l->varying_padding.count)
        declare_padding(l, launch);
}

static bool emit_kernel(const Linking *linking, const TileKernel *kernel, bool is_last,
                        ProgramTasks *tasks, Error *error)
{
    (void)tasks; /* blocks are independent as they are */
    Lowering l = {.spread = &kernel->spread,
                  .warp = linking->program->target.cores.warp,
                  .buffers = calloc((size_t)kernel->buffers.count + 1, sizeof(BufferState))};
    if (!l.buffers)
        return error_no_memory(error);
    if (emitter_start(&l.e, linking->program, &integers, linking->tiles, kernel, error) &&
        kernel->statements.count)
        lower_launch(&l);
    if (is_last)
        simt_emit_plain(&l, SIMT_HALT);
    free(l.buffers);
    return !error_failed(error);
}

/* Regions stay regions, in the stream. */
static bool emit_mark(Linking *linking, const TileKernel *kernel, Error *error)
{
    Emitter e;
    if (!emitter_start(&e, linking->program, &integers, linking->tiles, kernel, error))
        return false;
    TileMark mark = kernel->mark;
    if (mark.kind == MARK_REPEAT)
        EMIT(&e, SIMT_FOR, emitter_turn(e.program, kernel->depth), emitter_number(0),
             emitter_number(mark.limit == IR_NO_LIMIT ? INT64_MAX : mark.limit), emitter_number(1));
    if (tile_mark_has_flag(mark)) {
        IsaValue flag = marks_peek(&e, SIMT_PEEK, marks_flag_in_dram(&e));
        if (mark.kind == MARK_IF)
            EMIT(&e, SIMT_IF_LT, emitter_number(0), flag);
        else
            EMIT(&e, SIMT_WHILE, flag);
    } else if (mark.kind == MARK_IF) {
        EMIT(&e, SIMT_IF_LT, (IsaValue){ISA_REGISTER_CHIP, true}, emitter_number(mark.limit));
    } else if (mark.kind != MARK_REPEAT) {
        emitter_add(&e, mark.kind == MARK_ELSE ? SIMT_ELSE : SIMT_END, NULL, 0);
    }
    return !error_failed(error);
}

static bool add_notes(const Linking *linking, Error *error)
{
    return !linking->program->target.matrix.count ||
           backend_note_missing_formats(linking->program, linking->tiles, "the lanes", error);
}

const Backend simt_backend = {emit_kernel, emit_mark, add_notes};
