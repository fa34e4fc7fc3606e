/* The instructions that load, store and locate fragments. */
#include "runtime/printer/fragments.h"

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

/* An access, in terms that leave a compiler few values to keep. */
typedef struct {
    Term address;
    const char *guard;
} Access;

static Access find_row(Printer *p, const Transfer *t, NestIndex at)
{
    Writer *w = &p->w;
    const TileNest *rows = &t->sides[SIDE_ROWS];
    at.base = term_let(w, "row", at.base);
    NestPoint point = tile_nest_locate(p, rows, at);
    point.at[0] = memory_base(p, t->tensor->space, point.at[0]);
    Term offset = term_let(w, "down", tile_nest_offset(p, rows, 0, &point, term_number(0)));
    return (Access){term_add(w, t->start, offset), writer_both(w, p->has_checks ? "!failed" : NULL,
                                                               is_in_matrix(p, t, SIDE_ROWS, at))};
}

static Access find_column(Printer *p, const Transfer *t, Access row, NestIndex at)
{
    Writer *w = &p->w;
    at.base = term_let(w, "column", at.base);
    NestPoint point = tile_nest_locate(p, &t->sides[SIDE_COLUMNS], at);
    Term offset = tile_nest_offset(p, &t->sides[SIDE_COLUMNS], 0, &point, term_number(0));
    return (Access){term_add(w, row.address, term_let(w, "across", offset)),
                    writer_both(w, row.guard, is_in_matrix(p, t, SIDE_COLUMNS, at))};
}

/* `first` has the lane's place in the first tile. Where the columns are one line, its others lie a
 * constant further on, and all are measured from that one. */
static Access find_in_tile(Printer *p, const Transfer *t, Access row, NestIndex first, Term group,
                           Term element)
{
    Writer *w = &p->w;
    const TileNest *columns = &t->sides[SIDE_COLUMNS];
    Term stride = columns->dims[0].strides[0];
    if (columns->rank > 1 || term_equals(stride, 0))
        return find_column(p, t, row,
                           (NestIndex){term_step(w, first.base, group, TILE_COLUMNS),
                                       term_add(w, first.small, element)});
    Term own = term_let(w, "column", nest_index_sum(p, first));
    Term further = term_step(w, element, group, TILE_COLUMNS);
    Term address = term_add(w, row.address, term_mul(w, own, stride));
    return (Access){
        term_add(w, address, term_mul(w, further, stride)),
        writer_both(w, row.guard, term_less(w, further, term_sub(w, columns->dims[0].size, own)))};
}

static void print_guarded(Printer *p, Access access, const char *statement)
{
    LINE(p, "%s%s", access.guard ? SAY(p, "if (%s) ", access.guard) : "", statement);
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
    Access access = find_row(p, t, fragment_row(p, f, row, group));
    access = p->is_tiled
                 ? find_in_tile(p, t, access, fragment_column(p, f, term_number(0)), group, element)
                 : find_column(p, t, access, fragment_column(p, f, group));
    print_guarded(p, access,
                  memory_move(p, t->is_store, fragment_slot(p, f, row, group, element), together,
                              t->tensor->space, access.address));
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
    Term own = term_step(w, term_step(w, zero, term_digit(w, p->lane, 1, 2), TILE_COLUMNS),
                         term_digit(w, p->lane, 2, 2), 4);
    Access access = find_row(p, t, fragment_row(p, f, row, group));
    access = find_in_tile(p, t, access, (NestIndex){f->origins[SIDE_COLUMNS], own}, group, zero);
    const char *first = term_text(w, slot_register(p, fragment_slot(p, f, row, group, zero)));
    LINE(p, "const u64 four = trade_pairs(v + %s, v + %s + 4);", first, first);
    print_guarded(p, access,
                  SAY(p, "%s = four;", memory_place(p, t->tensor->space, 8, access.address)));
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

void transfers_print(Printer *p, const SimtOp *op)
{
    const IsaOperand *operands = op->instruction->operands;
    int depth = control_open_instruction(p, op->instruction);
    if (op->opcode == SIMT_FRAGMENT_ROW || op->opcode == SIMT_FRAGMENT_COLUMN) {
        print_places(p, op);
    } else {
        bool is_store = op->opcode == SIMT_FRAGMENT_STORE;
        Transfer t = {is_store, fragment_enter(p, &operands[is_store]), &operands[!is_store]};
        for (int side = 0; side < SIDE_COUNT; side++) {
            tile_nest_start(p, &t.sides[side], &operands[MOVE_ROWS + side]);
            tile_nest_add(p, &t.sides[side], 0, t.tensor, side ? operands[MOVE_ROWS].count : 0);
            tile_nest_simplify(p, &t.sides[side]);
        }
        t.start = memory_base(p, t.tensor->space, facts_read(p, t.tensor->value));
        (trades_pairs(p, &t) ? print_traded_store : print_transfer)(p, &t);
    }
    writer_close(&p->w, depth);
}
