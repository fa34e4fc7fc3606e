/* A model has diverged once a layer's SQNR is below a floor. That layer may only be the last straw,
 * so the blame goes to the one with the largest drop from its inputs on the way to it. */
#include <math.h>

#include "cli/layers.h"
#include "cli/report.h"

/* An error of a tenth where values are rounded to less than f32, and otherwise of a thousandth. */
static const double narrow_floor_db = 20, wide_floor_db = 60;
/* A drop is measured with noise so far above the floor added to both sides. Otherwise the first
 * rounding, from exact inputs, would always be the largest. */
static const double harmless_margin_db = 20;

/* Of a layer. One that the program lacks hands on what it is given. */
typedef struct {
    const Layer *source;  /* the noisiest layer that it reads; NULL if none has any noise */
    const Layer *culprit; /* with the largest drop, of itself and its chain of sources */
    double drop_db;
} Lineage;

typedef struct {
    Layers layers;
    Lineage *lineages;
    double floor_db;
} Survey;

static bool exists(const Layer *layer)
{
    return layer->got.dtype != DTYPE_NONE;
}

static double noise_of(const Layer *layer)
{
    return layer ? layer->likeness.noise : 0;
}

static const Lineage *lineage_of(const Survey *s, const Layer *layer)
{
    return &s->lineages[layer - s->layers.items];
}

static void find_lineage(const Survey *s, const Layer *layer, Lineage *lineage)
{
    for (int i = 0; i < layer->tap->read_count; i++) {
        const Layer *read = &s->layers.items[layer->tap->reads[i]];
        read = exists(read) ? read : lineage_of(s, read)->source;
        if (noise_of(read) > noise_of(lineage->source))
            lineage->source = read;
    }
    double harmless = pow(10, -(s->floor_db + harmless_margin_db) / 10);
    double given = noise_of(lineage->source) + harmless, own = noise_of(layer) + harmless;
    lineage->drop_db = own > given ? compare_sqnr_db(given) - compare_sqnr_db(own) : 0;
    const Layer *earlier = lineage->source ? lineage_of(s, lineage->source)->culprit : NULL;
    lineage->culprit =
        earlier && lineage_of(s, earlier)->drop_db >= lineage->drop_db ? earlier : layer;
}

static void add_name(Text *text, const Layer *layer)
{
    text_escape(text, layer->tap->name);
    text_add(text, " (");
    text_escape(text, layer->tap->op);
    text_add(text, " ");
    text_quote(text, layer->tap->node);
    text_add(text, ")");
}

static json_t *report_layer(Text *text, const Survey *s, const Layer *layer)
{
    json_t *object = report_tensor_object(layer->tap->name, layer->got.dtype, &layer->got.shape);
    report_set(object, "node", report_string(layer->tap->node));
    report_set(object, "operator", report_string(layer->tap->op));
    report_likeness(object, layer->likeness);
    report_sqnr(text, noise_of(layer), 9);
    text_format(text, "  %9.6f", layer->likeness.cosine);
    report_set(object, "input_sqnr_db",
               report_real(compare_sqnr_db(noise_of(lineage_of(s, layer)->source))));
    report_set(object, "saturation", report_real(layer->saturation));
    if (isnan(layer->saturation))
        text_format(text, "  %10s  ", "-");
    else
        text_format(text, "  %9.3f%%  ", 100 * layer->saturation);
    add_name(text, layer);
    text_add(text, "\n");
    return object;
}

static void report_table(Invocation *call, const Survey *s)
{
    json_t *found = report_array(call->json, "layers");
    json_t *missing = report_array(call->json, "missing");
    text_format(&call->text, "\n%9s  %9s  %10s  value (node)\n", "SQNR", "cosine", "saturation");
    for (const Layer *layer = s->layers.items; layer < s->layers.items + s->layers.count; layer++) {
        if (exists(layer))
            report_append(found, report_layer(&call->text, s, layer));
        else if (!layer->tap->is_input)
            report_append(missing, report_lost_value(layer->value));
    }
    text_add(&call->text, "\n");
    if (json_array_size(missing))
        text_format(&call->text, "not shown   %zu that the program lacks; --json says why\n",
                    json_array_size(missing));
}

/* Starts a row that names a layer and what it does to the SQNR. */
static json_t *report_blame(Text *text, const Survey *s, const char *label, const Layer *layer)
{
    const Layer *source = lineage_of(s, layer)->source;
    text_format(text, "%-11s ", label);
    add_name(text, layer);
    text_format(text, ": %.1f dB, from ", compare_sqnr_db(noise_of(layer)));
    if (source)
        text_format(text, "%.1f dB in what it reads", compare_sqnr_db(noise_of(source)));
    else
        text_add(text, "exact inputs");
    return json_pack("{soso}", "name", report_string(layer->tap->name), "node",
                     report_string(layer->tap->node));
}

static void report_verdict(Invocation *call, const Survey *s)
{
    double floor_db = s->floor_db;
    const Layer *below = NULL, *steepest = NULL;
    for (const Layer *layer = s->layers.items; layer < s->layers.items + s->layers.count; layer++) {
        if (!below && compare_sqnr_db(noise_of(layer)) < floor_db)
            below = layer;
        if (lineage_of(s, layer)->drop_db > (steepest ? lineage_of(s, steepest)->drop_db : 0))
            steepest = layer;
    }
    Text *text = &call->text;
    report_set(call->json, "floor_db", json_real(floor_db));
    report_set(call->json, "worst_drop",
               steepest ? report_blame(text, s, "worst drop", steepest) : json_null());
    text_add(text, steepest ? "\n" : "");
    const Layer *culprit = below ? lineage_of(s, below)->culprit : NULL;
    report_set(call->json, "first_divergent",
               culprit ? report_blame(text, s, "diverges at", culprit) : json_null());
    report_set(call->json, "first_below_floor",
               below ? report_string(below->tap->name) : json_null());
    if (!below) {
        text_format(text, "no layer diverges: none is below %.0f dB", floor_db);
    } else if (below != culprit) {
        text_format(text, "; the first below %.0f dB is ", floor_db);
        text_escape(text, below->tap->name);
    } else {
        text_format(text, "; it is the first below %.0f dB", floor_db);
    }
    text_add(text, "\n");
}

bool layers_report(Invocation *call, Runner *runner, CompileOptions options)
{
    Survey s;
    if (!layers_measure(call, runner, options, &s.layers))
        return false;
    if (!(s.lineages = ARENA_NEW(&call->arena, Lineage, s.layers.count)))
        return error_no_memory(&call->error);
    bool is_narrow = compile_keep_precision(&options) || compare_coarseness(&call->module) > 0;
    s.floor_db = is_narrow ? narrow_floor_db : wide_floor_db;
    for (int i = 0; i < s.layers.count; i++)
        find_lineage(&s, &s.layers.items[i], &s.lineages[i]);
    report_table(call, &s);
    report_verdict(call, &s);
    return true;
}
