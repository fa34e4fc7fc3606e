/* kiln export --cuda and --opencl */
#include "cli/export.h"
#include "cli/source.h"
#include "runtime/printer/kit.h"
#include "runtime/printer/listing.h"

/* CUDA's kernels go into several files, so that they compile side by side. */
enum { KERNELS_IN_A_FILE = 12, MOST_FILES = 32, NAMES_IN_A_LINE = 5 };

static const char *const common_files[] = {"model.h",   "message.h", "model.c",    "lengths.c",
                                           "program.h", "device.h",  "integers.h", "main.c",
                                           "npy.h",     "npy.c",     NULL};

static const struct {
    const char *name, *build, *files[8];
} dialects[] = {
    [DIALECT_CUDA] = {"cuda",
                      "build_cuda.cmake",
                      {"device_cuda.c", "dialect.cuh", "ptx.cuh", "lanes.h"}},
    [DIALECT_OPENCL] = {"opencl",
                        "build_opencl.cmake",
                        {"device_opencl.c", "opencl.h", "opencl.c"}},
};

static bool add_kit(ExportFolder *folder, const char *const *names)
{
    bool ok = true;
    for (; *names && ok; names++)
        ok = export_folder_add(folder, *names, kit_text(*names), strlen(kit_text(*names)));
    return ok;
}

/* Appends their files' names. */
static bool add_kernels(ExportFolder *folder, const Listing *listing, Text *names)
{
    bool is_cuda = listing->dialect == DIALECT_CUDA, ok = true;
    int64_t count = listing->kernels.count;
    int files = is_cuda && count ? (int)min_i64(ceil_div(count, KERNELS_IN_A_FILE), MOST_FILES) : 1;
    for (int file = 0; file < files && ok; file++) {
        char name[32];
        snprintf(name, sizeof name, "kernels.%s", is_cuda ? "cu" : "cl");
        if (files > 1)
            snprintf(name, sizeof name, "kernels_%02d.cu", file);
        text_format(names, "%s%s", file && file % NAMES_IN_A_LINE == 0 ? "\n            " : " ",
                    name);
        Text text = {0};
        listing_print_kernels(&text, listing, (int)(count * file / files),
                              (int)(count * (file + 1) / files));
        ok = export_folder_add_text(folder, name, &text);
    }
    return ok;
}

static bool add_kernels_and_build(ExportFolder *folder, const Listing *listing)
{
    static const char mark[] = "@device@";
    const char *common = kit_text("build.cmake"), *gap = strstr(common, mark);
    Text build = {0};
    text_format(&build, "%.*sset(kernels", (int)(gap - common), common);
    bool ok = add_kernels(folder, listing, &build);
    text_format(&build, ")\n\n%s%s", kit_text(dialects[listing->dialect].build),
                gap + strlen(mark));
    return export_folder_add_text(folder, "CMakeLists.txt", &build) && ok;
}

/* The weights end with their checksum, which the program has too, so that it can refuse others. */
static bool add_weights_and_program(ExportFolder *folder, const Listing *listing,
                                    const Program *program)
{
    Error *error = &folder->call->error;
    const Sink *weights = export_folder_create(folder, "weights.bin");
    if (!weights || !program_write_constants(program, weights, error))
        return false;
    uint64_t stamp = export_folder_checksum(weights, error);
    Text text = {0};
    listing_print_program(&text, listing, program, stamp);
    return export_folder_add_text(folder, "program.c", &text) &&
           sink_write(weights, &stamp, sizeof stamp, error);
}

static bool fill(ExportFolder *folder, const Listing *listing, const Program *program)
{
    return add_kernels_and_build(folder, listing) && add_kit(folder, common_files) &&
           add_kit(folder, dialects[listing->dialect].files) &&
           add_weights_and_program(folder, listing, program);
}

static bool check_program(const Program *program, Error *error)
{
    if (program_lacks_constants(program))
        return error_set(error, ERROR_INPUT,
                         "it has no weights; compile the model without --no-weights");
    for (int e = 0; e < program->entries.count; e++) {
        const ProgramEntry *entry = &program->entries.items[e];
        for (int i = 0; i < entry->states.count; i++) {
            const ProgramState *state = &entry->states.items[i];
            if (state->before.address != PROGRAM_IN_PLACE ||
                state->after.address != PROGRAM_IN_PLACE)
                return error_set(
                    error, ERROR_UNSUPPORTED,
                    "its state is fed and fetched, but an export keeps state in place");
        }
    }
    return program_check_constants(program, error);
}

static bool export_source(Invocation *call, const char *directory, Dialect dialect)
{
    if (!source_open(call))
        return false;
    const Program *program = api_program(call->program);
    Listing listing = {0};
    ExportFolder folder;
    progress_update(&call->progress, "export", 0);
    if (!check_program(program, &call->error) ||
        !listing_print(&listing, program, dialect, &call->error)) {
        error_prefix(&call->error, "%s", call->operand);
    } else if (export_folder_open(&folder, call, directory, dialects[dialect].name)) {
        fill(&folder, &listing, program);
        export_folder_finish(&folder);
    }
    listing_free(&listing);
    return !error_failed(&call->error);
}

bool export_cuda(Invocation *call, const char *directory)
{
    return export_source(call, directory, DIALECT_CUDA);
}

bool export_opencl(Invocation *call, const char *directory)
{
    return export_source(call, directory, DIALECT_OPENCL);
}
