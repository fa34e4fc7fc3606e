/* Adds up what each core holds, and keeps every buffer off the code and the lasting buffers of all
 * the programs on its cores. */
#include <inttypes.h>

#include "runtime/fault.h"
#include "runtime/wafer/floor_plan.h"

typedef struct {
    int64_t kept, streamed; /* the sum of the programs that stay, and the largest of the others */
} CoreCode;

typedef struct {
    const Rectangle *rectangle;
    int instruction;
} Declaration;

typedef struct {
    FloorPlan *plan;
    const IsaInstruction *code;
    Arena arena;
    CoreCode *cores;
    int width;
    ARRAY(Declaration)
    residents; /* those of programs that share cores, and then the current one's */
} Census;

int64_t declared_copies(const IsaInstruction *declaration)
{
    return declaration->opcode->number == WAFER_BUFFER ? declaration->operands[2].value.number : 1;
}

Span declared_span(const IsaInstruction *declaration)
{
    const IsaOperand *operands = declaration->operands;
    int64_t copies = declared_copies(declaration);
    return (Span){operands[0].value.number,
                  operands[0].value.number + copies * operands[1].value.number};
}

static bool declares_lasting(const IsaInstruction *instruction)
{
    return instruction->opcode->number == WAFER_RESIDENT ||
           instruction->opcode->number == WAFER_STATE;
}

static bool declares(const IsaInstruction *instruction)
{
    return instruction->opcode->number == WAFER_BUFFER || declares_lasting(instruction);
}

static bool is_one_buffer(const Census *c, Declaration a, Declaration b)
{
    const IsaInstruction *first = &c->code[a.instruction], *second = &c->code[b.instruction];
    return first == second ||
           (first->opcode->number == WAFER_STATE && second->opcode->number == WAFER_STATE &&
            declared_span(first).start == declared_span(second).start &&
            declared_span(first).end == declared_span(second).end &&
            grids_equal(&a.rectangle->grid, &b.rectangle->grid));
}

static void add_code(Census *c, const Rectangle *rectangle)
{
    for (int n = grid_core_count(&rectangle->grid) - 1; n >= 0; n--) {
        CoreCode *core = &c->cores[core_index(grid_place(&rectangle->grid, n), c->width)];
        if (rectangle->is_streamed)
            core->streamed = max_i64(core->streamed, rectangle->code_bytes);
        else
            core->kept += rectangle->code_bytes;
    }
}

static CoreLoad find_most_code(const Census *c, const CoreGrid *grid)
{
    CoreLoad most = {0};
    for (int n = 0, count = grid_core_count(grid); n < count; n++) {
        const CoreCode *core = &c->cores[core_index(grid_place(grid, n), c->width)];
        if (core->kept + core->streamed > most.bytes)
            most = (CoreLoad){grid_place(grid, n), core->kept + core->streamed};
    }
    return most;
}

static bool check_capacity(const Census *c, Rectangle *rectangle, Error *error)
{
    CoreLoad code = find_most_code(c, &rectangle->grid);
    int64_t data = 0, capacity = c->plan->program->target.scratchpad.size_bytes;
    int culprit = rectangle->start;
    for (int i = rectangle->start; i < rectangle->end; i++) {
        if (declares(&c->code[i]) && declared_span(&c->code[i]).end > data)
            data = declared_span(&c->code[culprit = i]).end;
    }
    rectangle->fullest = (CoreLoad){code.core, code.bytes + data};
    return rectangle->fullest.bytes <= capacity ||
           fault_at(c->plan->program, culprit, error,
                    "the memory of core (%d, %d) overflows: it needs %" PRId64
                    " bytes for buffers and %" PRId64 " for code, and has %" PRId64,
                    code.core.x, code.core.y, data, code.bytes, capacity);
}

static bool add_residents(Census *c, const Rectangle *rectangle, Error *error)
{
    for (int i = rectangle->start; i < rectangle->end; i++) {
        if (declares_lasting(&c->code[i]) &&
            !ARRAY_PUSH(&c->arena, &c->residents, (Declaration){rectangle, i}))
            return error_no_memory(error);
    }
    return true;
}

static bool check_residents(const Census *c, const Rectangle *rectangle, Error *error)
{
    for (int i = rectangle->start; i < rectangle->end; i++) {
        for (int r = 0; declares(&c->code[i]) && r < c->residents.count; r++) {
            Declaration resident = c->residents.items[r];
            if (!spans_meet(declared_span(&c->code[i]),
                            declared_span(&c->code[resident.instruction])) ||
                is_one_buffer(c, resident, (Declaration){rectangle, i}) ||
                !rectangles_meet(rectangle, resident.rectangle))
                continue;
            Text message = {0};
            text_format(&message, "a buffer overlaps a %s one, on ",
                        c->code[resident.instruction].opcode->name);
            print_grid(&message, &rectangle->grid);
            fault_cite(&message, c->plan->program, i);
            return fault_raise_at(&message, c->plan->program, resident.instruction, error);
        }
    }
    return true;
}

bool floor_plan_check_memory(FloorPlan *plan, Error *error)
{
    CorePlace extent = floor_plan_extent(plan);
    Census c = {plan, plan->program->code.items, .width = extent.x};
    Rectangle *begin = plan->rectangles.items;
    c.cores = ARENA_NEW(&c.arena, CoreCode, extent.x * extent.y);
    bool ok = c.cores || error_no_memory(error);
    for (int r = 0; r < plan->rectangles.count && ok; r++) {
        add_code(&c, &begin[r]);
        ok = !begin[r].shares_cores || add_residents(&c, &begin[r], error);
    }
    for (int r = 0, shared = c.residents.count; r < plan->rectangles.count && ok; r++) {
        c.residents.count = shared;
        ok = (begin[r].shares_cores || add_residents(&c, &begin[r], error)) &&
             check_capacity(&c, &begin[r], error) && check_residents(&c, &begin[r], error);
    }
    arena_free(&c.arena);
    return ok;
}
