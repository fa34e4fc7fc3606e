/* The conductor's way through an entry: the control between programs, and the messages that are
 * kept from one stretch to the next. */
#include <stdlib.h>

#include "runtime/fault.h"
#include "runtime/integers.h"
#include "runtime/wafer/conductor.h"
#include "runtime/wafer/journaling.h"

static bool lies_in(Stretch stretch, int rectangle)
{
    return rectangle >= stretch.first && rectangle < stretch.end;
}

/* Opens the kept messages that the stretch receives. */
static void offer_kept(Conductor *c, Stretch stretch)
{
    for (int i = 0; i < c->kept_count; i++) {
        int outlet = c->kept_offers[i];
        if (lies_in(stretch, c->channels[c->plan->outlets.items[outlet].channel].ends->receiver)) {
            c->offers[outlet].rounds = c->offers[outlet].order.rounds;
            c->open_offers[c->open_count++] = outlet;
        }
    }
}

/* A channel's outlets are in the order of the code, so those of a stretch lie together. */
static void replace_message(Conductor *c, Channel *channel, Stretch stretch)
{
    channel->outlet_count = 0;
    for (int i = channel->ends->outlets.count - 1; i >= 0; i--) {
        const int *outlet = &channel->ends->outlets.items[i];
        if (lies_in(stretch, c->plan->outlets.items[*outlet].rectangle)) {
            channel->outlets = outlet;
            channel->outlet_count++;
        } else {
            conductor_forget(c, *outlet);
        }
    }
}

static bool run_stretch(Conductor *c, Stretch stretch, int *next, Error *error)
{
    const Rectangle *rectangles = c->plan->rectangles.items, *last = &rectangles[stretch.end - 1];
    for (int r = stretch.first; r < stretch.end; r++)
        c->progress[r] = (Progress){PROGRAM_UNSTARTED, rectangles[r].start};
    offer_kept(c, stretch);
    if ((c->hooks->begin_stretch && !c->hooks->begin_stretch(c->engine, stretch, error)) ||
        !conductor_take_turns(c, stretch, error))
        return false;
    for (int o = rectangles[stretch.first].first_outlet; o < last->end_outlet; o++) {
        if (c->offers[o].is_new)
            replace_message(c, &c->channels[c->plan->outlets.items[o].channel], stretch);
        c->offers[o].is_new = false;
    }
    *next = last->end + 1;
    bool halts = c->plan->program->code.items[*next].opcode->number == WAFER_HALT;
    return !c->hooks->end_stretch || c->hooks->end_stretch(c->engine, stretch, halts, error);
}

static bool holds_flag(const Conductor *c, const Channel *channel)
{
    bool holds = channel->outlet_count == 1 && channel_offer(c, channel, 0)->is_kept &&
                 channel_offer(c, channel, 0)->order.tensors[ORDER_RESULT].dtype == DTYPE_BOOL;
    Span span = holds ? channel_span(c, channel) : (Span){0};
    return span.end - span.start == 1;
}

static bool steer(Conductor *c, int *next, Error *error)
{
    Peek site = {c->plan->program, (*next)++, c->registers};
    const IsaInstruction *instruction = &site.program->code.items[site.instruction];
    if (c->hooks->computes && isa_is_link(instruction->opcode->number))
        c->steps += steps_for_points(link_points(instruction, c->registers));
    if (!conductor_may_step(c, site.instruction, error))
        return false;
    c->steps++;
    if (instruction->opcode->number != WAFER_PEEK) {
        if (!isa_is_link(instruction->opcode->number))
            *next = integers_step(instruction, c->registers, *next);
        return c->hooks->steer(c->engine, &site, NULL, error);
    }
    Channel *channel = &c->channels[c->plan->ports[site.instruction]];
    return holds_flag(c, channel)
               ? c->hooks->steer(c->engine, &site, channel, error)
               : fault_at(site.program, site.instruction, error,
                          "an unmatched message: channel %d does not keep one bool",
                          channel->ends->number);
}

static bool run_entry(Conductor *c, Error *error)
{
    const IsaInstruction *code = c->plan->program->code.items;
    bool ok = true;
    int next = c->plan->entry->start;
    for (int at = next; ok && code[at].opcode->number != WAFER_HALT; at = next)
        ok = code[at].opcode->nesting
                 ? run_stretch(c, c->plan->stretches.items[c->plan->ports[at]], &next, error)
                 : steer(c, &next, error) && wafer_journal_step(c, NULL, at, error);
    return ok && wafer_journal_step(c, NULL, next, error);
}

static bool start(Conductor *c)
{
    const FloorPlan *plan = c->order.plan = c->plan;
    c->progress = ARENA_NEW(&c->arena, Progress, plan->rectangles.count);
    c->offers = ARENA_NEW(&c->arena, Offer, plan->outlets.count);
    c->open_offers = ARENA_NEW(&c->arena, int, plan->outlets.count);
    c->kept_offers = ARENA_NEW(&c->arena, int, plan->outlets.count);
    c->channels = ARENA_NEW(&c->arena, Channel, plan->channels.count);
    if (!c->progress || !c->offers || !c->open_offers || !c->kept_offers || !c->channels)
        return false;
    for (int i = 0; i < plan->channels.count; i++) {
        const ChannelEnds *ends = &plan->channels.items[i];
        c->channels[i] =
            (Channel){ends, ends->outlets.items, ends->is_kept ? 0 : ends->outlets.count};
    }
    launch_set_registers(c->launch, c->registers);
    return true;
}

bool conductor_run(Conductor *c, Error *error)
{
    bool has_started = start(c) || error_no_memory(error);
    bool ok = has_started && run_entry(c, error);
    while (c->open_count)
        conductor_retire(c, c->open_offers[0]);
    while (c->kept_count)
        conductor_forget(c, c->kept_offers[0]);
    for (int r = 0; r < c->plan->rectangles.count && has_started; r++)
        conductor_end_program(c, &c->progress[r]);
    for (int o = 0; o < c->plan->outlets.count && has_started; o++)
        free(c->offers[o].order.pieces);
    free(c->order.pieces);
    arena_free(&c->arena);
    return ok;
}
