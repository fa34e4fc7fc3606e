/* The part of building a program that every family shares: the signature, the map from code to
 * kernels, and the constants, whose recipes are evaluated one at a time as they are written. */
#include "compiler/backend.h"

#include <stdlib.h>

#include "compiler/describe.h"
#include "compiler/signature.h"
#include "compiler/system.h"
#include "ir/interpreter.h"
#include "ir/taps.h"
#include "targets/format.h"

static const Backend *const backends[] = {[FAMILY_SYSTOLIC] = &systolic_backend,
                                          [FAMILY_SIMT] = &simt_backend,
                                          [FAMILY_WAFER] = &wafer_backend};

typedef struct {
    IrModule module;
    int *sources; /* the tile kernel behind each of the program's */
    const Program *program;
    Program *next; /* that has been appended, and is owned */
} Recipes;

static bool write_constant(const IrGraph *graph, const TileTensor *tensor, void *room,
                           const Sink *sink, Error *error)
{
    const IrNode *node = ir_graph_node(graph, tensor->value);
    if (!node->data && !ir_evaluate_constant(graph, tensor->value, room, error))
        return false;
    return sink_write(sink, node->data ? node->data : room, (size_t)tile_tensor_bytes(tensor),
                      error);
}

/* The planner lays constants out in the order of the tensors, after those of earlier entries. */
static bool produce_part(const Recipes *recipes, const Sink *sink, int64_t *size_bytes,
                         Error *error)
{
    const TileProgram *tiles = recipes->module.tiles;
    const TileTensor *begin = tiles->tensors.items, *end = begin + tiles->tensors.count;
    int64_t largest = 0, written = tiles->shared_bytes;
    for (const TileTensor *tensor = begin; tensor < end; tensor++) {
        if (tensor->kind == TILE_CONSTANT &&
            !ir_graph_node(recipes->module.graph, tensor->value)->data)
            largest = max_i64(largest, tile_tensor_bytes(tensor));
    }
    void *room = malloc((size_t)largest + 1);
    bool ok = room || error_no_memory(error);
    for (const TileTensor *tensor = begin; tensor < end && ok; tensor++) {
        if (tensor->kind != TILE_CONSTANT || tensor->address < tiles->shared_bytes)
            continue;
        ok = sink_write_zeros(sink, (size_t)(tensor->address - written), error) &&
             write_constant(recipes->module.graph, tensor, room, sink, error);
        written = tensor->address + tile_tensor_bytes(tensor);
    }
    free(room);
    *size_bytes = written;
    return ok;
}

static const Recipes *next_of(const Recipes *recipes)
{
    return recipes->next ? recipes->next->constants.context : NULL;
}

/* A chip has the constants of each entry of its stage. */
static bool produce_image(void *context, int chip, const Sink *sink, int64_t *size_bytes,
                          Error *error)
{
    bool ok = true;
    for (const Recipes *recipes = context; recipes && ok; recipes = next_of(recipes)) {
        IrSystem *system = &recipes->module.graph->system;
        system->chip = 1 + chip;
        ok = !system_has_chip(system, chip) || produce_part(recipes, sink, size_bytes, error);
        system->chip = 0;
    }
    return ok;
}

static bool produce_constants(void *context, const Sink *sink, Error *error)
{
    return system_produce(((const Recipes *)context)->program, produce_image, context, sink, error);
}

static void release_recipes(void *context)
{
    const Recipes *recipes = context;
    program_destroy(recipes->next);
    ir_graph_destroy(recipes->module.graph);
}

static void size_memories(Program *program, const TileProgram *tiles)
{
    program->constants.size_bytes = tiles->shared_bytes;
    for (int i = 0; i < tiles->tensors.count; i++) {
        const TileTensor *tensor = &tiles->tensors.items[i];
        int64_t *size =
            tensor->kind == TILE_CONSTANT ? &program->constants.size_bytes : &program->dram_bytes;
        if (tensor->address == TILE_UNPLANNED || tensor->kind == TILE_RESIDENT || tensor->state)
            continue;
        *size = max_i64(*size, tensor->address + tile_tensor_bytes(tensor));
        if (tensor->kind == TILE_SHARED)
            program->sram_bytes = max_i64(program->sram_bytes, tile_tensor_end(tensor));
    }
}

static bool add_notes(Program *program, const IrGraph *graph)
{
    bool ok = true;
    for (int i = 0; i < graph->notes.count && ok; i++)
        ok = ARRAY_PUSH(&program->arena, &program->notes, graph->notes.items[i]);
    return ok;
}

static bool add_values(Program *program, const IrGraph *graph)
{
    bool ok = true;
    for (int t = 0; t < graph->taps.count && ok; t++) {
        const IrTap *tap = &graph->taps.items[t];
        ok = ARRAY_PUSH(&program->arena, &program->values,
                        (ProgramValue){tap->name, tap->node, tap->why_lost ? tap->why_lost : ""});
    }
    return ok;
}

static bool add_kernels(Program *program, const Recipes *recipes, const Backend *backend,
                        Error *error)
{
    const TileProgram *tiles = recipes->module.tiles;
    Linking linking = {program, tiles};
    if (backend->survey && !backend->survey(&linking, error))
        return false;
    for (int k = 0; k < tiles->kernels.count + 2; k++)
        recipes->sources[k] = DESCRIBE_NO_SOURCE;
    bool has_halted = false, passes_on = system_passes(&recipes->module, TILE_OUTPUT);
    if (!system_emit_passing(&linking, &recipes->module, TILE_INPUT, error))
        return false;
    for (int k = 0; k < tiles->kernels.count; k++) {
        const TileKernel *kernel = &tiles->kernels.items[k];
        ProgramKernel range = {kernel->name, program->code.count, .useful = kernel->useful};
        has_halted = k == tiles->kernels.count - 1 && !kernel->mark.kind && !passes_on;
        if (tile_mark_is_link(kernel->mark) ? !system_emit_link(&linking, kernel, error)
            : kernel->mark.kind
                ? !backend->emit_mark(&linking, kernel, error)
                : !backend->emit_kernel(&linking, kernel, has_halted, &range.tasks, error))
            return error_prefix(error, "kernel %d", k);
        range.end = program->code.count;
        range.nodes.items = (const char **)kernel->origins.names;
        range.nodes.count = range.nodes.capacity = kernel->origins.count;
        if (range.end == range.start)
            continue;
        recipes->sources[program->kernels.count] = k;
        if (!ARRAY_PUSH(&program->arena, &program->kernels, range))
            return error_no_memory(error);
    }
    return system_emit_passing(&linking, &recipes->module, TILE_OUTPUT, error) &&
           (has_halted ||
            backend->emit_kernel(&linking, &(TileKernel){0}, true, &(ProgramTasks){0}, error)) &&
           backend->add_notes(&linking, error);
}

/* Names are borrowed from the graph, which lives as long as the program. */
Program *backend_link(IrModule module, const Target *target, Error *error)
{
    Program *program = program_create(target, error);
    Recipes *recipes = ARENA_NEW(&module.graph->arena, Recipes, 1);
    int *sources = ARENA_NEW(&module.graph->arena, int, module.tiles->kernels.count + 2);
    if (!program || !recipes || !sources || !signature_add_entry(program, &module, error) ||
        !add_notes(program, module.graph) || !add_values(program, module.graph)) {
        error_no_memory(error);
        program_destroy(program);
        ir_graph_destroy(module.graph);
        return NULL;
    }
    size_memories(program, module.tiles);
    *recipes = (Recipes){module, sources, program};
    program->constants = (ProgramConstants){program->constants.size_bytes, NULL, produce_constants,
                                            release_recipes, recipes};
    const Backend *backend = backends[target->family];
    if (system_adopt(program, &module, error) && add_kernels(program, recipes, backend, error) &&
        program_validate(program, error) && (!backend->check || backend->check(program, error)))
        return program;
    program_destroy(program);
    return NULL;
}

/* A node that another stage computes has not left the program. */
static void merge_fates(Provenance *model, const Provenance *later)
{
    for (int i = 0; i < model->nodes.count && model->nodes.count == later->nodes.count; i++) {
        ModelNode *node = &model->nodes.items[i];
        if (strcmp(node->pass, "partition") == 0 || later->nodes.items[i].fate == FATE_KEPT)
            *node = later->nodes.items[i];
    }
}

bool backend_append(Program *program, Program *later, Error *error)
{
    Recipes *last = program->constants.context;
    while (last->next)
        last = last->next->constants.context;
    last->next = later;
    if (!later->constants.produce)
        program->constants.produce = NULL;
    if (strcmp(program->entries.items->name, later->entries.items->name) == 0)
        merge_fates(&program->model, &later->model);
    return system_join_images(program, later, error) && program_append(program, later, error);
}

bool backend_describe(Program *program, Error *error)
{
    const Recipes *recipes = program->constants.context;
    return describe_program(program, &recipes->module, recipes->sources, error);
}

const IrModule *backend_module(const Program *program)
{
    return &((const Recipes *)program->constants.context)->module;
}

const IrTap *backend_taps(const Program *program)
{
    return backend_module(program)->graph->taps.items;
}

bool backend_note(Program *program, Error *error, const char *format, ...)
{
    Text text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_format_va(&text, format, arguments);
    va_end(arguments);
    bool is_known = false;
    for (int i = 0; i < program->notes.count; i++)
        is_known |= strcmp(program->notes.items[i], text_string(&text)) == 0;
    const char *note = is_known ? NULL : text_keep(&text, &program->arena);
    text_free(&text);
    return is_known || (note && ARRAY_PUSH(&program->arena, &program->notes, note)) ||
           error_no_memory(error);
}

bool backend_note_missing_formats(Program *program, const TileProgram *tiles, const char *unit,
                                  Error *error)
{
    for (int k = 0; k < tiles->kernels.count; k++) {
        const TileKernel *kernel = &tiles->kernels.items[k];
        for (int s = 0; s < kernel->statements.count; s++) {
            const TileStatement *statement = &kernel->statements.items[s];
            if (statement->op != TILE_DOT)
                continue;
            Factors factors = tile_factors(tiles, kernel, statement);
            int format = format_of_factors(&program->target, &factors);
            if (!format_find(&program->target, format) &&
                !backend_note(program, error,
                              "the matrix unit has no %s format, so those products run on %s",
                              format_name(format), unit))
                return false;
        }
    }
    return true;
}
