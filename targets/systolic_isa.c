/* The table of the systolic family's instructions, and the rules for their operands' types. */
#include "targets/systolic_isa.h"

#include "targets/isa_rows.h"

static bool check_gather(const IsaInstruction *instruction, const Target *target, Error *error)
{
    DType indices = instruction->operands[3].dtype;
    if (indices != DTYPE_I32 && indices != DTYPE_I64)
        return error_set(error, ERROR_INPUT, "indices has type %s, expected i32 or i64",
                         dtype_name(indices));
    return isa_check_transfer(instruction, target, error);
}

static bool check_matrix(const IsaInstruction *instruction, const Target *target, Error *error)
{
    return isa_check_format(instruction, target, "vec.dot", error) &&
           isa_check_product(instruction, target, error);
}

static bool check_scalar_op(const IsaInstruction *instruction, ScalarOp op, const DType *types,
                            Error *error)
{
    DType result = scalar_result_type(op, types, instruction->operands[0].dtype);
    if (result != DTYPE_NONE)
        return isa_expect_type(instruction, 0, result, error);
    Text names = {0};
    for (int i = 0; i < scalar_op_info[op].operand_count; i++)
        text_format(&names, "%s%s", i ? ", " : "", dtype_name(types[i]));
    error_set(error, ERROR_INPUT, "it does not take operands of type %s", text_string(&names));
    text_free(&names);
    return false;
}

static bool check_reduce(const IsaInstruction *instruction, const Target *target, Error *error)
{
    (void)target;
    ScalarOp op = (ScalarOp)(instruction->opcode->number - SYSTOLIC_VECTOR_REDUCE);
    DType source = instruction->operands[1].dtype;
    return check_scalar_op(instruction, op, (DType[SCALAR_MAX_OPERANDS]){source, source}, error);
}

static bool check_map(const IsaInstruction *instruction, const Target *target, Error *error)
{
    (void)target;
    ScalarOp op = (ScalarOp)(instruction->opcode->number - SYSTOLIC_VECTOR_MAP);
    DType types[SCALAR_MAX_OPERANDS] = {0};
    for (int i = 0; i < scalar_op_info[op].operand_count; i++)
        types[i] = instruction->operands[1 + i].dtype;
    return check_scalar_op(instruction, op, types, error);
}

enum { ACCUMULATOR = 1 << SPACE_ACCUMULATOR, ON_CHIP = SCRATCHPAD | ACCUMULATOR };

// clang-format off
#define LABEL               {"target", OPERAND_LABEL}
#define SEMAPHORE           {"semaphore", OPERAND_SEMAPHORE}
#define SYNCHRONISES        {"queue", OPERAND_UNIT}, SEMAPHORE, COUNT("count")

#define MAP_OPERANDS_1 READS("a", ON_CHIP | IMMEDIATE)
#define MAP_OPERANDS_2 MAP_OPERANDS_1, READS("b", ON_CHIP | IMMEDIATE)
#define MAP_OPERANDS_3 MAP_OPERANDS_2, READS("c", ON_CHIP | IMMEDIATE)

#define AS_MAP(id, number, text, operands, traits, meaning)                  \
    {"vec." text, SYSTOLIC_VECTOR_MAP + (number), SYSTOLIC_VECTOR_UNIT,      \
     {RESULT(ON_CHIP), MAP_OPERANDS_##operands, NEST}, "result = " meaning, check_map},

/* An operation that does not reduce leaves a gap. */
#define AS_REDUCE(id, number, text, operands, traits, meaning)               \
    {(traits) & SCALAR_REDUCES ? "vec.reduce." text : NULL,                  \
     SYSTOLIC_VECTOR_REDUCE + (number), SYSTOLIC_VECTOR_UNIT,                \
     {RESULT(ON_CHIP), READS("source", ON_CHIP), NEST, VALUE("accumulate")}, \
     "Folds source into result with `vec." text "`", check_reduce},

static const IsaOpcode opcodes[] = {
    {"halt", SYSTOLIC_HALT, SYSTOLIC_SEQUENCER, {{0}},
     "Waits as `fence` does, and ends the entry", .ends_flow = true},
    {"jump", SYSTOLIC_JUMP, SYSTOLIC_SEQUENCER, {LABEL},
     "Goes to target", .ends_flow = true},
    {"branch.lt", SYSTOLIC_BRANCH_LT, SYSTOLIC_SEQUENCER, {VALUE("a"), VALUE("b"), LABEL},
     "Goes to target if a < b"},
    {"branch.ne", SYSTOLIC_BRANCH_NE, SYSTOLIC_SEQUENCER, {VALUE("a"), VALUE("b"), LABEL},
     "Goes to target if a != b"},
    INTEGER_ROWS("", SYSTOLIC_, SYSTOLIC_SEQUENCER),

    {"signal", SYSTOLIC_SIGNAL, SYSTOLIC_SEQUENCER, {SYNCHRONISES},
     "Joins the queue, and adds count once the unit's earlier instructions have finished"},
    {"wait", SYSTOLIC_WAIT, SYSTOLIC_SEQUENCER, {SYNCHRONISES},
     "Joins the queue, and holds the unit until it can subtract count"},
    {"fence", SYSTOLIC_FENCE, SYSTOLIC_SEQUENCER, {{0}},
     "Holds the sequencer until every unit has finished its queue"},

    TILE_LOAD_ROWS("dma.load", SYSTOLIC_LOAD, SYSTOLIC_LOAD_UNIT, ON_CHIP),
    {"dma.gather", SYSTOLIC_GATHER, SYSTOLIC_LOAD_UNIT,
     {RESULT(ON_CHIP), READS("source", OFF_CHIP), NEST, READS("indices", ON_CHIP), VALUE("step"),
      COUNT("limit")},
     "result = the element indices * step elements past source. Indices are i32 or i64; a "
     "negative one counts back from limit, and one outside -limit to limit - 1 is a fault",
     check_gather},
    {"dma.store", SYSTOLIC_STORE, SYSTOLIC_STORE_UNIT,
     {RESULT(WRITABLE_DRAM), READS("source", ON_CHIP), NEST},
     "result = source", isa_check_transfer},

    {"mat.mul", SYSTOLIC_MATRIX_MULTIPLY, SYSTOLIC_MATRIX_UNIT,
     {RESULT(ACCUMULATOR), READS("a", SCRATCHPAD), READS("b", SCRATCHPAD), NEST,
      VALUE("accumulate")},
     "result += a * b, in a format that the target describes", check_matrix},

    {"vec.dot", SYSTOLIC_VECTOR_DOT, SYSTOLIC_VECTOR_UNIT,
     {RESULT(ON_CHIP), READS("a", ON_CHIP), READS("b", ON_CHIP), NEST, VALUE("accumulate")},
     "result += a * b, for any number type", isa_check_product},
    {"vec.iota", SYSTOLIC_VECTOR_IOTA, SYSTOLIC_VECTOR_UNIT,
     {RESULT(ON_CHIP), NEST, VALUE("start"), LIST("steps")},
     "result = start + the sum of index * steps, wrapping in 64 bits, cast from i64"},
    SCALAR_OPS(AS_REDUCE)
    SCALAR_OPS(AS_MAP)
};
// clang-format on

static const char *const unit_names[SYSTOLIC_UNIT_COUNT] = {
    [SYSTOLIC_SEQUENCER] = "sequencer", [SYSTOLIC_LOAD_UNIT] = "load",
    [SYSTOLIC_STORE_UNIT] = "store",    [SYSTOLIC_MATRIX_UNIT] = "matrix",
    [SYSTOLIC_VECTOR_UNIT] = "vector",
};

const IsaTable systolic_isa = {
    opcodes,
    COUNT_OF(opcodes),
    unit_names,
    SYSTOLIC_UNIT_COUNT,
    SYSTOLIC_SEMAPHORE_COUNT,
    {[SPACE_IMMEDIATE] = "immediate",
     [SPACE_DRAM] = "dram",
     [SPACE_CONSTANT] = "const",
     [SPACE_STATE] = "state",
     [SPACE_SCRATCHPAD] = "spad",
     [SPACE_ACCUMULATOR] = "acc"},
    .has_tasks = true,
};
