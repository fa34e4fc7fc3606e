/* Visits are charged in order, each once all its instructions have a known end. */
#include "runtime/ledger.h"

#include <inttypes.h>
#include <stdlib.h>

#include "runtime/recording.h"

typedef struct {
    TimingCounts *counts;
    int64_t unfinished, start_cycle, end_cycle;
} Visit;

Ledger ledger_start(const Program *program, TimingCounts *counts)
{
    return (Ledger){.program = program, .counts = counts};
}

Ledger ledger_start_core(const Ledger *whole)
{
    return (Ledger){.program = whole->program, .counts = whole->counts, .only_collects = true};
}

static void charge(Ledger *ledger, const Visit *visit)
{
    int64_t end_cycle = max_i64(visit->end_cycle, ledger->charged_until);
    visit->counts->cycles += end_cycle - ledger->charged_until;
    if (ledger->recording)
        recording_visit(ledger->recording, (int)(visit->counts - ledger->counts),
                        visit->start_cycle, visit->end_cycle, end_cycle - ledger->charged_until);
    ledger->charged_until = end_cycle;
}

static void charge_finished_visits(Ledger *ledger)
{
    for (; ledger->visits.count; ring_pop(&ledger->visits), ledger->first_visit++) {
        const Visit *visit = RING_AT(&ledger->visits, Visit, 0);
        bool is_wanted = ledger->asked_until && visit->start_cycle != INT64_MAX &&
                         visit->end_cycle > ledger->asked_until;
        if (visit->unfinished || is_wanted)
            return;
        charge(ledger, visit);
    }
}

/* Of those that end together, the earliest kernel is charged. */
static int compare_ends(const void *left, const void *right)
{
    const Visit *a = left, *b = right;
    if (a->end_cycle != b->end_cycle)
        return a->end_cycle < b->end_cycle ? -1 : 1;
    return (a->counts > b->counts) - (a->counts < b->counts);
}

bool ledger_merge(Ledger *whole, Ledger *cores, int count)
{
    size_t total = 0, taken = 0;
    for (int c = 0; c < count; c++)
        total += (size_t)cores[c].visits.count;
    Visit *visits = malloc((total + 1) * sizeof *visits);
    if (!visits)
        return false;
    for (Ledger *core = cores; core < cores + count; core++) {
        /* One that is hidden behind an earlier visit of its own core has no cycles. */
        for (int64_t latest = 0; core->visits.count; ring_pop(&core->visits)) {
            const Visit *visit = RING_AT(&core->visits, Visit, 0);
            if (visit->end_cycle > latest)
                visits[taken++] = *visit;
            else if (whole->recording)
                recording_visit(whole->recording, (int)(visit->counts - whole->counts),
                                visit->start_cycle, visit->end_cycle, 0);
            latest = max_i64(latest, visit->end_cycle);
        }
        core->start = core->end = 0;
        core->asked_visit = 0;
    }
    qsort(visits, taken, sizeof *visits, compare_ends);
    for (size_t i = 0; i < taken; i++)
        charge(whole, &visits[i]);
    free(visits);
    return true;
}

/* Outside kernels, each instruction is a visit of its own. */
static bool start_visit(Ledger *ledger, int instruction)
{
    if (!ledger->only_collects)
        charge_finished_visits(ledger);
    const Program *program = ledger->program;
    const ProgramKernel *kernel = program_kernel_at(program, instruction);
    ledger->start = kernel ? kernel->start : instruction;
    ledger->end = kernel ? kernel->end : instruction + 1;
    ptrdiff_t index = kernel ? kernel - program->kernels.items : program->kernels.count;
    int64_t last = ledger->visits.count - 1;
    if (ledger->only_collects && last >= 0 &&
        RING_AT(&ledger->visits, Visit, last)->counts == &ledger->counts[index])
        return true;
    Visit *visit = RING_PUSH(&ledger->visits, Visit);
    if (visit)
        *visit = (Visit){.counts = &ledger->counts[index], .start_cycle = INT64_MAX};
    return visit != NULL;
}

bool ledger_count_launch(Ledger *ledger, Error *error)
{
    return ++ledger->launches <= ledger->max_launches || !ledger->max_launches ||
           error_set(error, ERROR_EXECUTION, "it starts its kernels more than %" PRId64 " times",
                     ledger->max_launches);
}

bool ledger_issue(Ledger *ledger, int instruction, Ticket *ticket)
{
    bool continues = instruction >= ledger->start && instruction < ledger->end;
    if (!continues && !start_visit(ledger, instruction))
        return false;
    int64_t last = ledger->visits.count - 1;
    Visit *visit = RING_AT(&ledger->visits, Visit, last);
    visit->unfinished++;
    visit->counts->instructions++;
    *ticket = (Ticket){visit->counts, ledger->first_visit + last};
    return true;
}

void ledger_begin(Ledger *ledger, Ticket ticket, int64_t cycle)
{
    Visit *visit = RING_AT(&ledger->visits, Visit, ticket.visit - ledger->first_visit);
    visit->start_cycle = min_i64(visit->start_cycle, cycle);
}

void ledger_finish(Ledger *ledger, Ticket ticket, int64_t cycle)
{
    Visit *visit = RING_AT(&ledger->visits, Visit, ticket.visit - ledger->first_visit);
    visit->unfinished--;
    visit->end_cycle = max_i64(visit->end_cycle, cycle);
}

OpenVisit ledger_oldest_at(Ledger *ledger, int64_t cycle)
{
    ledger->asked_until = cycle + 1;
    for (int64_t number = max_i64(ledger->asked_visit, ledger->first_visit);; number++) {
        const Visit *visit = RING_AT(&ledger->visits, Visit, number - ledger->first_visit);
        if (visit->unfinished || visit->end_cycle > cycle) {
            ledger->asked_visit = number;
            return (OpenVisit){(int)(visit->counts - ledger->counts), visit->end_cycle};
        }
    }
}

int64_t ledger_last_end(const Ledger *ledger)
{
    return RING_AT(&ledger->visits, Visit, ledger->visits.count - 1)->end_cycle;
}

void ledger_delay_last(Ledger *ledger, int64_t cycles)
{
    RING_AT(&ledger->visits, Visit, ledger->visits.count - 1)->end_cycle += cycles;
}

static void omit_padding(TimingCounts *counts, Share useful)
{
    counts->macs = 0;
    for (int64_t *macs = counts->macs_by_type; macs < counts->macs_by_type + FORMAT_LIMIT; macs++)
        counts->macs += *macs = share_of(*macs, useful);
    counts->peak_cycles *= (double)useful.part / (double)useful.whole;
}

TimingCounts ledger_close(Ledger *ledger)
{
    ledger->asked_until = 0;
    charge_finished_visits(ledger);
    ring_free(&ledger->visits);
    for (int i = 0; i <= ledger->program->kernels.count; i++) {
        TimingCounts *counts = &ledger->counts[i];
        for (int format = 0; format < FORMAT_LIMIT; format++)
            counts->events.macs[format] += (double)counts->macs_by_type[format];
    }
    for (int i = 0; i < ledger->program->kernels.count; i++) {
        if (ledger->program->kernels.items[i].useful.whole)
            omit_padding(&ledger->counts[i], ledger->program->kernels.items[i].useful);
    }
    TimingCounts total = {0};
    for (int i = 0; i <= ledger->program->kernels.count; i++)
        timing_add_counts(&total, &ledger->counts[i]);
    return total;
}
