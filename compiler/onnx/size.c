#include "compiler/onnx/size.h"

#include <inttypes.h>

/* `op` is IR_LENGTH, IR_INPUT for a count, or what is applied to the operands. */
struct SizeAtom {
    int64_t op;
    Size operands[2];
    SizeRange range;
    int length;
    IrValue value; /* where it was last emitted, if that is still `node` */
    const IrNode *node;
};

static const SizeAtom *atom_of(const IrBuilder *b, int number)
{
    return sizes_of(b)->atoms.items[number - 1];
}

static Size size_of_atom(int number)
{
    return (Size){1, {{1, {number}}}};
}

static Size add_atom(IrBuilder *b, SizeAtom atom)
{
    Sizes *sizes = sizes_of(b);
    if (atom.range.least == atom.range.most)
        return size_number(atom.range.least);
    SizeAtom *kept = arena_copy(sizes->arena, &atom, 1, sizeof atom);
    if (kept && ARRAY_PUSH(sizes->arena, &sizes->atoms, kept))
        return size_of_atom(sizes->atoms.count);
    error_no_memory(b->error);
    return size_number(0);
}

Size size_number(int64_t number)
{
    return number ? (Size){1, {{number}}} : (Size){0};
}

static int add_length(IrBuilder *b, Length length)
{
    Lengths *lengths = &b->graph->lengths;
    length.name = arena_string(&b->graph->arena, length.name);
    if (lengths->count == LENGTHS_MAX)
        error_set(b->error, ERROR_UNSUPPORTED, "it needs more than %d run-time lengths",
                  LENGTHS_MAX);
    else if (!length.name || !ARRAY_PUSH(&b->graph->arena, lengths, length))
        error_no_memory(b->error);
    return error_failed(b->error) ? -1 : lengths->count - 1;
}

Size size_given(IrBuilder *b, const char *name, SizeRange range)
{
    int length = lengths_find(&b->graph->lengths, name) - 1;
    for (int i = 1; i <= sizes_of(b)->atoms.count && length >= 0; i++) {
        if (atom_of(b, i)->op == IR_LENGTH && atom_of(b, i)->length == length)
            return size_of_atom(i);
    }
    if (range.least < range.most)
        length = add_length(b, (Length){name, LENGTH_GIVEN, range.least, range.most});
    return length < 0 ? size_number(range.most)
                      : add_atom(b, (SizeAtom){IR_LENGTH, .range = range, .length = length});
}

Size size_found(IrBuilder *b, IrValue count, SizeRange range)
{
    return add_atom(
        b, (SizeAtom){IR_INPUT, .range = range, .value = count, .node = ir_node(b, count)});
}

bool size_equal(Size x, Size y)
{
    return x.count == y.count && memcmp(x.terms, y.terms, (size_t)x.count * sizeof(SizeTerm)) == 0;
}

bool size_is_number(Size x, int64_t *number)
{
    *number = x.count ? x.terms[0].factor : 0;
    return !x.count || !x.terms[0].atoms[0];
}

/* Bounds. They saturate, far beyond any size. */

static int64_t saturated(double number)
{
    return (int64_t)max_f64(min_f64(number, 0x1p61), -0x1p61);
}

static SizeRange multiply_ranges(SizeRange x, SizeRange y)
{
    SizeRange product = {INT64_MAX, INT64_MIN};
    for (int i = 0; i < 4; i++) {
        int64_t corner =
            saturated((double)(i & 1 ? x.least : x.most) * (double)(i & 2 ? y.least : y.most));
        product = (SizeRange){min_i64(product.least, corner), max_i64(product.most, corner)};
    }
    return product;
}

static SizeRange add_ranges(SizeRange x, SizeRange y)
{
    return (SizeRange){saturated((double)x.least + (double)y.least),
                       saturated((double)x.most + (double)y.most)};
}

SizeRange size_range(const IrBuilder *b, Size x)
{
    SizeRange sum = {0};
    for (const SizeTerm *term = x.terms; term < x.terms + x.count; term++) {
        SizeRange product = {term->factor, term->factor};
        for (int i = 0; i < SIZE_MAX_DEGREE && term->atoms[i]; i++)
            product = multiply_ranges(product, atom_of(b, term->atoms[i])->range);
        sum = add_ranges(sum, product);
    }
    return sum;
}

/* Polynomials. Each function fails if the result is too long or too large. */

static int compare_atoms(const SizeTerm *x, const SizeTerm *y)
{
    for (int i = 0; i < SIZE_MAX_DEGREE; i++) {
        if (x->atoms[i] != y->atoms[i])
            return x->atoms[i] - y->atoms[i];
    }
    return 0;
}

static bool add_term(Size *sum, SizeTerm term)
{
    int at = 0;
    while (at < sum->count && compare_atoms(&sum->terms[at], &term) > 0)
        at++;
    bool is_new = at == sum->count || compare_atoms(&sum->terms[at], &term);
    if (is_new && sum->count == SIZE_MAX_TERMS)
        return false;
    size_t later = (size_t)(sum->count - at) * sizeof term;
    if (is_new) {
        memmove(&sum->terms[at + 1], &sum->terms[at], later);
        sum->terms[at] = term;
        sum->count++;
    } else if (!(sum->terms[at].factor += term.factor)) {
        memmove(&sum->terms[at], &sum->terms[at + 1], later - sizeof term);
        sum->terms[--sum->count] = (SizeTerm){0};
    }
    return true;
}

static bool multiply_terms(SizeTerm *x, const SizeTerm *y)
{
    for (int i = 0; i < SIZE_MAX_DEGREE && y->atoms[i]; i++) {
        if (x->atoms[SIZE_MAX_DEGREE - 1])
            return false;
        int at = SIZE_MAX_DEGREE - 1;
        for (; at > 0 && x->atoms[at - 1] < y->atoms[i]; at--)
            x->atoms[at] = x->atoms[at - 1];
        x->atoms[at] = y->atoms[i];
    }
    return !__builtin_mul_overflow(x->factor, y->factor, &x->factor) &&
           abs_i64(x->factor) <= MAX_ELEMENTS << 10;
}

/* sum += x * y */
static bool add_product(Size *sum, Size x, Size y)
{
    for (int i = 0; i < x.count * y.count; i++) {
        SizeTerm term = x.terms[i / y.count];
        if (!multiply_terms(&term, &y.terms[i % y.count]) || !add_term(sum, term))
            return false;
    }
    return true;
}

static bool divide_terms(SizeTerm *x, const SizeTerm *y)
{
    for (int i = 0; i < SIZE_MAX_DEGREE && y->atoms[i]; i++) {
        int at = 0;
        while (at < SIZE_MAX_DEGREE && x->atoms[at] != y->atoms[i])
            at++;
        if (at == SIZE_MAX_DEGREE)
            return false;
        memmove(&x->atoms[at], &x->atoms[at + 1], (size_t)(SIZE_MAX_DEGREE - 1 - at) * sizeof(int));
        x->atoms[SIZE_MAX_DEGREE - 1] = 0;
    }
    bool divides = x->factor % y->factor == 0;
    x->factor /= y->factor;
    return divides;
}

/* Long division: each step takes away the first term that is left. */
bool size_divide(Size x, Size y, Size *quotient)
{
    *quotient = (Size){0};
    while (x.count && y.count) {
        SizeTerm term = x.terms[0];
        if (!divide_terms(&term, y.terms) || !add_term(quotient, term))
            return false;
        term.factor = -term.factor;
        if (!add_product(&x, (Size){1, {term}}, y))
            return false;
    }
    return y.count > 0;
}

/* Arithmetic. */

static Size apply_opaquely(IrBuilder *b, IrOp op, Size x, Size y, SizeRange range)
{
    Sizes *sizes = sizes_of(b);
    SizeAtom atom = {op, {x, y}, range};
    int64_t known = table_get(&sizes->atom_indices, &atom, offsetof(SizeAtom, range));
    if (known != TABLE_MISSING)
        return size_of_atom((int)known);
    Size result = add_atom(b, atom);
    if (range.least < range.most && !error_failed(b->error) &&
        !table_put(&sizes->atom_indices, sizes->arena, &atom, offsetof(SizeAtom, range),
                   sizes->atoms.count))
        error_no_memory(b->error);
    return result;
}

static Size add_or_multiply(IrBuilder *b, IrOp op, Size x, Size y)
{
    Size result = op == IR_MUL ? (Size){0} : x;
    Size factor = op == IR_MUL ? x : size_number(op == IR_ADD ? 1 : -1);
    if (add_product(&result, factor, y))
        return result;
    SizeRange range = multiply_ranges(size_range(b, factor), size_range(b, y));
    return apply_opaquely(b, op, x, y, op == IR_MUL ? range : add_ranges(size_range(b, x), range));
}

static Size divide(IrBuilder *b, Size x, Size y)
{
    Size quotient;
    if (size_divide(x, y, &quotient))
        return quotient;
    SizeRange top = size_range(b, x), bottom = size_range(b, y);
    int64_t largest = max_i64(abs_i64(top.least), abs_i64(top.most));
    SizeRange range = {-largest, largest};
    if (top.least >= 0 && bottom.least >= 0)
        range = (SizeRange){bottom.least ? top.least / bottom.most : 0,
                            top.most / max_i64(bottom.least, 1)};
    return apply_opaquely(b, IR_DIV, x, y, range);
}

static Size compare(IrBuilder *b, IrOp op, Size x, Size y)
{
    SizeRange gap = size_range(b, add_or_multiply(b, IR_SUB, y, x));
    SizeRange first = size_range(b, x), second = size_range(b, y), truth;
    switch (op) {
    case IR_MIN:
    case IR_MAX: {
        if (gap.least >= 0 || gap.most <= 0)
            return (gap.least >= 0) == (op == IR_MIN) ? x : y;
        int64_t (*pick)(int64_t, int64_t) = op == IR_MIN ? min_i64 : max_i64;
        return apply_opaquely(
            b, op, x, y,
            (SizeRange){pick(first.least, second.least), pick(first.most, second.most)});
    }
    case IR_EQ:
        truth = (SizeRange){!gap.least && !gap.most, gap.least <= 0 && gap.most >= 0};
        break;
    case IR_LT: truth = (SizeRange){gap.least > 0, gap.most > 0}; break;
    default: truth = (SizeRange){gap.least >= 0, gap.most >= 0};
    }
    return apply_opaquely(b, op, x, y, truth);
}

Size size_apply(IrBuilder *b, IrOp op, Size x, Size y)
{
    if (op == IR_ADD || op == IR_SUB || op == IR_MUL)
        return add_or_multiply(b, op, x, y);
    return op == IR_DIV ? divide(b, x, y) : compare(b, op, x, y);
}

Size size_with(IrBuilder *b, IrOp op, Size x, int64_t number)
{
    return size_apply(b, op, x, size_number(number));
}

/* Values. */

static IrValue atom_value(IrBuilder *b, int number)
{
    SizeAtom *atom = sizes_of(b)->atoms.items[number - 1];
    IrBuilder plain = sizes_ignored(b);
    if (atom->op == IR_LENGTH)
        return ir_length(&plain, atom->length);
    if (atom->op == IR_INPUT || (atom->node == ir_node(b, atom->value) && !atom->node->depth))
        return atom->value;
    IrValue x = size_value(b, atom->operands[0]), y = size_value(b, atom->operands[1]);
    IrValue result = ir_cast(&plain, ir_binary(&plain, (IrOp)atom->op, x, y), DTYPE_I64);
    atom->node = result == IR_NONE ? NULL : ir_node(b, result);
    return atom->value = result;
}

IrValue size_value(IrBuilder *b, Size x)
{
    IrBuilder plain = sizes_ignored(b);
    IrValue sum = x.count ? IR_NONE : ir_number(&plain, DTYPE_I64, 0);
    for (const SizeTerm *term = x.terms; term < x.terms + x.count; term++) {
        IrValue product = term->factor == 1 && term->atoms[0]
                              ? IR_NONE
                              : ir_scalar(&plain, scalar_from_int(DTYPE_I64, term->factor));
        for (int i = 0; i < SIZE_MAX_DEGREE && term->atoms[i] && !error_failed(b->error); i++) {
            IrValue factor = atom_value(b, term->atoms[i]);
            product = product == IR_NONE ? factor : ir_binary(&plain, IR_MUL, product, factor);
        }
        sum = sum == IR_NONE ? product : ir_binary(&plain, IR_ADD, sum, product);
    }
    return sum;
}

/* Lengths. */

bool size_is_derived(const IrBuilder *b, Size x)
{
    for (const SizeTerm *term = x.terms; term < x.terms + x.count; term++) {
        for (int i = 0; i < SIZE_MAX_DEGREE && term->atoms[i]; i++) {
            if (atom_of(b, term->atoms[i])->op != IR_LENGTH)
                return false;
        }
    }
    return x.count && x.terms[0].atoms[0];
}

/* Such as 2 * batch + past - 1. */
static void print_size(Text *text, const IrBuilder *b, Size x)
{
    for (const SizeTerm *term = x.terms; term < x.terms + x.count; term++) {
        bool shows_factor = abs_i64(term->factor) != 1 || !term->atoms[0];
        if (term > x.terms || term->factor < 0)
            text_add(text, term == x.terms ? "-" : term->factor < 0 ? " - " : " + ");
        if (shows_factor)
            text_format(text, "%" PRId64, abs_i64(term->factor));
        for (int i = 0; i < SIZE_MAX_DEGREE && term->atoms[i]; i++)
            text_format(text, "%s%s", i || shows_factor ? " * " : "",
                        b->graph->lengths.items[atom_of(b, term->atoms[i])->length].name);
    }
}

static LengthOperand operand_for(IrBuilder *b, Size x)
{
    LengthOperand operand = {0};
    if (!size_is_number(x, &operand.number))
        operand = (LengthOperand){(LengthId)(1 + size_length(b, x))};
    return operand;
}

/* Takes one term off, a negative one if it can, so that what is left is a length too. */
static void split_off_term(IrBuilder *b, Size x, LengthOperand *operands)
{
    int chosen = 0;
    for (int i = 0; i < x.count; i++)
        chosen = x.terms[i].factor < 0 ? i : chosen;
    SizeTerm term = x.terms[chosen], rest = term;
    term.factor = -term.factor;
    add_term(&x, term);
    Size first = term.atoms[0] ? size_of_atom(term.atoms[0]) : size_number(1);
    divide_terms(&rest, first.terms);
    if (rest.atoms[0] && rest.factor < 0) {
        first = size_number(rest.factor);
        rest = term;
        rest.factor = 1;
    }
    operands[0] = operand_for(b, first);
    operands[1] = operand_for(b, (Size){1, {rest}});
    operands[2] = operand_for(b, x);
}

int size_length(IrBuilder *b, Size x)
{
    if (!size_is_derived(b, x) || error_failed(b->error))
        return -1;
    if (size_equal(x, size_of_atom(x.terms[0].atoms[0])))
        return atom_of(b, x.terms[0].atoms[0])->length;
    Text name = {0};
    print_size(&name, b, x);
    LengthId known;
    /* A model may have called a dimension of its own so. */
    while ((known = lengths_find(&b->graph->lengths, text_string(&name))) && !name.failed &&
           b->graph->lengths.items[known - 1].kind != LENGTH_DERIVED)
        text_add(&name, "'");
    int index = known - 1;
    if (!known) {
        SizeRange range = size_range(b, x);
        Length length = {text_string(&name), LENGTH_DERIVED, max_i64(range.least, 0),
                         min_i64(max_i64(range.most, 0), MAX_ELEMENTS)};
        split_off_term(b, x, length.operands);
        index = add_length(b, length);
    }
    if (name.failed)
        error_no_memory(b->error);
    text_free(&name);
    return error_failed(b->error) ? -1 : index;
}

void size_require(IrBuilder *b, Size x, SizeRange range)
{
    SizeRange own = size_range(b, x);
    int index = own.least >= range.least && own.most <= range.most ? -1 : size_length(b, x);
    if (index < 0)
        return;
    Length *length = &b->graph->lengths.items[index];
    own = (SizeRange){max_i64(length->least, range.least), min_i64(length->most, range.most)};
    Text name = {0};
    text_escape(&name, length->name);
    if (own.least > own.most) {
        ir_fail(b, "it needs %s to be %" PRId64 "..%" PRId64 ", which the ranges do not allow",
                text_string(&name), range.least, range.most);
    } else if (own.least != length->least || own.most != length->most) {
        length->least = own.least;
        length->most = own.most;
        ir_note(b, "the model needs %s to be %" PRId64 "..%" PRId64 ", so other runs are refused",
                text_string(&name), own.least, own.most);
    }
    text_free(&name);
}
