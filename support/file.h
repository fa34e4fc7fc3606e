/* Reading files by mapping them, and writing them so that a failure loses nothing. */
#ifndef KILN_SUPPORT_FILE_H
#define KILN_SUPPORT_FILE_H

#include "support/error.h"

/* The read-only contents of a file. What cannot be mapped, such as a pipe, is read instead. */
typedef struct {
    const uint8_t *data;
    size_t size;
    bool is_mapped;
} MappedFile;

bool file_map(MappedFile *file, const char *path, Error *error);
/* Does nothing to a zeroed file. */
void file_unmap(MappedFile *file);

/* Where a stream of bytes goes. */
typedef struct {
    bool (*write)(void *context, const void *bytes, size_t size, Error *error);
    void *context;
} Sink;

bool sink_write(const Sink *sink, const void *bytes, size_t size, Error *error);
bool sink_write_zeros(const Sink *sink, size_t size, Error *error);

/* A file that appears under its name only once it is whole. Until then it has no name where the
 * system allows that, so even a killed process leaves nothing behind. A path that names a device
 * or a pipe is written directly, and a symbolic link is followed. */
typedef struct {
    const char *path;
    char *destination; /* `path` with links resolved; NULL when writing directly */
    char *temporary;   /* NULL while the file has no name */
    int descriptor;
} OutputFile;

/* `path` is borrowed. After a success, call output_finish once. */
bool output_open(OutputFile *file, const char *path, Error *error);
Sink output_sink(OutputFile *file);
/* Puts the file in place if `error` has not failed, and discards it otherwise. */
bool output_finish(OutputFile *file, Error *error);

/* The three steps above for bytes that are already in memory. */
bool file_write(const char *path, const void *bytes, size_t size, Error *error);

bool file_is_directory(const char *path);
/* Creates a directory and its parents, unless it exists. */
bool file_make_directory(const char *path, Error *error);

/* What follows the last slash. */
const char *file_leaf(const char *path);
/* The path of `name` in the directory that holds `path`, for the caller to free. An absolute name
 * is kept. NULL when memory runs out. */
char *file_beside(const char *path, const char *name);

/* Unlike a pipe, such a file can be read twice. */
bool file_is_regular(const char *path);

/* Whether two paths name one regular file, or one directory. */
bool file_is_same(const char *a, const char *b);
/* The same for files that need not exist yet. */
bool file_is_same_place(const char *a, const char *b);

/* Whether a path ends in `extension`, such as ".kir", in either case. */
bool file_has_extension(const char *path, const char *extension);

#endif
