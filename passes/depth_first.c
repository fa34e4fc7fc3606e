/* Depth-first: where the tensors between a chain of kernels are too large to stay on chip, the
 * chain is cut into bands, and each band goes through all of it before the next starts.
 *
 * That saves their way to DRAM and back. It costs the halos that neighbouring bands both compute,
 * and for each band the weights and the starts of the kernels once more. Every chain that ends at a
 * kernel is estimated, along either of its first two axes and with the fewest bands that fit, and
 * dynamic programming picks the set of chains that saves most. */
#include <inttypes.h>
#include <math.h>

#include "passes/chain.h"
#include "passes/family.h"

enum { MOST_BANDS = 64, AXES_TRIED = 2 };

/* Of a chain's cycles. Estimates are rough, and bands make a program longer. */
static const double least_gain = 0.1;
/* The share of the chip's room that bands may fill, since not every gap can be used. */
static const double fullness = 0.85;

typedef struct {
    IrValue exit;
    int first_kernel, axis;
    int64_t rows; /* of the exit, in a band; 0 if no chain ends here */
    double before, after;
    double total_gain; /* of the best set of chains up to here */
} Cut;

typedef struct {
    const PassContext *context;
    Arena arena;
    KernelList list;
    Chain *chain;
    int64_t sharers; /* the cores that can each keep some of the batch */
    double room;     /* on all of those */
    double *cycles;  /* of each kernel as it is */
    Cut *cuts;       /* the one that ends at each kernel, from index -1 on */
} Cutter;

static double bytes_of(const Cutter *c, IrValue value)
{
    return (double)ir_type_bytes(&c->list.users.nodes[value]->type);
}

/* The share of a tensor that goes to DRAM, when so many bytes compete for the room. */
static double spilled_share(const Cutter *c, IrValue tensor, double live_bytes, double room)
{
    double bytes = (double)c->list.lives[tensor].bytes;
    if (bytes == 0 || bytes > room)
        return 1;
    return live_bytes > room ? fmin((live_bytes - room) / bytes, 1) * bytes / live_bytes : 0;
}

static void add_traffic(Work *work, double bytes, double spilled)
{
    work->chip_bytes += bytes;
    work->dram_bytes += bytes * spilled;
}

static double cycles_as_it_is(const Cutter *c, int k)
{
    const ListedKernel *kernel = &c->list.kernels.items[k];
    Work work = kernel->work;
    for (int i = -1; i < kernel->load_count; i++) {
        IrValue tensor = i < 0 ? kernel->tensor : kernel->loads[i];
        add_traffic(&work, bytes_of(c, i < 0 ? kernel->position : tensor),
                    spilled_share(c, tensor, (double)c->list.live_bytes[k], c->room));
    }
    return estimate_cycles(c->context->target, &work);
}

/* The share of a value that one band has, or 0 if it is not in the chain. */
static double band_share(const Cutter *c, IrValue value)
{
    const Link *link = chain_link(c->chain, value);
    if (!link || link->band.axis < 0)
        return 0;
    return (double)(link->band.end - link->band.start) /
           (double)c->list.users.nodes[value]->type.shape.dims[link->band.axis];
}

static bool is_inside(const Cutter *c, IrValue tensor, int first)
{
    return tensor != c->chain->links[0].value && c->chain->makers[tensor] >= first &&
           chain_link(c->chain, tensor);
}

/* The bytes of a band's own tensors that are alive at once. */
static double band_peak(const Cutter *c, int first, int last)
{
    double changes[CHAIN_MAX_KERNELS + 1] = {0}, live = 0, peak = 0;
    for (int k = first; k <= last; k++) {
        IrValue tensor = c->list.kernels.items[k].tensor;
        const TensorLife *life = &c->list.lives[tensor];
        if (is_inside(c, tensor, first) && life->first < first)
            return INFINITY; /* a concat would have to copy its earlier parts */
        if (is_inside(c, tensor, first) && life->first == k) {
            double bytes = (double)life->bytes * band_share(c, tensor);
            live += bytes;
            changes[min_i64(life->last, last) - first + 1] -= bytes;
        }
        peak = fmax(peak, live += changes[k - first]);
    }
    return peak;
}

/* Tensors from outside the chain are alive throughout, and have the room that the bands leave. */
static double banded_cycles(const Cutter *c, int first, int last, double bands, double peak)
{
    double cycles = 0, outside = (double)c->list.lives[c->list.kernels.items[last].tensor].bytes;
    outside += (double)(c->list.live_bytes[first] -
                        c->list.lives[c->list.kernels.items[first].tensor].bytes);
    for (int k = first; k <= last; k++) {
        const ListedKernel *kernel = &c->list.kernels.items[k];
        double share = band_share(c, kernel->position);
        if (share == 0) {
            cycles += c->cycles[k];
            continue;
        }
        Work work = kernel->work;
        int64_t *sizes = work.product.sizes;
        ContractionRole cut = (double)sizes[ROLE_M] * share < 1 ? ROLE_BATCH : ROLE_M;
        sizes[cut] = (int64_t)ceil((double)sizes[cut] * share);
        work.lane_operations *= share;
        for (int i = -1; i < kernel->load_count; i++) {
            IrValue tensor = i < 0 ? kernel->tensor : kernel->loads[i];
            bool stays = is_inside(c, tensor, first);
            add_traffic(&work, bytes_of(c, i < 0 ? kernel->position : tensor) * share,
                        stays ? 0 : spilled_share(c, tensor, outside, c->room - peak));
        }
        cycles += bands * estimate_cycles(c->context->target, &work);
    }
    return cycles;
}

/* Returns the first kernel from which on every band can be computed. It leaves the chain with a
 * band from the middle, which has halos on both sides. */
static int spread_bands(Chain *chain, int axis, int64_t extent, int64_t rows)
{
    int64_t bands = ceil_div(extent, rows), middle = (bands - 1) / 2;
    const int64_t starts[] = {0, (bands - 1) * rows, middle * rows};
    int first = 0;
    for (int i = 0; i < COUNT_OF(starts); i++) {
        Band band = {axis, starts[i], min_i64(starts[i] + rows, extent)};
        first = (int)max_i64(first, chain_spread(chain, band));
    }
    return first;
}

static void try_axis(Cutter *c, IrValue exit, int last, int axis)
{
    int64_t extent = c->list.users.nodes[exit]->type.shape.dims[axis];
    int untried = last - 1; /* the longer chains have not fitted yet */
    int64_t unit = axis == 0 ? c->sharers : 1;
    for (int64_t rows = extent; rows > ceil_div(extent, MOST_BANDS);) {
        int64_t bands = ceil_div(extent, rows);
        bands = min_i64(bands + 1 + bands / 6, MOST_BANDS);
        rows = min_i64(ceil_div(extent, bands), rows - 1);
        rows = rows > unit ? rows / unit * unit : rows;
        int limit = spread_bands(c->chain, axis, extent, rows);
        for (; untried >= limit; untried--) {
            double peak = band_peak(c, untried, last);
            if (isinf(peak))
                continue;
            if (peak > fullness * c->room)
                break;
            Cut cut = {exit, untried, axis, rows};
            cut.after = banded_cycles(c, untried, last, (double)ceil_div(extent, rows), peak);
            for (int k = untried; k <= last; k++)
                cut.before += c->cycles[k];
            cut.total_gain =
                c->cuts[untried - 1].total_gain + cut.before * (1 - least_gain) - cut.after;
            if (peak > 0 && cut.total_gain > c->cuts[last].total_gain)
                c->cuts[last] = cut;
        }
        if (untried < limit)
            break;
    }
}

/* The last part of a concat stands for all of it. */
static void try_exit(Cutter *c, int last)
{
    const ListedKernel *kernel = &c->list.kernels.items[last];
    bool is_concat = c->list.users.nodes[kernel->tensor]->op == IR_CONCAT;
    IrValue exit =
        is_concat && c->chain->makers[kernel->tensor] == last ? kernel->tensor : kernel->position;
    chain_gather(c->chain, exit, (int)max_i64(last - CHAIN_MAX_KERNELS + 1, 0));
    const Shape *shape = &c->list.users.nodes[exit]->type.shape;
    for (int axis = 0, tried = 0; axis < shape->rank && tried < AXES_TRIED; axis++) {
        if (shape->dims[axis] > 1 && c->chain->first_kernel < last)
            try_axis(c, exit, last, axis);
        tried += shape->dims[axis] > 1;
    }
}

static void choose_cuts(Cutter *c)
{
    for (int k = 0, crowded = -CHAIN_MAX_KERNELS; k < c->list.kernels.count; k++) {
        c->cycles[k] = cycles_as_it_is(c, k);
        c->cuts[k] = (Cut){.total_gain = c->cuts[k - 1].total_gain};
        crowded = (double)c->list.live_bytes[k] > c->room ? k : crowded;
        if (k - crowded < CHAIN_MAX_KERNELS)
            try_exit(c, k);
    }
}

static void explain(const Cutter *c, int k)
{
    const Cut *cut = &c->cuts[k];
    const ListedKernel *kernel = &c->list.kernels.items[k];
    const IrNode *node = c->list.users.nodes[kernel->anchor];
    if (cut->rows)
        pass_remark(c->context, node,
                    "ends a chain of %d kernels that runs in bands of %" PRId64
                    " along axis %d, for an estimated %.0f cycles in place of %.0f",
                    k - cut->first_kernel + 1, cut->rows, cut->axis, cut->after, cut->before);
    else if ((double)c->list.lives[kernel->tensor].bytes > c->room)
        pass_remark(c->context, node,
                    "its result does not fit on chip, but no chain through it can be cut into "
                    "bands that save a tenth of its cycles");
}

static bool cut_all(Cutter *c, IrGraph *graph, Error *error)
{
    int count = c->list.kernels.count;
    c->chain = ARENA_NEW(&c->arena, Chain, 1);
    c->cycles = ARENA_NEW(&c->arena, double, count);
    c->cuts = ARENA_NEW(&c->arena, Cut, count + 1);
    const Cut **chosen = ARENA_NEW(&c->arena, const Cut *, graph->nodes.count);
    if (!c->chain || !c->cycles || !c->cuts || !chosen ||
        !chain_prepare(c->chain, &c->list, &c->arena))
        return error_no_memory(error);
    c->cuts++;
    choose_cuts(c);
    for (int k = count - 1; k >= 0; k--) {
        explain(c, k);
        if (c->cuts[k].rows) {
            chosen[c->cuts[k].exit] = &c->cuts[k];
            k = c->cuts[k].first_kernel;
        }
    }
    if (c->cuts[count - 1].total_gain == 0)
        return true;
    Rebuild r;
    if (!rebuild_start(&r, graph, error))
        return false;
    for (IrValue v = 0; v < r.old_count && !error_failed(error); v++) {
        if (chosen[v]) {
            chain_gather(c->chain, v, chosen[v]->first_kernel);
            r.values[v] = chain_emit(c->chain, &r, chosen[v]->axis, chosen[v]->rows);
        }
        rebuild_copy(&r, v);
    }
    return rebuild_finish(&r);
}

/* Most graphs are far too small, which is cheaper to see than their kernels. */
static bool may_overflow(const IrGraph *graph, double room)
{
    enum { MOST_ALIVE = 16 };
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        if (!node->is_constant && (double)ir_type_bytes(&node->type) * MOST_ALIVE > room)
            return true;
    }
    return false;
}

/* The first axis of the largest tensor that is computed. */
static int64_t find_batch(const IrGraph *graph)
{
    int64_t batch = 1, most = 0;
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        if (kernel_computes(node) && !ir_has_trait(node, IR_VIEW) &&
            ir_type_bytes(&node->type) > most && node->type.shape.rank)
            most = ir_type_bytes(&node->type), batch = node->type.shape.dims[0];
    }
    return batch;
}

bool pass_depth_first(IrModule *module, const PassContext *context, Error *error)
{
    if (!estimate_knows(context->target) || module->graph->lengths.count ||
        (pass_family(context->target)->has_residents && !context->keeps_on_chip))
        return true;
    Cutter c = {context,
                .sharers = min_i64(estimate_rooms(context->target), find_batch(module->graph))};
    c.room = (double)c.sharers * (double)estimate_chip_bytes(context->target);
    if (c.room == 0 || !may_overflow(module->graph, c.room))
        return true;
    bool ok = kernel_list_make(&c.list, module->graph, context, &c.arena, error) &&
              cut_all(&c, module->graph, error);
    arena_free(&c.arena);
    return ok;
}
