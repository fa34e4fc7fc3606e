/* All that reads the operator tables: look-up, the checks that every node gets, and the manual. */
#include "compiler/onnx/operators.h"

#include "compiler/onnx/sized_operators.h"

static const OnnxOperatorGroup *const groups[] = {
    &onnx_arithmetic,       &onnx_functions,
    &onnx_activations,      &onnx_products,
    &onnx_convolutions,     &onnx_pools,
    &onnx_normalisations,   &onnx_reductions,
    &onnx_shapes,           &onnx_slices,
    &onnx_resizes,          &onnx_gathers,
    &onnx_scatters,         &onnx_selections,
    &onnx_constants,        &onnx_casts,
    &onnx_attentions,       &onnx_recurrences,
    &onnx_sampling,         &onnx_regions,
    &onnx_signals,          &onnx_losses,
    &onnx_determinants,     &onnx_ngrams,
    &onnx_runtime_layers,   &onnx_runtime_attentions,
    &onnx_quantization,     &onnx_quantized_products,
    &onnx_qlinear,          &onnx_packed_weights,
    &onnx_quantized_layers, &onnx_control,
    &onnx_sequences,        &onnx_refusals,
};

static const OnnxOperator *find_row(const char *domain, const char *name)
{
    size_t length = onnx_is_default_domain(domain) ? 0 : strlen(domain);
    const char first = *(length ? domain : name);
    for (int g = 0; g < COUNT_OF(groups); g++) {
        const OnnxOperatorGroup *group = groups[g];
        for (int i = 0; i < group->count; i++) {
            const char *row = group->operators[i].name;
            if (*row != first ||
                (length && (strncmp(row, domain, length) != 0 || row[length] != '.')))
                continue;
            if (strcmp(length ? row + length + 1 : row, name) == 0)
                return &group->operators[i];
        }
    }
    return NULL;
}

const OnnxOperator *onnx_find_operator(const char *name)
{
    return find_row("", name);
}

const OnnxOperator *onnx_operator_of(const Onnx__Node *node)
{
    return strchr(node->op_type, '.') ? NULL : find_row(node->domain, node->op_type);
}

#define BLOCKED_DOMAIN "com.microsoft.nchwc"
#define BLOCKED_REFUSAL                                                                  \
    "ONNX Runtime laid it out for one CPU; use the original model, or save it with the " \
    "optimisation level ORT_ENABLE_EXTENDED"

const char *onnx_why_unknown(const Onnx__Node *node)
{
    return strcmp(node->domain, BLOCKED_DOMAIN) == 0
               ? BLOCKED_REFUSAL
               : "Kiln has no such operator; --op-library FILE can define it as an ONNX function";
}

typedef struct {
    char name[40];
    bool is_required;
} Declared;

/* Reads the next attribute of a row's list, and moves past it. */
static bool next_declared(const char **list, Declared *declared)
{
    if (!*list || !**list)
        return false;
    size_t length = strcspn(*list, "! ");
    *declared = (Declared){.is_required = (*list)[length] == '!'};
    memcpy(declared->name, *list, (size_t)min_i64((int64_t)length, sizeof declared->name - 1));
    *list += length + strspn(*list + length, "! ");
    return true;
}

static void print_attributes(Text *text, const OnnxOperator *op, const char *quote)
{
    const char *list = op->attributes, *separator = "";
    for (Declared declared; next_declared(&list, &declared); separator = ", ")
        text_format(text, "%s%s%s%s", separator, quote, declared.name, quote);
}

static bool is_declared(const OnnxOperator *op, const char *name)
{
    const char *list = op->attributes;
    for (Declared declared; next_declared(&list, &declared);) {
        if (strcmp(declared.name, name) == 0)
            return true;
    }
    return false;
}

static void fail_unknown_attribute(IrBuilder *b, const OnnxNode *node, const char *name)
{
    Text known = {0};
    print_attributes(&known, node->op, "");
    onnx_unsupported(b, "the attribute %s is unknown or not supported; the operator takes %s",
                     onnx_quote(node->model, name), known.length ? known.data : "none");
    text_free(&known);
}

static void check_attributes(IrBuilder *b, const OnnxNode *node)
{
    Onnx__Attribute *const *given = node->proto->attribute;
    for (size_t i = 0; i < node->proto->n_attribute && !onnx_failed(b); i++) {
        if (!is_declared(node->op, given[i]->name))
            fail_unknown_attribute(b, node, given[i]->name);
        if (onnx_find_attribute(given, i, given[i]->name))
            ir_fail(b, "the attribute %s is given twice", given[i]->name);
    }
    const char *list = node->op->attributes;
    for (Declared declared; next_declared(&list, &declared);) {
        if (declared.is_required && !onnx_has(node, declared.name))
            ir_fail(b, "the attribute %s is missing", declared.name);
    }
}

static void print_range(Text *text, int lowest, int highest)
{
    text_format(text, "%d", lowest);
    if (highest == ONNX_MANY)
        text_add(text, " or more");
    else if (highest > lowest)
        text_format(text, " to %d", highest);
}

static int max_outputs(const OnnxOperator *op)
{
    return op->extra_outputs == ONNX_MANY ? ONNX_MANY : 1 + op->extra_outputs;
}

static void check_arity(IrBuilder *b, const char *what, int count, int lowest, int highest)
{
    if (count >= lowest && count <= highest)
        return;
    Text range = {0};
    print_range(&range, lowest, highest);
    ir_fail(b, "the number of %s is %d, but must be %s", what, count, text_string(&range));
    text_free(&range);
}

static bool check_node(IrBuilder *b, const OnnxNode *node)
{
    const OnnxOperator *op = node->op;
    check_arity(b, "inputs", node->input_count, op->min_inputs, op->max_inputs);
    check_arity(b, "outputs", node->output_count, 1, max_outputs(op));
    int required = op->may_omit                  ? 0
                   : op->max_inputs == ONNX_MANY ? node->input_count
                                                 : op->min_inputs;
    for (int i = 0; i < required; i++)
        onnx_required_input(b, node, i);
    check_attributes(b, node);
    return !onnx_failed(b);
}

bool onnx_lower_node(IrBuilder *b, const OnnxNode *node)
{
    if (!check_node(b, node))
        return false;
    DType dtype = ir_dtype(b, onnx_input(node, 0));
    for (int i = 0; i < node->input_count && node->op->is_wide; i++)
        node->inputs[i] = ir_widen(b, node->inputs[i]);
    IrValue result = (onnx_meets_sizes(b, node) ? onnx_lower_sized : node->op->lower)(b, node);
    node->outputs[0] = node->op->is_wide ? ir_cast(b, result, dtype) : result;
    return !onnx_failed(b);
}

static bool is_standard(const OnnxOperator *op)
{
    return !strchr(op->name, '.') && !op->is_nonstandard;
}

/* Of the operators that are not refused. */
static int count_in_group(const OnnxOperatorGroup *group, bool standard)
{
    int count = 0;
    for (int i = 0; i < group->count; i++)
        count += !group->operators[i].refusal && is_standard(&group->operators[i]) == standard;
    return count;
}

static int count_operators(bool standard)
{
    int count = 0;
    for (int g = 0; g < COUNT_OF(groups); g++)
        count += count_in_group(groups[g], standard);
    return count;
}

static void print_introduction(Text *text)
{
    text_format(
        text,
        "# ONNX operators\n\n"
        "<!-- Generated from compiler/onnx/lower_*.c. To rewrite it, run the unit tests "
        "with KILN_UPDATE_DOCS=1. -->\n\n"
        "Kiln imports %d [standard operators](#standard-operators), with the meaning that "
        "each has in opsets 6 to %d,\nand %d of [ONNX Runtime's](#onnx-runtimes-operators). "
        "It [refuses](#refused-operators) %d standard ones by design.\nA model whose "
        "outputs need any other is refused, with a list of all the nodes concerned, unless "
        "a\n[function](models.md#functions) defines it. So is a node with an attribute "
        "that is not listed here.\n\nThe element types are",
        count_operators(true), ONNX_NEWEST_OPSET, count_operators(false), onnx_refusals.count);
    const char *separator = " ";
    for (DType dtype = 0; dtype < DTYPE_LIMIT; dtype++) {
        if (dtype_is_onnx(dtype)) {
            text_format(text, "%s`%s`", separator, dtype_name(dtype));
            separator = ", ";
        }
    }
    text_format(text,
                ".\nFormulas and sums on `f16` and `bf16` are computed in `f32` and rounded once. "
                "A tensor has at most %d\ndimensions.\n\n"
                "A shape is fixed at compile time, or has [run-time lengths](lengths.md). An "
                "operand that decides one, such as the "
                "second of `Reshape`, may\nbe computed from constants and from other shapes. If it "
                "depends on an input of the model, bind that\ninput with `--const NAME=FILE`.\n",
                MAX_RANK);
}

static void print_row(Text *text, const OnnxOperator *op)
{
    text_format(text, "| `%s` | ", op->name);
    print_range(text, op->min_inputs, op->max_inputs);
    text_add(text, " | ");
    print_range(text, 1, max_outputs(op));
    text_add(text, " | ");
    print_attributes(text, op, "`");
    text_format(text, " | %s |\n", op->note ? op->note : "");
}

static void print_groups(Text *text, const char *heading, bool standard)
{
    text_format(text, "\n## %s\n", heading);
    for (int g = 0; g < COUNT_OF(groups); g++) {
        const OnnxOperatorGroup *group = groups[g];
        if (!count_in_group(group, standard))
            continue;
        text_format(text, "\n### %s\n\n", group->title);
        text_add(text, "| Operator | Inputs | Outputs | Attributes | Notes |\n");
        text_add(text, "|---|---|---|---|---|\n");
        for (int i = 0; i < group->count; i++) {
            if (is_standard(&group->operators[i]) == standard)
                print_row(text, &group->operators[i]);
        }
    }
}

static void print_refusals(Text *text)
{
    text_format(text,
                "\n## %s\n\nA model can be [cut](models.md#cutting) before these, and "
                "`profile --skip-unsupported` times the rest of it.\n\n"
                "| Operator | It is refused because | Notes |\n|---|---|---|\n",
                onnx_refusals.title);
    for (int i = 0; i < onnx_refusals.count; i++) {
        const OnnxOperator *op = &onnx_refusals.operators[i];
        text_format(text, "| %s | %s | %s |\n", op->name, op->refusal, op->note ? op->note : "");
    }
    text_add(text,
             "| " BLOCKED_DOMAIN ".* | " BLOCKED_REFUSAL
             " | The default level, `ORT_ENABLE_ALL`, writes these for convolutions on x86. |\n");
}

void onnx_print_operator_reference(Text *text)
{
    print_introduction(text);
    print_groups(text, "Standard operators", true);
    print_groups(text, "ONNX Runtime's operators", false);
    print_refusals(text);
}
