/* The wafer family's reference page: prose around the tables that isa_reference.c makes. */
#include "targets/wafer_isa.h"

static const char introduction[] =
    "# The wafer instruction set\n"
    "\n"
    "This page is generated from `targets/wafer_isa.c` and `targets/wafer_reference.c`; run the\n"
    "tests with `KILN_UPDATE_DOCS=1` to rewrite it. [Assembly](assembly.md) gives the syntax,\n"
    "[Wafer timing](timing-wafer.md) the costs, and [Program files](program-file.md) the "
    "encoding.\n"
    "\n"
    "## The machine\n"
    "\n"
    "An entry is a list of programs that ends in `halt`. Each is shared by a rectangle of the\n"
    "[logical mesh](wafer.md#defects), in which x is a column and y a row. `cores x, y, width, "
    "grid`\n"
    "numbers its cores by their coordinates in `grid`, in row-major order, and lays them out in "
    "rows\n"
    "of `width` from (x, y) on. So `cores 0, 0, 8, [4, 8]` is four rows of eight, with the row as\n"
    "dimension 0. Programs run at the same time, but those that share a core take turns in the\n"
    "order of the list. A program starts again for each input.\n"
    "\n"
    "A core reaches only its own scratchpad, which holds its code too: that of all its `cores`\n"
    "programs and of the largest `cores.streamed` one, at the top, in the size of its encoding.\n"
    "Every tensor lies within one buffer of its program, the same one on all cores. Its address\n"
    "need not be aligned. A buffer's copies lie end to end, and addresses name the first.\n"
    "\n"
    "Registers hold signed 64-bit integers, and arithmetic on them wraps. When a program starts,\n"
    "`r0` holds the chip's index and `r1` the core's number in its rectangle; the entry's "
    "run-time\n"
    "lengths follow from `r2`, and every other register is zero, or as the instructions between\n"
    "programs have left it.\n"
    "\n"
    "Those may be `peek`, link instructions, jumps, branches and the integer instructions.\n"
    "Programs with no such instruction or label between them are a stretch. A stretch starts once\n"
    "the one before has ended, and only `send.kept` reaches beyond its own.\n";

static const char operands[] =
    "\n"
    "The cores of a rectangle go through their program together. Addresses, sizes, the bounds of\n"
    "padding, `start` and `first` may differ between them; every other value, and the way that a\n"
    "branch goes, must be the same for all. A register is a sum of terms that each depend on one\n"
    "coordinate, so where both operands of `min`, `max` or a product differ between cores, and "
    "for\n"
    "`min`, `max` and `div.up` where either does, that must be along a single dimension.\n"
    "\n"
    "| Space | Holds |\n"
    "|---|---|\n"
    "| `spad` | The core's scratchpad |\n"
    "| `host` | The entry's inputs, which are only read, and its outputs, which are only written; "
    "with several chips, also their [messages](links.md#instructions) "
    "|\n"
    "| `const` | The constants of the program file, in the host or its "
    "[tiers](timing-wafer.md#tiers) |\n"
    "| `state` | Nothing: an address is an element's place within the entry's "
    "[state](lengths.md#state) |\n"
    "| `msg` | Nothing: an address is an element's place within a channel's message |\n"
    "\n"
    "## Tile instructions\n"
    "\n"
    "A tile instruction is a loop nest, `shape`, whose sizes may be zero but never negative.\n"
    "Each tensor has an address in bytes and one stride in elements for each dimension of the "
    "nest.\n"
    "Strides may be zero or negative, but each stride of a result in `spad` must step past all "
    "the\n"
    "smaller ones' elements, other than along a reduced dimension. Operands are read before the\n"
    "result is written. Where there is an `accumulate` operand, zero starts the result afresh and\n"
    "any other value continues from what the result holds. That goes for an empty reduced\n"
    "dimension too. On a core where a tensor has no elements, its address does not matter.\n";

static const char *const units[WAFER_UNIT_COUNT] = {
    [WAFER_CONTROL] =
        "## Control\n\n"
        "Every core of a rectangle does these, whatever `among` says. A rectangle, a\n"
        "dimension and a buffer are given by numbers, not registers.\n",
    [WAFER_EDGE] =
        "## The edge\n\n"
        "Data goes straight to or from the nearer edge: along its row if `route` is 0, and along\n"
        "its column if that is 1. A `preload` must still come before the instructions that read\n"
        "its result, and may not be repeated by a loop. Through an all-to-all exchange, here and\n"
        "in the fabric, `route` has no effect.\n\n"
        "The state lies in the cores, and `hold` tells the host where, so that it can set and "
        "fetch it\n"
        "between runs. No two cores hold one element, and each `hold` of a buffer names the same "
        "ones,\n"
        "in equal steps from core to core. It comes before the buffer's other uses. Those are "
        "parts of\n"
        "its result that go along its dimensions, and all cores read one at the same address.\n",
    [WAFER_FABRIC] =
        "## The fabric\n\n"
        "A channel is a set of fixed routes into one program, from the programs that send on it.\n"
        "Its message is one `send` from each of those. Every sending core says which elements it\n"
        "has, and every receiving core which it wants; each element then travels from the one "
        "core\n"
        "to the other, first along the row if `route` is 0 and first along the column if it is 1.\n"
        "An element that nobody wants does not travel. Cores whose operands do not depend on some\n"
        "dimensions of the grid want the same tile, which reaches one of them and is multicast to\n"
        "the rest. That holds for `in` too.\n\n"
        "The fabric stores nothing. A tile stays in its sender's buffer, which must not be "
        "written,\n"
        "until it has served `rounds` receives; a further `send` on that channel waits till then.\n"
        "No element may be sent twice, all have one type, and their addresses are multiples of "
        "its\n"
        "size. A receive counts as a round even if it wants nothing, and may not write what its\n"
        "own message reads. A `send` for no rounds does nothing.\n\n"
        "In `multicast` and `reduce`, the operands are the same all along the dimension. Only the\n"
        "cores that `among` leaves take part, so the root and the last core are among those.\n"
        "`reduce` starts from the operation's identity and takes the cores in ascending order.\n",
    [WAFER_VECTOR_UNIT] =
        "## The vector unit\n\n"
        "The operands of a map share one type, except the bool of `vec.select`. The result has\n"
        "that type too, except that a comparison gives bool and `vec.cast` gives any type. A\n"
        "product or a reduction folds the dimensions in which the result's stride is zero. In the\n"
        "last dimension of `vec.pick`, the strides of the result and of the indices are zero. It\n"
        "counts as reading all of its table, and all of its result if it accumulates.\n",
    [WAFER_MATRIX_UNIT] =
        "## The matrix unit\n\n"
        "A core has one if its description gives a `matrix.format`. It computes what `vec.dot`\n"
        "does. The dimensions along which only a moves are the M of `matrix.shape`, and those\n"
        "along which only b moves are its N.\n",
};

void wafer_print_reference(Text *text)
{
    text_format(
        text, "%sThere are %d registers, %d channels and up to %d dimensions of a grid.\n%s",
        introduction, ISA_REGISTER_COUNT, WAFER_CHANNEL_COUNT, WAFER_MAX_GRID_RANK, operands);
    isa_print_reference(text, &wafer_isa, units);
    text_add(text, isa_reductions_reference);
}
