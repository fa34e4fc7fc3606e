/* A watch marks a computation whose result is that of a model's node, for a run that traps NaNs and
 * infinities. It changes nothing on the machine. Tile IR and assembly spell it alike. */
#ifndef KILN_SUPPORT_WATCH_H
#define KILN_SUPPORT_WATCH_H

#include <math.h>

#include "support/lexer.h"

/* The infinities that are no fault in some value, such as that of a mask. */
enum { ALLOWS_MINUS_INFINITY = 1, ALLOWS_PLUS_INFINITY = 2, ALLOWS_BOTH_INFINITIES = 3 };

typedef struct {
    int node_count; /* at least 1; more if a pass has merged them */
    const char *const *nodes;
    unsigned allows;
} TrapWatch;

/* 0 for what is not infinite. */
static inline unsigned watch_infinity_of(double x)
{
    return !isinf(x) ? 0 : x < 0 ? ALLOWS_MINUS_INFINITY : ALLOWS_PLUS_INFINITY;
}

/* As ` "a", "b" allows -inf, inf`. */
void watch_print(Text *text, const TrapWatch *watch);
/* NULL on failure. */
const TrapWatch *watch_parse(Lexer *lexer, Arena *arena);
/* The last part alone, which is empty if nothing is allowed. */
void watch_print_allowed(Text *text, unsigned allows);
unsigned watch_parse_allowed(Lexer *lexer);

#endif
