/* A roster is a table with an entry for each element from the first that is sent to the last. */
#include "runtime/wafer/roster.h"

#include <inttypes.h>
#include <stdlib.h>

#include "runtime/fault.h"

struct Roster {
    int channel;
    int64_t start;     /* the address of the first element */
    int32_t senders[]; /* 1 + a core's index, or 0 */
};

/* A tile's entries as rows, along the dimension in which they lie closest. */
typedef struct {
    Shape outer;
    int64_t first, strides[MAX_RANK], length, step, index[MAX_RANK];
} Rows;

static bool find_rows(Rows *rows, const Roster *roster, const Order *order, const CoreTile *tile,
                      int index)
{
    const OrderTensor *tensor = &order->tensors[index];
    const Ramp *address = &tile->piece->addresses[index];
    rows->outer = piece_reach(order, tile->piece, index);
    if (shape_elements(&rows->outer) == 0)
        return false;
    rows->first = (address->first - roster->start) / dtype_size(tensor->dtype) +
                  ramp_offset(address, &tile->piece->box, tile->coordinates);
    int closest = -1;
    for (int d = 0; d < rows->outer.rank; d++) {
        rows->strides[d] = tensor->strides[d];
        rows->index[d] = 0;
        if (rows->outer.dims[d] > 1 &&
            (closest < 0 || abs_i64(rows->strides[d]) < abs_i64(rows->strides[closest])))
            closest = d;
    }
    rows->length = closest < 0 ? 1 : rows->outer.dims[closest];
    rows->step = closest < 0 ? 0 : rows->strides[closest];
    if (closest >= 0)
        rows->outer.dims[closest] = 1;
    return true;
}

static int64_t row_start(const Rows *rows)
{
    return rows->first + strided_offset(rows->strides, rows->outer.rank, rows->index);
}

static CorePlace place_of(const Order *order, const CoreTile *tile)
{
    return grid_core_at(&order->rectangle->grid, tile->coordinates);
}

/* Says which other core sends the element at an entry, if any does. */
static bool mismatch(const Roster *roster, const Order *order, const CoreTile *tile, int64_t at,
                     Error *error)
{
    int width = order->plan->mesh.width, other = roster->senders[at] - 1;
    Text message = {0};
    text_add(&message, "an unmatched message: ");
    print_core(&message, place_of(order, tile));
    text_format(
        &message, " %s address %" PRId64 " on channel %d, which ", other < 0 ? "wants" : "sends",
        roster->start + at * dtype_size(order->tensors[ORDER_RESULT].dtype), roster->channel);
    if (other >= 0)
        print_core(&message, (CorePlace){other % width, other / width});
    text_add(&message, other < 0 ? "no core sends" : " sends already");
    return fault_raise_at(&message, order->plan->program, order->instruction, error);
}

static bool enter_tile(Roster *roster, const Order *send, const CoreTile *tile, Error *error)
{
    int32_t sender = 1 + core_index(place_of(send, tile), send->plan->mesh.width);
    Rows rows;
    for (bool more = find_rows(&rows, roster, send, tile, ORDER_RESULT); more;
         more = shape_next(&rows.outer, rows.outer.rank, rows.index)) {
        for (int64_t i = 0, at = row_start(&rows); i < rows.length; i++, at += rows.step) {
            if (roster->senders[at])
                return mismatch(roster, send, tile, at, error);
            roster->senders[at] = sender;
        }
    }
    return true;
}

Roster *roster_create(const Conductor *conductor, const Channel *channel, Error *error)
{
    Span span = channel_span(conductor, channel);
    DType dtype = channel_offer(conductor, channel, 0)->order.tensors[ORDER_RESULT].dtype;
    size_t count = (size_t)((span.end - span.start) / dtype_size(dtype));
    Roster *roster = calloc(1, sizeof *roster + count * sizeof *roster->senders);
    if (!roster) {
        error_no_memory(error);
        return NULL;
    }
    roster->channel = channel->ends->number;
    roster->start = span.start;
    bool ok = true;
    for (int i = 0; i < channel->outlet_count && ok; i++) {
        const Order *send = &channel_offer(conductor, channel, i)->order;
        for (CoreTile tile = {0}; ok && order_next_tile(send, box_wide_dims(&send->active), &tile);)
            ok = enter_tile(roster, send, &tile, error);
    }
    if (ok)
        return roster;
    free(roster);
    return NULL;
}

bool roster_trace(const Roster *roster, const Order *order, const CoreTile *tile, RunVisitor *visit,
                  void *context, Error *error)
{
    Rows rows;
    for (bool more = find_rows(&rows, roster, order, tile, ORDER_SOURCE); more;
         more = shape_next(&rows.outer, rows.outer.rank, rows.index)) {
        for (int64_t left = rows.length, at = row_start(&rows), run; left; left -= run) {
            int32_t sender = roster->senders[at];
            if (!sender)
                return mismatch(roster, order, tile, at, error);
            for (run = 0; run < left && roster->senders[at] == sender; run++)
                at += rows.step;
            if (visit)
                visit(context, sender - 1, run);
        }
    }
    return true;
}
