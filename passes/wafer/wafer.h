/* The wafer family's passes, as PassFamily describes them. */
#ifndef KILN_PASSES_WAFER_WAFER_H
#define KILN_PASSES_WAFER_WAFER_H

#include "passes/family.h"

void wafer_lay_out(Kernel *kernel);
const TileChoice *wafer_survey(const IrGraph *graph, const PassContext *context, GraphTimer *timer,
                               Arena *arena, Error *error);
bool wafer_offer_states(TileProgram *program, Arena *arena, Error *error);
bool wafer_schedule(TileProgram *program, const Target *target, Arena *arena, Error *error);
bool wafer_plan_buffers(TileProgram *program, const Target *target, Error *error);

#endif
