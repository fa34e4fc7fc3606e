/* The cost model that guides the tile search on SIMT machines. */
#ifndef KILN_PASSES_SIMT_COST_H
#define KILN_PASSES_SIMT_COST_H

#include "passes/simt/survey.h"

/* The estimated cycles of the launch, or infinity. It sets the best number of stages. It may also
 * give infinity in place of `ceiling` or more. */
double simt_spread_cost(const TileSurvey *survey, Tiling *tiling, double ceiling);

#endif
