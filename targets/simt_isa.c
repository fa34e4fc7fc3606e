/* The table of the SIMT family's instructions. */
#include "targets/link_rows.h"
#include "targets/simt_rules.h"

// clang-format off
#define IN(name, role)      {name, OPERAND_LANES, .type = LANES_##role}
#define OUT(role)           {"result", OPERAND_LANES, .is_written = true, .type = LANES_##role}
#define CONDITION           IN("condition", CONDITION)
#define FROM                {"address", OPERAND_ADDRESS, OFF_CHIP | SCRATCHPAD}
#define TO                  {"address", OPERAND_ADDRESS, WRITABLE_DRAM | SCRATCHPAD, .is_written = true}
#define FRAGMENT(name)      {name, OPERAND_FRAGMENT}
#define RESULT_FRAGMENT     {"result", OPERAND_FRAGMENT, .is_written = true}
#define MATRIX              SIZES("rows"), SIZES("columns")

#define OPENS               .nesting = NESTING_OPENS
#define GUARDED(types)      .suffix = SUFFIX_##types, .takes_guard = true

#define ID(name, number, meaning) \
    {name, number, SIMT_LANE_UNIT, {OUT(I32)}, meaning, simt_check_id, GUARDED(NONE)}
#define SHUFFLE(name, number, lane)                                                     \
    {name, number, SIMT_LANE_UNIT, {OUT(FIRST), IN("source", FIRST), IN("which", I32)}, \
     "result = source as it is in lane " lane, simt_check_shuffle, GUARDED(ONE)}
#define ATOMIC(name, number)                                                            \
    {"atom." name, number, SIMT_MEMORY_UNIT, {TO, IN("source", FIRST)},                 \
     "Folds source into memory with `" name "`", simt_check_atomic, GUARDED(ONE)}

/* Only a conversion's second type differs from its first. */
#define MAP_INPUT(name, is_bool) {name, OPERAND_LANES, .type = (is_bool) ? LANES_BOOL : LANES_SECOND}
#define MAP_OPERANDS_1(selects) MAP_INPUT("a", selects)
#define MAP_OPERANDS_2(selects) MAP_OPERANDS_1(selects), MAP_INPUT("b", false)
#define MAP_OPERANDS_3(selects) MAP_OPERANDS_2(selects), MAP_INPUT("c", false)

#define AS_MAP(id, number, text, operands, traits, meaning)                             \
    {text, SIMT_MAP + (number), SIMT_LANE_UNIT,                                         \
     {{"result", OPERAND_LANES, .is_written = true,                                     \
       .type = (traits) & SCALAR_PREDICATE ? LANES_BOOL : LANES_FIRST},                 \
      MAP_OPERANDS_##operands((number) == SCALAR_SELECT)},                              \
     "result = " meaning, simt_check_map,                                               \
     .suffix = (traits) & SCALAR_CONVERTS ? SUFFIX_TWO : SUFFIX_ONE, .takes_guard = true},

static const IsaOpcode opcodes[] = {
    {"halt", SIMT_HALT, SIMT_CONTROL, {{0}},
     "Ends the entry. It stands in no region", .ends_flow = true},
    {"launch", SIMT_LAUNCH, SIMT_CONTROL,
     {SIZES("grid"), COUNT("threads"), COUNT("registers"), COUNT("shared")},
     "Runs the region for every thread of a grid of up to three sizes, x first; a size of zero "
     "runs nothing. The others are numbers: threads in a block, lane registers of a thread, and "
     "bytes of shared memory of a block", simt_check_launch, OPENS},
    {"padding", SIMT_PADDING, SIMT_CONTROL, {COUNT("count")},
     "Says that so many of the next launch's `fma` operations are for elements past the edge of a "
     "tensor, which reports leave out of useful work. It costs nothing"},
    {"end", SIMT_END, SIMT_CONTROL, {{0}},
     "Closes the innermost region", .nesting = NESTING_CLOSES},
    {"for", SIMT_FOR, SIMT_CONTROL, {REGISTER, VALUE("from"), VALUE("to"), VALUE("step")},
     "Runs the region with result = from, from + step and so on, below to. The operands are read "
     "once, and step is positive", simt_check_for, OPENS},
    {"if.lt", SIMT_IF_LT, SIMT_CONTROL, {VALUE("a"), VALUE("b")},
     "Runs the region if a < b", OPENS},
    {"if", SIMT_IF, SIMT_CONTROL, {CONDITION},
     "Runs the region in the active lanes where condition holds", OPENS},
    {"else", SIMT_ELSE, SIMT_CONTROL, {{0}},
     "Starts the other branch of an `if` or `if.lt`", .nesting = NESTING_DIVIDES},
    {"loop", SIMT_LOOP, SIMT_CONTROL, {{0}},
     "Repeats the region until every lane has left by `break`, which it must hold", OPENS},
    {"break", SIMT_BREAK, SIMT_CONTROL, {CONDITION},
     "The active lanes where condition holds leave the innermost `loop`. No `for` lies between"},
    {"bar", SIMT_BARRIER, SIMT_CONTROL, {{0}},
     "Orders all that the block's threads did before it with all that they do after it. Every "
     "thread must be active"},
    PEEK_ROW(SIMT_PEEK, SIMT_CONTROL, READS("flag", OFF_CHIP),
             "result = flag, a bool, as the launches so far have left it", isa_check_peek),
    {"while", SIMT_WHILE, SIMT_CONTROL, {VALUE("a")},
     "If a is zero, leaves the `for` that it stands directly in"},
    LINK_ROWS(SIMT_CONTROL, OFF_CHIP, WRITABLE_DRAM),

    INTEGER_ROWS("u.", SIMT_U_, SIMT_UNIFORM_UNIT),
    {"u.div", SIMT_U_DIV, SIMT_UNIFORM_UNIT, {REGISTER, VALUE("a"), VALUE("b")},
     "result = a / b, truncated"},
    {"u.rem", SIMT_U_REM, SIMT_UNIFORM_UNIT, {REGISTER, VALUE("a"), VALUE("b")},
     "result = the remainder of a / b, with the sign of a"},
    {"block.id", SIMT_BLOCK_ID, SIMT_UNIFORM_UNIT, {REGISTER, COUNT("dimension")},
     "result = the block's index along dimension 0, 1 or 2 of the grid", simt_check_block_id},

    ID("thread.id", SIMT_THREAD_ID, "result = the thread's index in its block"),
    ID("lane.id", SIMT_LANE_ID, "result = the thread's index in its warp"),
    ID("warp.id", SIMT_WARP_ID, "result = the warp's index in its block"),
    {"fma", SIMT_FMA, SIMT_LANE_UNIT,
     {OUT(PRODUCT), IN("a", FIRST), IN("b", SECOND), IN("c", PRODUCT)},
     "result = a * b + c, rounded once; it counts as a multiply-add. U may be left out if it is T",
     simt_check_fma, GUARDED(ONE_OR_TWO)},
    {"mad", SIMT_MAD, SIMT_LANE_UNIT, {OUT(FIRST), IN("a", FIRST), IN("b", FIRST), IN("c", FIRST)},
     "result = a * b + c for addresses, in an integer type of 32 or 64 bits",
     simt_check_mad, GUARDED(ONE)},
    {"check", SIMT_CHECK, SIMT_LANE_UNIT, {IN("value", FIRST), IN("low", FIRST), IN("high", FIRST)},
     "Faults unless low <= value < high, in i32 or i64", simt_check_index, GUARDED(ONE)},
    SHUFFLE("shfl.idx", SIMT_SHUFFLE_INDEX, "which % W"),
    SHUFFLE("shfl.xor", SIMT_SHUFFLE_XOR, "own xor which"),
    SHUFFLE("shfl.up", SIMT_SHUFFLE_UP, "own - which"),
    SHUFFLE("shfl.down", SIMT_SHUFFLE_DOWN, "own + which"),

    {"ld", SIMT_LOAD, SIMT_MEMORY_UNIT, {OUT(FIRST), FROM},
     "result = consecutive elements from address", simt_check_load, GUARDED(ONE)},
    {"st", SIMT_STORE, SIMT_MEMORY_UNIT, {TO, IN("source", FIRST)},
     "Writes source as consecutive elements from address", simt_check_store, GUARDED(ONE)},
    ATOMIC("add", SIMT_ATOMIC_ADD),
    ATOMIC("min", SIMT_ATOMIC_MIN),
    ATOMIC("max", SIMT_ATOMIC_MAX),
    ATOMIC("and", SIMT_ATOMIC_AND),
    ATOMIC("or", SIMT_ATOMIC_OR),
    ATOMIC("xor", SIMT_ATOMIC_XOR),

    TILE_LOAD_ROWS("cp.async", SIMT_COPY, SIMT_COPY_UNIT, SCRATCHPAD, OFF_CHIP),
    {"cp.commit", SIMT_COPY_COMMIT, SIMT_COPY_UNIT, {{0}},
     "The copies since the last `cp.commit` become a group, even if there are none"},
    {"cp.wait", SIMT_COPY_WAIT, SIMT_COPY_UNIT, {COUNT("count")},
     "All but the newest count groups finish; count is a number", simt_check_wait},

    {"mma", SIMT_MMA, SIMT_MATRIX_UNIT,
     {RESULT_FRAGMENT, READS("a", SCRATCHPAD), READS("b", SCRATCHPAD), MATRIX, SIZES("depth"),
      VALUE("accumulate"), EXTRAS},
     "result += a * b, from zero if accumulate is zero, in a format that the target describes. a "
     "has strides for rows and then depth, and b for depth and then columns, as have their extras",
     simt_check_mma, .has_several_nests = true},
    {"frag.ld", SIMT_FRAGMENT_LOAD, SIMT_MATRIX_UNIT,
     {RESULT_FRAGMENT, READS("source", OFF_CHIP | SCRATCHPAD), MATRIX},
     "result = its tile of source, which has strides for rows and then columns",
     simt_check_fragment_transfer, .has_several_nests = true},
    {"frag.st", SIMT_FRAGMENT_STORE, SIMT_MATRIX_UNIT,
     {RESULT(WRITABLE_DRAM | SCRATCHPAD), FRAGMENT("source"), MATRIX},
     "Writes source to its tile of result, which has strides for rows and then columns",
     simt_check_fragment_transfer, .has_several_nests = true},
    {"frag.row", SIMT_FRAGMENT_ROW, SIMT_MATRIX_UNIT, {OUT(I32), FRAGMENT("fragment")},
     "result = the row in the matrix of each value that the lane has of fragment, whose own "
     "registers are not read", simt_check_fragment_places},
    {"frag.col", SIMT_FRAGMENT_COLUMN, SIMT_MATRIX_UNIT, {OUT(I32), FRAGMENT("fragment")},
     "The same for columns", simt_check_fragment_places},

    SCALAR_OPS(AS_MAP)
};
// clang-format on

static const char *const unit_names[SIMT_UNIT_COUNT] = {
    [SIMT_CONTROL] = "control",    [SIMT_UNIFORM_UNIT] = "uniform", [SIMT_LANE_UNIT] = "lane",
    [SIMT_MEMORY_UNIT] = "memory", [SIMT_COPY_UNIT] = "copy",       [SIMT_MATRIX_UNIT] = "matrix",
};

const IsaTable simt_isa = {
    opcodes,
    COUNT_OF(opcodes),
    unit_names,
    SIMT_UNIT_COUNT,
    .space_names = {[SPACE_IMMEDIATE] = "immediate",
                    [SPACE_DRAM] = "global",
                    [SPACE_CONSTANT] = "const",
                    [SPACE_STATE] = "state",
                    [SPACE_SCRATCHPAD] = "shared"},
    .has_lanes = true,
    .check_structure = simt_check_structure,
};
