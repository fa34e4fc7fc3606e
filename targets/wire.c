/* Fields go a byte at a time, so neither the host's byte order nor alignment matters. */
#include "targets/wire.h"

#include <inttypes.h>
#include <string.h>

void wire_put_u32(Text *out, uint32_t value)
{
    uint8_t bytes[4];
    for (int i = 0; i < 4; i++)
        bytes[i] = (uint8_t)(value >> 8 * i);
    text_append(out, bytes, sizeof bytes);
}

void wire_put_u64(Text *out, uint64_t value)
{
    wire_put_u32(out, (uint32_t)value);
    wire_put_u32(out, (uint32_t)(value >> 32));
}

void wire_put_string(Text *out, const char *string)
{
    wire_put_u32(out, (uint32_t)strlen(string));
    text_add(out, string);
}

bool wire_more(const WireReader *in)
{
    return in->left > 0 && !error_failed(in->error);
}

const uint8_t *wire_bytes(WireReader *in, size_t size)
{
    if (size > in->left)
        error_set(in->error, ERROR_INPUT, "it ends in the middle of a record");
    if (error_failed(in->error))
        return NULL;
    in->next += size;
    in->left -= size;
    return in->next - size;
}

uint32_t wire_u32(WireReader *in)
{
    const uint8_t *bytes = wire_bytes(in, 4);
    uint32_t value = 0;
    for (int i = 0; bytes && i < 4; i++)
        value |= (uint32_t)bytes[i] << 8 * i;
    return value;
}

uint64_t wire_u64(WireReader *in)
{
    uint64_t low = wire_u32(in);
    return low | (uint64_t)wire_u32(in) << 32;
}

int wire_int(WireReader *in, int high, const char *what)
{
    uint32_t value = wire_u32(in);
    if (value <= (uint32_t)high)
        return (int)value;
    return error_set(in->error, ERROR_INPUT, "%s is %" PRIu32 ", expected at most %d", what, value,
                     high);
}

const char *wire_string(WireReader *in, Arena *arena)
{
    size_t length = wire_u32(in);
    const char *bytes = (const char *)wire_bytes(in, length);
    if (!bytes)
        return "";
    if (memchr(bytes, '\0', length))
        error_set(in->error, ERROR_INPUT, "a string holds a NUL byte");
    const char *string = arena_substring(arena, bytes, length);
    if (!string)
        error_no_memory(in->error);
    return string ? string : "";
}
