/* The systolic family's reference page: prose around the tables that isa_reference.c makes. */
#include "targets/systolic_isa.h"

static const char introduction[] =
    "# The systolic instruction set\n"
    "\n"
    "This page is generated from `targets/systolic_isa.c` and `targets/systolic_reference.c`;\n"
    "run the tests with `KILN_UPDATE_DOCS=1` to rewrite it. [Assembly](assembly.md) gives the\n"
    "syntax, [Targets](targets.md) the costs, and [Program files](program-file.md) the encoding.\n"
    "\n"
    "## The machine\n"
    "\n"
    "A sequencer runs the integer and control instructions itself. It reads the registers of\n"
    "every other instruction and puts it in the queue of the `load`, `store`, `matrix` or\n"
    "`vector` unit, waiting while that queue is full. A unit does its queue in order. Different\n"
    "units are ordered only by semaphores and fences.\n"
    "\n"
    "Registers hold signed 64-bit integers, and arithmetic on them wraps. At an entry `r0` holds\n"
    "the chip's index and `r1` the core's; the entry's run-time lengths follow from `r2`. Every\n"
    "other register and every semaphore starts at zero.\n"
    "\n"
    "An entry runs on one core, or on as many as its `.cores` says. They run the same code, each\n"
    "with a sequencer, units, semaphores, scratchpad and accumulator of its own, and share DRAM.\n"
    "Only `barrier` and `peek` order one core's work before another's. All cores must come to the\n"
    "same `peek`: the flag is read once, with core 0's operands, and each gets the result.\n"
    "A link instruction waits as `barrier` does, and is likewise carried out once for all cores.\n";

static const char operands[] =
    "\n"
    "| Space | Holds |\n"
    "|---|---|\n"
    "| `dram` | Inputs, outputs and temporaries |\n"
    "| `const` | Read-only DRAM, filled from the program file |\n"
    "| `state` | DRAM that starts zeroed and lasts from call to call |\n"
    "| `spad` | The scratchpad |\n"
    "| `acc` | The accumulator |\n"
    "\n"
    "## Tile instructions\n"
    "\n"
    "A tile instruction is a loop nest, `shape`, whose sizes may be zero but never negative.\n"
    "Each tensor has an address in bytes, from zero in its space, and one stride in elements for\n"
    "each dimension of the nest. Strides may be zero or negative. Any address, stride, size or\n"
    "other value may come from a register. An immediate is one value for the whole nest; from a\n"
    "register it takes the low bits.\n"
    "\n"
    "Values are unspecified if two points of a nest write one element, other than along a\n"
    "reduced dimension, or if the result overlaps an operand, other than a map that works\n"
    "exactly in place.\n"
    "\n"
    "Where there is an `accumulate` operand, zero starts the result afresh and any other value\n"
    "continues from what the result holds.\n";

static const char *const units[SYSTOLIC_UNIT_COUNT] = {
    [SYSTOLIC_SEQUENCER] = "## The sequencer\n\n"
                           "The last instruction of a program is `halt` or `jump`.\n",
    [SYSTOLIC_LOAD_UNIT] =
        "## The load unit\n\n"
        "A transfer keeps the element type. One with both ends on the chip does not use DRAM.\n",
    [SYSTOLIC_STORE_UNIT] = "## The store unit\n",
    [SYSTOLIC_MATRIX_UNIT] =
        "## The matrix unit\n\n"
        "Strides give each dimension of a product its role. It is K if the result's stride is\n"
        "zero; otherwise M if that of b is; otherwise N if that of a is; otherwise a batch.\n"
        "Several dimensions may share a role, which is how a convolution's window is addressed.\n"
        "The unit steps through the array-sized tiles itself.\n",
    [SYSTOLIC_VECTOR_UNIT] =
        "## The vector unit\n\n"
        "The operands of a map share one type, except the bool of `vec.select`. The result has\n"
        "that type too, except that a comparison gives bool and `vec.cast` gives any type. A\n"
        "reduction folds the dimensions in which the result's stride is zero.\n",
};

void systolic_print_reference(Text *text)
{
    text_format(text, "%sThere are %d registers and %d semaphores.\n%s", introduction,
                ISA_REGISTER_COUNT, SYSTOLIC_SEMAPHORE_COUNT, operands);
    isa_print_reference(text, &systolic_isa, units);
    text_add(text, isa_reductions_reference);
}
