/* Overlap: lets a kernel start while earlier ones still run.
 *
 * Without the fence between two kernels, each unit goes straight on to its part of the second, so
 * weights arrive and independent products run while the first drains. Where a unit would touch
 * bytes that another has touched in an earlier kernel, and one of them writes, it first waits for a
 * signal that the other gives at the end of that kernel. Semaphores count as such bytes, and
 * successive kernels take different ones.
 *
 * A unit does its queue in order, so to know that it has finished one kernel is to know it of all
 * before. Only the last few kernels are compared; every unit is made to know of those before.
 *
 * Semaphores do not reach another core. So kernels that are dealt keep their barrier if they meet
 * in DRAM, and so does one that is dealt beside one that only core 0 runs. */
#include "passes/systolic/systolic.h"
#include "targets/systolic_isa.h"

/* Each ordered pair of units has SLOTS semaphores, one for each wait that a kernel may need. */
enum { UNITS = UNIT_VECTOR + 1, SLOTS = 3, WINDOW = 12, MOST_WAITS = UNITS * UNITS * SLOTS };
enum { FIRST_OF_PAIRS = SYSTOLIC_SEMAPHORE_COUNT - (UNITS - 1) * (UNITS - 1) * SLOTS };
enum { MOST_IN_DRAM = 64 }; /* which keeps the work linear */
enum { IN_DRAM = TILE_MEMORY_COUNT, IN_SEMAPHORES, NO_KERNEL = -1 };

#define STATE_DISTANCE ((int64_t)1 << 60)

typedef struct {
    int space; /* a TileMemory, or one of those above */
    int64_t start, end;
    TileUnit unit;
    bool writes;
} Touch;

typedef struct {
    ARRAY(Touch) touches;
    unsigned units; /* a bit for each that has any statement */
} Trace;

/* A wait before a statement, for the end of an earlier kernel on another unit. */
typedef struct {
    int statement, kernel, semaphore;
    TileUnit from, to;
    int64_t count; /* how often the statement is reached */
} Wait;

typedef struct {
    TileProgram *program;
    TileBuilder b;
    int64_t cores;
    Arena scratch;
    Trace in_dram;            /* of dealt kernels, since the last barrier */
    Trace traces[WINDOW + 1]; /* by kernel, as a ring */
    int known[UNITS][UNITS];  /* the last kernel that one unit knows another to have finished */
    int expired[UNITS];       /* the last kernel of each unit that has left the window */
    int next_semaphore;
    int wait_count;
    Wait waits[MOST_WAITS];
} Chainer;

static bool is_sync(const TileStatement *statement)
{
    return statement->op == TILE_SIGNAL || statement->op == TILE_WAIT;
}

static TileUnit unit_of(const TileStatement *statement)
{
    return is_sync(statement) ? statement->unit : tile_op_info[statement->op].unit;
}

static Trace *trace_of(Chainer *c, int kernel)
{
    return &c->traces[kernel % (WINDOW + 1)];
}

/* Returns how many there are. An operand touches all of its tensor, or all copies of its buffer. */
static int find_touches(const TileProgram *program, const TileKernel *kernel,
                        const TileStatement *statement, Touch *touches)
{
    TileUnit unit = unit_of(statement);
    int count = 0;
    if (is_sync(statement)) {
        int64_t semaphore = statement->lists[0].items->constant;
        touches[count++] = (Touch){IN_SEMAPHORES, semaphore, semaphore + 1, unit, true};
    }
    for (int i = 0; i < tile_ref_count(statement) && unit != UNIT_NONE; i++) {
        const TileRef *ref = &statement->refs[i];
        if (ref->kind == REF_BUFFER) {
            const TileBuffer *buffer = &kernel->buffers.items[ref->index];
            touches[count++] =
                (Touch){buffer->memory, buffer->address, tile_buffer_end(buffer), unit, i == 0};
        } else if (ref->kind == REF_TENSOR) {
            const TileTensor *tensor = &program->tensors.items[ref->index];
            touches[count] = (Touch){tensor->kind == TILE_RESIDENT ? TILE_SCRATCHPAD : IN_DRAM,
                                     tensor->address, tile_tensor_end(tensor), unit, i == 0};
            if (tensor->state) { /* the state is taken to lie below all else */
                touches[count].start -= STATE_DISTANCE;
                touches[count].end -= STATE_DISTANCE;
            }
            count += tensor->kind != TILE_CONSTANT;
        }
    }
    return count;
}

/* A touch that adjoins a like one only widens that, which keeps a trace short. */
static bool record(Chainer *c, Trace *trace, Touch touch)
{
    for (int i = 0; i < trace->touches.count; i++) {
        Touch *known = &trace->touches.items[i];
        if (known->space == touch.space && known->unit == touch.unit &&
            known->writes == touch.writes && known->start <= touch.end &&
            touch.start <= known->end) {
            known->start = min_i64(known->start, touch.start);
            known->end = max_i64(known->end, touch.end);
            return true;
        }
    }
    return ARRAY_PUSH(&c->scratch, &trace->touches, touch) || error_no_memory(c->b.error);
}

static void trace_kernel(Chainer *c, int k)
{
    Trace *trace = trace_of(c, k);
    for (int unit = 0; unit < UNITS; unit++)
        c->expired[unit] = trace->units >> unit & 1 ? k - WINDOW - 1 : c->expired[unit];
    trace->touches.count = 0, trace->units = 0;
    const TileKernel *kernel = &c->program->kernels.items[k];
    for (int s = 0; s < kernel->statements.count; s++) {
        Touch touches[TILE_MAX_REFS];
        int count = find_touches(c->program, kernel, &kernel->statements.items[s], touches);
        for (int i = 0; i < count; i++) {
            trace->units |= 1u << touches[i].unit;
            record(c, trace, touches[i]);
        }
    }
}

static bool conflict(const Touch *a, const Touch *b)
{
    return a->space == b->space && a->start < b->end && b->start < a->end &&
           (a->writes || b->writes);
}

/* Raises each of `needed` to the last kernel in which that unit conflicts with a touch. */
static void find_conflicts(Chainer *c, int k, const Touch *touch, int *needed)
{
    for (int earlier = (int)max_i64(k - WINDOW, 0); earlier < k; earlier++) {
        const Trace *trace = trace_of(c, earlier);
        for (int i = 0; i < trace->touches.count; i++) {
            const Touch *other = &trace->touches.items[i];
            if (conflict(other, touch))
                needed[other->unit] = (int)max_i64(needed[other->unit], earlier);
        }
    }
}

/* The loops around a statement. */
typedef struct {
    int depth, openings[TILE_MAX_LOOPS];
    int last_work[UNITS]; /* each unit's last tile statement so far, or -1 */
} Position;

/* How many turns of a loop every core takes, or 0 if that is not one known number. */
static int64_t turns_of_each_core(const Chainer *c, const TileStatement *loop)
{
    int64_t turns = tile_is_number(loop->lists[0].items) ? tile_loop_turns(loop) : 0;
    if (loop->loop_kind != LOOP_DEALT)
        return turns;
    return turns % c->cores ? 0 : turns / c->cores;
}

/* A wait stands outside all loops, unless it would then hold up loads that need not wait. Inside,
 * it is passed on every turn, and its signal gives enough for all of them. */
static void position_wait(const Chainer *c, const TileKernel *kernel, const Position *at,
                          Wait *wait)
{
    wait->count = 1;
    for (int d = 0; d < at->depth; d++) {
        int64_t turns = turns_of_each_core(c, &kernel->statements.items[at->openings[d]]);
        if (wait->to != UNIT_LOAD || at->last_work[UNIT_LOAD] < at->openings[d] || turns < 1 ||
            turns > MAX_ELEMENTS / wait->count) {
            wait->statement = at->openings[d];
            return;
        }
        wait->count *= turns;
    }
}

/* Once a pair's semaphores are used up, its last wait is made to serve for this one too. */
static void add_wait(Chainer *c, Wait wait)
{
    int slot = 0;
    Wait *last = NULL;
    for (Wait *other = c->waits; other < c->waits + c->wait_count; other++) {
        if (other->from == wait.from && other->to == wait.to)
            slot++, last = other;
    }
    c->known[wait.to][wait.from] = wait.kernel;
    wait.semaphore = FIRST_OF_PAIRS + ((wait.to - 1) * (UNITS - 1) + wait.from - 1) * SLOTS + slot;
    if (last && (slot == SLOTS || last->statement == wait.statement))
        last->kernel = wait.kernel;
    else
        c->waits[c->wait_count++] = wait;
}

static void order_statement(Chainer *c, int k, int index, const Position *at)
{
    const TileKernel *kernel = &c->program->kernels.items[k];
    TileUnit unit = unit_of(&kernel->statements.items[index]);
    Touch touches[TILE_MAX_REFS];
    int needed[UNITS];
    memcpy(needed, c->expired, sizeof needed);
    int count = find_touches(c->program, kernel, &kernel->statements.items[index], touches);
    for (int i = 0; i < count; i++)
        find_conflicts(c, k, &touches[i], needed);
    for (TileUnit other = UNIT_LOAD; other <= UNIT_VECTOR && count; other++) {
        if (other == unit || needed[other] <= c->known[unit][other])
            continue;
        /* Half the window has long finished, and to know that saves waits in the next kernels. */
        Wait wait = {index, (int)max_i64(needed[other], k - WINDOW / 2), .from = other, .to = unit};
        position_wait(c, kernel, at, &wait);
        add_wait(c, wait);
    }
}

static void find_waits(Chainer *c, int k)
{
    const TileKernel *kernel = &c->program->kernels.items[k];
    Position at = {0};
    memset(at.last_work, -1, sizeof at.last_work);
    c->wait_count = 0;
    for (int s = 0; s < kernel->statements.count; s++) {
        TileOp op = kernel->statements.items[s].op;
        order_statement(c, k, s, &at);
        at.last_work[tile_op_info[op].unit] = s;
        if (op == TILE_FOR)
            at.openings[at.depth++] = s;
        at.depth -= op == TILE_END;
    }
}

static void keep_statement(Chainer *c, const TileStatement *statement)
{
    if (!ARRAY_PUSH(c->b.arena, c->b.statements, *statement))
        error_no_memory(c->b.error);
}

static void insert_waits(Chainer *c, TileKernel *kernel)
{
    const Wait *end = c->waits + c->wait_count;
    for (int s = 0; s < kernel->statements.count; s++) {
        for (const Wait *wait = c->waits; wait < end; wait++) {
            if (wait->statement == s)
                tile_emit_sync(&c->b, TILE_WAIT, wait->to, wait->semaphore, 1);
        }
        keep_statement(c, &kernel->statements.items[s]);
    }
    if (!ARRAY_KEEP(c->b.arena, &kernel->statements, c->b.statements))
        error_no_memory(c->b.error);
    for (const Wait *wait = c->waits; wait < end; wait++) {
        TileBuilder b = {c->b.arena, &c->program->kernels.items[wait->kernel].statements,
                         c->b.error};
        tile_emit_sync(&b, TILE_SIGNAL, wait->from, wait->semaphore, wait->count);
    }
}

/* Moves a kernel's semaphores on past those of the kernel before. False if it has too many. */
static bool renumber_semaphores(Chainer *c, TileKernel *kernel)
{
    TileStatement *begin = kernel->statements.items, *end = begin + kernel->statements.count;
    int64_t count = 0;
    for (const TileStatement *statement = begin; statement < end; statement++)
        count =
            is_sync(statement) ? max_i64(count, statement->lists[0].items->constant + 1) : count;
    if (count > FIRST_OF_PAIRS)
        return false;
    int64_t first = c->next_semaphore + count > FIRST_OF_PAIRS ? 0 : c->next_semaphore;
    for (TileStatement *statement = begin; statement < end && first; statement++) {
        if (!is_sync(statement))
            continue;
        TileExpr moved = tile_number(statement->lists[0].items->constant + first);
        if (!(statement->lists[0].items = arena_share(c->b.arena, &moved, 1, sizeof moved)))
            return error_no_memory(c->b.error);
    }
    c->next_semaphore = (int)(first + count);
    return true;
}

/* A fence tells every unit of all that came before. */
static void start_chain(Chainer *c, int k)
{
    c->in_dram.touches.count = 0;
    for (int unit = 0; unit < UNITS; unit++) {
        for (int other = 0; other < UNITS; other++)
            c->known[unit][other] = k - 1;
    }
}

static bool is_dealt(const Chainer *c, int k)
{
    return c->cores > 1 && tile_dealt_loop(&c->program->kernels.items[k]) >= 0;
}

static bool needs_barrier(Chainer *c, int k)
{
    const Trace *trace = trace_of(c, k);
    bool needs = is_dealt(c, k) != is_dealt(c, k - 1) || c->in_dram.touches.count > MOST_IN_DRAM;
    for (int i = 0; i < c->in_dram.touches.count; i++) {
        for (int j = 0; j < trace->touches.count && !needs; j++)
            needs = conflict(&c->in_dram.touches.items[i], &trace->touches.items[j]);
    }
    return needs;
}

static void note_dram(Chainer *c, int k)
{
    const Trace *trace = trace_of(c, k);
    for (int i = 0; i < trace->touches.count; i++) {
        if (trace->touches.items[i].space == IN_DRAM)
            record(c, &c->in_dram, trace->touches.items[i]);
    }
}

static bool has_chains(const TileProgram *program)
{
    for (int k = 0; k < program->kernels.count; k++) {
        if (program->kernels.items[k].is_chained)
            return true;
    }
    return false;
}

bool systolic_overlap(TileProgram *program, const Target *target, Arena *arena, Error *error)
{
    TileStatements draft = {0};
    Chainer c = {program, {arena, &draft, error}, target->cores.count};
    memset(c.expired, NO_KERNEL, sizeof c.expired);
    if (has_chains(program))
        return true;
    bool may_follow = false;
    for (int k = 0; k < program->kernels.count && !error_failed(error); k++) {
        TileKernel *kernel = &program->kernels.items[k];
        c.next_semaphore = may_follow ? c.next_semaphore : 0;
        bool is_ready =
            kernel->is_overlapped && !kernel->mark.kind && renumber_semaphores(&c, kernel);
        if (error_failed(error))
            break;
        trace_kernel(&c, k);
        kernel->is_chained = may_follow && is_ready && !needs_barrier(&c, k);
        may_follow = is_ready;
        if (kernel->is_chained) {
            find_waits(&c, k);
            insert_waits(&c, kernel);
        } else {
            start_chain(&c, k);
        }
        if (is_dealt(&c, k))
            note_dram(&c, k);
    }
    arena_free(&c.scratch);
    return !error_failed(error);
}
