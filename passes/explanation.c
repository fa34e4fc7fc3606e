#include "passes/explanation.h"

#include "passes/pass.h"

static const char *const reasons[CUT_COUNT] = {
    [CUT_UNCHOSEN] = "fusion is switched off",
    [CUT_ALONE] = "on this family a gather is a kernel of its own",
    [CUT_CONCAT] = "its parts are written side by side by the kernels that compute them",
    [CUT_REGION] = "it lies across the edge of a branch or a loop",
    [CUT_SHARED] = "another kernel needs it too, and nothing is computed twice",
    [CUT_OPERAND] = "it is the operand of a product, and cannot be its prologue",
    [CUT_PROLOGUE] =
        "it is the operand of a product, and as a prologue it would be slower or too large",
    [CUT_SCORES] = "attention fuses one product, of its values' type and at most twice their width",
    [CUT_CODES] = "a product reads packed values and their scales as they are stored",
    [CUT_INDICES] = "a gather reads its table and indices as they are stored",
    [CUT_WINDOW] = "it is read through windows or padding",
    [CUT_READ_TWICE] = "this kernel reads it in more than one order",
    [CUT_FULL] = "this kernel has as many steps or operands as one may",
    [CUT_SECOND] = "this kernel's loops already serve a product or other reductions",
    [CUT_EPILOGUE] = "as the epilogue of its product, it runs while the matrix unit works",
    [CUT_RESHAPED] = "no one nest of loops walks it on both sides of a view",
};

static const char *keep(Explanation *explanation, const char *string)
{
    const char *copy = arena_string(&explanation->arena, string);
    explanation->has_failed |= !copy;
    return copy ? copy : "";
}

const char *explanation_take(Explanation *explanation, Text *text)
{
    const char *kept = keep(explanation, text_string(text));
    explanation->has_failed |= text->failed;
    text_free(text);
    return kept;
}

static const char *name_of(Explanation *explanation, const IrNode *node)
{
    return keep(explanation, ir_node_label(node));
}

void explanation_restart(Explanation *explanation)
{
    if (explanation) {
        arena_free(&explanation->arena);
        *explanation = (Explanation){0};
    }
}

void pass_remark(const PassContext *context, const IrNode *node, const char *format, ...)
{
    Explanation *explanation = context->explanation;
    if (!explanation)
        return;
    Text text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_format_va(&text, format, arguments);
    va_end(arguments);
    Remark remark = {explanation->pass, name_of(explanation, node),
                     explanation_take(explanation, &text)};
    explanation->has_failed |= !ARRAY_PUSH(&explanation->arena, &explanation->remarks, remark);
}

void explanation_note_cuts(Explanation *explanation, const Kernel *kernel)
{
    for (const KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count;
         step++) {
        if (!kernel_step_is_transfer(step))
            continue;
        while (explanation->cuts.count <= step->access.tensor && !explanation->has_failed)
            explanation->has_failed =
                !ARRAY_PUSH(&explanation->arena, &explanation->cuts, CUT_UNCHOSEN);
        if (!explanation->has_failed && !explanation->cuts.items[step->access.tensor])
            explanation->cuts.items[step->access.tensor] = step->cut;
    }
}

void explanation_revise_cut(Explanation *explanation, IrValue value, KernelCut cut)
{
    if (value < explanation->cuts.count)
        explanation->cuts.items[value] = cut;
}

static bool is_first_to_load(const Kernel *kernel, const KernelStep *step)
{
    for (const KernelStep *other = kernel->steps; other < step; other++) {
        if (kernel_step_is_transfer(other) && other->access.tensor == step->access.tensor)
            return false;
    }
    return kernel_step_is_transfer(step);
}

ExplainedKernel *explanation_add_kernel(Explanation *explanation, const IrGraph *graph,
                                        const Kernel *kernel, const TileKernel *named)
{
    Arena *arena = &explanation->arena;
    ExplainedKernel out = {keep(explanation, named->name), .cores = kernel->portion.cores,
                           .stays_on_chip = kernel->store.is_resident};
    bool ok = true;
    for (int i = 0; i < named->origins.count && ok; i++)
        ok = ARRAY_PUSH(arena, &out.nodes, keep(explanation, named->origins.names[i]));
    for (const KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count && ok;
         step++) {
        IrValue value = step->access.tensor;
        if (!is_first_to_load(kernel, step) || !kernel_computes(ir_graph_node(graph, value)))
            continue;
        KernelCut cut = value < explanation->cuts.count ? explanation->cuts.items[value] : 0;
        Remark remark = {"fuse", name_of(explanation, ir_graph_node(graph, value)), reasons[cut]};
        ok = ARRAY_PUSH(arena, &out.cuts, remark);
    }
    ok = ok && ARRAY_PUSH(arena, &explanation->kernels, out);
    explanation->has_failed |= !ok;
    return ok ? &explanation->kernels.items[explanation->kernels.count - 1] : NULL;
}
