/* Products of packed, scaled and sparse factors: each is written out whole, and then multiplied. */
#include "ir/reference.h"
#include "support/arena.h"
#include "support/factors.h"

/* The part of an element's offset that k gives. */
static int64_t offset_of(const Shape *shape, uint32_t depth, const View *view, int64_t k)
{
    int64_t offset = 0;
    for (int d = shape->rank - 1; d >= 0; d--) {
        if (depth >> d & 1) {
            offset += k % shape->dims[d] * view->strides[d];
            k /= shape->dims[d];
        }
    }
    return offset;
}

static uint64_t field_at(const View *view, int64_t offset, int64_t number)
{
    uint64_t bits = scalar_load(view->dtype, view->data, offset).bits;
    int width = dtype_bits(dtype_element(view->dtype));
    return bits >> number % dtype_packing(view->dtype) * width & low_bits(width);
}

void reference_expand(const Shape *shape, uint32_t depth, const View *result, const View *values,
                      const View *positions)
{
    Shape lines = *shape;
    for (int d = 0; d < lines.rank; d++)
        lines.dims[d] = depth >> d & 1 ? 1 : lines.dims[d];
    int64_t count = shape_elements(shape) / shape_elements(&lines), index[MAX_RANK] = {0};
    do {
        int64_t to = strided_offset(result->strides, lines.rank, index);
        int64_t from = strided_offset(values->strides, lines.rank, index);
        int64_t places = strided_offset(positions->strides, lines.rank, index);
        for (int64_t k = 0; k < count; k++) {
            Scalar element = {result->dtype, 0};
            if (!positions->dtype)
                element.bits = field_at(values, from + offset_of(shape, depth, values, k), k);
            for (int kept = SPARSE_KEPT - 1; positions->dtype && kept >= 0; kept--) {
                int64_t at = k - k % SPARSE_GROUP + kept * SPARSE_KEPT;
                if (at < count &&
                    field_at(positions, places + offset_of(shape, depth, positions, at),
                             at / SPARSE_KEPT) == (uint64_t)(k % SPARSE_GROUP))
                    element.bits = field_at(values, from + offset_of(shape, depth, values, at), 0);
            }
            scalar_store(element, result->data, to + offset_of(shape, depth, result, k));
        }
    } while (shape_next(&lines, lines.rank, index));
}

/* Dense arrays over the dimensions that a factor has. */
typedef struct {
    Shape shape;
    Arena *arena;
    bool has_failed;
} Room;

static View take(Room *room, DType dtype)
{
    Tensor tensor = {dtype, room->shape};
    tensor.data = arena_alloc(room->arena, (size_t)tensor_bytes(&tensor), 1);
    room->has_failed |= !tensor.data;
    View view = tensor_view(&tensor);
    for (int d = 0; d < room->shape.rank; d++)
        view.strides[d] *= room->shape.dims[d] > 1;
    return view;
}

static View apply(Room *room, ScalarOp op, DType dtype, View x, View y)
{
    View result = take(room, dtype);
    if (!room->has_failed)
        reference_map(op, &room->shape, &result, (View[]){x, y});
    return result;
}

static View read_factor(Room *room, const View *result, const View *parts, DType dtype)
{
    uint32_t depth = 0;
    for (int d = 0; d < room->shape.rank; d++) {
        bool moves = !result->strides[d];
        depth |= (uint32_t)moves << d;
        for (int part = 0; part < FACTOR_PARTS; part++)
            moves |= parts[part].strides[d] != 0;
        room->shape.dims[d] = moves ? room->shape.dims[d] : 1;
    }
    View x = take(room, dtype_element(parts->dtype));
    if (!room->has_failed)
        reference_expand(&room->shape, depth, &x, parts, &parts[FACTOR_POSITIONS]);
    if (x.dtype == dtype)
        return x;
    x = apply(room, SCALAR_CAST, DTYPE_F32, x, x);
    for (FactorPart part = FACTOR_ZERO; part >= FACTOR_SCALE; part--) {
        if (parts[part].dtype)
            x = apply(room, part == FACTOR_ZERO ? SCALAR_SUB : SCALAR_MUL, DTYPE_F32, x,
                      apply(room, SCALAR_CAST, DTYPE_F32, parts[part], x));
    }
    return apply(room, SCALAR_CAST, dtype, x, x);
}

bool reference_contract_factors(const Shape *shape, const View *result, const View *inputs,
                                unsigned extras, bool accumulate, Error *error)
{
    Factors factors = factors_of_views(extras, inputs);
    Arena arena = {0};
    View read[] = {inputs[0], inputs[1]};
    bool ok = true;
    for (int side = 0; side < 2 && ok; side++) {
        View parts[FACTOR_PARTS] = {0};
        for (FactorPart part = 0; part < FACTOR_PARTS; part++) {
            if (factors.types[side][part])
                parts[part] = inputs[factors_input(extras, side, part)];
        }
        Room room = {*shape, &arena};
        if (factors_need_decoding(&factors, side))
            read[side] = read_factor(&room, result, parts, factors_decoded_type(&factors, side));
        ok = !room.has_failed;
    }
    if (ok)
        reference_contract(shape, result, &read[0], &read[1], accumulate);
    arena_free(&arena);
    return ok || error_no_memory(error);
}
