/* Turns sheets and pieces into the nests and views of the host's kernels. */
#include "runtime/wafer/sheet.h"

Sheet sheet_at_addresses(const Order *order, int tensor, char *bytes, int64_t start)
{
    Sheet sheet = {NULL, bytes, -start, order->tensors[tensor].dtype, tensor};
    memcpy(sheet.strides, order->tensors[tensor].strides, sizeof sheet.strides);
    return sheet;
}

Sheet sheet_detach(const Order *order, Sheet sheet)
{
    const Ramp *address = &order->tensors[sheet.follows].address;
    sheet.offset += address->first;
    sheet.follows = FOLLOWS_NOTHING;
    memcpy(sheet.corner, order->active.low, sizeof sheet.corner);
    memcpy(sheet.core_strides, address->steps, sizeof sheet.core_strides);
    return sheet;
}

uint32_t sheet_dims(const Order *order, const Sheet *sheet)
{
    uint32_t dims = sheet->follows == FOLLOWS_NOTHING ? 0 : order->tensors[sheet->follows].dims;
    for (int d = 0; d < GRID_RANK; d++)
        dims |= (uint32_t)(sheet->core_strides[d] != 0) << d;
    return dims & box_wide_dims(&order->active);
}

static bool is_touched(const Order *order, const Piece *piece, int tensor)
{
    Shape reach = piece_reach(order, piece, tensor);
    return shape_elements(&reach) > 0;
}

Piece piece_slice(const Order *order, const Piece *piece, int dim, int coordinate)
{
    Piece slice = *piece;
    uint64_t distance = (uint64_t)(coordinate - piece->box.low[dim]);
    for (int t = 0; t < order->tensor_count; t++) {
        if (is_touched(order, piece, t))
            slice.addresses[t].first += (int64_t)distance * piece->addresses[t].steps[dim] *
                                        dtype_size(order->tensors[t].dtype);
    }
    slice.start.first =
        (int64_t)((uint64_t)piece->start.first + distance * (uint64_t)piece->start.steps[dim]);
    slice.box.low[dim] = coordinate;
    slice.box.high[dim] = coordinate + 1;
    return slice;
}

static void make_view(View *view, const Order *order, const SheetNest *nest, const Sheet *sheet)
{
    static const Ramp still;
    const Piece *piece = nest->piece;
    bool follows = sheet->follows != FOLLOWS_NOTHING;
    const Ramp *address = follows ? &piece->addresses[sheet->follows] : &still;
    view->data = sheet->bytes;
    view->dtype = sheet->dtype;
    memcpy(view->strides + nest->grid_rank, sheet->strides, (size_t)order->rank * sizeof(int64_t));
    if (follows && !is_touched(order, piece, sheet->follows)) {
        memset(view->strides, 0, (size_t)nest->grid_rank * sizeof(int64_t));
        return;
    }
    int64_t elements = 0;
    for (int d = 0; d < GRID_RANK; d++)
        elements += (piece->box.low[d] - sheet->corner[d]) * sheet->core_strides[d];
    view->data =
        sheet->bytes + (sheet->offset + address->first + elements * dtype_size(sheet->dtype));
    for (int i = 0; i < nest->grid_rank; i++)
        view->strides[i] =
            sheet->core_strides[nest->grid_dims[i]] + address->steps[nest->grid_dims[i]];
}

/* Where the grid and the tile have too many dimensions between them, it takes the grid's in turn.
 */
bool sheets_visit_piece(const Order *order, const Piece *piece, uint32_t dims, const Sheet *sheets,
                        int count, SheetVisitor *visit, void *context)
{
    dims &= box_wide_dims(&piece->box);
    if (__builtin_popcount(dims) + order->rank > MAX_RANK) {
        for (int d = __builtin_ctz(dims), i = piece->box.low[d]; i < piece->box.high[d]; i++) {
            Piece slice = piece_slice(order, piece, d, i);
            if (!sheets_visit_piece(order, &slice, dims, sheets, count, visit, context))
                return false;
        }
        return true;
    }
    SheetNest nest;
    nest.piece = piece;
    for (nest.grid_rank = 0; dims; dims &= dims - 1) {
        nest.grid_dims[nest.grid_rank] = __builtin_ctz(dims);
        nest.shape.dims[nest.grid_rank++] = box_size(&piece->box, __builtin_ctz(dims));
    }
    nest.shape.rank = nest.grid_rank + order->rank;
    memcpy(nest.shape.dims + nest.grid_rank, piece->shape.dims,
           (size_t)order->rank * sizeof(int64_t));
    for (int i = 0; i < count; i++)
        make_view(&nest.views[i], order, &nest, &sheets[i]);
    return visit(context, &nest);
}

bool sheets_visit(const Order *order, uint32_t dims, const Sheet *sheets, int count,
                  SheetVisitor *visit, void *context)
{
    for (int p = 0; p < order->piece_count; p++) {
        if (!sheets_visit_piece(order, &order->pieces[p], dims, sheets, count, visit, context))
            return false;
    }
    return true;
}

typedef struct {
    Host *host;
    const Order *order;
} Copy;

static bool copy_nest(void *context, SheetNest *nest)
{
    const Copy *copy = context;
    Shape reach = piece_reach(copy->order, nest->piece, ORDER_RESULT);
    memcpy(nest->shape.dims + nest->grid_rank, reach.dims, (size_t)reach.rank * sizeof(int64_t));
    host_map(copy->host, SCALAR_COPY, &nest->shape, &nest->views[0], &nest->views[1]);
    return true;
}

void sheet_copy(Host *host, const Order *order, uint32_t dims, const Sheet *to, const Sheet *from)
{
    sheets_visit(order, dims, (Sheet[]){*to, *from}, 2, copy_nest, &(Copy){host, order});
}
