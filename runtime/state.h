/* The tensors that a machine keeps from run to run. Their elements lie in SPACE_STATE. Their shapes
 * lie here, and change only when a run has succeeded. */
#ifndef KILN_RUNTIME_STATE_H
#define KILN_RUNTIME_STATE_H

#include "runtime/memory.h"
#include "runtime/shadow.h"

typedef struct {
    const ProgramEntry *entry; /* the first that has states, or NULL */
    const Memories *memories;
    Shape *shapes;
    bool is_new;     /* zeros of any shape that the next run needs */
    void *collected; /* what state_get last gave */
} State;

/* `state` starts zeroed, and is destroyed even after a failure. */
bool state_create(State *state, const Program *program, const Memories *memories, Error *error);
void state_destroy(State *state);

static inline int state_count(const State *state)
{
    return state->entry ? state->entry->states.count : 0;
}

void state_reset(State *state);
/* The data lasts until the next call. */
bool state_get(State *state, int index, Tensor *tensor, Error *error);
/* Whether the host's tensor fits the chips that keep it. If its lengths suit an entry is for the
 * next run to say. */
bool state_check_room(const ProgramState *kept, const Tensor *given, Error *error);
/* Takes a chip's part of such a tensor. Every one must be set before the next run. */
void state_set(State *state, int index, const Tensor *part);

/* Around a run of an entry with these lengths. `shadow` may be NULL. */
void state_start_run(State *state, const ProgramEntry *entry, const int64_t *lengths,
                     Shadow *shadow);
void state_finish_run(State *state, const ProgramEntry *entry, const int64_t *lengths);

#endif
