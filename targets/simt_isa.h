/* The SIMT family's instructions.
 *
 * An entry is a stream of launches, each of which finishes before the next starts. A launch runs
 * the code up to its `end` for every thread of every block of a grid. Blocks run in any order, and
 * meet only in atomics. Thread t of a block is lane t % W of warp t / W, where W is the target's
 * warp width; the last warp may be partial.
 *
 * Control is structured: `launch`, `for`, `if.lt`, `if` and `loop` each open a region that `end`
 * closes. The last two are divergent: they choose which lanes are active.
 *
 * The registers r0 to r255 are uniform: 64 bits, the same in all threads of a block. A block starts
 * with a copy of the stream's. In a divergent region only a `for` writes one: its counter.
 *
 * Each thread has lane registers of 32 bits, and predicates, which start unwritten, as shared
 * memory does. A value of 64 bits takes two registers, the low half first, from an even one. A
 * narrower value lies in the low bits: it is written with zeros above it, and what is above it is
 * ignored when it is read. A range of registers holds several values, and the instruction is then
 * done, and charged, once for each. Its other operands have as many values, or one that serves for
 * all. A result either is exactly an operand's registers or overlaps none of them. A predicate can
 * stand for any single bool. */
#ifndef KILN_TARGETS_SIMT_ISA_H
#define KILN_TARGETS_SIMT_ISA_H

#include "support/scalar.h"
#include "targets/isa.h"

typedef enum {
    SIMT_CONTROL = 0,
    SIMT_UNIFORM_UNIT = 1,
    SIMT_LANE_UNIT = 2,
    SIMT_MEMORY_UNIT = 3,
    SIMT_COPY_UNIT = 4,
    SIMT_MATRIX_UNIT = 5,
    SIMT_UNIT_COUNT
} SimtUnit;

enum {
    SIMT_GRID_RANK = 3,
    SIMT_MAX_WARP = 64,      /* a warp's width is a power of two from 4 to this */
    SIMT_MAX_THREADS = 4096, /* in a block, on any target */
    SIMT_MAX_NESTING = 64,
    SIMT_MAX_ACCESS_BYTES = 16, /* for a lane, in one load or store */
    SIMT_BANK_BYTES = 4,
};

/* Operands come in the order given. Mnemonics are in quotes, and .T is a type. Only what has no
 * lanes may stand outside a launch: halt, launch, padding, peek, while, for, if.lt, else, end and
 * "u.*". The first five stand nowhere else. The ids, the atomics and a shuffle's `which` have one
 * value. */
typedef enum {
    SIMT_HALT = 0x01, /* "halt": ends the entry; it stands in no region */
    /* "launch" grid, threads, registers, shared. `grid` lists up to three sizes, x first, and x
     * varies fastest among the blocks; a size of zero runs nothing. The others are numbers: threads
     * in a block, lane registers of a thread, and bytes of shared memory of a block. */
    SIMT_LAUNCH = 0x02,
    /* "padding" count. Says that so many of the next launch's `fma` operations are for elements
     * past the edge of a tensor. It costs nothing, and only keeps them out of reports of useful
     * work. */
    SIMT_PADDING = 0x03,
    SIMT_END = 0x04, /* "end" */
    /* "for" result, from, to, step. The operands are read once, and `step` is positive. `result`
     * (uniform) is set at the start of each turn, to from, from + step and so on, below `to`. */
    SIMT_FOR = 0x05,
    SIMT_IF_LT = 0x06, /* "if.lt" a, b: uniform values */
    SIMT_IF = 0x07,    /* "if" condition: a predicate, perhaps negated */
    SIMT_ELSE = 0x08,  /* "else", of either */
    SIMT_LOOP = 0x09,  /* "loop": repeats until every lane has left by `break` */
    /* "break" condition: those active lanes leave the innermost `loop`. No `for` lies between. */
    SIMT_BREAK = 0x0a,
    /* "bar": every thread of the block must be active. All that they did in shared and global
     * memory before it, finished tile copies included, is ordered before all that they do after it.
     * Nothing else orders two threads, even of one warp. */
    SIMT_BARRIER = 0x0b,
    SIMT_PEEK = 0x0c,  /* "peek" result, turn, flag (off chip) */
    SIMT_WHILE = 0x0d, /* "while" a: if it is zero, leaves the `for` that it stands directly in */

    /* Uniform integers, which wrap: result, a, b. Division truncates, and by zero gives zero. */
    SIMT_U_SET = 0x10, /* "u.set" result, a */
    SIMT_U_ADD = 0x11,
    SIMT_U_SUB = 0x12,
    SIMT_U_MIN = 0x13,
    SIMT_U_MAX = 0x14,
    SIMT_U_MUL_ADD = 0x15, /* "u.madd" result, a, b, c: a * b + c */
    SIMT_U_DIV = 0x16,
    SIMT_U_REM = 0x17,
    SIMT_BLOCK_ID = 0x18, /* "block.id" result (uniform), dimension (0 to 2) */

    /* Every instruction from here to the atomics may have a guard, as in @p0 or @!p0. */
    SIMT_THREAD_ID = 0x20, /* "thread.id" result (i32) */
    SIMT_LANE_ID = 0x21,
    SIMT_WARP_ID = 0x22,
    /* "fma.A.B" result, a, b, c: a * b + c, rounded once, with a canonical NaN. a and b have types
     * that dtype_product takes; c and the result have that type. Counts as a multiply-add. */
    SIMT_FMA = 0x23,
    SIMT_MAD = 0x24, /* "mad.T": the same for addresses, all in one 32- or 64-bit integer type */
    /* "check.T" value, low, high, in i32 or i64: an index outside low <= value < high is a fault.
     */
    SIMT_CHECK = 0x25,
    /* "shfl.idx.T" result, source, which (i32): reads `source` in another lane of the warp: lane
     * which % W; own lane xor which; own - which; own + which. Where the last three name no lane of
     * the warp, a lane reads its own. What comes from a lane that takes no part is unwritten. */
    SIMT_SHUFFLE_INDEX = 0x28,
    SIMT_SHUFFLE_XOR = 0x29,
    SIMT_SHUFFLE_UP = 0x2a,
    SIMT_SHUFFLE_DOWN = 0x2b,

    /* "ld.T" result, address and "st.T" address, source. A lane moves 1, 2, 4, 8 or 16 consecutive
     * elements, of SIMT_MAX_ACCESS_BYTES at most, and its address is a multiple of their size in
     * all. Each element has its own register. `source` may also be one uniform or immediate value.
     */
    SIMT_LOAD = 0x30,
    SIMT_STORE = 0x31,
    /* "atom.add.T" address, source, on 32- and 64-bit integers. They return nothing, so that the
     * order of the threads cannot show; two of different kinds on one address are a race. */
    SIMT_ATOMIC_ADD = 0x38,
    SIMT_ATOMIC_MIN = 0x39,
    SIMT_ATOMIC_MAX = 0x3a,
    SIMT_ATOMIC_AND = 0x3b,
    SIMT_ATOMIC_OR = 0x3c,
    SIMT_ATOMIC_XOR = 0x3d,

    /* Tile copies from global to shared memory, which the threads of a block do together. They do
     * not stand in a divergent region. The operands are those of dma.load and dma.load.pad. */
    SIMT_COPY = 0x40,        /* "cp.async" result, source, shape */
    SIMT_COPY_PADDED = 0x41, /* "cp.async.pad" result, source, shape, low, high, fill */
    SIMT_COPY_COMMIT =
        0x42, /* "cp.commit": the copies since the last one, even none, are a group */
    /* "cp.wait" count (a number): all but the newest `count` groups finish. Each thread did a part,
     * so a barrier must follow before any reads the tile. */
    SIMT_COPY_WAIT = 0x43,

    /* A fragment is a warp's tile of a matrix, whose sides are multiples of the target's M and N.
     * The matrix has as many rows as the nest `rows` has points, in row-major order, and likewise
     * for `columns`; an empty list has one point. The tile starts at the row and column that lane 0
     * has in the fragment's two i32 registers, which are not negative. Elements that lie beyond the
     * matrix touch no memory, and are unwritten in a result. A warp takes part whole or not at all.
     *
     * Element (r, c) of a tile of C columns is value (r * C + c) / W of lane (r * C + c) % W. A
     * program that learns this only from frag.row and frag.col would work under any other layout.
     */

    /* "mma" result (fragment), a, b (shared), rows, columns, depth, accumulate. result += a * b,
     * from zero if `accumulate` is zero, as host_contract defines it. `a` has a stride for each
     * dimension of `rows` and then of `depth`; `b` for each of `depth` and then of `columns`. The
     * three lists have at most MAX_RANK items in all. */
    SIMT_MMA = 0x50,
    /* "frag.ld" result (fragment), source, rows, columns and "frag.st" result, source (fragment),
     * rows, columns. The tensor, in any memory, has the fragment's type and a stride for each
     * dimension of `rows` and then of `columns`. */
    SIMT_FRAGMENT_LOAD = 0x51,
    SIMT_FRAGMENT_STORE = 0x52,
    /* "frag.row" result, fragment: an i32 for each value that the lane has of the fragment, with
     * its row in the matrix. The fragment's own registers are not read. */
    SIMT_FRAGMENT_ROW = 0x53,
    SIMT_FRAGMENT_COLUMN = 0x54, /* "frag.col" */

    /* Plus a ScalarOp, as "add.T": result, then its operands. T is the operands' type, the bool of
     * select apart; "cast.TO.FROM" and "bitcast.TO.FROM" have two. It may have a guard. */
    SIMT_MAP = 0x200,
} SimtOpcode;

extern const IsaTable simt_isa;

static inline bool simt_is_shuffle(SimtOpcode opcode)
{
    return opcode >= SIMT_SHUFFLE_INDEX && opcode <= SIMT_SHUFFLE_DOWN;
}

/* Appends the reference page, in Markdown. */
void simt_print_reference(Text *text);

#endif
