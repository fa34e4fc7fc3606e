/* A buffer that is one sheet knows from its outline just what is written. A plain one has, in a
 * checked run, a second array of the same layout whose bytes are all ones where it is. */
#include "runtime/wafer/contents.h"

#include <inttypes.h>
#include <stdlib.h>

#include "runtime/wafer/outline.h"

typedef struct {
    bool is_plain, is_private;
    Sheet sheet;      /* over the outline's nest; of a plain buffer, only the storage */
    Storage *written; /* of a plain buffer */
    Outline *outline; /* of any other */
} Contents;

static void clear(const Keeper *keeper, Contents *contents)
{
    storage_release(keeper->pool, contents->sheet.storage);
    storage_release(keeper->pool, contents->written);
    free(contents->outline);
}

void contents_drop(const Keeper *keeper, CoreBuffer *buffer)
{
    if (buffer->contents)
        clear(keeper, buffer->contents);
    free(buffer->contents);
    buffer->contents = NULL;
}

/* Takes over `contents`, even after a failure. */
static bool replace(const Keeper *keeper, CoreBuffer *buffer, Contents contents, Error *error)
{
    contents_drop(keeper, buffer);
    if (!(buffer->contents = malloc(sizeof contents))) {
        clear(keeper, &contents);
        return error_no_memory(error);
    }
    *(Contents *)buffer->contents = contents;
    return true;
}

static int64_t plain_core_bytes(const CoreBuffer *buffer)
{
    return round_up(buffer->span.end - buffer->span.start, sizeof(uint64_t));
}

static Sheet plain_sheet(const Order *order, int tensor, Storage *storage)
{
    const CoreBuffer *buffer = order->tensors[tensor].buffer;
    const CoreGrid *grid = &order->rectangle->grid;
    Sheet sheet = sheet_at_addresses(order, tensor, storage->bytes, buffer->span.start);
    sheet.storage = storage;
    int64_t stride = plain_core_bytes(buffer) / dtype_size(sheet.dtype);
    for (int d = grid->rank - 1; d >= 0; stride *= grid->counts[d--])
        sheet.core_strides[d] = stride;
    return sheet;
}

static Sheet marks_sheet(const Order *order, int tensor, const Contents *contents)
{
    static const DType by_size[] = {
        [1] = DTYPE_U8, [2] = DTYPE_U16, [4] = DTYPE_U32, [8] = DTYPE_U64};
    Sheet sheet = plain_sheet(order, tensor, contents->written);
    sheet.dtype = by_size[dtype_size(sheet.dtype)];
    return sheet;
}

static void mark(const Keeper *keeper, const Order *order, const Contents *contents, uint64_t bits)
{
    if (!contents->written)
        return;
    Sheet marks = marks_sheet(order, ORDER_RESULT, contents);
    sheet_copy(keeper->host, order, ~0u, &marks,
               &(Sheet){.bytes = (char *)&bits, .dtype = marks.dtype, .follows = FOLLOWS_NOTHING});
}

static void write_plain(const Keeper *keeper, const Order *order, const Contents *plain,
                        const Sheet *sheet)
{
    Sheet home = plain_sheet(order, ORDER_RESULT, plain->sheet.storage);
    sheet_copy(keeper->host, order, ~0u, &home, sheet);
    mark(keeper, order, plain, UINT64_MAX);
}

/* Writes a buffer's sheet into plain contents, as the instruction that made it would have. */
static void spill(const Keeper *keeper, const Order *order, CoreBuffer *buffer,
                  const Contents *plain)
{
    const Contents *old = buffer->contents;
    const Outline *outline = old->outline;
    for (int p = 0; p < outline->patch_count; p++) {
        Piece piece = {outline->patches[p].box, outline->patches[p].shape, {{outline->address}}};
        Order write = {
            order->plan,       order->rectangle, .active = piece.box, .rank = outline->most.rank,
            .tensor_count = 1, .piece_count = 1, .pieces = &piece};
        write.tensors[ORDER_RESULT] = (OrderTensor){.dtype = outline->dtype, .buffer = buffer};
        memcpy(write.tensors[ORDER_RESULT].strides, outline->strides, sizeof outline->strides);
        write_plain(keeper, &write, plain, &old->sheet);
    }
}

static bool refuse_irregular(const Order *order, const CoreBox *box, Error *error)
{
    return order_fault(order, box, error,
                       "an operand in a state buffer is not a regular part of what that holds");
}

static Contents *make_plain(const Keeper *keeper, const Order *order, CoreBuffer *buffer,
                            Error *error)
{
    if (buffer->is_state) {
        refuse_irregular(order, &order->active, error);
        return NULL;
    }
    if (buffer->contents && ((Contents *)buffer->contents)->is_plain)
        return buffer->contents;
    int64_t bytes = plain_core_bytes(buffer) * grid_core_count(&order->rectangle->grid);
    Contents plain = {true, .sheet.storage = storage_take(keeper->pool, bytes),
                      .written = keeper->checks ? storage_take(keeper->pool, bytes) : NULL};
    if (!plain.sheet.storage || (keeper->checks && !plain.written)) {
        clear(keeper, &plain);
        error_no_memory(error);
        return NULL;
    }
    if (plain.written)
        memset(plain.written->bytes, 0, (size_t)bytes);
    if (buffer->contents)
        spill(keeper, order, buffer, &plain);
    return replace(keeper, buffer, plain, error) ? buffer->contents : NULL;
}

typedef struct {
    Host *host;
    const Order *order;
    int tensor;
} Probe;

static bool is_all_marked(void *context, SheetNest *nest)
{
    const Probe *probe = context;
    const View *marks = &nest->views[0];
    Shape reach = piece_reach(probe->order, nest->piece, probe->tensor);
    if (shape_elements(&reach) == 0)
        return true;
    for (int d = 0; d < reach.rank; d++)
        nest->shape.dims[nest->grid_rank + d] =
            marks->strides[nest->grid_rank + d] ? reach.dims[d] : 1;
    uint64_t least = 0;
    host_reduce(probe->host, SCALAR_MIN, &nest->shape, &(View){&least, marks->dtype}, marks, false);
    return least == low_bits(8 * dtype_size(marks->dtype));
}

/* Narrows a piece that fails down to its first core that does. */
static bool check_piece(Probe *probe, Piece piece, const Sheet *marks, Error *error)
{
    const Order *order = probe->order;
    if (sheets_visit_piece(order, &piece, ~0u, marks, 1, is_all_marked, probe))
        return true;
    uint32_t wide = box_wide_dims(&piece.box);
    for (int d = wide ? __builtin_ctz(wide) : 0, i = piece.box.low[d]; wide; i++) {
        if (!check_piece(probe, piece_slice(order, &piece, d, i), marks, error))
            return false;
    }
    return order_fault(
        order, &piece.box, error, "%s, at address %" PRId64 ", reads memory that is unwritten",
        order_tensor_name(order, probe->tensor), piece.addresses[probe->tensor].first);
}

/* The part of a buffer's own sheet that a tensor is, if it can be told. */
static bool find_within(const Order *order, int tensor, Sheet *sheet)
{
    const Contents *contents = order->tensors[tensor].buffer->contents;
    Outline wanted;
    Embedding embedding;
    if (!contents || contents->is_plain || !outline_of_tensor(&wanted, order, tensor) ||
        !outline_holds(contents->outline, &wanted, &embedding))
        return false;
    int rank = contents->outline->most.rank;
    const int64_t *strides = contents->sheet.strides;
    *sheet = contents->sheet;
    sheet->offset += strided_offset(strides, rank, embedding.first) * dtype_size(sheet->dtype);
    for (int d = 0; d < order->rank; d++)
        sheet->strides[d] = wanted.most.dims[d] > 1
                                ? strided_offset(strides, rank, embedding.steps[d])
                                : wanted.strides[d];
    return true;
}

bool contents_read(const Keeper *keeper, const Order *order, int tensor, Sheet *sheet, Error *error)
{
    if (find_within(order, tensor, sheet))
        return true;
    const Contents *plain = make_plain(keeper, order, order->tensors[tensor].buffer, error);
    if (!plain)
        return false;
    *sheet = plain_sheet(order, tensor, plain->sheet.storage);
    for (int p = 0; p < order->piece_count && plain->written; p++) {
        Sheet marks = marks_sheet(order, tensor, plain);
        if (!check_piece(&(Probe){keeper->host, order, tensor}, order->pieces[p], &marks, error))
            return false;
    }
    return true;
}

/* Only a map may read its own result, and only element for element. */
static bool reads_across_result(const Order *order)
{
    const OrderTensor *result = &order->tensors[ORDER_RESULT];
    for (const OrderTensor *operand = result + 1; operand < result + order->tensor_count;
         operand++) {
        bool is_result = order->opcode == WAFER_VECTOR_MAP && operand->dtype == result->dtype &&
                         !operand->dims && !result->dims &&
                         operand->address.first == result->address.first &&
                         memcmp(operand->strides, result->strides, sizeof result->strides) == 0;
        if (operand->buffer == result->buffer && !is_result)
            return true;
    }
    return false;
}

/* Cores that share their values must all write them, and write the same. */
static bool writes_alike(const Order *order, const Contents *contents, uint32_t dims)
{
    for (int d = 0; d < GRID_RANK; d++) {
        for (int p = 0; p < contents->outline->patch_count && !contents->sheet.core_strides[d];
             p++) {
            const CoreBox *box = &contents->outline->patches[p].box;
            if (dims_have(dims, d) || box->low[d] < order->active.low[d] ||
                box->high[d] > order->active.high[d])
                return false;
        }
    }
    return true;
}

bool contents_reuse(const Keeper *keeper, const Order *order, uint32_t *dims, Sheet *sheet)
{
    const Contents *contents = order->tensors[ORDER_RESULT].buffer->contents;
    if (!contents || reads_across_result(order))
        return false;
    if (contents->is_plain) {
        *sheet = plain_sheet(order, ORDER_RESULT, contents->sheet.storage);
        mark(keeper, order, contents, UINT64_MAX);
    } else if (!contents->is_private || !writes_alike(order, contents, *dims) ||
               !find_within(order, ORDER_RESULT, sheet)) {
        return false;
    }
    *dims |= sheet_dims(order, sheet);
    return true;
}

/* Whether nothing of the buffer's contents would be left beside the order's result. */
static bool covers_contents(const Order *order, Outline *outline)
{
    const Contents *contents = order->tensors[ORDER_RESULT].buffer->contents;
    Embedding embedding;
    return !(contents && order->tensors[ORDER_RESULT].buffer->is_state) &&
           outline_of_tensor(outline, order, ORDER_RESULT) &&
           (!contents ||
            (!contents->is_plain && outline_holds(outline, contents->outline, &embedding)));
}

/* Cores whose addresses differ are taken one at a time. */
static bool write_through(const Keeper *keeper, const Order *order, Piece piece, const Sheet *sheet,
                          Error *error)
{
    for (int d = 0; d < GRID_RANK; d++) {
        if (box_size(&piece.box, d) == 1 || !piece.addresses[ORDER_RESULT].steps[d])
            continue;
        bool ok = true;
        for (int i = piece.box.low[d]; i < piece.box.high[d] && ok; i++)
            ok = write_through(keeper, order, piece_slice(order, &piece, d, i), sheet, error);
        return ok;
    }
    Order part = *order;
    OrderTensor *result = &part.tensors[ORDER_RESULT];
    part.pieces = &piece;
    part.piece_count = 1;
    result->dims = 0;
    result->address = piece.addresses[ORDER_RESULT];
    result->most = piece_reach(order, &piece, ORDER_RESULT);
    Sheet home;
    if (!find_within(&part, ORDER_RESULT, &home))
        return refuse_irregular(order, &piece.box, error);
    sheet_copy(keeper->host, &part, ~0u, &home, sheet);
    return true;
}

bool contents_write(const Keeper *keeper, const Order *order, Sheet sheet, bool is_private,
                    Error *error)
{
    CoreBuffer *buffer = order->tensors[ORDER_RESULT].buffer;
    Outline outline;
    Contents own = {false, is_private, sheet};
    if (covers_contents(order, &outline) && (own.outline = malloc(outline_bytes(&outline)))) {
        memcpy(own.outline, &outline, outline_bytes(&outline));
        return replace(keeper, buffer, own, error);
    }
    if (buffer->is_state && buffer->contents) {
        bool ok = true;
        for (int p = 0; p < order->piece_count && ok; p++)
            ok = write_through(keeper, order, order->pieces[p], &sheet, error);
        storage_release(keeper->pool, sheet.storage);
        return ok;
    }
    const Contents *plain = make_plain(keeper, order, buffer, error);
    if (plain)
        write_plain(keeper, order, plain, &sheet);
    storage_release(keeper->pool, sheet.storage);
    return plain;
}

bool contents_forget(const Keeper *keeper, const Order *order, Error *error)
{
    CoreBuffer *buffer = order->tensors[ORDER_RESULT].buffer;
    Outline outline;
    if (covers_contents(order, &outline)) {
        contents_drop(keeper, buffer);
        return true;
    }
    const Contents *plain = make_plain(keeper, order, buffer, error);
    if (plain)
        mark(keeper, order, plain, 0);
    return plain;
}

void contents_share(CoreBuffer *buffer)
{
    ((Contents *)buffer->contents)->is_private = false;
}
