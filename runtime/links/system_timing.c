/* Chips differ only in r0, and link instructions name their peers without it. So one chip of each
 * kind is timed alone, which gives a script of its link instructions. All chips' scripts are played
 * against each other, and the last chip to finish is then timed again with its waits. */
#include "runtime/links/system_timing.h"

#include <math.h>

#include "runtime/energy.h"
#include "runtime/links/replay.h"
#include "runtime/recording.h"
#include "targets/program_chips.h"

static bool is_chip(IsaValue value)
{
    return value.is_register && value.number == ISA_REGISTER_CHIP;
}

static bool mentions_chip(const IsaInstruction *instruction)
{
    bool mentions = false;
    for (int i = 0; i < instruction->operand_count; i++) {
        const IsaOperand *operand = &instruction->operands[i];
        mentions |=
            is_chip(operand->value) || (instruction->opcode->fields[i].kind == OPERAND_REGISTER &&
                                        operand->value.number == ISA_REGISTER_CHIP);
        for (int item = 0; item < operand->count; item++)
            mentions |= is_chip(operand->items[item]);
    }
    return mentions;
}

/* Marks the chips that may behave unlike the one before. A comparison of r0 with a number parts the
 * chips there, and any other use of it parts them all. */
static void find_kinds(const Program *program, bool *starts)
{
    bool has_labels = program->target.family != FAMILY_SIMT;
    starts[0] = true;
    for (int i = 0; i < program->code.count; i++) {
        const IsaInstruction *instruction = &program->code.items[i];
        if (!mentions_chip(instruction))
            continue;
        int opcode = instruction->opcode->number;
        bool is_less = opcode == (has_labels ? ISA_BRANCH_LT : SIMT_IF_LT);
        bool is_unequal = has_labels && opcode == ISA_BRANCH_NE;
        bool is_first = is_chip(instruction->operands[0].value);
        if ((!is_less && !is_unequal) || instruction->operands[is_first].value.is_register) {
            memset(starts, true, (size_t)program->chips);
            return;
        }
        int64_t number = instruction->operands[is_first].value.number;
        if ((is_first || is_unequal) && number >= 0 && number < program->chips)
            starts[number] = true;
        if ((!is_first || is_unequal) && number >= 0 && number < program->chips - 1)
            starts[number + 1] = true;
    }
}

typedef struct {
    LinkPort port;
    const Ledger *ledger;
    ChipScript *script;
    Arena *arena;
} Writer;

static int64_t memory_cycles_so_far(const Ledger *ledger)
{
    int64_t cycles = 0;
    for (int k = 0; k <= ledger->program->kernels.count; k++)
        cycles += ledger->counts[k].dram_busy_cycles;
    return cycles;
}

static bool write_event(LinkPort *port, const LinkOrder *order, LinkCall *call, Error *error)
{
    Writer *w = (Writer *)port;
    ChipScript *script = w->script;
    const LinkEvent *last =
        script->events.count ? &script->events.items[script->events.count - 1] : NULL;
    LinkEvent event = {*order, call->cycle,
                       last && last->order.instruction + 1 == order->instruction
                           ? last->memory_cycles
                           : memory_cycles_so_far(w->ledger)};
    script->wait_count += order->opcode == ISA_LINK_WAIT;
    return ARRAY_PUSH(w->arena, &script->events, event) || error_no_memory(error);
}

static int first_of_stage(const Program *program, int chip)
{
    return program_stage_of(program, chip) * (int)program->stages.stride;
}

/* A run that is replayed has the flags of each stage's first chip, which say nothing of other
 * kinds. */
static bool time_chip(const Launch *launch, LinkPort *port, bool is_like_first, Ledger *ledger,
                      Error *error)
{
    Decisions *decisions = launch->decisions;
    const Text *replayed = decisions->replayed;
    Launch own = *launch;
    own.port = port;
    own.entry += program_stage_of(launch->program, port->chip);
    decisions->position = 0;
    decisions->replayed =
        is_like_first && replayed ? &replayed[program_stage_of(launch->program, port->chip)] : NULL;
    bool ok = family_of_target(&launch->program->target)->time(&own, ledger, error) ||
              error_prefix(error, "chip %d", port->chip);
    decisions->replayed = replayed;
    return ok;
}

/* NULL on failure. */
static const ChipScript *write_script(const Launch *launch, int chip, Ledger *whole, Arena *arena,
                                      Error *error)
{
    Arena scratch = {0};
    TimingCounts *counts = ARENA_NEW(&scratch, TimingCounts, launch->program->kernels.count + 1);
    ChipScript *script = ARENA_NEW(arena, ChipScript, 1);
    bool ok = counts && script;
    if (ok) {
        Ledger ledger = ledger_start(launch->program, counts);
        ledger.max_launches = whole->max_launches;
        Writer writer = {{chip, write_event, .worksheet = {arena}}, &ledger, script, arena};
        ok = time_chip(launch, &writer.port, chip == first_of_stage(launch->program, chip), &ledger,
                       error);
        script->total = ledger_close(&ledger);
        script->worksheet = writer.port.worksheet;
        script->worksheet.arena = NULL;
        for (int i = 0; i < ASSUMPTION_COUNT; i++)
            whole->assumes[i] |= ledger.assumes[i];
    } else {
        error_no_memory(error);
    }
    arena_free(&scratch);
    return ok ? script : NULL;
}

typedef struct {
    LinkPort port;
    const Ledger *ledger;
    const ChipRun *run;
    Topology topology;
    int waits;
} Follower;

static bool follow_event(LinkPort *port, const LinkOrder *order, LinkCall *call, Error *error)
{
    Follower *f = (Follower *)port;
    const Target *target = f->topology.target;
    TimingCounts *counts = call->counts;
    if (order->opcode == ISA_LINK_WAIT) {
        if (f->waits == f->run->script->wait_count)
            return error_set(error, ERROR_INTERNAL, "a chip has left its script");
        call->held_cycles = f->run->held_cycles[f->waits++];
        if (f->ledger->recording && target->family != FAMILY_SYSTOLIC) /* that has an observer */
            f->ledger->recording->kernels[counts - f->ledger->counts].weights[BOUND_INTERCONNECT] +=
                (double)call->held_cycles;
        return true;
    }
    int64_t bytes = link_order_bytes(order);
    int peer = link_order_peer(order, port->chip);
    if (target->family != FAMILY_WAFER) {
        counts->dram_bytes =
            min_i64(counts->dram_bytes + replay_memory_bytes(target, order), TIMING_LIMIT);
        counts->dram_busy_cycles += (int64_t)replay_memory_cycles(target, order);
    }
    if (order->opcode == ISA_LINK_SEND && peer != port->chip) {
        counts->events.sent_bytes += (double)bytes;
        counts->events.sent_joules += replay_route_joules(&f->topology, port->chip, peer, bytes);
    }
    return true;
}

/* Every chip draws its static power until the last has finished. */
static void add_chips(const Program *program, const ChipRun *runs, SystemCounts *counts)
{
    for (int chip = 0; chip < program->chips; chip++) {
        if (runs[chip].end_cycle > runs[counts->shown_chip].end_cycle)
            counts->shown_chip = chip;
    }
    double joules = 0;
    for (int chip = 0; chip < program->chips; chip++) {
        if (!chip || runs[chip].script != runs[chip - 1].script) {
            TimingCounts total = runs[chip].script->total;
            total.cycles = runs[counts->shown_chip].end_cycle;
            joules = energy_of(&program->target, &total).total;
        }
        counts->macs += (double)runs[chip].script->total.macs;
        counts->dram_bytes += (double)runs[chip].script->total.dram_bytes;
        counts->joules += joules;
    }
}

/* A pipeline's chip is taken from when the stage before starts to send until it has finished. */
static int64_t find_interval(const Program *program, const ChipRun *runs)
{
    int64_t longest = 0;
    for (int chip = 0; chip < program->chips; chip++) {
        bool is_first = program_stage_of(program, chip) == program->stages.size - 1;
        const ChipRun *before = &runs[is_first ? chip : chip + program->stages.stride];
        int waits = !is_first && before->script ? before->script->wait_count : 0;
        int64_t start = waits ? before->end_cycle - before->held_cycles[waits - 1] : 0;
        longest = max_i64(longest, runs[chip].end_cycle - start);
    }
    return longest;
}

/* Times the shown chip again with its waits. In a pipeline the chips that feed it go first, and the
 * ledger charges each stage for the time by which it ends after the one before. */
static bool follow_chips(const Launch *launch, const ChipRun *runs, int shown, Ledger *ledger,
                         Error *error)
{
    const Program *program = launch->program;
    bool ok = true;
    for (int stage = program_stage_count(program) - 1; stage >= 0 && ok; stage--) {
        int chip = shown + (stage - program_stage_of(program, shown)) * (int)program->stages.stride;
        Follower follower = {{chip, follow_event, .worksheet = runs[chip].script->worksheet},
                             ledger,
                             &runs[chip],
                             topology_of(&program->target, program->chips)};
        ok = time_chip(launch, &follower.port,
                       runs[chip].script == runs[first_of_stage(program, chip)].script, ledger,
                       error);
    }
    return ok;
}

static bool time_all(const Launch *launch, Ledger *ledger, SystemCounts *counts, Arena *arena,
                     Error *error)
{
    const Program *program = launch->program;
    ChipRun *runs = ARENA_NEW(arena, ChipRun, program->chips);
    bool *starts = ARENA_NEW(arena, bool, program->chips);
    int stages = program_stage_count(program);
    const ChipScript **known = ARENA_NEW(arena, const ChipScript *, stages);
    if (!runs || !starts || !known)
        return error_no_memory(error);
    find_kinds(program, starts);
    for (int chip = 0; chip < program->chips; chip++) {
        if (starts[chip])
            memset((void *)known, 0, (size_t)stages * sizeof(const ChipScript *));
        const ChipScript **script = &known[program_stage_of(program, chip)];
        counts->kinds += !*script;
        *script = *script ? *script : write_script(launch, chip, ledger, arena, error);
        if (!(runs[chip].script = *script))
            return false;
    }
    if (!replay_links(program, runs, counts, arena, error))
        return false;
    add_chips(program, runs, counts);
    counts->interval_cycles =
        stages > 1 && !launch->entry->states.count ? find_interval(program, runs) : 0;
    return follow_chips(launch, runs, counts->shown_chip, ledger, error);
}

bool system_time(const Launch *launch, Ledger *ledger, SystemCounts *counts, Error *error)
{
    Arena arena = {0};
    Program program = program_on_chip(launch->program, 0);
    Launch own = *launch;
    own.program = &program;
    *counts = (SystemCounts){0};
    bool ok = time_all(&own, ledger, counts, &arena, error);
    arena_free(&arena);
    return ok;
}
