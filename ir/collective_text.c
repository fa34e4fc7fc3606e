/* The parts of IR text that only graphs for several chips have. */
#include <inttypes.h>

#include "ir/collective.h"
#include "ir/text.h"
#include "support/chip_group_text.h"

void ir_print_splits(Text *text, const IrGraph *graph)
{
    for (int i = 0; i < graph->system.splits.count; i++) {
        const IrPortSplit *split = &graph->system.splits.items[i];
        text_add(text, split->is_output ? "  shared output " : "  shared input ");
        text_quote(text, split->name);
        split_print(text, split->split);
        text_add(text, "\n");
    }
}

void ir_parse_splits(Lexer *lexer, IrGraph *graph)
{
    while (lexer_accept(lexer, "shared")) {
        bool is_output = ir_parse_is_output(lexer);
        const char *name = lexer_string(lexer, &graph->arena);
        Token token = lexer->token;
        ChipSplit split = split_parse(lexer);
        if (!group_divides(split.group, max_i64(graph->system.chips, 1)))
            lexer_fail_at(lexer, token,
                          "it needs a split=[stride,size] whose product divides the chips");
        if (!error_failed(lexer->error))
            ir_split_port(&(IrBuilder){graph, lexer->error}, name, is_output, split);
    }
}

void tile_print_link(Text *text, TileMark mark)
{
    text_format(text, " @%d, @%d", mark.result, mark.source);
    if (mark.kind == MARK_AWAIT)
        text_format(text, " pending=%" PRId64, mark.limit);
    for (int a = 0; a < IR_EXCHANGE_LISTS && mark.kind == MARK_EXCHANGE; a++) {
        if (mark.lists[a].count)
            ir_print_ints(text, ir_op_info[IR_EXCHANGE].attributes[a], mark.lists[a]);
    }
    if (mark.kind == MARK_EXCHANGE && mark.rows)
        text_format(text, " length=%d", mark.rows - 1);
}

static int parse_tensor_number(Lexer *lexer)
{
    lexer_expect(lexer, "@");
    return (int)lexer_integer_in(lexer, 0, INT32_MAX, "the number");
}

void tile_parse_link(Lexer *lexer, Arena *arena, TileMark *mark)
{
    mark->result = parse_tensor_number(lexer);
    lexer_expect(lexer, ",");
    mark->source = parse_tensor_number(lexer);
    if (mark->kind == MARK_AWAIT) {
        lexer_expect(lexer, "pending");
        lexer_expect(lexer, "=");
        mark->limit = lexer_integer_in(lexer, 0, INT32_MAX, "the number pending");
        return;
    }
    IrInts *lists = ARENA_NEW(arena, IrInts, IR_EXCHANGE_LISTS);
    if (!(mark->lists = lists))
        lexer_no_memory(lexer);
    for (int a = 0; a < IR_EXCHANGE_LISTS && lists; a++) {
        const char *name = ir_op_info[IR_EXCHANGE].attributes[a];
        if (!(a == IR_EXCHANGE_ROWS ? lexer_accept(lexer, name) : lexer_expect(lexer, name)))
            continue;
        lexer_expect(lexer, "=");
        lexer_expect(lexer, "[");
        lists[a] = ir_parse_ints(lexer, arena);
    }
    if (lexer_accept(lexer, "length") && lexer_expect(lexer, "="))
        mark->rows = (LengthId)(1 + lexer_integer_in(lexer, 0, LENGTHS_MAX - 1, "the length"));
}
