/* Prints the tensors and kernels of a tiled module. */
#include <inttypes.h>

#include "ir/text.h"

static void print_term(Text *text, bool is_first, int64_t factor, char letter, int number)
{
    text_add(text, factor < 0 ? "-" : is_first ? "" : "+");
    if (abs_i64(factor) != 1)
        text_format(text, "%" PRId64 "*", abs_i64(factor));
    text_format(text, "%c%d", letter, number);
}

static void print_expr(Text *text, const TileExpr *expr)
{
    if (tile_length_of(expr->turn) >= 0)
        print_term(text, true, expr->turn.factor, 'l', tile_length_of(expr->turn));
    else if (expr->turn.factor)
        print_term(text, true, expr->turn.factor, 't', expr->turn.region);
    for (int i = 0; i < expr->count; i++) {
        const TileTerm *term = &expr->terms[i];
        print_term(text, !i && !expr->turn.factor, term->factor, term->is_count ? 'n' : 'i',
                   term->loop);
    }
    if (tile_is_number(expr) || expr->constant)
        text_format(text, tile_is_number(expr) ? "%" PRId64 : "%+" PRId64, expr->constant);
}

static void print_ref(Text *text, const TileRef *ref)
{
    if (ref->kind == REF_IMMEDIATE) {
        text_format(text, "%s(", dtype_name(ref->immediate.dtype));
        scalar_print(text, ref->immediate);
        text_add(text, ")");
        return;
    }
    text_format(text, "%c%d", ref->kind == REF_TENSOR ? '@' : '$', ref->index);
    if (!ref->strides.count && tile_is_number(&ref->offset) && !ref->offset.constant)
        return;
    text_add(text, "[");
    print_expr(text, &ref->offset);
    text_add(text, ":");
    for (int d = 0; d < ref->strides.count; d++)
        text_format(text, "%s%" PRId64, d ? "," : " ", ref->strides.items[d]);
    text_add(text, "]");
}

static void print_lists(Text *text, const TileStatement *statement)
{
    const char *const *names = tile_op_info[statement->op].lists;
    for (int l = 0; l < TILE_MAX_LISTS && names[l]; l++) {
        bool bracketed = names[l][0] == '*';
        text_format(text, " %s=%s", names[l] + bracketed, bracketed ? "[" : "");
        for (int i = 0; i < statement->lists[l].count; i++) {
            text_add(text, i ? "," : "");
            print_expr(text, &statement->lists[l].items[i]);
        }
        text_add(text, bracketed ? "]" : "");
    }
}

static void print_statement(Text *text, const TileStatement *statement, int depth)
{
    enum { OPERAND_COLUMN = 13 };
    TileOp op = statement->op;
    int indent = 4 + 2 * depth;
    text_format(text, "%*s%s", indent, "", tile_op_info[op].name);
    if (op == TILE_FOR)
        text_format(text, " i%d, n%d %s", depth, depth, tile_loop_kind_names[statement->loop_kind]);
    if (tile_has_scalar_op(op))
        text_format(text, " %s", scalar_op_info[statement->scalar_op].name);
    if (op == TILE_SIGNAL || op == TILE_WAIT)
        text_format(text, " %s", tile_unit_names[statement->unit]);
    if (op != TILE_END && op != TILE_EXCHANGE)
        text_pad_to(text, (size_t)indent + OPERAND_COLUMN);
    for (int i = 0; i < tile_ref_count(statement); i++) {
        text_add(text, i ? ", " : " ");
        if (statement->extras && i > 2)
            text_format(text, "%s=", factors_extra_name(statement->extras, i - 1));
        print_ref(text, &statement->refs[i]);
    }
    print_lists(text, statement);
    if (statement->most)
        text_format(text, " most=%" PRId64 "%s", statement->most,
                    statement->is_even ? " even" : "");
    if (statement->watch) {
        text_add(text, " watch");
        watch_print(text, statement->watch);
    }
    text_add(text, op == TILE_FOR ? " {\n" : "\n");
}

static void print_storage(Text *text, const char *kind, DType dtype, const Shape *shape)
{
    text_pad_to(text, 15);
    text_format(text, " %-11s %s", kind, dtype_name(dtype));
    shape_print(text, shape);
}

static void print_address(Text *text, int64_t address)
{
    if (address != TILE_UNPLANNED) {
        text_pad_to(text, 52);
        text_format(text, " at %" PRId64, address);
    }
}

static void print_spread(Text *text, const Spread *spread)
{
    text_format(text, "    spread %s", spread_kind_names[spread->kind]);
    ir_print_ints(text, "shape", (IrInts){spread->shape.rank, spread->shape.dims});
    if (spread->kind == SPREAD_LANES) {
        ir_print_ints(text, "threads", (IrInts){spread->shape.rank, spread->threads});
        ir_print_ints(text, "runs", (IrInts){spread->shape.rank, spread->runs});
    } else {
        ir_print_ints(text, "ranks", (IrInts){SIDE_COUNT, spread->ranks});
        ir_print_ints(text, "warps", (IrInts){SIDE_COUNT, spread->warps});
        ir_print_ints(text, "fragment", (IrInts){SIDE_COUNT, spread->fragment});
        if (spread_has_operands(spread))
            ir_print_ints(text, "depths", (IrInts){SIDE_COUNT, spread->depths});
    }
    text_add(text, "\n");
}

static void print_mark(Text *text, const TileKernel *kernel)
{
    TileMark mark = kernel->mark;
    text_format(text, "\n  %s ", tile_mark_names[mark.kind]);
    text_quote(text, kernel->name);
    if (mark.kind == MARK_REPEAT)
        text_format(text, " t%d", kernel->depth);
    if (mark.kind == MARK_REPEAT && mark.limit != IR_NO_LIMIT)
        text_format(text, " limit=%" PRId64, mark.limit);
    if (tile_mark_has_flag(mark))
        text_format(text, " @%d", mark.flag);
    else if (mark.kind == MARK_IF)
        text_format(text, " below=%" PRId64, mark.limit);
    if (tile_mark_is_link(mark))
        tile_print_link(text, mark);
    ir_print_origins(text, kernel->origins, 0);
    text_add(text, "\n");
}

static void print_kernel(Text *text, const TileKernel *kernel)
{
    text_add(text, "\n  kernel ");
    text_quote(text, kernel->name);
    text_add(text, kernel->is_overlapped ? " overlapped" : "");
    text_add(text, kernel->is_chained ? " chained" : "");
    if (kernel->useful.whole)
        text_format(text, " useful=%" PRId64 " of=%" PRId64, kernel->useful.part,
                    kernel->useful.whole);
    ir_print_origins(text, kernel->origins, 0);
    text_add(text, " {\n");
    if (kernel->spread.kind != SPREAD_NONE)
        print_spread(text, &kernel->spread);
    const TilePlace *place = &kernel->place;
    if (place->width)
        text_format(text,
                    "    place x=%" PRId64 " y=%" PRId64 " width=%" PRId64 " code=%" PRId64 "%s\n",
                    place->x, place->y, place->width, place->code_bytes,
                    place->is_streamed ? " streamed" : "");
    for (int i = 0; i < kernel->buffers.count; i++) {
        const TileBuffer *buffer = &kernel->buffers.items[i];
        text_format(text, "    buffer $%d", i);
        print_storage(text, tile_memory_names[buffer->memory], buffer->dtype, &buffer->shape);
        if (buffer->copies != 1)
            text_format(text, " copies=%d", buffer->copies);
        print_address(text, buffer->address);
        text_add(text, "\n");
    }
    for (int i = 0, depth = 0; i < kernel->statements.count; i++) {
        const TileStatement *statement = &kernel->statements.items[i];
        depth -= statement->op == TILE_END;
        print_statement(text, statement, depth);
        depth += statement->op == TILE_FOR;
    }
    text_add(text, "  }\n");
}

static void print_tensor(Text *text, const TileProgram *program, int i)
{
    const TileTensor *tensor = &program->tensors.items[i];
    text_format(text, "  tensor @%d", i);
    print_storage(text, tile_tensor_kind_names[tensor->kind], tensor->dtype, &tensor->shape);
    if (tensor->portion)
        text_format(text, " portion=%" PRId64, tensor->portion);
    if (tensor->state)
        text_format(text, " state=%d", tensor->state - 1);
    print_address(text, tensor->address);
    text_pad_to(text, tensor->address == TILE_UNPLANNED ? 52 : 66);
    text_add(text, " ");
    text_quote(text, tensor->name);
    watch_print_allowed(text, tensor->allows);
    if (tensor->kind == TILE_CONSTANT)
        text_format(text, " = %%%d", tensor->value);
    text_add(text, "\n");
}

/* The least that is above `last`, or -1. */
static int next_tensor(const TileKernel *kernel, int last)
{
    int next =
        tile_mark_has_flag(kernel->mark) && kernel->mark.flag > last ? kernel->mark.flag : -1;
    for (int i = 0; i < 2 && tile_mark_is_link(kernel->mark); i++) {
        int tensor = i ? kernel->mark.source : kernel->mark.result;
        next = tensor > last && (next < 0 || tensor < next) ? tensor : next;
    }
    for (int s = 0; s < kernel->statements.count; s++) {
        const TileStatement *statement = &kernel->statements.items[s];
        for (int r = tile_ref_count(statement) - 1; r >= 0; r--) {
            const TileRef *ref = &statement->refs[r];
            if (ref->kind == REF_TENSOR && ref->index > last && (next < 0 || ref->index < next))
                next = ref->index;
        }
    }
    return next;
}

void tile_print_excerpt(Text *text, const TileProgram *program, const TileKernel *kernel)
{
    for (int i = -1; (i = next_tensor(kernel, i)) >= 0;)
        print_tensor(text, program, i);
    (kernel->mark.kind ? print_mark : print_kernel)(text, kernel);
}

void tile_print(Text *text, const TileProgram *program)
{
    text_add(text, "\ntiles");
    if (program->cores)
        text_format(text, " cores=%" PRId64, program->cores);
    text_add(text, " {\n");
    for (int i = 0; i < program->tensors.count; i++)
        print_tensor(text, program, i);
    for (int i = 0; i < program->kernels.count; i++) {
        const TileKernel *kernel = &program->kernels.items[i];
        (kernel->mark.kind ? print_mark : print_kernel)(text, kernel);
    }
    text_add(text, "}\n");
}
