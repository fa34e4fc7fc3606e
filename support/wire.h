/* The wire format of protocol buffers, without a schema: a reader of untrusted bytes, and the few
 * writes that tensor files need. See https://protobuf.dev/programming-guides/encoding/. */
#ifndef KILN_SUPPORT_WIRE_H
#define KILN_SUPPORT_WIRE_H

#include "support/text.h"

typedef enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 } WireType;

typedef struct {
    const uint8_t *data;
    size_t size;
} WireBytes;

typedef struct {
    uint32_t number;
    WireType type;
    uint64_t value;  /* unless the type is WIRE_BYTES */
    WireBytes bytes; /* of the value, without its tag and length; the reader does not touch them */
} WireField;

typedef struct {
    const uint8_t *next, *end;
    const char *damage; /* NULL, or what is wrong with the bytes at `next` */
} WireReader;

WireReader wire_reader(WireBytes message);

/* Both return false at the end of the message, and at damage. A damaged field has only its number
 * and type, or the number 0 if even those are unreadable. */
bool wire_next(WireReader *reader, WireField *field);
/* Reads a number that has no tag, as the items of a packed list are. */
bool wire_next_number(WireReader *reader, WireType type, uint64_t *value);

/* A reader of the numbers that one field of a list of `type` holds, whether packed or not. */
WireReader wire_list_reader(const WireField *field, WireType type);

void wire_put_varint(Text *out, uint64_t value);
void wire_put_tag(Text *out, uint32_t number, WireType type);
void wire_put_number(Text *out, uint32_t number, uint64_t value);
void wire_put_bytes(Text *out, uint32_t number, const void *bytes, size_t size);

#endif
