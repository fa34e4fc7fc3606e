/* One walk over the state serves to take a picture and to compare with one. A time that has passed
 * counts as the present wherever the timeline only uses it if it is later. */
#include "runtime/systolic/picture.h"

typedef struct {
    Ring *taken; /* or NULL, to compare with `known` */
    const Ring *known;
    int64_t position, now;
    bool failed;
} Pen;

static void put(Pen *pen, int64_t word)
{
    if (pen->taken) {
        int64_t *place = RING_PUSH(pen->taken, int64_t);
        pen->failed |= !place;
        if (place)
            *place = word;
    } else {
        pen->failed |= pen->position >= pen->known->count ||
                       *RING_AT(pen->known, int64_t, pen->position) != word;
        pen->position++;
    }
}

static void put_time(Pen *pen, int64_t time, int64_t earliest)
{
    put(pen, max_i64(time, earliest) - pen->now);
}

/* The instruction gives its semaphore, or its format. */
static void put_entry(Pen *pen, const Entry *entry)
{
    put(pen, entry->instruction);
    put(pen, entry->ticket.visit);
    if (entry_is_sync(entry)) {
        put(pen, entry->sync.count);
        return;
    }
    const Work *work = &entry->work;
    const int64_t figures[] = {work->occupied,       work->latency, work->bytes,
                               work->channel_cycles, work->macs,    work->channel};
    for (int i = 0; i < COUNT_OF(figures); i++)
        put(pen, figures[i]);
}

/* What is most likely to differ comes first. */
static void put_outline(Pen *pen, const Timeline *core)
{
    put(pen, core->sequencer.next);
    put(pen, timeline_runs(core));
    if (!timeline_runs(core))
        return;
    put(pen, core->now - pen->now);
    put(pen, core->issue_at - pen->now);
    put(pen, core->command.instruction);
    put(pen, core->ticket.visit);
    put(pen, ledger_last_end(core->ledger) - pen->now);
    for (const Unit *unit = core->units + FIRST_UNIT; unit < core->units + SYSTOLIC_UNIT_COUNT;
         unit++) {
        put(pen, unit->queue.count);
        put(pen, unit->signals.count);
        put_time(pen, unit->free_at, core->now);
        put_time(pen, unit->done_at, core->now);
    }
}

static void put_observed(Pen *pen, const Timeline *core)
{
    put(pen, core->observed - pen->now);
    put(pen, core->ledger->asked_visit);
    for (const Unit *unit = core->units + FIRST_UNIT; unit < core->units + SYSTOLIC_UNIT_COUNT;
         unit++) {
        put_time(pen, unit->channel_until, core->now);
        put(pen, unit->channel_until > core->now ? unit->channel : 0);
    }
}

static void put_details(Pen *pen, const Timeline *core)
{
    if (core->observer)
        put_observed(pen, core);
    if (core->step == STEP_QUEUED)
        put_entry(pen, &core->fetched);
    for (const Unit *unit = core->units + FIRST_UNIT; unit < core->units + SYSTOLIC_UNIT_COUNT;
         unit++) {
        for (int64_t i = unit->queue.count - 1; i >= 0 && !pen->failed; i--) {
            const Entry *entry = RING_AT(&unit->queue, Entry, i);
            put_time(pen, entry->issued_at, core->now);
            put_entry(pen, entry);
        }
        for (int64_t i = 0; i < unit->signals.count && !pen->failed; i++) {
            const Signal *signal = RING_AT(&unit->signals, Signal, i);
            put(pen, signal->fires_at - pen->now);
            put(pen, signal->sync.instruction);
            put(pen, signal->sync.count);
        }
    }
    for (const Trend *trend = core->trend; trend && !pen->failed; trend = trend->outer) {
        for (int r = 0; r < ISA_REGISTER_COUNT; r++)
            put(pen, trend->slopes[r]);
    }
}

static bool draw(Pen *pen, const Timeline *cores, int count)
{
    pen->now = cores->now;
    for (Channel channel = 0; channel < CHANNEL_COUNT; channel++)
        put_time(pen, cores->shared->free_at[channel], pen->now);
    for (int c = 0; c < count && !pen->failed; c++)
        put_outline(pen, &cores[c]);
    for (int c = 0; c < count && !pen->failed; c++) {
        if (timeline_runs(&cores[c]))
            put_details(pen, &cores[c]);
    }
    return !pen->failed;
}

void picture_take(Picture *picture, const Timeline *cores, int count)
{
    picture->words.count = 0;
    picture->is_whole = draw(&(Pen){&picture->words}, cores, count);
}

bool picture_matches(const Picture *picture, const Timeline *cores, int count)
{
    Pen pen = {NULL, &picture->words};
    return picture->is_whole && draw(&pen, cores, count) && pen.position == picture->words.count;
}

static void delay_core(Timeline *core, int64_t cycles)
{
    core->now += cycles;
    core->issue_at += cycles;
    core->observed += cycles;
    core->next.time += core->next.time == NEVER ? 0 : cycles;
    ledger_delay_last(core->ledger, cycles);
    for (Unit *unit = core->units + FIRST_UNIT; unit < core->units + SYSTOLIC_UNIT_COUNT; unit++) {
        unit->free_at += cycles;
        unit->done_at += cycles;
        unit->channel_until += cycles;
        unit->worked_until += cycles;
        for (int64_t i = 0; i < unit->queue.count; i++)
            RING_AT(&unit->queue, Entry, i)->issued_at += cycles;
        for (int64_t i = 0; i < unit->signals.count; i++)
            RING_AT(&unit->signals, Signal, i)->fires_at += cycles;
    }
}

void picture_delay(Timeline *cores, int count, int64_t cycles)
{
    for (Channel channel = 0; channel < CHANNEL_COUNT; channel++)
        cores->shared->free_at[channel] += cycles;
    for (int c = 0; c < count; c++) {
        if (timeline_runs(&cores[c]))
            delay_core(&cores[c], cycles);
    }
}
