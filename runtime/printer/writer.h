/* Lines of C, in nested scopes. */
#ifndef KILN_RUNTIME_PRINTER_WRITER_H
#define KILN_RUNTIME_PRINTER_WRITER_H

#include "support/text.h"

typedef struct {
    const char *name;
    int depth;
    size_t start, end; /* of its line */
} Declaration;

/* Starts zeroed. Running out of memory shows only in `text.failed`. */
typedef struct {
    Text text;
    Arena arena;
    int depth;
    ARRAY(Declaration) declarations; /* of the open scopes */
} Writer;

void writer_free(Writer *w);

/* A string that lasts as long as the writer. */
const char *writer_say(Writer *w, const char *format, ...) PRINTF_LIKE(2);
/* An expression, in brackets unless it can be any operator's operand as it is. */
const char *writer_group(Writer *w, const char *expression);
/* A user's text as a string literal of plain ASCII, which is safe in a comment too. */
const char *writer_quote(Writer *w, const char *string);

void writer_line(Writer *w, const char *format, ...) PRINTF_LIKE(2);
/* Prints `head {`. Returns the depth to close back to. */
int writer_open(Writer *w, const char *format, ...) PRINTF_LIKE(2);
int writer_open_block(Writer *w);
void writer_else(Writer *w);
void writer_close(Writer *w, int depth);

/* Prints a line that declares `name`. It is taken back if its scope ends without a use. */
void writer_declare(Writer *w, const char *name, const char *line);
/* The end of a scope that has no braces of its own. */
void writer_drop_unused(Writer *w);

/* A condition is an expression, or NULL for one that always holds. */
const char *writer_both(Writer *w, const char *first, const char *second);
/* Opens nothing for NULL. */
int writer_open_if(Writer *w, const char *condition);

#endif
