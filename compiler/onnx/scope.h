/* One import of a body: the main graph, a call of a function, a branch, or a turn of a loop. */
#ifndef KILN_COMPILER_ONNX_SCOPE_H
#define KILN_COMPILER_ONNX_SCOPE_H

#include "compiler/onnx/importer.h"

struct OnnxScope {
    OnnxImporter *importer;
    const OnnxBody *body;
    const OnnxScope *outer; /* where a subgraph finds what it captures */
    const OnnxNode *owner;  /* the node that it belongs to; NULL for the main graph */
    const char *role;       /* the owner's attribute that holds it; NULL for a call */
    const OnnxNode *call;   /* of the function that it is written in, or NULL */
    const char *path;       /* goes in front of its nodes' names */
    int depth;
    const bool *is_needed;
    IrValue *values; /* IR_NONE until they are made. One that is given is never replaced. */
};

static inline const OnnxStep *onnx_step_of(const OnnxNode *node)
{
    return &node->scope->body->steps[node->index];
}

static inline OnnxList onnx_operands(const OnnxNode *node)
{
    return (OnnxList){node->inputs, node->input_count};
}

/* Gives a scope of a body its values, none of them made yet. */
bool onnx_start_scope(OnnxScope *scope);
/* Imports the nodes that are needed. It fails only for what ends the import. */
bool onnx_import_nodes(OnnxScope *scope);
/* IR_NONE for an omitted operand. An initializer becomes a constant when it is first used. */
IrValue onnx_use_value(const OnnxScope *scope, const char *name);

/* Fails if an operand from `first` on is a sequence or an empty optional. */
bool onnx_check_tensors(IrBuilder *b, const OnnxNode *node, int first);
/* Whether an output of the scope depends on this output of the node. */
bool onnx_needs_output(const OnnxNode *node, int index);
/* The node's name, after those of the calls and subgraphs that it is in. */
const char *onnx_node_path(const OnnxNode *node);
/* The same in a scope that has `path`. */
const char *onnx_path_of(OnnxModel *model, const char *path, const Onnx__Node *node, int index);
/* The path of a scope, from that of the node that owns it. */
const char *onnx_inner_path(OnnxModel *model, const char *owner, const char *role);
/* Turns the builder's error into a block that blames the node. */
IrValue onnx_block_node(const OnnxNode *node, OnnxList causes);
void onnx_set_outputs(const OnnxNode *node, IrValue x); /* all of them */

/* The graph that an attribute holds; NULL on failure. */
const OnnxBody *onnx_subgraph(IrBuilder *b, const OnnxNode *node, const char *name);
/* Imports that graph once. It must give `output_count` values, which may be blocked. */
bool onnx_import_subgraph(const OnnxNode *node, const char *name, OnnxList inputs, IrValue *outputs,
                          int output_count);

#endif
