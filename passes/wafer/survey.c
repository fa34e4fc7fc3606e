/* Gathers a model's kernels and places them all: side by side if they fit, and otherwise in turn,
 * with their weights resident or, failing that, streamed. */
#include "passes/wafer/survey.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "passes/family.h"
#include "passes/wafer/wafer.h"
#include "support/table.h"

/* About how many cuts of a kernel are ranked, with the search and without. */
enum { SEARCHED_CUTS = 12000, LITERAL_CUTS = 600 };
/* A result is given more copies only if there happens to be room. */
enum { MOST_PLANNED_COPIES = 4 };
/* With more cores than this for each kernel, they would gain nothing by taking turns. */
enum { AMPLE_CORES = 64 };

/* Sites are numbered as they are visited, so from the last. */
typedef struct {
    int readers;
    int first_visit, latest_visit; /* 1 + the site */
    bool is_output;
} Readers;

typedef struct {
    Survey *survey;
    const PassContext *context;
    Readers *values;
    Form *draft;
    Table keys;
    Text key;
} Collector;

static void note_loads(Collector *c, Form *form)
{
    int visit = 1 + c->survey->sites.count;
    form->constant_steps = form->input_steps = 0;
    for (int s = 0; s < form->kernel.step_count; s++) {
        IrValue tensor = form->kernel.steps[s].access.tensor;
        if (form->kernel.steps[s].kind != STEP_LOAD)
            continue;
        const IrNode *node = ir_graph_node(c->survey->graph, tensor);
        Readers *readers = &c->values[tensor];
        form->constant_steps |= (uint64_t)node->is_constant << s;
        form->input_steps |= (uint64_t)(node->op == IR_INPUT) << s;
        readers->readers += readers->latest_visit != visit;
        readers->latest_visit = visit;
        readers->first_visit = readers->first_visit ? readers->first_visit : visit;
    }
}

/* The index of the draft's form, or -1 when memory runs out. */
static int find_form(Collector *c)
{
    Survey *survey = c->survey;
    const Form *draft = c->draft;
    uint64_t traits[] = {draft->constant_steps, draft->input_steps, (uint64_t)draft->readers,
                         draft->is_output, (uint64_t)draft->copies};
    c->key.length = 0;
    text_append(&c->key, traits, sizeof traits);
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

static bool collect(void *context, const Kernel *kernel, Error *error)
{
    Collector *c = context;
    Survey *survey = c->survey;
    bool is_copy = kernel->copy_to_output != KERNEL_NO_COPY;
    const Readers *readers = &c->values[kernel->root];
    if (kernel->steps[kernel->step_count - 1].kind == STEP_GATHER &&
        kernel->nest.rank == MAX_RANK) {
        error_set(error, ERROR_UNSUPPORTED, "it needs more than %d loops", MAX_RANK);
        return ir_blame_node(ir_graph_node(survey->graph, kernel->anchor), error);
    }
    c->draft->kernel = *kernel;
    c->draft->readers = is_copy ? 0 : readers->readers;
    c->draft->is_output = is_copy || readers->is_output;
    int last_reader = c->draft->readers ? readers->first_visit - 1 : survey->sites.count;
    c->draft->copies = (int)min_i64(1 + survey->sites.count - last_reader,
                                    c->context->will_overlap ? MOST_PLANNED_COPIES : 1);
    wafer_lay_out(&c->draft->kernel);
    note_loads(c, c->draft);
    Site site = {find_form(c), last_reader, kernel->anchor};
    if (site.form < 0 || !ARRAY_PUSH(survey->arena, &survey->sites, site))
        return error_no_memory(error);
    survey->constant_bytes += survey->forms.items[site.form]->constant_bytes;
    survey->lane_cycles += survey->forms.items[site.form]->lane_cycles;
    return true;
}

static bool collect_sites(Survey *survey, const PassContext *context, Error *error)
{
    const IrGraph *graph = survey->graph;
    Collector c = {survey, context, ARENA_NEW(survey->arena, Readers, graph->nodes.count),
                   ARENA_NEW(survey->arena, Form, 1)};
    if (!c.values || !c.draft)
        return error_no_memory(error);
    for (int i = 0; i < graph->outputs.count; i++)
        c.values[graph->outputs.items[i].value].is_output = true;
    bool ok = kernels_visit(graph, wafer_passes.kernel_rules, collect, &c, error);
    text_free(&c.key);
    Site *sites = survey->sites.items;
    for (int i = 0, last = survey->sites.count - 1; i <= last; i++)
        sites[i].last_reader = last - sites[i].last_reader;
    for (int i = 0, j = survey->sites.count - 1; i < j; i++, j--) {
        Site site = sites[i];
        sites[i] = sites[j];
        sites[j] = site;
    }
    return ok;
}

int64_t survey_peak_bytes(const Survey *survey, int *site)
{
    int64_t *ending = calloc((size_t)survey->sites.count + 1, sizeof *ending), live = 0, peak = 0;
    *site = 0;
    for (int s = 0; ending && s < survey->sites.count; live -= ending[s++]) {
        int64_t bytes = survey->forms.items[survey->sites.items[s].form]->result_bytes;
        ending[survey->sites.items[s].last_reader] += bytes;
        if ((live += bytes) > peak)
            peak = live, *site = s;
    }
    free(ending);
    return peak;
}

static void print_exactly(Text *text, int64_t bytes)
{
    text_format(text, "%" PRId64 " bytes", bytes);
    if (bytes >= 1024) {
        text_add(text, " (");
        text_bytes(text, bytes);
        text_add(text, ")");
    }
}

static bool refuse(const Survey *survey, Shortfall shortfall, Error *error)
{
    const Target *target = survey->target;
    int64_t cores = survey_cores(survey), capacity = target->scratchpad.size_bytes;
    int peak_site;
    int64_t peak = survey_peak_bytes(survey, &peak_site);
    bool lacks_in_all = peak > cores * capacity || !cores;
    Text text = {0};
    text_add(&text, cores < target_core_count(target)
                        ? "the mesh has too few live cores for the model"
                        : "the model does not fit the mesh");
    text_add(&text, ", even with its weights streamed: it needs ");
    text_add(&text, lacks_in_all ? "at least " : "");
    print_exactly(&text, lacks_in_all ? max_i64(peak, shortfall.core_bytes)
                                      : shortfall.core_bytes * cores);
    if (!lacks_in_all)
        text_format(&text, ", or %" PRId64 " in each core,", shortfall.core_bytes);
    text_add(&text, " for live tensors and this kernel, and ");
    print_exactly(&text, cores * capacity);
    text_format(&text, " are available in %" PRId64 " core%s", cores, cores == 1 ? "" : "s");
    if (cores < target_core_count(target))
        text_format(&text,
                    " (%" PRId64 " of %" PRId64
                    " live, and they give a logical mesh of %dx%d); lower the defects, or",
                    survey->mesh.live_cores, target_core_count(target), survey->mesh.width,
                    survey->mesh.height);
    else
        text_add(&text, ";");
    error_set(error, ERROR_UNSUPPORTED, "%s raise mesh.rows, mesh.cols or scratchpad.size",
              text_string(&text));
    text_free(&text);
    IrValue anchor = survey->sites.items[lacks_in_all && peak ? peak_site : shortfall.site].anchor;
    return ir_blame_node(ir_graph_node(survey->graph, anchor), error);
}

/* A model that fits only with no room left to work is streamed too, if that is much faster. */
static bool arrange(const Survey *survey, Arrangement *best, Error *error)
{
    const double least_gain = 2;
    Arrangement other;
    Shortfall shortfall;
    if (!arrange_side_by_side(survey, best))
        return error_no_memory(error);
    if (isinf(best->interval) ||
        survey_cores(survey) < AMPLE_CORES * (int64_t)survey->sites.count) {
        if (!arrange_in_turns(survey, false, &other, &shortfall))
            return error_no_memory(error);
        *best = other.interval < best->interval ? other : *best;
    }
    bool is_tight =
        survey->constant_bytes > survey_cores(survey) * survey->target->scratchpad.size_bytes / 4;
    if (!isinf(best->interval) && !is_tight)
        return true;
    if (!arrange_in_turns(survey, true, &other, &shortfall))
        return error_no_memory(error);
    *best = least_gain * other.interval < best->interval ? other : *best;
    return !isinf(best->interval) || refuse(survey, shortfall, error);
}

const KernelTiling *wafer_survey(const IrGraph *graph, const PassContext *context, Arena *arena,
                                 Error *error)
{
    Survey survey = {graph, context->target, arena};
    Arrangement arrangement;
    if (!mesh_build(&survey.mesh, context->target, arena, error) ||
        !collect_sites(&survey, context, error))
        return NULL;
    int count = survey.sites.count;
    KernelTiling *tilings = ARENA_NEW(arena, KernelTiling, count);
    if (!tilings)
        error_no_memory(error);
    if (!tilings || (count && !arrange(&survey, &arrangement, error)))
        return NULL;
    for (int s = 0; s < count; s++)
        tilings[count - 1 - s].parts[0] = arrangement.tilings[s];
    return tilings;
}
