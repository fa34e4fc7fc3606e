/* What the assembler's files share. Each function reads from the lexer and reports through
 * it, so after a failure the text seems to end. */
#ifndef KILN_TARGETS_ASSEMBLER_H
#define KILN_TARGETS_ASSEMBLER_H

#include "support/lexer.h"
#include "support/table.h"
#include "targets/program.h"

typedef enum {
    SYMBOL_NUMBER,
    SYMBOL_REGISTER,
    SYMBOL_SEMAPHORE,
    SYMBOL_LANES,
    SYMBOL_LABEL
} SymbolKind;

typedef struct {
    Token name; /* where it was defined */
    SymbolKind kind;
    int64_t number;
    IsaLanes lanes;
} Symbol;

/* A label in an operand, which may be defined further on. */
typedef struct {
    Token label;
    IsaOperand *operand;
} LabelUse;

typedef struct {
    Token directive;
    Token label; /* of its start; TOKEN_END if it starts where it is declared */
} EntrySource;

typedef struct {
    Lexer lexer;
    Error *error;
    Program *program;
    Arena arena; /* for what the program does not keep */
    const IsaTable *isa;
    Table symbol_indices;
    ARRAY(Symbol) symbols;
    ARRAY(LabelUse) label_uses;
    ARRAY(Token) mnemonics; /* one for each instruction */
    ARRAY(EntrySource) entries;
    Token dram_directive; /* TOKEN_END if there is none */
    bool in_kernel;
    int64_t absent_bytes; /* of constants */
} Assembler;

/* Makes a failure from outside the lexer one at `token`. Returns false. */
bool assembler_locate(Assembler *assembler, Token token);
/* A token's text, for messages and look-ups. */
const char *assembler_word(Assembler *assembler, Token token);
/* Fails with the nearest of the names that have been offered, if there were any. */
bool assembler_unknown(Assembler *assembler, Token token, const char *what, const Nearest *nearest);

void assembler_define(Assembler *assembler, Symbol symbol);
bool assembler_is_defined(const Assembler *assembler, Token name);
/* Reads a number, a register, a semaphore, a lane register, a predicate, or a name for one. */
Symbol assembler_term(Assembler *assembler);
/* Reads a number, or a name for one, from zero to `high`. */
int64_t assembler_count(Assembler *assembler, int64_t high, const char *what);
/* The instruction that a label marks. Call it once all the text has been read. */
int assembler_label(Assembler *assembler, Token label);
Space assembler_space(Assembler *assembler, Token name);
/* Gives an operand a copy of the items, which the program keeps. */
void assembler_keep_items(Assembler *assembler, IsaOperand *operand, const IsaValue *items,
                          int count);
/* Reads the operands that follow a mnemonic, and appends the instruction. */
void assembler_instruction(Assembler *assembler, IsaLanes guard, Token mnemonic);

/* Reads a term, or a range of lane registers. */
Symbol assembler_lanes_term(Assembler *assembler);
/* Reads a predicate, which may be negated. */
IsaLanes assembler_condition(Assembler *assembler);
/* Each reads an operand of its kind. An OPERAND_LANES has its type already. */
void assembler_lanes(Assembler *assembler, IsaOperand *operand);
void assembler_address(Assembler *assembler, IsaOperand *address);
void assembler_fragment(Assembler *assembler, IsaOperand *fragment);

/* The directives that append to the constants, each called just past its name. */
void assembler_data(Assembler *assembler);
void assembler_hex(Assembler *assembler);
void assembler_zero(Assembler *assembler);
void assembler_align(Assembler *assembler);
void assembler_incbin(Assembler *assembler);
/* The same for those that only reports read. */
void assembler_model(Assembler *assembler);
void assembler_tiles(Assembler *assembler);

#endif
