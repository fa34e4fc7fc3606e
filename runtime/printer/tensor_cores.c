/* An `mma` as CUDA's mma.sync, with operands from ldmatrix wherever their layout allows that.
 *
 * One step takes 32 bytes of K. Its operands come in panels of 16 lines, which are rows of a or
 * columns of b. A panel is four registers, each with a lane's four bytes of a piece of 8 lines by
 * 16 bytes. The side with fewer panels is held for the step, and the other streams past it.
 *
 * A kernel that needs the stated layout can still use them for fragments that are whole warps wide.
 * With a tile's columns taken in the order 0 4 1 5 2 6 3 7, the two layouts differ only by 8 x 8
 * transpositions between a lane's values and the lanes that are four apart. */
#include <inttypes.h>

#include "runtime/printer/products.h"

enum { PIECE_LINES = 8, PIECE_BYTES = 16, PANEL_LINES = 16, STEP_BYTES = 32, WORD_BYTES = 4 };
enum { MOST_UNROLLED_TILES = 256 };

/* How a panel's pieces lie in shared memory. */
typedef enum { PIECES_ALONG_K, PIECES_ALONG_LINES, PIECES_SCATTERED } Pieces;

typedef struct {
    const Product *product;
    DType types[SIDE_COUNT]; /* that the instruction takes */
    int64_t size;            /* of their elements */
    Pieces pieces[SIDE_COUNT];
    Term k;       /* where the step starts */
    bool is_tail; /* K ends within it */
} Step;

static bool is_as_stored(const Step *step, int side)
{
    const Factors *factors = &step->product->factors;
    return factors->types[side][FACTOR_VALUES] == step->types[side] &&
           !factors->types[side][FACTOR_POSITIONS] && !factors_are_scaled(factors, side);
}

static Pieces pieces_of(const Printer *p, const Step *step, int side)
{
    const Product *product = step->product;
    const TileNest *lines = &product->sides[side], *depth = &product->depth;
    if (!is_as_stored(step, side) || !term_is_aligned(product->starts[side], PIECE_BYTES))
        return PIECES_SCATTERED;
    if (tile_nest_has_runs(depth, side, PIECE_BYTES / step->size, step->size) &&
        tile_nest_aligns(lines, side, PIECE_BYTES))
        return PIECES_ALONG_K;
    bool keeps_order = p->is_tiled || side == SIDE_ROWS;
    return step->size == 2 && keeps_order && tile_nest_has_runs(lines, side, PIECE_LINES, 2) &&
                   tile_nest_aligns(depth, side, PIECE_BYTES) &&
                   term_is_aligned(product->fragment.origins[side], PIECE_LINES)
               ? PIECES_ALONG_LINES
               : PIECES_SCATTERED;
}

/* Where a piece of a panel starts, along the lines and along K. The instruction takes a's pieces
 * with the lines changing first, and b's with K changing first. */
typedef struct {
    Term line, k;
} Corner;

static Corner corner_of(Printer *p, const Step *step, int side, Term piece)
{
    Writer *w = &p->w;
    Term zero = term_number(0);
    return (Corner){
        term_step(w, zero, term_digit(w, piece, side ? 2 : 1, 2), PIECE_LINES),
        term_step(w, zero, term_digit(w, piece, side ? 1 : 2, 2), PIECE_BYTES / step->size)};
}

static Term line_in_piece(Printer *p, int side, Term place)
{
    Writer *w = &p->w;
    if (p->is_tiled || side == SIDE_ROWS)
        return place;
    return term_step(w, term_div(w, place, term_number(2)), term_digit(w, place, 1, 2), 4);
}

/* Each lane names one of the 16-byte rows that the warp loads. */
static void print_pieces(Printer *p, const Step *step, int side, Term first, int count,
                         const char *panel)
{
    Writer *w = &p->w;
    const Product *product = step->product;
    bool is_turned = step->pieces[side] == PIECES_ALONG_LINES;
    Corner at = corner_of(p, step, side, term_digit(w, p->lane, PIECE_LINES, count));
    Term row = term_digit(w, p->lane, 1, PIECE_LINES);
    if (is_turned)
        at.k = term_add(w, at.k, row);
    else
        at.line = term_add(w, at.line, line_in_piece(p, side, row));
    ProductLine line =
        product_line(p, product, side, (NestIndex){first, at.line}, is_turned ? PIECE_LINES : 1);
    NestPoint point = tile_nest_locate(p, &product->depth, (NestIndex){step->k, at.k});
    Term start = term_let(w, "start", line.starts[side]);
    Term address = tile_nest_offset(p, &product->depth, side, &point, start);
    LINE(p, "load_%d_pieces%s(%s, %s);", count, is_turned ? "_turned" : "", panel,
         term_text(w, address));
}

/* Whether the elements of a lane's word lie together as they are. */
static bool has_words(const Step *step, int side)
{
    const Product *product = step->product;
    int64_t count = WORD_BYTES / step->size;
    return is_as_stored(step, side) && term_is_aligned(product->starts[side], WORD_BYTES) &&
           tile_nest_aligns(&product->sides[side], side, WORD_BYTES) &&
           tile_nest_has_runs(&product->depth, side, count, step->size) &&
           term_is_aligned(tile_nest_last(&product->depth)->size, count);
}

static const char *element_bits(Printer *p, const Step *step, int side, const ProductLine *line,
                                NestIndex k, Term number)
{
    const Product *product = step->product;
    NestPoint point = tile_nest_locate(p, &product->depth, k);
    if (has_words(step, side))
        return memory_place(p, SPACE_SCRATCHPAD, WORD_BYTES,
                            tile_nest_offset(p, &product->depth, side, &point, line->starts[side]));
    const char *bits = product_element(p, product, side, line, &point, number);
    DType read = product_type(product, side);
    if (read != step->types[side])
        bits = value_to_bits(p, step->types[side], value_of_bits(p, read, bits));
    return step->size < WORD_BYTES ? SAY(p, "(u32)%s << %d * e", bits, 8 * (int)step->size) : bits;
}

static void print_elements(Printer *p, const Step *step, int side, Term first, int count,
                           const char *panel)
{
    Writer *w = &p->w;
    const Product *product = step->product;
    int64_t per_word = WORD_BYTES / step->size;
    Term piece = term_each(w, "j", count);
    Corner at = corner_of(p, step, side, piece);
    Term place = line_in_piece(p, side, term_div(w, p->lane, term_number(4)));
    ProductLine line =
        product_line(p, product, side, (NestIndex){term_add(w, first, at.line), place}, 1);
    line.starts[side] = term_let(w, "start", line.starts[side]);
    LINE(p, "%s[j] = 0;", panel);
    Term element = term_each(w, "e", has_words(step, side) ? 1 : per_word);
    NestIndex k = {term_add(w, step->k, at.k),
                   term_step(w, element, term_digit(w, p->lane, 1, 4), per_word)};
    Term number = term_let(w, "tap", nest_index_sum(p, k));
    const char *is_in =
        step->is_tail ? term_less(w, number, tile_nest_count(p, &product->depth)) : NULL;
    LINE(p, "%s%s[j] |= %s;", is_in ? SAY(p, "if (%s) ", is_in) : "", panel,
         element_bits(p, step, side, &line, k, number));
}

/* So many of a side's lines are loaded at once. Only b can have half a panel. */
static int64_t panel_lines(const Step *step, int side)
{
    return step->product->fragment.sizes[side] % PANEL_LINES ? PIECE_LINES : PANEL_LINES;
}

static int64_t panel_count(const Step *step, int side)
{
    return step->product->fragment.sizes[side] / panel_lines(step, side);
}

static void print_panel(Printer *p, const Step *step, int side, Term index, const char *panel)
{
    int64_t lines = panel_lines(step, side);
    Term first = term_step(&p->w, step->product->fragment.origins[side], index, lines);
    int depth = writer_open_block(&p->w), count = (int)(2 * lines / PIECE_LINES);
    if (step->is_tail || step->pieces[side] == PIECES_SCATTERED)
        print_elements(p, step, side, first, count, panel);
    else
        print_pieces(p, step, side, first, count, panel);
    writer_close(&p->w, depth);
}

/* The instruction adds to a pair of values and to the pair eight rows down. */
static void print_tile(Printer *p, const Step *step, Term row, Term column, const char *a,
                       const char *b)
{
    Writer *w = &p->w;
    const Fragment *f = &step->product->fragment;
    int64_t across = p->is_tiled ? 1 : f->groups, down = p->is_tiled ? 2 : PIECE_LINES * across;
    Term index = term_step(w, term_number(0), row, p->is_tiled ? 4 * f->groups : 2 * down);
    if (p->is_tiled)
        index = term_step(w, index, column, 4);
    else
        index = term_add(w, term_step(w, index, term_digit(w, column, 1, 4), 2 * across),
                         term_div(w, column, term_number(4)));
    const char *types = dtype_is_float(step->types[0]) ? dtype_name(step->types[0])
                                                       : SAY(p, "%s_%s", dtype_name(step->types[0]),
                                                             dtype_name(step->types[1]));
    LINE(p, "mma_%s(v + %s, %" PRId64 ", %" PRId64 ", %s, %s);", types,
         term_text(w, slot_register(p, (Slot){f->operand, index})), across, down, a, b);
}

static void print_step(Printer *p, const Step *step)
{
    static const char *const names[] = {"a", "b"}, *const counters[] = {"m", "n"};
    Writer *w = &p->w;
    const int64_t *sizes = step->product->fragment.sizes;
    int held = sizes[SIDE_COLUMNS] <= sizes[SIDE_ROWS], depth = w->depth;
    Term at[SIDE_COUNT];
    const char *panels[SIDE_COUNT];
    LINE(p, "u32 %s[%" PRId64 "][4], %s[4];", names[held], panel_count(step, held), names[!held]);
    at[held] = term_each(w, counters[held], panel_count(step, held));
    panels[held] = SAY(p, "%s[%s]", names[held], term_text(w, at[held]));
    panels[!held] = names[!held];
    print_panel(p, step, held, at[held], panels[held]);
    writer_close(w, depth);
    at[!held] = term_each(w, counters[!held], panel_count(step, !held));
    print_panel(p, step, !held, at[!held], panels[!held]);
    term_each(w, counters[held], panel_count(step, held));
    int64_t halves = panel_lines(step, SIDE_COLUMNS) / TILE_COLUMNS;
    Term half = term_each(w, "h", halves);
    Term column = term_add(w, term_step(w, term_number(0), at[SIDE_COLUMNS], halves), half);
    print_tile(p, step, at[SIDE_ROWS], column, panels[SIDE_ROWS],
               halves > 1 ? SAY(p, "%s + 2 * h", panels[SIDE_COLUMNS]) : panels[SIDE_COLUMNS]);
    writer_close(w, depth);
}

static void print_steps(Printer *p, Step step)
{
    Writer *w = &p->w;
    const Fragment *f = &step.product->fragment;
    int64_t length = STEP_BYTES / step.size, tiles = isa_value_count(f->operand) / 4;
    Term count = tile_nest_count(p, &step.product->depth), whole = count;
    if (!term_is_aligned(count, length))
        whole = term_step(w, term_number(0), term_div(w, count, term_number(length)), length);
    if (!term_equals(whole, 0)) {
        int depth = writer_open_block(w);
        step.k = term_loop(w, "k", term_number(0), whole, length, MOST_UNROLLED_TILES / tiles);
        print_step(p, &step);
        writer_close(w, depth);
    }
    if (!term_is_aligned(count, length)) {
        const char *is_left = term_less(w, whole, count);
        int depth = is_left ? writer_open_if(w, is_left) : writer_open_block(w);
        step.k = term_let(w, "k", whole);
        step.is_tail = true;
        print_step(p, &step);
        writer_close(w, depth);
    }
}

/* Dividing K's flattened index by a size that is in a register is slow. Where the factors need no
 * such index, each point of the outer dimensions has steps of its own. */
static void print_taps(Printer *p, Step step)
{
    const Product *whole = step.product;
    const NestDim *last = tile_nest_last(&whole->depth);
    Product inner = *whole;
    int depth = p->w.depth;
    if (whole->depth.rank > 1 && !term_is_number(last->size) && is_as_stored(&step, SIDE_ROWS) &&
        is_as_stored(&step, SIDE_COLUMNS)) {
        NestPoint point;
        inner.depth.rank--;
        for (int d = 0; d < inner.depth.rank; d++)
            point.at[d] =
                term_loop(&p->w, SAY(p, "k%d", d), term_number(0), inner.depth.dims[d].size, 1, 0);
        for (int side = 0; side < SIDE_COUNT; side++)
            inner.starts[side] =
                tile_nest_offset(p, &inner.depth, side, &point, whole->starts[side]);
        inner.depth.rank = 1;
        inner.depth.dims[0] = *last;
    }
    step.product = &inner;
    for (int side = 0; side < SIDE_COUNT; side++)
        step.pieces[side] = pieces_of(p, &step, side);
    print_steps(p, step);
    writer_close(&p->w, depth);
}

static void print_transposition(Printer *p, const Fragment *f)
{
    LINE(p, "transpose_pieces<%" PRId64 ", %" PRId64 ">(v + %d);", f->rows / PIECE_LINES, f->groups,
         f->operand->lanes.first);
}

/* Either 8-bit float is exactly an f16, for which every generation has an instruction. */
bool tensor_cores_print(Printer *p, const Product *product)
{
    const Fragment *f = &product->fragment;
    Step step = {product};
    for (int side = 0; side < SIDE_COUNT; side++)
        step.types[side] =
            dtype_is_f8(product_type(product, side)) ? DTYPE_F16 : product_type(product, side);
    DType dtype = step.types[0];
    bool has_instruction =
        dtype == DTYPE_F16 || dtype == DTYPE_BF16 || dtype == DTYPE_TF32 ||
        ((dtype == DTYPE_I8 || dtype == DTYPE_U8) && !value_sums_are_limited(p, dtype));
    bool has_tiles = p->is_tiled || (f->sizes[SIDE_ROWS] % TILE_ROWS == 0 &&
                                     f->sizes[SIDE_COLUMNS] % CUDA_WARP == 0);
    if (p->listing->dialect != DIALECT_CUDA || !has_instruction || !has_tiles)
        return false;
    step.size = dtype_size(dtype);
    if (!p->is_tiled && !term_equals(product->accumulate, 0))
        print_transposition(p, f);
    print_taps(p, step);
    if (!p->is_tiled)
        print_transposition(p, f);
    return true;
}
