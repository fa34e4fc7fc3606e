/* At each turn of a loop, the chip is compared with a moment that was kept at an earlier one. A
 * match suggests a period, and a slope for each register. The next period is then run under a trend
 * on every core. If that proves that the instructions repeat, and the chip again ends as it began,
 * the periods that follow are skipped. The rest of this file only chooses when to try. */
#include "runtime/systolic/skipper.h"

#include <stdlib.h>

/* The first is about what it costs to keep one core's moment, in instructions. */
enum { KEEPING_COST = 50, LEAST_TURNS = 3, MOST_MISSES = 6 };
enum { RISEN = 1, FALLEN = 2 };

typedef struct Watch {
    Moment moment;
    int64_t kept_turn, kept_stepped;
    int64_t patience; /* the turns for which the moment is kept; it grows, to find long periods */
    int64_t period;   /* in turns, while it is being proven; otherwise 0 */
    Trend *trends;
    /* A register of core 0 that has risen and fallen goes round, as a buffer's does. A period has
     * to bring it back. */
    int register_count;
    int64_t last[ISA_REGISTER_COUNT];
    uint8_t moves[ISA_REGISTER_COUNT];
} Watch;

static int64_t stepped(const Skipper *s)
{
    return s->cores->shared->issued - s->skipped;
}

static void free_watch(Watch *watch)
{
    if (!watch)
        return;
    ring_free(&watch->moment.picture.words);
    ring_free(&watch->moment.observed.instructions);
    free(watch->moment.cores);
    free(watch->trends);
    free(watch);
}

static Watch *create_watch(int cores)
{
    Watch *watch = calloc(1, sizeof *watch);
    if (watch && (watch->moment.cores = malloc((size_t)cores * sizeof(CoreMoment))) &&
        (watch->trends = malloc((size_t)cores * sizeof(Trend))))
        return watch;
    free_watch(watch);
    return NULL;
}

static void keep(Skipper *s, Loop *loop)
{
    moment_keep(&loop->watch->moment, s->cores, s->count);
    loop->watch->kept_turn = loop->turns;
    loop->watch->kept_stepped = stepped(s);
}

static void keep_for_longer(Skipper *s, Loop *loop)
{
    loop->watch->patience = min_i64(1 + loop->watch->patience * 5 / 4, loop->turns);
    keep(s, loop);
}

static void start_watching(Skipper *s, Loop *loop)
{
    Watch *watch = loop->watch ? loop->watch : (loop->watch = create_watch(s->count));
    if ((loop->is_left_alone = !watch))
        return;
    const Sequencer *first = &s->cores->sequencer;
    watch->register_count = 0;
    for (int i = loop->start; i < loop->end; i++) {
        int result = operand_result_register(&first->program->code.items[i]);
        watch->register_count = (int)max_i64(watch->register_count, result + 1);
    }
    memcpy(watch->last, first->registers, sizeof watch->last);
    memset(watch->moves, 0, sizeof watch->moves);
    watch->patience = 2;
    loop->is_watched = true;
    keep(s, loop);
}

/* Notes how they have moved, and says whether those that go round are back. */
static bool note_registers(Watch *watch, const int64_t *registers)
{
    bool are_back = true;
    for (int r = 0; r < watch->register_count; r++) {
        watch->moves[r] |= (registers[r] > watch->last[r] ? RISEN : 0) |
                           (registers[r] < watch->last[r] ? FALLEN : 0);
        watch->last[r] = registers[r];
        are_back &= watch->moves[r] != (RISEN | FALLEN) ||
                    registers[r] == watch->moment.cores->sequencer.registers[r];
    }
    return are_back;
}

/* Its period is so many times the one that has just passed. The moment has the slopes of the trends
 * around it, which skipping must not disturb. */
static void start_proof(Skipper *s, Loop *loop, int64_t multiple)
{
    Watch *watch = loop->watch;
    for (int c = 0; c < s->count; c++) {
        const int64_t *then = watch->moment.cores[c].sequencer.registers,
                      *now = s->cores[c].sequencer.registers;
        for (int r = 0; r < ISA_REGISTER_COUNT; r++)
            watch->trends[c].guess[r] =
                (int64_t)((uint64_t)multiple * ((uint64_t)now[r] - (uint64_t)then[r]));
    }
    watch->period = multiple * (loop->turns - watch->kept_turn);
    keep(s, loop);
    for (int c = 0; c < s->count; c++) {
        trend_start(&watch->trends[c], s->cores[c].trend);
        s->cores[c].trend = &watch->trends[c];
    }
}

static void stop_proof(Skipper *s, Watch *watch)
{
    for (int c = 0; c < s->count && watch->period; c++)
        s->cores[c].trend = watch->trends[c].outer;
    watch->period = 0;
}

/* The trends of the loops around have to see the last period that is proven, so that is stepped. */
static void finish_proof(Skipper *s, Loop *loop)
{
    Watch *watch = loop->watch;
    stop_proof(s, watch);
    int64_t periods = INT64_MAX, multiple = 1;
    for (int c = 0; c < s->count; c++) {
        const Trend *trend = &watch->trends[c];
        periods = min_i64(periods, trend_finish(trend, watch->moment.cores[c].sequencer.registers,
                                                s->cores[c].sequencer.registers));
        multiple = lcm_i64(multiple, trend->multiple);
    }
    if (multiple > 1 && periods / multiple > 1) {
        start_proof(s, loop, multiple);
        return;
    }
    if (multiple == 1 && periods)
        periods = min_i64(periods, moment_repeats(&watch->moment, s->cores, s->count));
    periods -= s->cores->trend != NULL;
    if (multiple == 1 && periods > 0) {
        int64_t issued = s->cores->shared->issued;
        moment_repeat(&watch->moment, s->cores, s->count, periods);
        s->skipped += s->cores->shared->issued - issued;
        loop->has_skipped = true;
    }
    keep_for_longer(s, loop);
}

/* From how fast the branch's operands close in on each other. */
static bool is_worth_watching(const Skipper *s, Loop *loop)
{
    const Sequencer *first = &s->cores->sequencer;
    const IsaInstruction *branch = &first->program->code.items[loop->end];
    if (branch->opcode->number == ISA_JUMP)
        return loop->turns > LEAST_TURNS;
    int64_t before = loop->gap;
    loop->gap = (int64_t)((uint64_t)operand_value(branch->operands[1].value, first->registers) -
                          (uint64_t)operand_value(branch->operands[0].value, first->registers));
    if (loop->turns == 1 || loop->gap == before)
        return loop->turns > LEAST_TURNS;
    double left = (double)loop->gap / ((double)before - (double)loop->gap);
    double each = (double)(stepped(s) - loop->stepped_at) / (double)(loop->turns - 1);
    return left >= LEAST_TURNS && left * each >= (double)s->least_gain * s->count;
}

static void turn(Skipper *s, Loop *loop)
{
    loop->turns++;
    if (loop->is_left_alone)
        return;
    bool is_worth = is_worth_watching(s, loop);
    if (!loop->is_watched) {
        if (is_worth)
            start_watching(s, loop);
        return;
    }
    Watch *watch = loop->watch;
    bool are_back = note_registers(watch, s->cores->sequencer.registers);
    int64_t passed = loop->turns - watch->kept_turn;
    if (watch->period) {
        if (passed == watch->period || !watch->trends->periods)
            finish_proof(s, loop);
    } else if (is_worth && are_back && moment_repeats(&watch->moment, s->cores, s->count)) {
        start_proof(s, loop, 1);
    } else if (is_worth && passed >= watch->patience &&
               stepped(s) - watch->kept_stepped >=
                   min_i64(KEEPING_COST, s->least_gain) * s->count) {
        keep_for_longer(s, loop);
    }
}

/* A loop that was watched in vain is left alone for ever more of its entries. */
static void enter(Skipper *s, int start, int end)
{
    LoopRecord *record = &s->records[end % SKIPPER_RECORDS];
    if (record->end != end)
        *record = (LoopRecord){end};
    Loop *loop = &s->loops[s->depth++];
    *loop = (Loop){start, end, .stepped_at = stepped(s), record->rests > 0, .watch = loop->watch};
    record->rests -= loop->is_left_alone;
}

static void leave(Skipper *s)
{
    Loop *loop = &s->loops[--s->depth];
    LoopRecord *record = &s->records[loop->end % SKIPPER_RECORDS];
    if (!loop->is_watched)
        return;
    stop_proof(s, loop->watch);
    record->misses = loop->has_skipped ? 0 : (int)min_i64(record->misses + 1, MOST_MISSES);
    record->rests = (1 << record->misses) / 2 - (record->misses > 0);
}

void skipper_notice(Skipper *s)
{
    int from = s->cores->command.instruction, to = s->cores->sequencer.next;
    while (s->depth && (to < s->loops[s->depth - 1].start || to > s->loops[s->depth - 1].end))
        leave(s);
    bool is_known = s->depth && s->loops[s->depth - 1].end == from;
    if (to <= from && (is_known || s->depth < SKIPPER_MOST_LOOPS)) {
        if (!is_known)
            enter(s, to, from);
        turn(s, &s->loops[s->depth - 1]);
    }
    s->end = s->depth ? s->loops[s->depth - 1].end : INT32_MAX;
}

void skipper_leave_all(Skipper *s)
{
    while (s->depth)
        leave(s);
}

void skipper_free(Skipper *s)
{
    for (int i = 0; i < SKIPPER_MOST_LOOPS; i++)
        free_watch(s->loops[i].watch);
}
