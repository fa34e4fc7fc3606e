/* The SIMT family's reference page: prose around the tables that isa_reference.c makes. */
#include "targets/simt_isa.h"

static const char introduction[] =
    "# The SIMT instruction set\n"
    "\n"
    "This page is generated from `targets/simt_isa.c` and `targets/simt_reference.c`; run the\n"
    "tests with `KILN_UPDATE_DOCS=1` to rewrite it. [Assembly](assembly.md) gives the syntax,\n"
    "[Targets](targets.md) the machine, and [Program files](program-file.md) the encoding.\n"
    "\n"
    "## The machine\n"
    "\n"
    "An entry is a stream of launches, each of which finishes before the next starts. A launch\n"
    "runs the code up to its `end` for every thread of every block of a grid. Blocks run in any\n"
    "order, and meet only in atomics. Thread t of a block is lane t % W of warp t / W, where W is\n"
    "`cores.warp`; the last warp may be partial. Only `bar` orders two threads, even of one warp,\n"
    "except that a warp's instructions on fragments are ordered among themselves.\n"
    "\n"
    "A launch is refused before anything runs if one block needs more threads, warps, registers\n"
    "or shared memory than a core has. Registers go to whole warps.\n"
    "\n"
    "| Space | Holds |\n"
    "|---|---|\n"
    "| `global` | Inputs, outputs and temporaries |\n"
    "| `const` | Read-only DRAM, filled from the program file |\n"
    "| `state` | DRAM that starts zeroed and lasts from call to call |\n"
    "| `shared` | A block's own memory, which starts unwritten |\n"
    "\n";

static void print_registers(Text *text)
{
    text_format(
        text,
        "| Registers | Bits | Belong to | Start |\n"
        "|---|---|---|---|\n"
        "| Uniform, `r0` to `r%d` | 64 | The stream, and each block | In a block, as a copy of the "
        "stream's. In the stream, with the chip's index in `r0`, the entry's run-time lengths from "
        "`r2`, and zeros |\n"
        "| Lane, `v0` to `v%d`, as many as the launch says | 32 | Each thread | Unwritten |\n"
        "| Predicates, `p0` to `p%d` | 1 | Each thread | Unwritten |\n",
        ISA_REGISTER_COUNT - 1, ISA_LANE_REGISTER_COUNT - 1, ISA_PREDICATE_COUNT - 1);
}

static const char *const units[SIMT_UNIT_COUNT] = {
    [SIMT_CONTROL] =
        "## Control\n\n"
        "`launch`, `for`, `if.lt`, `if` and `loop` each open a region that `end` closes, up to 64\n"
        "deep. `if` and `loop` are divergent: they choose which lanes are active. An entry starts\n"
        "in no region, and the last instruction of a program is `halt`.\n\n"
        "`halt`, `launch`, `padding`, `peek`, `while` and `link.*` stand only outside a launch. "
        "`for`,\n"
        "`if.lt`, `else`, `end` and the `u.` instructions stand on either side, and everything "
        "else\n"
        "only inside.\n",
    [SIMT_UNIFORM_UNIT] = "## Uniform integers\n\n"
                          "These cannot stand in a divergent region.\n",
    [SIMT_LANE_UNIT] =
        "## Lanes\n\n"
        "An operand with a type is lane registers or, unless it is the result, an immediate or "
        "the\n"
        "low bits of a uniform register. A predicate can stand for any single bool. A value of 64\n"
        "bits takes two registers, the low half first, from an even one. A narrower value lies in\n"
        "the low bits: it is written with zeros above it, and what is above it is ignored when it\n"
        "is read. A bool is one bit. `sum` is the type of the products of T and U; see\n"
        "[Arithmetic](#arithmetic).\n\n"
        "A range such as `v[4:7]` holds several values, and the instruction is done, and charged,\n"
        "once for each. Its other operands have as many values, or one that serves for all. A\n"
        "result is exactly an operand's registers or overlaps none of them. An id is one value,\n"
        "and so is a shuffle's `which`.\n\n"
        "With a guard, `@p0` or `@!p0`, only the active lanes where it holds take part. Where\n"
        "`shfl.xor`, `shfl.up` or `shfl.down` names no lane of the warp, a lane reads its own.\n"
        "What a shuffle takes from a lane that takes no part is unwritten.\n",
    [SIMT_MEMORY_UNIT] =
        "## Loads, stores and atomics\n\n"
        "These may have a guard. An address is in bytes: the sum of a uniform register, a lane\n"
        "register as an i32 or a pair as an i64, and a number. A lane moves 1, 2, 4, 8 or 16\n"
        "elements, of at most 16 bytes in all, and its address is a multiple of that size. Each\n"
        "element has its own register. A load's result may overlap its address register.\n\n"
        "An atomic takes one integer of 32 or 64 bits. It returns nothing, so that the order of "
        "the\n"
        "threads cannot show. Two of different kinds on one address are a race.\n",
    [SIMT_COPY_UNIT] =
        "## Tile copies\n\n"
        "The threads of a block copy a tile together while they go on with other work, so these\n"
        "cannot stand in a divergent region. A tensor has an address in bytes and one stride in\n"
        "elements for each dimension of `shape`. Strides may be zero or negative, and any of "
        "these\n"
        "numbers may come from a uniform register. A copy keeps the element type. A tensor's\n"
        "address, here and for fragments, need not be aligned.\n\n"
        "Each thread does a part, so a `bar` must follow the `cp.wait` before any reads the "
        "tile.\n",
    [SIMT_MATRIX_UNIT] =
        "## Fragments\n\n"
        "A fragment is a warp's tile of a matrix. Its sides are multiples of the M and N of\n"
        "`matrix.shape`, and a machine without a matrix unit has none. The matrix has as many "
        "rows\n"
        "as the nest `rows` has points, in row-major order, and likewise for `columns`; an empty\n"
        "list has one point. The lists of an instruction have at most 16 sizes in all.\n\n"
        "The tile starts at the row and column that lane 0 has in the fragment's last two\n"
        "registers. They are i32, are not negative, and lie outside the result. Elements beyond "
        "the\n"
        "matrix touch no memory, and are unwritten in a result. A warp takes part whole or not at\n"
        "all.\n\n"
        "A fragment's elements are ordinary lane registers, so an epilogue needs no memory. "
        "Element\n"
        "(r, c) of a tile of C columns is value (r C + c) / W of lane (r C + c) % W; `frag.row` "
        "and\n"
        "`frag.col` tell a program so.\n",
};

void simt_print_reference(Text *text)
{
    text_add(text, introduction);
    print_registers(text);
    isa_print_reference(text, &simt_isa, units);
}
