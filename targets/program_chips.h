/* What a program that runs on several chips has beyond one that runs on one. */
#ifndef KILN_TARGETS_PROGRAM_CHIPS_H
#define KILN_TARGETS_PROGRAM_CHIPS_H

#include "targets/program.h"

/* The program as one chip sees it, with only its own constants. It borrows everything, and is not
 * to be destroyed. */
Program program_on_chip(const Program *program, int chip);

/* The shape that the host has for an input or an output of which each chip has `shape`. */
Shape program_host_shape(const ProgramTensor *port, Shape shape);

/* The same for a state. */
Shape program_state_shape(const ProgramState *state, Shape shape);
bool program_splits_alike(const ProgramState *a, const ProgramState *b);

/* A state of the program, as its caller knows them: those of all stages, the first layers first. */
typedef struct {
    const ProgramState *state; /* NULL past the last */
    int stage, index;          /* the rank of the chips that have it, and its number there */
} StatePlace;

/* `entry` is a named one, or NULL for the first that has states. */
StatePlace program_find_state(const Program *program, const ProgramEntry *entry, int index);
int program_state_count(const Program *program, const ProgramEntry *entry);

/* Checks the number of chips, and the groups of the constants, inputs, outputs and states. */
bool program_validate_chips(const Program *program, Error *error);

#endif
