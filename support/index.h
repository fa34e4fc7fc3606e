/* What the interpreter and the engines say of an index that is out of range. */
#ifndef KILN_SUPPORT_INDEX_H
#define KILN_SUPPORT_INDEX_H

#include <inttypes.h>
#include <stdio.h>

/* Stands for a negative index that must not count from the end. No size brings it into range. */
#define INDEX_NEGATIVE INT64_MIN

typedef struct {
    char text[96];
} IndexMessage;

static inline IndexMessage index_message(int64_t index, int64_t size)
{
    IndexMessage message = {"a negative index or length is out of range"};
    if (index != INDEX_NEGATIVE)
        snprintf(message.text, sizeof message.text,
                 "index %" PRId64 " is out of range for a size of %" PRId64, index, size);
    return message;
}

#endif
