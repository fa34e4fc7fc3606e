#include "compiler/dump.h"

#include <dirent.h>
#include <fnmatch.h>
#include <unistd.h>

#include "passes/pass.h"

#define SIDE_FILE_NAME "constants.bin"

static bool is_dump_name(const char *name)
{
    if (fnmatch("[0-9][0-9]-*.kir", name, 0) != 0)
        return false;
    size_t length = strlen(name) - strlen("00-.kir");
    const char *stage = "import";
    for (int i = 0; stage; stage = pass_at(i) ? pass_at(i)->name : NULL, i++) {
        if (strlen(stage) == length && memcmp(name + 3, stage, length) == 0)
            return true;
    }
    return false;
}

/* An earlier compilation may have run other passes, and left dumps under other names. */
static void remove_stale_dumps(const Dumper *dumper)
{
    DIR *listing = opendir(dumper->directory);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (is_dump_name(entry->d_name) && !strstr(text_string(&dumper->written), entry->d_name))
            unlinkat(dirfd(listing), entry->d_name, 0);
    }
    closedir(listing);
}

bool dump_start(Dumper *dumper, const char *directory, Error *error)
{
    *dumper = (Dumper){directory, .side = {SIDE_FILE_NAME}};
    if (!directory)
        return true;
    text_format(&dumper->side_path, "%s/" SIDE_FILE_NAME, directory);
    if (dumper->side_path.failed)
        error_no_memory(error);
    if (error_failed(error) || !file_make_directory(directory, error) ||
        !output_open(&dumper->side_output, dumper->side_path.data, error)) {
        text_free(&dumper->side_path);
        return false;
    }

    dumper->side.sink = output_sink(&dumper->side_output);
    return true;
}

bool dump_stage(Dumper *dumper, const IrModule *module, const char *stage, Error *error)
{
    if (!dumper->directory)
        return true;
    Text path = {0}, text = {0};
    text_format(&path, "%s/%02d-%s.kir", dumper->directory, dumper->count++, stage);
    bool ok = (!path.failed || error_no_memory(error)) &&
              ir_print(&text, module, &dumper->side, error) &&
              file_write(path.data, text.data, text.length, error);
    text_add(&dumper->written, text_string(&path) + (ok ? strlen(dumper->directory) : path.length));
    text_free(&path);
    text_free(&text);
    return ok;
}

bool dump_finish(Dumper *dumper, Error *error)
{
    if (!dumper->directory)
        return !error_failed(error);
    bool has_constants = dumper->side.size_bytes > 0;
    Error own = {has_constants ? ERROR_NONE : ERROR_FILE}; /* an error discards the file */
    if (!output_finish(&dumper->side_output, &own) && has_constants)
        error_set(error, own.code, "%s", error_message(&own));
    error_clear(&own);
    if (!error_failed(error) && !dumper->written.failed)
        remove_stale_dumps(dumper);
    text_free(&dumper->written);
    text_free(&dumper->side_path);
    arena_free(&dumper->side.arena);
    return !error_failed(error);
}
