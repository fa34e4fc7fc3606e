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

static bool add_port(FloorPlan *plan, Table *known, int instruction)
{
    const IsaInstruction *item = &plan->program->code.items[instruction];
    int number = item->opcode->number, rectangle = plan->rectangles.count;
    if (number != WAFER_SEND && number != WAFER_RECEIVE && number != WAFER_RECEIVE_PADDED)
        return true;
    int channel = plan->ports[instruction] = find_channel(plan, known, wafer_last_operand(item));
    if (channel < 0)
        return false;
    ChannelEnds *ends = &plan->channels.items[channel];
    if (number != WAFER_SEND) {
        ends->receiver = rectangle;
        return true;
    }
    int count = ends->outlets.count;
    bool is_known =
        count && plan->outlets.items[ends->outlets.items[count - 1]].rectangle == rectangle;
    if (!is_known && !(ARRAY_PUSH(&plan->arena, &ends->outlets, plan->outlets.count) &&
                       ARRAY_PUSH(&plan->arena, &plan->outlets, (Outlet){rectangle, channel})))
        return false;
    plan->ports[instruction] = ends->outlets.items[ends->outlets.count - 1];
    return true;
}

static bool read_programs(FloorPlan *plan)
{
    const IsaCode *code = &plan->program->code;
    Table channels = {0};
    plan->ports = ARENA_NEW(&plan->arena, int, code->count);
    for (int at = plan->entry->start; plan->ports && code->items[at].opcode->nesting; at++) {
        Rectangle rectangle = {wafer_grid(&code->items[at]), at,
                               .is_streamed =
                                   code->items[at].opcode->number == WAFER_CORES_STREAMED,
                               .first_outlet = plan->outlets.count};
        for (; code->items[at].opcode->number != WAFER_END; at++) {
            if (!add_port(plan, &channels, at))
                return false;
        }
        rectangle.end = at;
        rectangle.end_outlet = plan->outlets.count;
        rectangle.code_bytes = wafer_code_bytes(code, rectangle.start, at + 1);
        if (rectangle.code_bytes < 0 || !ARRAY_PUSH(&plan->arena, &plan->rectangles, rectangle))
            return false;
    }
    return plan->ports;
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
        if (!ARRAY_PUSH(&plan->arena, &rectangle->follows, (Turn){last, last > index}))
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
           ((read_programs(plan) && find_turns(plan)) || error_no_memory(error)) &&
           check_signature(plan, error) && floor_plan_check_memory(plan, error);
}

void floor_plan_free(FloorPlan *plan)
{
    arena_free(&plan->arena);
    *plan = (FloorPlan){0};
}
