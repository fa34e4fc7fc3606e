/* The systolic family's reference page: prose around the tables that isa_print.c makes. */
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
    "other register and every semaphore starts at zero.\n";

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
    [SYSTOLIC_LOAD_UNIT] = "## The load unit\n\nA transfer keeps the element type.\n",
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

static const char arithmetic[] =
    "## Arithmetic\n"
    "\n"
    "These rules fix every bit of a result, whatever the host.\n"
    "\n"
    "**Floats.** f16 and bf16 compute in f32 and round once, to nearest even. Denormals are\n"
    "kept. Every operation other than a copy or a select gives the canonical NaN (sign clear,\n"
    "only the top fraction bit set) where its result is a NaN. Each transcendental function has\n"
    "one implementation.\n"
    "\n"
    "**Integers** wrap. Division or remainder by zero gives zero. A shift's count is read as\n"
    "unsigned, and a shift by the width or more shifts every bit out.\n"
    "\n"
    "**Products** (`mat.mul`, `vec.dot`). a and b have one type, or are each i8 or u8. The\n"
    "result is f32 for f16 and bf16, i32 for integers narrower than that, and otherwise their\n"
    "own type. Each result is a chain of fused multiply-adds over its K dimensions in row-major\n"
    "order. bf16 alone differs: the flattened K goes in pairs, the odd element first and a\n"
    "missing one as +0, and denormal operands and sums are flushed to zero.\n"
    "\n"
    "**Reductions** keep the type, and start afresh from the operation's identity. The nest is\n"
    "walked in row-major order with result = op(result, x). If the last dimension is kept, x is\n"
    "one element. If it is reduced, x is the fold of a whole row: element i goes to partial i %\n"
    "16, each partial starting from the identity, and then partial[j] = op(partial[j], partial[j\n"
    "+ w]) for w = 8, 4, 2, 1.\n";

static void print_accepted_types(Text *text)
{
    static const struct {
        unsigned traits;
        const char *name;
    } groups[] = {
        {SCALAR_ON_ANY, "Any type"},     {SCALAR_ON_NUMBER, "Floats and integers"},
        {SCALAR_ON_FLOAT, "Floats"},     {SCALAR_ON_BITS, "Integers and bool"},
        {SCALAR_ON_INTEGER, "Integers"},
    };
    text_add(text,
             "| Operands | Operations; those in bold take `vector.slow` cycles |\n|---|---|\n");
    for (int i = 0; i < COUNT_OF(groups); i++) {
        text_format(text, "| %s |", groups[i].name);
        for (int op = 0, listed = 0; op < SCALAR_OP_COUNT; op++) {
            const ScalarOpInfo *info = &scalar_op_info[op];
            const char *bold = info->traits & SCALAR_SLOW ? "**" : "";
            if ((info->traits & SCALAR_ON_ANY) == groups[i].traits)
                text_format(text, "%s %s%s%s", listed++ ? "," : "", bold, info->name, bold);
        }
        text_add(text, " |\n");
    }
}

void systolic_print_reference(Text *text)
{
    text_format(text, "%sThere are %d registers and %d semaphores.\n%s", introduction,
                ISA_REGISTER_COUNT, SYSTOLIC_SEMAPHORE_COUNT, operands);
    for (int unit = 0; unit < SYSTOLIC_UNIT_COUNT; unit++) {
        text_format(text, "\n%s\n", units[unit]);
        isa_print_reference(text, &systolic_isa, unit);
    }
    text_add(text, "\n");
    print_accepted_types(text);
    text_format(text, "\n%s", arithmetic);
}
