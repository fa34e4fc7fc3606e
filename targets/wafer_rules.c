/* Checks wafer code in one pass: that it is a list of programs and control, that each lies on live
 * cores and keeps to its own grid and code, and that a channel has one receiver. */
#include "targets/wafer_rules.h"

#include <inttypes.h>

#include "support/table.h"
#include "targets/isa_rows.h"
#include "targets/wafer_mesh.h"

typedef struct {
    const IsaCode *code;
    Arena arena;
    Mesh mesh;
    int start, end;           /* the open program's `cores` and `end`; start is -1 outside one */
    int list_start, list_end; /* the instruction after the last halt, and the next halt */
    bool *is_inside;          /* by instruction: it lies in a program, after the `cores` */
    CoreGrid grid;
    Table receivers; /* from a channel to the start of a program */
} Checker;

static bool check_grid(const IsaOperand *grid, Error *error)
{
    int64_t most = TARGET_MAX_MESH_SIDE * TARGET_MAX_MESH_SIDE;
    bool is_sound = grid->count <= WAFER_MAX_GRID_RANK;
    for (int d = 0; d < grid->count && is_sound; d++) {
        IsaValue count = grid->items[d];
        is_sound = !count.is_register && count.number > 0 && count.number <= most;
        most /= is_sound ? count.number : 1;
    }
    return is_sound ||
           error_set(error, ERROR_INPUT,
                     "grid needs at most %d positive numbers, whose product fits a mesh",
                     WAFER_MAX_GRID_RANK);
}

static bool open_program(Checker *c, int index, Error *error)
{
    const IsaInstruction *instruction = &c->code->items[index];
    for (int i = 0; i < 3; i++) {
        if (!isa_check_number(instruction, i, i == 2, TARGET_MAX_MESH_SIDE, error))
            return false;
    }
    if (!check_grid(&instruction->operands[3], error))
        return false;
    c->grid = wafer_grid(instruction);
    c->start = index;
    for (c->end = index + 1; c->end < c->code->count && !c->code->items[c->end].opcode->nesting;)
        c->end++;
    if (c->end == c->code->count || c->code->items[c->end].opcode->number != WAFER_END)
        return error_set(error, ERROR_INPUT, "its program lacks an `end`");
    CorePlace corner = c->grid.corner;
    int height = grid_height(&c->grid);
    return (corner.x + c->grid.width <= c->mesh.width && corner.y + height <= c->mesh.height) ||
           error_set(error, ERROR_UNSUPPORTED,
                     "its %dx%d cores at (%d, %d) reach outside the mesh of %dx%d live cores",
                     c->grid.width, height, corner.x, corner.y, c->mesh.width, c->mesh.height);
}

static bool check_receiver(Checker *c, int channel, Error *error)
{
    int64_t known = table_get(&c->receivers, &channel, sizeof channel);
    if (known != TABLE_MISSING && known != c->start)
        return error_set(error, ERROR_INPUT,
                         "channel %d already leads to the program at instruction %" PRId64, channel,
                         known);
    return table_put(&c->receivers, &c->arena, &channel, sizeof channel, c->start) ||
           error_no_memory(error);
}

/* These are known by their names. */
static bool check_fixed_operands(const Checker *c, const IsaInstruction *instruction, Error *error)
{
    const struct {
        const char *name;
        int64_t low, high;
    } ranges[] = {{"route", ROUTE_ROW_FIRST, ROUTE_COLUMN_FIRST},
                  {"channel", 0, WAFER_CHANNEL_COUNT - 1},
                  {"dimension", 0, c->grid.rank - 1},
                  {"address", 0, MAX_ELEMENTS},
                  {"bytes", 0, MAX_ELEMENTS},
                  {"copies", 1, WAFER_MAX_COPIES},
                  {"target", c->start < 0 ? c->list_start : c->start + 1,
                   c->start < 0 ? c->list_end : c->end}};
    for (int i = 0; i < instruction->operand_count; i++) {
        if (!c->grid.rank && strcmp(instruction->opcode->fields[i].name, "dimension") == 0)
            return error_set(error, ERROR_INPUT, "the grid has no dimensions");
        for (int r = 0; r < COUNT_OF(ranges); r++) {
            if (strcmp(instruction->opcode->fields[i].name, ranges[r].name) == 0 &&
                !isa_check_number(instruction, i, ranges[r].low, ranges[r].high, error))
                return false;
        }
    }
    return true;
}

static bool check_between_programs(Checker *c, int index, Error *error)
{
    const IsaInstruction *instruction = &c->code->items[index];
    int number = instruction->opcode->number;
    if (index > c->list_end || !index) {
        c->receivers = (Table){0}; /* each entry has channels of its own */
        for (c->list_end = c->list_start = index;
             c->list_end < c->code->count - 1 &&
             c->code->items[c->list_end].opcode->number != WAFER_HALT;)
            c->list_end++;
    }
    if (instruction->opcode->nesting == NESTING_OPENS)
        return open_program(c, index, error);
    if (number > WAFER_MUL_ADD && number != WAFER_PEEK && !isa_is_link(number))
        return error_set(error, ERROR_INPUT, "it can stand only after `cores`, in a program");
    if (!check_fixed_operands(c, instruction, error))
        return false;
    int target = wafer_branch_target(instruction);
    return target < 0 || !c->is_inside[target] ||
           error_set(error, ERROR_INPUT, "its target lies inside a program");
}

static bool check_instruction(Checker *c, int index, Error *error)
{
    const IsaInstruction *instruction = &c->code->items[index];
    int number = instruction->opcode->number;
    if (c->start < 0)
        return check_between_programs(c, index, error);
    if (!check_fixed_operands(c, instruction, error))
        return false;
    switch (number) {
    case WAFER_HALT: return error_set(error, ERROR_INPUT, "it stands before its program's `end`");
    case ISA_LINK_SEND:
    case ISA_LINK_RECEIVE:
    case ISA_LINK_WAIT:
    case WAFER_PEEK: return error_set(error, ERROR_INPUT, "it can stand only between programs");
    case WAFER_END: c->start = -1; return true;
    case WAFER_AMONG:
        return instruction->operands[0].count == c->grid.rank ||
               error_set(error, ERROR_INPUT, "its bounds have rank %d, but the grid has rank %d",
                         instruction->operands[0].count, c->grid.rank);
    case WAFER_RELEASE:
    case WAFER_RECEIVE:
    case WAFER_RECEIVE_PADDED: return check_receiver(c, wafer_last_operand(instruction), error);
    default: return true;
    }
}

bool wafer_check_structure(const Target *target, const IsaCode *code, int *culprit, Error *error)
{
    Checker c = {code, .start = -1};
    c.is_inside = ARENA_NEW(&c.arena, bool, code->count + 1);
    bool ok = c.is_inside ? mesh_build(&c.mesh, target, &c.arena, error) : error_no_memory(error);
    for (int i = 0; i < code->count && ok; i++) {
        IsaNesting nesting = code->items[i].opcode->nesting;
        c.is_inside[i + 1] = nesting ? nesting == NESTING_OPENS : c.is_inside[i];
    }
    for (int i = 0; i < code->count && ok; i++) {
        *culprit = i;
        ok = check_instruction(&c, i, error) ||
             error_prefix(error, "%s", code->items[i].opcode->name);
    }
    arena_free(&c.arena);
    return ok;
}
