#include "support/wire.h"

#include <string.h>

enum { TYPE_BITS = 3, MAX_FIELD_NUMBER = (1 << 29) - 1 };

static bool damaged(WireReader *reader, const char *damage)
{
    reader->damage = damage;
    return false;
}

WireReader wire_reader(WireBytes message)
{
    return (WireReader){message.data, message.size ? message.data + message.size : message.data};
}

static bool skip(WireReader *reader, uint64_t size)
{
    if (size > (uint64_t)(reader->end - reader->next))
        return damaged(reader, "the bytes run out within the field");
    reader->next += size;
    return true;
}

static bool read_varint(WireReader *reader, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        if (!skip(reader, 1))
            return false;
        *value |= (uint64_t)(reader->next[-1] & 0x7f) << shift;
        if (reader->next[-1] < 0x80)
            return true;
    }
    return damaged(reader, "a number is longer than ten bytes");
}

static bool read_number(WireReader *reader, WireType type, uint64_t *value)
{
    if (type == WIRE_VARINT)
        return read_varint(reader, value);
    size_t size = type == WIRE_FIXED32 ? 4 : 8;
    if (!skip(reader, size))
        return false;
    *value = 0;
    memcpy(value, reader->next - size, size);
    return true;
}

bool wire_next_number(WireReader *reader, WireType type, uint64_t *value)
{
    return !reader->damage && reader->next != reader->end && read_number(reader, type, value);
}

static bool read_field(WireReader *reader, WireField *field)
{
    uint64_t tag, size = 0;
    if (!read_varint(reader, &tag))
        return false;
    uint64_t number = tag >> TYPE_BITS, type = tag & ((1 << TYPE_BITS) - 1);
    if (number == 0 || number > MAX_FIELD_NUMBER || (type > WIRE_BYTES && type != WIRE_FIXED32))
        return damaged(reader, "a field has an invalid tag");
    *field = (WireField){.number = (uint32_t)number, .type = (WireType)type};
    if (type == WIRE_BYTES && !read_varint(reader, &size))
        return false;
    const uint8_t *start = reader->next;
    if (type == WIRE_BYTES ? !skip(reader, size) : !read_number(reader, field->type, &field->value))
        return false;
    field->bytes = (WireBytes){start, (size_t)(reader->next - start)};
    return true;
}

bool wire_next(WireReader *reader, WireField *field)
{
    const uint8_t *start = reader->next;
    field->number = 0;
    if (!reader->damage && start != reader->end && read_field(reader, field))
        return true;
    reader->next = start;
    return false;
}

WireReader wire_list_reader(const WireField *field, WireType type)
{
    WireReader reader = wire_reader(field->bytes);
    if (field->type != type && field->type != WIRE_BYTES)
        damaged(&reader, "a field has the wrong type");
    return reader;
}

void wire_put_varint(Text *out, uint64_t value)
{
    uint8_t bytes[10];
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (uint8_t)(value | 0x80);
    bytes[size++] = (uint8_t)value;
    text_append(out, bytes, size);
}

void wire_put_tag(Text *out, uint32_t number, WireType type)
{
    wire_put_varint(out, (uint64_t)number << TYPE_BITS | type);
}

void wire_put_number(Text *out, uint32_t number, uint64_t value)
{
    wire_put_tag(out, number, WIRE_VARINT);
    wire_put_varint(out, value);
}

void wire_put_bytes(Text *out, uint32_t number, const void *bytes, size_t size)
{
    wire_put_tag(out, number, WIRE_BYTES);
    wire_put_varint(out, size);
    text_append(out, bytes, size);
}
