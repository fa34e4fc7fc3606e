/* A reference is resolved in a copy of its node, since the body serves every call. */
#include "compiler/onnx/arguments.h"

/* An argument that nothing could refer to is probably misspelt, and would leave a default in use.
 */
static void check_declared(IrBuilder *b, const OnnxNode *call, const char *name)
{
    const Onnx__Function *function = onnx_step_of(call)->function->proto;
    if (onnx_find_attribute(function->attribute_proto, function->n_attribute_proto, name))
        return;
    for (size_t i = 0; i < function->n_attribute; i++) {
        if (strcmp(function->attribute[i], name) == 0)
            return;
    }
    Nearest nearest = {.word = name};
    for (size_t i = 0; i < function->n_attribute; i++)
        nearest_offer(&nearest, function->attribute[i]);
    for (size_t i = 0; i < function->n_attribute_proto; i++)
        nearest_offer(&nearest, function->attribute_proto[i]->name);
    ir_fail(b, "the function has no attribute %s; %s", onnx_quote(call->model, name),
            nearest.best ? onnx_format(call->model, "did you mean %s?",
                                       onnx_quote(call->model, nearest.best))
                         : "it takes none");
}

bool onnx_check_arguments(IrBuilder *b, const OnnxNode *call)
{
    const Onnx__Node *written = onnx_step_of(call)->proto;
    for (size_t i = 0; i < written->n_attribute && !onnx_failed(b); i++) {
        const char *name = written->attribute[i]->name;
        check_declared(b, call, name);
        if (onnx_find_attribute(written->attribute, i, name))
            ir_fail(b, "the attribute %s is given twice", onnx_quote(call->model, name));
    }
    return !onnx_failed(b);
}

/* NULL if the call does not give it and the function has no default. */
static const Onnx__Attribute *argument_of(const OnnxNode *call, const char *name)
{
    const Onnx__Function *function = onnx_step_of(call)->function->proto;
    const Onnx__Attribute *given = onnx_attribute_of(call->proto, name);
    return given
               ? given
               : onnx_find_attribute(function->attribute_proto, function->n_attribute_proto, name);
}

void onnx_resolve_attributes(IrBuilder *b, OnnxNode *node)
{
    const Onnx__Node *written = node->proto;
    bool refers = false;
    for (size_t i = 0; i < written->n_attribute; i++)
        refers |= *written->attribute[i]->ref_attr_name != '\0';
    if (refers && !node->scope->call)
        ir_fail(b, "an attribute refers to one of a function, but the node is in none");
    if (!refers || onnx_failed(b))
        return;
    int64_t count = (int64_t)written->n_attribute;
    Onnx__Node *proto = onnx_alloc(b, node, 1, sizeof *proto);
    Onnx__Attribute *copies = onnx_alloc(b, node, count, sizeof *copies);
    Onnx__Attribute **list = onnx_alloc(b, node, count, sizeof(Onnx__Attribute *));
    if (!proto || !copies || !list)
        return;
    *proto = *written;
    proto->attribute = list;
    proto->n_attribute = 0;
    for (int64_t i = 0; i < count; i++) {
        const Onnx__Attribute *found = written->attribute[i];
        if (*found->ref_attr_name &&
            !(found = argument_of(node->scope->call, found->ref_attr_name)))
            continue;
        copies[i] = *found;
        copies[i].name = written->attribute[i]->name;
        list[proto->n_attribute++] = &copies[i];
    }
    node->proto = proto;
}

const OnnxScope *onnx_home_of(const OnnxNode *node, const char *name)
{
    const char *reference = onnx_attribute_of(onnx_step_of(node)->proto, name)->ref_attr_name;
    const OnnxNode *call = node->scope->call;
    return *reference && onnx_attribute_of(call->proto, reference) ? onnx_home_of(call, reference)
                                                                   : node->scope;
}
