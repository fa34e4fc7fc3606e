/* Runs a tiled module one statement after another, which defines what the tile IR means. Every
 * access is checked against its own tensor or buffer, more strictly than a machine can. */
#include <stdlib.h>

#include "ir/interpreter.h"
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
    Storage *tensors, *buffers;
    Loop loops[TILE_MAX_LOOPS];
    int depth;
    Error *error;
} Run;

/* Saturates, far beyond anything that is in bounds. */
static int64_t value_of(const Run *run, const TileExpr *expr)
{
    const int64_t limit = MAX_ELEMENTS << 10;
    Wide sum = expr->constant;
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

static bool compute(Run *run, const TileStatement *statement)
{
    Region region = {list_values(run, &statement->lists[0])};
    const Shape *shape = &region.shape;
    if (!shape_is_valid(shape))
        return error_set(run->error, ERROR_EXECUTION, "a size is negative or too large");
    if (statement->op == TILE_LOAD_PADDED)
        return load_padded(run, statement, region);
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
    case TILE_IOTA: reference_iota(shape, v, second.dims[0], third.dims); break;
    case TILE_MAP: reference_map(statement->scalar_op, shape, v, v + 1); break;
    case TILE_REDUCE:
        reference_reduce(statement->scalar_op, shape, v, v + 1, second.dims[0]);
        break;
    case TILE_MULTIPLY:
    case TILE_DOT: reference_contract(shape, v, v + 1, v + 2, second.dims[0]); break;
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

static bool run_statements(Run *run)
{
    for (int i = 0; i < run->kernel->statements.count; i++) {
        const TileStatement *statement = &run->kernel->statements.items[i];
        if (statement->op == TILE_FOR) {
            Loop loop = {i, .end = value_of(run, statement->lists[0].items),
                         .step = value_of(run, statement->lists[1].items)};
            run->loops[run->depth++] = loop;
            i = next_tile(run, tile_loop_end(run->kernel, i));
        } else if (statement->op == TILE_END) {
            i = next_tile(run, i);
        } else if (statement->op == TILE_FRESH) {
            refresh(run, statement->refs[0].index);
        } else if (tile_op_info[statement->op].unit != UNIT_NONE && !compute(run, statement)) {
            return error_prefix(run->error, "statement %d", i);
        }
    }
    return true;
}

/* Memory at a planned address within `shared`, or else of its own. */
static char *locate(Arena *arena, char *shared, int64_t address, int64_t bytes)
{
    if (address == TILE_UNPLANNED)
        return arena_alloc(arena, (size_t)bytes, 1);
    return shared ? shared + address : NULL;
}

static bool run_kernel(Run *run, const TileKernel *kernel)
{
    Arena arena = {0};
    char *memories[TILE_MEMORY_COUNT];
    int64_t ends[TILE_MEMORY_COUNT] = {0};
    for (int i = 0; i < kernel->buffers.count; i++) {
        const TileBuffer *buffer = &kernel->buffers.items[i];
        int64_t end = buffer->address + buffer->copies * tile_buffer_copy_bytes(buffer);
        ends[buffer->memory] = max_i64(ends[buffer->memory], end);
    }
    for (int m = 0; m < TILE_MEMORY_COUNT; m++)
        memories[m] = arena_alloc(&arena, (size_t)ends[m], 1);
    run->kernel = kernel;
    run->buffers = ARENA_NEW(&arena, Storage, kernel->buffers.count);
    bool ok = run->buffers != NULL;
    for (int i = 0; i < kernel->buffers.count && ok; i++) {
        const TileBuffer *buffer = &kernel->buffers.items[i];
        int64_t bytes = buffer->copies * tile_buffer_copy_bytes(buffer);
        run->buffers[i] =
            (Storage){locate(&arena, memories[buffer->memory], buffer->address, bytes),
                      shape_elements(&buffer->shape)};
        ok = run->buffers[i].data != NULL;
    }
    ok = ok ? run_statements(run) : error_no_memory(run->error);
    arena_free(&arena);
    return ok;
}

static bool prepare_tensors(Run *run, const IrGraph *graph, const Tensor *inputs, Arena *arena)
{
    int64_t end = 0;
    for (int i = 0; i < run->program->tensors.count; i++) {
        const TileTensor *tensor = &run->program->tensors.items[i];
        if (tensor->kind != TILE_CONSTANT)
            end = max_i64(end, tensor->address + tile_tensor_bytes(tensor));
    }
    char *shared = arena_alloc(arena, (size_t)end, 1);
    for (int i = 0; i < run->program->tensors.count; i++) {
        const TileTensor *tensor = &run->program->tensors.items[i];
        int64_t address = tensor->kind == TILE_CONSTANT ? TILE_UNPLANNED : tensor->address;
        char *data = locate(arena, shared, address, tile_tensor_bytes(tensor));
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

bool tile_interpret(const IrModule *module, const Tensor *inputs, Tensor *outputs, Error *error)
{
    Arena arena = {0};
    Run run = {module->tiles, .error = error};
    run.tensors = ARENA_NEW(&arena, Storage, run.program->tensors.count);
    bool ok =
        run.tensors ? prepare_tensors(&run, module->graph, inputs, &arena) : error_no_memory(error);
    for (int i = 0; i < run.program->kernels.count && ok; i++)
        ok =
            run_kernel(&run, &run.program->kernels.items[i]) || error_prefix(error, "kernel %d", i);
    ok = ok && copy_outputs(&run, outputs);
    arena_free(&arena);
    return ok;
}
