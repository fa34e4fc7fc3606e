/* Homes: a part of a concat is computed straight into its slice of the concat's tensor, where its
 * other users read it too. So is a part of such a part. A concat whose parts already lie side by
 * side in a later one, as in a DenseNet, is just a slice of that. */
#include "passes/kernel_grower.h"

Home grower_home(const Grower *g, IrValue value)
{
    return g->values[value].home.tensor ? g->values[value].home : (Home){value};
}

Home grower_home_of_part(const Grower *g, IrValue concat, Home home, int64_t shift)
{
    int64_t strides[MAX_RANK];
    shape_strides(&node_of(g, home.tensor)->type.shape, strides);
    int64_t axis = node_of(g, concat)->attributes[0].items[0];
    return (Home){home.tensor, home.offset + shift * strides[axis], concat};
}

bool grower_is_at(const Grower *g, IrValue value, Home home)
{
    Home own = g->values[value].home;
    return own.tensor == home.tensor && own.offset == home.offset;
}

static int64_t part_length(const Grower *g, const IrNode *concat, int index)
{
    return node_of(g, concat->inputs[index])->type.shape.dims[concat->attributes[0].items[0]];
}

static void adopt_home_of_parts(Grower *g, IrValue value)
{
    const IrNode *concat = node_of(g, value);
    Home home = g->values[concat->inputs[0]].home;
    bool adopts = home.tensor && node_of(g, home.tensor)->depth == concat->depth;
    int64_t shift = 0;
    for (int i = 0; i < concat->input_count && adopts; shift += part_length(g, concat, i++))
        adopts = grower_is_at(g, concat->inputs[i], grower_home_of_part(g, value, home, shift));
    if (adopts)
        g->values[value].home = home;
}

/* The other users of a view read through it, so it has nothing to share with them. */
static bool may_move(const Grower *g, IrValue value, const IrNode *concat)
{
    const IrNode *node = node_of(g, value);
    const ValueState *state = &g->values[value];
    if (state->home.tensor || state->is_stored || !kernel_computes(node) ||
        ir_has_trait(node, IR_CONTROL) || ir_reads_length(node) || node->depth != concat->depth)
        return false;
    if (ir_has_trait(node, IR_VIEW))
        return state->uses == 1;
    return node->op == IR_CONCAT || node->fused_into || g->rules & KERNELS_CHOOSE;
}

void grower_find_homes(Grower *g)
{
    for (IrValue v = g->graph->nodes.count - 1; v >= 0; v--) {
        const IrNode *node = node_of(g, v);
        if (node->op != IR_CONCAT || node->is_constant || !g->values[v].uses)
            continue;
        if (!g->values[v].home.tensor && !g->values[v].is_stored)
            adopt_home_of_parts(g, v);
        int64_t shift = 0;
        for (int i = 0; i < node->input_count; shift += part_length(g, node, i++)) {
            if (may_move(g, node->inputs[i], node))
                g->values[node->inputs[i]].home =
                    grower_home_of_part(g, v, grower_home(g, v), shift);
        }
    }
}

/* Whether a value's elements follow one another in its home as they would in its own tensor. */
static bool is_dense_at_home(const Shape *shape, const Shape *whole)
{
    int d = 0;
    while (d < shape->rank && shape->dims[d] == 1)
        d++;
    while (++d < shape->rank && shape->dims[d] == whole->dims[d])
        continue;
    return d >= shape->rank;
}

bool grower_map_home(const Grower *g, IrValue value, IndexMap *map)
{
    Home home = g->values[value].home;
    const Shape *whole = &node_of(g, home.tensor)->type.shape;
    if (map->is_flat && !is_dense_at_home(&node_of(g, value)->type.shape, whole))
        return false;
    index_map_flatten(map, whole);
    map->coordinates[0].offset += home.offset;
    return true;
}
