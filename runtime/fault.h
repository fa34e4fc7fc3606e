/* The errors of a running program: a cause, then a line for each instruction involved. */
#ifndef KILN_RUNTIME_FAULT_H
#define KILN_RUNTIME_FAULT_H

#include <inttypes.h>

#include "runtime/steps.h"
#include "targets/program.h"

#define FAULT_STEP_LIMIT "the run has not halted within its limit of %" PRId64 " steps"

/* Appends a line with an instruction's index, kernel and text. */
void fault_cite(Text *message, const Program *program, int instruction);
/* Appends the model's nodes that an instruction computes, as `, in node "a"`, if it has any. */
void fault_name_nodes(Text *message, const Program *program, int instruction);

/* These return false. The first two free `message`, and the second cites an instruction in it. */
bool fault_raise(Text *message, Error *error);
bool fault_raise_at(Text *message, const Program *program, int instruction, Error *error);
bool fault_at(const Program *program, int instruction, Error *error, const char *format, ...)
    PRINTF_LIKE(4);
bool fault_bad_index(const Program *program, int instruction, int64_t index, int64_t limit,
                     Error *error);
/* For a run that has met either of its limits. */
bool fault_at_limit(const Program *program, int instruction, RunLimits limits, Error *error);
/* For a run whose counts reach TIMING_LIMIT. */
bool fault_too_long(const Program *program, int instruction, Error *error);
bool fault_between(const Program *program, int first, int second, Error *error, const char *format,
                   ...) PRINTF_LIKE(5);

#endif
