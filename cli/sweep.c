/* kiln sweep */
#include "cli/sweep.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "cli/page.h"
#include "cli/report.h"
#include "runtime/host/host.h"

enum { DEFAULT_MAX_POINTS = 10000 };

static bool read_shard(Sweep *sweep)
{
    const char *word = call_option(sweep->call, OPTION_SHARD);
    const char *slash = word ? strchr(word, '/') : NULL;
    sweep->shard_count = 1;
    if (!word || (slash && parse_count(word, (size_t)(slash - word), &sweep->shard) &&
                  parse_count(slash + 1, strlen(slash + 1), &sweep->shard_count) &&
                  sweep->shard < sweep->shard_count))
        return true;
    return call_bad_usage(
        sweep->call, "--shard is \"%s\", expected I/N with I from 0 to N - 1, as in 0/8", word);
}

static bool may_write(const Sweep *sweep, const char *path, const char *option)
{
    Invocation *call = sweep->call;
    for (int m = sweep->models.count - 1; m >= 0; m--) {
        call->operand = sweep->models.items[m];
        if (!call_may_write(call, path, option))
            return false;
    }
    return true;
}

static const char *name_table(const Sweep *sweep)
{
    Text extension = {0};
    text_add(&extension, ".sweep");
    if (call_option(sweep->call, OPTION_SHARD))
        text_format(&extension, "-%" PRId64 "-of-%" PRId64, sweep->shard, sweep->shard_count);
    text_add(&extension, ".csv");
    const char *path = extension.failed ? NULL : call_output_path(sweep->call, extension.data);
    text_free(&extension);
    if (!path)
        error_no_memory(&sweep->call->error);
    return path && may_write(sweep, path, "-o") ? path : NULL;
}

/* With so many inputs, of which `--html *.onnx` would take the first, only a page is replaced. */
static bool holds_other_than_page(const char *path, Error *error)
{
    static const char start[] = "<!doctype html";
    MappedFile file = {0};
    bool holds = file_is_regular(path) && file_map(&file, path, error) && file.size &&
                 (file.size < strlen(start) ||
                  strncasecmp((const char *)file.data, start, strlen(start)) != 0);
    file_unmap(&file);
    return holds;
}

/* A page that cannot be written should not come to light after the last point. */
static bool check_page(const Sweep *sweep, const char *table)
{
    Invocation *call = sweep->call;
    const char *path = call_option(call, OPTION_HTML);
    if (!path || (access(path, F_OK) == 0 && !file_is_regular(path) && !file_is_directory(path)))
        return true;
    if (!*path)
        return call_bad_usage(call, "--html needs a file's name");
    if (file_is_same_place(path, table) || holds_other_than_page(path, &call->error))
        return call_bad_usage(
            call, "the output would overwrite %s, which is no page; choose another with --html",
            path);
    OutputFile file;
    if (error_failed(&call->error) || !output_open(&file, path, &call->error))
        return false;
    Error discard = {ERROR_INTERNAL};
    output_finish(&file, &discard);
    error_clear(&discard);
    return true;
}

static void report_counts(const Sweep *sweep, Text *text)
{
    int own = 0, reused = 0;
    for (int p = 0; p < sweep->points.count; p++) {
        own += sweep_owns(sweep, p);
        reused += sweep->points.items[p].result != NULL;
    }
    text_add(text, "points      ");
    report_count(text, sweep->points.count);
    if (sweep->shard_count > 1) {
        text_add(text, ", of which this shard has ");
        report_count(text, own);
    }
    if (reused) {
        text_add(text, "; ");
        report_count(text, reused);
        text_add(text, " done before");
    }
    text_add(text, "\n");
    report_set(sweep->call->json, "reused_count", json_integer(reused));
    if (sweep->merged.count && reused < own) {
        Text note = {0};
        text_format(&note, "the tables lack %d of the %d points, which are still to be done",
                    own - reused, own);
        call_say(sweep->call, "note", text_string(&note));
        text_free(&note);
    }
}

static void report_file(Text *text, const char *path)
{
    text_add(text, "wrote       ");
    text_escape(text, path);
    text_add(text, "\n");
}

static bool deliver(Sweep *sweep, SweepStore *store)
{
    Invocation *call = sweep->call;
    const char *page = call_option(call, OPTION_HTML);
    Text table = {0};
    sweep_print_heading(sweep, &table);
    for (int p = 0; p < sweep->points.count; p++) {
        if (sweep_owns(sweep, p))
            sweep_print_row(sweep, p, &table);
    }
    if (table.failed ? error_no_memory(&call->error) : sweep_store_finish(sweep, store, &table))
        report_file(&call->text, store->path);
    json_t *data = json_object();
    if (page || call_option(call, OPTION_JSON))
        sweep_fill_json(sweep, data);
    if (page && !error_failed(&call->error) &&
        page_write(page, PAGE_SWEEP, data, NULL, &call->error))
        report_file(&call->text, page);
    json_object_update_new(call->json, data);
    report_set(call->json, "file", report_string(store->path));
    sweep_print_results(sweep, call_option(call, OPTION_ALL), &call->text);
    if (call_option(call, OPTION_CSV)) {
        text_free(&call->text);
        call->text = table;
    } else {
        text_free(&table);
    }
    return !error_failed(&call->error);
}

static bool plan_and_run(Sweep *sweep, SweepStore *store)
{
    Invocation *call = sweep->call;
    int64_t threads = host_usable_processors(), most = DEFAULT_MAX_POINTS;
    progress_update(&call->progress, "check", 0);
    if (!call_count(call, OPTION_THREADS, 1, HOST_MAX_THREADS, &threads) ||
        !call_count(call, OPTION_MAX_POINTS, 1, SWEEP_MOST_POINTS, &most) || !read_shard(sweep) ||
        !sweep_read_axes(sweep) || !sweep_list_points(sweep, most))
        return false;
    store->path = name_table(sweep);
    if (!store->path || !check_page(sweep, store->path) || !sweep_find_keys(sweep) ||
        !sweep_store_read(sweep, store))
        return false;
    bool is_dry = call_option(call, OPTION_DRY_RUN);
    if (!is_dry && !sweep_store_open(sweep, store))
        return false;
    sweep_print_axes(sweep, &call->text);
    report_counts(sweep, &call->text);
    if (!is_dry)
        return sweep_run(sweep, store, (int)threads) && sweep_find_front(sweep) &&
               deliver(sweep, store);
    sweep_fill_json(sweep, call->json);
    json_object_del(call->json, "points");
    return true;
}

static bool run_sweep(Invocation *call)
{
    Sweep sweep = {call};
    SweepStore store = {.journal = -1};
    bool ok = plan_and_run(&sweep, &store);
    sweep_store_close(&store);
    for (int p = 0; p < sweep.points.count; p++)
        json_decref(sweep.points.items[p].result);
    return ok;
}

const Command command_sweep = {
    "sweep",
    "MODEL...",
    "Profile models over ranges of targets, attributes, sizes, precisions and chips.",
    "-t and --precision take lists, and --set, --dim, --length and --chips also ranges with a "
    "step:\n"
    "  --set scratchpad.size=256KiB..16MiB:x2 --set matrix.rows,matrix.cols=32,64\n"
    "  --dim batch=1..8:+1\n"
    "Each combination is a row of a CSV file. The same command resumes an interrupted sweep.",
    (WITH_COMPILING & ~(WITH_DUMPS | WITH(SAVE_RANGES))) | WITH(SKIP) | WITH(OUTPUT_FILE) |
        WITH(THREADS) | WITH(ALL) | WITH(CSV) | WITH(HTML) | WITH(SHARD) | WITH(MERGE) |
        WITH(ENTRY) | WITH(LENGTH) | WITH(MAX_POINTS) | WITH(RESTART) | WITH(DRY_RUN),
    run_sweep};
