/* The tables of gathers are placed first, since each lookup would cost a burst. Then come short
 * lives, since they save as much traffic as long ones and hold their bytes for less time. Each
 * takes the gap nearest the top that is free throughout its life. A life must not cross a branch or
 * the edge of a loop, and all its kernels must give each core the same part.
 *
 * What is left goes to the sram in the same order, whichever cores touch it, for as long as the
 * bytes that are alive fit. The memory planner finds their addresses.
 */
#include "passes/residents.h"

#include <stdlib.h>

#include "ir/collective.h"
#include "passes/family.h"
#include "targets/cost.h"

/* The first two keep the work linear in the number of kernels. */
enum { MOST_AT_ONCE = 48, LONGEST_LIFE = 4096, ALIGNMENT = 64, SHARES = 8 };

typedef struct {
    IrValue value;
    int first, last;      /* visits; 0 until the first */
    int stretch;          /* between marks, or -1 if it has been seen in two */
    int64_t owned;        /* as of kernel_owned_elements, or 0 if its kernels differ in that */
    int64_t bytes, depth; /* the second is from the top of the scratchpad to its end */
    bool is_table;        /* smaller than what is gathered from it */
} Life;

typedef struct Tenant {
    const Life *life;
    struct Tenant *next;
} Tenant;

typedef struct {
    Tenant *tenants;
    int count;
} Visit;

typedef struct {
    Life *lives; /* by value */
    int visit_count, stretch;
    const Target *target;
    const KernelPortion *portions;
    Kernel *kernel;            /* room for one */
    ARRAY(int64_t) capacities; /* what residents may take during each visit */
    Visit *visits;
    ARRAY(Life) neighbours;
    Arena arena;
} Planner;

/* Kernels keep a quarter, and on a small machine enough for a few tiles of the array. */
int64_t residents_capacity(const Target *target)
{
    enum { BYTES_PER_CELL = 48, LEAST_BYTES = 8192 };
    if (!pass_family(target)->has_residents)
        return 0;
    int64_t size = target->scratchpad.size_bytes;
    int64_t kept = max_i64(size / 4, BYTES_PER_CELL * target->matrix.rows * target->matrix.cols);
    return max_i64(size - max_i64(kept, LEAST_BYTES), 0);
}

int64_t residents_shared_capacity(const Target *target)
{
    bool helps = target->sram.size_bytes &&
                 cost_sram_bytes_per_cycle(target) >= cost_dram_bytes_per_cycle(target);
    return helps ? target->sram.size_bytes : 0;
}

/* Attention's units overlap only on large tiles of scores. Where those are many, its operands are
 * small beside them, and better come from DRAM. */
static int64_t capacity_during(const Kernel *kernel, const Target *target)
{
    enum { BYTES_PER_CELL = 160 };
    int64_t size = target->scratchpad.size_bytes, capacity = residents_capacity(target);
    uint32_t scores = kernel->steps[kernel->attention.first].axes | kernel->reduced;
    if (!kernel_is_attention(kernel) || kernel_points(kernel, scores) < (double)size)
        return capacity;
    return min_i64(capacity, size - BYTES_PER_CELL * target->matrix.rows * target->matrix.cols);
}

static void touch(Planner *p, const Kernel *kernel, const KernelStep *step)
{
    IrValue value = step ? step->access.tensor : kernel->store.tensor;
    int64_t owned = p->portions ? kernel_owned_elements(kernel, step) : KERNEL_OWNS_ALL;
    Life *life = &p->lives[value];
    if (!life->first)
        *life = (Life){value, p->visit_count, .stretch = p->stretch, owned};
    life->last = p->visit_count;
    life->is_table |=
        step && step->kind == STEP_GATHER &&
        (double)step->index_limit * (double)step->index_step < kernel_points(kernel, step->axes);
    life->stretch = life->stretch == p->stretch ? p->stretch : -1;
    life->owned = life->owned == owned ? owned : 0;
}

static bool note_kernel(void *context, const Kernel *kernel, Error *error)
{
    Planner *p = context;
    if (kernel->mark.kind) {
        p->stretch += kernel->mark.kind != MARK_EXCHANGE;
        return true;
    }
    if (p->portions) {
        *p->kernel = *kernel;
        kernel_take_portion(p->kernel, p->portions[p->visit_count]);
        kernel = p->kernel;
    }
    p->visit_count++;
    touch(p, kernel, NULL);
    for (int s = 0; s < kernel->step_count; s++) {
        if (kernel_step_is_transfer(&kernel->steps[s]))
            touch(p, kernel, &kernel->steps[s]);
    }
    return ARRAY_PUSH(&p->arena, &p->capacities, capacity_during(kernel, p->target)) ||
           error_no_memory(error);
}

/* Moves the lives that could stay on chip to the front, and counts them. */
static int keep_candidates(Planner *p, const IrGraph *graph)
{
    for (int i = 0; i < graph->outputs.count; i++)
        p->lives[graph->outputs.items[i].value].stretch = -1;
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        if (ir_graph_node(graph, v)->op == IR_EXCHANGE) /* links reach only DRAM */
            p->lives[ir_exchange_source(graph, ir_graph_node(graph, v))].stretch = -1;
    }
    int count = 0;
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        Life life = p->lives[v];
        const IrNode *node = ir_graph_node(graph, v);
        life.bytes =
            round_up(life.owned == KERNEL_OWNS_ALL ? ir_type_bytes(&node->type)
                                                   : life.owned * dtype_size(node->type.dtype),
                     ALIGNMENT);
        if (life.first && life.stretch >= 0 && life.last - life.first < LONGEST_LIFE &&
            kernel_computes(node))
            p->lives[count++] = life;
    }
    return count;
}

static int compare_i64(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int by_priority(const void *left, const void *right)
{
    const Life *a = left, *b = right;
    int order = a->is_table != b->is_table ? b->is_table - a->is_table
                                           : compare_i64(a->last - a->first, b->last - b->first);
    return order ? order : compare_i64(a->value, b->value);
}

static int by_depth(const void *left, const void *right)
{
    return compare_i64(((const Life *)left)->depth, ((const Life *)right)->depth);
}

/* The depth of the first gap that a life fits, or INT64_MAX if a kernel has its fill of residents.
 * -1 when memory runs out. */
static int64_t find_gap(Planner *p, const Life *life)
{
    p->neighbours.count = 0;
    for (int v = life->first; v <= life->last; v++) {
        if (p->visits[v].count == MOST_AT_ONCE)
            return INT64_MAX;
        for (const Tenant *tenant = p->visits[v].tenants; tenant; tenant = tenant->next) {
            if ((v == life->first || v == tenant->life->first) &&
                !ARRAY_PUSH(&p->arena, &p->neighbours, *tenant->life))
                return -1;
        }
    }
    if (p->neighbours.count)
        qsort(p->neighbours.items, (size_t)p->neighbours.count, sizeof(Life), by_depth);
    int64_t depth = 0;
    for (int i = 0; i < p->neighbours.count; i++) {
        const Life *other = &p->neighbours.items[i];
        if (other->depth < depth + life->bytes)
            depth = max_i64(depth, other->depth + other->bytes);
    }
    return depth;
}

/* What is taken is rounded up to a few levels, so that equal kernels still have equal room. */
static bool settle(Planner *p, Life *life, const Target *target, Residents *residents)
{
    int64_t size = target->scratchpad.size_bytes, capacity = size;
    for (int v = life->first; v <= life->last; v++)
        capacity = min_i64(capacity, residents->allowed_bytes[v - 1]);
    if ((life->depth = find_gap(p, life)) < 0)
        return false;
    if (life->depth > capacity - life->bytes - size % ALIGNMENT)
        return true;
    int64_t taken = size % ALIGNMENT + life->depth + life->bytes;
    residents->values[life->value] =
        (Residence){size - taken, life->owned == KERNEL_OWNS_ALL ? 0 : life->owned};
    taken = min_i64(round_up(taken, size / SHARES), capacity);
    Tenant *tenant = ARENA_NEW(&p->arena, Tenant, life->last - life->first + 1);
    for (int v = life->first; tenant && v <= life->last; v++, tenant++) {
        *tenant = (Tenant){life, p->visits[v].tenants};
        p->visits[v] = (Visit){tenant, p->visits[v].count + 1};
        residents->taken_bytes[v - 1] = max_i64(residents->taken_bytes[v - 1], taken);
    }
    return tenant != NULL;
}

static void share(const Life *life, const IrGraph *graph, int64_t capacity, Residents *residents)
{
    int64_t bytes = round_up(ir_type_bytes(&ir_graph_node(graph, life->value)->type), ALIGNMENT);
    for (int v = life->first; v <= life->last; v++) {
        if (residents->shared_bytes[v - 1] > capacity - bytes)
            return;
    }
    for (int v = life->first; v <= life->last; v++)
        residents->shared_bytes[v - 1] += bytes;
    residents->values[life->value].is_shared = true;
}

static bool settle_all(Planner *p, const IrGraph *graph, const Target *target, Residents *residents,
                       Arena *arena)
{
    p->visits = ARENA_NEW(&p->arena, Visit, p->visit_count + 1);
    residents->values = ARENA_NEW(arena, Residence, graph->nodes.count);
    residents->taken_bytes = ARENA_NEW(arena, int64_t, p->visit_count);
    residents->shared_bytes = ARENA_NEW(arena, int64_t, p->visit_count);
    if (!residents->allowed_bytes)
        residents->allowed_bytes =
            arena_copy(arena, p->capacities.items, (size_t)p->visit_count, sizeof(int64_t));
    if (!p->visits || !residents->values || !residents->taken_bytes || !residents->allowed_bytes ||
        !residents->shared_bytes)
        return false;
    for (IrValue v = 0; v < graph->nodes.count; v++)
        residents->values[v].address = TILE_UNPLANNED;
    int count = keep_candidates(p, graph);
    qsort(p->lives, (size_t)count, sizeof(Life), by_priority);
    bool ok = true;
    int64_t shared = residents_shared_capacity(target);
    for (Life *life = p->lives; life < p->lives + count && ok; life++) {
        ok = !life->owned || !residents_capacity(target) || settle(p, life, target, residents);
        if (shared && residents->values[life->value].address == TILE_UNPLANNED)
            share(life, graph, shared, residents);
    }
    return ok;
}

bool residents_choose(Residents *residents, const IrGraph *graph, const PassContext *context,
                      const int *claims, Arena *arena, Error *error)
{
    const Target *target = context->target;
    const PassFamily *family = pass_family(target);
    if (target->cores.count > 1 && residents_capacity(target) && !residents->portions &&
        !(residents->portions = family->apportion(graph, context, claims, arena, error)))
        return false;
    Planner p = {.target = target, residents->portions};
    p.lives = ARENA_NEW(&p.arena, Life, graph->nodes.count);
    p.kernel = ARENA_NEW(&p.arena, Kernel, 1);
    bool ok = ((p.lives && p.kernel) || error_no_memory(error)) &&
              kernels_visit(graph, family->kernel_rules, note_kernel, &p, error) &&
              (settle_all(&p, graph, target, residents, arena) || error_no_memory(error));
    arena_free(&p.arena);
    return ok;
}

static bool is_loaded_once(const Kernel *kernel, const KernelStep *load)
{
    for (const KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count;
         step++) {
        if (step != load && kernel_step_is_transfer(step) &&
            step->access.tensor == load->access.tensor)
            return false;
    }
    return load->kind == STEP_LOAD;
}

/* The room is rounded down to a few levels, as in `settle`. */
static void mark_shared(const Residents *residents, const IrGraph *graph, int64_t capacity,
                        int index, Kernel *kernel)
{
    int64_t taken = round_up(residents->shared_bytes[index], max_i64(capacity / SHARES, 1));
    kernel->staging_bytes = max_i64(capacity - taken, 0);
    kernel->store.is_shared = kernel->copy_to_output == KERNEL_NO_COPY &&
                              residents->values[kernel->store.tensor].is_shared;
    for (KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count; step++) {
        if (!kernel_step_is_transfer(step))
            continue;
        const Residence *residence = &residents->values[step->access.tensor];
        step->access.is_shared = residence->is_shared;
        if (!residence->is_shared && residence->address == TILE_UNPLANNED &&
            is_loaded_once(kernel, step))
            step->access.stageable_elements =
                shape_elements(&ir_graph_node(graph, step->access.tensor)->type.shape);
    }
}

/* Blocks that keep nothing on chip would only narrow the search. */
void residents_mark(const Residents *residents, const IrGraph *graph, const Target *target,
                    int index, Kernel *kernel)
{
    if (residents_shared_capacity(target))
        mark_shared(residents, graph, residents_shared_capacity(target), index, kernel);
    kernel->taken_bytes = residents->taken_bytes[index];
    bool has_any = kernel->store.is_resident =
        residents->values[kernel->store.tensor].address != TILE_UNPLANNED;
    for (KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count; step++)
        has_any |= step->access.is_resident =
            kernel_step_is_transfer(step) &&
            residents->values[step->access.tensor].address != TILE_UNPLANNED;
    if (residents->portions && (has_any || !residents->portions[index].block))
        kernel_take_portion(kernel, residents->portions[index]);
}
