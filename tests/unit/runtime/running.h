/* Runs and times programs written in assembly, for the tests of this layer. */
#ifndef KILN_TESTS_RUNTIME_RUNNING_H
#define KILN_TESTS_RUNTIME_RUNNING_H

#include "runtime/machine.h"
#include "runtime/timing.h"
#include "tests/unit/testing.h"

/* Assembles a valid text, given as a format, for a reference machine. It may start with `.set`
 * lines. A final `halt` is added. */
Program *program_for(const char *target, const char *format, ...) PRINTF_LIKE(2);
#define program_of(...) program_for("systolic", __VA_ARGS__)
#define simt_program_of(...) program_for("simt", __VA_ARGS__)

typedef enum { PLAIN, CHECKED, TIMED, ENGINE_COUNT } Engine;

/* Each of these runs the first entry with inputs of zeros. */
bool try_run(const Program *program, Engine engine, Error *error);

/* These three destroy the program. */
void expect_pass(Program *program, Engine engine);
void expect_fault(Program *program, Engine engine, const char *part);
/* The first output, plain and checked, must have these values; rounded ones to within an f32. */
#define EXPECT_VALUES(program, ...) \
    expect_values(program, (const double[]){__VA_ARGS__}, COUNT_OF(((double[]){__VA_ARGS__})))
void expect_values(Program *program, const double *values, int count);

#endif
