/* A walk's addresses. Each is a uniform base, plus the thread's own offset in a lane register, plus
 * a number for the element. Adjacent elements move in one access where it is sure to be aligned. */
#include <math.h>

#include "compiler/simt/walk.h"

/* What divides an operand's offset in every turn, and its place in memory. */
static int64_t find_alignment(const Lowering *l, const TileRef *ref, int64_t size)
{
    int64_t bytes = SIMT_MAX_ACCESS_BYTES;
    if (ref->kind == REF_TENSOR) {
        bytes = gcd_i64(bytes, l->e.tiles->tensors.items[ref->index].address);
    } else {
        const TileBuffer *buffer = &l->e.kernel->buffers.items[ref->index];
        bytes = gcd_i64(bytes, buffer->address);
        bytes = buffer->copies > 1 ? gcd_i64(bytes, tile_buffer_copy_bytes(buffer)) : bytes;
    }
    int64_t alignment = gcd_i64(max_i64(bytes / size, 1), ref->offset.constant);
    alignment = gcd_i64(alignment, ref->offset.turn.factor);
    for (int i = 0; i < ref->offset.count; i++) {
        const TileTerm *term = &ref->offset.terms[i];
        int64_t step = term->is_count ? 1 : l->e.loops[term->loop].step;
        alignment = gcd_i64(alignment, term->factor * (step % alignment));
    }
    return alignment;
}

IsaOperand walk_sum_places(const Walk *walk, Lowering *l, DType dtype, const int64_t *factors,
                           int64_t scale)
{
    IsaOperand sum = simt_integer(dtype, 0);
    for (int d = 0; d < walk->counts.rank; d++) {
        if (!(walk->dims >> d & 1) || l->spread->threads[d] == 1 || !factors[d])
            continue;
        IsaOperand result = sum.lanes.count ? sum : simt_allocate(l, dtype, 1),
                   place = l->places[d];
        int first_free = l->next_lane_register;
        if (dtype != place.dtype) {
            place = simt_allocate(l, dtype, 1);
            SIMT_EMIT(l, SIMT_MAP + SCALAR_CAST, place, l->places[d]);
        }
        SIMT_EMIT(l, SIMT_MAD, result, place, simt_integer(dtype, factors[d] * scale), sum);
        l->next_lane_register = first_free;
        sum = result;
    }
    return sum;
}

int64_t walk_sum_offsets(const Walk *walk, const Lowering *l, const int64_t *element,
                         const int64_t *factors)
{
    uint64_t sum = 0;
    for (int d = 0; d < walk->counts.rank; d++)
        sum += (uint64_t)spread_offset(l->spread, d, element[d]) * (uint64_t)factors[d];
    return (int64_t)sum;
}

Address walk_address(const Walk *walk, Lowering *l, const TileRef *ref, int64_t reach)
{
    IsaOperand tensor = emitter_ref(&l->e, ref);
    int64_t size = dtype_size(tensor.dtype);
    double span = (double)reach;
    for (int d = 0; d < walk->counts.rank; d++)
        span += (double)(walk->dims >> d & 1) *
                (double)(l->spread->threads[d] * l->spread->runs[d]) *
                fabs((double)(ref->strides.items[d] * size));
    return (Address){tensor.space,
                     tensor.dtype,
                     tensor.value,
                     .lanes = walk_sum_places(walk, l, span > INT32_MAX ? DTYPE_I64 : DTYPE_I32,
                                              ref->strides.items, size),
                     .strides = ref->strides.items,
                     .alignment = find_alignment(l, ref, size)};
}

int64_t walk_width(const Walk *walk, const Lowering *l, const Values *values,
                   const Address *address, int *dim)
{
    *dim = -1;
    for (int d = 0; d < walk->counts.rank; d++)
        *dim = walk->counts.dims[d] > 1 ? d : *dim;
    if (*dim < 0 || address->strides[*dim] != 1 || values->steps[*dim] != 1)
        return 1;
    int64_t width = gcd_i64(address->alignment, l->spread->runs[*dim]);
    width = gcd_i64(width, walk->extents[*dim].multiple);
    for (int d = 0; d < walk->counts.rank; d++)
        width = d != *dim && (walk->dims >> d & 1) ? gcd_i64(width, address->strides[d]) : width;
    return width;
}

IsaOperand walk_address_of(const Walk *walk, Lowering *l, const Address *address,
                           const int64_t *element)
{
    IsaOperand operand = emitter_items(&l->e, &address->base, address->base.is_register);
    uint64_t bytes = (uint64_t)walk_sum_offsets(walk, l, element, address->strides) *
                         (uint64_t)dtype_size(address->dtype) +
                     (uint64_t)address->offset +
                     (uint64_t)(address->base.is_register ? 0 : address->base.number);
    operand.value = emitter_number((int64_t)bytes);
    operand.space = address->space;
    operand.lanes = address->lanes.lanes;
    return operand;
}

void walk_move(Walk *walk, Lowering *l, int opcode, const Values *values, const Address *address)
{
    int dim;
    int64_t width = walk_width(walk, l, values, address, &dim), element[MAX_RANK] = {0};
    do {
        if (width > 1 && element[dim] % width)
            continue;
        IsaOperand operands[2];
        operands[opcode == SIMT_STORE] = walk_value(values, walk, element, width);
        operands[opcode == SIMT_LOAD] = walk_address_of(walk, l, address, element);
        simt_emit(l, walk_guard(walk, l, element), opcode, operands, 2);
    } while (shape_next(&walk->counts, walk->counts.rank, element));
}
