/* The table of the systolic family's instructions, and the rules for their operands' types. */
#include "targets/systolic_isa.h"

#include "targets/link_rows.h"
#include "targets/vector_rows.h"

static bool check_gather(const IsaInstruction *instruction, const Target *target, Error *error)
{
    return isa_check_indices(instruction->operands[3].dtype, error) &&
           isa_check_transfer(instruction, target, error);
}

enum { ACCUMULATOR = 1 << SPACE_ACCUMULATOR, ON_CHIP = SCRATCHPAD | ACCUMULATOR };
enum { LOADABLE = OFF_CHIP | SCRATCHPAD, STORABLE = WRITABLE_DRAM | SCRATCHPAD };
enum { VECTOR_UNIT = SYSTOLIC_VECTOR_UNIT };

// clang-format off
#define SEMAPHORE           {"semaphore", OPERAND_SEMAPHORE}
#define SYNCHRONISES        {"queue", OPERAND_UNIT}, SEMAPHORE, COUNT("count")

static const IsaOpcode opcodes[] = {
    {"halt", SYSTOLIC_HALT, SYSTOLIC_SEQUENCER, {{0}},
     "Waits as `fence` does, and ends the entry", .ends_flow = true},
    BRANCH_ROWS(SYSTOLIC_, SYSTOLIC_SEQUENCER),
    INTEGER_ROWS("", SYSTOLIC_, SYSTOLIC_SEQUENCER),

    {"signal", SYSTOLIC_SIGNAL, SYSTOLIC_SEQUENCER, {SYNCHRONISES},
     "Joins the queue, and adds count once the unit's earlier instructions have finished"},
    {"wait", SYSTOLIC_WAIT, SYSTOLIC_SEQUENCER, {SYNCHRONISES},
     "Joins the queue, and holds the unit until it can subtract count"},
    {"fence", SYSTOLIC_FENCE, SYSTOLIC_SEQUENCER, {{0}},
     "Holds the sequencer until every unit has finished its queue"},
    {"barrier", SYSTOLIC_BARRIER, SYSTOLIC_SEQUENCER, {{0}},
     "Waits as `fence` does, and then until every core of the entry has done so at a `barrier`"},
    PEEK_ROW(SYSTOLIC_PEEK, SYSTOLIC_SEQUENCER, READS("flag", OFF_CHIP),
             "Waits as `barrier` does; result = flag, a bool", isa_check_peek),
    LINK_ROWS(SYSTOLIC_SEQUENCER, OFF_CHIP, WRITABLE_DRAM),

    TILE_LOAD_ROWS("dma.load", SYSTOLIC_LOAD, SYSTOLIC_LOAD_UNIT, ON_CHIP, LOADABLE),
    {"dma.gather", SYSTOLIC_GATHER, SYSTOLIC_LOAD_UNIT,
     {RESULT(ON_CHIP), READS("source", LOADABLE), NEST, READS("indices", ON_CHIP), VALUE("step"),
      COUNT("limit")},
     "result = the element indices * step elements past source. Indices are i32 or i64; a "
     "negative one counts back from limit, and one outside -limit to limit - 1 is a fault",
     check_gather},
    {"dma.store", SYSTOLIC_STORE, SYSTOLIC_STORE_UNIT,
     {RESULT(STORABLE), READS("source", ON_CHIP), NEST},
     "result = source", isa_check_transfer},

    MATRIX_ROW(SYSTOLIC_MATRIX_MULTIPLY, SYSTOLIC_MATRIX_UNIT, ACCUMULATOR),

    VECTOR_ROWS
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
