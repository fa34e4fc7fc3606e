/* Assembles what has lanes: lane registers and predicates, addresses and fragments. */
#include <stdlib.h>

#include "targets/assembler.h"

/* Narrows lane registers to [FIRST] or [FIRST:LAST] of them, just past the bracket. */
static IsaLanes read_part(Assembler *assembler, IsaLanes whole)
{
    Lexer *lexer = &assembler->lexer;
    int64_t first = assembler_count(assembler, whole.count - 1, "the register"), last = first;
    Token token = lexer->token;
    if (lexer_accept(lexer, ":"))
        last = assembler_count(assembler, whole.count - 1, "the last register");
    if (last < first)
        lexer_fail_at(lexer, token, "the range ends before it starts");
    lexer_expect(lexer, "]");
    return (IsaLanes){(uint8_t)(whole.first + first), (uint8_t)(last - first + 1)};
}

/* A term, or part of a range: v[4:7] of all the registers, or NAME[2] of some. */
Symbol assembler_lanes_term(Assembler *assembler)
{
    Lexer *lexer = &assembler->lexer;
    Symbol term = {lexer->token, SYMBOL_LANES, .lanes = {0, ISA_LANE_REGISTER_COUNT}};
    Lexer ahead = *lexer;
    if (assembler->isa->has_lanes && lexer_accept(&ahead, "v") && token_is(ahead.token, "["))
        *lexer = ahead;
    else
        term = assembler_term(assembler);
    if (term.kind == SYMBOL_LANES && !term.lanes.is_predicate && lexer_accept(lexer, "["))
        term.lanes = read_part(assembler, term.lanes);
    return term;
}

static IsaLanes read_registers(Assembler *assembler, const char *what)
{
    Token token = assembler->lexer.token;
    Symbol term = assembler_lanes_term(assembler);
    if (term.kind != SYMBOL_LANES)
        lexer_fail_at(&assembler->lexer, token, "expected %s", what);
    return term.lanes;
}

IsaLanes assembler_condition(Assembler *assembler)
{
    bool is_negated = lexer_accept(&assembler->lexer, "!");
    IsaLanes lanes = read_registers(assembler, "a predicate such as p0");
    lanes.is_negated = is_negated;
    return lanes;
}

static bool is_literal(const Assembler *assembler, Token token, DType dtype)
{
    return token.kind != TOKEN_WORD ||
           (!assembler_is_defined(assembler, token) &&
            scalar_parse(dtype, token.start, token.length, &(Scalar){0}));
}

static int64_t read_literal(Lexer *lexer, DType dtype)
{
    Token token = lexer->token;
    bool is_mask = dtype_is_integer(dtype) && token.length > 2 && !memcmp(token.start, "0x", 2);
    return is_mask ? lexer_integer(lexer) : (int64_t)lexer_scalar(lexer, dtype).bits;
}

void assembler_lanes(Assembler *assembler, IsaOperand *operand)
{
    Lexer *lexer = &assembler->lexer;
    if (token_is(lexer->token, "!")) {
        operand->lanes = assembler_condition(assembler);
    } else if (is_literal(assembler, lexer->token, operand->dtype)) {
        operand->value.number = read_literal(lexer, operand->dtype);
    } else {
        Symbol term = assembler_lanes_term(assembler);
        if (term.kind == SYMBOL_LANES)
            operand->lanes = term.lanes;
        else if (term.kind == SYMBOL_REGISTER)
            operand->value = (IsaValue){term.number, true};
        else
            operand->value.number = (int64_t)scalar_from_int(operand->dtype, term.number).bits;
    }
}

/* A minus sign before a number is left for the number to read, so that the lowest can be written.
 */
static void read_address_part(Assembler *assembler, IsaOperand *address)
{
    Lexer *lexer = &assembler->lexer, ahead = *lexer;
    bool is_subtracted = lexer_accept(&ahead, "-") && ahead.token.kind == TOKEN_WORD;
    if (is_subtracted)
        *lexer = ahead;
    Token token = lexer->token;
    Symbol term = assembler_lanes_term(assembler);
    int64_t *sum = &address->value.number;
    if (term.kind == SYMBOL_NUMBER) {
        if (is_subtracted ? __builtin_sub_overflow(*sum, term.number, sum)
                          : __builtin_add_overflow(*sum, term.number, sum))
            lexer_fail_at(lexer, token, "the numbers of the address overflow 64 bits");
    } else if (is_subtracted) {
        lexer_fail_at(lexer, token, "only a number can be subtracted in an address");
    } else if (term.kind == SYMBOL_LANES ? address->lanes.count : address->count) {
        lexer_fail_at(lexer, token, "an address has at most one %s",
                      term.kind == SYMBOL_LANES ? "lane register or pair" : "uniform register");
    } else if (term.kind == SYMBOL_LANES) {
        address->lanes = term.lanes;
    } else {
        assembler_keep_items(assembler, address, &(IsaValue){term.number, true}, 1);
    }
}

/* global[r7 + v2 + 64] */
void assembler_address(Assembler *assembler, IsaOperand *address)
{
    Lexer *lexer = &assembler->lexer;
    address->space =
        assembler_space(assembler, lexer_word(lexer, "an address such as global[r7 + v2 + 64]"));
    lexer_expect(lexer, "[");
    do
        read_address_part(assembler, address);
    while (lexer_accept(lexer, "+") || token_is(lexer->token, "-"));
    lexer_expect(lexer, "]");
}

/* 32x16 */
static void read_sides(Assembler *assembler, IsaValue *sides)
{
    const char *word = assembler_word(assembler, assembler->lexer.token);
    for (int i = 0; i < 2; i++) {
        size_t digits = strspn(word, "0123456789");
        if (!digits || word[digits] != (i ? '\0' : 'x')) {
            lexer_expected(&assembler->lexer, "rows and columns, such as 32x16");
            return;
        }
        sides[i].number = strtoll(word, NULL, 10);
        word += digits + 1;
    }
    lexer_next(&assembler->lexer);
}

/* frag.f32(v[8:39], 32x32, v2, v3) */
void assembler_fragment(Assembler *assembler, IsaOperand *fragment)
{
    Lexer *lexer = &assembler->lexer;
    Token word = lexer->token;
    size_t prefix = strlen("frag.");
    if (word.length > prefix && !memcmp(word.start, "frag.", prefix))
        fragment->dtype = dtype_from_name(word.start + prefix, word.length - prefix);
    if (fragment->dtype == DTYPE_NONE)
        lexer_expected(lexer, "a fragment such as frag.f32(v[8:39], 32x32, v2, v3)");
    lexer_next(lexer);
    lexer_expect(lexer, "(");
    fragment->lanes = read_registers(assembler, "lane registers such as v[8:39]");
    lexer_expect(lexer, ",");
    IsaValue items[FRAGMENT_ITEMS] = {0};
    read_sides(assembler, &items[FRAGMENT_ROWS]);
    for (int i = FRAGMENT_ROW_AT; i <= FRAGMENT_COLUMN_AT; i++) {
        lexer_expect(lexer, ",");
        Token token = lexer->token;
        IsaLanes at = read_registers(assembler, "one lane register");
        if (at.count != 1 || at.is_predicate)
            lexer_fail_at(lexer, token, "expected one lane register");
        items[i].number = at.first;
    }
    lexer_expect(lexer, ")");
    assembler_keep_items(assembler, fragment, items, FRAGMENT_ITEMS);
}
