#include "runtime/systolic/deferred.h"

enum { LEAST_ELEMENTS = 4096 };

static void make_copy(Host *host, const DeferredCopy *copy)
{
    host_map(host, SCALAR_COPY, &SHAPE(copy->rows, copy->columns),
             &(View){copy->to, copy->dtype, {copy->to_step, 1}},
             &(View){copy->from, copy->dtype, {copy->from_step, 1}});
}

/* Later copies may lie over earlier ones, so they are made in order. */
static void make_oldest(Deferred *deferred, Host *host, int count)
{
    for (int i = 0; i < count; i++)
        make_copy(host, &deferred->copies[i]);
    deferred->count -= count;
    memmove(deferred->copies, deferred->copies + count,
            (size_t)deferred->count * sizeof *deferred->copies);
}

void deferred_settle(Deferred *deferred, Host *host, bool drops_staged)
{
    for (int i = 0; i < deferred->count; i++) {
        if (!drops_staged || !deferred->copies[i].is_staged)
            make_copy(host, &deferred->copies[i]);
    }
    deferred->count = 0;
}

static bool may_defer(const Command *command)
{
    const View *to = &command->views[TENSOR_RESULT], *from = &command->views[TENSOR_SOURCE];
    const Shape *shape = &command->shape;
    return command->opcode == SYSTOLIC_LOAD &&
           command->places[TENSOR_SOURCE].space == SPACE_CONSTANT &&
           command->places[TENSOR_RESULT].space == SPACE_SCRATCHPAD && to->dtype == from->dtype &&
           shape->rank == 2 && shape_elements(shape) >= LEAST_ELEMENTS && shape->dims[1] > 1 &&
           to->strides[1] == 1 && from->strides[1] == 1 && to->strides[0] >= shape->dims[1];
}

static void defer(Deferred *deferred, Host *host, DeferredCopy copy)
{
    int kept = 0;
    for (const DeferredCopy *old = deferred->copies; old < deferred->copies + deferred->count;
         old++) {
        if (old->to != copy.to || old->dtype != copy.dtype || old->to_step != copy.to_step ||
            old->rows > copy.rows || old->columns > copy.columns)
            deferred->copies[kept++] = *old;
    }
    deferred->count = kept;
    make_oldest(deferred, host, kept == DEFERRED_MAX);
    deferred->copies[deferred->count++] = copy;
}

/* One past the newest copy that may reach into a tensor, or 0. */
static int find_overlap(const Deferred *deferred, const Command *command, int tensor)
{
    const Place *place = &command->places[tensor];
    const Extent *extent = &command->extents[tensor];
    if (place->space != SPACE_SCRATCHPAD || extent->highest < 0)
        return 0;
    uintptr_t base = (uintptr_t)command->views[tensor].data - (uintptr_t)place->address;
    uintptr_t start = base + (uintptr_t)extent->lowest;
    uintptr_t end = base + (uintptr_t)(extent->highest + dtype_size(command->views[tensor].dtype));
    for (int i = deferred->count; i > 0; i--) {
        const DeferredCopy *copy = &deferred->copies[i - 1];
        int64_t bytes =
            ((copy->rows - 1) * copy->to_step + copy->columns) * dtype_size(copy->dtype);
        if (start < (uintptr_t)copy->to + (uintptr_t)bytes && (uintptr_t)copy->to < end)
            return i;
    }
    return 0;
}

/* Moves a factor of a product to the constants, if it starts with the copy and lies within it. */
static bool forward(const DeferredCopy *copy, Command *command, int tensor)
{
    View *view = &command->views[tensor], moved = *view;
    bool multiplies =
        command->opcode == SYSTOLIC_VECTOR_DOT || command->opcode == SYSTOLIC_MATRIX_MULTIPLY;

    if (!multiplies || command->fold.product->extras || view->data != copy->to ||
        view->dtype != copy->dtype || !copy->from_step)
        return false;
    int64_t last_row = 0, last_column = 0;
    for (int d = 0; d < command->shape.rank; d++) {
        int64_t stride = view->strides[d], rows = stride / copy->to_step,
                columns = stride % copy->to_step;
        if (stride < 0 || (rows && columns))
            return false;
        last_row += (command->shape.dims[d] - 1) * rows;
        last_column += (command->shape.dims[d] - 1) * columns;
        if (last_row >= copy->rows || last_column >= copy->columns)
            return false;
        moved.strides[d] = rows && command->shape.dims[d] > 1 ? rows * copy->from_step : stride;
    }
    *view = moved;
    view->data = copy->from;
    return true;
}

bool deferred_meet(Deferred *deferred, Host *host, Command *command, int64_t staging_bytes)
{
    const View *views = command->views;
    if (may_defer(command)) {
        defer(deferred, host,
              (DeferredCopy){views[TENSOR_RESULT].data, views[TENSOR_SOURCE].data,
                             views[TENSOR_RESULT].dtype, command->shape.dims[0],
                             command->shape.dims[1], views[TENSOR_RESULT].strides[0],
                             views[TENSOR_SOURCE].strides[0],
                             command->extents[TENSOR_RESULT].highest +
                                     dtype_size(views[TENSOR_RESULT].dtype) <=
                                 staging_bytes});
        return true;
    }
    for (int i = 0; i < command->tensor_count && deferred->count; i++) {
        int met = find_overlap(deferred, command, i);
        if (met && (i == TENSOR_RESULT || !forward(&deferred->copies[met - 1], command, i)))
            make_oldest(deferred, host, met);
    }
    return false;
}
