/* The conditions under which a program's figures hold, which every report states. */
#ifndef KILN_CLI_CONDITIONS_H
#define KILN_CLI_CONDITIONS_H

#include "cli/report.h"

#define CONDITIONS_ASSUMED_RANGES "made-up ranges, since there is no calibration"

/* The size of a dimension with "batch" in its name, or else the first axis that a model's inputs
 * and outputs all share. 0 if there is neither. */
int64_t conditions_batch(const Program *program);

/* The target's changes are from the shipped description of its name, or else from that of `file`,
 * which may be NULL. */
json_t *conditions_json(const Program *program, const char *file);

/* These take a profile's JSON. As "systolic with matrix.rows=32". */
void conditions_print_target(Text *text, const json_t *profile);
/* A line for each, after `lead`. */
void conditions_print(Text *text, const char *lead, const json_t *profile);

#endif
