/* Finds the kernels in which no lane can tell which of a fragment's elements it has.
 *
 * Such a kernel never tells its lanes apart, so all that is not from a fragment is the same across
 * a warp. And it works on each fragment's registers as a whole, beside those of fragments of the
 * same shape or values that are all equal. That is checked by following a tag for each register. */
#include "runtime/printer/printer.h"

/* The range that was written with a register. Without a shape, all its values are equal. */
typedef struct {
    uint8_t first, count; /* a count of 0 is for one that is unwritten */
    uint8_t words;        /* of each value */
    bool is_mixed;        /* it differs from path to path */
    int32_t rows, columns;
} Tag;

typedef struct {
    Tag tags[ISA_LANE_REGISTER_COUNT];
} Tags;

typedef struct {
    Printer *p;
    int launch;
    Tags **heads; /* by instruction: what has come to a region's start, or its other branch's end */
    bool has_changed, is_blind;
} Survey;

static bool merge_shape(Tag *into, Tag tag)
{
    if (!into->rows) {
        into->rows = tag.rows;
        into->columns = tag.columns;
    }
    return !tag.rows || (into->rows == tag.rows && into->columns == tag.columns);
}

/* Returns whether that changed anything. */
static bool join(Tags *into, const Tags *other)
{
    bool has_changed = false;
    for (int r = 0; r < ISA_LANE_REGISTER_COUNT; r++) {
        Tag *tag = &into->tags[r], old = *tag, next = other->tags[r];
        if (!next.count || old.is_mixed)
            continue;
        if (!old.count)
            *tag = next;
        else
            tag->is_mixed = next.is_mixed || old.first != next.first || old.count != next.count ||
                            old.words != next.words || !merge_shape(tag, next);
        has_changed |= !old.count || tag->is_mixed || tag->rows != old.rows;
    }
    return has_changed;
}

/* One value may be any of some that are equal. Several must be just those that were written. */
static void read_lanes(Survey *s, const Tags *tags, IsaLanes lanes, int words, Tag *shape)
{
    bool is_single = lanes.count == words;
    for (int r = lanes.first; r < lanes.first + lanes.count; r++) {
        Tag tag = tags->tags[r];
        bool is_whole = tag.first == lanes.first && tag.count == lanes.count && tag.words == words;
        s->is_blind &= !tag.count || (!tag.is_mixed && (is_single ? !tag.rows : is_whole) &&
                                      merge_shape(shape, tag));
    }
}

static void read_operand(Survey *s, const Tags *tags, const IsaField *field,
                         const IsaOperand *operand, bool reads_values, Tag *shape)
{
    if (field->kind == OPERAND_FRAGMENT) {
        const IsaValue *items = operand->items;
        Tag own = {.rows = (int32_t)items[FRAGMENT_ROWS].number,
                   .columns = (int32_t)items[FRAGMENT_COLUMNS].number};
        s->is_blind &= own.rows % TILE_ROWS == 0 && own.columns % TILE_COLUMNS == 0;
        merge_shape(shape, own);
        for (int i = FRAGMENT_ROW_AT; i <= FRAGMENT_COLUMN_AT; i++)
            read_lanes(s, tags, (IsaLanes){(uint8_t)items[i].number, 1}, 1, shape);
    }
    bool has_lanes = field->kind == OPERAND_LANES || field->kind == OPERAND_FRAGMENT;
    if (has_lanes && reads_values && !operand->lanes.is_predicate)
        read_lanes(s, tags, operand->lanes, isa_lane_words(operand->dtype), shape);
}

static void follow_instruction(Survey *s, Tags *tags, const SimtOp *op)
{
    const IsaInstruction *instruction = op->instruction;
    const IsaOpcode *opcode = instruction->opcode;
    s->is_blind &= op->opcode != SIMT_THREAD_ID && op->opcode != SIMT_LANE_ID &&
                   opcode->unit != SIMT_MEMORY_UNIT && !simt_is_shuffle(op->opcode) &&
                   op->opcode != SIMT_LOOP && op->opcode != SIMT_IF && !instruction->guard.count;
    IsaValue accumulate =
        op->opcode == SIMT_MMA ? instruction->operands[MMA_ACCUMULATE].value : (IsaValue){0};
    bool accumulates = accumulate.is_register || accumulate.number;
    bool locates = op->opcode == SIMT_FRAGMENT_ROW || op->opcode == SIMT_FRAGMENT_COLUMN;
    IsaLanes result = isa_result_lanes(instruction);
    Tag tag = {result.first, result.count,
               (uint8_t)(result.count ? isa_lane_words(instruction->operands[0].dtype) : 0)};
    for (int i = 0; i < isa_field_count(opcode); i++)
        read_operand(s, tags, &opcode->fields[i], &instruction->operands[i],
                     !locates && (accumulates || !opcode->fields[i].is_written), &tag);
    for (int r = 0; r < result.count && !result.is_predicate; r++)
        tags->tags[result.first + r] = tag;
}

static Tags *head_of(Survey *s, int opener)
{
    Tags **head = &s->heads[opener - s->launch];
    if (!*head && !(*head = ARENA_NEW(&s->p->w.arena, Tags, 1)))
        s->p->w.text.failed = true;
    return *head;
}

static void follow_region(Survey *s, Tags *tags, int start);

static void follow_nested(Survey *s, Tags *tags, int opener)
{
    const SimtOp *op = &s->p->code->ops[opener];
    Tags *head = head_of(s, opener);
    if (!head)
        return;
    if (op->opcode == SIMT_FOR) {
        join(head, tags);
        *tags = *head;
        follow_region(s, tags, opener + 1);
        s->has_changed |= join(head, tags);
    } else {
        *head = *tags;
        follow_region(s, tags, opener + 1);
        if (s->p->code->ops[op->partner].opcode == SIMT_ELSE)
            follow_region(s, head, op->partner + 1);
    }
    join(tags, head);
}

static void follow_region(Survey *s, Tags *tags, int start)
{
    for (int i = start; s->is_blind; i++) {
        const SimtOp *op = &s->p->code->ops[i];
        if (op->opcode == SIMT_ELSE || op->opcode == SIMT_END)
            return;
        follow_instruction(s, tags, op);
        if (op->instruction->opcode->nesting == NESTING_OPENS) {
            follow_nested(s, tags, i);
            i = printer_region_end(s->p, i);
        }
    }
}

bool layouts_may_tile(Printer *p, int launch)
{
    Tags **heads = ARENA_NEW(&p->w.arena, Tags *, printer_region_end(p, launch) - launch);
    p->w.text.failed |= !heads;
    Survey s = {p, launch, heads, true, heads && p->listing->warp == CUDA_WARP};
    while (s.has_changed && s.is_blind) {
        s.has_changed = false;
        follow_region(&s, &(Tags){{{0}}}, launch + 1);
    }
    return s.is_blind;
}
