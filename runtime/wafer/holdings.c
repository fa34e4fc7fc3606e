/* The first `hold` of a buffer marks its elements. Later ones must repeat it. */
#include "runtime/wafer/holdings.h"

#include <inttypes.h>

typedef struct Holding {
    const CoreGrid *grid;
    int64_t address; /* of the buffer */
    CoreBox cores;
    OrderTensor result, source;
} Holding;

static bool tensors_equal(const OrderTensor *a, const OrderTensor *b)
{
    return a->dtype == b->dtype && shape_equal(&a->most, &b->most) &&
           memcmp(&a->address, &b->address, sizeof a->address) == 0 &&
           memcmp(a->strides, b->strides, (size_t)a->most.rank * sizeof *a->strides) == 0;
}

static bool mark_tile(Holdings *holdings, const Order *hold, const CoreTile *tile, Error *error)
{
    const OrderTensor *source = &hold->tensors[ORDER_SOURCE];
    const Piece *piece = tile->piece;
    const Ramp *ramp = &piece->addresses[ORDER_SOURCE];
    int64_t size = dtype_size(source->dtype), index[MAX_RANK] = {0};
    int64_t first = ramp->first + ramp_offset(ramp, &piece->box, tile->coordinates) * size;
    do {
        int64_t address = first + strided_offset(source->strides, hold->rank, index) * size;
        for (int64_t at = address; at < address + size; at++) {
            if (holdings->is_held[at / 8] >> at % 8 & 1)
                return order_fault(hold, &piece->box, error,
                                   "state address %" PRId64 " is held twice", at);
            holdings->is_held[at / 8] |= (uint8_t)(1 << at % 8);
        }
    } while (shape_next(&piece->shape, hold->rank, index));
    return true;
}

bool holdings_add(Holdings *holdings, const Order *hold, Error *error)
{
    const OrderTensor *tensors = hold->tensors;
    Holding added = {&hold->rectangle->grid, tensors[ORDER_RESULT].buffer->span.start, hold->active,
                     tensors[ORDER_RESULT], tensors[ORDER_SOURCE]};
    for (int i = 0; i < holdings->known.count; i++) {
        const Holding *known = &holdings->known.items[i];
        if (known->address != added.address || !grids_equal(known->grid, added.grid))
            continue;
        return (memcmp(&known->cores, &added.cores, sizeof added.cores) == 0 &&
                tensors_equal(&known->result, &added.result) &&
                tensors_equal(&known->source, &added.source)) ||
               order_fault(hold, &hold->active, error,
                           "an earlier hold gave this buffer another part of the state");
    }
    if (!holdings->is_held)
        holdings->is_held =
            ARENA_NEW(&holdings->arena, uint8_t, ceil_div(hold->plan->program->state_bytes, 8));
    bool ok = (holdings->is_held && ARRAY_PUSH(&holdings->arena, &holdings->known, added)) ||
              error_no_memory(error);
    for (CoreTile tile = {0}; ok && order_next_tile(hold, box_wide_dims(&hold->active), &tile);)
        ok = mark_tile(holdings, hold, &tile, error);
    return ok;
}
