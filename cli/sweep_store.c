/* Keeps a sweep's results on disk.
 *
 * Each finished point is appended to a journal beside the table, in the table's own form. The table
 * is replaced only when it is whole, and then the journal goes, unless another sweep needs it. A
 * lock on the journal keeps a second sweep away from both. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/sweep.h"

static bool fail_to_write(const char *path, Error *error)
{
    return error_set(error, ERROR_FILE, "cannot write %s: %s", path, strerror(errno));
}

static bool read_table(const char *path, SweepTable *table, bool *is_empty, Error *error)
{
    MappedFile file;
    *table = (SweepTable){0};
    if (!file_map(&file, path, error))
        return false;
    bool ok = sweep_parse_table((const char *)file.data, file.size, table, error);
    *is_empty = file.size == 0;
    file_unmap(&file);
    return ok;
}

/* Returns how many of the shard's points the table has. */
static int adopt(Sweep *sweep, const SweepTable *table)
{
    int count = 0;
    for (int p = 0; p < sweep->points.count; p++) {
        SweepPoint *point = &sweep->points.items[p];
        json_t *result = sweep_owns(sweep, p) ? sweep_find_result(table, point->key) : NULL;
        count += result != NULL;
        if (!point->result)
            point->result = json_incref(result);
    }
    return count;
}

/* Whether it has a point of this sweep that the shard would drop. */
static bool has_other_shard(const Sweep *sweep, const SweepTable *table)
{
    Arena arena = {0};
    Table own = {0};
    bool has = false;
    for (int p = 0; p < sweep->points.count; p++) {
        if (sweep_owns(sweep, p) && sweep->shard_count > 1)
            table_put(&own, &arena, &sweep->points.items[p].key, sizeof(uint64_t), 0);
    }
    for (int p = 0; p < sweep->points.count && !has; p++) {
        uint64_t key = sweep->points.items[p].key;
        has = !sweep_owns(sweep, p) && sweep_find_result(table, key) &&
              table_get(&own, &key, sizeof key) == TABLE_MISSING;
    }
    arena_free(&arena);
    return has;
}

static bool fail_foreign(Invocation *call, const char *path)
{
    return call_bad_usage(
        call, "the output would overwrite %s, which no sweep wrote; choose another with -o", path);
}

static bool check_replaceable(const Sweep *sweep, const char *path, const SweepTable *table)
{
    Invocation *call = sweep->call;
    if (!table->is_table)
        return fail_foreign(call, path);
    if (call_option(call, OPTION_RESTART))
        return true;
    if (table->changed_line)
        return error_set(&call->error, ERROR_INPUT,
                         "%s:%" PRId64 ": this was changed after a sweep wrote it, as by a "
                         "spreadsheet; choose another output with -o, or discard it with --restart",
                         path, table->changed_line);
    return !has_other_shard(sweep, table) ||
           call_bad_usage(call,
                          "%s holds points of other shards; give each shard its own -o, or discard "
                          "them with --restart",
                          path);
}

static bool read_output(Sweep *sweep, const char *path)
{
    if (!file_is_regular(path))
        return true;
    SweepTable table;
    bool is_empty, ok = read_table(path, &table, &is_empty, &sweep->call->error) &&
                        (is_empty || check_replaceable(sweep, path, &table));
    if (ok && !call_option(sweep->call, OPTION_RESTART))
        adopt(sweep, &table);
    json_decref(table.results);
    return ok;
}

/* Its last line may be cut short, even if that is the heading. It is copied and not mapped, since a
 * sweep that is still running may truncate it. */
static bool read_journal(Sweep *sweep, SweepStore *store)
{
    const char *path = store->journal_path;
    Invocation *call = sweep->call;
    if (access(path, F_OK) != 0)
        return true;
    FILE *file = file_is_regular(path) ? fopen(path, "rbe") : NULL;
    Text text = {0};
    char chunk[BUFSIZ];
    while (file && !feof(file) && !ferror(file))
        text_append(&text, chunk, fread(chunk, 1, sizeof chunk, file));
    size_t known = (size_t)min_i64((int64_t)text.length, (int64_t)strlen(SWEEP_TABLE_START));
    SweepTable table = {0};
    if (text.failed)
        error_no_memory(&call->error);
    else if (!file || memcmp(text_string(&text), SWEEP_TABLE_START, known) != 0)
        fail_foreign(call, path);
    else if (!call_option(call, OPTION_RESTART) &&
             sweep_parse_table(text.data, text.length, &table, &call->error))
        store->holds_others = (size_t)adopt(sweep, &table) < json_object_size(table.results);
    if (file)
        fclose(file);
    json_decref(table.results);
    text_free(&text);
    return !error_failed(&call->error);
}

static void note_merged(Sweep *sweep, const char *path, const SweepTable *table, int taken)
{
    Text note = {0};
    if (table->changed_line)
        text_format(&note,
                    "%s:%" PRId64 ": this was changed after a sweep wrote it, as by a spreadsheet; "
                    "the points of such rows are done again",
                    path, table->changed_line);
    else if (!taken && json_object_size(table->results))
        text_format(&note,
                    "%s has none of these points; its models, targets, options or build of Kiln "
                    "were others",
                    path);
    if (note.length)
        call_say(sweep->call, "note", note.data);
    text_free(&note);
}

static bool merge(Sweep *sweep, const char *path)
{
    Error *error = &sweep->call->error;
    SweepTable table;
    bool is_empty,
        ok = read_table(path, &table, &is_empty, error) &&
             (table.is_table || error_set(error, ERROR_INPUT,
                                          "%s:1: this is not the heading of a sweep's table, which "
                                          "starts with " SWEEP_TABLE_START
                                          " in UTF-8; give the file as it was written",
                                          path));
    if (ok)
        note_merged(sweep, path, &table, adopt(sweep, &table));
    json_decref(table.results);
    return ok;
}

/* Links are followed, so that two names of one table share a lock. */
static bool name_journal(SweepStore *store, Error *error)
{
    bool exists = access(store->path, F_OK) == 0;
    if (file_is_directory(store->path) || !*store->path) {
        errno = exists ? EISDIR : ENOENT;
        return fail_to_write(store->path, error);
    }
    if (exists && !file_is_regular(store->path))
        return true;
    char *real = exists ? realpath(store->path, NULL) : NULL;
    Text name = {0};
    text_format(&name, "%s.partial", real ? real : store->path);
    free(real);
    store->journal_path = text_take(&name);
    return store->journal_path || error_no_memory(error);
}

bool sweep_store_read(Sweep *sweep, SweepStore *store)
{
    bool ok = name_journal(store, &sweep->call->error) && read_output(sweep, store->path) &&
              (!store->journal_path || read_journal(sweep, store));
    for (int i = 0; i < sweep->merged.count && ok; i++)
        ok = merge(sweep, sweep->merged.items[i]);
    return ok;
}

/* The last holder may remove the file between its opening and its locking. A file system without
 * locks does without. */
static bool lock_journal(SweepStore *store, Error *error)
{
    for (;;) {
        int journal = open(store->journal_path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
        if (journal < 0)
            return fail_to_write(store->path, error);
        if (flock(journal, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
            close(journal);
            return error_set(error, ERROR_FILE,
                             "another sweep is writing %s; wait for it, or choose another with -o",
                             store->path);
        }
        struct stat held;
        if (fstat(journal, &held) != 0 || held.st_nlink) {
            store->journal = journal;
            return true;
        }
        close(journal);
    }
}

/* The length of a file up to its last line feed. */
static off_t whole_lines(int descriptor)
{
    off_t end = lseek(descriptor, 0, SEEK_END);
    for (char last; end > 0 && pread(descriptor, &last, 1, end - 1) == 1 && last != '\n';)
        end--;
    return end;
}

bool sweep_store_open(Sweep *sweep, SweepStore *store)
{
    Error *error = &sweep->call->error;
    if (!store->journal_path || !lock_journal(store, error))
        return !store->journal_path;
    if (ftruncate(store->journal,
                  call_option(sweep->call, OPTION_RESTART) ? 0 : whole_lines(store->journal)) != 0)
        return fail_to_write(store->journal_path, error);
    Text heading = {0};
    sweep_print_heading(sweep, &heading);
    bool ok = sweep_store_add(store, &heading, error);
    text_free(&heading);
    return ok;
}

bool sweep_store_add(const SweepStore *store, const Text *line, Error *error)
{
    OutputFile file = {store->journal_path, .descriptor = store->journal};
    Sink sink = output_sink(&file);
    if (line->failed)
        return error_no_memory(error);
    return store->journal < 0 || sink_write(&sink, line->data, line->length, error);
}

static void note_kept_journal(Sweep *sweep, const SweepStore *store)
{
    Text note = {0};
    text_format(
        &note,
        "%s stays, since it has points of another sweep; delete it if that is not to be resumed",
        store->journal_path);
    call_say(sweep->call, "note", text_string(&note));
    text_free(&note);
}

/* The file is looked at again, since it may have been saved while the points ran. The table must be
 * on the disk before the journal leaves it. */
bool sweep_store_finish(Sweep *sweep, SweepStore *store, const Text *table)
{
    Error *error = &sweep->call->error;
    OutputFile file;
    if (!read_output(sweep, store->path) || !output_open(&file, store->path, error))
        return false;
    Sink sink = output_sink(&file);
    if (sink_write(&sink, table->data, table->length, error) && store->journal >= 0 &&
        fsync(file.descriptor) != 0 && errno != EINVAL)
        fail_to_write(store->path, error);
    if (!output_finish(&file, error))
        return false;
    if (store->journal >= 0 && store->holds_others)
        note_kept_journal(sweep, store);
    else if (store->journal >= 0)
        unlink(store->journal_path);
    return true;
}

void sweep_store_close(SweepStore *store)
{
    if (store->journal >= 0)
        close(store->journal);
    free(store->journal_path);
}
