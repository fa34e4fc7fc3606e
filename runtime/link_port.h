/* Where a chip's engine meets the rest of a system. Every family hands its link instructions to
 * links_call, once all that the chip did before them has finished. */
#ifndef KILN_RUNTIME_LINK_PORT_H
#define KILN_RUNTIME_LINK_PORT_H

#include "runtime/memory.h"
#include "runtime/shadow.h"
#include "runtime/timing.h"

/* An instruction with its registers read. It is in bounds whichever chip carries it out. */
typedef struct {
    int instruction, opcode;
    Space space;
    DType dtype;
    int64_t address, count; /* of a row's elements; the count of a wait is its `pending` */
    int64_t rows, step;     /* the rows begin so many elements apart */
    ChipGroup group;
    int64_t hop, pitch, shift;
} LinkOrder;

typedef struct {
    int instruction;
    const int64_t *registers;
    /* Only in timing: when it is issued, and the counts of its kernel. */
    int64_t cycle;
    TimingCounts *counts;
    int64_t held_cycles; /* is set to how long it holds the chip */
} LinkCall;

/* A chip is timed twice. The first time may leave results here that no wait changes, for the second
 * to read in the same order. */
typedef struct {
    Arena *arena; /* NULL the second time */
    ARRAY(const void *) results;
    bool is_partial; /* so they cannot be used */
} Worksheet;

typedef struct LinkPort {
    int chip;
    bool (*carry_out)(struct LinkPort *port, const LinkOrder *order, LinkCall *call, Error *error);
    /* A machine sets these for each run. The second is NULL unless that is checked. */
    const Memories *memories;
    Shadow *shadow;
    Worksheet worksheet; /* only in timing */
} LinkPort;

/* `port` is NULL in a program for one chip, which makes the instruction a fault. */
bool links_call(LinkPort *port, const Program *program, LinkCall *call, Error *error);

/* The elements that a link instruction would move, which count as steps where they are moved. */
double link_points(const IsaInstruction *instruction, const int64_t *registers);

static inline int link_port_chip(const LinkPort *port)
{
    return port ? port->chip : 0;
}

static inline int64_t link_order_row_bytes(const LinkOrder *order)
{
    return order->count * dtype_size(order->dtype);
}

static inline int64_t link_order_step_bytes(const LinkOrder *order)
{
    return order->step * dtype_size(order->dtype);
}

static inline int64_t link_order_bytes(const LinkOrder *order)
{
    return order->rows * link_order_row_bytes(order);
}

/* These two are of a send or a receive. */
static inline int link_order_peer(const LinkOrder *order, int chip)
{
    return group_peer(order->group, chip,
                      order->opcode == ISA_LINK_SEND ? order->hop : -order->hop);
}

static inline int64_t link_order_address(const LinkOrder *order, int chip)
{
    return order->address +
           order->pitch * group_rank(order->group, chip, order->shift) * dtype_size(order->dtype);
}

#endif
