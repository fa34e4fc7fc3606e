/* The conditions under which a program's figures hold, which every report states. */
#ifndef KILN_CLI_CONDITIONS_H
#define KILN_CLI_CONDITIONS_H

#include "cli/report.h"
#include "compiler/api.h"

/* What reports call the precision where none is asked for. */
#define NATIVE_PRECISION "native"

/* The size of a dimension with "batch" in its name, or else the first axis that a model's inputs
 * and outputs all share. 0 if there is neither. */
int64_t conditions_batch(const Program *program);

/* The target's changes are from the shipped description of its name, or else from that of `file`,
 * which may be NULL. */
json_t *conditions_json(const kiln_profile *profile, const char *file);

json_t *conditions_assumptions(const kiln_profile *profile, const Calibration *calibration,
                               const OnnxOmissions *omissions);

/* A line for each of a profile's, after `lead`. */
void conditions_print(Text *text, const char *lead, const json_t *profile);

#endif
