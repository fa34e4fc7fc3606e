#include "support/watch.h"

void watch_print_allowed(Text *text, unsigned allows)
{
    static const char *const words[] = {"", " allows -inf", " allows inf", " allows -inf, inf"};
    text_add(text, words[allows & ALLOWS_BOTH_INFINITIES]);
}

void watch_print(Text *text, const TrapWatch *watch)
{
    for (int i = 0; i < watch->node_count; i++) {
        text_add(text, i ? ", " : " ");
        text_quote(text, watch->nodes[i]);
    }
    watch_print_allowed(text, watch->allows);
}

unsigned watch_parse_allowed(Lexer *lexer)
{
    unsigned allows = 0;
    for (const char *lead = "allows"; lexer_accept(lexer, lead); lead = ",") {
        allows |= lexer_accept(lexer, "-") ? ALLOWS_MINUS_INFINITY : ALLOWS_PLUS_INFINITY;
        lexer_expect(lexer, "inf");
    }
    return allows;
}

const TrapWatch *watch_parse(Lexer *lexer, Arena *arena)
{
    ARRAY(const char *) nodes = {0};
    TrapWatch *watch = ARENA_NEW(arena, TrapWatch, 1);
    do {
        const char *name = lexer_string(lexer, arena);
        if (!watch || !ARRAY_PUSH(arena, &nodes, name)) {
            lexer_no_memory(lexer);
            return NULL;
        }
    } while (lexer_accept(lexer, ","));
    *watch = (TrapWatch){nodes.count, nodes.items, watch_parse_allowed(lexer)};
    return watch;
}
