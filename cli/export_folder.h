/* The directory that `kiln export` fills.
 *
 * Its index lists each file that an export wrote, with a checksum. Only such a file, and only while
 * it is unchanged, is ever replaced or removed. No file takes its name until all are whole. */
#ifndef KILN_CLI_EXPORT_FOLDER_H
#define KILN_CLI_EXPORT_FOLDER_H

#include "cli/command.h"
#include "support/file.h"

typedef struct {
    Invocation *call;
    const char *directory, *kind;
    bool is_new;
    ARRAY(struct ExportRecord) earlier;
    ARRAY(struct ExportFile *) files;
} ExportFolder;

/* Refuses the directory of an export of another `kind`, which is a word. Errors go to `call`. After
 * a success, call export_folder_finish once. */
bool export_folder_open(ExportFolder *folder, Invocation *call, const char *directory,
                        const char *kind);
/* Starts a file, whose sink is buffered and lasts until the finish. `name` has no slash or space.
 * NULL if something else has that name. */
const Sink *export_folder_create(ExportFolder *folder, const char *name);
/* Of what has been written to such a sink. */
uint64_t export_folder_checksum(const Sink *sink, Error *error);
/* The same as export_folder_create, for bytes that are in memory. */
bool export_folder_add(ExportFolder *folder, const char *name, const void *bytes, size_t size);
/* Frees `text`. */
bool export_folder_add_text(ExportFolder *folder, const char *name, Text *text);
/* Unless the call has failed, puts the files in place, removes the earlier export's others, and
 * reports what it wrote. */
bool export_folder_finish(ExportFolder *folder);

#endif
