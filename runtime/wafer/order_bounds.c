/* Keeps an order's tensors inside one buffer, input or output each, and holds it to the rules that
 * depend on its registers. */
#include <inttypes.h>

#include "runtime/memory.h"
#include "runtime/wafer/order.h"

#define MESSAGE_SPACE_BYTES (MAX_ELEMENTS * 8)

static int64_t space_bytes(const Order *order, Space space)
{
    return space == SPACE_MESSAGE ? MESSAGE_SPACE_BYTES : memory_size(order->plan->program, space);
}

static bool add_piece(Order *order, const Piece *piece, int index, Error *error)
{
    OrderTensor *tensor = &order->tensors[index];
    const Ramp *address = &piece->addresses[index];
    Shape reach = piece_reach(order, piece, index);
    if (shape_elements(&reach) == 0)
        return true;
    Extent extent = {address->first, address->first};
    extent_widen_by_nest(&extent, &reach, tensor->strides, tensor->dtype);
    for (uint32_t dims = tensor->dims; dims; dims &= dims - 1)
        extent_widen(&extent, box_size(&piece->box, __builtin_ctz(dims)),
                     address->steps[__builtin_ctz(dims)], tensor->dtype);
    int64_t size = dtype_size(tensor->dtype), capacity = space_bytes(order, tensor->space);
    if (!extent_fits(extent, tensor->dtype, capacity)) {
        Text message = {0};
        OperandSite site = {order->plan->program, order_tensor_name(order, index), tensor->space,
                            capacity};
        operand_describe_extent(&message, &site, extent, tensor->dtype);
        return order_raise(order, &piece->box, &message, error);
    }
    if (tensor->space == SPACE_MESSAGE && address->first % size)
        return order_fault(order, &piece->box, error,
                           "the address %" PRId64 " in the message is no multiple of %" PRId64,
                           address->first, size);
    Span *span = &tensor->span;
    span->start = span->end ? min_i64(span->start, extent.lowest) : extent.lowest;
    span->end = max_i64(span->end, extent.highest + size);
    for (int d = 0; d < reach.rank; d++)
        tensor->most.dims[d] = max_i64(tensor->most.dims[d], reach.dims[d]);
    return true;
}

/* Cores that touch nothing may have any address, which an even ramp would carry into the sums. */
static bool is_tame(const Order *order, const OrderTensor *tensor)
{
    Extent extent = {tensor->address.first, tensor->address.first};
    for (uint32_t dims = tensor->dims; dims; dims &= dims - 1)
        extent_widen(&extent, box_size(&order->active, __builtin_ctz(dims)),
                     tensor->address.steps[__builtin_ctz(dims)], tensor->dtype);
    return !extent.overflows && extent.lowest >= -MESSAGE_SPACE_BYTES &&
           extent.highest <= MESSAGE_SPACE_BYTES;
}

static bool span_holds(Span outer, Span inner)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}

static bool lies_in_port(const ProgramTensor *ports, int count, Span span)
{
    for (int i = 0; i < count; i++) {
        if (span_holds(port_span(&ports[i]), span))
            return true;
    }
    return false;
}

static bool find_home(Order *order, const CoreState *state, int index, Error *error)
{
    const ProgramEntry *entry = order->plan->entry;
    OrderTensor *tensor = &order->tensors[index];
    const char *home = NULL;
    if (tensor->space == SPACE_SCRATCHPAD) {
        for (int i = 0; i < state->buffers.count; i++) {
            if (span_holds(state->buffers.items[i].span, tensor->span))
                tensor->buffer = &state->buffers.items[i];
        }
        home = tensor->buffer ? NULL : "buffer";
    } else if (order->plan->program->chips > 1) {
        home = NULL; /* messages between chips pass through the host's memory */
    } else if (tensor->space == SPACE_DRAM && index == ORDER_RESULT) {
        bool fits = lies_in_port(entry->outputs.items, entry->outputs.count, tensor->span);
        for (int i = 0; i < entry->states.count && !fits; i++)
            fits = lies_in_port(&entry->states.items[i].after, 1, tensor->span);
        for (int i = 0; i < entry->lengths.count && !fits; i++) {
            const Length *length = &entry->lengths.items[i];
            fits = length->kind == LENGTH_FOUND &&
                   lies_in_port(&(ProgramTensor){.dtype = DTYPE_I64, .address = length->address}, 1,
                                tensor->span);
        }
        home = fits ? NULL : "output";
    } else if (tensor->space == SPACE_DRAM) {
        bool fits = lies_in_port(entry->inputs.items, entry->inputs.count, tensor->span);
        for (int i = 0; i < entry->states.count && !fits; i++)
            fits = lies_in_port(&entry->states.items[i].before, 1, tensor->span);
        home = fits ? NULL : "input";
    }
    return !home || order_fault(order, &order->active, error,
                                "%s reaches addresses %" PRId64 " to %" PRId64
                                ", which do not lie within one %s",
                                order_tensor_name(order, index), tensor->span.start,
                                tensor->span.end - 1, home);
}

/* Whether each stride steps past all the elements of the smaller ones. */
static bool is_nested(const OrderTensor *tensor)
{
    const int64_t *sizes = tensor->most.dims;
    for (int d = 0; d < tensor->most.rank; d++) {
        int64_t stride = abs_i64(tensor->strides[d]), below = 0;
        for (int other = 0; other < tensor->most.rank; other++) {
            if (other != d && abs_i64(tensor->strides[other]) <= stride)
                below += (sizes[other] - 1) * abs_i64(tensor->strides[other]);
        }
        if (sizes[d] > 1 && stride <= below)
            return false;
    }
    return true;
}

static const char *result_problem(const Order *order)
{
    const OrderTensor *result = &order->tensors[ORDER_RESULT];
    bool preloads = order->opcode == WAFER_PRELOAD, holds = order->opcode == WAFER_HOLD;
    if (!result->buffer)
        return NULL;
    if (result->buffer->is_resident != preloads || (preloads && result->buffer->is_loaded))
        return "a resident buffer is written by one preload, and a preload writes nothing else";
    if ((result->buffer->is_state && !result->buffer->is_loaded) != holds)
        return "a state buffer is first named by one hold, and a hold names nothing else";
    if (holds && (result->dims || !order->tensors[ORDER_SOURCE].is_even))
        return "a hold has one result for all cores, and its source moves in equal steps";
    return is_nested(result) ? NULL : "the strides of result overlap";
}

static const char *operand_problem(const Order *order)
{
    const CoreBox *active = &order->active;
    int dim = (int)order->dimension, last = order->rank - 1;
    bool multicasts = order->opcode == WAFER_MULTICAST;
    if ((multicasts || order->opcode == WAFER_REDUCE) && dims_have(order->dims, dim))
        return "the operands differ along the dimension";
    if (multicasts && (order->root < active->low[dim] || order->root >= active->high[dim]))
        return "the root is not among the cores that take part";
    if (order->opcode == WAFER_VECTOR_PICK &&
        (order->tensors[ORDER_RESULT].strides[last] || order->tensors[ORDER_INDICES].strides[last]))
        return "result and indices need a stride of 0 in the last dimension";
    for (int d = 0; order->opcode == WAFER_VECTOR_PICK && d < last; d++) {
        for (int p = 0; p < order->piece_count; p++) {
            if (!order->tensors[ORDER_RESULT].strides[d] && order->pieces[p].shape.dims[d] != 1)
                return "the strides of result overlap";
        }
    }
    return result_problem(order);
}

bool order_bound(Order *order, const CoreState *state, Error *error)
{
    for (int t = 0; t < order->tensor_count; t++) {
        OrderTensor *tensor = &order->tensors[t];
        tensor->most.rank = order->rank;
        for (int p = 0; p < order->piece_count && tensor->space != SPACE_IMMEDIATE; p++) {
            if (!add_piece(order, &order->pieces[p], t, error))
                return false;
        }
        operand_tame_strides(&tensor->most, !tensor->span.end, tensor->strides);
        tensor->is_even = tensor->is_even && is_tame(order, tensor);
        if (tensor->span.end && !find_home(order, state, t, error))
            return false;
    }
    const char *problem = order->piece_count ? operand_problem(order) : NULL;
    return !problem || order_fault(order, &order->active, error, "%s", problem);
}
