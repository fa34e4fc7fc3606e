/* How tensors flow between the kernels of a placed program. None lies in a memory of its own: it
 * stays in the buffers that it was stored from until its readers have received it. */
#ifndef KILN_PASSES_WAFER_FLOWS_H
#define KILN_PASSES_WAFER_FLOWS_H

#include "ir/tile.h"
#include "targets/wafer_isa.h"

typedef struct {
    int kernel, statement;
} Writer;

/* A kernel that loads a tensor which others store, or a mark whose flag it is. */
typedef struct {
    int kernel, channel;
    int64_t rounds; /* how many loads it does, unless a length decides that */
    bool releases;  /* one does, so it says when it has done them all */
    bool is_kept;   /* a mark stands between it and the stores */
} Reader;

typedef struct {
    ARRAY(Writer) writers;
    ARRAY(Reader) readers;     /* in their order */
    bool is_sent, is_received; /* between chips, and so by way of the host's memory */
} TensorFlow;

typedef struct {
    TensorFlow *tensors;
    const TileNesting *nesting;
    bool takes_turns; /* some kernels share cores */
    bool has_marks;
} Flows;

/* Refuses a program that a mesh cannot run. The flows live in `arena`. */
bool flows_find(Flows *flows, const TileProgram *program, Arena *arena, Error *error);

/* The last kernel for which what is stored from a buffer must be kept, or -1. */
int flows_last_reader(const Flows *flows, const TileKernel *kernel, int buffer);
/* Whether the kernel `index` stores from a buffer for itself or earlier ones, in a loop's next
 * turn. */
bool flows_turn_back(const Flows *flows, const TileKernel *kernel, int index, int buffer);
/* Of a tensor that has writers, and a kernel or a mark that reads it. */
const Reader *flows_reader(const Flows *flows, int tensor, int kernel);

CoreGrid wafer_kernel_grid(const TileKernel *kernel);
/* Whether a length decides the turns of a loop over tiles. */
bool wafer_loop_varies(const TileKernel *kernel, const TileStatement *loop);
/* The most turns that any core has of any other. */
int64_t wafer_loop_turns(const TileKernel *kernel, const TileStatement *loop);
/* Whether a buffer is filled as the program is loaded: by one plain load of a constant, outside the
 * loops over tiles, that does not follow an even loop. */
bool wafer_is_resident(const TileProgram *program, const TileKernel *kernel, int buffer);

/* A kernel that holds a state begins with a load of the state's input, which moves nothing, and
 * ends with a store of the same tile. This gives that load, or NULL. */
const TileStatement *wafer_hold(const TileProgram *program, const TileKernel *kernel);
/* The first kernel from `start` on that holds the same state as one, or -1. */
int wafer_find_holder(const TileProgram *program, const TileKernel *kernel, int start);

static inline const TileStatement *wafer_last_statement(const TileKernel *kernel)
{
    return &kernel->statements.items[kernel->statements.count - 1 - tile_core_loops(kernel)];
}

static inline bool wafer_holds_state(const TileProgram *program, const TileKernel *kernel,
                                     int buffer)
{
    const TileStatement *hold = wafer_hold(program, kernel);
    return hold && hold->refs[0].index == buffer;
}

#endif
