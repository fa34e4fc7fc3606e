/* Reads an entry's programs, channels and turns from its validated code. */
#include "runtime/wafer/floor_plan.h"

#include "runtime/fault.h"
#include "support/table.h"

/* The index of a channel in the plan, or -1 when memory runs out. */
static int find_channel(FloorPlan *plan, Table *known, int number)
{
    int64_t index = table_get(known, &number, sizeof number);
    if (index != TABLE_MISSING)
        return (int)index;
    bool ok = table_put(known, &plan->arena, &number, sizeof number, plan->channels.count) &&
              ARRAY_PUSH(&plan->arena, &plan->channels, (ChannelEnds){number, NO_RECTANGLE});
    return ok ? plan->channels.count - 1 : -1;
}

static bool add_outlet(FloorPlan *plan, int instruction, int channel, Error *error)
{
    ChannelEnds *ends = &plan->channels.items[channel];
    bool is_kept = plan->program->code.items[instruction].opcode->number == WAFER_SEND_KEPT;
    int count = ends->outlets.count, rectangle = plan->rectangles.count;
    if (count && is_kept != ends->is_kept)
        return fault_at(plan->program, instruction, error,
                        "channel %d has sends that are kept and sends that are not", ends->number);
    ends->is_kept = is_kept;
    bool is_known =
        count && plan->outlets.items[ends->outlets.items[count - 1]].rectangle == rectangle;
    if (!is_known && !(ARRAY_PUSH(&plan->arena, &ends->outlets, plan->outlets.count) &&
                       ARRAY_PUSH(&plan->arena, &plan->outlets, (Outlet){rectangle, channel})))
        return error_no_memory(error);
    plan->ports[instruction] = ends->outlets.items[ends->outlets.count - 1];
    return true;
}

static bool add_port(FloorPlan *plan, Table *known, int instruction, Error *error)
{
    const IsaInstruction *item = &plan->program->code.items[instruction];
    int number = item->opcode->number;
    bool sends = number == WAFER_SEND || number == WAFER_SEND_KEPT;
    bool receives =
        number == WAFER_RECEIVE || number == WAFER_RECEIVE_PADDED || number == WAFER_RELEASE;
    if (!sends && !receives && number != WAFER_PEEK)
        return true;
    int channel = plan->ports[instruction] = find_channel(plan, known, wafer_last_operand(item));
    if (channel < 0)
        return error_no_memory(error);
    if (receives)
        plan->channels.items[channel].receiver = plan->rectangles.count;
    return !sends || add_outlet(plan, instruction, channel, error);
}

/* Marks in `ports` where the control between programs can lead. */
static bool mark_stretches(FloorPlan *plan, Error *error)
{
    const IsaInstruction *code = plan->program->code.items;
    int start = plan->entry->start;
    plan->ports[start] = true;
    for (int at = start, depth = 0; code[at].opcode->number != WAFER_HALT; at++) {
        bool is_control = !depth && !code[at].opcode->nesting;
        depth += isa_depth_change(code[at].opcode);
        if (!is_control)
            continue;
        int target = wafer_branch_target(&code[at]);
        if (target >= 0 && target < start)
            return fault_at(plan->program, at, error, "the target lies before the entry's start");
        if (at + 1 == plan->program->code.count)
            return fault_at(plan->program, at, error, "the entry does not end in `halt`");
        plan->has_control = true;
        plan->ports[at + 1] = plan->ports[target < 0 ? at + 1 : target] = true;
    }
    return true;
}

static bool read_program(FloorPlan *plan, Table *channels, int *at, Error *error)
{
    const IsaCode *code = &plan->program->code;
    if (plan->ports[*at] &&
        !ARRAY_PUSH(&plan->arena, &plan->stretches, (Stretch){plan->rectangles.count}))
        return error_no_memory(error);
    Rectangle rectangle = {wafer_grid(&code->items[*at]), *at,
                           .is_streamed = code->items[*at].opcode->number == WAFER_CORES_STREAMED,
                           .first_outlet = plan->outlets.count,
                           .stretch = plan->stretches.count - 1};
    for (plan->ports[*at] = rectangle.stretch; code->items[*at].opcode->number != WAFER_END;
         ++*at) {
        if (!add_port(plan, channels, *at, error))
            return false;
    }
    rectangle.end = *at;
    rectangle.end_outlet = plan->outlets.count;
    rectangle.code_bytes = wafer_code_bytes(code, rectangle.start, *at + 1);
    rectangle.code_address = plan->program->constants.size_bytes + plan->streamed_code_bytes;
    plan->streamed_code_bytes += rectangle.is_streamed ? rectangle.code_bytes : 0;
    plan->stretches.items[rectangle.stretch].end = plan->rectangles.count + 1;
    return (rectangle.code_bytes >= 0 && ARRAY_PUSH(&plan->arena, &plan->rectangles, rectangle)) ||
           error_no_memory(error);
}

static bool read_programs(FloorPlan *plan, Error *error)
{
    const IsaInstruction *code = plan->program->code.items;
    Table channels = {0};
    plan->ports = ARENA_NEW(&plan->arena, int, plan->program->code.count);
    bool ok = plan->ports ? mark_stretches(plan, error) : error_no_memory(error);
    for (int at = plan->entry->start; ok && code[at].opcode->number != WAFER_HALT; at++)
        ok = code[at].opcode->nesting ? read_program(plan, &channels, &at, error)
                                      : add_port(plan, &channels, at, error);
    return ok;
}

CorePlace floor_plan_extent(const FloorPlan *plan)
{
    CorePlace extent = {0};
    for (int r = 0; r < plan->rectangles.count; r++) {
        const CoreGrid *grid = &plan->rectangles.items[r].grid;
        extent.x = (int)max_i64(extent.x, grid->corner.x + grid->width);
        extent.y = (int)max_i64(extent.y, grid->corner.y + grid_height(grid));
    }
    return extent;
}

/* `users` has 1 + the last rectangle on each core, and `seen` 1 + the last that followed each. */
static bool take_turn(FloorPlan *plan, int index, int *users, int width, int *seen)
{
    Rectangle *rectangles = plan->rectangles.items, *rectangle = &rectangles[index];
    for (int n = grid_core_count(&rectangle->grid) - 1; n >= 0; n--) {
        int *user = &users[core_index(grid_place(&rectangle->grid, n), width)], last = *user - 1;
        plan->used_cores += !*user;
        *user = index + 1;
        if (!seen || last == index || seen[last] == index + 1)
            continue;
        seen[last] = index + 1;
        rectangle->shares_cores = rectangles[last].shares_cores = true;
        if (rectangles[last].stretch == rectangle->stretch &&
            !ARRAY_PUSH(&plan->arena, &rectangle->follows, (Turn){last, last > index}))
            return false;
    }
    return true;
}

/* Goes through the programs for one input, and then notes whom each meets for the next. */
static bool find_turns(FloorPlan *plan)
{
    Arena arena = {0};
    CorePlace extent = floor_plan_extent(plan);
    int *users = ARENA_NEW(&arena, int, extent.x *extent.y), count = plan->rectangles.count;
    int *seen = ARENA_NEW(&arena, int, count);
    bool ok = users && seen;
    for (int turn = 0; turn < 2 * count && ok; turn++)
        ok = take_turn(plan, turn % count, users, extent.x, turn < count ? NULL : seen);
    arena_free(&arena);
    return ok;
}

/* Otherwise the host could serve as the memory that the machine lacks. */
static bool check_signature(const FloorPlan *plan, Error *error)
{
    const ProgramEntry *entry = plan->entry;
    for (int i = 0; i < entry->inputs.count; i++) {
        for (int o = 0; o < entry->outputs.count; o++) {
            if (spans_meet(port_span(&entry->inputs.items[i]), port_span(&entry->outputs.items[o])))
                return error_set(error, ERROR_EXECUTION,
                                 "input %d and output %d overlap in the host", i, o);
        }
    }
    return true;
}

bool floor_plan_make(FloorPlan *plan, const Program *program, const ProgramEntry *entry,
                     Error *error)
{
    *plan = (FloorPlan){.program = program, .entry = entry};
    return mesh_build(&plan->mesh, &program->target, &plan->arena, error) &&
           read_programs(plan, error) && (find_turns(plan) || error_no_memory(error)) &&
           check_signature(plan, error) && floor_plan_check_memory(plan, error);
}

void floor_plan_free(FloorPlan *plan)
{
    arena_free(&plan->arena);
    *plan = (FloorPlan){0};
}
