/* Says why a run has stopped short. A message whose other end is missing or has ended is unmatched,
 * and is the cause of whatever else waits. Otherwise the programs wait for each other. */
#include <inttypes.h>

#include "runtime/fault.h"
#include "runtime/wafer/conductor.h"

enum { MOST_LISTED = 8 };

static bool has_ended(const Conductor *c, int rectangle)
{
    return rectangle == NO_RECTANGLE || c->progress[rectangle].stage == PROGRAM_ENDED;
}

static void print_rectangle(Text *text, const Conductor *c, int rectangle)
{
    print_grid(text, &c->plan->rectangles.items[rectangle].grid);
}

/* The channel that a program waits to receive from, or NULL. */
static const Channel *awaited_channel(const Conductor *c, int rectangle)
{
    const Progress *progress = &c->progress[rectangle];
    return progress->stage == PROGRAM_RUNNING && !progress->blocker
               ? &c->channels[c->plan->ports[progress->next]]
               : NULL;
}

/* A rectangle that has yet to send on a channel, for choice one that never will. */
static int find_silent_sender(const Conductor *c, const Channel *channel)
{
    int found = NO_RECTANGLE;
    for (int i = 0; i < channel->outlet_count; i++) {
        int sender = c->plan->outlets.items[channel->outlets[i]].rectangle;
        if (!channel_offer(c, channel, i)->rounds &&
            (found == NO_RECTANGLE || has_ended(c, sender)))
            found = sender;
    }
    return found;
}

static const ChannelEnds *ends_of(const Conductor *c, const Offer *offer)
{
    return &c->plan->channels.items[c->plan->outlets.items[offer - c->offers].channel];
}

static void print_other_end(Text *text, const Conductor *c, int rectangle, const char *verb)
{
    if (rectangle == NO_RECTANGLE) {
        text_format(text, ", but no program %s on it", verb);
        return;
    }
    text_add(text, ", but the program of ");
    print_rectangle(text, c, rectangle);
    text_add(text, " has ended");
}

static bool explain_unmatched(const Conductor *c, Text *text)
{
    for (int r = 0; r < c->plan->rectangles.count; r++) {
        const Channel *channel = awaited_channel(c, r);
        if (!channel || !has_ended(c, find_silent_sender(c, channel)))
            continue;
        text_format(text, "an unmatched message: a receive on channel %d waits on ",
                    channel->ends->number);
        print_rectangle(text, c, r);
        print_other_end(text, c, find_silent_sender(c, channel), "sends");
        fault_cite(text, c->plan->program, c->progress[r].next);
        return true;
    }
    for (const Offer *offer = c->offers; offer < c->offers + c->plan->outlets.count; offer++) {
        if (!offer->rounds || !has_ended(c, ends_of(c, offer)->receiver))
            continue;
        text_format(text,
                    "an unmatched message: a send on channel %d has %" PRId64 " of its %" PRId64
                    " rounds left on ",
                    ends_of(c, offer)->number, offer->rounds, offer->order.rounds);
        print_cores(text, &offer->order.rectangle->grid, &offer->order.active);
        print_other_end(text, c, ends_of(c, offer)->receiver, "receives");
        fault_cite(text, c->plan->program, offer->order.instruction);
        return true;
    }
    return false;
}

static void explain_wait(const Conductor *c, int rectangle, Text *text)
{
    const Progress *progress = &c->progress[rectangle];
    const Channel *channel = awaited_channel(c, rectangle);
    text_add(text, "the program of ");
    print_rectangle(text, c, rectangle);
    if (channel) {
        text_format(text, " waits for a send on channel %d by ", channel->ends->number);
        print_rectangle(text, c, find_silent_sender(c, channel));
    } else if (progress->blocker) {
        text_format(text, " waits for a receive on channel %d by ",
                    ends_of(c, progress->blocker)->number);
        print_rectangle(text, c, ends_of(c, progress->blocker)->receiver);
    } else {
        text_add(text, " waits for an earlier program to leave those cores");
    }
}

static void explain_deadlock(const Conductor *c, Text *text)
{
    int listed[MOST_LISTED] = {0}, count = 0;
    text_add(text, "deadlock: ");
    for (int r = 0; r < c->plan->rectangles.count; r++) {
        if (has_ended(c, r) || count++ >= MOST_LISTED)
            continue;
        text_add(text, count > 1 ? "; " : "");
        explain_wait(c, listed[count - 1] = r, text);
    }
    if (count > MOST_LISTED)
        text_format(text, "; and %d more wait", count - MOST_LISTED);
    for (int i = 0; i < min_i64(count, MOST_LISTED); i++)
        fault_cite(text, c->plan->program, c->progress[listed[i]].next);
}

bool conductor_explain_stall(const Conductor *conductor, Error *error)
{
    Text message = {0};
    if (!explain_unmatched(conductor, &message))
        explain_deadlock(conductor, &message);
    return fault_raise(&message, error);
}
