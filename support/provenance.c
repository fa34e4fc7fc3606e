#include "support/provenance.h"

#include <inttypes.h>

const char *const fate_names[FATE_COUNT] = {
    [FATE_KEPT] = "kept",       [FATE_VIEW] = "view",         [FATE_FOLDED] = "folded",
    [FATE_REMOVED] = "removed", [FATE_EXPANDED] = "expanded", [FATE_UNUSED] = "unused",
    [FATE_SKIPPED] = "skipped"};

static void print_string(Text *text, const char *lead, const char *string)
{
    text_add(text, lead);
    text_quote(text, string);
}

void provenance_print(Text *text, const Provenance *provenance)
{
    text_add(text, "{");
    if (provenance->precision)
        print_string(text, "\n  precision ", provenance->precision);
    if (provenance->options)
        print_string(text, "\n  options ", provenance->options);
    for (int i = 0; i < provenance->dims.count; i++) {
        print_string(text, "\n  dim ", provenance->dims.items[i].name);
        text_format(text, " = %" PRId64, provenance->dims.items[i].size);
    }
    for (int i = 0; i < provenance->nodes.count; i++) {
        const ModelNode *node = &provenance->nodes.items[i];
        print_string(text, "\n  node ", node->name);
        print_string(text, " ", node->op);
        text_format(text, " %s", fate_names[node->fate]);
        if (*node->pass)
            print_string(text, " by ", node->pass);
    }
    text_add(text, "\n}\n");
}

static BoundDim parse_dim(Lexer *lexer, Arena *arena)
{
    BoundDim dim = {lexer_string(lexer, arena)};
    lexer_expect(lexer, "=");
    dim.size = lexer_integer_in(lexer, 0, MAX_ELEMENTS, "a size");
    return dim;
}

static ModelNode parse_node(Lexer *lexer, Arena *arena)
{
    ModelNode node = {lexer_string(lexer, arena)};
    node.op = lexer_string(lexer, arena);
    while (node.fate < FATE_COUNT && !lexer_accept(lexer, fate_names[node.fate]))
        node.fate++;
    if (node.fate == FATE_COUNT)
        lexer_expected(lexer, "what became of the node, such as kept or folded");
    node.pass = lexer_accept(lexer, "by") ? lexer_string(lexer, arena) : "";
    return node;
}

void provenance_parse(Lexer *lexer, Arena *arena, Provenance *provenance)
{
    bool ok = true;
    lexer_expect(lexer, "{");
    if (lexer_accept(lexer, "precision"))
        provenance->precision = lexer_string(lexer, arena);
    if (lexer_accept(lexer, "options"))
        provenance->options = lexer_string(lexer, arena);
    while (ok && lexer_accept(lexer, "dim"))
        ok = ARRAY_PUSH(arena, &provenance->dims, parse_dim(lexer, arena));
    while (ok && lexer_accept(lexer, "node"))
        ok = ARRAY_PUSH(arena, &provenance->nodes, parse_node(lexer, arena));
    if (!ok)
        lexer_no_memory(lexer);
    lexer_expect(lexer, "}");
}
