/* Assembles instructions: a mnemonic chooses a row of the table, and the row's fields say how each
 * operand is read. Names for numbers, registers, semaphores and labels are kept here too. */
#include <inttypes.h>
#include <stdio.h>

#include "targets/assembler.h"

bool assembler_locate(Assembler *assembler, Token token)
{
    error_prefix(assembler->error, "%s:%d:%d", assembler->lexer.name, token.line, token.column);
    lexer_next(&assembler->lexer);
    return false;
}

const char *assembler_word(Assembler *assembler, Token token)
{
    const char *word = arena_substring(&assembler->arena, token.start, token.length);
    if (!word)
        lexer_no_memory(&assembler->lexer);
    return word ? word : "";
}

bool assembler_unknown(Assembler *assembler, Token token, const char *what, const Nearest *nearest)
{
    if (!nearest->best)
        return lexer_fail_at(&assembler->lexer, token, "unknown %s \"%.80s\"", what, nearest->word);
    return lexer_fail_at(&assembler->lexer, token, "unknown %s \"%.80s\"; did you mean \"%s\"?",
                         what, nearest->word, nearest->best);
}

/* The number in a word such as r7 or s3, or -1. */
static int64_t numbered(Token token, char letter)
{
    if (token.kind != TOKEN_WORD || token.start[0] != letter || token.length < 2)
        return -1;
    int64_t number = 0;
    for (size_t i = 1; i < token.length; i++) {
        if (token.start[i] < '0' || token.start[i] > '9')
            return -1;
        number = min_i64(10 * number + (token.start[i] - '0'), INT32_MAX);
    }
    return number;
}

static const Symbol *find_symbol(const Assembler *assembler, Token name)
{
    int64_t index = table_get(&assembler->symbol_indices, name.start, name.length);
    return index == TABLE_MISSING ? NULL : &assembler->symbols.items[index];
}

bool assembler_is_defined(const Assembler *assembler, Token name)
{
    return find_symbol(assembler, name);
}

/* Whether a word is one of the family's own, such as r7, s3, v4 or p0. */
static bool is_built_in(const Assembler *assembler, Token word, Symbol *symbol)
{
    const IsaTable *isa = assembler->isa;
    if (numbered(word, 'r') >= 0)
        *symbol = (Symbol){word, SYMBOL_REGISTER, numbered(word, 'r')};
    else if (isa->semaphore_count && numbered(word, 's') >= 0)
        *symbol = (Symbol){word, SYMBOL_SEMAPHORE, numbered(word, 's')};
    else if (isa->has_lanes && (numbered(word, 'v') >= 0 || numbered(word, 'p') >= 0))
        *symbol = (Symbol){word, SYMBOL_LANES, numbered(word, word.start[0])};
    else
        return false;
    return true;
}

static Symbol name_lanes(Assembler *assembler, Symbol symbol)
{
    bool is_predicate = symbol.name.start[0] == 'p';
    int count = is_predicate ? ISA_PREDICATE_COUNT : ISA_LANE_REGISTER_COUNT;
    if (symbol.number >= count)
        lexer_fail_at(&assembler->lexer, symbol.name,
                      "there is no %s %" PRId64 "; expected 0 to %d",
                      is_predicate ? "predicate" : "lane register", symbol.number, count - 1);
    symbol.lanes = (IsaLanes){(uint8_t)symbol.number, 1, is_predicate};
    return symbol;
}

void assembler_define(Assembler *assembler, Symbol symbol)
{
    Token name = symbol.name;
    const Symbol *earlier = find_symbol(assembler, name);
    if (earlier)
        lexer_fail_at(&assembler->lexer, name, "%s is already defined on line %d",
                      assembler_word(assembler, name), earlier->name.line);
    else if (is_built_in(assembler, name, &(Symbol){0}))
        lexer_fail_at(&assembler->lexer, name, "%s is the name of a register or a %s",
                      assembler_word(assembler, name),
                      assembler->isa->has_lanes ? "predicate" : "semaphore");
    else if (!table_put(&assembler->symbol_indices, &assembler->arena, name.start, name.length,
                        assembler->symbols.count) ||
             !ARRAY_PUSH(&assembler->arena, &assembler->symbols, symbol))
        lexer_no_memory(&assembler->lexer);
}

static Symbol look_up(Assembler *assembler, Token name, bool is_label)
{
    const Symbol *symbol = find_symbol(assembler, name);
    if (symbol && (symbol->kind == SYMBOL_LABEL) == is_label)
        return *symbol;
    Nearest nearest = {.word = assembler_word(assembler, name)};
    for (int i = 0; i < assembler->symbols.count; i++)
        if ((assembler->symbols.items[i].kind == SYMBOL_LABEL) == is_label)
            nearest_offer(&nearest, assembler_word(assembler, assembler->symbols.items[i].name));
    assembler_unknown(assembler, name, is_label ? "label" : "name", &nearest);
    return (Symbol){0};
}

int assembler_label(Assembler *assembler, Token label)
{
    return (int)look_up(assembler, label, true).number;
}

Symbol assembler_term(Assembler *assembler)
{
    Token token = assembler->lexer.token;
    if (token.kind != TOKEN_WORD)
        return (Symbol){token, SYMBOL_NUMBER, lexer_integer(&assembler->lexer)};
    lexer_next(&assembler->lexer);
    Symbol symbol;
    if (!is_built_in(assembler, token, &symbol))
        return look_up(assembler, token, false);
    return symbol.kind == SYMBOL_LANES ? name_lanes(assembler, symbol) : symbol;
}

static int64_t read_term_of(Assembler *assembler, SymbolKind kind, const char *what)
{
    Token token = assembler->lexer.token;
    Symbol term = assembler_term(assembler);
    if (term.kind != kind)
        return lexer_fail_at(&assembler->lexer, token, "expected %s", what);
    return term.number;
}

int64_t assembler_count(Assembler *assembler, int64_t high, const char *what)
{
    Token token = assembler->lexer.token;
    int64_t number = read_term_of(assembler, SYMBOL_NUMBER, "a number");
    if (number >= 0 && number <= high)
        return number;
    return lexer_fail_at(&assembler->lexer, token, "%s is %" PRId64 ", expected 0 to %" PRId64,
                         what, number, high);
}

static IsaValue read_value(Assembler *assembler)
{
    Token token = assembler->lexer.token;
    Symbol term = assembler_term(assembler);
    if (term.kind != SYMBOL_NUMBER && term.kind != SYMBOL_REGISTER)
        lexer_fail_at(&assembler->lexer, token, "expected a number or a register");
    return (IsaValue){term.number, term.kind == SYMBOL_REGISTER};
}

void assembler_keep_items(Assembler *assembler, IsaOperand *operand, const IsaValue *items,
                          int count)
{
    operand->count = count;
    operand->items = arena_copy(&assembler->program->arena, items, (size_t)count, sizeof *items);
    if (!operand->items)
        lexer_no_memory(&assembler->lexer);
}

/* Reads values up to and including a closing bracket. */
static void read_items(Assembler *assembler, IsaOperand *operand)
{
    Lexer *lexer = &assembler->lexer;
    IsaValue items[MAX_RANK];
    while (lexer_more(lexer, "]", operand->count)) {
        if (operand->count == MAX_RANK)
            lexer_fail_at(lexer, lexer->token, "there may be at most %d dimensions", MAX_RANK);
        else
            items[operand->count++] = read_value(assembler);
    }
    assembler_keep_items(assembler, operand, items, operand->count);
}

/* f32(0.5), or i64(r7) for the bits in a register. */
static void read_immediate(Assembler *assembler, IsaOperand *operand)
{
    Lexer *lexer = &assembler->lexer;
    operand->dtype = lexer_dtype(lexer);
    lexer_expect(lexer, "(");
    if (numbered(lexer->token, 'r') >= 0 || find_symbol(assembler, lexer->token)) {
        operand->value = read_value(assembler);
        if (!operand->value.is_register)
            operand->value.number =
                (int64_t)scalar_from_int(operand->dtype, operand->value.number).bits;
    } else {
        operand->value.number = (int64_t)lexer_scalar(lexer, operand->dtype).bits;
    }
    lexer_expect(lexer, ")");
}

Space assembler_space(Assembler *assembler, Token name)
{
    Nearest nearest = {.word = assembler_word(assembler, name)};
    for (Space space = SPACE_IMMEDIATE + 1; space < SPACE_COUNT; space++) {
        const char *known = assembler->isa->space_names[space];
        if (known && token_is(name, known))
            return space;
        if (known)
            nearest_offer(&nearest, known);
    }
    assembler_unknown(assembler, name, "space", &nearest);
    return SPACE_IMMEDIATE;
}

/* spad.f32[r7: 64, 1], or an immediate. */
static void read_tensor(Assembler *assembler, IsaOperand *operand)
{
    Lexer *lexer = &assembler->lexer;
    Token word = lexer->token, space = word;
    if (dtype_from_name(word.start, word.length) != DTYPE_NONE) {
        read_immediate(assembler, operand);
        return;
    }
    const char *dot = word.kind == TOKEN_WORD ? memchr(word.start, '.', word.length) : NULL;
    if (!dot) {
        char example[64];
        snprintf(example, sizeof example, "a tensor such as %s.f32[0: 8, 1] or f32(0.5)",
                 isa_space_name(assembler->isa, SPACE_SCRATCHPAD));
        lexer_expected(lexer, example);
        return;
    }
    space.length = (size_t)(dot - word.start);
    operand->space = assembler_space(assembler, space);
    operand->dtype = dtype_from_name(dot + 1, word.length - space.length - 1);
    if (operand->dtype == DTYPE_NONE)
        lexer_expected(lexer, "an element type such as f32 after the dot");
    lexer_next(lexer);
    lexer_expect(lexer, "[");
    operand->value = read_value(assembler);
    if (!token_is(lexer->token, "]"))
        lexer_expect(lexer, ":");
    read_items(assembler, operand);
}

static int read_unit(Assembler *assembler)
{
    Token name = lexer_word(&assembler->lexer, "the name of a unit");
    Nearest nearest = {.word = assembler_word(assembler, name)};
    for (int unit = 1; unit < assembler->isa->unit_count; unit++) {
        if (token_is(name, assembler->isa->unit_names[unit]))
            return unit;
        nearest_offer(&nearest, assembler->isa->unit_names[unit]);
    }
    return assembler_unknown(assembler, name, "queue", &nearest);
}

static void read_operand(Assembler *assembler, OperandKind kind, IsaOperand *operand)
{
    Lexer *lexer = &assembler->lexer;
    switch (kind) {
    case OPERAND_REGISTER:
        operand->value =
            (IsaValue){read_term_of(assembler, SYMBOL_REGISTER, "a register such as r2"), true};
        break;
    case OPERAND_VALUE: operand->value = read_value(assembler); break;
    case OPERAND_LIST:
        lexer_expect(lexer, "[");
        read_items(assembler, operand);
        break;
    case OPERAND_TENSOR: read_tensor(assembler, operand); break;
    case OPERAND_LABEL:
        if (!ARRAY_PUSH(&assembler->arena, &assembler->label_uses,
                        (LabelUse){lexer_word(lexer, "a label"), operand}))
            lexer_no_memory(lexer);
        break;
    case OPERAND_UNIT: operand->value.number = read_unit(assembler); break;
    case OPERAND_SEMAPHORE:
        operand->value.number = read_term_of(assembler, SYMBOL_SEMAPHORE, "a semaphore such as s0");
        break;
    case OPERAND_LANES: assembler_lanes(assembler, operand); break;
    case OPERAND_ADDRESS: assembler_address(assembler, operand); break;
    case OPERAND_FRAGMENT: assembler_fragment(assembler, operand); break;
    }
}

/* Takes up to two types off the end of a mnemonic, and returns how many. */
static int cut_types(Token *mnemonic, DType types[2])
{
    int count = 0;
    for (const char *dot; count < 2 && (dot = memrchr(mnemonic->start, '.', mnemonic->length));
         count++) {
        size_t length = (size_t)(dot - mnemonic->start);
        DType dtype = dtype_from_name(dot + 1, mnemonic->length - length - 1);
        if (dtype == DTYPE_NONE)
            break;
        types[0] = dtype;
        types[1] = count ? types[1] : dtype;
        mnemonic->length = length;
    }
    return count;
}

static const IsaOpcode *find_opcode(Assembler *assembler, Token mnemonic)
{
    const IsaOpcode *opcode = NULL;
    while ((opcode = isa_next(assembler->isa, opcode)))
        if (token_is(mnemonic, opcode->name))
            return opcode;
    Nearest nearest = {.word = assembler_word(assembler, mnemonic)};
    const char *stem = NULL; /* a name that is followed by what can only be meant as a suffix */
    while ((opcode = isa_next(assembler->isa, opcode))) {
        size_t length = strlen(opcode->name);
        if (strncmp(nearest.word, opcode->name, length) == 0 && nearest.word[length] == '.')
            stem = opcode->name;
        nearest_offer(&nearest, opcode->name);
    }
    if (stem && nearest.distance > 1)
        lexer_fail_at(&assembler->lexer, mnemonic,
                      "unknown instruction \"%.80s\"; only a type such as .i32, .u8 or .f32 can "
                      "follow \"%s\"",
                      nearest.word, stem);
    else
        assembler_unknown(assembler, mnemonic, "instruction", &nearest);
    return NULL;
}

/* Sets an instruction's opcode and types. */
static bool read_mnemonic(Assembler *assembler, Token mnemonic, IsaInstruction *instruction)
{
    static const struct {
        int least, most;
        const char *rule;
    } suffixes[] = {
        [SUFFIX_NONE] = {0, 0, "no type"},
        [SUFFIX_ONE] = {1, 1, "one type, such as .i32"},
        [SUFFIX_ONE_OR_TWO] = {1, 2, "one type or two, such as .f32 or .i8.u8"},
        [SUFFIX_TWO] = {2, 2, "two types, the result's first, such as .f32.i32"},
    };
    int count = cut_types(&mnemonic, instruction->types);
    const IsaOpcode *opcode = instruction->opcode = find_opcode(assembler, mnemonic);
    if (!opcode)
        return false;
    return (count >= suffixes[opcode->suffix].least && count <= suffixes[opcode->suffix].most) ||
           lexer_fail_at(&assembler->lexer, mnemonic, "%s takes %s", opcode->name,
                         suffixes[opcode->suffix].rule);
}

static void wrong_operand_count(Assembler *assembler, Token mnemonic, const IsaOpcode *opcode)
{
    Text names = {0};
    for (int i = 0; i < isa_field_count(opcode); i++)
        text_format(&names, "%s%s", i ? ", " : ": ", opcode->fields[i].name);
    lexer_fail_at(&assembler->lexer, mnemonic, "%s takes %d operands, between commas%s",
                  opcode->name, isa_field_count(opcode), text_string(&names));
    text_free(&names);
}

void assembler_instruction(Assembler *assembler, IsaLanes guard, Token mnemonic)
{
    Program *program = assembler->program;
    IsaInstruction instruction = {.guard = guard};
    if (!read_mnemonic(assembler, mnemonic, &instruction))
        return;
    const IsaOpcode *opcode = instruction.opcode;
    int count = instruction.operand_count = isa_field_count(opcode);
    bool takes_extras = isa_takes_extras(opcode), has_more = false;
    IsaOperand *operands =
        ARENA_NEW(&program->arena, IsaOperand, count + takes_extras * FACTORS_MAX_EXTRAS);
    instruction.operands = operands;
    if (!operands || !ARRAY_PUSH(&assembler->arena, &assembler->mnemonics, mnemonic) ||
        !ARRAY_PUSH(&program->arena, &program->code, instruction)) {
        lexer_no_memory(&assembler->lexer);
        return;
    }
    for (int i = 0; i < count; i++) {
        if (opcode->fields[i].kind == OPERAND_LANES)
            operands[i].dtype = isa_lanes_type(&instruction, i);
        read_operand(assembler, opcode->fields[i].kind, &operands[i]);
        has_more = lexer_accept(&assembler->lexer, ",");
        if (i + 1 < count ? !has_more : has_more && !takes_extras)
            wrong_operand_count(assembler, mnemonic, opcode);
    }
    IsaInstruction *added = &program->code.items[program->code.count - 1];
    for (; has_more && takes_extras; has_more = lexer_accept(&assembler->lexer, ",")) {
        unsigned extra = lexer_extra(&assembler->lexer, added->extras);
        if (!extra)
            break;
        added->extras |= (uint8_t)extra;
        read_tensor(assembler, &operands[added->operand_count++]);
    }
}
