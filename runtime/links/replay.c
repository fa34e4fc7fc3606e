/* A wait finds every unit of its chip idle, so it only moves all that follows by the same time. A
 * chip runs ahead until it waits. Messages take the links in the order in which they start, and one
 * that a chip starts later is later than the last that it waited for, so that order is true. */
#include "runtime/links/replay.h"

#include <math.h>

#include "runtime/fault.h"
#include "runtime/links/mail.h"
#include "targets/cost.h"

typedef struct {
    int next, waits;
    double delay;      /* by which it lags its script */
    double sends_from; /* when it can start another message */
    double copies_from;
    double awaited; /* the last end of the transfers that its current wait has retired */
    /* Since it last had no transfer open: the cycle until which DRAM is taken, less the script's
     * `memory_cycles`. */
    double memory_until;
} Player;

typedef struct {
    double start;
    int64_t serial;
    Message message;
} Departure;

typedef struct {
    const Program *program;
    Topology topology;
    double hertz;
    ChipRun *runs;
    Player *players;
    Mail mail;
    ARRAY(Departure) heap;
    int64_t serial;
    double *free_at, *busy; /* by link */
    SystemCounts *counts;
    Arena arena;
    Error *error;
} Replay;

double replay_route_joules(const Topology *topology, int from, int to, int64_t bytes)
{
    double joules = 0;
    while (from != to)
        joules += (double)bytes * topology_step(topology, &from, to).links->joules_per_byte;
    return joules;
}

static double cycles_at_memory_rate(const Target *target, double bytes)
{
    return bytes / topology_memory_rate(target) * target->clock.frequency_hz;
}

int64_t replay_memory_bytes(const Target *target, const LinkOrder *order)
{
    if (target->family == FAMILY_WAFER || order->step == order->count)
        return link_order_bytes(order);
    return cost_dram_bytes(target, order->address, order->dtype, &SHAPE(order->rows, order->count),
                           (int64_t[]){order->step, 1});
}

double replay_memory_cycles(const Target *target, const LinkOrder *order)
{
    return target->family == FAMILY_WAFER
               ? 0
               : cycles_at_memory_rate(target, (double)replay_memory_bytes(target, order));
}

static bool is_before(const Departure *a, const Departure *b)
{
    return a->start != b->start ? a->start < b->start : a->serial < b->serial;
}

static bool push(Replay *r, Departure departure)
{
    if (!ARRAY_PUSH(&r->arena, &r->heap, departure))
        return error_no_memory(r->error);
    Departure *heap = r->heap.items;
    int at = r->heap.count - 1;
    for (; at && is_before(&departure, &heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = departure;
    return true;
}

static Departure pop(Replay *r)
{
    Departure *heap = r->heap.items, first = heap[0], last = heap[--r->heap.count];
    int at = 0;
    for (int child; (child = 2 * at + 1) < r->heap.count; at = child) {
        child += child + 1 < r->heap.count && is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

static MessageCost cost_of(const Replay *r, Message message, double start, double bytes)
{
    TopologyStep first = topology_step(&r->topology, &(int){message.sender}, message.receiver);
    return topology_message(topology_level(&r->topology, message.sender, message.receiver), bytes,
                            fmax(r->free_at[first.link_numbers[0]] - start, 0) / r->hertz);
}

static bool post(Replay *r, int chip, const LinkEvent *event)
{
    Player *player = &r->players[chip];
    Transfer transfer = {event->order, (double)event->cycle + player->delay};
    int peer = link_order_peer(&event->order, chip);
    if (!r->mail.boxes[chip].open.count)
        player->memory_until = transfer.cycle - (double)event->memory_cycles;
    if (event->order.opcode == ISA_LINK_SEND && peer != chip)
        transfer.cycle = player->sends_from =
            fmax(player->sends_from, transfer.cycle) +
            topology_level(&r->topology, chip, peer)->gap_seconds * r->hertz;
    Message m;
    if (!mail_post(&r->mail, chip, transfer, &m, r->error))
        return false;
    if (m.sender < 0)
        return true;
    double start = fmax(mail_transfer(&r->mail, m.sender, m.send)->cycle,
                        mail_transfer(&r->mail, m.receiver, m.receive)->cycle);
    return push(r, (Departure){start, r->serial++, m});
}

/* False if the chip is blocked. DRAM must have had time for the kernels and the transfers both. */
static bool pass_wait(Replay *r, int chip, const LinkEvent *event)
{
    Player *player = &r->players[chip];
    Mailbox *box = &r->mail.boxes[chip];
    for (const Transfer *done; (done = mail_retire(&r->mail, chip, event->order.count));) {
        player->memory_until += replay_memory_cycles(&r->program->target, &done->order);
        player->awaited = fmax(fmax(player->awaited, done->cycle),
                               player->memory_until + (double)event->memory_cycles);
    }
    box->wait = event->order;
    if ((box->is_waiting = box->open.count > event->order.count))
        return false;
    double held = ceil(fmax(player->awaited - (double)event->cycle - player->delay, 0));
    r->runs[chip].held_cycles[player->waits++] = (int64_t)fmin(held, (double)TIMING_LIMIT);
    player->delay += held;
    return true;
}

/* Until the chip is blocked or halts. */
static bool play(Replay *r, int chip)
{
    Player *player = &r->players[chip];
    const ChipScript *script = r->runs[chip].script;
    for (; player->next < script->events.count; player->next++) {
        const LinkEvent *event = &script->events.items[player->next];
        if (event->order.opcode == ISA_LINK_WAIT ? !pass_wait(r, chip, event)
                                                 : !post(r, chip, event))
            return !error_failed(r->error);
    }
    if ((double)script->total.cycles + player->delay >= (double)TIMING_LIMIT)
        return fault_too_long(r->program, script->events.items[0].order.instruction, r->error);
    r->runs[chip].end_cycle = script->total.cycles + (int64_t)player->delay;
    return mail_check_halt(&r->mail, chip, r->error);
}

/* A message to the chip itself is a copy within its memory. */
static double copy_locally(Replay *r, int chip, double start, double bytes)
{
    const Target *target = &r->program->target;
    Player *player = &r->players[chip];
    player->copies_from = fmax(player->copies_from, start) + cycles_at_memory_rate(target, bytes);
    return player->copies_from + target->dram.latency_seconds * r->hertz;
}

/* A message cuts through: it is as late as the link that lets it go last, and then the latency of
 * its hops. */
static double travel(Replay *r, Message message, double start, const LinkOrder *order)
{
    double bytes = (double)link_order_bytes(order);
    MessageCost cost = cost_of(r, message, start, bytes);
    start += cost.handshake * r->hertz;
    double latency = 0;
    double tail =
        start + fmax(cost.alone * r->hertz, replay_memory_cycles(&r->program->target, order));
    for (int at = message.sender; at != message.receiver;) {
        TopologyStep step = topology_step(&r->topology, &at, message.receiver);
        double cycles = bytes / (topology_rate(step.links) * cost.share) * r->hertz;
        for (int i = 0; i < step.link_count; i++) {
            double *free_at = &r->free_at[step.link_numbers[i]];
            *free_at = fmax(*free_at, start) + cycles;
            tail = fmax(tail, *free_at);
            r->busy[step.link_numbers[i]] += cycles;
        }
        latency += step.links->latency_seconds * r->hertz;
        r->counts->link_bytes += bytes;
        r->counts->joules += bytes * step.links->joules_per_byte;
    }
    r->counts->messages++;
    r->counts->sent_bytes += bytes;
    return tail + latency;
}

static bool depart(Replay *r, Departure departure)
{
    const Target *target = &r->program->target;
    Message m = departure.message;
    Transfer *send = mail_transfer(&r->mail, m.sender, m.send);
    Transfer *receive = mail_transfer(&r->mail, m.receiver, m.receive);
    double bytes = (double)replay_memory_bytes(target, &send->order) +
                   (double)replay_memory_bytes(target, &receive->order);
    send->cycle = receive->cycle = m.sender == m.receiver
                                       ? copy_locally(r, m.sender, departure.start, bytes)
                                       : travel(r, m, departure.start, &send->order);
    send->is_done = receive->is_done = true;
    r->counts->dram_bytes += target->family == FAMILY_WAFER ? 0 : bytes;
    r->counts->joules += bytes * target->energy.dram;
    return (!r->mail.boxes[m.sender].is_waiting || play(r, m.sender)) &&
           (!r->mail.boxes[m.receiver].is_waiting || play(r, m.receiver));
}

static bool run(Replay *r, Arena *arena)
{
    int chips = r->program->chips;
    for (int chip = 0; chip < chips; chip++) {
        ChipRun *own = &r->runs[chip];
        if (!(own->held_cycles = ARENA_NEW(arena, int64_t, own->script->wait_count)))
            return error_no_memory(r->error);
        if (!play(r, chip))
            return false;
    }
    while (r->heap.count) {
        if (!depart(r, pop(r)))
            return false;
    }
    for (int chip = 0; chip < chips; chip++) {
        if (r->mail.boxes[chip].is_waiting)
            return mail_explain_deadlock(&r->mail, chip, r->error);
    }
    for (int64_t link = 0; link < topology_link_count(&r->topology); link++)
        r->counts->busiest_link_cycles =
            max_i64(r->counts->busiest_link_cycles, (int64_t)ceil(r->busy[link]));
    return true;
}

bool replay_links(const Program *program, ChipRun *runs, SystemCounts *counts, Arena *arena,
                  Error *error)
{
    Replay r = {program,
                topology_of(&program->target, program->chips),
                program->target.clock.frequency_hz,
                runs,
                .counts = counts,
                .error = error};
    r.players = ARENA_NEW(&r.arena, Player, program->chips);
    r.free_at = ARENA_NEW(&r.arena, double, topology_link_count(&r.topology));
    r.busy = ARENA_NEW(&r.arena, double, topology_link_count(&r.topology));
    bool ok = r.players && r.free_at && r.busy
                  ? mail_start(&r.mail, program, error) && run(&r, arena)
                  : error_no_memory(error);
    mail_free(&r.mail);
    arena_free(&r.arena);
    return ok;
}
