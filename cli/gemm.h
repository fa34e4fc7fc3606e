/* --gemm MxNxK: a matrix product in place of a model. */
#ifndef KILN_CLI_GEMM_H
#define KILN_CLI_GEMM_H

#include "cli/command.h"

/* Compiles it into `call->program`. Messages then call the operand by the option. */
bool gemm_open(Invocation *call);

/* For any option that stands in for a model. The first refuses a model and what is about one, and
 * names the operand. The second takes the type of the elements from --precision. */
bool gemm_stand_in(Invocation *call, Option option);
bool gemm_take_type(Invocation *call, Option option, DType *dtype);

#endif
