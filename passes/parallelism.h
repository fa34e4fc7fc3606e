/* How a model is spread over chips. */
#ifndef KILN_PASSES_PARALLELISM_H
#define KILN_PASSES_PARALLELISM_H

#include "support/chip_group.h"
#include "support/error.h"
#include "support/text.h"

/* From the nearest chips to the farthest. */
typedef enum { PARALLEL_TENSOR, PARALLEL_PIPELINE, PARALLEL_DATA, PARALLEL_KINDS } ParallelKind;

/* In a request, the ways of a kind that are left to the compiler: any number, or at least 2. */
enum { WAYS_ANY = 0, WAYS_SEVERAL = -1 };

/* Zeroed, it is one chip, or `auto` once it has more. */
typedef struct {
    int chips;
    int ways[PARALLEL_KINDS];
    int stage; /* of a pipeline: the one that is being compiled, from 0 for the first layers */
} Parallelism;

/* Reads "auto", or a list such as "tensor=8,data", into the ways. */
bool parallelism_parse(Parallelism *parallelism, const char *text, Error *error);
/* Appends those of a settled one in that form. */
void parallelism_print(Text *text, const Parallelism *parallelism);

/* Whether every kind has a number of ways that the request allows, and those make up the chips. */
bool parallelism_allows(const Parallelism *request, const Parallelism *settled);
ChipGroup parallelism_group(const Parallelism *settled, ParallelKind kind);

#endif
