/* Splits a graph into kernels, from its outputs backwards: whatever a kernel loads becomes the root
 * of an earlier one.
 *
 * A concat, a carried value and the result of a branch have no kernel of their own. Each is a
 * tensor that others are stored into: a concat's parts side by side (kernel_homes.c), a carried
 * value before its loop and at the end of each turn, and a branch's result at the end of either
 * side. The condition of a region is stored likewise, as a flag for which the opening stands. */
#include <stdlib.h>

#include "ir/builder.h"
#include "ir/collective.h"
#include "ir/ports.h"
#include "ir/regions.h"
#include "ir/types.h"
#include "passes/decompose.h"
#include "passes/kernel_grower.h"
#include "passes/product_form.h"

static const TileTurn no_turn;

static const Shape *shape_of(const Grower *g, IrValue value)
{
    return &node_of(g, value)->type.shape;
}

static bool is_empty(const Grower *g, IrValue value)
{
    return shape_elements(shape_of(g, value)) == 0;
}

/* Finishes a kernel that was started for an input of `user`, which it may compute. */
static bool finish_for(Grower *g, IrValue user, IrValue value, IrValue tensor, TileTurn turn)
{
    grower_count_use(g, value);
    return grower_add_member(g, user) && grower_finish(g, tensor, turn);
}

/* `forced` is the part itself if no other kernel computes it. */
static bool grow_part(Grower *g, IrValue part, Home home, IrValue forced)
{
    const Shape *whole = shape_of(g, home.tensor);
    grower_start(g, part, home.tensor, whole, whole->rank - 1, home.offset);
    g->forced = forced;
    return (home.host == home.tensor || grower_add_member(g, home.tensor)) &&
           finish_for(g, home.host, part, home.tensor, no_turn);
}

/* Stores the parts that are not at home in it. */
static bool grow_concat(Grower *g, IrValue value)
{
    const IrNode *node = node_of(g, value);
    int axis = (int)node->attributes[0].items[0];
    int64_t shift = node->type.shape.dims[axis];
    bool ok = true;
    for (int i = node->input_count - 1; i >= 0 && ok; i--) {
        shift -= shape_of(g, node->inputs[i])->dims[axis];
        Home home = grower_home_of_part(g, value, grower_home(g, value), shift);
        ok = grower_is_at(g, node->inputs[i], home) || grow_part(g, node->inputs[i], home, IR_NONE);
    }
    return ok;
}

/* The first output that a value is, or -1. */
static int find_output(const Grower *g, IrValue value)
{
    for (int i = 0; i < g->graph->outputs.count; i++) {
        if (g->graph->outputs.items[i].value == value)
            return i;
    }
    return -1;
}

/* The state has all the rest already. */
static bool grow_update(Grower *g, IrValue value)
{
    if (g->rules & KERNELS_KEEPERS)
        return grower_keep_state(g, find_output(g, value));
    const IrNode *node = node_of(g, value);
    int axis = (int)node->attributes[IR_UPDATE_AXIS].items[0];
    int64_t strides[MAX_RANK];
    shape_strides(&node->type.shape, strides);
    grower_start(g, node->inputs[1], value, &node->type.shape, axis, 0);
    return finish_for(g, value, node->inputs[1], value,
                      tile_length((int)node->attributes[IR_UPDATE_START].items[0], strides[axis]));
}

/* Stores a value just before a mark: into all of `tensor`, or into the turn's row of it. */
static bool store_before(Grower *g, IrValue mark, IrValue value, IrValue tensor)
{
    if (value == tensor || is_empty(g, tensor))
        return true;
    bool is_row = shape_of(g, value)->rank < shape_of(g, tensor)->rank;
    TileTurn turn = {node_of(g, mark)->depth, shape_elements(shape_of(g, value))};
    grower_start(g, value, mark, shape_of(g, value), 0, 0);
    return finish_for(g, mark, value, tensor, is_row ? turn : no_turn);
}

static bool store_branch(Grower *g, IrValue mark, IrValue end)
{
    bool ok = true;
    for (IrValue v = end + 1; ok && v < g->graph->nodes.count && node_of(g, v)->op == IR_RESULT;
         v++) {
        int64_t index = node_of(g, v)->attributes[0].items[0];
        ok = !g->values[v].is_stored ||
             store_before(g, mark, node_of(g, mark)->inputs[1 + index], v);
    }
    return ok;
}

static bool is_true(const Grower *g, IrValue condition)
{
    Scalar value;
    return ir_is_uniform(&(IrBuilder){(IrGraph *)g->graph}, condition, &value) && value.bits;
}

/* Whether nothing but its limit ends a loop. */
static bool is_counted(const Grower *g, const IrNode *end)
{
    return is_true(g, node_of(g, end->inputs[IR_END_LOOP])->inputs[0]) &&
           is_true(g, end->inputs[IR_END_CONDITION]);
}

/* A carried value that only the end of its loop uses may still be read as a result. */
static bool store_nexts(Grower *g, IrValue mark)
{
    const IrNode *end = node_of(g, mark);
    bool ok = true;
    for (int i = end->input_count - 2; i >= IR_END_PAIRS && ok; i -= 2) {
        const ValueState *carried = &g->values[end->inputs[i]];
        ok = (carried->uses == 1 && !carried->is_stored) ||
             store_before(g, mark, end->inputs[i + 1], end->inputs[i]);
    }
    return ok && (is_counted(g, end) ||
                  store_before(g, mark, end->inputs[IR_END_CONDITION], end->inputs[IR_END_LOOP]));
}

/* A stack whose every row will be replaced, unread, needs no first value. */
static bool store_firsts(Grower *g, IrValue loop, const IrNode *end)
{
    bool ok = true;
    for (int i = end->input_count - 2; i >= IR_END_PAIRS && ok; i -= 2) {
        IrValue carried = end->inputs[i];
        bool is_replaced = ir_is_stacked(g->graph, end, i) && is_counted(g, end) &&
                           g->values[carried].uses == 1 &&
                           shape_of(g, carried)->dims[0] == ir_loop_limit(node_of(g, loop));
        ok = is_replaced || !g->values[carried].is_stored ||
             store_before(g, loop, node_of(g, carried)->inputs[1], carried);
    }
    return ok;
}

static bool visit_mark(Grower *g, IrValue value, TileMark mark)
{
    g->kernel.root = value;
    g->kernel.depth = node_of(g, value)->depth;
    g->kernel.member_count = 0;
    g->kernel.mark = mark;
    return g->visit(g->context, &g->kernel, g->error);
}

static bool grow_control(Grower *g, IrValue value)
{
    const IrNode *node = node_of(g, value);
    IrValue *end = &g->ends[node->depth % IR_MAX_DEPTH];
    switch (node->op) {
    case IR_END:
        *end = value;
        return visit_mark(g, value, (TileMark){MARK_END}) &&
               (ir_ends_loop(g->graph, node) ? store_nexts(g, value)
                                             : store_branch(g, value, value));
    case IR_ELSE:
        return visit_mark(g, value, (TileMark){MARK_ELSE}) && store_branch(g, value, *end);
    case IR_IF: {
        int chips = ir_chips_below(g->graph, node->inputs[0]);
        return visit_mark(g, value, (TileMark){MARK_IF, chips < 0 ? value : TILE_NO_FLAG, chips}) &&
               (chips >= 0 || store_before(g, value, node->inputs[0], value));
    }
    case IR_EXCHANGE: {
        IrValue source = ir_exchange_source(g->graph, node);
        g->values[source].is_stored = true;
        TileMark mark = {MARK_EXCHANGE, TILE_NO_FLAG, 0, source, value, node->attributes};
        if (g->demands)
            mark.rows = demand_rows(g->graph, value, &g->demands[value]).reach.length;
        return visit_mark(g, value, mark);
    }
    case IR_LOOP: {
        bool has_flag = !is_counted(g, node_of(g, *end));
        TileMark mark = {MARK_REPEAT, has_flag ? value : TILE_NO_FLAG, ir_loop_limit(node)};
        return visit_mark(g, value, mark) && store_firsts(g, value, node_of(g, *end)) &&
               (!has_flag || store_before(g, value, node->inputs[0], value));
    }
    default: return true;
    }
}

static bool needs_last_keeper(const Grower *g, int index)
{
    const IrOutput *output = &g->graph->outputs.items[index];
    return g->rules & KERNELS_KEEPERS && ir_port(g->graph, output->name, true)->state &&
           !ir_updates_state(g->graph, output) && !is_empty(g, output->value);
}

static bool grow_outputs(Grower *g)
{
    for (int i = 0; i < g->graph->outputs.count; i++) {
        IrValue value = g->graph->outputs.items[i].value;
        if (kernel_computes_output(g->graph, &g->graph->outputs.items[i]) &&
            !g->values[value].is_stored) {
            g->values[value].is_stored = true;
        } else if (!is_empty(g, value) && !needs_last_keeper(g, i)) {
            grower_start(g, value, value, shape_of(g, value), 0, 0);
            g->kernel.copy_to_output = i;
            if (!grower_finish(g, value, no_turn))
                return false;
        }
    }
    for (int i = 0; i < g->graph->outputs.count; i++) {
        if (needs_last_keeper(g, i) && !grower_keep_state(g, i))
            return false;
    }
    return true;
}

static bool grow_value(Grower *g, IrValue value)
{
    const IrNode *node = node_of(g, value);
    if (!kernel_computes(node))
        return !g->values[value].uses || grow_control(g, value);
    Home home = grower_home(g, value);
    if (home.tensor != value && g->values[value].is_stored) { /* a copy, after what follows */
        grower_start(g, value, value, &node->type.shape, 0, 0);
        if (!grower_add_member(g, value) || !grower_finish(g, value, no_turn))
            return false;
    }
    if (!g->values[home.tensor].is_stored)
        return true;
    if (node->op == IR_CONCAT)
        return grow_concat(g, value);
    if (node->op == IR_UPDATE)
        return grow_update(g, value);
    if (home.tensor != value)
        return grow_part(g, value, home, value);
    grower_start(g, value, value, &node->type.shape, 0, 0);
    g->forced = value;
    return grower_finish(g, value, no_turn);
}

static bool is_plain_end(const Grower *g, const IrNode *end)
{
    bool is_plain = true;
    for (int i = IR_END_CONDITION; i < end->input_count && ir_ends_loop(g->graph, end); i += 2) {
        bool is_pair = i > IR_END_CONDITION;
        if (is_pair && (is_empty(g, end->inputs[i - 1]) || end->inputs[i] == end->inputs[i - 1]))
            continue;
        is_plain &=
            !kernel_views_carried(g->graph, end->inputs[i], end->inputs[IR_END_LOOP]) &&
            !(is_pair && g->rules & KERNELS_WHOLE_STORES && ir_is_stacked(g->graph, end, i - 1));
    }
    return is_plain;
}

static bool is_in_place(const Grower *g, IrValue update)
{
    int output = find_output(g, update);
    return output >= 0 && ir_updates_state(g->graph, &g->graph->outputs.items[output]);
}

static bool is_plain(const Grower *g, IrValue value)
{
    const IrNode *node = node_of(g, value);
    if (node->op == IR_MASK || node->op == IR_UPDATE)
        return node->op == IR_UPDATE && is_in_place(g, value);
    if (node->op == IR_LIMIT)
        return g->demands && demand_spares_mask(g->graph, node, &g->demands[value]);
    if (ir_has_trait(node, IR_ACROSS))
        return node->op == IR_EXCHANGE &&
               decompose_can_send(node_of(g, ir_exchange_source(g->graph, node)));
    if (!kernel_computes(node))
        return is_plain_end(g, node);
    ProductForm form;
    bool is_kept = node->op == IR_ATTENTION && g->rules & KERNELS_ATTENTION;
    bool plain = (!ir_has_trait(node, IR_COMPOSITE) || is_kept) &&
                 (node->op != IR_MATMUL || product_find_form(&form, g->graph, node)) &&
                 !is_empty(g, value);
    for (int i = 0; i < node->input_count; i++)
        plain &= !is_empty(g, node->inputs[i]);
    return plain;
}

static bool check_value(const Grower *g, IrValue value)
{
    const IrNode *node = node_of(g, value);
    return is_plain(g, value) ||
           error_set(g->error, ERROR_INPUT,
                     "this %s cannot be part of a kernel; run decompose first",
                     ir_op_info[node->op].name);
}

static bool grow_all(Grower *g, const int *uses)
{
    for (IrValue v = 0; v < g->graph->nodes.count; v++) {
        g->values[v].uses = uses[v];
        if ((uses[v] || node_of(g, v)->op == IR_INPUT) && !check_value(g, v))
            return ir_blame_node(node_of(g, v), g->error);
    }
    g->kernel.position = g->graph->nodes.count;
    bool ok = grow_outputs(g);
    if (!(g->rules & KERNELS_PARTS_TOGETHER))
        grower_find_homes(g);
    for (IrValue v = g->graph->nodes.count - 1; v >= 0 && ok; v--)
        ok = grow_value(g, g->kernel.position = v);
    return ok;
}

bool kernels_visit(const IrGraph *graph, unsigned rules, KernelVisitor *visit, void *context,
                   Error *error)
{
    Grower *g = calloc(1, sizeof *g);
    int *uses = ir_count_uses(graph, error);
    ValueState *values = calloc((size_t)graph->nodes.count + 1, sizeof *values);
    bool has_ends = graph->lengths.count > 0;
    Demand *demands = has_ends ? demand_of_values(graph, error) : NULL;
    bool ok = g && uses && values && (demands || !has_ends);
    if (ok) {
        g->graph = graph, g->rules = rules, g->visit = visit, g->context = context;
        g->error = error, g->values = values, g->demands = demands;
        ok = grow_all(g, uses);
        arena_free(&g->arena);
    } else {
        error_no_memory(error);
    }
    free(demands);
    free(values);
    free(uses);
    free(g);
    return ok;
}
