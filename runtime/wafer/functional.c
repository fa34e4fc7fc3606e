/* Computes a run's values, a rectangle at a time.
 *
 * A receive copies nothing that it need not: the message is put together once, and a tile that is
 * not padded stays a view of it, as one that is preloaded stays a view of the program's constants.
 * So host memory and time follow the live data and the work, and not the number of cores. */
#include <inttypes.h>
#include <stdlib.h>

#include "runtime/wafer/compute.h"
#include "runtime/wafer/contents.h"
#include "runtime/wafer/engines.h"
#include "runtime/wafer/holdings.h"
#include "runtime/wafer/journaling.h"
#include "runtime/wafer/roster.h"

typedef struct {
    FloorPlan plan; /* of the entry that ran last */
    StoragePool pool;
} Prepared;

typedef struct {
    Conductor conductor;
    Keeper keeper;
    const Memories *memories;
    Shadow *shadow; /* of the outputs; NULL unless the run is checked */
    int64_t time;
    Holdings holdings;
} Engine;

/* The payload of a channel: its message as one array. */
typedef struct {
    Storage *storage;
    char *bytes;
    int64_t start;  /* the address in the message that the first byte would have */
    Roster *roster; /* in a checked run */
} Message;

static bool read_operand(Engine *e, Order *order, int tensor, Sheet *sheet, Error *error)
{
    OrderTensor *operand = &order->tensors[tensor];
    if (!operand->buffer) { /* an immediate, or empty */
        *sheet = (Sheet){
            .bytes = (char *)&operand->bits, .dtype = operand->dtype, .follows = FOLLOWS_NOTHING};
        return true;
    }
    if (!contents_read(&e->keeper, order, tensor, sheet, error))
        return false;
    storage_hold(sheet->storage);
    return true;
}

typedef struct {
    Trap *trap;
    int instruction;
    const TrapWatch *watch;
} Look;

static bool look_at_nest(void *context, SheetNest *nest)
{
    const Look *look = context;
    trap_look(look->trap, look->instruction, look->watch, nest->shape, nest->views[0]);
    return true;
}

/* Computes the first of `sheets`, and shows it to the run's trap. */
static bool compute(Engine *e, const Order *order, uint32_t dims, const Sheet *sheets, int count,
                    Error *error)
{
    Look look = {e->conductor.launch->trap, order->instruction};
    return (!look.trap || trap_pass(look.trap, look.instruction, &look.watch, error)) &&
           compute_order(e->keeper.host, order, dims, sheets, count, error) &&
           (!look.watch || sheets_visit(order, dims, sheets, count, look_at_nest, &look));
}

/* As contents_write. */
static bool keep_result(Engine *e, const Order *order, Sheet sheet, bool is_private, Error *error)
{
    wafer_journal_result(&e->conductor, order, &sheet);
    return contents_write(&e->keeper, order, sheet, is_private, error);
}

/* `sheets` has room for the result, and then the operands. `before` is what it accumulates onto. */
static bool write_result(Engine *e, const Order *order, Sheet *sheets, int count,
                         const Sheet *before, Error *error)
{
    Host *host = e->keeper.host;
    uint32_t dims = order->dims | (before ? sheet_dims(order, before) : 0);
    for (int i = 1; i < count; i++)
        dims |= sheet_dims(order, &sheets[i]);
    if (contents_reuse(&e->keeper, order, &dims, sheets)) {
        if (!compute(e, order, dims, sheets, count, error))
            return false;
        wafer_journal_result(&e->conductor, order, sheets);
        return true;
    }
    if (!sheet_create(sheets, e->keeper.pool, order, dims, sheets + 1, count - 1))
        return error_no_memory(error);
    if (before)
        sheet_copy(host, order, dims, sheets, before);
    if (compute(e, order, dims, sheets, count, error))
        return keep_result(e, order, *sheets, true, error);
    storage_release(e->keeper.pool, sheets->storage);
    return false;
}

static bool run_vector(Engine *e, Order *order, Error *error)
{
    Sheet sheets[ORDER_MAX_TENSORS], held[ORDER_MAX_TENSORS];
    int first = !order->accumulate, end = first;
    for (; end < order->tensor_count && read_operand(e, order, end, &held[end], error); end++)
        sheets[end] = held[end];
    bool ok = end == order->tensor_count &&
              write_result(e, order, sheets, end, order->accumulate ? held : NULL, error);
    for (int t = first; t < end; t++)
        storage_release(e->keeper.pool, held[t].storage);
    return ok;
}

/* Gives the result one value for all the cores along the order's dimension, from `source`, which
 * those from `low` to below `high` hold. */
static bool collect(Engine *e, Order *order, int low, int high, Sheet *result, Error *error)
{
    int dim = (int)order->dimension;
    CoreBox all = order->active;
    Sheet sheets[2];
    order_narrow(order, dim, low, high);
    bool ok = read_operand(e, order, ORDER_RESULT, &sheets[1], error);
    if (ok) {
        uint32_t dims = (order->dims | sheet_dims(order, &sheets[1])) & ~(1u << dim);
        ok = (sheet_create(sheets, e->keeper.pool, order, dims, &sheets[1], 1) ||
              error_no_memory(error)) &&
             compute(e, order, dims | 1u << dim, sheets, 2, error);
        *result = sheets[0];
        storage_release(e->keeper.pool, sheets[1].storage);
    }
    order_narrow(order, dim, all.low[dim], all.high[dim]);
    return ok;
}

static bool run_multicast(Engine *e, Order *order, Error *error)
{
    Sheet result;
    return collect(e, order, (int)order->root, (int)order->root + 1, &result, error) &&
           keep_result(e, order, result, true, error);
}

static bool run_reduce(Engine *e, Order *order, Error *error)
{
    int dim = (int)order->dimension, high = order->active.high[dim];
    Sheet result;
    if (!collect(e, order, order->active.low[dim], high, &result, error))
        return false;
    if (!contents_forget(&e->keeper, order, error)) {
        storage_release(e->keeper.pool, result.storage);
        return false;
    }
    order_narrow(order, dim, high - 1, high);
    return keep_result(e, order, result, true, error);
}

static char *state_bytes(const Engine *e)
{
    return (char *)e->memories->bytes[SPACE_STATE];
}

/* Brings a tile into the cores from an array that will not change, unless it is the state. */
static bool take_in(Engine *e, const Order *order, const Message *from, Error *error)
{
    Sheet sheets[2] = {[1] = sheet_at_addresses(order, ORDER_SOURCE, from->bytes, from->start)};
    sheets[1].storage = from->storage;
    if (order_is_padded(order) || !order->tensors[ORDER_SOURCE].is_even ||
        (from->bytes == state_bytes(e) && order->opcode != WAFER_HOLD))
        return write_result(e, order, sheets, 2, NULL, error);
    storage_hold(from->storage);
    return keep_result(e, order, sheet_detach(order, sheets[1]), false, error);
}

static bool run_send(Engine *e, Order *order, Offer *offer, Error *error)
{
    Sheet *sheet = malloc(sizeof *sheet);
    if (!sheet)
        return error_no_memory(error);
    if (!read_operand(e, order, ORDER_SOURCE, sheet, error)) {
        free(sheet);
        return false;
    }
    if (order->tensors[ORDER_SOURCE].buffer)
        contents_share(order->tensors[ORDER_SOURCE].buffer);
    offer->payload = sheet;
    wafer_journal_result(&e->conductor, order, sheet);
    return true;
}

/* Whether a send's sheet is laid out as its message is, and will not change. */
static bool is_its_message(const Order *send, const Sheet *sheet)
{
    const OrderTensor *message = &send->tensors[ORDER_RESULT];
    bool is_same = send->piece_count && message->is_even && sheet->follows == FOLLOWS_NOTHING;
    for (int d = 0; d < GRID_RANK && is_same; d++)
        is_same =
            box_size(&send->active, d) == 1 || sheet->core_strides[d] == message->address.steps[d];
    for (int d = 0; d < send->rank && is_same; d++)
        is_same = message->most.dims[d] == 1 || sheet->strides[d] == message->strides[d];
    return is_same;
}

static void view_as_message(Message *message, const Order *send, const Sheet *sheet)
{
    const Piece *piece = send->pieces;
    int64_t offset = sheet->offset;
    for (int d = 0; d < GRID_RANK; d++)
        offset += (piece->box.low[d] - sheet->corner[d]) * sheet->core_strides[d] *
                  dtype_size(sheet->dtype);
    *message =
        (Message){sheet->storage, sheet->bytes, piece->addresses[ORDER_RESULT].first - offset};
    storage_hold(sheet->storage);
}

static bool assemble(Engine *e, const Channel *channel, Message *message)
{
    int count = channel->outlet_count;
    const Offer *first = channel_offer(&e->conductor, channel, 0);
    if (count == 1 && is_its_message(&first->order, first->payload)) {
        view_as_message(message, &first->order, first->payload);
        return true;
    }
    Span span = channel_span(&e->conductor, channel);
    Storage *storage = storage_take(e->keeper.pool, span.end - span.start);
    if (!storage)
        return false;
    *message = (Message){storage, storage->bytes, span.start};
    for (int i = 0; i < count; i++) {
        const Offer *offer = channel_offer(&e->conductor, channel, i);
        Sheet whole = sheet_at_addresses(&offer->order, ORDER_RESULT, storage->bytes, span.start);
        sheet_copy(e->keeper.host, &offer->order, offer->order.dims, &whole, offer->payload);
    }
    return true;
}

static bool run_receive(Engine *e, const Order *order, Channel *channel, Error *error)
{
    Message *message = channel->payload;
    if (!message) {
        if (!(message = channel->payload = calloc(1, sizeof *message)) ||
            !assemble(e, channel, message))
            return error_no_memory(error);
        if (e->shadow && !(message->roster = roster_create(&e->conductor, channel, error)))
            return false;
    }
    for (CoreTile tile = {0}; message->roster && order_next_tile(order, order->dims, &tile);) {
        if (!roster_trace(message->roster, order, &tile, NULL, NULL, error))
            return false;
    }
    return !order->piece_count || take_in(e, order, message, error);
}

static void retire(void *engine, Offer *offer, Channel *channel)
{
    (void)offer;
    Message *message = channel->payload;
    if (message) {
        storage_release(((Engine *)engine)->keeper.pool, message->storage);
        free(message->roster);
    }
    free(message);
    channel->payload = NULL;
}

static void forget(void *engine, Offer *offer)
{
    Sheet *sheet = offer->payload;
    if (sheet)
        storage_release(((Engine *)engine)->keeper.pool, sheet->storage);
    free(sheet);
    offer->payload = NULL;
}

static bool steer(void *engine, const Peek *site, Channel *channel, Error *error)
{
    Engine *e = engine;
    Message message;
    if (isa_is_link(site->program->code.items[site->instruction].opcode->number))
        return links_call(e->conductor.launch->port, site->program,
                          &(LinkCall){site->instruction, site->registers}, error);
    if (!channel)
        return true;
    if (!assemble(e, channel, &message))
        return error_no_memory(error);
    bool flag = message.bytes[channel_span(&e->conductor, channel).start - message.start];
    storage_release(e->keeper.pool, message.storage);
    return decisions_record(e->conductor.launch->decisions, site, flag, error);
}

static Verdict forbid_rewriting(const void *context, Space space, const ShadowAccess *earlier,
                                const ShadowAccess *later)
{
    (void)context, (void)space;
    return earlier->writes || later->writes ? VERDICT_RACE : VERDICT_KEEP_EARLIER;
}

typedef struct {
    Engine *engine;
    const Order *order;
    Error *error;
} OutputCheck;

static bool check_output(void *context, SheetNest *nest)
{
    const OutputCheck *check = context;
    Engine *e = check->engine;
    Footprint footprint;
    footprint_find(&footprint, nest->piece->addresses[ORDER_RESULT].first, nest->views,
                   &nest->shape);
    ShadowProbe probe = {{++e->time, check->order->instruction, .writes = true}, forbid_rewriting};
    Conflict conflict = {CONFLICT_RACE, footprint.address};
    if (!footprint.has_repeats &&
        shadow_access(e->shadow, SPACE_DRAM, &footprint, &probe, &conflict))
        return true;
    if (conflict.kind == CONFLICT_NO_MEMORY)
        return error_no_memory(check->error);
    return order_fault(check->order, &nest->piece->box, check->error,
                       "a race: an output is written twice, near host address %" PRId64,
                       conflict.address);
}

/* With several chips the host's memory changes during a run, so what is read from it is copied, and
 * checked from its first address to its last. */
static bool take_in_changing(Engine *e, const Order *order, Error *error)
{
    Span span = order->tensors[ORDER_SOURCE].span;
    ShadowProbe probe = {{++e->time, order->instruction}, forbid_rewriting};
    Conflict conflict;
    Sheet sheets[2] = {
        [1] = sheet_at_addresses(order, ORDER_SOURCE, (char *)e->memories->bytes[SPACE_DRAM], 0)};
    if (!e->shadow || !span.end ||
        shadow_access(e->shadow, SPACE_DRAM, &(Footprint){span.start, span.end - span.start},
                      &probe, &conflict))
        return write_result(e, order, sheets, 2, NULL, error);
    if (conflict.kind == CONFLICT_NO_MEMORY)
        return error_no_memory(error);
    return order_fault(
        order, &order->active, error, "host address %" PRId64 " is read, but %s", conflict.address,
        conflict.kind == CONFLICT_UNWRITTEN ? "is unwritten"
                                            : "no transfer lies between that and its `out`");
}

static bool run_out(Engine *e, Order *order, Error *error)
{
    Sheet source,
        output = sheet_at_addresses(order, ORDER_RESULT, (char *)e->memories->bytes[SPACE_DRAM], 0);
    if ((e->shadow &&
         !sheets_visit(order, ~0u, &output, 1, check_output, &(OutputCheck){e, order, error})) ||
        !read_operand(e, order, ORDER_SOURCE, &source, error))
        return false;
    sheet_copy(e->keeper.host, order, order->dims, &output, &source);
    wafer_journal_result(&e->conductor, order, &source);
    storage_release(e->keeper.pool, source.storage);
    return true;
}

static bool execute(void *engine, Order *order, Offer *offer, Channel *channel, Error *error)
{
    Engine *e = engine;
    if (offer || channel)
        return offer ? run_send(e, order, offer, error) : run_receive(e, order, channel, error);
    if (!order->piece_count)
        return true;
    switch (order->opcode) {
    case WAFER_PRELOAD:
    case WAFER_IN:
    case WAFER_IN_PADDED: {
        if (e->conductor.launch->port && order->tensors[ORDER_SOURCE].space == SPACE_DRAM)
            return take_in_changing(e, order, error);
        Message host = {.bytes = (char *)e->memories->bytes[order->tensors[ORDER_SOURCE].space]};
        return take_in(e, order, &host, error);
    }
    case WAFER_HOLD:
        return (!e->shadow || holdings_add(&e->holdings, order, error)) &&
               take_in(e, order, &(Message){.bytes = state_bytes(e)}, error);
    case WAFER_OUT: return run_out(e, order, error);
    case WAFER_MULTICAST: return run_multicast(e, order, error);
    case WAFER_REDUCE: return run_reduce(e, order, error);
    default: return run_vector(e, order, error);
    }
}

static void drop(void *engine, CoreBuffer *buffer)
{
    contents_drop(&((Engine *)engine)->keeper, buffer);
}

bool wafer_run(const Launch *launch, const Memories *memories, Host *host, Shadow *shadow,
               Error *error)
{
    static const ConductorHooks hooks = {.execute = execute,
                                         .steer = steer,
                                         .drop = drop,
                                         .retire = retire,
                                         .forget = forget,
                                         .computes = true};
    Prepared *prepared = launch->prepared;
    if (prepared->plan.entry != launch->entry) {
        floor_plan_free(&prepared->plan);
        if (!floor_plan_make(&prepared->plan, launch->program, launch->entry, error)) {
            floor_plan_free(&prepared->plan);
            return false;
        }
    }
    Engine engine = {{&prepared->plan, launch, &hooks, &engine},
                     {&prepared->pool, host, shadow != NULL},
                     memories,
                     shadow};
    bool ok = conductor_run(&engine.conductor, error);
    holdings_free(&engine.holdings);
    return ok;
}

void *wafer_prepare(const Program *program, int threads, Error *error)
{
    (void)program, (void)threads;
    Prepared *prepared = calloc(1, sizeof *prepared);
    if (!prepared)
        error_no_memory(error);
    return prepared;
}

void wafer_release(void *prepared)
{
    floor_plan_free(&((Prepared *)prepared)->plan);
    storage_free_pool(&((Prepared *)prepared)->pool);
    free(prepared);
}
