/* With labels, a loop tests at its top and jumps back from its end, and the first side of a branch
 * jumps over the second. */
#include "compiler/marks.h"

IsaOperand marks_flag_in_dram(Emitter *e)
{
    TileMark mark = e->kernel->mark;
    return tile_mark_has_flag(mark) ? emitter_ref(e, &(TileRef){REF_TENSOR, mark.flag})
                                    : (IsaOperand){0};
}

IsaValue marks_peek(Emitter *e, int opcode, IsaOperand flag)
{
    IsaValue result = emitter_turn(e->program, e->kernel->depth + 1);
    IsaValue turn = e->kernel->mark.kind == MARK_IF ? emitter_number(-1)
                                                    : emitter_turn(e->program, e->kernel->depth);
    emitter_add(e, opcode,
                (IsaOperand[]){
                    [ISA_PEEK_RESULT] = {result}, [ISA_PEEK_TURN] = {turn}, [ISA_PEEK_FLAG] = flag},
                ISA_PEEK_FLAG + 1);
    return result;
}

static void open_region(Emitter *e, OpenRegion *region, int peek, IsaOperand flag)
{
    TileMark mark = e->kernel->mark;
    IsaValue turn = emitter_turn(e->program, e->kernel->depth), later = emitter_number(0);
    if (mark.kind == MARK_REPEAT)
        EMIT(e, ISA_SET, turn, emitter_number(0));
    *region = (OpenRegion){mark.kind == MARK_REPEAT, e->program->code.count};
    if (region->repeats && mark.limit != IR_NO_LIMIT)
        region->exits[region->exit_count++] =
            EMIT(e, ISA_BRANCH_LT, emitter_number(mark.limit - 1), turn, later);
    if (tile_mark_has_flag(mark)) {
        IsaValue goes_on = marks_peek(e, peek, flag);
        region->exits[region->exit_count++] =
            EMIT(e, ISA_BRANCH_LT, goes_on, emitter_number(1), later);
    } else if (!region->repeats) {
        region->exits[region->exit_count++] = EMIT(e, ISA_BRANCH_LT, emitter_number(mark.limit - 1),
                                                   (IsaValue){ISA_REGISTER_CHIP, true}, later);
    }
}

/* Leaves the region open for the second side, if the mark is an `else`. */
static void close_region(Emitter *e, OpenRegion *region)
{
    IsaValue turn = emitter_turn(e->program, e->kernel->depth);
    if (region->repeats)
        EMIT(e, ISA_ADD, turn, turn, emitter_number(1));
    if (region->repeats || e->kernel->mark.kind == MARK_ELSE)
        EMIT(e, ISA_JUMP, emitter_number(region->top));
    int next = e->program->code.count;
    for (int i = 0; i < region->exit_count && !error_failed(e->error); i++) {
        int branch = region->exits[i];
        emitter_patch(e, branch, e->program->code.items[branch].operand_count - 1, next);
    }
    *region = (OpenRegion){.exit_count = 1, .exits = {next - 1}};
}

bool marks_emit_branches(Emitter *e, Linking *linking, int peek, IsaOperand flag)
{
    OpenRegion *region = &linking->regions[e->kernel->depth];
    if (tile_mark_opens(e->kernel->mark))
        open_region(e, region, peek, flag);
    else
        close_region(e, region);
    return !error_failed(e->error);
}
