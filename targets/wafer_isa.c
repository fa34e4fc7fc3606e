/* The table of the wafer family's instructions. */
#include "targets/wafer_isa.h"

#include "targets/link_rows.h"
#include "targets/vector_rows.h"
#include "targets/wafer_rules.h"

static bool check_pick(const IsaInstruction *instruction, const Target *target, Error *error)
{
    (void)target;
    if (instruction->operands[3].count == 0)
        return error_set(error, ERROR_INPUT,
                         "its shape needs a last dimension, for the table's rows");
    return isa_expect_type(instruction, 0, instruction->operands[1].dtype, error) &&
           isa_check_indices(instruction->operands[2].dtype, error);
}

enum {
    ON_CHIP = SCRATCHPAD,
    CONSTANT = 1 << SPACE_CONSTANT,
    HOST = 1 << SPACE_DRAM,
    MESSAGE = 1 << SPACE_MESSAGE,
    STATE = 1 << SPACE_STATE,
};
enum { VECTOR_UNIT = WAFER_VECTOR_UNIT };

// clang-format off
#define RECTANGLE {COUNT("x"), COUNT("y"), COUNT("width"), SIZES("grid")}
#define PADDING   LIST("low"), LIST("high"), READS("fill", IMMEDIATE)
#define ROUTE     COUNT("route")
#define CHANNEL   COUNT("channel")
#define DIMENSION COUNT("dimension")

#define AS_CORE_REDUCE(id, number, text, operands, traits, meaning)                          \
    {(traits) & SCALAR_REDUCES ? "reduce." text : NULL, WAFER_REDUCE + (number), WAFER_FABRIC, \
     {RESULT(ON_CHIP), NEST, DIMENSION},                                                     \
     "Folds result with `vec." text "` from core to core along a dimension of the grid, "    \
     "into the last. On the others it is then unwritten", isa_check_reduce},

static const IsaOpcode opcodes[] = {
    {"cores", WAFER_CORES, WAFER_CONTROL, RECTANGLE,
     "Opens the program of a rectangle, whose code stays in its cores",
     .nesting = NESTING_OPENS},
    {"cores.streamed", WAFER_CORES_STREAMED, WAFER_CONTROL, RECTANGLE,
     "The same, with code that comes from the host each time that the program starts",
     .nesting = NESTING_OPENS},
    {"end", WAFER_END, WAFER_CONTROL, {{0}},
     "Ends a program. Its sends go on until they are received", .nesting = NESTING_CLOSES},
    {"halt", WAFER_HALT, WAFER_CONTROL, {{0}},
     "Ends the entry's list of programs", .ends_flow = true},
    {"coord", WAFER_COORDINATE, WAFER_CONTROL, {REGISTER, DIMENSION},
     "result = the core's coordinate in a dimension of the grid"},
    {"among", WAFER_AMONG, WAFER_CONTROL, {LIST("low"), LIST("high")},
     "Leaves later tile instructions to the cores with low <= coordinate < high in every "
     "dimension of the grid. The bounds are clamped to the grid"},
    {"buffer", WAFER_BUFFER, WAFER_CONTROL, {COUNT("address"), COUNT("bytes"), COUNT("copies")},
     "Claims unwritten memory, once no send still reads it, and ends the buffers that it "
     "overlaps. Successive inputs take its copies in turn"},
    {"resident", WAFER_RESIDENT, WAFER_CONTROL, {COUNT("address"), COUNT("bytes")},
     "Declares a buffer that lasts as long as the program is loaded, for one `preload`"},
    {"state", WAFER_STATE, WAFER_CONTROL, {COUNT("address"), COUNT("bytes")},
     "Claims, as `buffer` does, one that keeps its contents from run to run, for one `hold`. "
     "Programs with the same cores and grid may each declare it"},
    PEEK_ROW(WAFER_PEEK, WAFER_CONTROL, CHANNEL,
             "Between programs, result = the channel's kept message, which is one bool", NULL),
    LINK_ROWS(WAFER_CONTROL, HOST | CONSTANT, HOST),
    BRANCH_ROWS(WAFER_, WAFER_CONTROL),
    INTEGER_ROWS("", WAFER_, WAFER_CONTROL),
    {"div.up", WAFER_DIVIDE_UP, WAFER_CONTROL, {REGISTER, VALUE("a"), VALUE("b")},
     "Within a program, result = a / b rounded up, or 0 unless both are positive"},

    {"preload", WAFER_PRELOAD, WAFER_EDGE, {RESULT(ON_CHIP), READS("source", CONSTANT), NEST},
     "result = source, in a resident buffer. It is done as the program is loaded",
     isa_check_transfer},
    {"hold", WAFER_HOLD, WAFER_EDGE, {RESULT(ON_CHIP), READS("source", STATE), NEST},
     "Says that result, in a `state` buffer, is that part of the state. Nothing moves",
     isa_check_transfer},
    {"in", WAFER_IN, WAFER_EDGE, {RESULT(ON_CHIP), READS("source", HOST | CONSTANT), NEST, ROUTE},
     "result = source, which is part of an input or of the constants", isa_check_transfer},
    {"in.pad", WAFER_IN_PADDED, WAFER_EDGE,
     {RESULT(ON_CHIP), READS("source", HOST | CONSTANT), NEST, PADDING, ROUTE},
     "The same where low <= index < high in every dimension, otherwise fill. The bounds are "
     "clamped to the shape. The source's address is that of index zero", isa_check_padded},
    {"out", WAFER_OUT, WAFER_EDGE, {RESULT(HOST), READS("source", ON_CHIP), NEST, ROUTE},
     "result = source, where result is part of an output", isa_check_transfer},

    {"send", WAFER_SEND, WAFER_FABRIC,
     {RESULT(MESSAGE), READS("source", ON_CHIP), NEST, COUNT("rounds"), CHANNEL},
     "Offers source as part of the channel's message, for so many receives, and goes on",
     isa_check_transfer},
    {"send.kept", WAFER_SEND_KEPT, WAFER_FABRIC,
     {RESULT(MESSAGE), READS("source", ON_CHIP), NEST, COUNT("rounds"), CHANNEL},
     "The same for later stretches: it is offered afresh in each that runs the channel's "
     "receiver, until its memory is claimed or another stretch sends on the channel",
     isa_check_transfer},
    {"recv", WAFER_RECEIVE, WAFER_FABRIC,
     {RESULT(ON_CHIP), READS("source", MESSAGE), NEST, ROUTE, CHANNEL},
     "Waits for the channel's message; result = source, from the cores that offer those elements",
     isa_check_transfer},
    {"recv.pad", WAFER_RECEIVE_PADDED, WAFER_FABRIC,
     {RESULT(ON_CHIP), READS("source", MESSAGE), NEST, PADDING, ROUTE, CHANNEL},
     "The same, padded as by `in.pad`", isa_check_padded},
    {"release", WAFER_RELEASE, WAFER_FABRIC, {CHANNEL},
     "Waits for the channel's message, and counts as all the rounds that it has left"},
    {"multicast", WAFER_MULTICAST, WAFER_FABRIC, {RESULT(ON_CHIP), NEST, COUNT("root"), DIMENSION},
     "Copies result from the core whose coordinate is root to the others along a dimension of "
     "the grid"},
    SCALAR_OPS(AS_CORE_REDUCE)

    {"vec.pick", WAFER_VECTOR_PICK, VECTOR_UNIT,
     {RESULT(ON_CHIP), READS("table", ON_CHIP), READS("indices", ON_CHIP), NEST,
      VALUE("accumulate"), VALUE("first"), COUNT("limit")},
     "The last dimension is rows of a table, from row first on. result = the row that indices "
     "names if it is among them; otherwise it stays, or starts as the type's lowest value. "
     "Indices are i32 or i64; a negative one counts back from limit, and one outside -limit to "
     "limit - 1 is a fault", check_pick},
    VECTOR_ROWS

    MATRIX_ROW(WAFER_MATRIX_MULTIPLY, WAFER_MATRIX_UNIT, ON_CHIP),
};
// clang-format on

static const char *const unit_names[WAFER_UNIT_COUNT] = {
    [WAFER_CONTROL] = "control",    [WAFER_EDGE] = "edge",          [WAFER_FABRIC] = "fabric",
    [WAFER_VECTOR_UNIT] = "vector", [WAFER_MATRIX_UNIT] = "matrix",
};

const IsaTable wafer_isa = {
    opcodes,
    COUNT_OF(opcodes),
    unit_names,
    WAFER_UNIT_COUNT,
    .space_names = {[SPACE_IMMEDIATE] = "immediate",
                    [SPACE_DRAM] = "host",
                    [SPACE_CONSTANT] = "const",
                    [SPACE_STATE] = "state",
                    [SPACE_SCRATCHPAD] = "spad",
                    [SPACE_MESSAGE] = "msg"},
    .check_structure = wafer_check_structure,
};
