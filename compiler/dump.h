/* Shows the IR as a compilation goes on: as files with an index, as text, or as a picture. */
#ifndef KILN_COMPILER_DUMP_H
#define KILN_COMPILER_DUMP_H

#include "ir/census.h"
#include "targets/target.h"

/* The stage before the first pass. */
#define DUMP_IMPORT "import"

/* What cannot be taken back waits here until it is known which of the rival compilations has won.
 * Each of them starts it afresh. */
typedef struct {
    Text listing, picture;
} HeldDumps;

/* Zeroed, it asks for nothing. */
typedef struct {
    const char *directory;     /* gets a numbered .kir file for each stage, and an index */
    const char *const *stages; /* if there are any, only these are dumped */
    int stage_count;
    /* Without a directory, it is given the text of those stages, with large constants absent. */
    void (*print)(void *context, const char *text);
    void *print_context;
    const char *picture_path; /* gets the graph as it stands before tiling */
    HeldDumps *held;          /* the last two need this, which compile_file sets */
} DumpOptions;

static inline bool dump_is_wanted(const DumpOptions *options)
{
    return options->directory || options->stage_count || options->picture_path;
}

/* Hands over what is held, even if `error` has failed, and frees it. False if the picture cannot be
 * written. */
bool dump_release(const DumpOptions *options, Error *error);

/* The stage in a file's name, if that is NN-STAGE.kir; otherwise NULL. */
const char *dump_stage_of(const char *name, int *number);

typedef struct {
    const DumpOptions *options;
    int count;
    Text side_path, written; /* the second has the dumps' names */
    OutputFile side_output;
    IrSideFile side;
    Text index;
    Census *censuses; /* of this stage and the last, in turns */
    CensusMemory memory;
} Dumper;

/* A `remark`, which may be NULL, heads the index or the text. After a success, call dump_finish. */
bool dump_start(Dumper *dumper, const DumpOptions *options, const char *remark, Error *error);
/* Writes NN-STAGE.kir. All dumps share constants.bin. */
bool dump_stage(Dumper *dumper, const IrModule *module, const char *stage, Error *error);
/* Tells the index which pass `error` comes from. */
void dump_failure(Dumper *dumper, const char *stage, const Error *error);
bool dump_picture(Dumper *dumper, const IrModule *module, const Target *target, Error *error);
/* Keeps what has been dumped even if `error` has failed, since that is when it is wanted. */
bool dump_finish(Dumper *dumper, Error *error);

#endif
