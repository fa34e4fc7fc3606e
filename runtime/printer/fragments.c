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
