/* A model whose cache grows has a second entry, for one token at a time, and in a pipeline each
 * entry has several stages. Each of those is compiled on its own, and they are joined. Only the
 * first is dumped and explained. */
#include <stdlib.h>

#include "compiler/backend.h"
#include "compiler/compile_steps.h"
#include "support/file.h"

/* What a stage's first entry leaves for its second. */
typedef struct {
    SharedConstants constants;
    const TileProgram *tiles;
} Stage;

static bool has_two_entries(const char *path, const CompileOptions *options)
{
    return !options->gemm && !options->imported && !file_has_extension(path, ".kir") &&
           compile_can_read_again(path, options->bindings.libraries) &&
           onnx_has_prefill(path, &options->bindings);
}

static bool add_part(Program **program, const char *path, CompileOptions options, Stage *stage,
                     Error *error)
{
    OnnxOmissions listed_again;
    if (*program)
        options = compile_quietly(options, &listed_again);
    if (*program)
        options.pin_count = 0;
    options.shared = stage ? &stage->constants : NULL;
    options.bindings.prefill = stage ? stage->tiles : NULL;
    Program *part = compile_best(path, options, error);
    if (!part)
        return false;
    if (stage && !stage->tiles) {
        stage->tiles = backend_module(part)->tiles;
        shared_constants_offer(&stage->constants, backend_module(part), error);
    }
    if (*program)
        backend_append(*program, part, error);
    else
        *program = part;
    return !error_failed(error);
}

/* The code is in the order in which it runs, but each entry starts with the stage of chip 0. */
static void reverse_stages(Program *program, int stages)
{
    for (ProgramEntry *run = program->entries.items;
         run < program->entries.items + program->entries.count; run += stages) {
        for (int i = 0; i < stages / 2; i++) {
            ProgramEntry swapped = run[i];
            run[i] = run[stages - 1 - i];
            run[stages - 1 - i] = swapped;
        }
    }
}

Program *compile_entries(const char *path, CompileOptions options, Error *error)
{
    int entries = has_two_entries(path, &options) ? 2 : 1;
    int count = options.parallelism.ways[PARALLEL_PIPELINE];
    Stage *stages = calloc((size_t)count, sizeof *stages);
    Program *program = NULL;
    bool ok = stages || error_no_memory(error);
    for (int part = 0; part < entries * count && ok; part++) {
        options.parallelism.stage = part % count;
        ok = add_part(&program, path, options, entries > 1 ? &stages[part % count] : NULL, error);
    }
    for (int s = 0; stages && s < count; s++)
        arena_free(&stages[s].constants.arena);
    free(stages);
    if (ok && program && count > 1) {
        reverse_stages(program, count);
        program->stages = parallelism_group(&options.parallelism, PARALLEL_PIPELINE);
    }
    if (ok && (entries * count == 1 || program_validate(program, error)))
        return program;
    program_destroy(program);
    return NULL;
}
