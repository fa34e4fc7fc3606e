/* The kinds of block that a launch has shown so far. */
#ifndef KILN_RUNTIME_SIMT_TIMING_KINDS_H
#define KILN_RUNTIME_SIMT_TIMING_KINDS_H

#include "runtime/simt/timing/sample.h"

typedef struct {
    const bool *hits;
    Path path;
} KnownPath;

typedef struct {
    Sample sample;
    int64_t number; /* of the sample */
    ARRAY(KnownPath) paths;
    /* For the wave in progress. */
    int64_t blocks;
    Path path;
} Kind;

enum { RECENT_KINDS = 256 };

/* Starts zeroed but for the sampler. */
typedef struct {
    Sampler *sampler;
    Arena arena;
    Kind *recent[RECENT_KINDS]; /* the last to be met first */
    int recent_count;
    int64_t made;
    int64_t differences[MAX_TERMS]; /* of the block last found, by the terms of its kind */
} Kinds;

/* Runs the block if it is of no recent kind, guessing that its reads will hit as `hits` says. */
Kind *kinds_find(Kinds *kinds, int64_t number, const bool *hits, Error *error);
/* Sets `kind->path`. */
bool kinds_find_path(Kinds *kinds, Kind *kind, const bool *hits, Error *error);
/* Frees every kind. More can be found afterwards. */
void kinds_clear(Kinds *kinds);

#endif
