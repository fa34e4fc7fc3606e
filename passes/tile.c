/* Tile: lowers a graph to the tile IR. Each stored value becomes a tensor, and each kernel loops
 * over tiles. Kernels of one form are searched once. */
#include "passes/family.h"
#include "passes/halo.h"
#include "passes/rewrite.h"
#include "support/table.h"

typedef struct {
    IrGraph *graph;
    const PassContext *context;
    TileProgram *program;
    Arena scratch;
    int *tensors;    /* for each value, or -1; and one more, for the partial results of a split */
    Kernel *kernels; /* room for one in the family's layout, and for its parts */
    int first_output;
    Table forms; /* from a kernel's key to its tiling */
    ARRAY(KernelTiling) tilings;
    Text key;
    TileKernel draft;
    const KernelTiling *surveyed; /* the next kernel's, if the family chooses them all at once */
} Lowering;

static const char *origin_of(const IrNode *node, const char *otherwise)
{
    return node->origins.count ? node->origins.names[0] : otherwise;
}

static bool add_tensor(Lowering *l, TileTensorKind kind, const char *name, IrValue value)
{
    const IrType *type = &ir_graph_node(l->graph, value)->type;
    TileTensor tensor = {
        kind, name, type->dtype, type->shape, kind == TILE_CONSTANT ? value : 0, TILE_UNPLANNED};
    bool is_home = kind != TILE_OUTPUT || kernel_computes(ir_graph_node(l->graph, value));
    if (l->tensors[value] < 0 && is_home)
        l->tensors[value] = l->program->tensors.count;
    return ARRAY_PUSH(&l->graph->arena, &l->program->tensors, tensor);
}

static bool need_tensor(Lowering *l, IrValue value)
{
    const IrNode *node = ir_graph_node(l->graph, value);
    return l->tensors[value] >= 0 ||
           add_tensor(l, node->is_constant ? TILE_CONSTANT : TILE_TEMPORARY, origin_of(node, ""),
                      value);
}

static bool add_signature(Lowering *l)
{
    bool ok = true;
    for (IrValue v = 0; v < l->graph->nodes.count && ok; v++) {
        const IrNode *node = ir_graph_node(l->graph, v);
        l->tensors[v] = -1;
        ok = node->op != IR_INPUT || add_tensor(l, TILE_INPUT, node->name, v);
    }
    l->first_output = l->program->tensors.count;
    for (int i = 0; i < l->graph->outputs.count && ok; i++)
        ok = add_tensor(l, TILE_OUTPUT, l->graph->outputs.items[i].name,
                        l->graph->outputs.items[i].value);
    return ok;
}

static const KernelTiling *find_tiling(Lowering *l, const Kernel *kernel, Error *error)
{
    if (l->surveyed)
        return l->surveyed++;
    l->key.length = 0;
    kernel_add_to_key(&l->key, kernel);
    int64_t known =
        l->key.failed ? TABLE_MISSING : table_get(&l->forms, l->key.data, l->key.length);
    if (known != TABLE_MISSING)
        return &l->tilings.items[known];
    KernelTiling tiling;
    if (!pass_family(l->context->target)->choose(&tiling, kernel, l->context, error))
        return NULL;
    if (l->key.failed ||
        !table_put(&l->forms, &l->scratch, l->key.data, l->key.length, l->tilings.count) ||
        !ARRAY_PUSH(&l->scratch, &l->tilings, tiling))
        error_no_memory(error);
    return error_failed(error) ? NULL : &l->tilings.items[l->tilings.count - 1];
}

/* A view that ends the lowering of another kernel's node does not make that node this kernel's. */
static bool is_upstream(const IrGraph *graph, const IrNode *node, const char *origin)
{
    if (!ir_has_trait(node, IR_VIEW))
        return false;
    while (ir_has_trait(node, IR_VIEW) && ir_has_origin(node->origins, origin))
        node = ir_graph_node(graph, node->inputs[0]);
    return ir_has_origin(node->origins, origin);
}

/* Lists each origin of the kernel's members once, in the model's order. */
static bool collect_origins(Lowering *l, const Kernel *kernel, IrOrigins *origins)
{
    Arena arena = {0};
    Table seen = {0};
    ARRAY(const char *) names = {0};
    bool ok = true;
    for (int m = kernel->member_count - 1; m >= 0; m--) {
        const IrNode *node = ir_graph_node(l->graph, kernel->members[m]);
        for (int i = 0; i < node->origins.count && ok; i++) {
            const char *name = node->origins.names[i];
            if (table_get_name(&seen, name) == TABLE_MISSING &&
                (kernel->members[m] == kernel->root || !is_upstream(l->graph, node, name)))
                ok = table_put_name(&seen, &arena, name, 0) &&
                     ARRAY_PUSH(&l->graph->arena, &names, name);
        }
    }
    arena_free(&arena);
    *origins = (IrOrigins){names.count, names.items};
    return ok;
}

/* `out` has its name and origins. */
static bool add_kernel(Lowering *l, TileKernel out, const Kernel *kernel, const Tiling *tiling,
                       int destination, Error *error)
{
    Placement placement;
    pass_family(l->context->target)->place(&placement, kernel, tiling->mapping);
    TilingTensors tensors = {l->tensors, destination, l->program->tensors.count};
    Halo halo;
    if (tiling->halo_step && halo_find(&halo, kernel, tiling->halo_step - 1) &&
        !ARRAY_PUSH(&l->graph->arena, &l->program->tensors,
                    (TileTensor){TILE_TEMPORARY, out.name, kernel->steps[halo.step].dtype,
                                 halo.shape, .address = TILE_UNPLANNED}))
        return error_no_memory(error);
    Arena *arena = &l->graph->arena;
    if (!tiling_emit(&l->draft, kernel, tiling, &placement, &tensors, arena, error))
        return false;
    out.spread = l->draft.spread;
    out.place = l->draft.place;
    return (ARRAY_KEEP(arena, &out.buffers, &l->draft.buffers) &&
            ARRAY_KEEP(arena, &out.statements, &l->draft.statements) &&
            ARRAY_PUSH(arena, &l->program->kernels, out)) ||
           error_no_memory(error);
}

static const char *name_part(Lowering *l, const char *whole, const char *ending)
{
    if (!*ending)
        return whole;
    Text text = {0};
    text_format(&text, "%s%s", whole, ending);
    const char *name = text.failed ? NULL : arena_string(&l->graph->arena, text_string(&text));
    text_free(&text);
    return name;
}

static bool add_split_kernel(Lowering *l, TileKernel out, const Kernel *kernel,
                             const KernelTiling *tiling, int destination, Error *error)
{
    static const char *const endings[PART_COUNT] = {"", " (rest)", " (finish)"};
    Kernel *parts = &l->kernels[1];
    IrValue partials = l->graph->nodes.count;
    kernel_split(kernel, tiling->split, partials, parts);
    const Kernel *first = &parts[PART_STRETCHES];
    TileTensor tensor = {TILE_TEMPORARY, out.name, first->steps[first->step_count - 1].dtype,
                         parts[PART_FINISH].nest, .address = TILE_UNPLANNED};
    l->tensors[partials] = l->program->tensors.count;
    bool ok = ARRAY_PUSH(&l->graph->arena, &l->program->tensors, tensor) || error_no_memory(error);
    for (int p = PART_COUNT - 1; p >= 0 && ok; p--) {
        if (!parts[p].step_count)
            continue;
        TileKernel part = {name_part(l, out.name, endings[p]), out.origins, .depth = out.depth,
                           .useful = out.useful};
        ok = (part.name || error_no_memory(error)) &&
             add_kernel(l, part, &parts[p], &tiling->parts[p],
                        p == PART_FINISH ? destination : l->tensors[partials], error);
    }
    return ok;
}

static const Kernel *lay_out(Lowering *l, const Kernel *kernel)
{
    const PassFamily *family = pass_family(l->context->target);
    if (!family->lay_out)
        return kernel;
    l->kernels[0] = *kernel;
    family->lay_out(&l->kernels[0]);
    return &l->kernels[0];
}

static bool lower_mark(Lowering *l, const Kernel *kernel)
{
    const IrNode *node = ir_graph_node(l->graph, kernel->root);
    TileKernel out = {origin_of(node, ir_op_info[node->op].name), node->origins, kernel->mark,
                      kernel->depth};
    if (tile_mark_has_flag(out.mark)) {
        if (!need_tensor(l, kernel->root))
            return false;
        out.mark.flag = l->tensors[kernel->root];
    }
    return ARRAY_PUSH(&l->graph->arena, &l->program->kernels, out);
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

static bool lower_kernel(void *context, const Kernel *found, Error *error)
{
    Lowering *l = context;
    if (found->mark.kind)
        return lower_mark(l, found) || error_no_memory(error);
    const Kernel *kernel = lay_out(l, found);
    const IrNode *anchor = ir_graph_node(l->graph, kernel->anchor);
    bool is_copy = kernel->copy_to_output != KERNEL_NO_COPY;
    TileKernel out = {is_copy ? l->graph->outputs.items[kernel->copy_to_output].name
                              : name_part(l, origin_of(anchor, ir_op_info[anchor->op].name),
                                          purpose_of(l->graph, found)),
                      .depth = kernel->depth};
    out.useful = kernel->contraction >= 0 ? ir_useful_share(anchor) : (Share){0};
    bool ok = out.name && collect_origins(l, kernel, &out.origins) &&
              (is_copy || need_tensor(l, found->store.tensor));
    for (const KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count; step++)
        ok = ok && (!kernel_step_is_transfer(step) || need_tensor(l, step->access.tensor));
    if (!ok)
        return error_no_memory(error);
    int destination =
        is_copy ? l->first_output + kernel->copy_to_output : l->tensors[found->store.tensor];
    const KernelTiling *tiling = find_tiling(l, kernel, error);
    ok = tiling &&
         (tiling->split.stretch ? add_split_kernel(l, out, kernel, tiling, destination, error)
                                : add_kernel(l, out, kernel, tiling->parts, destination, error));
    return ok || ir_blame_node(anchor, error);
}

/* Kernels arrive last first, and so do the tensors that they read. This turns both round. */
static void put_in_order(TileProgram *program, int first_free_tensor)
{
    for (int i = 0, j = program->kernels.count - 1; i < j; i++, j--) {
        TileKernel kernel = program->kernels.items[i];
        program->kernels.items[i] = program->kernels.items[j];
        program->kernels.items[j] = kernel;
    }
    int mirror = first_free_tensor + program->tensors.count - 1;
    for (int i = first_free_tensor; i < mirror - i; i++) {
        TileTensor tensor = program->tensors.items[i];
        program->tensors.items[i] = program->tensors.items[mirror - i];
        program->tensors.items[mirror - i] = tensor;
    }
    for (int k = 0; k < program->kernels.count; k++) {
        const TileStatements *statements = &program->kernels.items[k].statements;
        TileMark *mark = &program->kernels.items[k].mark;
        if (tile_mark_has_flag(*mark))
            mark->flag = mirror - mark->flag;
        for (int s = 0; s < statements->count; s++) {
            TileRef *ref = (TileRef *)tile_tensor_ref(&statements->items[s]);
            if (ref && ref->index >= first_free_tensor)
                ref->index = mirror - ref->index;
        }
    }
}

/* Leaves in the graph only the recipes of the constants. */
static bool keep_recipes(IrGraph *graph, TileProgram *program, Error *error)
{
    TileTensor *tensors = program->tensors.items;
    graph->outputs.count = 0;
    for (int i = 0; i < program->tensors.count; i++) {
        if (tensors[i].kind == TILE_CONSTANT &&
            !ARRAY_PUSH(&graph->arena, &graph->outputs, (IrOutput){"", tensors[i].value}))
            return error_no_memory(error);
    }
    if (!rewrite_drop_dead(graph, false, error))
        return false;
    for (int i = 0, next = 0; i < program->tensors.count; i++) {
        if (tensors[i].kind == TILE_CONSTANT)
            tensors[i].value = graph->outputs.items[next++].value;
    }
    graph->outputs.count = 0;
    return true;
}

bool pass_tile(IrModule *module, const PassContext *context, Error *error)
{
    IrGraph *graph = module->graph;
    Lowering l = {graph, context, ARENA_NEW(&graph->arena, TileProgram, 1)};
    l.tensors = ARENA_NEW(&l.scratch, int, graph->nodes.count + 1);
    l.kernels = ARENA_NEW(&l.scratch, Kernel, 1 + PART_COUNT);
    bool ok = (l.program && l.tensors && l.kernels && add_signature(&l)) || error_no_memory(error);
    const PassFamily *family = pass_family(context->target);
    ok =
        ok && (!family->survey || (l.surveyed = family->survey(graph, context, &l.scratch, error)));
    ok = ok && kernels_visit(graph, family->kernel_rules, lower_kernel, &l, error);
    if (ok) {
        put_in_order(l.program, l.first_output + graph->outputs.count);
        ok = keep_recipes(graph, l.program, error);
        module->tiles = l.program;
    }
    text_free(&l.key);
    arena_free(&l.scratch);
    return ok;
}
