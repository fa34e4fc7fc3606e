/* A wafer's steps in a journal. A step is one instruction of a rectangle, and has the writes of
 * each of its cores. These do nothing unless the journal wants the instruction. */
#ifndef KILN_RUNTIME_WAFER_JOURNALING_H
#define KILN_RUNTIME_WAFER_JOURNALING_H

#include "runtime/wafer/conductor.h"
#include "runtime/wafer/sheet.h"

/* Reports that the order's result takes the values of `sheet`. */
void wafer_journal_result(const Conductor *conductor, const Order *order, const Sheet *sheet);
/* Ends the step of an instruction that is done. `rectangle` is NULL between programs. */
bool wafer_journal_step(const Conductor *conductor, const Rectangle *rectangle, int instruction,
                        Error *error);

#endif
