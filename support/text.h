/* A growing string, and the rules for showing users' names inside our own text. */
#ifndef KILN_SUPPORT_TEXT_H
#define KILN_SUPPORT_TEXT_H

#include <stdarg.h>

#include "support/arena.h"

/* Starts zeroed. After a failed allocation `failed` is set and further appends do nothing. */
typedef struct {
    char *data;
    size_t length, capacity;
    bool failed;
} Text;

void text_append(Text *text, const void *bytes, size_t length);
void text_add(Text *text, const char *string);
void text_format(Text *text, const char *format, ...) PRINTF_LIKE(2);
void text_format_va(Text *text, const char *format, va_list arguments);

/* Appends `string` with control characters, invalid UTF-8 and backslashes escaped (\xNN, \\), so
 * that it stays one line of plain text on a terminal. */
void text_escape(Text *text, const char *string);
/* The same between double quotes, with those escaped too. The lexer reads it back. */
void text_quote(Text *text, const char *string);
/* Appends `string` as one word of a shell command, quoted only if it needs that. */
void text_shell_word(Text *text, const char *string);
/* Appends spaces until the last line is `column` bytes long. */
void text_pad_to(Text *text, size_t column);
/* Appends a size for people, such as "48 KiB" or "97.4 MiB". */
void text_bytes(Text *text, int64_t bytes);

/* Never NULL; valid until the next append. */
const char *text_string(const Text *text);
/* Hands the string to the caller to free, and empties `text`. NULL if an append failed. */
char *text_take(Text *text);
/* The same, for a copy in `arena`. */
const char *text_keep(Text *text, Arena *arena);
void text_free(Text *text);

/* Finds the closest of a stream of names, for "did you mean". Start from {.word = WORD}. */
typedef struct {
    const char *word;
    const char *best; /* NULL until a name has been offered */
    int distance;
} Nearest;

void nearest_offer(Nearest *nearest, const char *name);
/* Appends `; did you mean "BEST"?`, if any name has been offered. */
void nearest_suggest(Text *text, const Nearest *nearest);

#endif
