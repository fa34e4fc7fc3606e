/* Little-endian fields, the stuff of program files. Writers append to a Text. A reader keeps its
 * first error and gives zeros from then on, so a caller may read several fields and check once. */
#ifndef KILN_TARGETS_RECORD_H
#define KILN_TARGETS_RECORD_H

#include "support/arena.h"
#include "support/error.h"
#include "support/text.h"

void record_put_u32(Text *out, uint32_t value);
void record_put_u64(Text *out, uint64_t value);
/* A 32-bit length, then the bytes. */
void record_put_string(Text *out, const char *string);

typedef struct {
    const uint8_t *next;
    size_t left;
    Error *error;
} RecordReader;

/* Whether there is more to read, and no error. */
bool record_more(const RecordReader *in);
/* The next bytes in place, or NULL. */
const uint8_t *record_bytes(RecordReader *in, size_t size);
uint32_t record_u32(RecordReader *in);
uint64_t record_u64(RecordReader *in);
/* A 32-bit field that may be at most `high`. */
int record_int(RecordReader *in, int high, const char *what);
/* Never NULL. */
const char *record_string(RecordReader *in, Arena *arena);

#endif
