/* Appends a tiled kernel to a tile program: as one kernel, or as its parts, last first. */
#ifndef KILN_PASSES_KERNEL_WRITER_H
#define KILN_PASSES_KERNEL_WRITER_H

#include "passes/tiling.h"

typedef struct {
    TileProgram *program;
    Arena *arena; /* the program's */
    const Target *target;
    int *tensors;     /* of the values that the kernels name */
    IrValue partials; /* a further place among those, for the partial results of a split */
    Kernel *parts;    /* room for PART_COUNT */
    TileKernel draft;
} KernelWriter;

/* `out` has its name, origins and depth. */
bool kernel_write(KernelWriter *writer, TileKernel out, const Kernel *kernel,
                  const KernelTiling *tiling, int destination, Error *error);

/* Both give NULL when memory runs out. */
const char *kernel_name(Arena *arena, const IrGraph *graph, const Kernel *kernel);
const char *kernel_name_part(Arena *arena, const char *whole, const char *ending);

#endif
