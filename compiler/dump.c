#include "compiler/dump.h"

#include <dirent.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include "compiler/picture.h"
#include "passes/pass.h"

#define SIDE_FILE_NAME "constants.bin"
#define INDEX_NAME "index.txt"
#define INDEX_TITLE "What each of Kiln's passes changed\n"

enum { MOST_LISTED_ELEMENTS = 8, VERDICT_COLUMN = 24 };

const char *dump_stage_of(const char *name, int *number)
{
    if (fnmatch("[0-9][0-9]-*.kir", name, 0) != 0)
        return NULL;
    *number = 10 * (name[0] - '0') + name[1] - '0';
    size_t length = strlen(name) - strlen("00-.kir");
    const char *stage = DUMP_IMPORT;
    for (int i = 0; stage; stage = pass_at(i) ? pass_at(i)->name : NULL, i++) {
        if (strlen(stage) == length && memcmp(name + 3, stage, length) == 0)
            break;
    }
    return stage;
}

/* An earlier compilation may have run other passes, and left dumps under other names. */
static void remove_stale_dumps(const Dumper *dumper)
{
    DIR *listing = opendir(dumper->options->directory);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (dump_stage_of(entry->d_name, &(int){0}) &&
            !strstr(text_string(&dumper->written), entry->d_name))
            unlinkat(dirfd(listing), entry->d_name, 0);
    }
    closedir(listing);
}

static bool write_file(const Dumper *dumper, const char *name, const Text *text, Error *error)
{
    Text path = {0};
    text_format(&path, "%s/%s", dumper->options->directory, name);
    bool ok = path.failed || text->failed ? error_no_memory(error)
                                          : file_write(path.data, text->data, text->length, error);
    text_free(&path);
    return ok;
}

static bool check_index_is_ours(const char *directory, Error *error)
{
    Text path = {0};
    text_format(&path, "%s/" INDEX_NAME, directory);
    MappedFile file = {0};
    struct stat status;
    if (path.failed)
        error_no_memory(error);
    else if (lstat(path.data, &status) == 0 &&
             !(file_is_regular(path.data) && file_map(&file, path.data, error) &&
               file.size >= strlen(INDEX_TITLE) &&
               memcmp(file.data, INDEX_TITLE, strlen(INDEX_TITLE)) == 0))
        error_set(error, ERROR_FILE,
                  "%s is not an index of dumps, and would be overwritten; move it, or dump into "
                  "another directory",
                  path.data);
    file_unmap(&file);
    text_free(&path);
    return !error_failed(error);
}

static void free_held(HeldDumps *held)
{
    text_free(&held->listing);
    text_free(&held->picture);
}

bool dump_start(Dumper *dumper, const DumpOptions *options, const char *remark, Error *error)
{
    *dumper = (Dumper){options, .side = {SIDE_FILE_NAME}};
    if (options->held)
        free_held(options->held);
    if (!options->directory) {
        if (remark && options->stage_count && options->held)
            text_format(&options->held->listing, "// %s\n", remark);
        return true;
    }
    text_format(&dumper->side_path, "%s/" SIDE_FILE_NAME, options->directory);
    dumper->censuses = ARENA_NEW(&dumper->memory.arena, Census, 2);
    if (dumper->side_path.failed || !dumper->censuses)
        error_no_memory(error);
    if (error_failed(error) || !check_index_is_ours(options->directory, error) ||
        !file_make_directory(options->directory, error) ||
        !output_open(&dumper->side_output, dumper->side_path.data, error)) {
        text_free(&dumper->side_path);
        arena_free(&dumper->memory.arena);
        return false;
    }
    dumper->side.sink = output_sink(&dumper->side_output);
    text_format(&dumper->index, INDEX_TITLE "%s%s\n", remark ? remark : "", remark ? "\n" : "");
    return true;
}

static bool is_chosen(const DumpOptions *options, const char *stage)
{
    bool found = options->directory && !options->stage_count;
    for (int i = 0; i < options->stage_count; i++)
        found |= strcmp(options->stages[i], stage) == 0;
    return found;
}

/* Prints a likeness of the module whose large constants are absent. */
static bool list_stage(Text *text, const IrModule *module, Error *error)
{
    Arena arena = {0};
    IrGraph graph = *module->graph;
    IrNode **nodes =
        arena_copy(&arena, graph.nodes.items, (size_t)graph.nodes.count, sizeof(IrNode *));
    bool ok = nodes != NULL;
    for (IrValue v = 0; v < graph.nodes.count && ok; v++) {
        if (nodes[v]->op != IR_CONSTANT ||
            shape_elements(&nodes[v]->type.shape) <= MOST_LISTED_ELEMENTS)
            continue;
        nodes[v] = arena_copy(&arena, nodes[v], 1, sizeof(IrNode));
        ok = nodes[v] != NULL;
        if (ok)
            nodes[v]->is_absent = true;
    }
    graph.nodes.items = nodes;
    ok = ok ? ir_print(text, &(IrModule){&graph, module->tiles}, NULL, error)
            : error_no_memory(error);
    arena_free(&arena);
    return ok;
}

static bool write_stage(Dumper *dumper, const IrModule *module, const char *stage, Error *error)
{
    Text name = {0}, text = {0};
    text_format(&name, "%02d-%s.kir", dumper->count, stage);
    bool ok = (!name.failed || error_no_memory(error)) &&
              ir_print(&text, module, &dumper->side, error) &&
              write_file(dumper, name.data, &text, error);
    text_format(&dumper->written, "%s/", text_string(&name));
    text_free(&name);
    text_free(&text);
    return ok;
}

static bool index_stage(Dumper *dumper, const IrModule *module, const char *stage, Error *error)
{
    Census *now = &dumper->censuses[dumper->count % 2];
    const Census *last = dumper->count ? &dumper->censuses[(dumper->count - 1) % 2] : NULL;
    if (!census_take(now, module, &dumper->memory, error))
        return false;
    Text changes = {0}, *index = &dumper->index;
    census_print_changes(&changes, last, now);
    text_format(index, "%02d-%s%s", dumper->count, stage,
                is_chosen(dumper->options, stage) ? ".kir" : "");
    if (last && !changes.length) {
        text_pad_to(index, VERDICT_COLUMN);
        text_add(index, " unchanged");
    }
    text_format(index, "\n%s", text_string(&changes));
    index->failed |= changes.failed;
    text_free(&changes);
    return true;
}

bool dump_stage(Dumper *dumper, const IrModule *module, const char *stage, Error *error)
{
    const DumpOptions *options = dumper->options;
    bool ok = true;
    if (options->directory) {
        ok = (!is_chosen(options, stage) || write_stage(dumper, module, stage, error)) &&
             index_stage(dumper, module, stage, error);
    } else if (is_chosen(options, stage) && options->held) {
        text_format(&options->held->listing, "// %02d-%s\n", dumper->count, stage);
        ok = list_stage(&options->held->listing, module, error);
    }
    dumper->count++;
    return ok;
}

void dump_failure(Dumper *dumper, const char *stage, const Error *error)
{
    text_format(&dumper->index, "%02d-%s", dumper->count, stage);
    text_pad_to(&dumper->index, VERDICT_COLUMN);
    text_add(&dumper->index, " failed\n    ");
    for (const char *at = error_message(error); *at; at++) {
        text_append(&dumper->index, at, 1);
        text_add(&dumper->index, *at == '\n' ? "    " : "");
    }
    text_add(&dumper->index, "\n");
}

bool dump_picture(Dumper *dumper, const IrModule *module, const Target *target, Error *error)
{
    const DumpOptions *options = dumper->options;
    if (!options->picture_path || !options->held ||
        picture_draw(&options->held->picture, module, target, true, error))
        return true;
    text_free(&options->held->picture);
    return false;
}

/* A failure here does not hide an earlier one. */
static void finish_files(Dumper *dumper, Error *error)
{
    bool has_constants = dumper->side.size_bytes > 0;
    Error own = {has_constants ? ERROR_NONE : ERROR_FILE}; /* an error discards the file */
    if (!output_finish(&dumper->side_output, &own) && !has_constants)
        error_clear(&own);
    if (error_failed(&own) || !write_file(dumper, INDEX_NAME, &dumper->index, &own))
        error_set(error, own.code, "%s", error_message(&own));
    error_clear(&own);
    if (!error_failed(error) && !dumper->written.failed)
        remove_stale_dumps(dumper);
}

bool dump_finish(Dumper *dumper, Error *error)
{
    if (dumper->options->directory)
        finish_files(dumper, error);
    text_free(&dumper->written);
    text_free(&dumper->side_path);
    text_free(&dumper->index);
    arena_free(&dumper->side.arena);
    arena_free(&dumper->memory.arena);
    return !error_failed(error);
}

bool dump_release(const DumpOptions *options, Error *error)
{
    HeldDumps *held = options->held;
    if (held->listing.length && !held->listing.failed && options->print)
        options->print(options->print_context, held->listing.data);
    Error own = {0};
    bool ok = !held->picture.length ||
              file_write(options->picture_path, held->picture.data, held->picture.length, &own) ||
              error_set(error, own.code, "%s", error_message(&own));
    error_clear(&own);
    free_held(held);
    return ok;
}
