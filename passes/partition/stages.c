/* Cuts the list of nodes into the stages of a pipeline, and keeps one. What crosses a cut becomes
 * an output of one stage and an input of the next, which the backend sends.
 *
 * Every stage is compiled on its own, and every entry too. So the cuts depend on nothing but the
 * graph, and where there is state on nothing that differs between the entries. */
#include <math.h>
#include <stdlib.h>

#include "ir/ports.h"
#include "passes/partition/partition.h"
#include "passes/rewrite.h"
#include "passes/rows.h"
#include "targets/cost.h"
#include "targets/topology.h"

/* Of the place before a node. */
typedef struct {
    double seconds;          /* of all the work before it, as a rough estimate */
    double crossing_seconds; /* of sending what crosses it */
    int obstacles;
    int units; /* before it, of which each stage needs one */
} Place;

typedef struct {
    IrValue first, last; /* readers; the count of nodes stands for an output */
    bool is_common;      /* so cheap to make from the inputs that each stage does so itself */
} Reading;

typedef struct {
    IrGraph *graph;
    const Target *target;
    int count, states;
    Reading *readings;
    Place *places;
    IrValue *homes; /* for each state, a node of the stage that keeps it */
} Cutter;

static int state_of_input(const Cutter *c, const IrNode *node)
{
    return node->op == IR_INPUT ? ir_port(c->graph, node->name, false)->state : 0;
}

static void find_readings(Cutter *c)
{
    for (IrValue v = 0; v < c->count; v++) {
        const IrNode *node = ir_graph_node(c->graph, v);
        Reading *own = &c->readings[v];
        own->is_common = !partition_is_product(node) && !ir_has_trait(node, IR_CONTROL) &&
                         !node->depth && !state_of_input(c, node);
        for (int i = 0; i < node->input_count; i++) {
            Reading *input = &c->readings[node->inputs[i]];
            own->is_common &= input->is_common;
            input->first = input->first ? input->first : v;
            input->last = v;
        }
    }
    for (int i = 0; i < c->graph->outputs.count; i++) {
        IrOutput output = c->graph->outputs.items[i];
        if (!ir_port(c->graph, output.name, true)->state)
            c->readings[output.value].last = c->count;
    }
}

/* Places hold changes until they are summed. This is for those after `first`, up to `last`. */
static void add_between(Cutter *c, IrValue first, IrValue last, double seconds, int obstacles)
{
    if (first >= last)
        return;
    c->places[first + 1].crossing_seconds += seconds, c->places[first + 1].obstacles += obstacles;
    c->places[last + 1].crossing_seconds -= seconds, c->places[last + 1].obstacles -= obstacles;
}

/* A state stays with all that reads it and the node that replaces it. Nothing is cut if
 * that is another state. */
static void keep_states_whole(Cutter *c)
{
    for (int i = 0; i < c->graph->outputs.count; i++) {
        IrOutput output = c->graph->outputs.items[i];
        int state = ir_port(c->graph, output.name, true)->state;
        IrValue input = state ? ir_state_input(c->graph, state) : IR_NONE;
        if (input == IR_NONE)
            continue;
        if (state_of_input(c, ir_graph_node(c->graph, output.value)))
            add_between(c, 0, c->count, 0, 1);
        Reading reading = c->readings[input];
        IrValue first =
            reading.first ? (IrValue)min_i64(reading.first, output.value) : output.value;
        add_between(c, first, (IrValue)max_i64(reading.last, output.value), 0, 1);
        c->homes[state - 1] = first;
        c->places[first + 1].units += c->graph->lengths.count > 0;
    }
}

/* The longer of reading the weights and multiplying. With state only the first counts. */
static double product_seconds(const Cutter *c, const IrNode *node, const bool *is_weight)
{
    const Target *target = c->target;
    const IrType *second = &ir_graph_node(c->graph, node->inputs[1])->type;
    const Shape *shape = &second->shape;
    double bytes = 0, macs_per_cycle = (double)target_core_count(target);
    for (int i = 0; i < 2; i++) {
        if (is_weight[node->inputs[i]])
            bytes += (double)ir_type_bytes(&ir_graph_node(c->graph, node->inputs[i])->type);
    }
    if (c->states)
        return bytes / topology_memory_rate(target);
    int64_t depth = node->op == IR_CONV
                        ? shape_elements(shape) / max_i64(shape->dims[shape->rank - 1], 1)
                        : shape->dims[shape->rank - 2];
    macs_per_cycle = fmax(macs_per_cycle, cost_peak_macs_per_cycle(target, second->dtype, true));
    return fmax(target->family == FAMILY_WAFER ? 0 : bytes / topology_memory_rate(target),
                (double)shape_elements(&node->type.shape) * (double)depth / macs_per_cycle /
                    target->clock.frequency_hz);
}

static bool crosses(const Cutter *c, IrValue value, IrValue place)
{
    return value < place && c->readings[value].last >= place && !c->readings[value].is_common &&
           !state_of_input(c, ir_graph_node(c->graph, value));
}

static void measure_places(Cutter *c, const bool *is_weight)
{
    const TargetLinks *links = &c->target->links;
    for (IrValue v = 0; v < c->count; v++) {
        const IrNode *node = ir_graph_node(c->graph, v);
        double bytes = (double)ir_type_bytes(&node->type);
        bool can_pass = bytes > 0 && dtype_is_onnx(node->type.dtype) &&
                        (node->op < IR_IF || node->op == IR_RESULT);
        if (crosses(c, v, v + 1))
            add_between(c, v, c->readings[v].last,
                        links->latency_seconds + (c->states ? 0 : bytes / topology_rate(links)),
                        !can_pass);
        if (!partition_is_product(node))
            continue;
        c->places[v + 1].seconds += product_seconds(c, node, is_weight);
        c->places[v + 1].units += !c->states || !c->graph->lengths.count;
    }
    keep_states_whole(c);
    for (Place *place = c->places + 1; place <= c->places + c->count; place++) {
        place->seconds += place[-1].seconds;
        place->crossing_seconds += place[-1].crossing_seconds;
        place->obstacles += place[-1].obstacles;
        place->units += place[-1].units;
    }
}

/* The end of a stage that starts at `start`, with `later` stages to follow; or 0. */
static IrValue find_cut(const Cutter *c, IrValue start, int later)
{
    const Place *first = &c->places[start], *end = &c->places[c->count];
    double aim = first->seconds + (end->seconds - first->seconds) / (later + 1), least = INFINITY;
    IrValue best = 0;
    for (IrValue v = start + 1; v < c->count; v++) {
        const Place *place = &c->places[v];
        double cost = fabs(place->seconds - aim) + place->crossing_seconds;
        if (!place->obstacles && place->units > first->units &&
            end->units - place->units >= later && cost < least * (1 - 1e-9))
            least = cost, best = v;
    }
    return later ? best : c->count;
}

static const char *declare_passed(IrBuilder *b, IrValue value, Cap rows, bool is_output)
{
    Text text = {0};
    text_format(&text, "passed %%%d", value);
    IrPort *port = text.failed ? NULL : ir_declare_port(b->graph, text.data, is_output);
    text_free(&text);
    if (!port)
        return error_no_memory(b->error), "";
    port->is_passed = true;
    port->lengths[0] = rows.reach.length;
    return port->name;
}

static void send(IrBuilder *b, IrValue value, IrValue x, Cap rows)
{
    ir_output(b, declare_passed(b, value, rows, true),
              rows.extent ? rows_put_first(b, x, rows) : x);
}

/* The rows that have not come are unwritten. A kernel may yet run over them and ignore the result,
 * so the last one that has come stands in for them. */
static IrValue receive(IrBuilder *b, IrValue value, const IrType *type, Cap rows)
{
    const char *name = declare_passed(b, value, rows, false);
    if (!rows.extent)
        return ir_input(b, name, type->dtype, type->shape);
    int length = rows.reach.length - 1;
    IrValue x = ir_input(b, name, type->dtype,
                         SHAPE(rows.extent, shape_elements(&type->shape) / rows.extent));
    IrValue last = ir_binary_number(b, IR_SUB, ir_length(b, length), 1);
    IrValue places = ir_binary(b, IR_MIN, ir_coordinate(b, rows.extent, 0, 2), last);
    x = ir_gather(b, ir_mask(b, IR_ADD, x, 0, length), places, 0);
    return rows_put_back(b, x, rows, type->shape);
}

/* Drops the ports of other stages' states, and of the outputs unless this is the last stage. */
static void keep_own_ports(Cutter *c, IrValue start, IrValue end)
{
    IrGraph *graph = c->graph;
    int kept = 0;
    for (int s = 0; s < c->states; s++)
        c->homes[s] = c->homes[s] >= start && c->homes[s] < end ? ++kept : 0;
    kept = 0;
    for (int i = 0; i < graph->outputs.count; i++) {
        int state = ir_port(graph, graph->outputs.items[i].name, true)->state;
        if (state ? c->homes[state - 1] != 0 : end == c->count)
            graph->outputs.items[kept++] = graph->outputs.items[i];
    }
    graph->outputs.count = kept;
    kept = 0;
    for (int i = 0; i < graph->ports.count; i++) {
        IrPort port = graph->ports.items[i];
        bool stays =
            port.state ? c->homes[port.state - 1] != 0 : !port.is_output || end == c->count;
        port.state = port.state ? c->homes[port.state - 1] : 0;
        if (stays)
            graph->ports.items[kept++] = port;
        else if (port.finds) /* no output of this stage has it, so any value will do */
            graph->lengths.items[port.finds - 1] =
                (Length){graph->lengths.items[port.finds - 1].name, LENGTH_DERIVED};
    }
    graph->ports.count = kept;
}

enum { IS_RECEIVED = 1, IS_SENT = 2, IS_LEFT_OUT = 4 };

typedef struct {
    unsigned roles;
    Cap rows; /* in which it travels */
    IrValue number;
} Passage;

static void rebuild(IrBuilder *b, Passage *passages)
{
    IrGraph *graph = b->graph;
    IrNode **old = graph->nodes.items;
    int count = graph->nodes.count, outputs = graph->outputs.count;
    memset(&graph->nodes, 0, sizeof graph->nodes);
    for (IrValue v = 0; v < count && !error_failed(b->error); v++) {
        b->origins = (IrOrigins){0};
        Passage *own = &passages[v];
        if (own->roles & IS_RECEIVED) {
            b->origins = own->rows.extent ? old[v]->origins : b->origins;
            own->number = receive(b, v, &old[v]->type, own->rows);
        } else if (!(own->roles & IS_LEFT_OUT)) {
            IrValue *inputs = rewrite_copy_inputs(b, old[v]);
            for (int i = 0; inputs && i < old[v]->input_count; i++)
                inputs[i] = passages[inputs[i]].number;
            b->origins = old[v]->origins;
            own->number = rewrite_with_inputs(b, old[v], inputs);
        }
        if (own->roles & IS_SENT)
            send(b, v, own->number, own->rows);
    }
    for (int i = 0; i < outputs; i++)
        graph->outputs.items[i].value = passages[graph->outputs.items[i].value].number;
}

/* What a mask has filled may be what lets a later sum end early. */
static bool is_masked(const IrGraph *graph, IrValue value)
{
    const IrNode *node = ir_graph_node(graph, value);
    while (node->op == IR_CAST || ir_has_trait(node, IR_VIEW))
        node = ir_graph_node(graph, node->inputs[0]);
    return node->op == IR_MASK;
}

/* The receiver's gather needs a row to read. */
static Cap choose_rows(const Cutter *c, IrValue value, const Demand *demands)
{
    Cap rows = rows_choose(c->graph, value, demands, 1);
    bool suits = rows.extent && c->graph->lengths.items[rows.reach.length - 1].least > 0 &&
                 !dtype_is_storage(ir_graph_node(c->graph, value)->type.dtype) &&
                 !is_masked(c->graph, value);
    return suits ? rows : (Cap){0};
}

static void keep_between(Cutter *c, IrValue start, IrValue end, Arena *arena, Error *error)
{
    Passage *passages = ARENA_NEW(arena, Passage, c->count);
    if (!passages) {
        error_no_memory(error);
        return;
    }
    Demand *demands = rows_find_demands(c->graph, c->target, error);
    for (IrValue v = 0; v < c->count; v++) {
        int state = state_of_input(c, ir_graph_node(c->graph, v));
        IrValue home = state ? c->homes[state - 1] : v;
        passages[v].rows = choose_rows(c, v, demands);
        passages[v].roles =
            (crosses(c, v, start) ? IS_RECEIVED : 0) |
            (end < c->count && crosses(c, v, end) ? IS_SENT : 0) |
            (!c->readings[v].is_common && (home < start || home >= end) ? IS_LEFT_OUT : 0);
    }
    free(demands);
    keep_own_ports(c, start, end);
    rebuild(&(IrBuilder){c->graph, error}, passages);
}

static bool cut(Cutter *c, const Parallelism *parallelism, Arena *arena, Error *error)
{
    c->readings = ARENA_NEW(arena, Reading, c->count);
    c->places = ARENA_NEW(arena, Place, c->count + 2);
    c->homes = ARENA_NEW(arena, IrValue, c->states);
    const bool *is_weight = partition_find_weights(c->graph, arena);
    if (!c->readings || !c->places || !c->homes || !is_weight)
        return error_no_memory(error);
    find_readings(c);
    measure_places(c, is_weight);
    int stages = parallelism->ways[PARALLEL_PIPELINE];
    IrValue start = 0, own_start = 0, own_end = 0;
    for (int stage = 0; stage < stages; stage++) {
        IrValue end = find_cut(c, start, stages - 1 - stage);
        if (!end)
            return error_set(
                error, ERROR_UNSUPPORTED,
                "it has too few layers for a pipeline of %d stages, each of which needs %s%s",
                stages, c->states && c->graph->lengths.count ? "a state" : "a product",
                c->states ? "; a state stays with all that reads or replaces it" : "");
        if (stage == parallelism->stage)
            own_start = start, own_end = end;
        start = end;
    }
    keep_between(c, own_start, own_end, arena, error);
    return !error_failed(error);
}

bool partition_keep_stage(IrGraph *graph, const PassContext *context, Error *error)
{
    Arena arena = {0};
    Cutter c = {graph, context->target, graph->nodes.count, ir_state_count(graph)};
    bool ok = cut(&c, &context->parallelism, &arena, error);
    arena_free(&arena);
    graph->system.stages = parallelism_group(&context->parallelism, PARALLEL_PIPELINE);
    graph->system.stage = context->parallelism.stage;
    return ok && rewrite_drop_dead(graph, true, error);
}
