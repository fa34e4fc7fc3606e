/* The binary forms of a target and of code, as docs/program-file.md lays them out. Encoders take
 * valid input. Decoders take any bytes, read to the end, and leave meaning to the validators. */
#ifndef KILN_TARGETS_ENCODING_H
#define KILN_TARGETS_ENCODING_H

#include "targets/isa.h"
#include "targets/record.h"

void target_encode(Text *out, const Target *target);
/* An attribute that the bytes lack keeps its default. */
bool target_decode(RecordReader *in, Target *target);

void isa_encode(Text *out, const IsaCode *code);
bool isa_decode(RecordReader *in, const IsaTable *table, Arena *arena, IsaCode *code);

#endif
