#include "support/chip_group_text.h"

#include <inttypes.h>

void group_print_split(Text *text, ChipGroup group)
{
    if (group.size)
        text_format(text, " split=[%" PRId64 ",%" PRId64 "]", group.stride, group.size);
}

ChipGroup group_parse_split(Lexer *lexer)
{
    ChipGroup group = {0};
    if (!lexer_accept(lexer, "split"))
        return group;
    lexer_expect(lexer, "=");
    lexer_expect(lexer, "[");
    group.stride = lexer_integer_in(lexer, 1, MAX_CHIPS, "the group's stride");
    lexer_expect(lexer, ",");
    group.size = lexer_integer_in(lexer, 1, MAX_CHIPS, "the group's size");
    lexer_expect(lexer, "]");
    return group;
}
