/* The tokens of IR text and assembly.
 *
 * White space, a byte-order mark and comments (`//` to the end of the line) are skipped. The first
 * failure is reported as FILE:LINE:COLUMN with what was expected and found; from then on the
 * current token is TOKEN_END, so a parser's loops end by themselves and it may check once. */
#ifndef KILN_SUPPORT_LEXER_H
#define KILN_SUPPORT_LEXER_H

#include "support/arena.h"
#include "support/error.h"
#include "support/shape.h"

typedef enum {
    TOKEN_END,
    TOKEN_WORD,   /* letters, digits, `_` and `.`, not starting with a digit */
    TOKEN_NUMBER, /* starts with a digit; a sign is a token of its own */
    TOKEN_STRING, /* as text_quote writes it */
    TOKEN_MARK,   /* any other single character */
} TokenKind;

typedef struct {
    TokenKind kind;
    const char *start;
    size_t length;
    int line, column;
} Token;

typedef struct {
    const char *name; /* of the file, for messages */
    const char *next, *end, *line_start;
    int line;
    Token token; /* the one to be read next */
    Error *error;
} Lexer;

/* The text need not end in a NUL. */
void lexer_start(Lexer *lexer, const char *name, const char *text, size_t size, Error *error);
/* Returns the current token and moves past it. */
Token lexer_next(Lexer *lexer);

bool token_is(Token token, const char *text);
/* Moves past the current token if it is that word or mark. */
bool lexer_accept(Lexer *lexer, const char *text);
bool lexer_expect(Lexer *lexer, const char *text);
/* For lists: `for (int i = 0; lexer_more(lexer, "]", i); i++)` reads commas and the closer. */
bool lexer_more(Lexer *lexer, const char *closer, int index);

/* Each reads one thing, or fails and returns zero or an empty string. */
Token lexer_word(Lexer *lexer, const char *what);
int64_t lexer_integer(Lexer *lexer); /* decimal or 0x, with an optional sign */
int64_t lexer_integer_in(Lexer *lexer, int64_t low, int64_t high, const char *what);
const char *lexer_string(Lexer *lexer, Arena *arena);
Scalar lexer_scalar(Lexer *lexer, DType dtype);
DType lexer_dtype(Lexer *lexer); /* f32 on failure, so that it is safe to use */
Shape lexer_shape(Lexer *lexer); /* [2,3] */
/* b.scale= and its like: the bit of an extra of a product, which must follow those in `earlier`. */
unsigned lexer_extra(Lexer *lexer, unsigned earlier);

/* These return false. */
bool lexer_fail_at(Lexer *lexer, Token token, const char *format, ...) PRINTF_LIKE(3);
bool lexer_expected(Lexer *lexer, const char *what);
bool lexer_no_memory(Lexer *lexer);

#endif
