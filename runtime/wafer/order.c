/* Reads an order's operands, first to find where its pieces part and then for each piece. */
#include "runtime/wafer/order.h"

#include <inttypes.h>
#include <stdlib.h>

#include "runtime/fault.h"

typedef struct {
    Order *order;
    Cuts cuts;
    Error *error;
    /* The operands that may differ between cores. */
    CoreValue addresses[ORDER_MAX_TENSORS], start;
    const IsaOperand *shape, *bounds;
} Reader;

const char *order_tensor_name(const Order *order, int tensor)
{
    return isa_tensor_name(order_source(order), tensor);
}

bool order_raise(const Order *order, const CoreBox *box, Text *message, Error *error)
{
    text_add(message, ", on ");
    print_cores(message, &order->rectangle->grid, box);
    return fault_raise_at(message, order->plan->program, order->instruction, error);
}

bool order_fault(const Order *order, const CoreBox *box, Error *error, const char *format, ...)
{
    Text message = {0};
    va_list arguments;
    va_start(arguments, format);
    text_format_va(&message, format, arguments);
    va_end(arguments);
    return order_raise(order, box, &message, error);
}

uint32_t order_shared_dims(const Order *order)
{
    if (order->opcode == WAFER_MULTICAST || order->opcode == WAFER_REDUCE)
        return 1u << order->dimension;
    return order->opcode == WAFER_OUT ? 0 : box_wide_dims(&order->active) & ~order->dims;
}

Shape piece_reach(const Order *order, const Piece *piece, int tensor)
{
    if (tensor == ORDER_SOURCE && order_is_padded(order))
        return piece->padding.valid;
    Shape reach = piece->shape;
    bool is_kept = tensor == ORDER_RESULT && order_folds(order);
    for (int d = 0; d < reach.rank && is_kept; d++)
        reach.dims[d] = order->tensors[tensor].strides[d] ? reach.dims[d] : 1;
    if (tensor == ORDER_INDICES && order->opcode == WAFER_VECTOR_PICK)
        reach.dims[reach.rank - 1] = 1;
    return reach;
}

void order_narrow(Order *order, int dim, int low, int high)
{
    for (int p = -1; p < order->piece_count; p++) {
        CoreBox *box = p < 0 ? &order->active : &order->pieces[p].box;
        box->low[dim] = low;
        box->high[dim] = high;
    }
}

bool order_next_tile(const Order *order, uint32_t dims, CoreTile *tile)
{
    if (tile->piece && box_next(&tile->piece->box, dims, tile->coordinates))
        return true;
    int next = tile->piece ? (int)(tile->piece - order->pieces) + 1 : 0;
    if (next == order->piece_count)
        return false;
    tile->piece = &order->pieces[next];
    memcpy(tile->coordinates, tile->piece->box.low, sizeof tile->coordinates);
    return true;
}

static CoreValue read_value(const Reader *r, IsaValue value)
{
    return registers_read(r->cuts.registers, value);
}

/* A value that all the active cores must agree on. */
static int64_t read_common(const Reader *r, IsaValue operand, const IsaField *field)
{
    CoreValue value = read_value(r, operand);
    int64_t number = value_at(r->cuts.registers, value, r->cuts.whole.low);
    if (value_dims_within(r->cuts.registers, value, &r->cuts.whole))
        order_fault(r->order, &r->cuts.whole, r->error, "r%" PRId64 " in %s differs between cores",
                    operand.number, field->name);
    else if (field->is_count && number < 0)
        order_fault(r->order, &r->cuts.whole, r->error, "%s is negative", field->name);
    return number;
}

static void read_tensor(Reader *r, const IsaOperand *operand, const IsaField *field)
{
    int index = r->order->tensor_count++;
    OrderTensor *tensor = &r->order->tensors[index];
    *tensor = (OrderTensor){operand->space, operand->dtype};
    r->addresses[index] = (CoreValue){0};
    if (operand->space == SPACE_IMMEDIATE) {
        tensor->bits =
            operand_low_bits((uint64_t)read_common(r, operand->value, field), operand->dtype);
        return;
    }
    for (int d = 0; d < operand->count; d++)
        tensor->strides[d] = read_common(r, operand->items[d], field);
    int64_t size = dtype_size(operand->dtype);
    r->addresses[index] = read_value(r, operand->value);
    tensor->dims = cuts_make_even(&r->cuts, r->addresses[index], size, &tensor->is_even);
    tensor->address = cuts_ramp(&r->cuts, r->addresses[index], &r->cuts.whole, size);
}

/* The shape comes first; then the steps of an iota, or the two bounds of padding. */
static void read_list(Reader *r, const IsaOperand *operand, const IsaField *field)
{
    if (!r->shape) {
        r->shape = operand;
        r->order->rank = operand->count;
    } else if (order_is_padded(r->order) && !r->bounds) {
        r->bounds = operand;
    }
    for (int d = 0; d < operand->count; d++) {
        if (operand == r->shape)
            cuts_make_constant(&r->cuts, read_value(r, operand->items[d]));
        else if (r->bounds)
            cuts_make_clamped(&r->cuts, read_value(r, operand->items[d]),
                              read_value(r, r->shape->items[d]));
        else
            r->order->steps[d] = read_common(r, operand->items[d], field);
    }
}

static void read_number(Reader *r, const IsaOperand *operand, const IsaField *field)
{
    Order *order = r->order;
    const struct {
        const char *name;
        int64_t *value;
    } commons[] = {{"accumulate", &order->accumulate}, {"route", &order->route},
                   {"rounds", &order->rounds},         {"dimension", &order->dimension},
                   {"limit", &order->limit},           {"root", &order->root}};
    for (int i = 0; i < COUNT_OF(commons); i++) {
        if (strcmp(field->name, commons[i].name) == 0) {
            *commons[i].value = read_common(r, operand->value, field);
            return;
        }
    }
    r->start = read_value(r, operand->value);
    cuts_make_even(&r->cuts, r->start, 1, &(bool){false});
}

static Piece *add_piece(Order *order)
{
    if (order->piece_count == order->piece_capacity) {
        int capacity = 2 * order->piece_capacity + 4;
        Piece *pieces = realloc(order->pieces, (size_t)capacity * sizeof *pieces);
        if (!pieces)
            return NULL;
        order->pieces = pieces;
        order->piece_capacity = capacity;
    }
    return &order->pieces[order->piece_count++];
}

static void read_items(const Reader *r, const IsaOperand *list, const CoreBox *box, int64_t *values)
{
    for (int d = 0; d < list->count; d++)
        values[d] = value_at(r->cuts.registers, read_value(r, list->items[d]), box->low);
}

static bool read_padding(const Reader *r, Piece *piece)
{
    const OrderTensor *source = &r->order->tensors[ORDER_SOURCE];
    read_items(r, &r->bounds[0], &piece->box, piece->padding.low);
    read_items(r, &r->bounds[1], &piece->box, piece->padding.high);
    return operand_clamp_padding(&piece->shape, source->strides, source->dtype,
                                 &piece->addresses[ORDER_SOURCE].first, &piece->padding) ||
           order_fault(r->order, &piece->box, r->error, "the addresses of source overflow 64 bits");
}

static bool read_piece(const Reader *r, const CoreBox *box)
{
    Order *order = r->order;
    Piece *piece = add_piece(order);
    if (!piece)
        return error_no_memory(r->error);
    piece->box = *box;
    piece->shape.rank = order->rank;
    read_items(r, r->shape, box, piece->shape.dims);
    if (!shape_is_valid(&piece->shape)) {
        Text message = {0};
        operand_describe_shape(&message, &piece->shape);
        return order_raise(order, box, &message, r->error);
    }
    for (int t = 0; t < order->tensor_count; t++)
        piece->addresses[t] =
            cuts_ramp(&r->cuts, r->addresses[t], box, dtype_size(order->tensors[t].dtype));
    piece->start = cuts_ramp(&r->cuts, r->start, box, 1);
    Shape written = piece_reach(order, piece, ORDER_RESULT);
    order->piece_count -= shape_elements(&written) == 0;
    return !r->bounds || read_padding(r, piece);
}

/* With no core active, the values that matter to others are those of the first core. */
bool order_resolve(Order *order, const CoreState *state, Error *error)
{
    const IsaInstruction *instruction = order_source(order);
    bool is_idle = box_cores(&state->active) == 0;
    Reader r = {order, {&state->registers, state->active, state->marks}, error};
    if (is_idle)
        r.cuts.whole = box_of_grid(&(CoreGrid){0});
    order->opcode = (WaferOpcode)isa_base_number(instruction->opcode);
    order->op = isa_scalar_op(instruction->opcode);
    order->active = state->active;
    order->tensor_count = order->piece_count = 0;
    order->accumulate = false;
    for (int i = 0; i < instruction->operand_count; i++) {
        const IsaField *field = &instruction->opcode->fields[i];
        (field->kind == OPERAND_TENSOR ? read_tensor
         : field->kind == OPERAND_LIST ? read_list
                                       : read_number)(&r, &instruction->operands[i], field);
    }
    order->dims = r.cuts.dims;
    CoreBox box = cuts_first(&r.cuts);
    for (bool has_more = !is_idle && !error_failed(error); has_more;)
        has_more = read_piece(&r, &box) && cuts_next(&r.cuts, &box);
    return !error_failed(error) && order_bound(order, state, error);
}
