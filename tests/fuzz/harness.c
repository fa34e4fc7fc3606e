#include "tests/fuzz/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "runtime/api_profile.h"
#include "targets/assembly.h"

/* A valid input may ask for any amount of work, so these bound what is done with it. */
enum { MAX_STEPS = 2000, MAX_BYTES = 1 << 20, MAX_NODES = 200, MAX_CHIPS_RUN = 8, MAX_PORTS = 64 };

static char directory[256], path[512];

static void remove_files(void)
{
    unlink(path);
    rmdir(directory);
}

const char *fuzz_path(const char *name)
{
    if (!*directory) {
        const char *parent = getenv("TMPDIR");
        snprintf(directory, sizeof directory, "%s/kiln-fuzz-XXXXXX", parent ? parent : "/tmp");
        fuzz_require(mkdtemp(directory) && atexit(remove_files) == 0, "a directory", &(Error){0});
    }
    snprintf(path, sizeof path, "%s/%s", directory, name);
    return path;
}

const char *fuzz_file(const char *name, const uint8_t *data, size_t size)
{
    FILE *file = fopen(fuzz_path(name), "wb");
    fuzz_require(file && fwrite(data, 1, size, file) == size && fclose(file) == 0, "a file",
                 &(Error){0});
    return path;
}

void fuzz_fail(const char *what, const Error *error)
{
    fprintf(stderr, "fuzz: expected %s: %s\n", what,
            error_failed(error) ? error_message(error) : "");
    abort();
}

void fuzz_accept(Error *error)
{
    fuzz_require(error->code != ERROR_INTERNAL, "no internal error", error);
    error_clear(error);
}

const Target *fuzz_target(size_t choice)
{
    static const char *const names[] = {"systolic", "simt", "wafer"};
    static const char *const small_mesh[] = {"mesh.rows=8", "mesh.cols=8"};
    static Target targets[COUNT_OF(names)];
    size_t index = choice % COUNT_OF(names);
    Error error = {0};
    if (!targets[index].family)
        fuzz_require(target_load(&targets[index], names[index], small_mesh,
                                 index == 2 ? COUNT_OF(small_mesh) : 0, &error),
                     "a target", &error);
    return &targets[index];
}

static bool is_small(const IrModule *module)
{
    const IrGraph *graph = module->graph;
    bool is_small = graph->nodes.count <= MAX_NODES;
    for (IrValue v = 0; v < graph->nodes.count && is_small; v++)
        is_small = shape_elements(&ir_graph_node(graph, v)->type.shape) <= MAX_BYTES / 64;
    return is_small;
}

void fuzz_compile(IrModule module, const Target *target, int level)
{
    if (!is_small(&module)) {
        ir_graph_destroy(module.graph);
        return;
    }
    const char *const disabled = "tile-search";
    CompileOptions options = {target, .level = level, .disabled = &disabled, .disabled_count = 1,
                              .threads = 1};
    Error error = {0};
    fuzz_use_program(compile_module(module, &options, &error));
    fuzz_accept(&error);
}

static bool are_small(const ProgramTensor *tensors, int count)
{
    bool small = count <= MAX_PORTS;
    for (int i = 0; i < count && small; i++)
        small = shape_elements(&tensors[i].shape) <= MAX_BYTES / 64;
    return small;
}

/* Zeros and ones, which suit every type and are mostly safe as indices. */
static const void *make_up(const kiln_tensor *input, Arena *arena)
{
    DType dtype = (DType)input->dtype;
    int64_t count = max_i64(kiln_tensor_bytes(input), 0) / dtype_size(dtype);
    void *data = arena_alloc(arena, (size_t)count + 1, (size_t)dtype_size(dtype));
    Scalar one = scalar_from_double(dtype, 1);
    for (int64_t i = 0; data && i < count; i += 1 + i % 7 % 3)
        scalar_store(one, data, i);
    return data;
}

/* Gives a hash of the outputs, or 0 if the run fails. */
static uint64_t run(const kiln_program *program, const char *entry, MachineOptions chosen)
{
    Arena arena = {0};
    kiln_tensor inputs[MAX_PORTS], outputs[MAX_PORTS];
    int count = 0;
    for (; kiln_program_input(program, entry, count, &inputs[count % MAX_PORTS]); count++)
        inputs[count].data = make_up(&inputs[count], &arena);
    kiln_machine *machine;
    Error error = {0};
    int output_count = kiln_program_output_count(program, entry);
    uint64_t hash =
        api_succeeded(
            kiln_machine_create(program, &(kiln_run_options){.machine = chosen}, &machine),
            &error) &&
        api_succeeded(kiln_machine_run(machine, entry, inputs, count, outputs, output_count),
                      &error);
    for (int i = 0; i < output_count && hash; i++)
        hash =
            XXH3_64bits_withSeed(outputs[i].data, (size_t)kiln_tensor_bytes(&outputs[i]), hash) | 1;
    kiln_machine_destroy(machine);
    arena_free(&arena);
    fuzz_accept(&error);
    return hash;
}

/* A program that passes the checks within the limit needs neither, and so takes the fastest ways.
 */
static void run_every_way(const kiln_program *program, const char *entry)
{
    run(program, entry, (MachineOptions){1, .limits = {MAX_STEPS}});
    uint64_t checked = run(
        program, entry, (MachineOptions){1, .check = true, .limits = {MAX_STEPS}, .traps = true});
    uint64_t plain = checked ? run(program, entry, (MachineOptions){1}) : 0;
    fuzz_require(plain == checked, "the outputs of the checked run", &(Error){0});
}

static void use_entry(const kiln_program *handle, const ProgramEntry *entry)
{
    const Program *program = api_program(handle);
    Error error = {0};
    kiln_profile_destroy(
        api_profile_create(program, entry, (TimingRequest){{MAX_STEPS}}, 100, &error));
    fuzz_accept(&error);
    bool is_small = program->constants.size_bytes <= MAX_BYTES &&
                    program->state_bytes <= MAX_BYTES && program->chips <= MAX_CHIPS_RUN;
    for (const ProgramEntry *stage = entry; stage < entry + program_stage_count(program); stage++)
        is_small = is_small && are_small(stage->inputs.items, stage->inputs.count) &&
                   are_small(stage->outputs.items, stage->outputs.count);
    if (is_small)
        run_every_way(handle, entry->name);
}

void fuzz_use_program(Program *program)
{
    Error error = {0};
    kiln_program *handle = api_adopt_program(program, &error);
    Text text = {0};
    if (handle && assembly_print_code(&text, program, NULL, &error)) {
        for (int i = 0; i < min_i64(program_named_count(program), 2); i++)
            use_entry(handle, program_named_entry(program, i));
    }
    text_free(&text);
    kiln_program_destroy(handle);
    fuzz_accept(&error);
}

#ifdef KILN_FUZZ
void __ubsan_get_current_report_data(const char **kind, const char **message, const char **file,
                                     unsigned *line, unsigned *column, char **address);
void __ubsan_on_report(void);

/* An empty array ends at NULL + 0. GCC, Clang from 20 and the next C allow that, but older Clangs
 * check it together with the overflow of pointers, which is a fault. */
__attribute__((visibility("default"))) void __ubsan_on_report(void)
{
    const char *kind, *message, *file;
    unsigned line, column;
    char *address;
    __ubsan_get_current_report_data(&kind, &message, &file, &line, &column, &address);
    if (strcmp(kind, "pointer-overflow") == 0 || strstr(kind, "nonzero-offset")) {
        fprintf(stderr, "%s:%u: runtime error: %s\n", file, line, message);
        abort();
    }
}
#endif
