/* Why a call failed. */
#ifndef KILN_KIT_MESSAGE_H
#define KILN_KIT_MESSAGE_H

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

typedef struct {
    char text[1024];
} Message;

/* Returns false. */
__attribute__((format(printf, 2, 3))) static inline bool message_set(Message *message,
                                                                     const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message->text, sizeof message->text, format, arguments);
    va_end(arguments);
    return false;
}

#endif
