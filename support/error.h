/* Errors as values.
 *
 * A function that can fail takes an `Error *` last and returns false or NULL. The first failure
 * sticks, so a caller may run several steps and check once. A message names the file, the node or
 * line, the cause and, where there is one, the fix. It starts in lower case, has no final full
 * stop, and may span lines. */
#ifndef KILN_SUPPORT_ERROR_H
#define KILN_SUPPORT_ERROR_H

#include <stdarg.h>

#include "support/base.h"

typedef enum {
    ERROR_NONE = 0,
    ERROR_INPUT = 1,       /* a malformed model, description, program, tensor or option value */
    ERROR_UNSUPPORTED = 2, /* valid, but beyond Kiln or beyond the described machine */
    ERROR_FILE = 3,        /* the operating system refused a read or a write */
    ERROR_MEMORY = 4,
    ERROR_EXECUTION = 5, /* a running program faulted or failed a check */
    ERROR_INTERNAL = 6,  /* a bug in Kiln */
    ERROR_CANCELLED = 7,
} ErrorCode;

/* Starts zeroed. Whoever owns one calls error_clear. */
typedef struct {
    ErrorCode code;
    char *message;
} Error;

/* These four return false, for `return error_set(...)`. */
bool error_set(Error *error, ErrorCode code, const char *format, ...) PRINTF_LIKE(3);
bool error_set_va(Error *error, ErrorCode code, const char *format, va_list arguments);
bool error_no_memory(Error *error);
/* Puts "context: " in front of the message of a failed error. */
bool error_prefix(Error *error, const char *format, ...) PRINTF_LIKE(2);
/* The same with `what "NAME"` for the context, where the name may be any user's text. */
bool error_blame(Error *error, const char *what, const char *name);
/* As error_set, with the code and the message of one that has failed. */
bool error_copy(Error *error, const Error *failed);

static inline bool error_failed(const Error *error)
{
    return error->code != ERROR_NONE;
}

const char *error_message(const Error *error);
void error_clear(Error *error);

#endif
