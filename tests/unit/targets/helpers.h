/* What the tests of this layer share. */
#ifndef KILN_TESTS_TARGETS_HELPERS_H
#define KILN_TESTS_TARGETS_HELPERS_H

#include "targets/assembly.h"
#include "tests/unit/testing.h"

/* A reference machine with settings: SYSTOLIC("matrix.rows=8"), or SIMT(NULL). */
#define SYSTOLIC(...) target_with("systolic", (const char *[]){__VA_ARGS__, NULL})
#define SIMT(...) target_with("simt", (const char *[]){__VA_ARGS__, NULL})
Target target_with(const char *name, const char *const *settings);

/* Assembles a text that must be valid, for the reference machine unless it has a `.target`. */
Program *assemble(const char *text);
/* A program that uses every section of the file. */
extern const char sample_program[];

/* The caller frees these. */
Text read_bytes(const char *path);
Text saved_bytes(const Program *program);

void assert_same_bytes(const Text *a, const Text *b);
/* Disassembling and assembling must give the same file. */
void assert_round_trip(const Program *program);

#endif
