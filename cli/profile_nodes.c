/* Accounts for every node of the model. A kernel is charged to the node that it is named for, and
 * its other nodes are fused into that one. */
#include "cli/profile.h"
#include "support/table.h"

enum { FATE_COLUMN = 13 };

typedef struct {
    json_t *nodes;
    Table indices;
    Arena arena;
} Roll;

/* NULL when memory runs out. */
static json_t *add_node(Roll *roll, const ModelNode *node)
{
    json_t *object = json_pack(
        "{sososssnsos[]si}", "name", report_string(node->name), "operator", report_string(node->op),
        "fate", fate_names[node->fate == FATE_KEPT ? FATE_REMOVED : node->fate], "fused_into",
        "pass", *node->pass ? report_string(node->pass) : json_null(), "kernels", "cycles", 0);
    return json_array_append_new(roll->nodes, object) == 0 &&
                   table_put_name(&roll->indices, &roll->arena, node->name,
                                  (int64_t)json_array_size(roll->nodes) - 1)
               ? object
               : NULL;
}

/* A program that was not compiled from a model lists none. */
static json_t *find_node(Roll *roll, const char *name)
{
    int64_t index = table_get_name(&roll->indices, name);
    return index == TABLE_MISSING ? add_node(roll, &(ModelNode){name, "", FATE_KEPT, ""})
                                  : json_array_get(roll->nodes, (size_t)index);
}

static bool steers(const json_t *node)
{
    const char *op = report_text_of(node, "operator");
    return strcmp(op, "If") == 0 || strcmp(op, "Loop") == 0 || strcmp(op, "Scan") == 0;
}

/* The longest name that the kernel's starts with, as in "conv (stage)"; or else its last node. A
 * branch or a loop only stores what the others compute, so it is the last choice. */
static int find_anchor(Roll *roll, const ProgramKernel *kernel)
{
    int anchor = -1;
    size_t best = 0;
    for (int i = 0; i < kernel->nodes.count; i++) {
        const char *name = kernel->nodes.items[i];
        size_t length = strncmp(kernel->name, name, strlen(name)) == 0 ? strlen(name) : 0;
        size_t claim = steers(find_node(roll, name)) ? 0 : 1 + length;
        if (claim >= best)
            anchor = i, best = claim;
    }
    return anchor;
}

static bool add_kernel(Roll *roll, json_t *object, const ProgramKernel *kernel, int k)
{
    int anchor = find_anchor(roll, kernel);
    report_set(object, "node",
               anchor < 0 ? json_null() : report_string(kernel->nodes.items[anchor]));
    json_t *operators = report_array(object, "operators");
    for (int i = 0; i < kernel->nodes.count; i++) {
        json_t *node = find_node(roll, kernel->nodes.items[i]);
        if (!node)
            return false;
        json_t *kernels = json_object_get(node, "kernels");
        if (i == anchor || !json_array_size(kernels)) {
            report_set(node, "fate", json_string(i == anchor ? "computed" : "fused"));
            json_object_set(node, "fused_into",
                            i == anchor ? json_null() : json_object_get(object, "node"));
        }
        if (i == anchor)
            report_set(
                node, "cycles",
                json_integer(report_count_of(node, "cycles") + report_count_of(object, "cycles")));
        report_set(node, "pass", json_null());
        report_append(kernels, json_integer(k));
        json_array_append(operators, json_object_get(node, "operator"));
    }
    return true;
}

bool profile_add_nodes(json_t *json, const Program *program, Error *error)
{
    Roll roll = {report_array(json, "nodes")};
    const json_t *kernels = json_object_get(json, "kernels");
    bool ok = true;
    for (int i = 0; i < program->model.nodes.count && ok; i++)
        ok = add_node(&roll, &program->model.nodes.items[i]);
    for (int k = 0; k < program->kernels.count && ok; k++)
        ok = add_kernel(&roll, json_array_get(kernels, (size_t)k), &program->kernels.items[k], k);
    arena_free(&roll.arena);
    return ok || error_no_memory(error);
}

void profile_print_nodes(Text *text, const json_t *json)
{
    const json_t *nodes = json_object_get(json, "nodes");
    int64_t rest = report_count_of(json, "cycles");
    if (json_array_size(nodes))
        text_add(text, "\n       cycles  fate      node\n");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        const char *fate = report_text_of(node, "fate"), *op = report_text_of(node, "operator");
        const char *host = report_text_of(node, "fused_into"), *pass = report_text_of(node, "pass");
        if (strcmp(fate, "computed") == 0)
            report_count_in(text, report_count_of(node, "cycles"), FATE_COLUMN);
        text_pad_to(text, FATE_COLUMN);
        text_format(text, "  %-8s  ", fate);
        text_escape(text, report_text_of(node, "name"));
        text_add(text, *op ? " (" : "");
        text_escape(text, op);
        text_format(text, "%s%s", *op ? ")" : "", *host ? ", into " : *pass ? ", at " : "");
        text_escape(text, *host ? host : pass);
        text_add(text, "\n");
        rest -= report_count_of(node, "cycles");
    }
    if (rest && json_array_size(nodes)) {
        report_count_in(text, rest, FATE_COLUMN);
        text_add(text, "  in no node, such as copies to outputs\n");
    }
}
