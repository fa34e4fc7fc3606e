/* Records a trace as the conductor runs the entry's control. Every instruction takes a cycle to
 * issue, within which the first cycle of its arithmetic falls. */
#include "runtime/wafer/timing/trace.h"

#include <math.h>
#include <stdlib.h>

#include "runtime/fault.h"
#include "runtime/wafer/timing/work.h"

/* The latest send through an outlet. */
typedef struct {
    int posted, retired; /* events, or NO_EVENT */
    int declaration;     /* of its buffer, or -1 */
} Sent;

typedef struct {
    int64_t issued, cycles; /* the instructions that are in steps, and the further work since */
    int64_t divisions;      /* among those instructions */
    int ended;              /* its event */
} Tally;

/* What an instruction did when it was last, or first, carried out. */
typedef struct {
    const Traffic *traffic;
    int claim; /* 1 + the step */
} Memo;

/* So many runs of a stretch are all recorded. After that, so many in each doubling of the count. */
enum { FIRST_RUNS = 16, RUNS_PER_DOUBLING = 4 };

typedef struct {
    Conductor conductor;
    const TraceListener *listener;
    Router router;
    Trace *traces; /* by stretch */
    int64_t *runs;
    Trace *trace; /* NULL in a run that is not recorded */
    Sent *sent;
    Tally *tallies;
    Memo *memos;
    int receiver; /* the rectangle of the latest receive */
    bool is_out_of_memory;
} Recorder;

static RectangleTrace *trace_of(const Recorder *r, int rectangle)
{
    return &r->trace->rectangles[rectangle - r->trace->stretch.first];
}

static TraceStep *last_step(const Recorder *r, int rectangle)
{
    RectangleTrace *trace = trace_of(r, rectangle);
    return &trace->steps.items[trace->steps.count - 1];
}

/* Adds a step that ends with the instruction in hand. */
static bool add_step(Recorder *r, int rectangle, const Need *needs, const Traffic *traffic,
                     Error *error)
{
    Tally *tally = &r->tallies[rectangle];
    const Progress *progress = &r->conductor.progress[rectangle];
    int64_t issued = progress->issued + 1;
    tally->cycles += (progress->divisions - tally->divisions) *
                     ((int64_t)cost_vector_cycles(r->router.target, 1, true) - 1);
    tally->divisions = progress->divisions;
    TraceStep step = {tally->cycles + issued - tally->issued, needs, traffic, NO_EVENT};
    trace_of(r, rectangle)->counts.instructions = tally->issued = issued;
    tally->cycles = 0;
    r->trace->step_count++;
    r->trace->link_count += traffic ? traffic->links.link_count : 0;
    return (!r->is_out_of_memory &&
            ARRAY_PUSH(&r->trace->arena, &trace_of(r, rectangle)->steps, step)) ||
           error_no_memory(error);
}

static int last_event(const Recorder *r, int rectangle)
{
    TraceStep *step = last_step(r, rectangle);
    if (step->event == NO_EVENT)
        step->event = r->trace->event_count++;
    return step->event;
}

static const Need *add_need(Recorder *r, const Need *needs, int event, int lag)
{
    if (event == NO_EVENT)
        return needs;
    const Need *need = arena_copy(&r->trace->arena, &(Need){event, lag, needs}, 1, sizeof(Need));
    r->is_out_of_memory |= !need;
    r->trace->longest_lag = (int)max_i64(r->trace->longest_lag, lag);
    return need;
}

static void count_traffic(TimingCounts *counts, const Target *target, const Traffic *traffic)
{
    MeshCounts *mesh = &counts->mesh;
    double bytes = (double)traffic->links.total_cycles * (double)target->mesh.link_bits / 8;
    mesh->link_bytes = (int64_t)fmin((double)mesh->link_bytes + bytes, (double)TIMING_LIMIT);
    mesh->io_bytes = min_i64(mesh->io_bytes + traffic->store_bytes[WAFER_HOST], TIMING_LIMIT);
    mesh->io_busy_cycles =
        min_i64(mesh->io_busy_cycles + traffic->store_cycles[WAFER_HOST], TIMING_LIMIT);
    int64_t busiest = 0;
    for (int tier = 0; tier < target->io.tier_count; tier++) {
        counts->events.tier_bytes[tier] += (double)traffic->store_bytes[tier];
        counts->dram_bytes = min_i64(counts->dram_bytes + traffic->store_bytes[tier], TIMING_LIMIT);
        busiest = max_i64(busiest, traffic->store_cycles[tier]);
    }
    counts->dram_busy_cycles = min_i64(counts->dram_busy_cycles + busiest, TIMING_LIMIT);
}

/* The turns of a loop often load the links alike, and then share one copy. */
static const Traffic *keep_traffic(Recorder *r, int rectangle, int instruction, Traffic traffic)
{
    const Traffic *before = r->memos[instruction].traffic;
    count_traffic(&trace_of(r, rectangle)->counts, r->trace->router->target, &traffic);
    if (before && links_equal(&before->links, &traffic.links))
        traffic.links = before->links;
    else
        r->is_out_of_memory |= !links_keep(&traffic.links, &r->trace->arena);
    r->memos[instruction].traffic = arena_copy(&r->trace->arena, &traffic, 1, sizeof traffic);
    r->is_out_of_memory |= !r->memos[instruction].traffic;
    return r->memos[instruction].traffic;
}

static bool open_program(void *engine, const Rectangle *rectangle, Error *error)
{
    Recorder *r = engine;
    if (!r->trace)
        return true;
    int index = conductor_index_of(&r->conductor, rectangle);
    /* Its first step is the wait for its cores, which link_turns fills in. */
    if (!ARRAY_PUSH(&r->trace->arena, &trace_of(r, index)->steps, (TraceStep){.event = NO_EVENT}))
        return error_no_memory(error);
    if (!rectangle->is_streamed)
        return true;
    trace_of(r, index)->counts.events.scratchpad_bytes +=
        (double)rectangle->code_bytes * grid_core_count(&rectangle->grid);
    Traffic code = route_code(r->trace->router, rectangle);
    return add_step(r, index, NULL, keep_traffic(r, index, rectangle->start, code), error);
}

static bool close_program(void *engine, const Rectangle *rectangle, Error *error)
{
    Recorder *r = engine;
    if (!r->trace)
        return true;
    int index = conductor_index_of(&r->conductor, rectangle);
    if (!add_step(r, index, NULL, NULL, error))
        return false;
    trace_of(r, index)->counts.events.instructions +=
        (double)r->tallies[index].issued * grid_core_count(&rectangle->grid);
    r->tallies[index].ended = last_event(r, index);
    return true;
}

static const IsaInstruction *instruction_at(const Recorder *r, int index)
{
    return &r->trace->plan->program->code.items[index];
}

static bool sent_from_within(const Recorder *r, int outlet, int declaration)
{
    return r->sent[outlet].declaration >= 0 &&
           spans_meet(declared_span(instruction_at(r, r->sent[outlet].declaration)),
                      declared_span(instruction_at(r, declaration)));
}

/* Other programs' sends can only hold up the first turn of a loop. */
static bool claim(void *engine, const Rectangle *rectangle, int instruction, Error *error)
{
    Recorder *r = engine;
    if (!r->trace)
        return true;
    const FloorPlan *plan = r->trace->plan;
    int index = conductor_index_of(&r->conductor, rectangle);
    bool is_first = !r->memos[instruction].claim, sees_all = is_first && rectangle->shares_cores;
    const Need *needs = NULL;
    for (int o = sees_all ? 0 : rectangle->first_outlet; o < rectangle->end_outlet; o++) {
        if (sent_from_within(r, o, instruction) &&
            rectangles_meet(&plan->rectangles.items[plan->outlets.items[o].rectangle], rectangle))
            needs = add_need(r, needs, r->sent[o].retired, 0);
    }
    if (is_first)
        r->memos[instruction].claim = 1 + trace_of(r, index)->steps.count;
    return (!is_first && !needs) || add_step(r, index, needs, NULL, error);
}

static bool record_work(Recorder *r, int rectangle, const Order *order, Error *error)
{
    Tally *tally = &r->tallies[rectangle];
    double cycles = fmax(work_compute(&trace_of(r, rectangle)->counts, order), 1);
    if (cycles + (double)tally->cycles >= (double)TIMING_LIMIT)
        return fault_too_long(r->trace->plan->program, order->instruction, error);
    tally->cycles += (int64_t)cycles - 1;
    return true;
}

static bool record_send(Recorder *r, int rectangle, const Order *order, const Offer *offer,
                        Error *error)
{
    Sent *sent = &r->sent[offer - r->conductor.offers];
    const CoreBuffer *buffer = order->tensors[ORDER_SOURCE].buffer;
    if (!add_step(r, rectangle, add_need(r, NULL, sent->retired, 0), NULL, error))
        return false;
    *sent = (Sent){last_event(r, rectangle), NO_EVENT, buffer ? buffer->instruction : -1};
    return true;
}

static const Need *need_senders(Recorder *r, const Channel *channel)
{
    const Need *needs = NULL;
    for (int i = 0; i < channel->outlet_count; i++)
        needs = add_need(r, needs, r->sent[channel->outlets[i]].posted, 0);
    return needs;
}

static bool record_release(void *engine, const Rectangle *rectangle, Channel *channel, Error *error)
{
    Recorder *r = engine;
    r->receiver = conductor_index_of(&r->conductor, rectangle);
    return !r->trace || add_step(r, r->receiver, need_senders(r, channel), NULL, error);
}

static bool record_traffic(Recorder *r, int rectangle, const Order *order, Channel *channel,
                           Error *error)
{
    const Need *needs = NULL;
    if (channel && !channel->payload) {
        if (!(channel->payload = roster_create(&r->conductor, channel, error)))
            return false;
        needs = need_senders(r, channel);
    }
    Traffic traffic;
    r->receiver = rectangle;
    work_transfer(&trace_of(r, rectangle)->counts.events, order);
    return route_order(r->trace->router, order, channel ? channel->payload : NULL, &traffic,
                       error) &&
           add_step(r, rectangle, needs, keep_traffic(r, rectangle, order->instruction, traffic),
                    error);
}

static bool execute(void *engine, Order *order, Offer *offer, Channel *channel, Error *error)
{
    Recorder *r = engine;
    if (!r->trace)
        return true;
    int rectangle = conductor_index_of(&r->conductor, order->rectangle);
    /* The program's end counts every instruction for all its cores. */
    trace_of(r, rectangle)->counts.events.instructions -=
        (double)(grid_core_count(&order->rectangle->grid) - box_cores(&order->active));
    if (offer)
        return record_send(r, rectangle, order, offer, error);
    int unit = order_source(order)->opcode->unit;
    if (unit == WAFER_VECTOR_UNIT || unit == WAFER_MATRIX_UNIT)
        return record_work(r, rectangle, order, error);
    return order->opcode == WAFER_PRELOAD || order->opcode == WAFER_HOLD ||
           record_traffic(r, rectangle, order, channel, error);
}

static void retire(void *engine, Offer *offer, Channel *channel)
{
    Recorder *r = engine;
    if (r->trace && !offer->rounds)
        r->sent[offer - r->conductor.offers].retired = last_event(r, r->receiver);
    free(channel->payload);
    channel->payload = NULL;
}

/* A buffer waits for the sends of the input that last had its copy. */
static void link_buffers(Recorder *r, int index)
{
    const Rectangle *rectangle = &r->trace->plan->rectangles.items[index];
    for (int i = rectangle->start; i < rectangle->end; i++) {
        for (int o = rectangle->first_outlet; r->memos[i].claim && o < rectangle->end_outlet; o++) {
            if (!sent_from_within(r, o, i))
                continue;
            const IsaInstruction *mine = instruction_at(r, i),
                                 *its = instruction_at(r, r->sent[o].declaration);
            bool is_same = mine->opcode == its->opcode;
            for (int operand = 0; operand < mine->operand_count && is_same; operand++)
                is_same &=
                    mine->operands[operand].value.number == its->operands[operand].value.number;
            TraceStep *step = &trace_of(r, index)->steps.items[r->memos[i].claim - 1];
            step->needs = add_need(r, step->needs, r->sent[o].retired,
                                   is_same ? (int)declared_copies(mine) : 1);
        }
    }
}

/* Shared cores go to a new input only once the last has left nothing in them. */
static void link_turns(Recorder *r, int index)
{
    const FloorPlan *plan = r->trace->plan;
    const Rectangle *rectangle = &plan->rectangles.items[index];
    TraceStep *step = trace_of(r, index)->steps.items;
    bool is_first = rectangle->shares_cores;
    for (int i = 0; i < rectangle->follows.count; i++) {
        Turn turn = rectangle->follows.items[i];
        step->needs = add_need(r, step->needs, r->tallies[turn.rectangle].ended, turn.lag);
        is_first &= turn.lag > 0;
    }
    for (int o = 0; o < plan->outlets.count && is_first; o++) {
        if (plan->rectangles.items[plan->outlets.items[o].rectangle].shares_cores)
            step->needs = add_need(r, step->needs, r->sent[o].retired, 1);
    }
}

static void release(const Recorder *r, Trace *trace)
{
    if (trace->runs)
        r->listener->release(r->listener->context, trace);
    arena_free(&trace->arena);
}

static bool is_recorded(int64_t run)
{
    int64_t doubling = (int64_t)1 << (63 - __builtin_clzll((uint64_t)run));
    return run <= FIRST_RUNS || run % (doubling / RUNS_PER_DOUBLING) == 0;
}

/* No event outlasts its stretch, but the sends that are kept do. */
static bool begin_stretch(void *engine, Stretch stretch, Error *error)
{
    Recorder *r = engine;
    const Rectangle *first = &r->conductor.plan->rectangles.items[stretch.first];
    int count = stretch.end - stretch.first;
    Trace *trace = r->trace =
        is_recorded(++r->runs[first->stretch]) ? &r->traces[first->stretch] : NULL;
    if (!trace)
        return true;
    release(r, trace);
    *trace = (Trace){r->conductor.plan, .router = &r->router, .stretch = stretch};
    memset(r->tallies + stretch.first, 0, (size_t)count * sizeof *r->tallies);
    memset(r->memos + first->start, 0,
           (size_t)(first[count - 1].end - first->start) * sizeof *r->memos);
    for (int o = 0; o < trace->plan->outlets.count; o++)
        r->sent[o].posted = r->sent[o].retired = NO_EVENT;
    trace->rectangles = ARENA_NEW(&trace->arena, RectangleTrace, count);
    return trace->rectangles || error_no_memory(error);
}

static bool end_stretch(void *engine, Stretch stretch, bool halts, Error *error)
{
    Recorder *r = engine;
    for (int i = stretch.first; i < stretch.end && r->trace; i++) {
        link_buffers(r, i);
        link_turns(r, i);
    }
    Trace *trace = &r->traces[r->conductor.plan->rectangles.items[stretch.first].stretch];
    trace->runs++;
    return r->is_out_of_memory ? error_no_memory(error)
                               : r->listener->stretch(r->listener->context, trace, halts, error);
}

static bool steer(void *engine, const Peek *site, Channel *channel, Error *error)
{
    const Recorder *r = engine;
    return r->listener->instruction(r->listener->context, site, error) &&
           (!channel || decisions_assume(r->conductor.launch->decisions, site, error));
}

bool trace_record(const FloorPlan *plan, const Launch *launch, const TraceListener *listener,
                  Error *error)
{
    static const ConductorHooks hooks = {open_program,   claim,         execute,
                                         record_release, close_program, begin_stretch,
                                         end_stretch,    steer,         .retire = retire};
    Arena arena = {0};
    Recorder r = {{plan, launch, &hooks, &r},
                  listener,
                  .traces = ARENA_NEW(&arena, Trace, plan->stretches.count),
                  .runs = ARENA_NEW(&arena, int64_t, plan->stretches.count),
                  .sent = ARENA_NEW(&arena, Sent, plan->outlets.count),
                  .tallies = ARENA_NEW(&arena, Tally, plan->rectangles.count),
                  .memos = ARENA_NEW(&arena, Memo, plan->program->code.count)};
    bool ok = r.traces && r.runs && r.sent && r.tallies && r.memos && router_start(&r.router, plan);
    for (int o = 0; o < plan->outlets.count && ok; o++)
        r.sent[o].declaration = -1;
    ok = ok ? conductor_run(&r.conductor, error) : error_no_memory(error);
    for (int s = 0; r.traces && s < plan->stretches.count; s++)
        release(&r, &r.traces[s]);
    router_free(&r.router);
    arena_free(&arena);
    return ok;
}
