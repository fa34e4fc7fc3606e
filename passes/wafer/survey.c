/* Gathers a model's kernels as sites, and those that are alike as forms. */
#include "passes/wafer/survey.h"

#include "ir/collective.h"
#include "ir/ports.h"
#include "passes/reverse.h"
#include "passes/wafer/wafer.h"
#include "support/table.h"

/* About how many cuts of a kernel are ranked, with the search and without. */
enum { SEARCHED_CUTS = 12000, LITERAL_CUTS = 600 };

/* Sites are numbered as they are visited, so from the last. A mark counts as the site before it. */
typedef struct {
    int readers;
    int serial;                /* of the last visit that read it */
    int last_site, first_site; /* that need it */
    bool is_output;
    int writer; /* 1 + the last site that stores it, or 0 */
} Readers;

typedef struct {
    Survey *survey;
    const PassContext *context;
    Readers *values;
    int serial, site; /* while the readers are counted */
    bool counts_ahead;
    int ends[IR_MAX_DEPTH]; /* the last sites of the regions around that point */
    Form *draft;
    Table keys;
    Text key;
} Collector;

/* What a region reads from outside is needed to its end. */
static void note_reader(Collector *c, IrValue tensor, int depth)
{
    const IrNode *node = ir_graph_node(c->survey->graph, tensor);
    int stored_depth = node->depth - (node->op == IR_CARRIED);
    Readers *readers = &c->values[tensor];
    if (!readers->readers)
        readers->last_site = depth > stored_depth ? c->ends[stored_depth] : c->site;
    readers->readers += readers->serial != c->serial;
    readers->serial = c->serial;
    readers->first_site = c->site;
}

static void count_readers(Collector *c, const Kernel *kernel)
{
    c->serial++;
    if (kernel->mark.kind == MARK_END)
        c->ends[kernel->depth] = c->site;
    if (tile_mark_has_flag(kernel->mark))
        note_reader(c, kernel->mark.flag, kernel->depth);
    for (int s = 0; s < kernel->step_count && !kernel->mark.kind; s++) {
        if (kernel_step_is_transfer(&kernel->steps[s]))
            note_reader(c, kernel->steps[s].access.tensor, kernel->depth);
    }
    c->site += !kernel->mark.kind;
}

/* In a loop, or of a state, readers may come before what they read, so they are all counted first.
 */
static bool count_ahead(void *context, const Kernel *kernel, Error *error)
{
    (void)error;
    count_readers(context, kernel);
    return true;
}

static void note_loads(const Collector *c, Form *form)
{
    form->constant_steps = form->input_steps = form->own_steps = 0;
    for (int s = 0; s < form->kernel.step_count; s++) {
        if (form->kernel.steps[s].kind != STEP_LOAD)
            continue;
        const IrNode *node = ir_graph_node(c->survey->graph, form->kernel.steps[s].access.tensor);
        form->constant_steps |= (uint64_t)node->is_constant << s;
        form->own_steps |=
            (uint64_t)(node->op == IR_CARRIED &&
                       form->kernel.steps[s].access.tensor == form->kernel.store.tensor)
            << s;
        bool is_given =
            node->op == IR_INPUT && !ir_port(c->survey->graph, node->name, false)->state;
        form->input_steps |= (uint64_t)(is_given || node->op == IR_EXCHANGE) << s;
    }
}

/* The index of the draft's form, or -1 when memory runs out. */
static int find_form(Collector *c)
{
    Survey *survey = c->survey;
    const Form *draft = c->draft;
    uint64_t traits[] = {draft->constant_steps,        draft->input_steps, draft->own_steps,
                         (uint64_t)draft->readers,     draft->is_output,   (uint64_t)draft->copies,
                         draft->kernel.keep.state != 0};
    c->key.length = 0;
    text_append(&c->key, traits, sizeof traits);
    text_append(&c->key, &draft->changed_share, sizeof draft->changed_share);
    for (int a = 0; a < draft->kernel.nest.rank; a++)
        text_append(&c->key,
                    (bool[]){draft->kernel.ends[a].length,
                             draft->kernel.keep.state && kernel_keeps_all(&draft->kernel, a)},
                    2 * sizeof(bool));
    kernel_add_to_key(&c->key, &draft->kernel);
    int64_t known = c->key.failed ? TABLE_MISSING : table_get(&c->keys, c->key.data, c->key.length);
    if (known != TABLE_MISSING)
        return (int)known;
    Form *form = arena_copy(survey->arena, draft, 1, sizeof *draft);
    bool ok =
        form && !c->key.failed &&
        form_prepare(form, survey->target, survey_cores(survey),
                     c->context->search_tiles ? SEARCHED_CUTS : LITERAL_CUTS, survey->arena) &&
        table_put(&c->keys, survey->arena, c->key.data, c->key.length, survey->forms.count) &&
        ARRAY_PUSH(survey->arena, &survey->forms, form);
    return ok ? survey->forms.count - 1 : -1;
}

/* For a result that is read so many sites later. Rounding lets more sites share a form, and few
 * stages take as long as the slowest. */
static int plan_copies(int distance)
{
    int wanted = (int)min_i64(1 + distance, TILE_MAX_PLACED_COPIES);
    return wanted < 4 ? wanted : 1 << (31 - __builtin_clz((unsigned)wanted));
}

/* Until the sites are all known, a source has its tensor in place of its site. */
static bool note_sources(Collector *c, Site *site)
{
    const Kernel *kernel = &c->draft->kernel;
    Source sources[KERNEL_MAX_STEPS];
    for (const KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count;
         step++) {
        if (step->kind != STEP_LOAD)
            continue;
        const IrNode *node = ir_graph_node(c->survey->graph, step->access.tensor);
        Shape read = kernel_tile_shape(&step->access, kernel->nest.dims);
        int64_t elements = min_i64(shape_elements(&read), shape_elements(&node->type.shape));
        if (kernel_computes(node))
            sources[site->source_count++] = (Source){
                step->access.tensor,
                (double)wafer_link_cycles(c->survey->target, elements * dtype_size(step->dtype))};
    }
    site->sources =
        arena_copy(c->survey->arena, sources, (size_t)site->source_count, sizeof *sources);
    return site->sources;
}

/* What a loop brings back from a later site is left out. */
static void find_sources(const Collector *c, Site *site, int index)
{
    int count = 0;
    for (int i = 0; i < site->source_count; i++) {
        Source source = site->sources[i];
        source.site = c->survey->sites.count - c->values[source.site].writer;
        if (source.site >= index)
            continue;
        int at = count++;
        for (; at && site->sources[at - 1].site < source.site; at--)
            site->sources[at] = site->sources[at - 1];
        site->sources[at] = source;
    }
    site->source_count = count;
}

/* Its result is read in the next run, if not in this one, and never leaves the mesh. */
static void note_keeper(const Collector *c, Form *form)
{
    const IrGraph *graph = c->survey->graph;
    const IrType *state = &ir_graph_node(graph, form->kernel.keep.old)->type;
    const IrType *part = &ir_graph_node(graph, form->kernel.steps->access.tensor)->type;
    int early_readers = c->values[form->kernel.keep.old].readers;
    form->readers = (int)max_i64(form->readers + early_readers, 1);
    form->is_output = false;
    form->copies = 1;
    form->changed_share =
        (double)shape_elements(&part->shape) / (double)shape_elements(&state->shape);
    c->survey->offer_count += early_readers > 0;
    c->survey->state_bytes += ir_type_bytes(state);
}

static bool collect(void *context, const Kernel *kernel, Error *error)
{
    Collector *c = context;
    Survey *survey = c->survey;
    if (kernel->mark.kind)
        return true;
    bool is_copy = kernel->copy_to_output != KERNEL_NO_COPY;
    Readers *readers = &c->values[kernel->store.tensor];
    if (kernel->steps[kernel->step_count - 1].kind == STEP_GATHER &&
        kernel->nest.rank == MAX_RANK) {
        error_set(error, ERROR_UNSUPPORTED, "it needs more than %d loops", MAX_RANK);
        return ir_blame_node(ir_graph_node(survey->graph, kernel->anchor), error);
    }
    c->draft->kernel = *kernel;
    c->draft->readers = is_copy ? 0 : readers->readers;
    c->draft->is_output = is_copy || readers->is_output;
    int last_reader = c->draft->readers ? (int)min_i64(readers->last_site, survey->sites.count)
                                        : survey->sites.count;
    c->draft->copies = survey->will_overlap ? plan_copies(survey->sites.count - last_reader) : 1;
    c->draft->keeps_roles = !c->context->search_tiles;
    c->draft->may_be_released = survey->graph->lengths.count > 0;
    c->draft->changed_share = 1;
    if (kernel->keep.state)
        note_keeper(c, c->draft);
    wafer_lay_out(&c->draft->kernel);
    note_loads(c, c->draft);
    Site site = {find_form(c), last_reader, kernel->anchor,
                 kernel->keep.state ||
                     (c->draft->readers && readers->first_site >= survey->sites.count)};
    if (!c->counts_ahead)
        count_readers(c, kernel);
    if (!is_copy && !readers->writer)
        readers->writer = 1 + survey->sites.count;
    if (site.form < 0 || !note_sources(c, &site) ||
        !ARRAY_PUSH(survey->arena, &survey->sites, site))
        return error_no_memory(error);
    survey->constant_bytes += survey->forms.items[site.form]->constant_bytes;
    survey->work_cycles += survey->forms.items[site.form]->work_cycles;
    return true;
}

static bool collect_sites(Survey *survey, const PassContext *context, Error *error)
{
    const IrGraph *graph = survey->graph;
    Collector c = {survey, context, ARENA_NEW(survey->arena, Readers, graph->nodes.count),
                   .draft = ARENA_NEW(survey->arena, Form, 1)};
    if (!c.values || !c.draft)
        return error_no_memory(error);
    for (const IrOutput *output = graph->outputs.items;
         output < graph->outputs.items + graph->outputs.count; output++)
        c.values[output->value].is_output |= kernel_computes(ir_graph_node(graph, output->value)) &&
                                             !ir_port(graph, output->name, true)->state;
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        survey->has_marks |= node->op == IR_END || node->op == IR_EXCHANGE;
        if (node->op == IR_EXCHANGE) /* it too leaves the mesh */
            c.values[ir_exchange_source(graph, node)].is_output = true;
    }
    survey->will_overlap &= !survey->has_marks;
    c.counts_ahead = survey->has_marks || ir_state_count(graph);
    bool ok = (!c.counts_ahead ||
               kernels_visit(graph, wafer_passes.kernel_rules, count_ahead, &c, error)) &&
              kernels_visit(graph, wafer_passes.kernel_rules, collect, &c, error);
    text_free(&c.key);
    Site *sites = survey->sites.items;
    for (int i = 0, last = survey->sites.count - 1; i <= last; i++)
        sites[i].last_reader = last - sites[i].last_reader;
    REVERSE(sites, survey->sites.count);
    for (int s = 0; s < survey->sites.count; s++)
        find_sources(&c, &sites[s], s);
    survey->supply = wafer_constant_supply(survey->target, survey->constant_bytes);
    for (int f = 0; f < survey->forms.count; f++)
        survey->forms.items[f]->supply = survey->supply;
    return ok;
}

static bool find_peak(Survey *survey, Error *error)
{
    int64_t *ending = ARENA_NEW(survey->arena, int64_t, survey->sites.count),
            live = survey->state_bytes;
    if (!ending)
        return error_no_memory(error);
    for (int s = 0; s < survey->sites.count; live -= ending[s++]) {
        const Form *form = survey_form(survey, s);
        int64_t bytes = form->kernel.keep.state ? 0 : form->result_bytes;
        ending[survey->sites.items[s].last_reader] += bytes;
        if ((live += bytes) > survey->peak_bytes)
            survey->peak_bytes = live, survey->peak_site = s;
    }
    return true;
}

bool survey_take(Survey *survey, const IrGraph *graph, const PassContext *context, Arena *arena,
                 Error *error)
{
    *survey = (Survey){graph, context->target, arena, context->will_overlap};
    return mesh_build(&survey->mesh, context->target, arena, error) &&
           collect_sites(survey, context, error) && find_peak(survey, error);
}
