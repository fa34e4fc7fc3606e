/* The lines of IR text that declare run-time lengths and ports. */
#include "ir/ports.h"
#include "ir/text.h"

void ir_print_lengths(Text *text, const IrGraph *graph)
{
    for (int i = 0; i < graph->lengths.count; i++) {
        text_format(text, "  length l%d ", i);
        length_print(text, &graph->lengths, i);
        text_add(text, "\n");
    }
}

void ir_print_ports(Text *text, const IrGraph *graph)
{
    for (int i = 0; i < graph->ports.count; i++) {
        const IrPort *port = &graph->ports.items[i];
        text_add(text, port->is_output ? "  port output " : "  port input ");
        text_quote(text, port->name);
        for (int d = 0; d < MAX_RANK; d++) {
            if (port->lengths[d])
                text_format(text, " axis %d l%d", d, port->lengths[d] - 1);
        }
        if (port->state)
            text_format(text, " state %d", port->state - 1);
        if (port->finds)
            text_format(text, " finds l%d", port->finds - 1);
        text_add(text, port->is_passed ? " passed\n" : "\n");
    }
}

void ir_parse_lengths(Lexer *lexer, IrGraph *graph)
{
    while (lexer_accept(lexer, "length")) {
        if (!ir_accept_variable(lexer, 'l', graph->lengths.count))
            lexer_expected(lexer, "the next length's number, counting from l0");
        Length length = {lexer_string(lexer, &graph->arena)};
        if (ARRAY_PUSH(&graph->arena, &graph->lengths, length))
            length_parse(lexer, &graph->arena, &graph->lengths);
        else
            lexer_no_memory(lexer);
    }
}

static LengthId parse_length_id(Lexer *lexer, const IrGraph *graph)
{
    for (int i = 0; i < graph->lengths.count; i++) {
        if (ir_accept_variable(lexer, 'l', i))
            return (LengthId)(i + 1);
    }
    return lexer_expected(lexer, "a length, such as l0");
}

void ir_parse_ports(Lexer *lexer, IrGraph *graph)
{
    while (lexer_accept(lexer, "port")) {
        bool is_output = ir_parse_is_output(lexer);
        IrPort *port = ir_declare_port(graph, lexer_string(lexer, &graph->arena), is_output);
        if (!port) {
            lexer_no_memory(lexer);
            return;
        }
        while (lexer_accept(lexer, "axis")) {
            int64_t axis = lexer_integer_in(lexer, 0, MAX_RANK - 1, "an axis");
            port->lengths[axis] = parse_length_id(lexer, graph);
        }
        if (lexer_accept(lexer, "state"))
            port->state = 1 + (int)lexer_integer_in(lexer, 0, UINT16_MAX, "a state's number");
        if (is_output && lexer_accept(lexer, "finds"))
            port->finds = parse_length_id(lexer, graph);
        port->is_passed = lexer_accept(lexer, "passed");
    }
}
