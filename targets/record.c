/* Fields go a byte at a time, so neither the host's byte order nor alignment matters. */
#include "targets/record.h"

#include <inttypes.h>
#include <string.h>

void record_put_u32(Text *out, uint32_t value)
{
    uint8_t bytes[4];
    for (int i = 0; i < 4; i++)
        bytes[i] = (uint8_t)(value >> 8 * i);
    text_append(out, bytes, sizeof bytes);
}

void record_put_u64(Text *out, uint64_t value)
{
    record_put_u32(out, (uint32_t)value);
    record_put_u32(out, (uint32_t)(value >> 32));
}

void record_put_string(Text *out, const char *string)
{
    record_put_u32(out, (uint32_t)strlen(string));
    text_add(out, string);
}

bool record_more(const RecordReader *in)
{
    return in->left > 0 && !error_failed(in->error);
}

const uint8_t *record_bytes(RecordReader *in, size_t size)
{
    if (size > in->left)
        error_set(in->error, ERROR_INPUT, "it ends in the middle of a record");
    if (error_failed(in->error))
        return NULL;
    in->next += size;
    in->left -= size;
    return in->next - size;
}

uint32_t record_u32(RecordReader *in)
{
    const uint8_t *bytes = record_bytes(in, 4);
    uint32_t value = 0;
    for (int i = 0; bytes && i < 4; i++)
        value |= (uint32_t)bytes[i] << 8 * i;
    return value;
}

uint64_t record_u64(RecordReader *in)
{
    uint64_t low = record_u32(in);
    return low | (uint64_t)record_u32(in) << 32;
}

int record_int(RecordReader *in, int high, const char *what)
{
    uint32_t value = record_u32(in);
    if (value <= (uint32_t)high)
        return (int)value;
    return error_set(in->error, ERROR_INPUT, "%s is %" PRIu32 ", expected at most %d", what, value,
                     high);
}

const char *record_string(RecordReader *in, Arena *arena)
{
    size_t length = record_u32(in);
    const char *bytes = (const char *)record_bytes(in, length);
    if (!bytes)
        return "";
    if (memchr(bytes, '\0', length))
        error_set(in->error, ERROR_INPUT, "a string holds a NUL byte");
    const char *string = arena_substring(arena, bytes, length);
    if (!string)
        error_no_memory(in->error);
    return string ? string : "";
}
