#include "passes/kernel_writer.h"

#include "passes/family.h"
#include "passes/halo.h"
#include "passes/staging.h"

static bool add_kernel(KernelWriter *w, TileKernel out, const Kernel *kernel, const Tiling *tiling,
                       int destination, Error *error)
{
    Placement placement;
    pass_family(w->target)->place(&placement, kernel, tiling->mapping);
    TilingTensors tensors = {w->tensors, destination, w->program->tensors.count};
    Halo halo;
    if (tiling->halo_step && halo_find(&halo, kernel, tiling->halo_step - 1) &&
        !ARRAY_PUSH(w->arena, &w->program->tensors,
                    (TileTensor){TILE_TEMPORARY, out.name, kernel->steps[halo.step].dtype,
                                 halo.shape, .address = TILE_UNPLANNED}))
        return error_no_memory(error);
    Arena *arena = w->arena;
    if (!tiling_emit(&w->draft, kernel, tiling, &placement, &tensors, arena, error))
        return false;
    out.spread = w->draft.spread;
    out.place = w->draft.place;
    return (ARRAY_KEEP(arena, &out.buffers, &w->draft.buffers) &&
            ARRAY_KEEP(arena, &out.statements, &w->draft.statements) &&
            ARRAY_PUSH(arena, &w->program->kernels, out)) ||
           error_no_memory(error);
}

const char *kernel_name_part(Arena *arena, const char *whole, const char *ending)
{
    if (!*ending)
        return whole;
    Text text = {0};
    text_format(&text, "%s%s", whole, ending);
    return text_keep(&text, arena);
}

static bool add_split_kernel(KernelWriter *w, TileKernel out, const Kernel *kernel,
                             const KernelTiling *tiling, int destination, Error *error)
{
    static const char *const endings[PART_COUNT] = {"", " (rest)", " (finish)"};
    Kernel *parts = w->parts;
    IrValue partials = w->partials;
    kernel_split(kernel, tiling->split, partials, parts);
    const Kernel *first = &parts[PART_STRETCHES];
    TileTensor tensor = {TILE_TEMPORARY, out.name, kernel_result_dtype(first),
                         parts[PART_FINISH].nest, .address = TILE_UNPLANNED};
    w->tensors[partials] = w->program->tensors.count;
    bool ok = ARRAY_PUSH(w->arena, &w->program->tensors, tensor) || error_no_memory(error);
    for (int p = PART_COUNT - 1; p >= 0 && ok; p--) {
        if (!parts[p].step_count)
            continue;
        TileKernel part = {kernel_name_part(w->arena, out.name, endings[p]), out.origins,
                           .depth = out.depth, .useful = out.useful};
        ok = (part.name || error_no_memory(error)) &&
             add_kernel(w, part, &parts[p], &tiling->parts[p],
                        p == PART_FINISH ? destination : w->tensors[partials], error);
    }
    return ok;
}

/* Gives each of the `staged` loads a copy to read. Kernels are written last first, so those
 * that make the copies follow. */
static bool add_staged_kernel(KernelWriter *w, TileKernel out, Kernel *kernel, const Tiling *tiling,
                              uint64_t staged, int destination, Error *error)
{
    if (!staged)
        return add_kernel(w, out, kernel, tiling, destination, error);
    KernelStep *load = &kernel->steps[__builtin_ctzll(staged)];
    int *home = &w->tensors[load->access.tensor];
    Staging staging = {*home, w->program->tensors.count, staging_part(kernel, &load->access),
                       tiling->dealt || kernel->portion.block ? w->target->cores.count : 1,
                       w->target->scratchpad.size_bytes - kernel->taken_bytes};
    TileTensor copy = {TILE_SHARED, w->program->tensors.items[*home].name, load->dtype,
                       SHAPE(staging.part.rows, staging.part.length), .address = TILE_UNPLANNED};
    TileKernel before = {kernel_name_part(w->arena, out.name, " (stage)"), out.origins,
                         .depth = out.depth};
    if (!before.name || !ARRAY_PUSH(w->arena, &w->program->tensors, copy))
        return error_no_memory(error);
    staging_redirect(&load->access, staging.part);
    *home = staging.to;
    bool ok = add_staged_kernel(w, out, kernel, tiling, staged & (staged - 1), destination, error);
    *home = staging.from;
    return ok && staging_emit(&before, staging, load->dtype, w->arena, error) &&
           (ARRAY_PUSH(w->arena, &w->program->kernels, before) || error_no_memory(error));
}

bool kernel_write(KernelWriter *writer, TileKernel out, const Kernel *kernel,
                  const KernelTiling *tiling, int destination, Error *error)
{
    if (tiling->parts->staged) {
        *writer->parts = *kernel;
        return add_staged_kernel(writer, out, writer->parts, tiling->parts, tiling->parts->staged,
                                 destination, error);
    }
    return tiling->split.stretch
               ? add_split_kernel(writer, out, kernel, tiling, destination, error)
               : add_kernel(writer, out, kernel, tiling->parts, destination, error);
}

/* Tells apart the kernels that only store a value for a branch or a loop. */
static const char *purpose_of(const IrGraph *graph, const Kernel *kernel)
{
    IrOp op = ir_graph_node(graph, kernel->anchor)->op;
    if (op != IR_IF && op != IR_ELSE && op != IR_LOOP && op != IR_END)
        return "";
    switch (ir_graph_node(graph, kernel->store.tensor)->op) {
    case IR_CARRIED: return op == IR_LOOP ? " (first)" : " (next)";
    case IR_RESULT: return " (result)";
    default: return " (flag)";
    }
}

const char *kernel_name(Arena *arena, const IrGraph *graph, const Kernel *kernel)
{
    if (kernel->copy_to_output != KERNEL_NO_COPY)
        return graph->outputs.items[kernel->copy_to_output].name;
    return kernel_name_part(arena, ir_node_label(ir_graph_node(graph, kernel->anchor)),
                            purpose_of(graph, kernel));
}
