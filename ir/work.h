/* How much arithmetic a graph asks for, before any pass or machine. */
#ifndef KILN_IR_WORK_H
#define KILN_IR_WORK_H

#include "ir/graph.h"

/* The multiply-adds of the products and convolutions that the outputs need and that are not
 * constant. A branch counts as the dearer of its two sides, and a loop as many times as its limit,
 * or once if it has none. The count stops at INT64_MAX. */
bool ir_count_macs(const IrGraph *graph, int64_t *macs, Error *error);

#endif
