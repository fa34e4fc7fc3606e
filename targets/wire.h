/* Little-endian fields, the stuff of program files. Writers append to a Text. A reader keeps its
 * first error and gives zeros from then on, so a caller may read several fields and check once. */
#ifndef KILN_TARGETS_WIRE_H
#define KILN_TARGETS_WIRE_H

#include "support/arena.h"
#include "support/error.h"
#include "support/text.h"

void wire_put_u32(Text *out, uint32_t value);
void wire_put_u64(Text *out, uint64_t value);
/* A 32-bit length, then the bytes. */
void wire_put_string(Text *out, const char *string);

typedef struct {
    const uint8_t *next;
    size_t left;
    Error *error;
} WireReader;

/* Whether there is more to read, and no error. */
bool wire_more(const WireReader *in);
/* The next bytes in place, or NULL. */
const uint8_t *wire_bytes(WireReader *in, size_t size);
uint32_t wire_u32(WireReader *in);
uint64_t wire_u64(WireReader *in);
/* A 32-bit field that may be at most `high`. */
int wire_int(WireReader *in, int high, const char *what);
/* Never NULL. */
const char *wire_string(WireReader *in, Arena *arena);

#endif
