/* Says why a model does not fit a mesh, and what would hold it. */
#include <inttypes.h>
#include <math.h>

#include "passes/wafer/survey.h"

static void print_exactly(Text *text, int64_t bytes)
{
    text_format(text, "%" PRId64 " bytes", bytes);
    if (bytes >= 1024) {
        text_add(text, " (");
        text_bytes(text, bytes);
        text_add(text, ")");
    }
}

static bool has_defects(const Survey *survey)
{
    return survey_cores(survey) < target_core_count(survey->target);
}

static void print_available(Text *text, const Survey *survey)
{
    int64_t cores = survey_cores(survey);
    print_exactly(text, cores * survey->target->scratchpad.size_bytes);
    text_format(text, " are available in %" PRId64 " core%s", cores, cores == 1 ? "" : "s");
    if (has_defects(survey))
        text_format(text,
                    " (%" PRId64 " of %" PRId64 " live, and they give a logical mesh of %dx%d)",
                    survey->mesh.live_cores, target_core_count(survey->target), survey->mesh.width,
                    survey->mesh.height);
}

static void print_remedies(Text *text, const Survey *survey)
{
    text_add(text, has_defects(survey) ? "; lower the defects, or raise" : "; raise");
    text_add(text, " mesh.rows, mesh.cols or scratchpad.size");
}

static void print_cause(Text *text, const Survey *survey, bool lacks_cores)
{
    text_add(text, lacks_cores && has_defects(survey)
                       ? "the mesh has too few live cores for the model"
                       : "the model does not fit the mesh");
    text_add(text, ", even with its weights streamed: it needs ");
}

/* A later kernel may need more than the first that failed, so larger cores are tried until all fit.
 * The steps lengthen, to bound the tries. */
static bool find_enough(const Survey *survey, Shortfall *shortfall, Error *error)
{
    Target target = *survey->target;
    Survey larger = *survey;
    larger.target = &target;
    larger.ignores_speed = true;
    for (int64_t step = 16;; step *= 2) {
        Arrangement arrangement;
        target.scratchpad.size_bytes = shortfall->core_bytes =
            max_i64(shortfall->core_bytes, target.scratchpad.size_bytes + step);
        if (!arrange_in_turns(&larger, true, &arrangement))
            return error_no_memory(error);
        if (!isinf(arrangement.interval))
            return true;
        int64_t own_bytes = max_i64(shortfall->own_bytes, arrangement.shortfall.own_bytes);
        *shortfall = arrangement.shortfall;
        shortfall->own_bytes = own_bytes;
    }
}

static void explain_small_cores(Text *text, const Survey *survey, Shortfall shortfall)
{
    int64_t capacity = survey->target->scratchpad.size_bytes;
    bool lacks_cores = shortfall.own_bytes <= capacity;
    print_cause(text, survey, lacks_cores);
    print_exactly(text, shortfall.core_bytes);
    text_add(text, " in each core for live tensors, this kernel and its code, and ");
    print_exactly(text, capacity);
    text_add(text, " are available in each");
    if (!lacks_cores) {
        text_add(text, "; raise scratchpad.size");
        return;
    }
    text_add(text, "; ");
    print_available(text, survey);
    print_remedies(text, survey);
}

static void explain_small_mesh(Text *text, const Survey *survey, Shortfall shortfall)
{
    print_cause(text, survey, true);
    text_add(text, "at least ");
    print_exactly(text, max_i64(survey->peak_bytes, shortfall.core_bytes));
    text_add(text, " for live tensors and this kernel, and ");
    print_available(text, survey);
    print_remedies(text, survey);
}

static void explain_resident(Text *text, const Survey *survey, ArrangeMode mode)
{
    text_format(text, "the model does not fit the mesh %s: it needs ",
                mode == ARRANGE_SIDE_BY_SIDE ? "side by side" : "in turns");
    print_exactly(text, survey->constant_bytes);
    text_format(text, " for weights, and %s %d kernel%s, and ",
                mode == ARRANGE_SIDE_BY_SIDE ? "cores and working room for each of"
                                             : "room in one core for the code of",
                survey->sites.count, survey->sites.count == 1 ? "" : "s");
    print_available(text, survey);
    print_remedies(text, survey);
    text_add(text, ", or leave the arrangement to the compiler");
    int64_t bytes = survey_cores(survey) * survey->target->scratchpad.size_bytes;
    if (bytes && survey->constant_bytes > bytes)
        text_format(text, "; the weights alone need --chips %" PRId64,
                    ceil_div(survey->constant_bytes, bytes) *
                        max_i64(survey->graph->system.chips, 1));
}

bool survey_refuse(const Survey *survey, ArrangeMode mode, const Arrangement *failed, Error *error)
{
    Shortfall shortfall = failed->shortfall;
    int64_t bytes = survey_cores(survey) * survey->target->scratchpad.size_bytes;
    Text text = {0};
    if (mode != ARRANGE_STREAMED) {
        explain_resident(&text, survey, mode);
    } else if (survey->peak_bytes > bytes || !bytes) {
        explain_small_mesh(&text, survey, shortfall);
        shortfall.site = survey->peak_bytes ? survey->peak_site : shortfall.site;
    } else if (find_enough(survey, &shortfall, error)) {
        explain_small_cores(&text, survey, shortfall);
    } else {
        return false;
    }
    if (survey->state_bytes) {
        text_add(&text, "; the cores also keep ");
        print_exactly(&text, survey->state_bytes);
        text_add(&text,
                 " of state, which a narrower range shortens and --state none leaves to the host");
    }
    error_set(error, ERROR_UNSUPPORTED, "%s", text_string(&text));
    text_free(&text);
    if (mode != ARRANGE_STREAMED) /* no one kernel is at fault */
        return false;
    IrValue anchor = survey->sites.items[shortfall.site].anchor;
    return ir_blame_node(ir_graph_node(survey->graph, anchor), error);
}
