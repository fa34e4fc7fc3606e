/* Parses the tensors and kernels of a tiled module, verifying each statement at its line. */

#include "ir/text.h"

typedef struct {
    Lexer *lexer;
    Arena *arena;
    TileProgram *program;
    TileKernel kernel;
    TileBuilder builder;
    int depth, regions; /* the open loops of the kernel, and the open regions around it */
    int length_count;
} Parser;

static int parse_choice(Lexer *lexer, const char *const *names)
{
    Text choices = {0};
    int found = 0;
    for (; names[found] && !lexer_accept(lexer, names[found]); found++)
        text_format(&choices, "%s%s", !found ? "" : names[found + 1] ? ", " : " or ", names[found]);
    if (!names[found])
        found = lexer_expected(lexer, text_string(&choices));
    text_free(&choices);
    return found;
}

static TileExpr add_variable(Parser *p, TileExpr expr, int64_t factor)
{
    for (int i = 0; i < 2 * p->depth; i++) {
        if (ir_accept_variable(p->lexer, i % 2 ? 'n' : 'i', i / 2))
            return tile_add_term(&p->builder, expr, (TileTerm){i / 2, i % 2, factor});
    }
    for (int region = 0; region < p->regions && !expr.turn.factor; region++) {
        if (ir_accept_variable(p->lexer, 't', region))
            return (TileExpr){expr.constant, expr.count, expr.terms, {region, factor}};
    }
    for (int length = 0; length < p->length_count && !expr.turn.factor; length++) {
        if (ir_accept_variable(p->lexer, 'l', length))
            return (TileExpr){expr.constant, expr.count, expr.terms, tile_length(length, factor)};
    }
    lexer_expected(p->lexer, "a number, or a variable of an enclosing loop");
    return expr;
}

static TileExpr parse_expr(Parser *p)
{
    Lexer *lexer = p->lexer;
    TileExpr expr = {0};
    for (int part = 0; part <= 2 * TILE_MAX_LOOPS; part++) {
        int64_t factor = lexer_accept(lexer, "-") ? -1 : 1;
        if (part && factor > 0 && !lexer_accept(lexer, "+"))
            break;
        bool has_number = lexer->token.kind == TOKEN_NUMBER;
        if (has_number)
            factor *= lexer_integer_in(lexer, 0, INT64_MAX >> 8, "a number");
        if (!has_number || lexer_accept(lexer, "*"))
            expr = add_variable(p, expr, factor);
        else
            expr.constant += factor;
    }
    return expr;
}

static TileRef parse_ref(Parser *p)
{
    Lexer *lexer = p->lexer;
    TileRef ref = {lexer_accept(lexer, "@")   ? REF_TENSOR
                   : lexer_accept(lexer, "$") ? REF_BUFFER
                                              : REF_IMMEDIATE};
    if (ref.kind == REF_IMMEDIATE) {
        DType dtype = lexer_dtype(lexer);
        lexer_expect(lexer, "(");
        ref.immediate = lexer_scalar(lexer, dtype);
        lexer_expect(lexer, ")");
        return ref;
    }
    ref.index = (int)lexer_integer_in(lexer, 0, INT32_MAX, "the number");
    if (lexer_accept(lexer, "[")) {
        ref.offset = parse_expr(p);
        lexer_expect(lexer, ":");
        ref.strides = ir_parse_ints(lexer, p->arena);
    }
    return ref;
}

static TileList parse_list(Parser *p, const char *name)
{
    bool bracketed = name[0] == '*';
    lexer_expect(p->lexer, name + bracketed);
    lexer_expect(p->lexer, "=");
    if (bracketed)
        lexer_expect(p->lexer, "[");
    ARRAY(TileExpr) list = {0};
    while (bracketed ? lexer_more(p->lexer, "]", list.count) : list.count == 0) {
        TileExpr expr = parse_expr(p);
        if (!ARRAY_PUSH(p->arena, &list, expr)) {
            lexer_no_memory(p->lexer);
            break;
        }
    }
    return (TileList){list.count, list.items};
}

/* The statement's name, and the words that go with it. */
static TileStatement parse_head(Parser *p)
{
    Lexer *lexer = p->lexer;
    const char *names[TILE_OP_COUNT + 1] = {0};
    for (int op = 0; op < TILE_OP_COUNT; op++)
        names[op] = tile_op_info[op].name;
    TileStatement statement = {(TileOp)parse_choice(lexer, names)};
    if (statement.op == TILE_FOR) {
        if (!ir_accept_variable(lexer, 'i', p->depth) || !lexer_accept(lexer, ",") ||
            !ir_accept_variable(lexer, 'n', p->depth))
            lexer_fail_at(lexer, lexer->token, "this loop's variables are i%d, n%d", p->depth,
                          p->depth);
        statement.loop_kind = (TileLoopKind)parse_choice(lexer, tile_loop_kind_names);
    }
    if (tile_has_scalar_op(statement.op))
        statement.scalar_op = ir_parse_scalar_op(lexer);
    if (statement.op == TILE_SIGNAL || statement.op == TILE_WAIT)
        statement.unit = (TileUnit)parse_choice(lexer, tile_unit_names);
    return statement;
}

static void parse_statement(Parser *p)
{
    Lexer *lexer = p->lexer;
    Token start = lexer->token;
    TileStatement statement = parse_head(p);
    TileRef refs[TILE_MAX_REFS];
    for (int i = 0; i < tile_ref_count(&statement); i++) {
        if (i)
            lexer_expect(lexer, ",");
        refs[i] = parse_ref(p);
    }
    while (tile_is_product(statement.op) && lexer_accept(lexer, ",")) {
        unsigned extra = lexer_extra(lexer, statement.extras);
        statement.extras |= extra;
        if (extra)
            refs[tile_ref_count(&statement) - 1] = parse_ref(p);
    }
    statement.refs = refs;
    for (int l = 0; l < TILE_MAX_LISTS && tile_op_info[statement.op].lists[l]; l++)
        statement.lists[l] = parse_list(p, tile_op_info[statement.op].lists[l]);
    if (statement.op == TILE_FOR && lexer_accept(lexer, "most")) {
        lexer_expect(lexer, "=");
        statement.most = lexer_integer_in(lexer, 1, MAX_ELEMENTS, "the most");
        statement.is_even = lexer_accept(lexer, "even");
    }
    if (statement.op == TILE_FOR)
        lexer_expect(lexer, "{");
    else if (lexer_accept(lexer, "watch"))
        statement.watch = watch_parse(lexer, p->arena);
    Error error = {0};
    if (!error_failed(lexer->error) &&
        !tile_verify_statement(p->program, &p->kernel, &statement, p->depth, &error))
        lexer_fail_at(lexer, start, "%s", error_message(&error));
    error_clear(&error);
    tile_emit(&p->builder, &statement);
    p->depth += (statement.op == TILE_FOR) - (statement.op == TILE_END);
}

/* Tensors and buffers are numbered in order. */
static void parse_number(Lexer *lexer, const char *mark, int number)
{
    lexer_expect(lexer, mark);
    lexer_integer_in(lexer, number, number, "the number");
}

static int64_t parse_address(Lexer *lexer)
{
    return lexer_accept(lexer, "at") ? lexer_integer_in(lexer, 0, MAX_ELEMENTS << 8, "the address")
                                     : TILE_UNPLANNED;
}

static void parse_buffer(Parser *p)
{
    Lexer *lexer = p->lexer;
    parse_number(lexer, "$", p->kernel.buffers.count);
    TileBuffer buffer = {(TileMemory)parse_choice(lexer, tile_memory_names), .copies = 1};
    buffer.dtype = lexer_dtype(lexer);
    buffer.shape = lexer_shape(lexer);
    if (lexer_accept(lexer, "copies") && lexer_expect(lexer, "="))
        buffer.copies =
            (int)lexer_integer_in(lexer, 1, tile_most_copies(&p->kernel), "the number of copies");
    buffer.address = parse_address(lexer);
    if (!ARRAY_PUSH(p->arena, &p->kernel.buffers, buffer))
        lexer_no_memory(lexer);
}

static Shape parse_named_shape(Lexer *lexer, const char *name)
{
    lexer_expect(lexer, name);
    lexer_expect(lexer, "=");
    return lexer_shape(lexer);
}

static void parse_numbers(Lexer *lexer, const char *name, int64_t *numbers, int count)
{
    Token start = lexer->token;
    Shape list = parse_named_shape(lexer, name);
    if (list.rank != count)
        lexer_fail_at(lexer, start, "%s needs %d numbers", name, count);
    memcpy(numbers, list.dims, (size_t)count * sizeof *numbers);
}

static void parse_spread(Lexer *lexer, Spread *spread)
{
    Token start = lexer->token;
    spread->kind =
        (SpreadKind)(SPREAD_LANES + parse_choice(lexer, &spread_kind_names[SPREAD_LANES]));
    spread->shape = parse_named_shape(lexer, "shape");
    if (spread->kind == SPREAD_LANES) {
        parse_numbers(lexer, "threads", spread->threads, spread->shape.rank);
        parse_numbers(lexer, "runs", spread->runs, spread->shape.rank);
    } else {
        parse_numbers(lexer, "ranks", spread->ranks, SIDE_COUNT);
        parse_numbers(lexer, "warps", spread->warps, SIDE_COUNT);
        parse_numbers(lexer, "fragment", spread->fragment, SIDE_COUNT);
        if (token_is(lexer->token, "depths"))
            parse_numbers(lexer, "depths", spread->depths, SIDE_COUNT);
    }
    const char *problem = spread_problem(spread);
    if (problem)
        lexer_fail_at(lexer, start, "spread: %s", problem);
}

static int64_t parse_named_number(Lexer *lexer, const char *name, int64_t least)
{
    lexer_expect(lexer, name);
    lexer_expect(lexer, "=");
    return lexer_integer_in(lexer, least, 1 << 30, name);
}

static void parse_place(Lexer *lexer, TilePlace *place)
{
    place->x = parse_named_number(lexer, "x", 0);
    place->y = parse_named_number(lexer, "y", 0);
    place->width = parse_named_number(lexer, "width", 1);
    place->code_bytes = parse_named_number(lexer, "code", 0);
    place->is_streamed = lexer_accept(lexer, "streamed");
}

static void parse_mark(Parser *p, TileMark *mark)
{
    Lexer *lexer = p->lexer;
    if (mark->kind == MARK_REPEAT && !ir_accept_variable(lexer, 't', p->regions))
        lexer_fail_at(lexer, lexer->token, "this loop's variable is t%d", p->regions);
    if (mark->kind == MARK_REPEAT && lexer_accept(lexer, "limit") && lexer_expect(lexer, "="))
        mark->limit = lexer_integer_in(lexer, 0, INT64_MAX, "the limit");
    if (tile_mark_opens(*mark) && lexer_accept(lexer, "@"))
        mark->flag = (int)lexer_integer_in(lexer, 0, INT32_MAX, "the number");
    else if (mark->kind == MARK_IF && lexer_accept(lexer, "below") && lexer_expect(lexer, "="))
        mark->limit = lexer_integer_in(lexer, 0, MAX_CHIPS, "the number of chips");
    if (tile_mark_is_link(*mark))
        tile_parse_link(lexer, p->arena, mark);
    p->kernel.origins = ir_parse_origins(lexer, p->arena);
    p->kernel.depth -= mark->kind == MARK_ELSE || mark->kind == MARK_END;
    p->regions += tile_mark_opens(*mark) - (mark->kind == MARK_END);
}

static void parse_body(Parser *p)
{
    Lexer *lexer = p->lexer;
    p->kernel.is_overlapped = lexer_accept(lexer, "overlapped");
    p->kernel.is_chained = p->kernel.is_overlapped && lexer_accept(lexer, "chained");
    if (lexer_accept(lexer, "useful") && lexer_expect(lexer, "=")) {
        p->kernel.useful.part = lexer_integer_in(lexer, 1, MAX_ELEMENTS, "the useful part");
        p->kernel.useful.whole = parse_named_number(lexer, "of", p->kernel.useful.part);
    }
    p->kernel.origins = ir_parse_origins(lexer, p->arena);
    lexer_expect(lexer, "{");
    if (lexer_accept(lexer, "spread"))
        parse_spread(lexer, &p->kernel.spread);
    else if (lexer_accept(lexer, "place"))
        parse_place(lexer, &p->kernel.place);
    while (lexer_accept(lexer, "buffer"))
        parse_buffer(p);
    while (!error_failed(lexer->error) && (p->depth || !lexer_accept(lexer, "}")))
        parse_statement(p);
}

static void parse_kernel(Parser *p)
{
    TileMark mark = {(TileMarkKind)parse_choice(p->lexer, tile_mark_names), TILE_NO_FLAG,
                     IR_NO_LIMIT};
    p->kernel = (TileKernel){lexer_string(p->lexer, p->arena), .mark = mark, .depth = p->regions};
    if (mark.kind)
        parse_mark(p, &p->kernel.mark);
    else
        parse_body(p);
    if (!ARRAY_PUSH(p->arena, &p->program->kernels, p->kernel))
        lexer_no_memory(p->lexer);
}

static void parse_tensor(Parser *p, const Table *values)
{
    Lexer *lexer = p->lexer;
    parse_number(lexer, "@", p->program->tensors.count);
    TileTensor tensor = {(TileTensorKind)parse_choice(lexer, tile_tensor_kind_names)};
    tensor.dtype = lexer_dtype(lexer);
    tensor.shape = lexer_shape(lexer);
    if (tensor.kind == TILE_RESIDENT && lexer_accept(lexer, "portion") && lexer_expect(lexer, "="))
        tensor.portion = lexer_integer_in(lexer, 1, MAX_ELEMENTS, "the portion");
    if (tensor.kind <= TILE_OUTPUT && lexer_accept(lexer, "state") && lexer_expect(lexer, "="))
        tensor.state = 1 + (int)lexer_integer_in(lexer, 0, UINT16_MAX, "a state's number");
    tensor.address = parse_address(lexer);
    tensor.name = lexer_string(lexer, p->arena);
    tensor.allows = tensor.kind == TILE_INPUT ? watch_parse_allowed(lexer) : 0;
    if (tensor.kind == TILE_CONSTANT && lexer_expect(lexer, "="))
        tensor.value = ir_parse_value(lexer, values);
    if (!ARRAY_PUSH(p->arena, &p->program->tensors, tensor))
        lexer_no_memory(lexer);
}

TileProgram *tile_parse(Lexer *lexer, IrGraph *graph, const Table *values)
{
    Parser parser = {lexer, &graph->arena, ARENA_NEW(&graph->arena, TileProgram, 1)};
    parser.length_count = graph->lengths.count;
    parser.builder = (TileBuilder){parser.arena, &parser.kernel.statements, lexer->error};
    if (!parser.program)
        lexer_no_memory(lexer);
    else if (lexer_accept(lexer, "cores") && lexer_expect(lexer, "="))
        parser.program->cores = lexer_integer_in(lexer, 1, INT32_MAX, "the number of cores");
    lexer_expect(lexer, "{");
    while (lexer_accept(lexer, "tensor"))
        parse_tensor(&parser, values);
    while (!error_failed(lexer->error) && !lexer_accept(lexer, "}"))
        parse_kernel(&parser);
    return parser.program;
}
