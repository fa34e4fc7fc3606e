/* The state of the SIMT backend as it lowers one kernel, and its ways of writing instructions. */
#ifndef KILN_COMPILER_SIMT_LOWERING_H
#define KILN_COMPILER_SIMT_LOWERING_H

#include "compiler/emitter.h"
#include "targets/simt_isa.h"

typedef struct {
    IsaOperand registers; /* of a buffer that lies there */
    /* In shared memory: a copy into it may be in flight; threads have read it, or written it, since
     * the last barrier. */
    bool is_arriving, is_read, is_written;
    /* A reduction of which each thread has only its own part, until the loop `open_loop` ends. */
    const TileStatement *reduction;
    int open_loop;
    uint32_t reduced_dims;
} BufferState;

/* A number times the turns of some loops. */
typedef struct {
    double number;
    int count;
    struct {
        const TileExpr *end;
        int64_t step;
    } loops[TILE_MAX_LOOPS + MAX_RANK];
} MacCount;

typedef struct {
    Emitter e;
    const Spread *spread;
    int64_t warp;
    int grid_depth;
    const TileExpr *ends[TILE_MAX_LOOPS]; /* of the open loops */
    BufferState *buffers;
    int next_lane_register, lane_register_count; /* a stack, and its peak */
    int64_t shared_bytes;
    /* The multiply-adds on the lanes, in all blocks, for elements past an edge: a number, and those
     * that depend on run-time lengths. */
    double padding;
    ARRAY(MacCount) varying_padding;
    /* On lanes: the thread's index, and its first element along each dimension. In fragments the
     * first two places are the warp's row and column, and the next two its place in each operand's
     * depth. */
    IsaOperand thread, places[MAX_RANK];
    /* After a reduction that leaves the rows past an edge at its identity: the dimensions that it
     * folded, and the watches of the statements on its results, as one. */
    uint32_t idle_rows_fold;
    const TrapWatch *deferred_watch;
} Lowering;

/* Refuses tile IR that no SIMT code can follow; the passes write none. Returns false. */
bool simt_refuse(Lowering *l, const char *reason);

/* Operands of kind OPERAND_LANES. */
IsaOperand simt_allocate(Lowering *l, DType dtype, int64_t values);
IsaOperand simt_slice(IsaOperand registers, int64_t first, int64_t values);
IsaOperand simt_integer(DType dtype, int64_t value);
IsaOperand simt_predicate(int number);

#define SIMT_UNGUARDED ((IsaLanes){0})

/* An instruction on lanes, whose types follow from its operands. */
void simt_emit(Lowering *l, IsaLanes guard, int opcode, const IsaOperand *operands, int count);
#define SIMT_GUARDED(l, guard, opcode, ...)                  \
    simt_emit(l, guard, opcode, (IsaOperand[]){__VA_ARGS__}, \
              COUNT_OF(((IsaOperand[]){__VA_ARGS__})))
#define SIMT_EMIT(l, opcode, ...) SIMT_GUARDED(l, SIMT_UNGUARDED, opcode, __VA_ARGS__)

/* Emits result = op(value, number), and returns the result. */
static inline IsaOperand simt_apply(Lowering *l, ScalarOp op, IsaOperand result, IsaOperand value,
                                    int64_t number)
{
    SIMT_EMIT(l, SIMT_MAP + (int)op, result, value, simt_integer(value.dtype, number));
    return result;
}

static inline void simt_emit_plain(Lowering *l, int opcode)
{
    emitter_add(&l->e, opcode, NULL, 0);
}

static inline bool simt_lies_in(const Lowering *l, const TileRef *ref, TileMemory memory)
{
    return ref->kind == REF_BUFFER && l->e.kernel->buffers.items[ref->index].memory == memory;
}

/* A copy out of shared memory is a load, and one into it from registers a store. */
TileOp simt_effect_of(const Lowering *l, const TileStatement *statement);

/* copies.c: tile copies, and the waits and barriers that order them. */
void simt_lower_copy(Lowering *l, const TileStatement *statement);
void simt_barrier(Lowering *l);
/* Finishes the copies in flight. */
void simt_await_copies(Lowering *l);
/* Called before a statement that may read or write shared memory. */
void simt_await_operands(Lowering *l, const TileStatement *statement);
/* Called at the end of a turn of the loop at `index`. */
void simt_guard_next_turn(Lowering *l, int index);

/* control.c: the statements from `begin` to below `end`. */
void simt_lower_statements(Lowering *l, int begin, int end);
/* Opens the launch and the loops over blocks, and returns the launch's index. */
int simt_open_grid(Lowering *l);

/* Each kind of spread sets `thread` and `places`, and lowers the statements that use registers. */
void simt_start_lanes(Lowering *l);
void simt_lower_on_lanes(Lowering *l, const TileStatement *statement);
void simt_start_fragments(Lowering *l);
void simt_lower_on_fragments(Lowering *l, const TileStatement *statement);

/* Finishes the reductions whose loops have ended. */
void simt_finish_reductions(Lowering *l);

/* watches.c: the instructions from `start` on are those of a statement. */
void simt_watch(Lowering *l, int start, const TileStatement *statement);

/* control.c: a new register with `number` times the turns of a loop. */
IsaValue simt_scale_by_turns(Lowering *l, IsaValue number, const TileExpr *end, int64_t step);
/* padding.c: works out all the padding of the launch, in code that can stand before it. */
IsaValue simt_sum_padding(Lowering *l);

#endif
