/* Chooses which way a load's words go first. */
#ifndef KILN_COMPILER_WAFER_ROUTING_H
#define KILN_COMPILER_WAFER_ROUTING_H

#include "passes/wafer/flows.h"

Route route_of_load(const TileProgram *program, const Flows *flows, const TileKernel *kernel,
                    const TileStatement *load);
/* To and from the host, across the rectangle's longer side. */
Route route_of_edge(const TileKernel *kernel);

#endif
