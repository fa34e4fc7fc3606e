/* Matrix products: reading their factors, and multiplying on ordinary lanes. */
#include "runtime/printer/products.h"

#include <inttypes.h>

enum { UNROLLED_TAPS = 4 };

static int input_count(const Product *product)
{
    return factors_input_count(product->instruction->extras);
}

static int side_of(const Product *product, int input)
{
    return factors_side(product->instruction->extras, input);
}

static const IsaOperand *input_operand(const Product *product, int input)
{
    return &product->instruction->operands[isa_factor_operand(product->instruction, input)];
}

/* Tensor cores read whole tiles, whatever the fragment has of the last. */
static bool may_stray(Printer *p, const Product *product, int side)
{
    const Fragment *f = &product->fragment;
    const TileNest *lines = &product->sides[side], *depth = &product->depth;
    int64_t reach = f->origins[side].bounds.most + f->sizes[side];
    if (reach <= tile_nest_count(p, lines).bounds.least)
        return false;
    NestPoint line = tile_nest_locate(p, lines, (NestIndex){term_below("", reach), term_number(0)});
    NestPoint tap = {{{{0}}}};
    for (int d = 0; d < depth->rank; d++)
        tap.at[d] = term_below("", depth->dims[d].size.bounds.most);
    for (int i = 0; i < input_count(product); i++) {
        Term start = tile_nest_offset(p, lines, i, &line, product->starts[i]);
        Bounds at = tile_nest_offset(p, depth, i, &tap, start).bounds;
        int64_t last = p->needs.shared_bytes - dtype_size(input_operand(product, i)->dtype);
        if (side_of(product, i) == side && (at.least < 0 || at.most > last))
            return true;
    }
    return false;
}

static void read_product(Printer *p, Product *product)
{
    const IsaOperand *operands = product->instruction->operands;
    product->factors = isa_factors(product->instruction);
    product->accumulate = facts_read(p, operands[MMA_ACCUMULATE].value);
    tile_nest_start(p, &product->depth, &operands[MMA_DEPTH]);
    for (int side = 0; side < SIDE_COUNT; side++)
        tile_nest_start(p, &product->sides[side], &operands[MMA_ROWS + side]);
    for (int i = 0; i < input_count(product); i++) {
        const IsaOperand *tensor = input_operand(product, i);
        int side = side_of(product, i);
        product->starts[i] = facts_read(p, tensor->value);
        tile_nest_add(p, &product->sides[side], i, tensor, side ? operands[MMA_DEPTH].count : 0);
        tile_nest_add(p, &product->depth, i, tensor, side ? 0 : operands[MMA_ROWS].count);
    }
    tile_nest_simplify(p, &product->depth);
    for (int side = 0; side < SIDE_COUNT; side++) {
        tile_nest_simplify(p, &product->sides[side]);
        product->is_clamped[side] = may_stray(p, product, side);
    }
}

ProductLine product_line(Printer *p, const Product *product, int side, NestIndex index, int64_t run)
{
    Writer *w = &p->w;
    const TileNest *nest = &product->sides[side];
    if (product->is_clamped[side]) {
        Term last = term_sub(w, tile_nest_count(p, nest), term_number(1));
        last = term_assume(last, 0, INT64_MAX);
        last = term_step(w, term_number(0), term_div(w, last, term_number(run)), run);
        index = (NestIndex){term_min(w, nest_index_sum(p, index), last), term_number(0)};
    }
    index.base = term_let(w, side ? "column" : "row", index.base);
    NestPoint point = tile_nest_locate(p, nest, index);
    ProductLine line = {{{{0}}}};
    for (int i = 0; i < input_count(product); i++)
        line.starts[i] = tile_nest_offset(p, nest, i, &point, product->starts[i]);
    return line;
}

DType product_type(const Product *product, int side)
{
    DType read = factors_read_type(&product->factors);
    return read ? read : dtype_element(product->factors.types[side][FACTOR_VALUES]);
}

/* The three steps of support/factors.h. */

typedef struct {
    const Product *product;
    int side;
    const ProductLine *line;
} Factor;

static const char *load_part(Printer *p, const Factor *f, FactorPart part, const NestPoint *point)
{
    int input = factors_input(f->product->instruction->extras, f->side, part);
    Term address = tile_nest_offset(p, &f->product->depth, input, point, f->line->starts[input]);
    return memory_load(p, SPACE_SCRATCHPAD, f->product->factors.types[f->side][part], address);
}

static const char *field_of(Printer *p, const char *byte, Term field, int bits)
{
    Term shift = term_mul(&p->w, field, term_number(bits));
    return SAY(p, "(%s >> %s & %d)", byte, writer_group(&p->w, term_text(&p->w, shift)),
               (1 << bits) - 1);
}

static const char *stored_bits(Printer *p, const Factor *f, const NestPoint *point, Term k)
{
    DType dtype = f->product->factors.types[f->side][FACTOR_VALUES];
    const char *bits = load_part(p, f, FACTOR_VALUES, point);
    if (!dtype_is_packed(dtype))
        return bits;
    return field_of(p, bits, term_digit(&p->w, k, 1, dtype_packing(dtype)),
                    dtype_bits(dtype_element(dtype)));
}

static const char *sparse_bits(Printer *p, const Factor *f, Term k)
{
    Writer *w = &p->w;
    const TileNest *depth = &f->product->depth;
    Term group =
        term_step(w, term_number(0), term_div(w, k, term_number(SPARSE_GROUP)), SPARSE_GROUP);
    const char *bits = "0", *place = term_text(w, term_digit(w, k, 1, SPARSE_GROUP));
    for (int kept = SPARSE_KEPT - 1; kept >= 0; kept--) {
        NestIndex index = {group, term_number(kept * SPARSE_GROUP / SPARSE_KEPT)};
        NestPoint point = tile_nest_locate(p, depth, index);
        Term at = nest_index_sum(p, index);
        const char *named =
            field_of(p, load_part(p, f, FACTOR_POSITIONS, &point), term_digit(w, at, 2, 4), 2);
        const char *is_there = writer_both(w, term_less(w, at, tile_nest_count(p, depth)),
                                           SAY(p, "%s == %s", named, place));
        bits = SAY(p, "(%s ? %s : %s)", is_there, stored_bits(p, f, &point, at), bits);
    }
    return bits;
}

static const char *as_float(Printer *p, DType dtype, const char *bits)
{
    return value_convert(p, SCALAR_CAST, DTYPE_F32, dtype, value_of_bits(p, dtype, bits));
}

const char *product_element(Printer *p, const Product *product, int side, const ProductLine *line,
                            const NestPoint *point, Term k)
{
    Factor f = {product, side, line};
    const DType *types = product->factors.types[side];
    const char *bits =
        types[FACTOR_POSITIONS] ? sparse_bits(p, &f, k) : stored_bits(p, &f, point, k);
    DType stored = dtype_element(types[FACTOR_VALUES]), read = product_type(product, side);
    if (stored == read && !factors_are_scaled(&product->factors, side))
        return bits;
    const char *value = as_float(p, stored, bits);
    if (types[FACTOR_ZERO])
        value = SAY(p, "(%s - %s)", value,
                    as_float(p, types[FACTOR_ZERO], load_part(p, &f, FACTOR_ZERO, point)));
    if (types[FACTOR_SCALE])
        value = SAY(p, "%s * %s", value,
                    as_float(p, types[FACTOR_SCALE], load_part(p, &f, FACTOR_SCALE, point)));
    return value_to_bits(p, read, value);
}

/* On the lanes. At each k a lane loads an element for each of its rows and of its columns, and then
 * has a multiply-add for each pair. */

typedef struct {
    const Product *product;
    Term group; /* the one that is being done, of a skewed fragment */
    int64_t counts[SIDE_COUNT];
    ProductLine lines[SIDE_COUNT]; /* as elements of arrays */
} LaneProduct;

static const char *const line_names[SIDE_COUNT] = {"m", "n"};
static const char *const factor_names[SIDE_COUNT] = {"a", "b"};

static NestIndex line_index(Printer *p, const LaneProduct *l, int side, Term line)
{
    Writer *w = &p->w;
    const Fragment *f = &l->product->fragment;
    if (side == SIDE_ROWS)
        return fragment_row(p, f, line, l->group);
    Term group = term_add(w, l->group, term_div(w, line, term_number(f->run)));
    NestIndex index = fragment_column(p, f, group);
    index.small = term_add(w, index.small, term_digit(w, line, 1, f->run));
    return index;
}

static void print_lines(Printer *p, LaneProduct *l, int side)
{
    Writer *w = &p->w;
    const char *names[FACTORS_MAX_INPUTS] = {0};
    for (int i = 0; i < input_count(l->product); i++) {
        if (side_of(l->product, i) != side)
            continue;
        names[i] = i < 2 ? SAY(p, "%s_at", factor_names[i]) : SAY(p, "extra%d_at", i - 2);
        LINE(p, "int %s[%" PRId64 "];", names[i], l->counts[side]);
    }
    int depth = writer_open(w, "EACH(%s, %" PRId64 ")", line_names[side], l->counts[side]);
    Term line = term_below(line_names[side], l->counts[side]);
    l->lines[side] = product_line(p, l->product, side, line_index(p, l, side, line), 1);
    for (int i = 0; i < input_count(l->product); i++) {
        Term *start = &l->lines[side].starts[i];
        if (!names[i])
            continue;
        const char *element = SAY(p, "%s[%s]", names[i], line_names[side]);
        LINE(p, "%s = %s;", element, term_text(w, *start));
        *start = term_variable(element, (Bounds){-(1 << 30), 1 << 30, start->bounds.zeros});
    }
    writer_close(w, depth);
}

static void print_step(Printer *p, const LaneProduct *l, const NestPoint *point, Term k)
{
    Writer *w = &p->w;
    const Product *product = l->product;
    const Fragment *f = &product->fragment;
    for (int side = 0; side < SIDE_COUNT; side++) {
        DType dtype = product_type(product, side);
        const char *bits = product_element(p, product, side, &l->lines[side], point, k);
        LINE(p, "%s %s[%" PRId64 "];", value_class(dtype), factor_names[side], l->counts[side]);
        LINE(p, "EACH(%s, %" PRId64 ") %s[%s] = %s;", line_names[side], l->counts[side],
             factor_names[side], line_names[side], value_of_bits(p, dtype, bits));
    }
    Term m = term_each(w, "m", l->counts[SIDE_ROWS]),
         n = term_each(w, "n", l->counts[SIDE_COLUMNS]);
    Slot sum = fragment_slot(p, f, m, term_add(w, l->group, term_div(w, n, term_number(f->run))),
                             term_digit(w, n, 1, f->run));
    const char *result = value_multiply_add(p, product_type(product, 0), f->operand->dtype,
                                            SAY(p, "a[%s]", term_text(w, m)),
                                            SAY(p, "b[%s]", term_text(w, n)), slot_value(p, sum));
    LINE(p, "%s", slot_set_value(p, sum, result));
}

static void print_on_lanes(Printer *p, const Product *product)
{
    Writer *w = &p->w;
    const Fragment *f = &product->fragment;
    const TileNest *depth = &product->depth;
    int64_t apart = fragment_is_skewed(p, f) ? f->groups : 1;
    LaneProduct l = {product, term_each(w, "group", apart), {f->rows, f->groups / apart * f->run}};
    for (int side = 0; side < SIDE_COUNT; side++)
        print_lines(p, &l, side);
    NestPoint point = {{{{0}}}};
    Term k = term_number(0);
    for (int d = 0; d < depth->rank; d++) {
        Term size = depth->dims[d].size;
        if (d == depth->rank - 1 && size.bounds.most > 1)
            LINE(p, "UNROLL_BY(%d)", UNROLLED_TAPS);
        point.at[d] = term_loop(w, SAY(p, "k%d", d), term_number(0), size, 1, d == depth->rank - 1);
        k = term_add(w, term_mul(w, k, size), point.at[d]);
    }
    print_step(p, &l, &point, term_let(w, "k", k));
}

void products_print(Printer *p, const SimtOp *op)
{
    Writer *w = &p->w;
    int depth = control_open_instruction(p, op->instruction);
    const IsaOperand *result = &op->instruction->operands[0];
    Product product = {op->instruction, .fragment = fragment_enter(p, result)};
    read_product(p, &product);
    const char *clear =
        SAY(p, "EACH(i, %d) v[%d + i].u32 = 0;", result->lanes.count, result->lanes.first);
    if (term_equals(product.accumulate, 0))
        LINE(p, "%s", clear);
    else if (!term_is_number(product.accumulate))
        LINE(p, "if (%s == 0) { %s }", product.accumulate.text, clear);
    const char *has_work = NULL;
    for (int side = 0; side < SIDE_COUNT; side++)
        has_work = writer_both(
            w, has_work,
            term_less(w, product.fragment.origins[side], tile_nest_count(p, &product.sides[side])));
    writer_open_if(w, has_work);
    if (!tensor_cores_print(p, &product))
        print_on_lanes(p, &product);
    writer_close(w, depth);
}
