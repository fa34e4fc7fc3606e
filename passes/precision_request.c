#include "passes/precision_request.h"

#include <strings.h>

#define AS_INFO(id, name, kind, elements, scales, block) \
    [PRECISION_##id] = {name, PRECISION_##kind, DTYPE_##elements, DTYPE_##scales, block},
const PrecisionInfo precision_info[PRECISION_COUNT] = {PRECISIONS(AS_INFO)};

static const struct {
    const char *name;
    Precision precision;
} spellings[] = {
    {"native", PRECISION_F32},       {"fp32", PRECISION_F32},     {"fp16", PRECISION_F16},
    {"i8", PRECISION_INT8},          {"i16", PRECISION_INT16},    {"f8", PRECISION_FP8},
    {"fp8-e4m3", PRECISION_FP8},     {"fp8e4m3", PRECISION_FP8},  {"fp8_e4m3", PRECISION_FP8},
    {"e4m3", PRECISION_FP8},         {"e5m2", PRECISION_FP8E5M2}, {"fp8e5m2", PRECISION_FP8E5M2},
    {"fp8_e5m2", PRECISION_FP8E5M2},
};

bool precision_find(const char *name, Precision *precision)
{
    for (int i = 0; i < PRECISION_COUNT + COUNT_OF(spellings); i++) {
        bool is_own = i < PRECISION_COUNT;
        if (strcasecmp(name, is_own ? precision_info[i].name
                                    : spellings[i - PRECISION_COUNT].name) == 0) {
            *precision = is_own ? (Precision)i : spellings[i - PRECISION_COUNT].precision;
            return true;
        }
    }
    return false;
}

/* What a matrix unit lacks goes on the lanes, so only a machine without floats refuses any. */
static bool can_run(const Target *target, Precision precision)
{
    const PrecisionInfo *info = &precision_info[precision];
    return !target || target_has_floats(target) ||
           (info->kind == PRECISION_SCALED && dtype_is_integer(info->elements));
}

void precision_list(Text *text, const Target *target)
{
    const char *separator = "";
    for (Precision p = 0; p < PRECISION_COUNT; p++) {
        if (can_run(target, p)) {
            text_format(text, "%s%s", separator, precision_info[p].name);
            separator = ", ";
        }
    }
}

void precision_print_request(Text *text, const PrecisionRequest *request)
{
    text_add(text, precision_info[request->usual].name);
    for (int i = 0; i < request->override_count; i++)
        text_format(text, ", %s=%s", request->overrides[i].node,
                    precision_info[request->overrides[i].precision].name);
    text_add(text, request->prunes ? ", pruned 2:4" : "");
}

bool precision_mentions(const PrecisionRequest *request, Precision precision)
{
    bool does = request->usual == precision;
    for (int i = 0; i < request->override_count; i++)
        does |= request->overrides[i].precision == precision;
    return does;
}

bool precision_is_lowered(const PrecisionRequest *request)
{
    bool is = request->prunes;
    for (Precision p = PRECISION_F32 + 1; p < PRECISION_COUNT; p++)
        is |= precision_mentions(request, p);
    return is;
}

/* The usual f32 is no request: a model that is quantized already needs none. */
bool precision_check_target(const PrecisionRequest *request, const Target *target, Error *error)
{
    if (request->outliers == OUTLIERS_PER_TOKEN && !can_run(target, PRECISION_F32))
        return error_set(error, ERROR_UNSUPPORTED,
                         "--outliers per-token works out scales in floats, which the machine "
                         "lacks; it can take smooth or none");
    for (int i = request->usual == PRECISION_F32 ? 0 : -1; i < request->override_count; i++) {
        Precision precision = i < 0 ? request->usual : request->overrides[i].precision;
        if (can_run(target, precision))
            continue;
        Text text = {0};
        text_escape(&text, target->name);
        text_format(&text, " has no floats, so it cannot run %s; it can run: ",
                    precision_info[precision].name);
        precision_list(&text, target);
        error_set(error, ERROR_UNSUPPORTED, "%s", text_string(&text));
        text_free(&text);
        return false;
    }
    return true;
}

bool precision_is_candidate(const IrGraph *graph, const IrNode *node)
{
    if ((node->op != IR_MATMUL && node->op != IR_CONV) || node->is_constant ||
        node->type.dtype != DTYPE_F32)
        return false;
    const IrType *left = &ir_graph_node(graph, node->inputs[0])->type;
    const IrType *right = &ir_graph_node(graph, node->inputs[1])->type;
    return !(dtype_size(left->dtype) == 1 && dtype_size(right->dtype) == 1) &&
           (node->op == IR_CONV || left->shape.dims[left->shape.rank - 1] > 1);
}

/* After a mismatch the last star takes one more character, which suffices for earlier ones too. */
static bool matches_pattern(const char *pattern, const char *name)
{
    const char *star = NULL, *taken = NULL;
    while (*name) {
        if (*pattern == '*')
            star = ++pattern, taken = name;
        else if (*pattern == *name)
            pattern++, name++;
        else if (star)
            pattern = star, name = ++taken;
        else
            return false;
    }
    return !pattern[strspn(pattern, "*")];
}

static bool names(const PrecisionOverride *override, const IrNode *node)
{
    for (int i = 0; i < node->origins.count && override->is_pattern; i++) {
        if (matches_pattern(override->node, node->origins.names[i]))
            return true;
    }
    return ir_has_origin(node->origins, override->node) ||
           strcmp(ir_node_label(node), override->node) == 0;
}

const PrecisionOverride *precision_override(const PrecisionRequest *request, const IrNode *node)
{
    for (int i = request->override_count - 1; i >= 0; i--) {
        if (names(&request->overrides[i], node))
            return &request->overrides[i];
    }
    return NULL;
}

Precision precision_of_node(const PrecisionRequest *request, const IrNode *node)
{
    const PrecisionOverride *override = precision_override(request, node);
    return override ? override->precision : request->usual;
}

static bool check_override(const PrecisionOverride *override, const IrGraph *graph, Error *error)
{
    Nearest nearest = {.word = override->node};
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        if (!precision_is_candidate(graph, node))
            continue;
        if (names(override, node))
            return true;
        nearest_offer(&nearest, ir_node_label(node));
    }
    Text text = {0};
    text_quote(&text, override->node);
    text_add(&text, ", but no float matmul or convolution has that name");
    nearest_suggest(&text, &nearest);
    error_set(error, ERROR_INPUT, "a precision is given for %s", text_string(&text));
    text_free(&text);
    return false;
}

bool precision_check_overrides(const PrecisionRequest *request, const IrGraph *graph, Error *error)
{
    for (int i = 0; i < request->override_count; i++) {
        if (!check_override(&request->overrides[i], graph, error))
            return false;
    }
    return true;
}

Precision precision_companion(const Target *target)
{
    if (target && !target_has_floats(target))
        return PRECISION_INT16;
    if (!target || !target_has_matrix_unit(target) || target_matrix_format(target, DTYPE_BF16))
        return PRECISION_BF16;
    if (target_matrix_format(target, DTYPE_F16))
        return PRECISION_F16;
    return target_matrix_format(target, DTYPE_F32) ? PRECISION_F32 : PRECISION_BF16;
}
