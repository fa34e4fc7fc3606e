/* What a backend does, on any family, for a program that runs on several chips. */
#ifndef KILN_COMPILER_SYSTEM_H
#define KILN_COMPILER_SYSTEM_H

#include "compiler/backend.h"

/* Appends the instructions of an exchange or an await. */
bool system_emit_link(const Linking *linking, const TileKernel *mark, Error *error);

/* Gives a program, whose constants have the size of one chip's, the module's chips, its split
 * ports, and as many images of the constants as differ. False if they would be too large. */
bool system_adopt(Program *program, const IrModule *module, Error *error);

/* Makes room for the constants of a program that is to be appended. */
bool system_join_images(Program *program, const Program *later, Error *error);

/* Whether a stage of a pipeline receives inputs, or sends outputs, by their kind of tensor. */
bool system_passes(const IrModule *module, TileTensorKind kind);
/* Appends a kernel that does so, if it does. The first layers have the highest rank, so that the
 * outputs end on chip 0. */
bool system_emit_passing(const Linking *linking, const IrModule *module, TileTensorKind kind,
                         Error *error);
/* Whether a chip runs that graph. */
bool system_has_chip(const IrSystem *system, int chip);

/* Writes one chip's constants, and gives their size. */
typedef bool ImageWriter(void *context, int chip, const Sink *sink, int64_t *size_bytes,
                         Error *error);

/* Writes every image, each by calling `produce` for one of its chips. */
bool system_produce(const Program *program, ImageWriter *produce, void *context, const Sink *sink,
                    Error *error);

#endif
