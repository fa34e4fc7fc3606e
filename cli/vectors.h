/* What the files of `kiln export --vectors` share. docs/vectors.md lays out the formats.
 *
 * export_vectors.c runs the program with a journal. Its hooks stream the images and the steps into
 * the folder, and the files that hold counts are written last. */
#ifndef KILN_CLI_VECTORS_H
#define KILN_CLI_VECTORS_H

#include "cli/export_folder.h"
#include "runtime/journal.h"

enum { VECTORS_VERSION = 1 };

// clang-format off
#define VECTORS_FILES(X)                      \
    X(MANIFEST,       "manifest.json")        \
    X(HEADER,         "vectors.vh")           \
    X(CODE,           "code.hex")             \
    X(STARTS,         "starts.hex")           \
    X(REGISTERS,      "registers.hex")        \
    X(DRAM,           "dram.hex")             \
    X(CONST,          "const.hex")            \
    X(STATE,          "state.hex")            \
    X(EXPECTED_DRAM,  "expected_dram.hex")    \
    X(EXPECTED_STATE, "expected_state.hex")   \
    X(STEPS,          "steps.hex")            \
    X(WRITES,         "writes.hex")
// clang-format on

#define AS_ENUM(id, name) VECTORS_##id,
typedef enum { VECTORS_FILES(AS_ENUM) VECTORS_FILE_COUNT } VectorsFile;
#undef AS_ENUM

typedef enum { WRITES_ALL, WRITES_MEMORY, WRITES_NONE, WRITES_COUNT } VectorsWrites;
extern const char *const vectors_writes_names[WRITES_COUNT];

typedef struct {
    Invocation *call;
    const Program *program;
    const ProgramEntry *entry;
    VectorsWrites which;
    int64_t max_bytes, size_bytes;
    const Sink *files[VECTORS_FILE_COUNT];
    int64_t code_words, step_count, write_count;
    int64_t first_write;          /* of the step that is under way */
    int64_t lengths[LENGTHS_MAX]; /* as the run has left them */
} Vectors;

/* Whether its instructions have steps. NULL stands for the code outside every kernel. */
bool vectors_records_kernel(const Vectors *vectors, const ProgramKernel *kernel);

/* vectors_text.c */

/* Fails if so many more bytes would pass the limit. */
bool vectors_check_room(const Vectors *vectors, int64_t size_bytes, Error *error);
/* Appends to a file, and counts that against the limit. */
bool vectors_put(Vectors *vectors, VectorsFile file, const char *bytes, size_t size, Error *error);
/* The same for `text`, which it frees. */
bool vectors_put_text(Vectors *vectors, VectorsFile file, Text *text, Error *error);
/* Puts the low digits of `value` at `at`, and then `after`. Returns the end. */
char *vectors_put_hex(char *at, uint64_t value, int digits, char after);
/* Appends a user's name in quotes, with nothing that could end a comment or a string, or start a
 * directive. */
void vectors_quote(Text *text, const char *name);

/* vectors_code.c */

bool vectors_write_code(Vectors *vectors);

/* vectors_images.c */

bool vectors_write_images(Vectors *vectors, const JournalView *before, Error *error);
bool vectors_write_expected(Vectors *vectors, const JournalView *after, Error *error);

/* vectors_manifest.c and vectors_header.c, once the run is over. */

/* The counts and sizes that both files give. */
enum { VECTORS_FIGURE_COUNT = 10 };
typedef struct {
    const char *name;
    int64_t value;
} VectorsFigure;

void vectors_list_figures(const Vectors *vectors, VectorsFigure *figures);
bool vectors_write_manifest(Vectors *vectors);
bool vectors_write_header(Vectors *vectors);

#endif
