/* Who reads each value, for the passes that look forwards from a node. */
#ifndef KILN_PASSES_USERS_H
#define KILN_PASSES_USERS_H

#include "ir/graph.h"

/* The user of a value that is an output. It comes after every node. */
enum { USER_OUTPUT = INT32_MAX };

typedef struct {
    IrNode *const *nodes; /* as they were, even once the graph is being rebuilt */
    int count;
    int *starts; /* of each value's users in `items` */
    IrValue *items;
    int *stretches; /* equal for the nodes between which no region opens or closes */
} Users;

/* Drops the graph's dead values first. The lists live in `arena`. */
bool users_find(Users *users, IrGraph *graph, Arena *arena, Error *error);

/* A node that reads a value twice counts twice. */
static inline int users_count(const Users *users, IrValue value)
{
    return users->starts[value + 1] - users->starts[value];
}

/* In ascending order. */
static inline const IrValue *users_of(const Users *users, IrValue value)
{
    return users->items + users->starts[value];
}

static inline IrValue users_last(const Users *users, IrValue value)
{
    return users_count(users, value) ? users->items[users->starts[value + 1] - 1] : value;
}

/* The one node that reads a value which is no output, or IR_NONE. */
static inline IrValue users_sole(const Users *users, IrValue value)
{
    IrValue last = users_last(users, value);
    return last != value && last != USER_OUTPUT && users_of(users, value)[0] == last ? last
                                                                                     : IR_NONE;
}

/* Whether only convs and pools read a value, which can take it from a slice with no copy. */
bool users_read_in_place(const Users *users, IrValue value);

#endif
