/* What a program that runs on several chips has beyond one that runs on one. */
#ifndef KILN_TARGETS_PROGRAM_CHIPS_H
#define KILN_TARGETS_PROGRAM_CHIPS_H

#include "targets/program.h"

/* The program as one chip sees it, with only its own constants. It borrows everything, and is not
 * to be destroyed. */
Program program_on_chip(const Program *program, int chip);

/* The shape that the host has for an input or an output of which each chip has `shape`. */
Shape program_host_shape(const ProgramTensor *port, Shape shape);

/* Checks the number of chips, and the groups of the constants, inputs and outputs. */
bool program_validate_chips(const Program *program, Error *error);

#endif
