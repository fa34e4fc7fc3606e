/* What a family's backend does: it turns one kernel of planned tile IR into instructions. */
#ifndef KILN_COMPILER_BACKEND_H
#define KILN_COMPILER_BACKEND_H

#include "ir/tile.h"
#include "targets/program.h"

/* A branch or a loop in code that has labels. */
typedef struct {
    bool repeats;
    int top;                  /* where its turns start */
    int exit_count, exits[2]; /* the instructions that leave it, which have no target yet */
} OpenRegion;

/* The program being built, and what a backend has worked out about all of its kernels. */
typedef struct {
    Program *program;
    const TileProgram *tiles;
    const void *survey;
    OpenRegion regions[IR_MAX_DEPTH];
} Linking;

typedef struct {
    /* Appends to `program->code`. The kernel's work is done before the code after it starts, unless
     * that is chained, and the last kernel ends the entry. It marks the tasks that the kernel has,
     * if any. */
    bool (*emit_kernel)(const Linking *linking, const TileKernel *kernel, bool is_last,
                        ProgramTasks *tasks, Error *error);
    /* Appends the code of a mark. */
    bool (*emit_mark)(Linking *linking, const TileKernel *mark, Error *error);
    /* Adds to `program->notes` what the user should know about how the machine is used. */
    bool (*add_notes)(const Linking *linking, Error *error);
    /* Sets `linking->survey`, in the program's memory, before any kernel is emitted. May be NULL.
     */
    bool (*survey)(Linking *linking, Error *error);
    /* Checks what the validator cannot, in the finished program. May be NULL. */
    bool (*check)(const Program *program, Error *error);
} Backend;

extern const Backend systolic_backend, simt_backend, wafer_backend;

/* Builds a program with one entry from a planned module, which it takes over even when it fails. */
Program *backend_link(IrModule module, const Target *target, Error *error);

/* Adds a later entry or stage that it built, which it takes over even when it fails. The result is
 * left to be validated. */
bool backend_append(Program *program, Program *later, Error *error);

/* Adds what describe.h says to a program that it built. One that is only timed needs none of it. */
bool backend_describe(Program *program, Error *error);

/* Of a program that it built: its module, and a tap for each of `program->values`. */
const IrModule *backend_module(const Program *program);
const IrTap *backend_taps(const Program *program);

/* Adds a note, unless the program has it already. */
bool backend_note(Program *program, Error *error, const char *format, ...) PRINTF_LIKE(3);

/* Adds one for each type of product that the matrix unit lacks, and so runs on `unit`. */
bool backend_note_missing_formats(Program *program, const TileProgram *tiles, const char *unit,
                                  Error *error);

#endif
