#include "support/chip_group_text.h"

#include <inttypes.h>

#include "support/shape.h"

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

void split_print(Text *text, ChipSplit split)
{
    group_print_split(text, split.group);
    if (split.axis)
        text_format(text, " axis=%d", split.axis);
}

ChipSplit split_parse(Lexer *lexer)
{
    ChipSplit split = {group_parse_split(lexer)};
    if (split.group.size && lexer_accept(lexer, "axis") && lexer_expect(lexer, "="))
        split.axis = (int)lexer_integer_in(lexer, 0, MAX_RANK - 1, "an axis");
    return split;
}
