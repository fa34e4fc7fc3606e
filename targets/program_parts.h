/* The parts of a program's file, a section each. */
#ifndef KILN_TARGETS_PROGRAM_PARTS_H
#define KILN_TARGETS_PROGRAM_PARTS_H

#include "targets/container.h"
#include "targets/program.h"
#include "targets/record.h"

typedef struct {
    char tag[5];
    uint32_t flags;
    void (*write)(Text *out, const Program *program); /* NULL for the constants, which stream */
    void (*read)(RecordReader *in, Program *program);
    bool (*is_needed)(const Program *program); /* NULL if every file has it */
} Part;

/* The optional ones, without which a program runs all the same. */
extern const Part part_useful_shares, part_values, part_watches, part_model, part_tiles;
extern const Part part_chips, part_code;

/* Reads the number of a kernel. NULL, with an error, if there is no such kernel. */
ProgramKernel *part_read_kernel(RecordReader *in, Program *program);
int64_t part_read_size(RecordReader *in, int64_t most);

static inline void part_put_strings(Text *out, const char *const *strings, int count)
{
    record_put_u32(out, (uint32_t)count);
    for (int i = 0; i < count; i++)
        record_put_string(out, strings[i]);
}

/* Reads a count, and appends that many results of `read(in, arena)` to an ARRAY. */
#define READ_LIST(in, arena, array, read)                                                    \
    do {                                                                                     \
        for (uint32_t left = record_u32(in); left > 0 && !error_failed((in)->error); left--) \
            if (!ARRAY_PUSH(arena, array, read(in, arena)))                                  \
                error_no_memory((in)->error);                                                \
    } while (0)

#endif
