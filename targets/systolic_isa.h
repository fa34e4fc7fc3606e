/* The systolic family's instructions.
 *
 * A sequencer runs the integer and control instructions itself. It reads the registers of every
 * other instruction and puts it in a unit's queue, waiting while that is full. Each unit does its
 * queue in order; different units are ordered only by semaphores and fences.
 *
 * That is one core. Several may run the same code (see ProgramEntry), and share only DRAM.
 *
 * A tile instruction is a loop nest, `shape`, over tensors that have one stride for each of its
 * dimensions. Sizes may be zero, and are never negative. Operands come in the order given below. */
#ifndef KILN_TARGETS_SYSTOLIC_ISA_H
#define KILN_TARGETS_SYSTOLIC_ISA_H

#include "targets/isa.h"

typedef enum {
    SYSTOLIC_SEQUENCER = 0,
    SYSTOLIC_LOAD_UNIT = 1,
    SYSTOLIC_STORE_UNIT = 2,
    SYSTOLIC_MATRIX_UNIT = 3,
    SYSTOLIC_VECTOR_UNIT = 4,
    SYSTOLIC_UNIT_COUNT
} SystolicUnit;

enum { SYSTOLIC_SEMAPHORE_COUNT = 256 };

/* "On chip" is the scratchpad or the accumulator; "off chip" is dram, const or state. */
typedef enum {
    SYSTOLIC_HALT = 0x01, /* waits as fence does, and ends the entry */
    SYSTOLIC_JUMP = ISA_JUMP,
    SYSTOLIC_BRANCH_LT = ISA_BRANCH_LT,
    SYSTOLIC_BRANCH_NE = ISA_BRANCH_NE,
    SYSTOLIC_SET = ISA_SET,
    SYSTOLIC_ADD = ISA_ADD,
    SYSTOLIC_SUB = ISA_SUB,
    SYSTOLIC_MIN = ISA_MIN,
    SYSTOLIC_MAX = ISA_MAX,
    SYSTOLIC_MUL_ADD = ISA_MUL_ADD,

    /* Semaphores start at zero. A signal takes effect once all earlier instructions of the unit
     * have finished; a wait holds the unit until it can subtract `count`. */
    SYSTOLIC_SIGNAL = 0x10,  /* unit, semaphore, count */
    SYSTOLIC_WAIT = 0x11,    /* unit, semaphore, count */
    SYSTOLIC_FENCE = 0x12,   /* the sequencer waits until every unit has finished its queue */
    SYSTOLIC_PEEK = 0x13,    /* result, turn, flag (off chip): a barrier, and then result = flag */
    SYSTOLIC_BARRIER = 0x14, /* a fence, and then the sequencer waits until every core is at one */

    /* Each waits as a barrier does, and is then carried out once, with core 0's operands. */
    SYSTOLIC_LINK_SEND = ISA_LINK_SEND,
    SYSTOLIC_LINK_RECEIVE = ISA_LINK_RECEIVE,
    SYSTOLIC_LINK_WAIT = ISA_LINK_WAIT,

    SYSTOLIC_LOAD = 0x20, /* result (on chip), source (off chip or scratchpad), shape */
    /* result, source, shape, low, high, fill (immediate). Reads only where low <= index < high,
     * each clamped to the shape, and writes `fill` elsewhere. The source's address is that of
     * index zero, which may lie outside the memory. */
    SYSTOLIC_LOAD_PADDED = 0x21,
    /* result, source, shape, indices (on chip, i32 or i64), step, limit. Each element is read from
     * index * step elements further on; a negative index counts back from `limit`, and one out of
     * range is a fault. */
    SYSTOLIC_GATHER = 0x22,
    SYSTOLIC_STORE = 0x28, /* result (dram, state or scratchpad), source (on chip), shape */

    /* result (accumulator), a, b (scratchpad), shape, accumulate. result += a * b, from zero if
     * `accumulate` is zero. Strides give each dimension its role (contraction_role), and the unit
     * steps through the array-sized tiles of b. The target must describe the format. */
    SYSTOLIC_MATRIX_MULTIPLY = 0x30,

    /* The vector unit's tensors are on chip; those of a map may also be immediates. */
    SYSTOLIC_VECTOR_DOT = ISA_VECTOR_DOT,
    SYSTOLIC_VECTOR_IOTA = ISA_VECTOR_IOTA,
    SYSTOLIC_VECTOR_REDUCE = ISA_VECTOR_REDUCE,
    SYSTOLIC_VECTOR_MAP = ISA_VECTOR_MAP,
} SystolicOpcode;

extern const IsaTable systolic_isa;

/* Appends the reference page, in Markdown. */
void systolic_print_reference(Text *text);

#endif
