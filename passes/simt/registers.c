/* Lives are intervals, so giving each, in order of birth, the first free place of its kind uses as
 * few as can be. */
#include "passes/simt/registers.h"

#include "passes/simt/needs.h"
#include "targets/isa.h"

/* The statements from `first` to `last`. */
typedef struct {
    int first, last;
} Loop;

typedef struct {
    int index, depth;
    Loop loops[TILE_MAX_LOOPS]; /* that are open */
} Position;

static void cover(RegisterLife *life, int time)
{
    life->first = life->first ? (int)min_i64(life->first, time) : time;
    life->last = (int)max_i64(life->last, time);
}

static int reading_time(int statement)
{
    return 2 * statement + 1;
}

/* What a loop reads from before it, or from its last turn, lives throughout it. */
static void note_read(RegisterLife *life, const Position *at)
{
    for (const Loop *loop = at->loops; loop < at->loops + at->depth; loop++) {
        if (life->first >= reading_time(loop->first))
            continue;
        cover(life, reading_time(loop->first));
        cover(life, reading_time(loop->last) + 1);
        break;
    }
    cover(life, reading_time(at->index));
}

/* Only a map may overwrite what it reads. */
static void note_write(RegisterLife *life, const Position *at, bool is_map)
{
    cover(life, reading_time(at->index) + is_map);
}

static int next_born(const RegisterLife *lives, int count)
{
    int next = -1;
    for (int i = 0; i < count; i++) {
        if (lives[i].words && lives[i].home < 0 && (next < 0 || lives[i].first < lives[next].first))
            next = i;
    }
    return next;
}

/* A home's `last` grows to that of its latest guest. */
static void find_homes(RegisterLife *lives, int count)
{
    for (int born; (born = next_born(lives, count)) >= 0;) {
        RegisterLife *life = &lives[born];
        int home = 0;
        while (home < count &&
               !(lives[home].home == home && lives[home].last < life->first &&
                 lives[home].dims == life->dims && lives[home].words == life->words))
            home++;
        life->home = home < count ? home : born;
        lives[life->home].last = life->last;
    }
}

static Loop sweep_at(const TilePlan *plan, int first)
{
    Loop loop = {first, first};
    while (loop.last + 1 < plan->op_count &&
           plan->ops[loop.last + 1].sweep == plan->ops[first].sweep)
        loop.last++;
    return loop;
}

void simt_share_planned_registers(RegisterLife *lives, const TilePlan *plan, const Kernel *kernel,
                                  uint32_t held)
{
    for (int i = 0; i < plan->buffer_count; i++) {
        const PlanBuffer *buffer = &plan->buffers[i];
        lives[i] = (RegisterLife){.dims = buffer->axes & held, .home = -1};
        if (buffer->memory == TILE_REGISTERS)
            lives[i].words = isa_lane_words(kernel->steps[buffer->step].dtype);
    }
    Position at = {0};
    for (; at.index < plan->op_count; at.index++) {
        const PlanOp *op = &plan->ops[at.index];
        const KernelStep *step = &kernel->steps[op->step];
        if (op->sweep && (!at.index || op[-1].sweep != op->sweep))
            at.loops[0] = sweep_at(plan, at.index);
        at.depth = op->sweep > 0;
        for (int i = 0; i < op->input_count; i++) {
            if (op->inputs[i] != PLAN_NO_BUFFER)
                note_read(&lives[op->inputs[i]], &at);
        }
        if (kernel_step_accumulates(kernel, step))
            note_read(&lives[op->buffer], &at);
        note_write(&lives[op->buffer], &at, step->kind == STEP_MAP);
    }
    cover(&lives[plan->ops[plan->op_count - 1].buffer], reading_time(plan->op_count));
    find_homes(lives, plan->buffer_count);
}

/* Those along which a thread has several values. */
static uint32_t dims_of(const Spread *spread, const Shape *shape)
{
    uint32_t dims = 0;
    for (int d = 0; d < min_i64(shape->rank, spread->shape.rank); d++) {
        if (shape->dims[d] > 1 &&
            (spread->kind != SPREAD_LANES || spread_values_along(spread, d) > 1))
            dims |= 1u << d;
    }
    return dims;
}

static bool continues_sum(const TileStatement *statement)
{
    if (statement->op != TILE_REDUCE && statement->op != TILE_MULTIPLY && statement->op != TILE_DOT)
        return false;
    return !tile_is_number(statement->lists[1].items) || statement->lists[1].items->constant;
}

static void note_statement(RegisterLife *lives, const TileStatement *statement, const Position *at)
{
    for (int i = tile_ref_count(statement) - 1; i >= 0; i--) {
        const TileRef *ref = &statement->refs[i];
        if (ref->kind == REF_BUFFER && (i > 0 || continues_sum(statement)))
            note_read(&lives[ref->index], at);
        else if (ref->kind == REF_BUFFER)
            note_write(&lives[ref->index], at, statement->op == TILE_MAP);
    }
}

void simt_share_registers(RegisterLife *lives, const TileKernel *kernel)
{
    for (int i = 0; i < kernel->buffers.count; i++) {
        const TileBuffer *buffer = &kernel->buffers.items[i];
        lives[i] = (RegisterLife){.dims = dims_of(&kernel->spread, &buffer->shape), .home = -1};
        if (buffer->memory == TILE_REGISTERS)
            lives[i].words = isa_lane_words(buffer->dtype);
    }
    Position at = {simt_grid_depth(kernel)};
    for (int end = kernel->statements.count - at.index; at.index < end; at.index++) {
        const TileStatement *statement = &kernel->statements.items[at.index];
        if (statement->op == TILE_FOR)
            at.loops[at.depth++] = (Loop){at.index, tile_loop_end(kernel, at.index)};
        else if (statement->op == TILE_END)
            at.depth--;
        else if (statement->op != TILE_FRESH)
            note_statement(lives, statement, &at);
    }
    find_homes(lives, kernel->buffers.count);
}

/* A product on the lanes holds its operands for one k. */
static int64_t operand_registers(const TileKernel *kernel, const TileStatement *dot, int64_t warp)
{
    int64_t count = 0;
    for (const TileRef *ref = dot->refs + 1; ref <= dot->refs + 2; ref++) {
        uint32_t dims = 0;
        for (int d = 0; d < ref->strides.count; d++)
            dims |= (uint32_t)(ref->strides.items[d] && dot->refs->strides.items[d]) << d;
        count += spread_values(&kernel->spread, dims, warp) *
                 isa_lane_words(kernel->buffers.items[ref->index].dtype);
    }
    return count;
}

int64_t simt_count_registers(RegisterLife *lives, const TileKernel *kernel, int64_t warp)
{
    int64_t count = simt_working_registers(&kernel->spread), borrowed = 0;
    simt_share_registers(lives, kernel);
    for (int i = 0; i < kernel->buffers.count; i++) {
        if (lives[i].home == i)
            count += spread_values(&kernel->spread, lives[i].dims, warp) * lives[i].words;
    }
    for (int s = 0; s < kernel->statements.count; s++) {
        if (kernel->statements.items[s].op == TILE_DOT)
            borrowed =
                max_i64(borrowed, operand_registers(kernel, &kernel->statements.items[s], warp));
    }
    return count + borrowed;
}
