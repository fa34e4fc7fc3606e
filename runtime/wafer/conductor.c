/* An instruction that must wait has no effect, and is tried again on the rectangle's next turn. */
#include "runtime/wafer/conductor.h"

#include <inttypes.h>
#include <stdlib.h>

#include "runtime/fault.h"
#include "runtime/wafer/journaling.h"

typedef enum { STEP_DONE, STEP_WAITS, STEP_FAULT } Step;

/* A rectangle's turn. */
typedef struct {
    Conductor *c;
    const Rectangle *rectangle;
    Progress *progress;
    int at; /* the instruction being tried */
    const IsaInstruction *instruction;
    Error *error;
} Running;

static Step step_of(bool succeeded)
{
    return succeeded ? STEP_DONE : STEP_FAULT;
}

static Step fault(const Running *r, const char *problem)
{
    Order site = {r->c->plan, r->rectangle, r->at};
    return step_of(order_fault(&site, &(CoreBox){0}, r->error, "%s", problem));
}

static Step start_program(const Running *r)
{
    const Conductor *c = r->c;
    for (int i = 0; i < r->rectangle->follows.count; i++) {
        Turn turn = r->rectangle->follows.items[i];
        if (!turn.lag && c->progress[turn.rectangle].stage != PROGRAM_ENDED)
            return STEP_WAITS;
    }
    CoreState *state = r->progress->state = calloc(1, sizeof *state);
    if (!state || !registers_start(&state->registers, &r->rectangle->grid) ||
        !(state->marks =
              ARENA_NEW(&state->registers.arena, bool, state->registers.starts[GRID_RANK])))
        return step_of(error_no_memory(r->error));
    state->registers.values[ISA_REGISTER_CHIP].base = (uint64_t)link_port_chip(c->launch->port);
    for (int i = ISA_REGISTER_FIRST_LENGTH; i < ISA_REGISTER_COUNT; i++)
        state->registers.values[i].base = (uint64_t)c->registers[i];
    state->active = box_of_grid(&r->rectangle->grid);
    r->progress->stage = PROGRAM_RUNNING;
    return step_of(!c->hooks->open || c->hooks->open(c->engine, r->rectangle, r->error));
}

/* Ends the buffers that have a copy within a span. */
static void drop_buffers(const Conductor *c, CoreState *state, Span span)
{
    int kept = 0;
    for (int i = 0; i < state->buffers.count; i++) {
        CoreBuffer *buffer = &state->buffers.items[i];
        if (!spans_meet(declared_span(&c->plan->program->code.items[buffer->instruction]), span))
            state->buffers.items[kept++] = *buffer;
        else if (c->hooks->drop)
            c->hooks->drop(c->engine, buffer);
    }
    state->buffers.count = kept;
}

void conductor_end_program(const Conductor *c, Progress *progress)
{
    if (progress->state) {
        drop_buffers(c, progress->state, (Span){0, INT64_MAX});
        registers_free(&progress->state->registers);
    }
    free(progress->state);
    progress->state = NULL;
    progress->stage = PROGRAM_ENDED;
}

/* The first of some offers that reads within a span of this rectangle's memory, or NULL. */
static const Offer *find_among(const Running *r, const int *outlets, int count, Span span)
{
    for (int i = 0; i < count; i++) {
        const Offer *offer = &r->c->offers[outlets[i]];
        if (spans_meet(offer->order.tensors[ORDER_SOURCE].span, span) &&
            rectangles_meet(offer->order.rectangle, r->rectangle))
            return offer;
    }
    return NULL;
}

static const Offer *find_reader(const Running *r, Span span)
{
    return find_among(r, r->c->open_offers, r->c->open_count, span);
}

static const Offer *find_keeper(const Running *r, Span span)
{
    return find_among(r, r->c->kept_offers, r->c->kept_count, span);
}

static void remove_outlet(int *outlets, int *count, int outlet)
{
    int i = 0;
    while (outlets[i] != outlet)
        i++;
    outlets[i] = outlets[--*count];
}

void conductor_forget(Conductor *c, int outlet)
{
    Offer *offer = &c->offers[outlet];
    if (offer->is_kept)
        remove_outlet(c->kept_offers, &c->kept_count, outlet);
    offer->is_kept = false;
    if (c->hooks->forget)
        c->hooks->forget(c->engine, offer);
}

static Step declare(const Running *r)
{
    CoreState *state = r->progress->state;
    Span all = declared_span(r->instruction);
    CoreBuffer buffer = {r->at,
                         {all.start, all.start + r->instruction->operands[1].value.number},
                         r->instruction->opcode->number == WAFER_RESIDENT,
                         .is_state = r->instruction->opcode->number == WAFER_STATE};
    for (int i = 0; i < state->buffers.count && buffer.is_resident; i++) {
        if (state->buffers.items[i].instruction == r->at)
            return STEP_DONE;
    }
    if ((r->progress->blocker = find_reader(r, all)))
        return STEP_WAITS;
    for (const Offer *kept; (kept = find_keeper(r, all));)
        conductor_forget(r->c, (int)(kept - r->c->offers));
    drop_buffers(r->c, state, all);
    if (all.end > all.start && !ARRAY_PUSH(&state->registers.arena, &state->buffers, buffer))
        return step_of(error_no_memory(r->error));
    const ConductorHooks *hooks = r->c->hooks;
    return step_of(buffer.is_resident || !hooks->claim ||
                   hooks->claim(r->c->engine, r->rectangle, r->at, r->error));
}

/* False if the cores differ in it. */
static bool read_common(const Running *r, IsaValue operand, int64_t *number)
{
    CoreValue value = registers_read(&r->progress->state->registers, operand);
    *number = (int64_t)value.base;
    return !value.dims;
}

static Step branch(const Running *r)
{
    const IsaOperand *operands = r->instruction->operands;
    int64_t a, b;
    if (!read_common(r, operands[0].value, &a) || !read_common(r, operands[1].value, &b))
        return fault(r, "the operands of a branch differ between cores; use `among`, or another "
                        "rectangle");
    if (r->instruction->opcode->number == WAFER_BRANCH_LT ? a < b : a != b)
        r->progress->next = (int)operands[2].value.number;
    return STEP_DONE;
}

static Step choose_cores(const Running *r)
{
    CoreBox *active = &r->progress->state->active;
    for (int d = 0; d < r->rectangle->grid.rank; d++) {
        int64_t low, high, count = r->rectangle->grid.counts[d];
        if (!read_common(r, r->instruction->operands[0].items[d], &low) ||
            !read_common(r, r->instruction->operands[1].items[d], &high))
            return fault(r, "the bounds differ between cores");
        active->low[d] = (int)min_i64(max_i64(low, 0), count);
        active->high[d] = (int)min_i64(max_i64(high, active->low[d]), count);
    }
    return STEP_DONE;
}

static Step calculate(const Running *r)
{
    CoreRegisters *registers = &r->progress->state->registers;
    if (!registers_can_calculate(registers, r->instruction))
        return fault(r, "the operands differ along more than one dimension of the grid");
    r->progress->divisions += r->instruction->opcode->number == WAFER_DIVIDE_UP;
    return step_of(registers_calculate(registers, r->instruction) || error_no_memory(r->error));
}

static bool resolve(const Running *r)
{
    Order *order = &r->c->order;
    order->rectangle = r->rectangle;
    order->instruction = r->at;
    if (!order_resolve(order, r->progress->state, r->error))
        return false;
    const OrderTensor *result = &order->tensors[ORDER_RESULT];
    const Offer *reader = result->buffer ? find_reader(r, result->span) : NULL;
    reader = result->buffer && !reader ? find_keeper(r, result->span) : reader;
    if (!reader) {
        if (result->buffer)
            result->buffer->is_loaded = true;
        return true;
    }
    Text message = {0};
    text_add(&message, "a race: memory that a send still reads is written, on ");
    print_cores(&message, &r->rectangle->grid, &order->active);
    fault_cite(&message, r->c->plan->program, reader->order.instruction);
    return fault_raise_at(&message, r->c->plan->program, r->at, r->error);
}

bool conductor_may_step(const Conductor *c, int instruction, Error *error)
{
    RunLimits limits = c->launch->limits;
    return (c->steps < steps_allowed(limits) && !monitor_is_cancelled(limits.monitor)) ||
           fault_at_limit(c->plan->program, instruction, limits, error);
}

/* A sum of nothing still writes its results. */
static double count_points(const Order *order)
{
    double points = 0;
    for (const Piece *piece = order->pieces; piece < order->pieces + order->piece_count; piece++) {
        Shape written = piece_reach(order, piece, ORDER_RESULT);
        points += (double)box_cores(&piece->box) *
                  (double)max_i64(shape_elements(&piece->shape), shape_elements(&written));
    }
    return points;
}

/* Timing too goes through the elements of a message, to find their senders. */
static bool execute(const Running *r, Offer *offer, Channel *channel)
{
    if ((r->c->hooks->computes || offer || channel) && r->c->launch->limits.max_steps) {
        r->c->steps += steps_for_points(count_points(offer ? &offer->order : &r->c->order));
        if (!conductor_may_step(r->c, r->at, r->error))
            return false;
    }
    return r->c->hooks->execute(r->c->engine, &r->c->order, offer, channel, r->error);
}

static Step send(const Running *r)
{
    Conductor *c = r->c;
    int outlet = c->plan->ports[r->at];
    Offer *offer = &c->offers[outlet];
    if ((r->progress->blocker = offer->rounds ? offer : NULL))
        return STEP_WAITS;
    if (!resolve(r))
        return STEP_FAULT;
    if (!c->order.rounds)
        return STEP_DONE;
    conductor_forget(c, outlet);
    Order spare = offer->order; /* the two trade their pieces */
    offer->order = c->order;
    offer->is_kept = offer->is_new = c->order.opcode == WAFER_SEND_KEPT;
    offer->rounds = offer->is_kept ? 0 : c->order.rounds;
    *(offer->is_kept ? &c->kept_offers[c->kept_count++] : &c->open_offers[c->open_count++]) =
        outlet;
    bool ok = execute(r, offer, NULL);
    c->order.pieces = spare.pieces;
    c->order.piece_capacity = spare.piece_capacity;
    return step_of(ok);
}

void conductor_retire(Conductor *c, int outlet)
{
    remove_outlet(c->open_offers, &c->open_count, outlet);
    if (c->hooks->retire)
        c->hooks->retire(c->engine, &c->offers[outlet],
                         &c->channels[c->plan->outlets.items[outlet].channel]);
    if (!c->offers[outlet].is_kept)
        conductor_forget(c, outlet);
}

Span channel_span(const Conductor *conductor, const Channel *channel)
{
    Span whole = {0};
    for (int i = 0; i < channel->outlet_count; i++) {
        Span span = channel_offer(conductor, channel, i)->order.tensors[ORDER_RESULT].span;
        if (span.end)
            whole = (Span){whole.end ? min_i64(whole.start, span.start) : span.start,
                           max_i64(whole.end, span.end)};
    }
    return whole;
}

/* Both engines take host memory by a message's span, gaps and all. The floor is for a small mesh
 * that works on a slice of a large tensor. */
static int64_t longest_message_bytes(const FloorPlan *plan)
{
    return max_i64(plan->mesh.live_cores * plan->program->target.scratchpad.size_bytes, 1 << 30);
}

static bool check_message(const Running *r, const Channel *channel)
{
    const Order *order = &r->c->order;
    const OrderTensor *wanted = &order->tensors[ORDER_SOURCE];
    for (int i = 0; i < channel->outlet_count; i++) {
        DType sent = channel_offer(r->c, channel, i)->order.tensors[ORDER_RESULT].dtype;
        if (sent != wanted->dtype)
            return order_fault(order, &order->active, r->error,
                               "an unmatched message: channel %d carries %s, but %s is wanted",
                               channel->ends->number, dtype_name(sent), dtype_name(wanted->dtype));
    }
    Span sent = channel_span(r->c, channel);
    if (sent.end - sent.start > longest_message_bytes(r->c->plan))
        return order_fault(order, &order->active, r->error,
                           "the message on channel %d spans %" PRId64
                           " bytes, which is more than the whole mesh holds",
                           channel->ends->number, sent.end - sent.start);
    if (!wanted->span.end || (wanted->span.start >= sent.start && wanted->span.end <= sent.end))
        return true;
    return order_fault(
        order, &order->active, r->error,
        "an unmatched message: no core sends address %" PRId64 " on channel %d, but it is wanted",
        wanted->span.start < sent.start ? wanted->span.start
                                        : wanted->span.end - dtype_size(wanted->dtype),
        channel->ends->number);
}

static Step receive(const Running *r)
{
    Conductor *c = r->c;
    Channel *channel = &c->channels[c->plan->ports[r->at]];
    int count = channel->outlet_count;
    bool is_ready = count > 0;
    for (int i = 0; i < count; i++)
        is_ready &= channel_offer(c, channel, i)->rounds > 0;
    if (!is_ready)
        return STEP_WAITS;
    bool releases = r->instruction->opcode->number == WAFER_RELEASE;
    if (releases
            ? c->hooks->release && !c->hooks->release(c->engine, r->rectangle, channel, r->error)
            : !resolve(r) || !check_message(r, channel) || !execute(r, NULL, channel))
        return STEP_FAULT;
    for (int i = 0; i < count; i++) {
        Offer *offer = channel_offer(c, channel, i);
        if (!(offer->rounds = releases ? 0 : offer->rounds - 1))
            conductor_retire(c, channel->outlets[i]);
    }
    return STEP_DONE;
}

static Step try_instruction(const Running *r)
{
    const ConductorHooks *hooks = r->c->hooks;
    switch (r->instruction->opcode->number) {
    case WAFER_CORES:
    case WAFER_CORES_STREAMED: return start_program(r);
    case WAFER_END:
        conductor_end_program(r->c, r->progress);
        return step_of(!hooks->close || hooks->close(r->c->engine, r->rectangle, r->error));
    case WAFER_JUMP:
        r->progress->next = (int)r->instruction->operands[0].value.number;
        return STEP_DONE;
    case WAFER_BRANCH_LT:
    case WAFER_BRANCH_NE: return branch(r);
    case WAFER_AMONG: return choose_cores(r);
    case WAFER_BUFFER:
    case WAFER_STATE:
    case WAFER_RESIDENT: return declare(r);
    case WAFER_SEND:
    case WAFER_SEND_KEPT: return send(r);
    case WAFER_RELEASE:
    case WAFER_RECEIVE:
    case WAFER_RECEIVE_PADDED: return receive(r);
    default:
        if (r->instruction->opcode->unit == WAFER_CONTROL)
            return calculate(r);
        return step_of(resolve(r) && execute(r, NULL, NULL));
    }
}

static bool take_turn(Conductor *c, int index, Error *error)
{
    Running r = {c, &c->plan->rectangles.items[index], &c->progress[index], .error = error};
    for (; r.progress->stage != PROGRAM_ENDED; c->steps++, r.progress->issued++) {
        r.at = r.progress->next++;
        r.instruction = &c->plan->program->code.items[r.at];
        r.progress->blocker = NULL;
        if (!conductor_may_step(c, r.at, error))
            return false;
        Step step = try_instruction(&r);
        if (step != STEP_DONE) {
            r.progress->next = r.at;
            return step == STEP_WAITS;
        }
        if (c->launch->journal && !wafer_journal_step(c, r.rectangle, r.at, error))
            return false;
    }
    return true;
}

bool conductor_take_turns(Conductor *c, Stretch stretch, Error *error)
{
    int count = stretch.end, first = stretch.first;
    for (int64_t before = -1; first < count && c->steps > before;) {
        before = c->steps;
        for (int r = first; r < count; r++) {
            if (!take_turn(c, r, error))
                return false;
            first += r == first && c->progress[r].stage == PROGRAM_ENDED;
        }
    }
    return (first == count && !c->open_count) || conductor_explain_stall(c, error);
}
