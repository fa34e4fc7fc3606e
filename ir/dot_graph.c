/* Draws a graph. To keep it small, a constant is a line in the box of each op that reads it,
 * whatever its recipe, and a run of views is one box. Regions and kernels are clusters. */
#include <inttypes.h>
#include <stdlib.h>

#include "ir/dot.h"
#include "ir/regions.h"
#include "ir/types.h"

enum { MOST_CONSTANTS = 4, MOST_VIEWS = 6 };

typedef struct {
    Dot dot;
    const IrGraph *graph;
    const DotGroup *groups;
    const int *uses;
    uint8_t *runs; /* for a view, how many its box has so far; 0 once a later one takes them over */
    IrScope regions; /* that are open */
    int group;       /* whose cluster is open, or 0 */
} Drawing;

static const IrNode *node_of(const Drawing *d, IrValue value)
{
    return ir_graph_node(d->graph, value);
}

static bool is_drawn(const Drawing *d, IrValue value)
{
    const IrNode *node = node_of(d, value);
    return !node->is_constant && (d->uses[value] || node->op == IR_INPUT) &&
           (d->runs[value] || !ir_has_trait(node, IR_VIEW));
}

static void find_runs(Drawing *d)
{
    for (IrValue v = 0; v < d->graph->nodes.count; v++) {
        const IrNode *node = node_of(d, v);
        if (node->is_constant || !d->uses[v] || !ir_has_trait(node, IR_VIEW))
            continue;
        IrValue input = node->inputs[0];
        bool goes_on = d->runs[input] && d->runs[input] < MOST_VIEWS && d->uses[input] == 1 &&
                       d->groups[input].number == d->groups[v].number &&
                       node_of(d, input)->depth == node->depth;
        d->runs[v] = goes_on ? d->runs[input] + 1 : 1;
        d->runs[input] = goes_on ? 0 : d->runs[input];
    }
}

/* The op so many steps before a value in its run of views. */
static const IrNode *run_member(const Drawing *d, IrValue value, int back)
{
    for (; back > 0; back--)
        value = node_of(d, value)->inputs[0];
    return node_of(d, value);
}

static void add_constant(Drawing *d, const IrNode *node)
{
    text_add(d->dot.text, DOT_BREAK "with constant ");
    if (node->op == IR_CONSTANT && !node->is_absent && shape_elements(&node->type.shape) == 1)
        scalar_print(d->dot.text, scalar_load(node->type.dtype, node->data, 0));
    else
        ir_type_print(d->dot.text, &node->type);
}

static void add_constants(Drawing *d, const IrNode *node)
{
    int count = 0;
    for (int i = 0; i < node->input_count && !ir_has_trait(node, IR_VIEW); i++) {
        const IrNode *input = node_of(d, node->inputs[i]);
        if (input->is_constant && count++ < MOST_CONSTANTS)
            add_constant(d, input);
    }
    if (count > MOST_CONSTANTS)
        text_format(d->dot.text, DOT_BREAK "and %d more constants", count - MOST_CONSTANTS);
}

static DotStyle style_of(const IrNode *node)
{
    if (node->op == IR_MATMUL || node->op == IR_CONV || node->op == IR_ATTENTION)
        return DOT_HEAVY;
    return node->op == IR_INPUT             ? DOT_PORT
           : ir_has_trait(node, IR_VIEW)    ? DOT_VIEW
           : ir_has_trait(node, IR_CONTROL) ? DOT_CONTROL
                                            : DOT_LIGHT;
}

static void draw_value(Drawing *d, IrValue value)
{
    const IrNode *node = node_of(d, value);
    Text *text = d->dot.text;
    dot_open_node(&d->dot, 'v', value, style_of(node));
    text_format(text, "%%%d = ", value);
    for (int back = d->runs[value] - 1; back > 0; back--)
        text_format(text, "%s, ", ir_op_info[run_member(d, value, back)->op].name);
    text_add(text, ir_op_info[node->op].name);
    if (ir_op_info[node->op].attributes[0] && ir_attribute_is_op(node->op, 0))
        text_format(text, " %s", scalar_op_info[node->attributes[0].items[0]].name);
    if (node->op == IR_INPUT) {
        text_add(text, " ");
        dot_add_name(&d->dot, node->name);
    }
    if (!ir_bounds_region(node)) {
        text_add(text, DOT_BREAK);
        ir_type_print(d->dot.text, &node->type);
    }
    add_constants(d, node);
    dot_add_origins(&d->dot, node->origins);
    dot_end_label(&d->dot);
}

static void enter_group(Drawing *d, DotGroup group)
{
    if (group.number == d->group)
        return;
    if (d->group)
        dot_close_cluster(&d->dot);
    d->group = group.number;
    if (!group.number)
        return;
    dot_open_cluster(&d->dot, false, group.number,
                     d->regions.depth ? d->regions.openings[d->regions.depth - 1] + 1 : 0);
    dot_add_name(&d->dot, group.name);
    dot_end_label(&d->dot);
}

static void open_region(Drawing *d, IrValue value)
{
    const IrNode *node = node_of(d, value);
    d->regions.openings[d->regions.depth++] = value;
    dot_open_cluster(&d->dot, true, value, 0);
    text_add(d->dot.text, node->op == IR_IF ? "then" : node->op == IR_ELSE ? "else" : "each turn");
    if (node->op == IR_LOOP && ir_loop_limit(node) != IR_NO_LIMIT)
        text_format(d->dot.text, ", at most %" PRId64, ir_loop_limit(node));
    dot_end_label(&d->dot);
}

static void draw_values(Drawing *d)
{
    for (IrValue v = 0; v < d->graph->nodes.count; v++) {
        const IrNode *node = node_of(d, v);
        if (!is_drawn(d, v))
            continue;
        enter_group(d, d->groups[v]);
        if (node->op == IR_ELSE || node->op == IR_END) {
            dot_close_cluster(&d->dot);
            d->regions.depth--;
        }
        draw_value(d, v);
        if (ir_bounds_region(node) && node->op != IR_END)
            open_region(d, v);
    }
    enter_group(d, (DotGroup){0});
}

static void draw_edges(Drawing *d, IrValue value)
{
    const IrNode *node = run_member(d, value, d->runs[value] - 1);
    bool ends_loop = ir_ends_loop(d->graph, node);
    for (int i = 0; i < node->input_count; i++) {
        IrValue input = node->inputs[i];
        bool is_carried = ends_loop && i >= IR_END_PAIRS && (i - IR_END_PAIRS) % 2 == 0;
        if (is_carried && !node_of(d, node->inputs[i + 1])->is_constant)
            dot_edge(&d->dot, 'v', input, 'v', node->inputs[i + 1],
                     "dir=back, style=dashed, color=\"#7e22ce\", label=\" next\"");
        if (is_carried || node_of(d, input)->is_constant)
            continue;
        dot_edge(&d->dot, 'v', input, 'v', value,
                 ir_bounds_region(node_of(d, input)) && node->op != IR_RESULT ? "style=dotted"
                 : ends_loop && i == IR_END_CONDITION                         ? "label=\" go on\""
                                                                              : "");
    }
}

static void draw_output(Drawing *d, int index)
{
    const IrOutput *output = &d->graph->outputs.items[index];
    const IrNode *node = node_of(d, output->value);
    dot_open_node(&d->dot, 'o', index, DOT_PORT);
    text_add(d->dot.text, "output ");
    dot_add_name(&d->dot, output->name);
    if (node->is_constant)
        add_constant(d, node);
    dot_end_label(&d->dot);
    if (!node->is_constant)
        dot_edge(&d->dot, 'v', output->value, 'o', index, "");
}

bool dot_print_graph(Text *text, const IrGraph *graph, const DotGroup *groups, Error *error)
{
    int *uses = ir_count_uses(graph, error);
    uint8_t *runs = calloc((size_t)graph->nodes.count + 1, sizeof *runs);
    Drawing d = {dot_start(text, graph->name), graph, groups, uses, runs};
    if (uses && runs) {
        find_runs(&d);
        draw_values(&d);
        for (IrValue v = 0; v < graph->nodes.count; v++) {
            if (is_drawn(&d, v))
                draw_edges(&d, v);
        }
        for (int i = 0; i < graph->outputs.count; i++)
            draw_output(&d, i);
    }
    bool ok = uses && runs ? dot_finish(&d.dot, error) : error_no_memory(error);
    free(uses);
    free(runs);
    return ok;
}
