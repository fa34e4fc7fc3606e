/* Writes the IR after each stage of a compilation into one directory. */
#ifndef KILN_COMPILER_DUMP_H
#define KILN_COMPILER_DUMP_H

#include "ir/text.h"

/* With a NULL directory every function here does nothing. */
typedef struct {
    const char *directory;
    int count;
    Text side_path, written; /* the second has the dumps' names */
    OutputFile side_output;
    IrSideFile side;
} Dumper;

/* After a success, call dump_finish. */
bool dump_start(Dumper *dumper, const char *directory, Error *error);
/* Writes NN-STAGE.kir. All dumps share constants.bin. */
bool dump_stage(Dumper *dumper, const IrModule *module, const char *stage, Error *error);
/* Keeps what has been dumped even if `error` has failed, since that is when it is wanted. */
bool dump_finish(Dumper *dumper, Error *error);

#endif
