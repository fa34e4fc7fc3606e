/* Checks how SIMT code nests, in one pass with a stack of the open regions: what may stand where,
 * and that each instruction keeps to its launch's registers. */
#include <inttypes.h>

#include "targets/simt_rules.h"

typedef struct {
    int start;
    SimtOpcode opener;
    bool has_else, has_break;
    bool is_divergent;            /* it, or one around it */
    const IsaInstruction *launch; /* it or the one around it; NULL in the stream */
} Region;

/* The first region is the stream itself. */
typedef struct {
    const IsaCode *code;
    Region regions[1 + SIMT_MAX_NESTING];
    int depth;
} Nest;

static bool may_stand_in_stream(const IsaOpcode *opcode)
{
    switch (opcode->number) {
    case SIMT_IF:
    case SIMT_LOOP:
    case SIMT_BREAK:
    case SIMT_BARRIER:
    case SIMT_BLOCK_ID: return false;
    default: return opcode->unit == SIMT_CONTROL || opcode->unit == SIMT_UNIFORM_UNIT;
    }
}

/* `problem` is followed by a name for the region. */
static bool fail_in(const Nest *nest, const Region *region, const char *problem, const char *advice,
                    Error *error)
{
    return error_set(error, ERROR_INPUT, "%s the `%s` of instruction %d%s", problem,
                     nest->code->items[region->start].opcode->name, region->start, advice);
}

static const Region *first_divergent(const Nest *nest)
{
    const Region *region = nest->regions;
    while (!region->is_divergent)
        region++;
    return region;
}

static bool check_place(const Nest *nest, const IsaOpcode *opcode, Error *error)
{
    const Region *region = &nest->regions[nest->depth];
    if (opcode->number == SIMT_HALT && nest->depth)
        return fail_in(nest, region, "it stands within", ", which may lack its `end`", error);
    if (opcode->number == SIMT_WHILE && region->opener != SIMT_FOR)
        return error_set(error, ERROR_INPUT, "it does not stand directly in a `for`");
    if (!region->launch)
        return may_stand_in_stream(opcode) ||
               error_set(error, ERROR_INPUT, "it can stand only inside a launch");
    if (opcode->number == SIMT_LAUNCH || opcode->number == SIMT_PADDING ||
        opcode->number == SIMT_PEEK || opcode->number == SIMT_WHILE || isa_is_link(opcode->number))
        return error_set(error, ERROR_INPUT,
                         "it cannot stand inside a launch; the one before may lack its `end`");
    if (region->is_divergent && opcode->unit == SIMT_UNIFORM_UNIT)
        return fail_in(nest, first_divergent(nest), "a uniform register cannot be written within",
                       ", where lanes diverge", error);
    if (region->is_divergent && opcode->unit == SIMT_COPY_UNIT)
        return fail_in(nest, first_divergent(nest),
                       "a tile copy needs every thread, and cannot stand within",
                       ", where lanes diverge", error);
    return true;
}

/* One more than the highest lane register that an operand names. */
static int64_t registers_named(OperandKind kind, const IsaOperand *operand)
{
    IsaLanes lanes = operand->lanes;
    bool has_lanes = kind == OPERAND_LANES || kind == OPERAND_ADDRESS || kind == OPERAND_FRAGMENT;
    int64_t end = has_lanes && lanes.count && !lanes.is_predicate ? lanes.first + lanes.count : 0;
    for (int i = FRAGMENT_ROW_AT; kind == OPERAND_FRAGMENT && i <= FRAGMENT_COLUMN_AT; i++)
        end = max_i64(end, operand->items[i].number + 1);
    return end;
}

static bool check_registers(const IsaInstruction *launch, const IsaInstruction *instruction,
                            Error *error)
{
    int64_t limit = launch->operands[2].value.number;
    for (int i = 0; i < instruction->operand_count; i++) {
        const IsaField *field = &instruction->opcode->fields[i];
        int64_t end = registers_named(field->kind, &instruction->operands[i]);
        if (end > limit)
            return error_set(error, ERROR_INPUT,
                             "%s: it names v%" PRId64 ", but the launch gives a thread %" PRId64
                             " registers",
                             field->name, end - 1, limit);
    }
    return true;
}

static bool open_region(Nest *nest, int index, Error *error)
{
    const IsaInstruction *instruction = &nest->code->items[index];
    SimtOpcode opener = (SimtOpcode)instruction->opcode->number;
    if (nest->depth == SIMT_MAX_NESTING)
        return error_set(error, ERROR_INPUT, "regions nest more than %d deep", SIMT_MAX_NESTING);
    const Region *outer = &nest->regions[nest->depth];
    nest->regions[++nest->depth] = (Region){
        .start = index,
        .opener = opener,
        .is_divergent = outer->is_divergent || opener == SIMT_IF || opener == SIMT_LOOP,
        .launch = opener == SIMT_LAUNCH ? instruction : outer->launch,
    };
    return true;
}

static bool enter_else(Nest *nest, Error *error)
{
    Region *region = &nest->regions[nest->depth];
    if (region->opener != SIMT_IF && region->opener != SIMT_IF_LT)
        return error_set(error, ERROR_INPUT, "it does not stand directly in an `if` or `if.lt`");
    if (region->has_else)
        return fail_in(nest, region, "it is the second one of", "", error);
    region->has_else = true;
    return true;
}

static bool check_break(Nest *nest, Error *error)
{
    const Region *counted = NULL;
    for (Region *region = &nest->regions[nest->depth]; region > nest->regions; region--) {
        if (region->opener == SIMT_LOOP) {
            region->has_break = true;
            return !counted || fail_in(nest, counted, "it cannot leave", "", error);
        }
        if (region->opener == SIMT_FOR)
            counted = region;
    }
    return error_set(error, ERROR_INPUT, "it does not stand in a `loop`");
}

static bool close_region(Nest *nest, Error *error)
{
    const Region *region = &nest->regions[nest->depth];
    if (nest->depth-- == 0)
        return error_set(error, ERROR_INPUT, "no region is open");
    return region->opener != SIMT_LOOP || region->has_break ||
           fail_in(nest, region, "nothing can leave", ", which has no `break`", error);
}

static bool follow(Nest *nest, int index, Error *error)
{
    const IsaInstruction *instruction = &nest->code->items[index];
    const IsaInstruction *launch = nest->regions[nest->depth].launch;
    if (!check_place(nest, instruction->opcode, error) ||
        (launch && !check_registers(launch, instruction, error)))
        return false;
    switch (instruction->opcode->nesting) {
    case NESTING_OPENS: return open_region(nest, index, error);
    case NESTING_DIVIDES: return enter_else(nest, error);
    case NESTING_CLOSES: return close_region(nest, error);
    default: return instruction->opcode->number != SIMT_BREAK || check_break(nest, error);
    }
}

/* The last instruction is a halt, so no region can be left open. */
bool simt_check_structure(const Target *target, const IsaCode *code, int *culprit, Error *error)
{
    (void)target;
    Nest nest = {code};
    for (*culprit = 0; *culprit < code->count; ++*culprit)
        if (!follow(&nest, *culprit, error))
            return error_prefix(error, "%s", code->items[*culprit].opcode->name);
    return true;
}
