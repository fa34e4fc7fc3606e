/* Runs a tiled module one statement after another, which defines what the tile IR means. Every
 * access is checked against its own tensor or buffer, more strictly than a machine can. The cores
 * that a `combine` or an `exchange` joins take turns, each running up to the next one. */
#include <stdlib.h>

#include "ir/interpreter.h"
#include "ir/ports.h"
#include "ir/reference.h"
#include "ir/tile.h"

__extension__ typedef __int128 Wide;

typedef struct {
    char *data;
    int64_t elements;
    int copy; /* of a buffer: the current one */
} Storage;

typedef struct {
    int start; /* its `for` statement */
    int64_t index, count, end, step;
} Loop;

typedef struct {
    const TileProgram *program;
    const TileKernel *kernel;
    Storage *tensors;
    int64_t *turns; /* of the open regions */
    Storage *buffers;
    Loop loops[TILE_MAX_LOOPS];
    int depth, at; /* the open loops, and the next statement */
    Error *error;
    const IrGraph *graph;
} Run;

/* Saturates, far beyond anything that is in bounds. */
static int64_t value_of(const Run *run, const TileExpr *expr)
{
    const int64_t limit = MAX_ELEMENTS << 10;
    int length = tile_length_of(expr->turn);
    Wide sum = expr->constant;
    if (expr->turn.factor)
        sum += (Wide)expr->turn.factor *
               (length < 0 ? run->turns[expr->turn.region] : ir_length_value(run->graph, length));
    for (int i = 0; i < expr->count; i++) {
        const Loop *loop = &run->loops[expr->terms[i].loop];
        sum += (Wide)expr->terms[i].factor * (expr->terms[i].is_count ? loop->count : loop->index);
    }
    return sum > limit ? limit : sum < -limit ? -limit : (int64_t)sum;
}

static Shape list_values(const Run *run, const TileList *list)
{
    Shape values = {list->count};
    for (int i = 0; i < list->count; i++)
        values.dims[i] = value_of(run, &list->items[i]);
    return values;
}

/* The part of an operand that a statement touches: `shape` from the index `corner`, and from each
 * of those elements `reach` further. */
typedef struct {
    Shape shape;
    int64_t corner[MAX_RANK];
    Wide reach;
} Region;

static bool resolve(Run *run, const TileRef *ref, const Region *region, View *view)
{
    *view = (View){(void *)&ref->immediate.bits, tile_ref_dtype(run->program, run->kernel, ref)};
    if (ref->kind == REF_IMMEDIATE || shape_elements(&region->shape) == 0)
        return true;
    const Storage *storage = &(ref->kind == REF_TENSOR ? run->tensors : run->buffers)[ref->index];
    Wide first = value_of(run, &ref->offset), below = 0, above = 0;
    *(region->reach < 0 ? &below : &above) += region->reach;
    for (int d = 0; d < region->shape.rank; d++) {
        Wide stride = ref->strides.items[d];
        first += stride * region->corner[d];
        *(stride < 0 ? &below : &above) += stride * (region->shape.dims[d] - 1);
        view->strides[d] = (int64_t)stride;
    }
    if (first + below < 0 || first + above >= storage->elements)
        return error_set(run->error, ERROR_EXECUTION, "the access leaves %c%d",
                         ref->kind == REF_TENSOR ? '@' : '$', ref->index);
    view->data = storage->data + (int64_t)first * dtype_size(view->dtype);
    if (ref->kind == REF_BUFFER)
        view->data =
            (char *)view->data +
            storage->copy * tile_buffer_copy_bytes(&run->kernel->buffers.items[ref->index]);
    return true;
}

static bool load_padded(Run *run, const TileStatement *statement, Region region)
{
    View views[2];
    if (!resolve(run, &statement->refs[0], &region, &views[0]))
        return false;
    reference_fill(&region.shape, &views[0], statement->refs[2].immediate);
    Shape low = list_values(run, &statement->lists[1]),
          high = list_values(run, &statement->lists[2]);
    for (int d = 0; d < low.rank; d++) {
        region.corner[d] = max_i64(low.dims[d], 0);
        region.shape.dims[d] =
            max_i64(min_i64(high.dims[d], region.shape.dims[d]) - region.corner[d], 0);
    }
    if (!resolve(run, &statement->refs[0], &region, &views[0]) ||
        !resolve(run, &statement->refs[1], &region, &views[1]))
        return false;
    reference_map(SCALAR_COPY, &region.shape, &views[0], &views[1]);
    return true;
}

static bool load_part(Run *run, const TileStatement *statement, Region to)
{
    Shape start = list_values(run, &statement->lists[1]),
          count = list_values(run, &statement->lists[2]);
    Region from = to;
    for (int d = 0; d < start.rank; d++) {
        to.corner[d] = max_i64(start.dims[d], 0);
        from.corner[d] = to.corner[d] - start.dims[d];
        from.shape.dims[d] = to.shape.dims[d] =
            max_i64(min_i64(start.dims[d] + count.dims[d], to.shape.dims[d]) - to.corner[d], 0);
    }
    View views[2];
    if (!resolve(run, &statement->refs[0], &to, &views[0]) ||
        !resolve(run, &statement->refs[1], &from, &views[1]))
        return false;
    reference_map(SCALAR_COPY, &to.shape, &views[0], &views[1]);
    return true;
}

static bool pick(Run *run, const TileStatement *statement, const Shape *shape, const View *v)
{
    Shape results = *shape;
    results.rank--;
    if (!value_of(run, statement->lists[1].items))
        reference_fill(&results, v, scalar_lowest(v->dtype));
    return reference_pick(shape, v, v + 1, v + 2, value_of(run, statement->lists[2].items),
                          value_of(run, statement->lists[3].items), run->error);
}

static bool compute(Run *run, const TileStatement *statement)
{
    Region region = {list_values(run, &statement->lists[0])};
    const Shape *shape = &region.shape;
    if (!shape_is_valid(shape))
        return error_set(run->error, ERROR_EXECUTION, "a size is negative or too large");
    if (statement->op == TILE_LOAD_PADDED)
        return load_padded(run, statement, region);
    if (statement->op == TILE_LOAD_PART)
        return load_part(run, statement, region);
    Shape second = list_values(run, &statement->lists[1]),
          third = list_values(run, &statement->lists[2]);
    View v[TILE_MAX_REFS];
    for (int i = 0; i < tile_ref_count(statement); i++) {
        bool is_table = statement->op == TILE_GATHER && i == 1;
        region.reach = is_table ? (Wide)second.dims[0] * max_i64(third.dims[0] - 1, 0) : 0;
        if (!resolve(run, &statement->refs[i], &region, &v[i]))
            return false;
    }
    if (shape_elements(shape) == 0)
        return true;
    switch (statement->op) {
    case TILE_GATHER:
        return reference_gather(shape, v, v + 1, v + 2, second.dims[0], third.dims[0], run->error);
    case TILE_PICK: return pick(run, statement, shape, v);
    case TILE_IOTA: reference_iota(shape, v, second.dims[0], third.dims); break;
    case TILE_MAP: reference_map(statement->scalar_op, shape, v, v + 1); break;
    case TILE_REDUCE:
        reference_reduce(statement->scalar_op, shape, v, v + 1, second.dims[0]);
        break;
    case TILE_MULTIPLY:
    case TILE_DOT:
        return reference_contract_factors(shape, v, v + 1, statement->extras, second.dims[0],
                                          run->error);
    default: reference_map(SCALAR_COPY, shape, v, v + 1);
    }
    return true;
}

/* Begins the innermost loop's next tile. Returns the statement after which to go on. */
static int next_tile(Run *run, int end)
{
    Loop *loop = &run->loops[run->depth - 1];
    loop->index += loop->count;
    loop->count = min_i64(loop->step, loop->end - loop->index);
    if (loop->count > 0)
        return loop->start;
    run->depth--;
    return end;
}

/* Fills the next copy with a pattern, so that a kernel which relies on old contents goes wrong. */
static void refresh(Run *run, int index)
{
    const TileBuffer *buffer = &run->kernel->buffers.items[index];
    Storage *storage = &run->buffers[index];
    int64_t bytes = tile_buffer_copy_bytes(buffer);
    storage->copy = (storage->copy + 1) % buffer->copies;
    memset(storage->data + storage->copy * bytes, buffer->dtype == DTYPE_BOOL ? 1 : 0x7f,
           (size_t)bytes);
}

/* Runs up to the statement `end`, or to one at which cores meet. */
static bool run_statements(Run *run, int end)
{
    for (; run->at < end; run->at++) {
        const TileStatement *statement = &run->kernel->statements.items[run->at];
        if (statement->op == TILE_FOR) {
            Loop loop = {run->at, .end = value_of(run, statement->lists[0].items),
                         .step = value_of(run, statement->lists[1].items)};
            run->loops[run->depth++] = loop;
            run->at = next_tile(run, tile_loop_end(run->kernel, run->at));
        } else if (statement->op == TILE_END) {
            run->at = next_tile(run, run->at);
        } else if (statement->op == TILE_FRESH) {
            refresh(run, statement->refs[0].index);
        } else if (statement->op == TILE_COMBINE || statement->op == TILE_EXCHANGE) {
            break;
        } else if (tile_op_info[statement->op].unit != UNIT_NONE && !compute(run, statement)) {
            return error_prefix(run->error, "statement %d", run->at);
        }
    }
    return true;
}

/* Folds the tiles of `count` cores, which lie `step` apart, into the first and copies that back. */
static bool combine(Run *first, int64_t count, int64_t step)
{
    const TileStatement *statement = &first->kernel->statements.items[first->at];
    Region region = {list_values(first, &statement->lists[0])};
    View tiles[2];
    if (!shape_is_valid(&region.shape))
        return error_set(first->error, ERROR_EXECUTION, "a size is negative or too large");
    if (!resolve(first, statement->refs, &region, &tiles[0]))
        return false;
    for (int copies_back = 0; copies_back < 2; copies_back++) {
        for (Run *other = first + step; other < first + count * step; other += step) {
            Shape shape = list_values(other, &statement->lists[0]);
            if (!shape_equal(&shape, &region.shape))
                return error_set(first->error, ERROR_EXECUTION, "the cores' tiles differ in shape");
            if (!resolve(other, statement->refs, &region, &tiles[1]))
                return false;
            if (copies_back)
                reference_map(SCALAR_COPY, &shape, &tiles[1], &tiles[0]);
            else
                reference_map(statement->scalar_op, &shape, &tiles[0], tiles);
        }
    }
    return true;
}

/* Runs the cores of a group, which has a size along each loop over cores, to their end. */
static bool run_group(Run *cores, const Shape *group)
{
    const TileKernel *kernel = cores->kernel;
    int64_t count = shape_elements(group), strides[MAX_RANK];
    shape_strides(group, strides);
    for (int end = kernel->statements.count - group->rank;;) {
        for (Run *core = cores; core < cores + count; core++) {
            if (!run_statements(core, end))
                return false;
            if (core->at != cores->at)
                return error_set(core->error, ERROR_EXECUTION,
                                 "the cores do not all reach one combine");
        }
        if (cores->at == end)
            return true;
        const TileStatement *meeting = &kernel->statements.items[cores->at];
        int64_t loop = meeting->op == TILE_COMBINE ? meeting->lists[1].items->constant : -1;
        for (int64_t c = 0; c < count; cores[c++].at++) {
            if (loop >= 0 && c / strides[loop] % group->dims[loop] == 0 &&
                !combine(&cores[c], group->dims[loop], strides[loop]))
                return error_prefix(cores->error, "statement %d", cores[c].at);
        }
    }
}

/* Memory at a planned address within `shared`, or else of its own. */
static char *locate(Arena *arena, char *shared, int64_t address, int64_t bytes)
{
    if (address == TILE_UNPLANNED)
        return arena_alloc(arena, (size_t)bytes, 1);
    return shared ? shared + address : NULL;
}

static bool add_buffers(Run *run, Arena *arena)
{
    const TileKernel *kernel = run->kernel;
    char *memories[TILE_MEMORY_COUNT];
    int64_t ends[TILE_MEMORY_COUNT] = {0};
    for (int i = 0; i < kernel->buffers.count; i++) {
        const TileBuffer *buffer = &kernel->buffers.items[i];
        ends[buffer->memory] = max_i64(ends[buffer->memory], tile_buffer_end(buffer));
    }
    for (int m = 0; m < TILE_MEMORY_COUNT; m++)
        memories[m] = arena_alloc(arena, (size_t)ends[m], 1);
    run->buffers = ARENA_NEW(arena, Storage, kernel->buffers.count);
    bool ok = run->buffers != NULL;
    for (int i = 0; i < kernel->buffers.count && ok; i++) {
        const TileBuffer *buffer = &kernel->buffers.items[i];
        int64_t bytes = buffer->copies * tile_buffer_copy_bytes(buffer);
        run->buffers[i] = (Storage){locate(arena, memories[buffer->memory], buffer->address, bytes),
                                    shape_elements(&buffer->shape)};
        ok = run->buffers[i].data != NULL;
    }
    return ok;
}

/* The end and the step of a loop over cores in this run. */
static Loop core_loop(const Run *run, const TileStatement *statement)
{
    Loop loop = {.end = value_of(run, statement->lists[0].items),
                 .step = statement->lists[1].items->constant};
    if (statement->most)
        loop.end = min_i64(max_i64(loop.end, 0), statement->most);
    if (statement->is_even)
        loop.step = max_i64(ceil_div(loop.end, tile_loop_turns(statement)), 1);
    return loop;
}

/* Puts each core of a group at the start of its turn; `origin` has the turns of the first. */
static void start_group(Run *cores, const Shape *group, const int64_t *origin)
{
    int64_t member[MAX_RANK] = {0};
    do {
        for (int l = 0; l < group->rank; l++) {
            Loop loop = core_loop(cores, &cores->kernel->statements.items[l]);
            int64_t index = (origin[l] + member[l]) * loop.step;
            cores->loops[l] = (Loop){l, index, min_i64(loop.step, loop.end - index)};
        }
        cores->depth = cores->at = group->rank;
        cores++;
    } while (shape_next(group, group->rank, member));
}

/* A kernel without loops over cores is one group of one. */
static bool run_kernel(const Run *run, const TileKernel *kernel)
{
    Shape groups = {tile_core_loops(kernel)}, group = groups;
    for (int l = 0; l < groups.rank; l++) {
        Loop loop = core_loop(run, &kernel->statements.items[l]);
        groups.dims[l] = ceil_div(loop.end, loop.step), group.dims[l] = 1;
        if (!groups.dims[l])
            return true;
    }
    for (int s = 0; s < kernel->statements.count; s++) {
        const TileStatement *statement = &kernel->statements.items[s];
        for (int l = 0; l < groups.rank; l++) {
            if (groups.dims[l] > 1 &&
                (statement->op == TILE_EXCHANGE ||
                 (statement->op == TILE_COMBINE && statement->lists[1].items->constant == l)))
                group.dims[l] = groups.dims[l], groups.dims[l] = 1;
        }
    }
    Arena arena = {0};
    Run *cores = ARENA_NEW(&arena, Run, shape_elements(&group));
    bool ok = cores != NULL;
    for (int64_t c = 0; c < shape_elements(&group) && ok; c++) {
        cores[c] =
            (Run){run->program, kernel, run->tensors, run->turns, .error = run->error, run->graph};
        ok = add_buffers(&cores[c], &arena);
    }
    int64_t origin[MAX_RANK] = {0};
    for (bool has_more = ok || error_no_memory(run->error); has_more;) {
        start_group(cores, &group, origin);
        has_more = (ok = run_group(cores, &group)) && shape_next(&groups, groups.rank, origin);
    }
    arena_free(&arena);
    return ok;
}

/* Constants, state, and tensors that lie in several cores get memory of their own. */
static bool lies_at_its_address(const TileTensor *tensor)
{
    return tensor->kind != TILE_CONSTANT && !tensor->portion && !tensor->state;
}

/* The first tensor that has the place of the one at `index`. */
static int first_of_state(const TileProgram *program, int index)
{
    const TileTensor *tensors = program->tensors.items, *own = &tensors[index];
    int first = own->state ? 0 : index;
    while (tensors[first].state != own->state ||
           tile_tensor_bytes(&tensors[first]) != tile_tensor_bytes(own))
        first++;
    return first;
}

static bool prepare_tensors(Run *run, const IrGraph *graph, const Tensor *inputs, Arena *arena)
{
    int64_t ends[2] = {0}; /* off chip, and on it */
    for (int i = 0; i < run->program->tensors.count; i++) {
        const TileTensor *tensor = &run->program->tensors.items[i];
        int64_t *end = &ends[tensor->kind == TILE_RESIDENT];
        if (lies_at_its_address(tensor))
            *end = max_i64(*end, tile_tensor_end(tensor));
    }
    char *shared[2];
    for (int i = 0; i < 2; i++)
        shared[i] = arena_alloc(arena, (size_t)ends[i], 1);
    for (int i = 0; i < run->program->tensors.count; i++) {
        const TileTensor *tensor = &run->program->tensors.items[i];
        int64_t address = lies_at_its_address(tensor) ? tensor->address : TILE_UNPLANNED;
        int first = first_of_state(run->program, i);
        char *data = first < i ? run->tensors[first].data
                               : locate(arena, shared[tensor->kind == TILE_RESIDENT], address,
                                        tile_tensor_bytes(tensor));
        if (!data)
            return error_no_memory(run->error);
        run->tensors[i] = (Storage){data, shape_elements(&tensor->shape)};
        if (tensor->kind == TILE_CONSTANT &&
            !ir_evaluate_constant(graph, tensor->value, data, run->error))
            return false;
        if (tensor->kind != TILE_INPUT)
            continue;
        const Tensor *given = inputs++;
        if (given->dtype != tensor->dtype || !shape_equal(&given->shape, &tensor->shape))
            return error_set(run->error, ERROR_INPUT, "an input has the wrong type or shape");
        if (tensor_bytes(given))
            memcpy(data, given->data, (size_t)tensor_bytes(given));
    }
    return true;
}

static bool copy_outputs(const Run *run, Tensor *outputs)
{
    for (int i = 0, count = 0; i < run->program->tensors.count; i++) {
        const TileTensor *tensor = &run->program->tensors.items[i];
        if (tensor->kind != TILE_OUTPUT)
            continue;
        Tensor output = {tensor->dtype, tensor->shape, run->tensors[i].data};
        if (!ir_copy_output(outputs, count++, output, run->error))
            return false;
    }
    return true;
}

static bool may_enter(const Run *run, const TileKernel *opening)
{
    TileMark mark = opening->mark;
    return (mark.kind == MARK_IF || run->turns[opening->depth] != mark.limit) &&
           (mark.flag == TILE_NO_FLAG || *run->tensors[mark.flag].data);
}

/* The nearest mark before or after one, by `step`, that belongs to the same region. */
static int find_partner(const TileKernel *kernels, int mark, int step)
{
    int partner = mark + step;
    while (kernels[partner].depth > kernels[mark].depth)
        partner += step;
    return partner;
}

/* Returns the kernel after which to go on. */
static int follow_mark(const Run *run, int index)
{
    const TileKernel *kernels = run->program->kernels.items, *kernel = &kernels[index];
    if (kernel->mark.kind == MARK_END) {
        int opening = find_partner(kernels, index, -1);
        run->turns[kernel->depth]++;
        return kernels[opening].mark.kind == MARK_REPEAT && may_enter(run, &kernels[opening])
                   ? opening
                   : index;
    }
    run->turns[kernel->depth] = 0;
    return kernel->mark.kind != MARK_ELSE && may_enter(run, kernel)
               ? index
               : find_partner(kernels, index, 1);
}

bool tile_interpret(const IrModule *module, const Tensor *inputs, Tensor *outputs, Error *error)
{
    if (!ir_can_interpret(module->graph, error))
        return false;
    Arena arena = {0};
    Run run = {module->tiles, .turns = (int64_t[IR_MAX_DEPTH]){0}, .error = error, module->graph};
    run.tensors = ARENA_NEW(&arena, Storage, run.program->tensors.count);
    bool ok =
        run.tensors ? prepare_tensors(&run, module->graph, inputs, &arena) : error_no_memory(error);
    for (int i = 0; i < run.program->kernels.count && ok; i++) {
        const TileKernel *kernel = &run.program->kernels.items[i];
        if (kernel->mark.kind)
            i = follow_mark(&run, i);
        else
            ok = run_kernel(&run, kernel) || error_prefix(error, "kernel %d", i);
    }
    ok = ok && copy_outputs(&run, outputs);
    arena_free(&arena);
    return ok;
}
