#include "runtime/printer/terms.h"

#include <inttypes.h>
#include <string.h>

__extension__ typedef __int128 Exact;

Term term_number(int64_t number)
{
    Bounds bounds = {number, number, number ? __builtin_ctzll((uint64_t)number) : 64};
    return (Term){bounds, .is_wide = !bounds_fit_int(bounds)};
}

static Term make(Bounds bounds, const char *text, TermForm form, bool is_wide)
{
    return bounds.least == bounds.most ? term_number(bounds.least)
                                       : (Term){bounds, text, form, is_wide};
}

Term term_variable(const char *name, Bounds bounds)
{
    return make(bounds, name, TERM_OPERAND, !bounds_fit_int(bounds));
}

Term term_below(const char *name, int64_t count)
{
    return term_variable(name, (Bounds){0, max_i64(count - 1, 0)});
}

Term term_assume(Term term, int64_t least, int64_t most)
{
    term.bounds.least = min_i64(max_i64(term.bounds.least, least), most);
    term.bounds.most = min_i64(max_i64(term.bounds.most, least), most);
    return term_is_number(term) ? term_number(term.bounds.least) : term;
}

const char *term_text(Writer *w, Term term)
{
    if (term_equals(term, INT64_MIN))
        return writer_say(w, "(%" PRId64 " - 1)", INT64_MIN + 1);
    return term.text ? term.text : writer_say(w, "%" PRId64, term.bounds.least);
}

/* As an operand that may have at most this form. */
static const char *operand(Writer *w, Term term, TermForm form)
{
    return term.form > form ? writer_say(w, "(%s)", term.text) : term_text(w, term);
}

static Term cast(Writer *w, Term term, bool is_wide)
{
    term.text = writer_say(w, "(%s)%s", is_wide ? "i64" : "int", operand(w, term, TERM_OPERAND));
    term.form = TERM_OPERAND;
    term.is_wide = is_wide;
    return term;
}

Term term_widen(Writer *w, Term term)
{
    return term.is_wide || term_is_number(term) ? term : cast(w, term, true);
}

static Term call(Writer *w, const char *function, Term a, Term b, Bounds bounds, bool is_wide)
{
    return make(bounds, writer_say(w, "%s(%s, %s)", function, term_text(w, a), term_text(w, b)),
                TERM_OPERAND, is_wide);
}

static Term infix(Writer *w, Term a, char symbol, Term b, Bounds bounds)
{
    TermForm form = symbol == '+' || symbol == '-' ? TERM_SUM : TERM_PRODUCT;
    if (!bounds_fit_int(bounds) && !a.is_wide && !b.is_wide)
        a = cast(w, a, true);
    const char *text =
        writer_say(w, "%s %c %s", operand(w, a, form), symbol, operand(w, b, (TermForm)(form - 1)));
    return make(bounds, text, form, a.is_wide || b.is_wide);
}

/* The result lies between the least and the greatest of some exact values, unless it wraps. */
static Term arithmetic(Writer *w, Term a, char symbol, Term b, const Exact ends[4], int zeros)
{
    Exact least = ends[0], most = ends[0];
    for (int i = 1; i < 4; i++) {
        least = ends[i] < least ? ends[i] : least;
        most = ends[i] > most ? ends[i] : most;
    }
    if (least == most)
        return term_number((int64_t)(uint64_t)least);
    zeros = (int)min_i64(zeros, 63);
    if (least >= INT64_MIN && most <= INT64_MAX)
        return infix(w, a, symbol, b, (Bounds){(int64_t)least, (int64_t)most, zeros});
    const char *function = symbol == '+' ? "wrap_add" : symbol == '-' ? "wrap_sub" : "wrap_mul";
    return call(w, function, a, b, (Bounds){INT64_MIN, INT64_MAX, zeros}, true);
}

static int common_zeros(Term a, Term b)
{
    return (int)min_i64(a.bounds.zeros, b.bounds.zeros);
}

Term term_add(Writer *w, Term a, Term b)
{
    if (term_equals(a, 0) || term_equals(b, 0))
        return term_equals(a, 0) ? b : a;
    if (term_is_number(b) && b.bounds.least < 0 && b.bounds.least > INT64_MIN)
        return term_sub(w, a, term_number(-b.bounds.least));
    Exact least = (Exact)a.bounds.least + b.bounds.least;
    Exact most = (Exact)a.bounds.most + b.bounds.most;
    return arithmetic(w, a, '+', b, (Exact[]){least, most, most, most}, common_zeros(a, b));
}

Term term_sub(Writer *w, Term a, Term b)
{
    if (term_equals(b, 0))
        return a;
    Exact least = (Exact)a.bounds.least - b.bounds.most;
    Exact most = (Exact)a.bounds.most - b.bounds.least;
    return arithmetic(w, a, '-', b, (Exact[]){least, most, most, most}, common_zeros(a, b));
}

Term term_mul(Writer *w, Term a, Term b)
{
    if (term_equals(a, 1) || term_equals(b, 1))
        return term_equals(a, 1) ? b : a;
    Exact low = a.bounds.least, high = a.bounds.most;
    Exact ends[] = {low * b.bounds.least, low * b.bounds.most, high * b.bounds.least,
                    high * b.bounds.most};
    return arithmetic(w, a, '*', b, ends, a.bounds.zeros + b.bounds.zeros);
}

static Term narrow(Writer *w, Term term)
{
    return term.is_wide && bounds_fit_int(term.bounds) ? cast(w, term, false) : term;
}

Term term_div(Writer *w, Term a, Term b)
{
    Bounds x = a.bounds, y = b.bounds;
    if (term_equals(b, 1))
        return a;
    if (y.least <= 0)
        return call(w, "div_i64", a, b, BOUNDS_NONE, true);
    bool is_exact = term_is_number(b) && y.least >> y.zeros == 1 && x.zeros > y.zeros;
    Bounds bounds = {x.least / (x.least < 0 ? y.least : y.most),
                     x.most / (x.most < 0 ? y.most : y.least), is_exact ? x.zeros - y.zeros : 0};
    return infix(w, narrow(w, a), '/', narrow(w, b), bounds);
}

Term term_rem(Writer *w, Term a, Term b)
{
    Bounds x = a.bounds, y = b.bounds;
    if (y.least <= 0)
        return call(w, "rem_i64", a, b, BOUNDS_NONE, true);
    if (x.least >= 0 && x.most < y.least)
        return a;
    if (term_is_number(b) && (term_is_number(a) || (y.least >> y.zeros == 1 && x.zeros >= y.zeros)))
        return term_number(term_is_number(a) ? x.least % y.least : 0);
    int zeros = common_zeros(a, b);
    int64_t most = (y.most - 1) >> zeros << zeros;
    Bounds bounds = {x.least < 0 ? -most : 0, min_i64(max_i64(x.most, 0), most), zeros};
    return infix(w, narrow(w, a), '%', narrow(w, b), bounds);
}

Term term_min(Writer *w, Term a, Term b)
{
    Bounds x = a.bounds, y = b.bounds;
    if (x.most <= y.least || y.most <= x.least)
        return x.most <= y.least ? a : b;
    Bounds bounds = {min_i64(x.least, y.least), min_i64(x.most, y.most), common_zeros(a, b)};
    return call(w, "MIN", a, b, bounds, a.is_wide || b.is_wide);
}

Term term_max(Writer *w, Term a, Term b)
{
    Bounds x = a.bounds, y = b.bounds;
    if (x.most <= y.least || y.most <= x.least)
        return x.most <= y.least ? b : a;
    Bounds bounds = {max_i64(x.least, y.least), max_i64(x.most, y.most), common_zeros(a, b)};
    return call(w, "MAX", a, b, bounds, a.is_wide || b.is_wide);
}

const char *term_less(Writer *w, Term a, Term b)
{
    if (a.bounds.most < b.bounds.least)
        return NULL;
    return writer_say(w, "%s < %s", term_text(w, a), term_text(w, b));
}

const char *term_at_most(Writer *w, Term a, Term b)
{
    if (a.bounds.most <= b.bounds.least)
        return NULL;
    return writer_say(w, "%s <= %s", term_text(w, a), term_text(w, b));
}

Term term_let(Writer *w, const char *name, Term term)
{
    if (term_is_number(term) || !strpbrk(term.text, " (["))
        return term;
    writer_declare(
        w, name, writer_say(w, "const %s %s = %s;", term.is_wide ? "i64" : "int", name, term.text));
    return (Term){term.bounds, name, TERM_OPERAND, term.is_wide};
}

Term term_each(Writer *w, const char *name, int64_t count)
{
    if (count != 1)
        writer_open(w, "EACH(%s, %" PRId64 ")", name, count);
    return term_below(name, count);
}

/* What is left of a term's bounds where it is below `limit`. */
static Term known_below(Term term, Term limit)
{
    int zeros = (int)min_i64(term.bounds.zeros, 62);
    int64_t most = (max_i64(limit.bounds.most, 1) - 1) >> zeros << zeros;
    term.bounds.most = max_i64(min_i64(term.bounds.most, most), term.bounds.least);
    return term;
}

Term term_loop(Writer *w, const char *name, Term from, Term to, int64_t step, int64_t unrolled)
{
    int64_t turns = ceil_div(max_i64(to.bounds.most, from.bounds.least) - from.bounds.least, step);
    if (turns <= max_i64(unrolled, 1)) {
        Term turn = term_each(w, writer_say(w, "%s_turn", name), max_i64(turns, 1));
        Term at = term_let(w, name, term_step(w, from, turn, step));
        writer_open_if(w, term_less(w, at, to));
        return known_below(at, to);
    }
    Bounds bounds = {from.bounds.least, INT64_MAX, common_zeros(from, term_number(step))};
    bool fits =
        bounds_fit_int(term_add(w, to, term_number(step)).bounds) && bounds_fit_int(from.bounds);
    writer_open(w, "%sfor (%s %s = %s; %s < %s; %s += %" PRId64 ")", unrolled ? "" : "ROLLED ",
                fits ? "int" : "i64", name, term_text(w, from), name, term_text(w, to), name, step);
    return term_variable(name, known_below((Term){bounds}, to).bounds);
}
