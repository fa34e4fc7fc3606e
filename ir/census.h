/* Counts what a module holds, to say in a few lines how one stage of it differs from the last. */
#ifndef KILN_IR_CENSUS_H
#define KILN_IR_CENSUS_H

#include "ir/text.h"

// clang-format off
#define CENSUS_TOPICS(X) /* id, label, whether it counts bytes, whether it has a total */ \
    X(OPS,        "ops",          false, true) \
    X(TYPES,      "ops by type",  false, false) \
    X(GROUPS,     "fused groups", false, true) \
    X(FUSED,      "ops in those", false, true) \
    X(RECIPES,    "constant ops", false, true) \
    X(KERNELS,    "kernels",      false, true) \
    X(TRAITS,     "kernel flags", false, false) \
    X(MARKS,      "marks",        false, true) \
    X(TENSORS,    "tensors",      false, true) \
    X(BUFFERS,    "buffers",      false, true) \
    X(LOOPS,      "loops",        false, true) \
    X(STATEMENTS, "statements",   false, true) \
    X(ADDRESSES,  "addresses",    false, true) \
    X(PLANNED,    "planned",      true,  false)

/* What may change while the counts stay. A facet is told only if its topic is not. */
#define CENSUS_FACETS(X) /* id, words, topic */ \
    X(TYPES,      "types or shapes",              OPS) \
    X(ATTRIBUTES, "attributes",                   OPS) \
    X(VALUES,     "constants",                    RECIPES) \
    X(ORIGINS,    "the nodes that ops come from", OPS) \
    X(GROUPS,     "the members of fused groups",  FUSED) \
    X(SCALES,     "the scales of inputs or outputs", COUNT) \
    X(SHAPES,     "the types of tensors",         TENSORS) \
    X(BUFFERS,    "the types or copies of buffers", BUFFERS) \
    X(ADDRESSES,  "addresses",                    ADDRESSES)

/* The first of these to change is told, if nothing else is. */
#define CENSUS_LAST_RESORTS(X) \
    X(OPERANDS,   "the operands of ops",          COUNT) \
    X(ORDER,      "the order of ops",             COUNT) \
    X(TILES,      "the operands or order of statements", COUNT)
// clang-format on

#define AS_TOPIC(id, ...) TOPIC_##id,
#define AS_FACET(id, ...) FACET_##id,
typedef enum { CENSUS_TOPICS(AS_TOPIC) TOPIC_COUNT } CensusTopic;
typedef enum { CENSUS_FACETS(AS_FACET) CENSUS_LAST_RESORTS(AS_FACET) FACET_COUNT } CensusFacet;
#undef AS_TOPIC
#undef AS_FACET

typedef struct {
    bool is_tiled;
    struct {
        const char *kind; /* or NULL */
        int64_t count;
    } tallies[TOPIC_COUNT][IR_OP_COUNT];
    uint64_t hashes[FACET_COUNT];
} Census;

/* Spares hashing a graph's constants more than once. Starts zeroed; the owner frees the arena. */
typedef struct {
    Table hashes;
    Arena arena;
} CensusMemory;

bool census_take(Census *census, const IrModule *module, CensusMemory *memory, Error *error);

/* Appends indented lines, and none if the modules are the same. Without `before` it lists all. */
void census_print_changes(Text *text, const Census *before, const Census *after);

#endif
