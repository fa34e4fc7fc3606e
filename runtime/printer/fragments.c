/* The layouts of fragments, and the instructions that load, store and locate them. */
#include "runtime/printer/fragments.h"

/* No matrix that an i32 can index has a fragment that starts beyond this. */
enum { LAST_ORIGIN = INT32_MAX - (1 << 16) };

static Term origin_of(Printer *p, const char *name, int number)
{
    Term origin = facts_read_lane(p, number);
    if (term_is_number(origin))
        return origin;
    if (!p->facts.lanes[number].is_same_in_warp)
        origin.text = SAY(p, "(int)%s", lanes_shuffle(p, origin.text, "0"));
    return term_let(&p->w, name, term_assume(origin, 0, LAST_ORIGIN));
}

Fragment fragment_enter(Printer *p, const IsaOperand *operand)
{
    const IsaValue *items = operand->items;
    Fragment f = {operand, {items[FRAGMENT_ROWS].number, items[FRAGMENT_COLUMNS].number}};
    f.origins[SIDE_ROWS] = origin_of(p, "top", (int)items[FRAGMENT_ROW_AT].number);
    f.origins[SIDE_COLUMNS] = origin_of(p, "left", (int)items[FRAGMENT_COLUMN_AT].number);
    int64_t columns = f.sizes[SIDE_COLUMNS];
    f.run = p->is_tiled ? 2 : 1;
    f.groups = columns / (p->is_tiled ? TILE_COLUMNS : gcd_i64(columns, p->listing->warp));
    f.rows = isa_value_count(operand) / f.groups / f.run;
    writer_open_if(&p->w, p->active);
    return f;
}

bool fragment_is_skewed(const Printer *p, const Fragment *f)
{
    return !p->is_tiled && f->groups > 1 && f->rows < f->sizes[SIDE_ROWS];
}

NestIndex fragment_row(Printer *p, const Fragment *f, Term row, Term group)
{
    Writer *w = &p->w;
    Term base = term_step(w, f->origins[SIDE_ROWS], row, f->sizes[SIDE_ROWS] / f->rows);
    if (p->is_tiled)
        return (NestIndex){base, term_div(w, p->lane, term_number(4))};
    Term place = term_step(w, p->lane, group, p->listing->warp);
    return (NestIndex){base, term_div(w, place, term_number(f->sizes[SIDE_COLUMNS]))};
}

NestIndex fragment_column(Printer *p, const Fragment *f, Term group)
{
    Writer *w = &p->w;
    Term origin = f->origins[SIDE_COLUMNS];
    if (p->is_tiled)
        return (NestIndex){term_step(w, origin, group, TILE_COLUMNS),
                           term_mul(w, term_digit(w, p->lane, 1, 4), term_number(2))};
    Term place = term_step(w, p->lane, group, p->listing->warp);
    return (NestIndex){origin, term_digit(w, place, 1, f->sizes[SIDE_COLUMNS])};
}

Slot fragment_slot(Printer *p, const Fragment *f, Term row, Term group, Term element)
{
    Writer *w = &p->w;
    Term zero = term_number(0);
    if (!p->is_tiled)
        return (Slot){f->operand, term_add(w, term_step(w, zero, row, f->groups), group)};
    Term index = term_step(w, zero, term_div(w, row, term_number(2)), 4 * f->groups);
    index = term_step(w, term_step(w, index, group, 4), term_digit(w, row, 1, 2), 2);
    return (Slot){f->operand, term_add(w, index, element)};
}

typedef struct {
    bool is_store;
    Fragment fragment;
    const IsaOperand *tensor;
    Term start;
    TileNest sides[SIDE_COUNT];
} Transfer;

/* What is loaded along a side without strides is the same beyond its edge, so a compiler can see
 * that it need load it only once. */
static const char *is_in_matrix(Printer *p, const Transfer *t, int side, NestIndex index)
{
    const TileNest *nest = &t->sides[side];
    bool is_repeated = !t->is_store && nest->rank == 1 && term_equals(nest->dims[0].strides[0], 0);
    return term_less(&p->w, is_repeated ? term_number(0) : nest_index_sum(p, index),
                     tile_nest_count(p, nest));
}

/* Whether each `run` columns of the fragment are one aligned access, within the matrix or beyond.
 */
static bool has_runs(const Transfer *t, int64_t run)
{
    const TileNest *columns = &t->sides[SIDE_COLUMNS];
    int64_t size = dtype_size(t->tensor->dtype);
    return term_is_aligned(t->start, run * size) && tile_nest_has_runs(columns, 0, run, size) &&
           term_is_aligned(tile_nest_last(columns)->size, run) &&
           term_is_aligned(t->fragment.origins[SIDE_COLUMNS], run) &&
           tile_nest_aligns(&t->sides[SIDE_ROWS], 0, run * size);
}

/* Returns the address of an element, and the start of a statement that needs it to be in the
 * matrix. Off the chip each row has an address of 64 bits, so that a compiler need keep only one at
 * a time. */
static Term find_element(Printer *p, const Transfer *t, NestIndex *at, const char **prefix)
{
    Writer *w = &p->w;
    Term address = t->start;
    const char *guard = p->has_checks ? "!failed" : NULL;
    for (int side = 0; side < SIDE_COUNT; side++) {
        at[side].base = term_let(w, side ? "column" : "row", at[side].base);
        guard = writer_both(w, guard, is_in_matrix(p, t, side, at[side]));
        NestPoint point = tile_nest_locate(p, &t->sides[side], at[side]);
        if (side == SIDE_ROWS)
            point.at[0] = memory_base(p, t->tensor->space, point.at[0]);
        Term offset = tile_nest_offset(p, &t->sides[side], 0, &point, term_number(0));
        address = term_add(w, address, term_let(w, side ? "across" : "down", offset));
    }
    *prefix = guard ? SAY(p, "if (%s) ", guard) : "";
    return address;
}

/* A load starts from zeros, so that what the registers held need not be kept. */
static void print_transfer(Printer *p, const Transfer *t)
{
    Writer *w = &p->w;
    const Fragment *f = &t->fragment;
    int64_t together = has_runs(t, f->run) ? f->run : 1;
    bool is_ragged = false;
    for (int side = 0; side < SIDE_COUNT; side++)
        is_ragged |= f->origins[side].bounds.most + f->sizes[side] >
                     tile_nest_count(p, &t->sides[side]).bounds.least;
    if (is_ragged && !t->is_store)
        LINE(p, "EACH(i, %d) v[%d + i].u32 = 0;", f->operand->lanes.count, f->operand->lanes.first);
    Term row = term_each(w, "m", f->rows), group = term_each(w, "n", f->groups);
    Term element = term_each(w, "e", f->run / together);
    NestIndex at[SIDE_COUNT] = {fragment_row(p, f, row, group), fragment_column(p, f, group)};
    at[SIDE_COLUMNS].small = term_add(w, at[SIDE_COLUMNS].small, element);
    const char *prefix;
    Term address = find_element(p, t, at, &prefix);
    LINE(p, "%s%s", prefix,
         memory_move(p, t->is_store, fragment_slot(p, f, row, group, element), together,
                     t->tensor->space, address));
}

static bool trades_pairs(const Printer *p, const Transfer *t)
{
    return p->listing->dialect == DIALECT_CUDA && p->is_tiled && t->is_store &&
           t->tensor->space != SPACE_SCRATCHPAD && dtype_size(t->tensor->dtype) == 2 &&
           t->fragment.groups % 2 == 0 && has_runs(t, 4);
}

/* See trade_pairs in kit/dialect.cuh. */
static void print_traded_store(Printer *p, const Transfer *t)
{
    Writer *w = &p->w;
    const Fragment *f = &t->fragment;
    Term zero = term_number(0), row = term_each(w, "m", f->rows);
    Term group = term_step(w, zero, term_each(w, "n", f->groups / 2), 2);
    NestIndex at[SIDE_COUNT] = {fragment_row(p, f, row, group), fragment_column(p, f, group)};
    at[SIDE_COLUMNS].small =
        term_step(w, term_step(w, zero, term_digit(w, p->lane, 1, 2), TILE_COLUMNS),
                  term_digit(w, p->lane, 2, 2), 4);
    const char *prefix,
        *first = term_text(w, slot_register(p, fragment_slot(p, f, row, group, zero)));
    Term address = find_element(p, t, at, &prefix);
    LINE(p, "const u64 four = trade_pairs(v + %s, v + %s + 4);", first, first);
    LINE(p, "%s%s = four;", prefix, memory_place(p, t->tensor->space, 8, address));
}

static void print_places(Printer *p, const SimtOp *op)
{
    Writer *w = &p->w;
    Fragment f = fragment_enter(p, &op->instruction->operands[1]);
    Term row = term_each(w, "m", f.rows), group = term_each(w, "n", f.groups);
    Term element = term_each(w, "e", f.run);
    Term place = op->opcode == SIMT_FRAGMENT_ROW
                     ? nest_index_sum(p, fragment_row(p, &f, row, group))
                     : term_add(w, nest_index_sum(p, fragment_column(p, &f, group)), element);
    Slot slot = fragment_slot(p, &f, row, group, element);
    slot.operand = &op->instruction->operands[0];
    LINE(p, "%s", slot_set_value(p, slot, term_text(w, place)));
}

void fragments_print(Printer *p, const SimtOp *op)
{
    const IsaOperand *operands = op->instruction->operands;
    int depth = control_open_instruction(p, op->instruction);
    if (op->opcode == SIMT_FRAGMENT_ROW || op->opcode == SIMT_FRAGMENT_COLUMN) {
        print_places(p, op);
    } else {
        bool is_store = op->opcode == SIMT_FRAGMENT_STORE;
        Transfer t = {is_store, fragment_enter(p, &operands[is_store]), &operands[!is_store]};
        for (int side = 0; side < SIDE_COUNT; side++) {
            tile_nest_start(p, &t.sides[side], &operands[2 + side]);
            tile_nest_add(p, &t.sides[side], 0, t.tensor, side ? operands[2].count : 0);
            tile_nest_simplify(p, &t.sides[side]);
        }
        t.start = memory_base(p, t.tensor->space, facts_read(p, t.tensor->value));
        (trades_pairs(p, &t) ? print_traded_store : print_transfer)(p, &t);
    }
    writer_close(&p->w, depth);
}
