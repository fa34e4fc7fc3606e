/* Tile copies. A tile is rows of pieces, each as wide as is known to be aligned, and neighbouring
 * threads take neighbouring pieces. A thread keeps to its columns, so that its addresses go up by
 * constants. */
#include <inttypes.h>

#include "runtime/printer/nests.h"
#include "runtime/printer/values.h"

/* Unrolling lets the compiler keep addresses from one tile to the next, which takes registers.
 * So a kernel that has more of its own than these keeps its copies rolled. */
enum { MOST_UNROLLED = 16, ROOMY_FOR_ROWS = 176, ROOMY_FOR_BOXES = 136 };
enum { LEAST_ASYNC_BYTES = 4 };

typedef struct {
    const IsaOperand *operands;
    DType dtype;
    TileNest nest;
    Term starts[2];
    int64_t run;    /* the elements of a piece */
    bool is_skewed; /* its source is too ill-aligned to copy asynchronously, and is shifted into
                       place */
} Copy;

static void read_nest(Printer *p, Copy *copy, bool is_padded)
{
    const IsaOperand *operands = copy->operands;
    tile_nest_start(p, &copy->nest, &operands[COPY_SHAPE]);
    for (int t = COPY_RESULT; t <= COPY_SOURCE; t++) {
        tile_nest_add(p, &copy->nest, t, &operands[t], 0);
        copy->starts[t] = memory_base(p, operands[t].space, facts_read(p, operands[t].value));
    }
    for (int d = 0; d < copy->nest.rank && is_padded; d++) {
        NestDim *dim = &copy->nest.dims[d];
        dim->low = facts_read(p, operands[COPY_LOW].items[d]);
        dim->high = facts_read(p, operands[COPY_HIGH].items[d]);
        dim->is_padded = dim->low.bounds.most > 0 || dim->high.bounds.least < dim->size.bounds.most;
    }
    tile_nest_simplify(p, &copy->nest);
}

static bool suits_run(const Copy *copy, int64_t run, bool may_skew)
{
    int64_t size = dtype_size(copy->dtype);
    const NestDim *last = tile_nest_last(&copy->nest);
    bool suits = run <= last->size.bounds.most;
    for (int t = COPY_RESULT; t <= COPY_SOURCE; t++)
        suits &=
            term_equals(last->strides[t], size) &&
            ((may_skew && t == COPY_SOURCE) || (term_is_aligned(copy->starts[t], run * size) &&
                                                tile_nest_rows_align(&copy->nest, t, run * size)));
    return suits;
}

static void choose_run(const Printer *p, Copy *copy)
{
    int64_t size = dtype_size(copy->dtype), widest = SIMT_MAX_ACCESS_BYTES / size;
    for (copy->run = widest; copy->run > 1 && !suits_run(copy, copy->run, false);)
        copy->run /= 2;
    copy->is_skewed = p->listing->dialect == DIALECT_CUDA && copy->run * size < LEAST_ASYNC_BYTES &&
                      suits_run(copy, widest, true);
    copy->run = copy->is_skewed ? widest : copy->run;
}

/* The condition for `count` elements from a column on to lie within the bounds of a dimension. */
static const char *is_within(Printer *p, const NestDim *dim, Term at, int64_t count)
{
    Writer *w = &p->w;
    if (!dim->is_padded)
        return NULL;
    Term last = term_add(w, at, term_number(count - 1));
    return writer_both(w, term_at_most(w, dim->low, at), term_less(w, last, dim->high));
}

static const char *fill_bits(Printer *p, const Copy *copy, int64_t count)
{
    int64_t size = dtype_size(copy->dtype);
    uint64_t repeats = low_bits(8 * min_i64(count * size, 8)) / low_bits(8 * size);
    Term fill = facts_read(p, copy->operands[COPY_FILL].value);
    const char *bits =
        term_is_number(fill)
            ? SAY(p, "0x%" PRIx64 "u",
                  operand_low_bits((uint64_t)fill.bounds.least, copy->dtype) * repeats)
            : SAY(p, "((u64)%s & 0x%" PRIx64 "u) * 0x%" PRIx64 "u", fill.text,
                  operand_low_bits(UINT64_MAX, copy->dtype), repeats);
    return count * size == 16 ? SAY(p, "twice(%s)", bits) : bits;
}

/* Copies `count` elements where a condition holds, and otherwise fills them. */
static void print_piece(Printer *p, const Copy *copy, const Term *addresses, int64_t count,
                        const char *is_inside)
{
    Writer *w = &p->w;
    int64_t bytes = count * dtype_size(copy->dtype);
    Space space = copy->operands[COPY_SOURCE].space;
    const char *fill = is_inside ? fill_bits(p, copy, count) : NULL;
    bool is_aligned = count > 1 || (term_is_aligned(addresses[COPY_RESULT], bytes) &&
                                    term_is_aligned(addresses[COPY_SOURCE], bytes));
    if (is_aligned && bytes >= LEAST_ASYNC_BYTES) {
        LINE(p, "%sCOPY_%s(b%d, %s, %s, %s);", fill ? SAY(p, "if (%s) ", is_inside) : "",
             copy->is_skewed ? "SKEWED" : "ASYNC", 8 * (int)bytes,
             term_text(w, addresses[COPY_RESULT]), memory_name(space),
             term_text(w, addresses[COPY_SOURCE]));
        if (fill)
            LINE(p, "else %s = %s;",
                 memory_place(p, SPACE_SCRATCHPAD, bytes, addresses[COPY_RESULT]), fill);
        return;
    }
    DType moved = bytes == 1 ? DTYPE_U8 : bytes == 2 ? DTYPE_U16 : copy->dtype;
    const char *bits = memory_load(p, space, moved, addresses[COPY_SOURCE]);
    LINE(p, "%s",
         memory_store(p, SPACE_SCRATCHPAD, moved, addresses[COPY_RESULT],
                      fill ? SAY(p, "%s ? %s : %s", is_inside, bits, fill) : bits));
}

/* A piece that an edge may cut goes element by element when it does. */
static void print_ragged_piece(Printer *p, const Copy *copy, const Term *addresses, Term column,
                               const char *row_is_inside)
{
    Writer *w = &p->w;
    const NestDim *last = tile_nest_last(&copy->nest);
    const char *is_whole =
        writer_both(w, term_less(w, term_add(w, column, term_number(copy->run - 1)), last->size),
                    is_within(p, last, column, copy->run));
    writer_open_if(w, is_whole);
    print_piece(p, copy, addresses, copy->run, row_is_inside);
    if (!is_whole)
        return;
    writer_else(w);
    Term e = term_loop(w, "e", term_number(0), term_number(copy->run), 1, 0), at[2];
    for (int t = COPY_RESULT; t <= COPY_SOURCE; t++)
        at[t] = term_step(w, addresses[t], e, dtype_size(copy->dtype));
    column = term_add(w, column, e);
    writer_open_if(w, term_less(w, column, last->size));
    print_piece(p, copy, at, 1, writer_both(w, row_is_inside, is_within(p, last, column, 1)));
}

static void print_point(Printer *p, const Copy *copy, const TileNest *rows, Term row, Term column)
{
    static const char *const names[] = {"to", "from"};
    Writer *w = &p->w;
    const NestDim *last = tile_nest_last(&copy->nest);
    NestPoint point = tile_nest_locate(p, rows, (NestIndex){row, term_number(0)});
    const char *is_inside = NULL;
    for (int d = 0; d < rows->rank; d++) {
        point.at[d] = term_let(w, SAY(p, "i%d", d), point.at[d]);
        is_inside = writer_both(w, is_inside, is_within(p, &rows->dims[d], point.at[d], 1));
    }
    point.at[rows->rank] = column;
    Term addresses[2];
    for (int t = COPY_RESULT; t <= COPY_SOURCE; t++) {
        Term offset = tile_nest_offset(p, &copy->nest, t, &point, term_number(0));
        addresses[t] = term_add(w, copy->starts[t], term_let(w, names[t], offset));
    }
    bool is_even = term_is_aligned(last->size, copy->run) &&
                   (!last->is_padded || (term_is_aligned(last->low, copy->run) &&
                                         term_is_aligned(last->high, copy->run)));
    if (is_even)
        print_piece(p, copy, addresses, copy->run,
                    writer_both(w, is_inside, is_within(p, last, column, 1)));
    else
        print_ragged_piece(p, copy, addresses, column, is_inside);
}

static void print_copy(Printer *p, const Copy *copy)
{
    Writer *w = &p->w;
    TileNest rows = copy->nest;
    rows.rank--;
    Term length = tile_nest_last(&copy->nest)->size;
    int64_t pieces = ceil_div(max_i64(length.bounds.most, 1), copy->run);
    int64_t across = min_i64(pieces, p->needs.threads), down = p->needs.threads / across;
    int64_t roomy = rows.rank > 1 ? ROOMY_FOR_BOXES : ROOMY_FOR_ROWS;
    int64_t unrolled = p->needs.registers > roomy ? 0 : MOST_UNROLLED;
    writer_open_if(w, term_less(w, p->thread, term_number(across * down)));
    Term first = term_step(w, term_number(0), term_digit(w, p->thread, 1, across), copy->run);
    Term column = term_loop(w, "column", first, length, across * copy->run, MOST_UNROLLED / 4);
    first = term_assume(term_div(w, p->thread, term_number(across)), 0, down - 1);
    Term row = term_loop(w, "row", first, tile_nest_count(p, &rows), down, unrolled);
    print_point(p, copy, &rows, row, column);
}

void copies_print(Printer *p, const SimtOp *op)
{
    const IsaOperand *operands = op->instruction->operands;
    if (op->opcode == SIMT_COPY_COMMIT) {
        LINE(p, "COPY_COMMIT();");
    } else if (op->opcode == SIMT_COPY_WAIT) {
        LINE(p, "COPY_WAIT(%" PRId64 ");", operands[0].value.number);
    } else {
        int depth = control_open_instruction(p, op->instruction);
        Copy copy = {operands, operands[COPY_RESULT].dtype};
        read_nest(p, &copy, op->opcode == SIMT_COPY_PADDED);
        choose_run(p, &copy);
        print_copy(p, &copy);
        writer_close(&p->w, depth);
    }
}
