/* What a backend does, on any family, for a program that runs on several chips. */
#ifndef KILN_COMPILER_SYSTEM_H
#define KILN_COMPILER_SYSTEM_H

#include "compiler/backend.h"

/* Appends the instructions of an exchange or an await. */
bool system_emit_link(const Linking *linking, const TileKernel *mark, Error *error);

/* Gives a program, whose constants have the size of one chip's, the module's chips, its split
 * ports, and as many images of the constants as differ. False if they would be too large. */
bool system_adopt(Program *program, const IrModule *module, Error *error);

/* Writes one chip's constants, and gives their size. */
typedef bool ImageWriter(void *context, const Sink *sink, int64_t *size_bytes, Error *error);

/* Writes every image, each by calling `produce` with the graph set to one of its chips. */
bool system_produce(const Program *program, IrGraph *graph, ImageWriter *produce, void *context,
                    const Sink *sink, Error *error);

#endif
