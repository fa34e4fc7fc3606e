/* Makes the keeper of a state. It fuses nothing, so whatever it takes in is computed before it, and
 * may be computed from the old state. */
#include "ir/ports.h"
#include "passes/kernel_grower.h"

/* What an output demands is capped only along whole dimensions, and so is what it is made of. */
static Reach demanded(const Grower *g, IrValue value, int dim, int64_t stride)
{
    int64_t extent = node_of(g, value)->type.shape.dims[dim];
    for (int c = 0; g->demands && c < g->demands[value].count; c++) {
        const Cap *cap = &g->demands[value].caps[c];
        if (cap->stride == stride && cap->extent == extent)
            return cap->reach;
    }
    return (Reach){.offset = extent};
}

static void add_axes(const Grower *g, Kernel *kernel, const Shape *whole, const IrNode *update)
{
    KernelAccess *load = &kernel->steps->access, *store = &kernel->store;
    int64_t part_strides[MAX_RANK], strides[MAX_RANK];
    shape_strides(&node_of(g, load->tensor)->type.shape, part_strides);
    shape_strides(whole, strides);
    for (int d = 0; d < whole->rank; d++) {
        if (whole->dims[d] < 2)
            continue;
        int axis = kernel->nest.rank++;
        kernel->nest.dims[axis] = whole->dims[d];
        load->dims[load->rank++] = (KernelDim){1u << axis, part_strides[d]};
        store->dims[store->rank++] = (KernelDim){1u << axis, strides[d]};
        load->factors[axis] = store->factors[axis] = 1;
        kernel->keep.counts[axis] = demanded(g, load->tensor, d, part_strides[d]);
        if (update && update->attributes[IR_UPDATE_AXIS].items[0] == d)
            kernel->keep.starts[axis].length =
                (LengthId)(1 + update->attributes[IR_UPDATE_START].items[0]);
    }
    kernel->steps->axes = kernel_access_axes(load);
}

bool grower_keep_state(Grower *g, int output)
{
    const IrOutput *port = &g->graph->outputs.items[output];
    const IrNode *node = node_of(g, port->value);
    bool updates = ir_updates_state(g->graph, port);
    IrValue part = updates ? node->inputs[1] : port->value;
    int state = ir_port(g->graph, port->name, true)->state;
    if (!kernel_computes(node_of(g, part)) || ir_state_input(g->graph, state) == IR_NONE) {
        error_set(
            g->error, ERROR_INPUT,
            "a state needs an input, and a value that a kernel computes; run decompose first");
        return ir_blame_node(node, g->error);
    }
    g->values[part].is_stored = true;
    Kernel *kernel = &g->kernel;
    *kernel = (Kernel){.step_count = 1,
                       .steps = {{STEP_LOAD, .dtype = node->type.dtype, .access = {part}}},
                       .contraction = -1,
                       .keep = {state, ir_state_input(g->graph, state)},
                       .store = {port->value},
                       .copy_to_output = updates ? KERNEL_NO_COPY : output,
                       .root = port->value,
                       .anchor = port->value,
                       .position = kernel->position,
                       .member_count = updates,
                       .members = &port->value};
    add_axes(g, kernel, &node->type.shape, updates ? node : NULL);
    bool ok = g->visit(g->context, kernel, g->error);
    kernel->keep.state = 0;
    return ok;
}
