/* Imports the nodes of a body in order. A call is expanded in place, in a scope of its own. */
#include "compiler/onnx/scope.h"

#include <inttypes.h>

#include "compiler/onnx/arguments.h"
#include "compiler/onnx/omissions.h"
#include "compiler/onnx/roll.h"
#include "compiler/onnx/tensors.h"

/* Enough for two numbers for each axis, which is the most that shape arithmetic handles. */
enum { MAX_SMALL_ELEMENTS = 2 * MAX_RANK };

/* Names. */

const char *onnx_path_of(OnnxModel *model, const char *path, const Onnx__Node *node, int index)
{
    const char *name = onnx_node_name(model, node, index);
    return *path ? onnx_format(model, "%s%s", path, name) : name;
}

const char *onnx_node_path(const OnnxNode *node)
{
    return onnx_path_of(node->model, node->scope->path, node->proto, node->index);
}

/* Of a very long path only the end is kept, since every node inside would repeat it. */
const char *onnx_inner_path(OnnxModel *model, const char *owner, const char *role)
{
    enum { LONGEST = 256 };
    size_t length = strlen(owner);
    const char *end = length > LONGEST ? strchr(owner + length - LONGEST, '/') : NULL;
    return onnx_format(model, "%s%s/%s%s", length > LONGEST ? "..." : owner, end ? end : "",
                       role ? role : "", role ? "/" : "");
}

static const char *place_of(const OnnxNode *node)
{
    OnnxModel *model = node->model;
    Text text = {0};
    text_add(&text, onnx_node_text(model, node->proto, node->index));
    for (const OnnxScope *scope = node->scope; scope->owner; scope = scope->owner->scope) {
        text_add(&text, " in the ");
        text_escape(&text, scope->role ? scope->role : "function");
        text_format(&text, " of %s",
                    onnx_node_text(model, scope->owner->proto, scope->owner->index));
    }
    return onnx_keep_text(model, &text);
}

IrValue onnx_block_node(const OnnxNode *node, OnnxList causes)
{
    OnnxModel *model = node->model;
    const OnnxStep *step = onnx_step_of(node);
    OnnxObstacle obstacle = {
        {onnx_node_path(node), onnx_full_name(model, node->proto->domain, node->proto->op_type)},
        place_of(node),
        .is_operator = !step->function && (!step->op || step->op->refusal),
        .first_awaited = node->first_awaited,
        .end_awaited = model->awaited.count,
        .needs_turn = model->awaits_turn};
    model->awaits_turn = false;
    return onnx_block_by_error(node->scope->importer, obstacle, causes);
}

/* Values. */

static IrValue use_initializer(OnnxImporter *importer, const OnnxValue *value)
{
    IrBuilder *b = &importer->builder;
    OnnxModel *model = &importer->model;
    OnnxInitializer *initializer = value->initializer;
    if (initializer->value != IR_NONE || onnx_failed(b))
        return initializer->value;
    IrOrigins origins = b->origins;
    b->origins = (IrOrigins){0};
    IrValue x = initializer->sparse ? onnx_import_sparse_tensor(b, model, initializer->sparse)
                                    : onnx_import_tensor(b, model, initializer->span, value->name);
    b->origins = origins;
    if (onnx_failed(b)) {
        const char *place = onnx_format(model, "initializer %s", onnx_quote(model, value->name));
        x = onnx_block_by_error(importer, (OnnxObstacle){.place = place}, (OnnxList){0});
    }
    if (!ARRAY_PUSH(&model->arena, &importer->loaded, initializer))
        error_no_memory(b->error);
    return initializer->value = x;
}

IrValue onnx_use_value(const OnnxScope *scope, const char *name)
{
    for (; scope; scope = scope->outer) {
        int index = onnx_find_value(scope->body, name);
        if (index == TABLE_MISSING)
            continue;
        const OnnxValue *value = &scope->body->values.items[index];
        if (scope->values[index] == IR_NONE && value->initializer)
            return use_initializer(scope->importer, value);
        return scope->values[index];
    }
    return IR_NONE;
}

bool onnx_needs_output(const OnnxNode *node, int index)
{
    int at = index < node->output_count
                 ? onnx_find_value(node->scope->body, node->proto->output[index])
                 : TABLE_MISSING;
    return at != TABLE_MISSING && node->scope->is_needed[at];
}

void onnx_set_outputs(const OnnxNode *node, IrValue x)
{
    for (int i = 0; i < node->output_count; i++)
        node->outputs[i] = x;
}

bool onnx_check_tensors(IrBuilder *b, const OnnxNode *node, int first)
{
    for (int i = first; i < node->input_count; i++) {
        if (onnx_kind(node->inputs[i]) != ONNX_TENSOR)
            ir_fail(b, "its input %s is %s, but must be a tensor",
                    onnx_quote(node->model, node->proto->input[i]),
                    onnx_form_text(node->scope->importer, node->inputs[i]));
    }
    return !onnx_failed(b);
}

/* Inner scopes. */

bool onnx_start_scope(OnnxScope *scope)
{
    const OnnxBody *body = scope->body;
    if (scope->depth > ONNX_MAX_NESTING)
        onnx_unsupported(&scope->importer->builder,
                         "subgraphs and calls are nested more than %d deep", ONNX_MAX_NESTING);
    if (onnx_failed(&scope->importer->builder))
        return false;
    scope->values = ARENA_NEW(&scope->importer->model.arena, IrValue, body->values.count);
    for (int i = 0; scope->values && i < body->values.count; i++)
        scope->values[i] = IR_NONE;
    return scope->values || error_no_memory(scope->importer->builder.error);
}

/* `inner` has its body, and what is particular to a call or to a subgraph. */
static bool import_inner(const OnnxNode *owner, OnnxScope inner, OnnxList inputs, IrValue *outputs,
                         int output_count)
{
    enum { VALUES_PER_NODE = 64 }; /* roughly, by their memory */
    OnnxImporter *importer = inner.importer = owner->scope->importer;
    IrOrigins origins = importer->builder.origins;
    const OnnxBody *body = inner.body;
    inner.owner = owner;
    inner.path = onnx_inner_path(owner->model, onnx_node_path(owner), inner.role);
    inner.depth = owner->scope->depth + 1;
    inner.is_needed = body->is_needed;
    if (!onnx_spend(importer, 1 + body->step_count + body->values.count / VALUES_PER_NODE) ||
        !onnx_start_scope(&inner))
        return false;
    for (int i = 0; i < body->input_count; i++)
        inner.values[i] = i < inputs.count ? inputs.items[i]
                          : inner.role     ? importer->blind
                                           : IR_NONE;
    onnx_import_nodes(&inner);
    for (int i = 0; i < output_count; i++)
        outputs[i] = onnx_use_value(&inner, body->outputs.items[i]);
    importer->builder.origins = origins;
    return !onnx_failed(&importer->builder);
}

const OnnxBody *onnx_subgraph(IrBuilder *b, const OnnxNode *node, const char *name)
{
    const Onnx__Attribute *found = onnx_attribute_of(node->proto, name);
    if (!found || !found->g)
        ir_fail(b, "the attribute %s must be of type GRAPH", name);
    return found && !onnx_failed(b) ? onnx_graph_body(node->model, found->g, b->error) : NULL;
}

bool onnx_import_subgraph(const OnnxNode *node, const char *name, OnnxList inputs, IrValue *outputs,
                          int output_count)
{
    IrBuilder *b = &node->scope->importer->builder;
    const OnnxBody *body = onnx_subgraph(b, node, name);
    if (!body)
        return false;
    int required = body->input_count; /* old files list the initializers after the inputs */
    while (required > inputs.count && body->values.items[required - 1].initializer)
        required--;
    if (required != inputs.count || body->outputs.count != output_count) {
        ir_fail(b, "its %s has %d inputs and %d outputs, but must have %d and %d", name, required,
                body->outputs.count, inputs.count, output_count);
        return false;
    }
    const OnnxScope *home = onnx_home_of(node, name);
    OnnxScope inner = {.body = body, .outer = home, .role = name, .call = home->call};
    import_inner(node, inner, inputs, outputs, output_count);
    for (int i = 0; i < output_count; i++) {
        if (outputs[i] == IR_NONE)
            ir_fail(b, "output %d of its %s has no value", i, name);
    }
    return !onnx_failed(b);
}

static void call_function(IrBuilder *b, const OnnxNode *node)
{
    const OnnxBody *body = onnx_function_body(node->model, onnx_step_of(node)->function, b->error);
    if (!body || !onnx_check_arguments(b, node))
        return;
    if (node->input_count > body->input_count || node->output_count > body->outputs.count)
        ir_fail(b, "it has %d inputs and %d outputs, but the function has %d and %d",
                node->input_count, node->output_count, body->input_count, body->outputs.count);
    else
        import_inner(node, (OnnxScope){.body = body, .call = node}, onnx_operands(node),
                     node->outputs, node->output_count);
}

/* Nodes. */

/* Which branch would be taken is not known, so the unsupported operators of all count. */
static IrValue block_subgraphs(IrBuilder *b, const OnnxNode *node, IrValue block)
{
    OnnxImporter *importer = node->scope->importer;
    IrValue blind = importer->blind;
    for (size_t a = 0; a < node->proto->n_attribute; a++) {
        const char *name = node->proto->attribute[a]->name;
        const OnnxBody *body = node->proto->attribute[a]->g ? onnx_subgraph(b, node, name) : NULL;
        int count = body ? body->outputs.count : 0;
        IrValue *causes = body ? onnx_alloc(b, node, count + 1, sizeof *causes) : NULL;
        if (!causes)
            continue;
        const OnnxScope *home = onnx_home_of(node, name);
        OnnxScope inner = {.body = body, .outer = home, .role = name, .call = home->call};
        importer->blind = causes[count] = block;
        if (import_inner(node, inner, (OnnxList){0}, causes, count))
            block = onnx_blocked_by(importer, (OnnxList){causes, count + 1});
    }
    importer->blind = blind;
    return block;
}

/* The default domain's version. The other domains have only ever had one, whose operators mean what
 * the newest standard ones do. */
static int opset_of_node(IrBuilder *b, const OnnxNode *node)
{
    const OnnxNode *call = node->scope->call;
    bool is_default = onnx_is_default_domain(node->proto->domain);
    int64_t opset =
        onnx_opset(node->model, call ? onnx_step_of(call)->function : NULL, node->proto->domain);
    int newest = is_default ? ONNX_NEWEST_OPSET : 1;
    if (is_default && opset < 1)
        ir_fail(b, "the model does not say which opset it uses");
    if (opset > newest)
        onnx_unsupported(b, "it is of opset %" PRId64 " of its domain, but the newest known is %d",
                         opset, newest);
    return is_default && !onnx_failed(b) ? (int)opset : ONNX_NEWEST_OPSET;
}

static bool is_small(const IrNode *node)
{
    return shape_elements(&node->type.shape) <= MAX_SMALL_ELEMENTS;
}

/* Evaluating small constants as they appear keeps their recipes short. Otherwise each shape that is
 * read could repeat all the arithmetic before it. */
static void fold_small_constants(IrBuilder *b, IrValue first)
{
    for (IrValue x = first; x < b->graph->nodes.count; x++) {
        const IrNode *node = ir_node(b, x);
        bool folds = node->is_constant && !node->is_absent && is_small(node);
        for (int i = 0; i < node->input_count && folds; i++) {
            const IrNode *input = ir_match(b, node->inputs[i], IR_CONSTANT);
            folds = input && is_small(input);
        }
        if (folds)
            ir_constant_data(b, x);
    }
}

static void lower_step(IrBuilder *b, OnnxNode *node)
{
    OnnxImporter *importer = node->scope->importer;
    const OnnxOperator *op = node->op;
    IrValue first = b->graph->nodes.count, block = onnx_blocked_by(importer, onnx_operands(node));
    block = block == IR_NONE ? importer->blind : block;
    if (!op || op->refusal) {
        onnx_unsupported(b, "%s", op ? op->refusal : onnx_why_unknown(node->proto));
        block = onnx_block_node(node, onnx_operands(node));
    }
    if (block != IR_NONE || !op) {
        onnx_set_outputs(node, block_subgraphs(b, node, block));
        return;
    }
    node->opset = opset_of_node(b, node);
    ir_set_origin(b, onnx_node_path(node));
    if (!op->takes_any)
        onnx_check_tensors(b, node, 0);
    if (!onnx_failed(b) && onnx_lower_node(b, node))
        fold_small_constants(b, first);
}

static void check_outputs(IrBuilder *b, const OnnxNode *node)
{
    for (int i = 0; i < node->output_count; i++) {
        if (node->outputs[i] == IR_NONE && onnx_needs_output(node, i))
            ir_fail(b, "its output %s gets no value",
                    onnx_quote(node->model, node->proto->output[i]));
    }
}

static bool import_node(OnnxScope *scope, int index)
{
    OnnxImporter *importer = scope->importer;
    IrBuilder *b = &importer->builder;
    const OnnxStep *step = &scope->body->steps[index];
    OnnxNode node = {.model = &importer->model,
                     .proto = step->proto,
                     .op = step->op,
                     .input_count = (int)step->proto->n_input,
                     .output_count = (int)step->proto->n_output,
                     .scope = scope,
                     .index = index,
                     .first_awaited = importer->model.awaited.count};
    node.inputs = onnx_alloc(b, &node, node.input_count + node.output_count, sizeof(IrValue));
    if (!node.inputs)
        return false;
    node.outputs = node.inputs + node.input_count;
    for (int i = 0; i < node.input_count; i++)
        node.inputs[i] = onnx_use_value(scope, step->proto->input[i]);
    onnx_set_outputs(&node, IR_NONE);

    OnnxMark mark = onnx_mark(importer);
    onnx_resolve_attributes(b, &node);
    if (step->function && !onnx_failed(b))
        call_function(b, &node);
    else if (!onnx_failed(b))
        lower_step(b, &node);
    check_outputs(b, &node);
    if (onnx_failed(b)) {
        onnx_roll_back(importer, &mark);
        onnx_set_outputs(&node, onnx_block_node(&node, (OnnxList){0}));
    }
    if (!onnx_failed(b))
        onnx_note_fate(&node);
    if (importer->leaves_out && !onnx_failed(b))
        onnx_leave_out_if_blocked(&node, importer->left_out.count > mark.left_out_count);
    for (int i = 0; i < node.output_count; i++) {
        if (onnx_needs_output(&node, i))
            scope->values[onnx_find_value(scope->body, step->proto->output[i])] = node.outputs[i];
    }
    if (onnx_failed(b) && !scope->owner)
        error_prefix(b->error, "%s", place_of(&node));
    return !onnx_failed(b);
}

bool onnx_import_nodes(OnnxScope *scope)
{
    const OnnxBody *body = scope->body;
    bool ok = !onnx_failed(&scope->importer->builder);
    for (int at = 0; at < body->order.count && ok; at++) {
        int index = body->order.items[at];
        onnx_enrol(scope->importer, scope->path, body->steps[index].proto, index);
        ok = !onnx_makes_any(body, &body->steps[index], scope->is_needed) ||
             import_node(scope, index);
    }
    return ok;
}
