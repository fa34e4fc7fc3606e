#include "passes/pass.h"

#include <inttypes.h>

#include "ir/fates.h"
#include "ir/taps.h"
#include "ir/text.h"
#include "passes/family.h"

static const Pass narrow = {"narrow", pass_narrow, 0, 0};
static const Pass keep_weights = {"keep-weights", pass_keep_weights, 1, 0};
static const Pass simplify = {"simplify", pass_simplify, 1, 0};
static const Pass recognise = {"recognise", pass_recognise, 1, 0};
static const Pass fold_scales = {"fold-scales", pass_fold_scales, 1, 0};
static const Pass layout = {"layout", pass_layout, 1, 0};
static const Pass pools = {"pools", pass_pools, 2, 0};
static const Pass prune = {"prune", pass_prune, 0, 0};
static const Pass quantize = {"quantize", pass_quantize, 0, PASS_READS_RANGES};
static const Pass precision = {"precision", pass_precision, 0, PASS_ENDS_TAPS};
static const Pass fixed_point = {"fixed-point", pass_fixed_point, 0, 0};
static const Pass partition = {"partition", pass_partition, 0, PASS_NEEDS_TARGET | PASS_FOR_CHIPS};
static const Pass siblings = {"siblings", pass_siblings, 2, 0};
static const Pass terms = {"terms", pass_terms, 1, 0};
static const Pass pack = {"pack", pass_pack, 2, 0};
static const Pass attention = {"attention", pass_attention, 2, 0};
static const Pass decompose = {"decompose", pass_decompose, 0, 0};
static const Pass sparse = {"sparse", pass_sparse, 2, 0};
static const Pass muladd = {"muladd", pass_muladd, 1, 0};
static const Pass depth_first = {"depth-first", pass_depth_first, 2, 0};
static const Pass order = {"order", pass_order, 2, 0};
static const Pass fuse = {"fuse", pass_fuse, 1, 0};
static const Pass tile = {"tile", pass_tile, 0, PASS_NEEDS_TARGET};
static const Pass panels = {"panels", pass_panels, 2, PASS_ON_TILES | PASS_NEEDS_TARGET};
static const Pass schedule = {"schedule", pass_schedule, 2, PASS_ON_TILES | PASS_NEEDS_TARGET};
static const Pass plan_memory = {"plan-memory", pass_plan_memory, 0,
                                 PASS_ON_TILES | PASS_NEEDS_TARGET};
static const Pass overlap = {"overlap", pass_overlap, 2, PASS_ON_TILES | PASS_NEEDS_TARGET};

static const Pass *const pipeline[] = {
    &narrow, &keep_weights, &simplify,  &recognise, &fold_scales, &layout,      &simplify,
    &pools,  &prune,        &quantize,  &precision, &fixed_point, &partition,   &siblings,
    &terms,  &pack,         &attention, &decompose, &sparse,      &muladd,      &depth_first,
    &order,  &fuse,         &tile,      &panels,    &schedule,    &plan_memory, &overlap};

const Pass *pass_at(int index)
{
    return index < COUNT_OF(pipeline) ? pipeline[index] : NULL;
}

const Pass *pass_find(const char *name, Error *error)
{
    Nearest nearest = {.word = name};
    for (int i = 0; i < COUNT_OF(pipeline); i++) {
        if (strcmp(pipeline[i]->name, name) == 0)
            return pipeline[i];
        nearest_offer(&nearest, pipeline[i]->name);
    }
    Text shown = {0};
    text_quote(&shown, name);
    error_set(error, ERROR_INPUT, "there is no pass %s; did you mean %s?", text_string(&shown),
              nearest.best);
    text_free(&shown);
    return NULL;
}

const PassFamily *pass_family(const Target *target)
{
    static const PassFamily *const families[] = {[FAMILY_SYSTOLIC] = &systolic_passes,
                                                 [FAMILY_SIMT] = &simt_passes,
                                                 [FAMILY_WAFER] = &wafer_passes};
    return families[target->family];
}

bool pass_schedule(IrModule *module, const PassContext *context, Error *error)
{
    return pass_family(context->target)
        ->schedule(module->tiles, context->target, &module->graph->arena, error);
}

bool pass_overlap(IrModule *module, const PassContext *context, Error *error)
{
    const PassFamily *family = pass_family(context->target);
    return !family->overlap ||
           family->overlap(module->tiles, context->target, &module->graph->arena, error);
}

static void note_cores(TileProgram *tiles, const Target *target)
{
    for (int k = 0; k < tiles->kernels.count && !tiles->cores; k++)
        tiles->cores = tile_dealt_loop(&tiles->kernels.items[k]) < 0 ? 0 : target->cores.count;
}

static bool check_family(const TileProgram *tiles, const Target *target, Error *error)
{
    for (int t = 0; t < tiles->tensors.count && !pass_family(target)->has_residents; t++) {
        if (tiles->tensors.items[t].kind == TILE_RESIDENT)
            return error_set(error, ERROR_INPUT,
                             "tensor %d is resident, so it was tiled for another family of "
                             "machines than %s; start from graph IR",
                             t, target->name);
    }
    for (int k = 0; k < tiles->kernels.count; k++) {
        bool spreads = tiles->kernels.items[k].spread.kind != SPREAD_NONE;
        bool is_placed = tiles->kernels.items[k].place.width > 0;
        bool has_wrong_spread = spreads != pass_family(target)->spreads;
        if (!tiles->kernels.items[k].mark.kind &&
            (has_wrong_spread || is_placed != pass_family(target)->places))
            return error_set(error, ERROR_INPUT,
                             "kernel %d has %s %s, so it was tiled for another family of "
                             "machines than %s; start from graph IR",
                             k, (has_wrong_spread ? spreads : is_placed) ? "a" : "no",
                             has_wrong_spread ? "spread" : "place", target->name);
    }
    return !tiles->cores || tiles->cores == target->cores.count ||
           error_set(error, ERROR_INPUT,
                     "this was tiled for cores.count=%" PRId64 ", but %s has %" PRId64
                     "; start from graph IR",
                     tiles->cores, target->name, target->cores.count);
}

/* The pass precision ends the choice of formats. A graph that has no model stays without one. */
static bool note_precision(const Pass *pass, IrGraph *graph, const PassContext *context)
{
    if (pass != &precision || !graph->model.nodes.count ||
        !precision_is_lowered(&context->precision))
        return true;
    Text text = {0};
    precision_print_request(&text, &context->precision);
    return (graph->model.precision = text_keep(&text, &graph->arena)) != NULL;
}

bool pass_run(const Pass *pass, IrModule *module, const PassContext *context, Error *error)
{
    if ((pass->traits & PASS_ON_TILES) && !module->tiles)
        return error_set(error, ERROR_INPUT, "the pass %s needs tile IR; run tile first",
                         pass->name);
    if (!(pass->traits & PASS_ON_TILES) && module->tiles)
        return error_set(error, ERROR_INPUT,
                         "the pass %s needs graph IR, but this is already tiled", pass->name);
    if ((pass->traits & PASS_NEEDS_TARGET) && !context->target)
        return error_set(error, ERROR_INPUT, "the pass %s needs a target; add -t TARGET",
                         pass->name);
    if (context->explanation)
        context->explanation->pass = pass->name;
    module->graph->pass = pass->name;
    IrGraph before = *module->graph;
    if (((pass->traits & PASS_ON_TILES) && !check_family(module->tiles, context->target, error)) ||
        !pass->run(module, context, error) ||
        ((pass->traits & PASS_ENDS_TAPS) && !ir_taps_to_outputs(module->graph, error)))
        return false;
    /* A pass that drops a node makes a new list of them, or a shorter one. */
    bool may_drop =
        pass == &tile || (!module->tiles && (module->graph->nodes.items != before.nodes.items ||
                                             module->graph->nodes.count != before.nodes.count));
    if (!note_precision(pass, module->graph, context) ||
        (may_drop && !fates_update(module, pass->name)))
        return error_no_memory(error);
    if (module->tiles && context->target)
        note_cores(module->tiles, context->target);
#ifndef NDEBUG
    if (!ir_verify_module(module, error)) {
        error->code = ERROR_INTERNAL;
        return error_prefix(error, "after the pass %s", pass->name);
    }
#endif
    return true;
}

int64_t pass_capacity_bytes(const Target *target, TileMemory memory)
{
    return memory == TILE_ACCUMULATOR ? target->accumulator.size_bytes
                                      : target->scratchpad.size_bytes;
}
