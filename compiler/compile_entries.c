/* A model whose cache grows has a second entry, for one token at a time, and in a pipeline each
 * entry has several stages. Each of those is compiled on its own, and they are joined. Only the
 * first is dumped and explained. */
#include "compiler/backend.h"
#include "compiler/compile_steps.h"
#include "passes/reverse.h"
#include "support/file.h"

/* What the first entry leaves for the second, for each stage. */
typedef struct {
    SharedConstants *constants;
    const TileProgram **tiles; /* and a NULL */
} Prefill;

static bool has_two_entries(const char *path, const CompileOptions *options)
{
    return compile_reads_file(options) && !file_has_extension(path, ".kir") &&
           compile_can_read_again(path, options->bindings.libraries) &&
           onnx_has_prefill(path, &options->bindings);
}

/* `prefill` is NULL if there is one entry. */
static bool add_part(Program **program, const char *path, CompileOptions options, Prefill *prefill,
                     Error *error)
{
    OnnxOmissions listed_again;
    int stage = options.parallelism.stage;
    if (*program) {
        options = compile_quietly(options, &listed_again);
        options.pin_count = 0;
    }
    options.shared = prefill ? &prefill->constants[stage] : NULL;
    options.bindings.prefill = prefill && prefill->tiles[stage] ? prefill->tiles : NULL;
    Program *part = compile_best(path, options, error);
    if (!part)
        return false;
    if (prefill && !prefill->tiles[stage]) {
        prefill->tiles[stage] = backend_module(part)->tiles;
        shared_constants_offer(&prefill->constants[stage], backend_module(part), error);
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
    for (int first = 0; first < program->entries.count; first += stages)
        REVERSE(program->entries.items + first, stages);
}

static Program *compile_parts(const char *path, CompileOptions options, int entries, Error *error)
{
    int count = options.parallelism.ways[PARALLEL_PIPELINE];
    Arena arena = {0};
    Prefill prefill = {ARENA_NEW(&arena, SharedConstants, count),
                       ARENA_NEW(&arena, const TileProgram *, count + 1)};
    Program *program = NULL;
    bool ok = (prefill.constants && prefill.tiles) || error_no_memory(error);
    for (int part = 0; part < entries * count && ok; part++) {
        options.parallelism.stage = part % count;
        ok = add_part(&program, path, options, entries > 1 ? &prefill : NULL, error);
    }
    for (int s = 0; prefill.constants && s < count; s++)
        arena_free(&prefill.constants[s].arena);
    arena_free(&arena);
    if (ok && program && count > 1) {
        reverse_stages(program, count);
        program->stages = parallelism_group(&options.parallelism, PARALLEL_PIPELINE);
    }
    if (ok && (entries * count == 1 || program_validate(program, error)))
        return program;
    if (ok && options.parallelism.chips > 1) { /* each entry was partitioned on its own */
        error->code = ERROR_UNSUPPORTED;
        error_prefix(error, "%s: its entries cannot be spread alike", path);
    }
    program_destroy(program);
    return NULL;
}

/* Each entry stores the terms of its weights in its own way, so the first may leave the second no
 * room. Without terms they share one copy. */
Program *compile_entries(const char *path, CompileOptions options, Error *error)
{
    int entries = has_two_entries(path, &options) ? 2 : 1;
    bool has_terms = false;
    options.has_terms = &has_terms;
    Program *program = compile_parts(path, options, entries, error);
    if (program || entries == 1 || !has_terms || error->code != ERROR_UNSUPPORTED)
        return program;
    error_clear(error);
    explanation_restart(options.explanation);
    if (options.bindings.omissions)
        options.bindings.omissions->nodes.count = 0;
    options.keeps_products_whole = true;
    return compile_parts(path, options, entries, error);
}
