#include "cli/export_folder.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "cli/report.h"

enum { HASH_DIGITS = 16, BUFFER_BYTES = 1 << 16 };

static const char index_name[] = "kiln-export.txt";
static const char kind_start[] = "# Kind: ";
static const char index_heading[] = "# The files that `kiln export` wrote, with their checksums.\n";

typedef struct ExportRecord {
    const char *name;
    uint64_t hash;
} ExportRecord;

typedef struct ExportFile {
    const char *name;
    OutputFile output;
    Sink sink;
    XXH3_state_t *hash;
    int64_t size_bytes;
    size_t buffered;
    char buffer[BUFFER_BYTES];
} ExportFile;

static const char *path_of(ExportFolder *folder, const char *name)
{
    Text path = {0};
    text_format(&path, "%s/%s", folder->directory, name);
    const char *kept = text_keep(&path, &folder->call->arena);
    if (!kept)
        error_no_memory(&folder->call->error);
    return kept;
}

static bool exists(const char *path)
{
    return lstat(path, &(struct stat){0}) == 0;
}

/* A link to one is not. */
static bool is_plain_file(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static bool refuse(ExportFolder *folder, const char *path, const char *why)
{
    return error_set(&folder->call->error, ERROR_FILE,
                     "%s %s, so nothing was written; move it, or choose another directory", path,
                     why);
}

/* A line that is no record, or names a file elsewhere, vouches for nothing. */
static bool read_record(ExportFolder *folder, const char *line, size_t length)
{
    Arena *arena = &folder->call->arena;
    char *copy = arena_substring(arena, line, length), *end = NULL;
    if (!copy)
        return false;
    copy[strcspn(copy, "\r")] = 0;
    if (strncmp(copy, kind_start, strlen(kind_start)) == 0 &&
        strcmp(copy + strlen(kind_start), folder->kind) != 0)
        refuse(folder, folder->directory, "holds an export of another kind");
    uint64_t hash = strtoull(copy, &end, 16);
    return end - copy != HASH_DIGITS || *end != ' ' || strchr(end, '/') ||
           ARRAY_PUSH(arena, &folder->earlier, (ExportRecord){end + 1, hash});
}

static bool read_index(ExportFolder *folder, const char *path)
{
    Error *error = &folder->call->error;
    MappedFile file = {0};
    size_t start = strlen(index_heading) - 1;
    if (is_plain_file(path) && !file_map(&file, path, error))
        return false;
    bool is_ours = file.data && file.size >= start && memcmp(file.data, index_heading, start) == 0;
    if (!is_ours)
        refuse(folder, path, "was not written by `kiln export`");
    for (size_t at = start; is_ours && at < file.size && !error_failed(error);) {
        const char *line = (const char *)file.data + at, *end = memchr(line, '\n', file.size - at);
        size_t length = end ? (size_t)(end - line) : file.size - at;
        if (!read_record(folder, line, length))
            error_no_memory(error);
        at += length + 1;
    }
    file_unmap(&file);
    return !error_failed(error);
}

bool export_folder_open(ExportFolder *folder, Invocation *call, const char *directory,
                        const char *kind)
{
    *folder = (ExportFolder){call, directory, kind};
    const char *index = path_of(folder, index_name);
    folder->is_new = !exists(directory);
    return index && file_make_directory(directory, &call->error) &&
           (!exists(index) || read_index(folder, index));
}

static bool is_listed(const ExportFolder *folder, const char *name, const uint64_t *hash)
{
    for (int i = 0; i < folder->earlier.count; i++) {
        const ExportRecord *record = &folder->earlier.items[i];
        if (strcmp(record->name, name) == 0 && (!hash || record->hash == *hash))
            return true;
    }
    return false;
}

static bool is_as_exported(const ExportFolder *folder, const char *name, const char *path)
{
    MappedFile file = {0};
    Error unread = {0};
    bool is_read = is_plain_file(path) && file_map(&file, path, &unread);
    uint64_t hash = XXH3_64bits(file.data, file.size);
    file_unmap(&file);
    error_clear(&unread);
    return is_read && is_listed(folder, name, &hash);
}

static bool write_through(ExportFile *file, const void *bytes, size_t size, Error *error)
{
    Sink sink = output_sink(&file->output);
    XXH3_64bits_update(file->hash, bytes, size);
    file->size_bytes += (int64_t)size;
    return sink_write(&sink, bytes, size, error);
}

static bool flush(ExportFile *file, Error *error)
{
    size_t size = file->buffered;
    file->buffered = 0;
    return write_through(file, file->buffer, size, error);
}

static bool write_buffered(void *context, const void *bytes, size_t size, Error *error)
{
    ExportFile *file = context;
    if (size > BUFFER_BYTES - file->buffered && !flush(file, error))
        return false;
    if (size >= BUFFER_BYTES)
        return write_through(file, bytes, size, error);
    if (size)
        memcpy(file->buffer + file->buffered, bytes, size);
    file->buffered += size;
    return true;
}

static bool start_file(ExportFolder *folder, ExportFile *file, const char *path)
{
    Invocation *call = folder->call;
    file->sink = (Sink){write_buffered, file};
    if (!(file->hash = XXH3_createState()))
        return error_no_memory(&call->error);
    XXH3_64bits_reset(file->hash);
    if (output_open(&file->output, path, &call->error)) {
        if (ARRAY_PUSH(&call->arena, &folder->files, file))
            return true;
        error_no_memory(&call->error);
        output_finish(&file->output, &call->error);
    }
    XXH3_freeState(file->hash);
    return false;
}

const Sink *export_folder_create(ExportFolder *folder, const char *name)
{
    Invocation *call = folder->call;
    const char *path = path_of(folder, name);
    ExportFile *file = ARENA_NEW(&call->arena, ExportFile, 1);
    if (!path || !file || !(file->name = arena_string(&call->arena, name)))
        error_no_memory(&call->error);
    else if (exists(path) && !is_listed(folder, name, NULL))
        refuse(folder, path, "was not written by `kiln export`");
    else if (exists(path) && !is_as_exported(folder, name, path))
        refuse(folder, path, "has been changed since `kiln export` wrote it");
    else if (!error_failed(&call->error) && start_file(folder, file, path))
        return &file->sink;
    return NULL;
}

uint64_t export_folder_checksum(const Sink *sink, Error *error)
{
    ExportFile *file = sink->context;
    flush(file, error);
    return XXH3_64bits_digest(file->hash);
}

bool export_folder_add(ExportFolder *folder, const char *name, const void *bytes, size_t size)
{
    const Sink *sink = export_folder_create(folder, name);
    return sink && sink_write(sink, bytes, size, &folder->call->error);
}

bool export_folder_add_text(ExportFolder *folder, const char *name, Text *text)
{
    bool ok = (!text->failed || error_no_memory(&folder->call->error)) &&
              export_folder_add(folder, name, text_string(text), text->length);
    text_free(text);
    return ok;
}

static void print_record(Text *text, const char *name, uint64_t hash)
{
    text_format(text, "%0*" PRIx64 " %s\n", HASH_DIGITS, hash, name);
}

static bool write_index(ExportFolder *folder, bool with_earlier)
{
    Error *error = &folder->call->error;
    Text text = {0};
    text_format(&text, "%s%s%s\n", index_heading, kind_start, folder->kind);
    for (int i = 0; with_earlier && i < folder->earlier.count; i++)
        print_record(&text, folder->earlier.items[i].name, folder->earlier.items[i].hash);
    for (int i = 0; i < folder->files.count; i++)
        print_record(&text, folder->files.items[i]->name,
                     XXH3_64bits_digest(folder->files.items[i]->hash));
    const char *path = path_of(folder, index_name);
    bool ok = path && (!text.failed || error_no_memory(error)) &&
              file_write(path, text.data, text.length, error);
    text_free(&text);
    return ok;
}

static bool is_written_now(const ExportFolder *folder, const char *name)
{
    for (int i = 0; i < folder->files.count; i++) {
        if (strcmp(folder->files.items[i]->name, name) == 0)
            return true;
    }
    return false;
}

static void remove_earlier(ExportFolder *folder)
{
    for (int i = 0; i < folder->earlier.count; i++) {
        const char *name = folder->earlier.items[i].name, *path = path_of(folder, name);
        if (path && !is_written_now(folder, name) && is_as_exported(folder, name, path) &&
            !call_find_input_file(folder->call, path))
            unlink(path);
    }
}

static void report_files(ExportFolder *folder)
{
    Invocation *call = folder->call;
    json_t *files = json_object_get(call->json, "files");
    files = files ? files : report_array(call->json, "files");
    for (int i = 0; i < folder->files.count; i++) {
        const ExportFile *file = folder->files.items[i];
        report_bytes_in(&call->text, file->size_bytes, 10);
        text_add(&call->text, "  ");
        text_escape(&call->text, file->output.path);
        text_add(&call->text, "\n");
        report_append(files, json_pack("{sosI}", "file", report_string(file->output.path), "bytes",
                                       (json_int_t)file->size_bytes));
    }
}

/* Until all are in place the index lists both exports, so that one which is cut short can be done
 * again. */
bool export_folder_finish(ExportFolder *folder)
{
    Error *error = &folder->call->error;
    for (int i = 0; i < folder->files.count && !error_failed(error); i++)
        flush(folder->files.items[i], error);
    if (!error_failed(error))
        write_index(folder, true);
    for (int i = 0; i < folder->files.count; i++)
        output_finish(&folder->files.items[i]->output, error);
    if (!error_failed(error))
        remove_earlier(folder);
    if (!error_failed(error) && write_index(folder, false))
        report_files(folder);
    for (int i = 0; i < folder->files.count; i++)
        XXH3_freeState(folder->files.items[i]->hash);
    if (error_failed(error) && folder->is_new)
        rmdir(folder->directory);
    return !error_failed(error);
}
