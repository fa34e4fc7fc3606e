/* What an entry's code says before it runs: where its programs lie, which take turns on a core,
 * what each core holds, and which programs each channel joins. */
#ifndef KILN_RUNTIME_WAFER_FLOOR_PLAN_H
#define KILN_RUNTIME_WAFER_FLOOR_PLAN_H

#include "runtime/operand.h"
#include "runtime/wafer/cores.h"
#include "targets/program.h"
#include "targets/wafer_mesh.h"

/* The program that was last on some of a rectangle's cores: for this input, or for the one before.
 */
typedef struct {
    int rectangle, lag;
} Turn;

typedef struct {
    CorePlace core;
    int64_t bytes; /* up to the end of its last buffer, and its code */
} CoreLoad;

typedef struct {
    CoreGrid grid;
    int start, end; /* its `cores` and its `end` */
    bool is_streamed, shares_cores;
    int64_t code_bytes, code_address; /* streamed code follows the constants */
    CoreLoad fullest;
    ARRAY(Turn) follows;
    int first_outlet, end_outlet;
    int stretch;
} Rectangle;

/* Rectangles with no instruction or label between their programs. They run at the same time, and
 * have all ended before the entry goes on. */
typedef struct {
    int first, end;
} Stretch;

/* One program's way into one channel. */
typedef struct {
    int rectangle, channel;
} Outlet;

enum { NO_RECTANGLE = -1 };

typedef struct {
    int number, receiver;
    bool is_kept;
    ARRAY(int) outlets;
} ChannelEnds;

typedef struct {
    Arena arena;
    const Program *program;
    const ProgramEntry *entry;
    Mesh mesh;
    int used_cores;
    int64_t streamed_code_bytes;
    ARRAY(Rectangle) rectangles;
    ARRAY(Stretch) stretches;
    bool has_control; /* between its programs */
    ARRAY(Outlet) outlets;
    ARRAY(ChannelEnds) channels;
    /* By instruction: the outlet of a send, the channel of a receive, a release or a peek, and the
     * stretch of a `cores`. */
    int *ports;
} FloorPlan;

/* Faults if a core's memory overflows. The plan is freed even after a failure. */
bool floor_plan_make(FloorPlan *plan, const Program *program, const ProgramEntry *entry,
                     Error *error);
void floor_plan_free(FloorPlan *plan);

static inline Span port_span(const ProgramTensor *port)
{
    return (Span){port->address, port->address + program_tensor_bytes(port)};
}

/* Of a `buffer`, a `resident` or a `state`: its copies, and the span of them all. */
int64_t declared_copies(const IsaInstruction *declaration);
Span declared_span(const IsaInstruction *declaration);

static inline bool rectangles_meet(const Rectangle *a, const Rectangle *b)
{
    return a == b || (a->shares_cores && b->shares_cores && grids_meet(&a->grid, &b->grid));
}

/* The part of floor_plan_make that adds up each core's memory. */
bool floor_plan_check_memory(FloorPlan *plan, Error *error);

/* Per-core tables need only cover the columns and rows that some program reaches. */
CorePlace floor_plan_extent(const FloorPlan *plan);

static inline int core_index(CorePlace core, int width)
{
    return core.y * width + core.x;
}

#endif
