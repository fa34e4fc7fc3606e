/* The envelope of a program file: a header, a directory, sections and their checksums. It knows
 * nothing of what sections hold. docs/program-file.md gives the layout. */
#ifndef KILN_TARGETS_CONTAINER_H
#define KILN_TARGETS_CONTAINER_H

#include "support/file.h"

enum { CONTAINER_VERSION = 1, CONTAINER_MAX_SECTIONS = 64, CONTAINER_PAGE_BYTES = 4096 };

enum {
    SECTION_OPTIONAL = 1 << 0, /* a reader that does not know the tag may skip it */
    SECTION_MAPPED = 1 << 1,   /* starts a page unless empty, and is not read when the file opens */
};

typedef struct {
    char tag[5]; /* four capital letters */
    uint32_t flags;
    uint64_t size;
    const uint8_t *bytes;
    /* For writing: gives exactly `size` bytes in place of `bytes`, if set. */
    bool (*stream)(const void *context, const Sink *sink, Error *error);
    const void *context;
    uint64_t hash; /* from reading */
} Section;

typedef struct {
    Section sections[CONTAINER_MAX_SECTIONS];
    int count;
} Container;

/* Writes from front to back in one pass, so the sink may be a pipe. */
bool container_write(const Container *container, const Sink *sink, Error *error);
/* Checks every byte outside the mapped sections. The sections borrow `bytes`. */
bool container_read(Container *container, const uint8_t *bytes, size_t size, Error *error);

bool container_has_magic(const uint8_t *bytes, size_t size);
uint64_t container_hash(const void *bytes, size_t size);

#endif
