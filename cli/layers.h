/* verify --layers: each named value of a program, against the interpreter's on the model as it was
 * read. */
#ifndef KILN_CLI_LAYERS_H
#define KILN_CLI_LAYERS_H

#include "cli/runner.h"
#include "ir/compare.h"
#include "ir/taps.h"

typedef struct {
    const IrTap *tap; /* of the model as it was read */
    const ProgramValue *value;
    IrRanges ranges; /* in the program */
    Tensor got;      /* of DTYPE_NONE if the program lacks it, or it is an unquantized input */
    Likeness likeness;
    double saturation; /* NaN unless it is quantized */
} Layer;

typedef struct {
    Layer *items; /* one for each tap */
    int count;
} Layers;

/* Compiles the model again with `options`, keeping its values, and runs that and the interpreter.
 * This replaces the call's program, machine and module, from which the layers borrow. */
bool layers_measure(Invocation *call, Runner *runner, CompileOptions options, Layers *layers);
/* Measures them, lists them, and says where the loss comes from. */
bool layers_report(Invocation *call, Runner *runner, CompileOptions options);

#endif
