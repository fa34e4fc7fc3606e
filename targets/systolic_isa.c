/* The table of the systolic family's instructions, and the rules for their operands' types. */
#include "targets/systolic_isa.h"

static bool expect_type(const IsaInstruction *instruction, int index, DType expected, Error *error)
{
    DType found = instruction->operands[index].dtype;
    return found == expected || error_set(error, ERROR_INPUT, "%s has type %s, expected %s",
                                          instruction->opcode->fields[index].name,
                                          dtype_name(found), dtype_name(expected));
}

static bool check_transfer(const IsaInstruction *instruction, const Target *target, Error *error)
{
    (void)target;
    return expect_type(instruction, 0, instruction->operands[1].dtype, error) ||
           error_prefix(error, "a transfer keeps the type");
}

static bool check_padded(const IsaInstruction *instruction, const Target *target, Error *error)
{
    return check_transfer(instruction, target, error) &&
           expect_type(instruction, 5, instruction->operands[1].dtype, error);
}

static bool check_gather(const IsaInstruction *instruction, const Target *target, Error *error)
{
    DType indices = instruction->operands[3].dtype;
    if (indices != DTYPE_I32 && indices != DTYPE_I64)
        return error_set(error, ERROR_INPUT, "indices has type %s, expected i32 or i64",
                         dtype_name(indices));
    return check_transfer(instruction, target, error);
}

static bool check_dot(const IsaInstruction *instruction, const Target *target, Error *error)
{
    (void)target;
    DType a = instruction->operands[1].dtype, b = instruction->operands[2].dtype;
    if (dtype_product(a, b) == DTYPE_NONE)
        return error_set(error, ERROR_INPUT, "cannot multiply %s by %s", dtype_name(a),
                         dtype_name(b));
    return expect_type(instruction, 0, dtype_accumulator(a), error);
}

static bool check_matrix(const IsaInstruction *instruction, const Target *target, Error *error)
{
    DType input = instruction->operands[1].dtype;
    if (!target_matrix_format(target, input))
        return error_set(error, ERROR_UNSUPPORTED,
                         "the matrix unit of %s has no format for %s; use vec.dot", target->name,
                         dtype_name(input));
    return check_dot(instruction, target, error);
}

static bool check_scalar_op(const IsaInstruction *instruction, ScalarOp op, const DType *types,
                            Error *error)
{
    DType result = scalar_result_type(op, types, instruction->operands[0].dtype);
    if (result != DTYPE_NONE)
        return expect_type(instruction, 0, result, error);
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

enum {
    IMMEDIATE = 1 << SPACE_IMMEDIATE,
    SCRATCHPAD = 1 << SPACE_SCRATCHPAD,
    ACCUMULATOR = 1 << SPACE_ACCUMULATOR,
    ON_CHIP = SCRATCHPAD | ACCUMULATOR,
    WRITABLE_DRAM = 1 << SPACE_DRAM | 1 << SPACE_STATE,
    OFF_CHIP = WRITABLE_DRAM | 1 << SPACE_CONSTANT,
};

// clang-format off
#define REGISTER            {"result", OPERAND_REGISTER, .is_written = true}
#define VALUE(name)         {name, OPERAND_VALUE}
#define COUNT(name)         {name, OPERAND_VALUE, .is_count = true}
#define LIST(name)          {name, OPERAND_LIST}
#define NEST                {"shape", OPERAND_LIST, .is_count = true}
#define LABEL               {"target", OPERAND_LABEL}
#define RESULT(spaces)      {"result", OPERAND_TENSOR, spaces, .is_written = true}
#define READS(name, spaces) {name, OPERAND_TENSOR, spaces}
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
    {"set", SYSTOLIC_SET, SYSTOLIC_SEQUENCER, {REGISTER, VALUE("a")},
     "result = a"},
    {"add", SYSTOLIC_ADD, SYSTOLIC_SEQUENCER, {REGISTER, VALUE("a"), VALUE("b")},
     "result = a + b"},
    {"sub", SYSTOLIC_SUB, SYSTOLIC_SEQUENCER, {REGISTER, VALUE("a"), VALUE("b")},
     "result = a - b"},
    {"min", SYSTOLIC_MIN, SYSTOLIC_SEQUENCER, {REGISTER, VALUE("a"), VALUE("b")},
     "result = the lesser of a and b"},
    {"max", SYSTOLIC_MAX, SYSTOLIC_SEQUENCER, {REGISTER, VALUE("a"), VALUE("b")},
     "result = the greater of a and b"},
    {"madd", SYSTOLIC_MUL_ADD, SYSTOLIC_SEQUENCER, {REGISTER, VALUE("a"), VALUE("b"), VALUE("c")},
     "result = a * b + c"},

    {"signal", SYSTOLIC_SIGNAL, SYSTOLIC_SEQUENCER, {SYNCHRONISES},
     "Joins the queue, and adds count once the unit's earlier instructions have finished"},
    {"wait", SYSTOLIC_WAIT, SYSTOLIC_SEQUENCER, {SYNCHRONISES},
     "Joins the queue, and holds the unit until it can subtract count"},
    {"fence", SYSTOLIC_FENCE, SYSTOLIC_SEQUENCER, {{0}},
     "Holds the sequencer until every unit has finished its queue"},

    {"dma.load", SYSTOLIC_LOAD, SYSTOLIC_LOAD_UNIT,
     {RESULT(ON_CHIP), READS("source", OFF_CHIP), NEST},
     "result = source", check_transfer},
    {"dma.load.pad", SYSTOLIC_LOAD_PADDED, SYSTOLIC_LOAD_UNIT,
     {RESULT(ON_CHIP), READS("source", OFF_CHIP), NEST, LIST("low"), LIST("high"),
      READS("fill", IMMEDIATE)},
     "result = source where low <= index < high in every dimension, otherwise fill. The bounds "
     "are clamped to the shape. The source's address is that of index zero, which may lie "
     "outside the memory", check_padded},
    {"dma.gather", SYSTOLIC_GATHER, SYSTOLIC_LOAD_UNIT,
     {RESULT(ON_CHIP), READS("source", OFF_CHIP), NEST, READS("indices", ON_CHIP), VALUE("step"),
      COUNT("limit")},
     "result = the element indices * step elements past source. Indices are i32 or i64; a "
     "negative one counts back from limit, and one outside -limit to limit - 1 is a fault",
     check_gather},
    {"dma.store", SYSTOLIC_STORE, SYSTOLIC_STORE_UNIT,
     {RESULT(WRITABLE_DRAM), READS("source", ON_CHIP), NEST},
     "result = source", check_transfer},

    {"mat.mul", SYSTOLIC_MATRIX_MULTIPLY, SYSTOLIC_MATRIX_UNIT,
     {RESULT(ACCUMULATOR), READS("a", SCRATCHPAD), READS("b", SCRATCHPAD), NEST,
      VALUE("accumulate")},
     "result += a * b, in a format that the target describes", check_matrix},

    {"vec.dot", SYSTOLIC_VECTOR_DOT, SYSTOLIC_VECTOR_UNIT,
     {RESULT(ON_CHIP), READS("a", ON_CHIP), READS("b", ON_CHIP), NEST, VALUE("accumulate")},
     "result += a * b, for any number type", check_dot},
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

const IsaTable systolic_isa = {opcodes, COUNT_OF(opcodes), unit_names, SYSTOLIC_UNIT_COUNT,
                               SYSTOLIC_SEMAPHORE_COUNT};
