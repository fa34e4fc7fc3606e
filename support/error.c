#include "support/error.h"

#include <stdlib.h>

#include "support/text.h"

bool error_set_va(Error *error, ErrorCode code, const char *format, va_list arguments)
{
    if (error_failed(error))
        return false;
    Text text = {0};
    text_format_va(&text, format, arguments);
    error->code = code;
    error->message = text_take(&text);
    return false;
}

bool error_set(Error *error, ErrorCode code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error_set_va(error, code, format, arguments);
    va_end(arguments);
    return false;
}

bool error_no_memory(Error *error)
{
    if (!error_failed(error))
        error->code = ERROR_MEMORY;
    return false;
}

bool error_prefix(Error *error, const char *format, ...)
{
    if (!error->message)
        return false;
    Text text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_format_va(&text, format, arguments);
    va_end(arguments);
    text_format(&text, ": %s", error->message);
    char *message = text_take(&text);
    if (message) {
        free(error->message);
        error->message = message;
    }
    return false;
}

bool error_copy(Error *error, const Error *failed)
{
    return error_set(error, failed->code, "%s", error_message(failed));
}

bool error_blame(Error *error, const char *what, const char *name)
{
    Text quoted = {0};
    text_quote(&quoted, name);
    error_prefix(error, "%s %s", what, text_string(&quoted));
    text_free(&quoted);
    return false;
}

const char *error_message(const Error *error)
{
    if (error->message)
        return error->message;
    return error_failed(error) ? "out of memory" : "";
}

void error_clear(Error *error)
{
    free(error->message);
    *error = (Error){0};
}
