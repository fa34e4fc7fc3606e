/* A group of chips in IR text and in assembly: ` split=[STRIDE,SIZE]`, or nothing for none. */
#ifndef KILN_SUPPORT_CHIP_GROUP_TEXT_H
#define KILN_SUPPORT_CHIP_GROUP_TEXT_H

#include "support/chip_group.h"
#include "support/lexer.h"
#include "support/text.h"

void group_print_split(Text *text, ChipGroup group);
ChipGroup group_parse_split(Lexer *lexer);

/* The same followed by ` axis=AXIS`, unless that is 0. */
void split_print(Text *text, ChipSplit split);
ChipSplit split_parse(Lexer *lexer);

#endif
