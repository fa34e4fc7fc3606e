/* Tile: lowers a graph to the tile IR. Each stored value becomes a tensor, and each kernel loops
 * over tiles. */
#include "ir/builder.h"
#include "ir/ports.h"
#include "passes/awaits.h"
#include "passes/family.h"
#include "passes/kernel_writer.h"
#include "passes/outlook.h"
#include "passes/reverse.h"
#include "passes/rewrite.h"
#include "passes/tile_batch.h"
#include "passes/watches.h"

typedef struct {
    const IrGraph *graph;
    const PassContext *context;
    Arena *arena; /* of the program */
    TileProgram *program;
    Arena scratch;
    int *tensors; /* for each value, or -1 */
    int first_output;
    Outlook outlook;
    KernelWriter writer;
    TileBatch *batch; /* in a rehearsal, which writes no kernel */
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
    const Residence *all = l->outlook.residents.values, *residence = all ? &all[value] : NULL;
    if (kind == TILE_TEMPORARY && residence && residence->address != TILE_UNPLANNED) {
        tensor.kind = TILE_RESIDENT;
        tensor.address = residence->address;
        tensor.portion = residence->portion;
    }
    if (kind == TILE_TEMPORARY && residence && residence->is_shared)
        tensor.kind = TILE_SHARED;
    const TrapWatch *watch = ir_graph_node(l->graph, value)->watch;
    tensor.allows = kind == TILE_INPUT && watch ? watch->allows : 0;
    if (kind <= TILE_OUTPUT)
        tensor.state = ir_port(l->graph, name, kind == TILE_OUTPUT)->state;
    bool is_home =
        kind != TILE_OUTPUT || kernel_computes_output(l->graph, &(IrOutput){name, value});
    if (l->tensors[value] < 0 && is_home)
        l->tensors[value] = l->program->tensors.count;
    return ARRAY_PUSH(l->arena, &l->program->tensors, tensor);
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
                ok = table_put_name(&seen, &arena, name, 0) && ARRAY_PUSH(l->arena, &names, name);
        }
    }
    arena_free(&arena);
    *origins = (IrOrigins){names.count, names.items};
    return ok;
}

static bool explain(Lowering *l, const TileKernel *named, const TileChoice *choice, Error *error)
{
    if (!l->context->explanation)
        return true;
    ExplainedKernel *out =
        explanation_add_kernel(l->context->explanation, l->graph, l->outlook.kernel, named);
    if (!out || l->context->explanation->has_failed)
        return error_no_memory(error);
    out->axes = choice->explained.axes;
    out->tiles = choice->explained.tiles;
    out->passed_over = choice->explained.passed_over;
    out->is_pinned = l->outlook.kernel->pin.is_set;
    return true;
}

static bool lower_mark(Lowering *l, const Kernel *kernel)
{
    const IrNode *node = ir_graph_node(l->graph, kernel->root);
    TileKernel out = {ir_node_label(node), node->origins, kernel->mark, kernel->depth};
    if (tile_mark_has_flag(out.mark)) {
        if (!need_tensor(l, kernel->root))
            return false;
        out.mark.flag = l->tensors[kernel->root];
    }
    if (out.mark.kind == MARK_EXCHANGE) {
        if (!(out.name = kernel_name_part(l->arena, out.name, " (send)")) ||
            !need_tensor(l, out.mark.result) || !need_tensor(l, out.mark.source))
            return false;
        out.mark.result = l->tensors[out.mark.result];
        out.mark.source = l->tensors[out.mark.source];
    }
    return ARRAY_PUSH(l->arena, &l->program->kernels, out);
}

/* They are written last first, like kernels. The first stands for all in an explanation. */
static bool write_sections(Lowering *l, const TileKernel *out, int destination, Error *error)
{
    Outlook *o = &l->outlook;
    Sections sections;
    bool ok = sections_choose(&sections, o->kernel, &o->costs, l->context, error);
    if (sections_count(&sections) > 1)
        pass_remark(l->context, ir_graph_node(l->graph, o->kernel->anchor),
                    "cut into %d sections, whose operands fit the sram", sections_count(&sections));
    for (int i = sections_count(&sections) - 1; i >= 0 && ok; i--) {
        const Kernel *kernel = o->kernel;
        if (sections_count(&sections) > 1) {
            sections_take(o->section, o->kernel, &sections, i);
            kernel = o->section;
        }
        Contest contest = {kernel, l->context, l->program->tensors.items, l->tensors, destination};
        contest.meets_warmup =
            !i && o->visit == o->kernel_count && l->context->target->cores.warmup_seconds > 0;
        if (l->batch) {
            ok = tile_batch_add(l->batch, &contest, error);
            continue;
        }
        const TileChoice *choice = tile_choose(&o->chooser, &contest, error);
        ok = choice && (i || explain(l, out, choice, error)) &&
             kernel_write(&l->writer, *out, kernel, &choice->tiling, destination, error);
    }
    return ok;
}

static bool lower_kernel(void *context, const Kernel *found, Error *error)
{
    Lowering *l = context;
    if (!monitor_check(l->context->monitor, error))
        return false;
    if (found->mark.kind)
        return lower_mark(l, found) || error_no_memory(error);
    const Kernel *kernel = l->outlook.kernel;
    const IrNode *anchor = ir_graph_node(l->graph, found->anchor);
    if (!outlook_arrange(&l->outlook, found, error))
        return false;
    bool is_copy = kernel->copy_to_output != KERNEL_NO_COPY;
    TileKernel out = {kernel_name(l->arena, l->graph, found), .depth = kernel->depth};
    out.useful = kernel->contraction >= 0 ? ir_useful_share(anchor) : (Share){0};
    bool ok = out.name && collect_origins(l, kernel, &out.origins) &&
              (is_copy || need_tensor(l, found->store.tensor));
    for (const KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count; step++)
        ok = ok && (!kernel_step_is_transfer(step) || need_tensor(l, step->access.tensor));
    if (!ok)
        return error_no_memory(error);
    int destination =
        is_copy ? l->first_output + kernel->copy_to_output : l->tensors[found->store.tensor];
    return write_sections(l, &out, destination, error) || ir_blame_node(anchor, error);
}

static bool rehearse_kernel(void *context, const Kernel *found, Error *error)
{
    Lowering *l = context;
    return l->batch->taken_forms == l->outlook.chooser.choices.count ||
           lower_kernel(l, found, error);
}

/* Goes through the kernels with tensors of its own, only to have their tiles searched in batches.
 */
static bool rehearse(Lowering *l, Error *error)
{
    const PassContext *context = l->context;
    if (context->threads < 2 || context->explanation || l->outlook.chooser.choices.count < 2)
        return true;
    Lowering own = *l;
    Arena arena = {0};
    TileProgram program = *l->program;
    TileBatch batch = {&own.outlook.chooser};
    program.tensors.capacity = program.tensors.count; /* so that they move before they grow */
    own.arena = &arena;
    own.program = &program;
    own.batch = &batch;
    own.tensors = arena_copy(&arena, l->tensors, (size_t)l->graph->nodes.count + 1, sizeof(int));
    bool ok =
        (own.tensors || error_no_memory(error)) &&
        kernels_visit(l->graph, pass_kernel_rules(context->target), rehearse_kernel, &own, error);
    if (ok)
        tile_batch_finish(&batch);
    l->outlook = own.outlook;
    l->outlook.visit = 0;
    arena_free(&arena);
    return ok;
}

/* Kernels arrive last first, and so do the tensors that they read. This turns both round. */
static void put_in_order(TileProgram *program, int first_free_tensor)
{
    REVERSE(program->kernels.items, program->kernels.count);
    REVERSE(program->tensors.items + first_free_tensor, program->tensors.count - first_free_tensor);
    int mirror = first_free_tensor + program->tensors.count - 1;
    for (int k = 0; k < program->kernels.count; k++) {
        const TileStatements *statements = &program->kernels.items[k].statements;
        TileMark *mark = &program->kernels.items[k].mark;
        if (tile_mark_has_flag(*mark))
            mark->flag = mirror - mark->flag;
        if (tile_mark_is_link(*mark) && mark->source >= first_free_tensor)
            mark->source = mirror - mark->source;
        if (tile_mark_is_link(*mark) && mark->result >= first_free_tensor)
            mark->result = mirror - mark->result;
        for (TileStatement *s = statements->items; s < statements->items + statements->count; s++) {
            for (TileRef *ref = (TileRef *)s->refs; ref < s->refs + tile_ref_count(s); ref++) {
                if (ref->kind == REF_TENSOR && ref->index >= first_free_tensor)
                    ref->index = mirror - ref->index;
            }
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

/* The constants of the program are still values of the graph. NULL on failure. */
static TileProgram *lower(const IrGraph *graph, const TileChoice *surveyed,
                          const PassContext *context, Arena *arena, Error *error)
{
    Lowering l = {graph, context, arena, ARENA_NEW(arena, TileProgram, 1)};
    l.tensors = ARENA_NEW(&l.scratch, int, graph->nodes.count + 1);
    l.writer = (KernelWriter){l.program,          arena,
                              context->target,    l.tensors,
                              graph->nodes.count, ARENA_NEW(&l.scratch, Kernel, PART_COUNT)};
    bool ok =
        (l.program && l.tensors && l.writer.parts && add_signature(&l)) || error_no_memory(error);
    const PassFamily *family = pass_family(context->target);
    ok = ok && outlook_take(&l.outlook, graph, context, &l.scratch, error);
    l.outlook.chooser.surveyed = surveyed;
    ok = ok && rehearse(&l, error) &&
         kernels_visit(graph, family->kernel_rules, lower_kernel, &l, error);
    if (ok)
        put_in_order(l.program, l.first_output + graph->outputs.count);
    ok = ok && (!family->offer_states || family->offer_states(l.program, arena, error));
    if (ok && graph->system.chips > 1 && !awaits_insert(l.program, context->will_overlap, arena))
        ok = error_no_memory(error);
    outlook_free(&l.outlook);
    arena_free(&l.scratch);
    return ok ? l.program : NULL;
}

/* In a module of its own, whose constants are absent. */
static bool time_graph(const IrGraph *graph, const TileChoice *choices, const PassContext *context,
                       ModuleTimes *times, Error *error)
{
    PassContext quiet = *context;
    quiet.explanation = NULL;
    IrModule module = {ir_graph_create(error)};
    if (module.graph) {
        module.graph->lengths = graph->lengths;
        module.graph->ports = graph->ports;
        module.graph->system.chips = graph->system.chips;
        module.tiles = lower(graph, choices, &quiet, &module.graph->arena, error);
    }
    for (int i = 0; module.tiles && i < module.tiles->tensors.count; i++) {
        TileTensor *tensor = &module.tiles->tensors.items[i];
        if (tensor->kind == TILE_CONSTANT)
            tensor->value = ir_borrowed_constant(&(IrBuilder){module.graph, error}, tensor->dtype,
                                                 tensor->shape, NULL);
    }
    if (!error_failed(error))
        return context->time_module(module, &quiet, times, error);
    ir_graph_destroy(module.graph);
    return false;
}

bool pass_tile(IrModule *module, const PassContext *context, Error *error)
{
    const PassFamily *family = pass_family(context->target);
    IrGraph *graph = module->graph;
    Arena scratch = {0};
    const TileChoice *surveyed = NULL;
    bool ok = watches_find(graph, error) &&
              (!family->survey ||
               (surveyed = family->survey(graph, context, time_graph, &scratch, error))) &&
              (module->tiles = lower(graph, surveyed, context, &graph->arena, error)) &&
              keep_recipes(graph, module->tiles, error);
    arena_free(&scratch);
    return ok;
}
