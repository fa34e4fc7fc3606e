/* Pack: fills a matrix unit that a convolution with few channels would leave mostly idle.
 *
 * Neighbouring positions along one axis become further output channels of a conv with a longer
 * window and stride, whose weights are shifted copies of the old ones. Neighbouring groups become
 * one, with block-diagonal weights. Both only put zeros between the terms of each sum, and the
 * product says what share of its work is useful, so that profiles do not count them.
 *
 * An infinity or a NaN times those zeros would spoil its neighbours. So floats are packed only
 * where --precision has given leave to change their results. */
#include <inttypes.h>
#include <math.h>

#include "passes/decompose.h"
#include "passes/epilogue.h"
#include "passes/estimate.h"
#include "passes/family.h"
#include "passes/rewrite.h"
#include "targets/simt_cost.h"

enum { MOST_POSITIONS = 16, MOST_GROUPS = 256 };

/* Each further doubling of the weights has to save this share of the cycles. */
static const double least_gain = 0.08;

typedef struct {
    int axis; /* among those of space */
    int64_t positions, groups;
    double cycles;
} Packing;

typedef struct {
    const PassContext *context;
    Users users;
    Arena arena;
    Packing *packings; /* by value; zeroed for those that stay as they are */
} Packer;

/* A conv along one axis of its space. */
typedef struct {
    int64_t taps, stride, positions;
} Line;

static Line line_of(IrNode *const *nodes, const IrNode *conv, int axis)
{
    return (Line){nodes[conv->inputs[1]]->type.shape.dims[axis],
                  conv->attributes[IR_CONV_STRIDES].items[axis], conv->type.shape.dims[1 + axis]};
}

static Line packed_line(Line line, int64_t positions)
{
    return (Line){line.taps + (positions - 1) * line.stride, line.stride * positions,
                  ceil_div(line.positions, positions)};
}

static double packed_cycles(const Packer *p, const IrNode *conv, Packing packing, int lane_ops)
{
    const Target *target = p->context->target;
    Product product = estimate_product_of(p->users.nodes, conv);
    int64_t *sizes = product.sizes;
    Line line = line_of(p->users.nodes, conv, packing.axis);
    Line packed = packed_line(line, packing.positions);
    sizes[ROLE_BATCH] /= packing.groups;
    sizes[ROLE_M] = sizes[ROLE_M] / line.positions * packed.positions;
    sizes[ROLE_N] *= packing.positions * packing.groups;
    int64_t per_tap = sizes[ROLE_K] / line.taps * packing.groups;
    double depth = (double)per_tap * (double)packed.taps;
    double columns = (double)sizes[ROLE_BATCH] * (double)sizes[ROLE_N];
    if (fmax(depth, columns) * fmax(columns, (double)sizes[ROLE_M]) > (double)MAX_ELEMENTS ||
        depth * (double)sizes[ROLE_BATCH] * (double)sizes[ROLE_M] > (double)MAX_ELEMENTS)
        return INFINITY;
    sizes[ROLE_K] = (int64_t)depth;
    Work work = {product, columns * (double)sizes[ROLE_M] * lane_ops,
                 depth * columns * (double)dtype_size(product.dtype)};
    estimate_add_tensor(&work, target,
                        (double)ir_type_bytes(&p->users.nodes[conv->inputs[0]]->type));
    estimate_add_tensor(&work, target,
                        (double)(shape_elements(&conv->type.shape) * dtype_size(product.dtype)));
    return estimate_cycles(target, &work);
}

static double handicapped(const Packing *packing)
{
    double cycles = packing->cycles;
    for (int64_t size = packing->positions * packing->groups; size > 1; size = (size + 1) / 2)
        cycles /= 1 - least_gain;
    return cycles;
}

static void offer(const Packer *p, const IrNode *conv, Packing packing, int lane_ops, Packing *best)
{
    packing.cycles = packed_cycles(p, conv, packing, lane_ops);
    if (handicapped(&packing) < handicapped(best))
        *best = packing;
}

/* `plain` receives the cycles without packing. */
static Packing fill_array(const Packer *p, IrValue value, double *plain)
{
    const IrNode *conv = p->users.nodes[value];
    Epilogue epilogue;
    epilogue_find(&epilogue, &p->users, value);
    IrValue last = epilogue.members[epilogue.count - 1];
    bool overhangs = users_read_in_place(&p->users, last) &&
                     shape_equal(&p->users.nodes[last]->type.shape, &conv->type.shape);
    int lane_ops = epilogue.count - 1;
    Packing best = {0, 1, 1};
    *plain = best.cycles = packed_cycles(p, conv, best, lane_ops);
    int64_t all_groups = conv->attributes[IR_CONV_GROUPS].items[0];
    for (int64_t groups = 1; groups <= min_i64(all_groups, MOST_GROUPS); groups++) {
        for (int axis = conv->type.shape.rank - 3; axis >= 0 && all_groups % groups == 0; axis--) {
            Line line = line_of(p->users.nodes, conv, axis);
            bool is_dense = conv->attributes[IR_CONV_DILATIONS].items[axis] == 1;
            for (int64_t n = 1; n <= (is_dense ? min_i64(line.positions, MOST_POSITIONS) : 1);
                 n++) {
                if (overhangs || line.positions % n == 0)
                    offer(p, conv, (Packing){axis, n, groups}, lane_ops, &best);
            }
        }
    }
    return best;
}

/* The steps of a SIMT matrix unit are small, so groups are packed only into fewer steps, and only
 * if that beats the lanes. Of packs that take equally long, the widest moves the fullest bursts.
 * Positions are not packed, since they would scatter a fragment's stores. */
static Packing fill_steps(const Packer *p, IrValue value, double *plain)
{
    const Target *target = p->context->target;
    Product product = estimate_product_of(p->users.nodes, p->users.nodes[value]);
    const int64_t *sizes = product.sizes;
    double share = (double)sizes[ROLE_BATCH] / (double)target->cores.count;
    *plain = share * (double)sizes[ROLE_M] * (double)sizes[ROLE_N] * (double)sizes[ROLE_K] /
             (double)target->vector.lanes;
    Packing best = {0, 1, 1, INFINITY};
    for (int64_t groups = 1; groups <= min_i64(sizes[ROLE_BATCH], MOST_GROUPS); groups++) {
        MmaCost cost = simt_mma_cost(target, product.dtype, sizes[ROLE_M], groups * sizes[ROLE_N],
                                     groups * sizes[ROLE_K]);
        double cycles = cost.matrix_cycles / (double)(groups * target->matrix.count) * share;
        if (groups == 1)
            *plain = fmin(*plain, cycles);
        else if (sizes[ROLE_BATCH] % groups == 0 && cycles < *plain && cycles <= best.cycles)
            best = (Packing){0, 1, groups, cycles};
    }
    return best;
}

/* A float format that the model itself has is not one that --precision gave it. */
static bool is_lowered(const Packer *p, const IrNode *conv)
{
    DType dtype = p->users.nodes[conv->inputs[0]]->type.dtype;
    Precision asked = precision_of_node(&p->context->precision, conv);
    return dtype != DTYPE_F32 && asked != PRECISION_F32 &&
           (precision_info[asked].kind != PRECISION_ROUNDED ||
            precision_info[asked].elements == dtype);
}

static Packing choose(const Packer *p, IrValue value)
{
    const IrNode *conv = p->users.nodes[value];
    double plain = 0;
    Packing best = pass_family(p->context->target)->has_small_steps ? fill_steps(p, value, &plain)
                                                                    : fill_array(p, value, &plain);
    if (best.positions * best.groups == 1)
        return (Packing){0};
    bool is_allowed = is_lowered(p, conv) || !dtype_is_float(conv->type.dtype);
    pass_remark(p->context, conv,
                "%s %" PRId64 " x %" PRId64
                " positions and groups at once, for an estimated %.0f cycles in place of %.0f",
                is_allowed ? "takes" : "with --precision it would take", best.positions,
                best.groups, best.cycles, plain);
    return is_allowed ? best : (Packing){0};
}

static bool may_pack(const Packer *p, const IrNode *node)
{
    enum { MOST_RANK = 5 }; /* the kernel's loops must stay within MAX_RANK */
    if (node->op != IR_CONV || node->is_constant || node->type.shape.rank > MOST_RANK)
        return false;
    const IrNode *x = p->users.nodes[node->inputs[0]], *weights = p->users.nodes[node->inputs[1]];
    return weights->is_constant && shape_elements(&x->type.shape) &&
           shape_elements(&weights->type.shape) && shape_elements(&node->type.shape) &&
           target_matrix_format(p->context->target, x->type.dtype);
}

/* [taps..., C, (G, count, O)] -> [taps..., (count, C), (G, count, O)], zero off the diagonal. */
static IrValue block_diagonal(IrBuilder *b, IrValue weights, int64_t packs, int64_t count)
{
    Shape shape = ir_shape(b, weights);
    int space = shape.rank - 2;
    int64_t inputs = shape.dims[space], outputs = shape.dims[space + 1];
    if (count == 1)
        return weights;
    weights = ir_reshape(
        b, weights,
        rewrite_with_tail(shape, space, SHAPE(1, inputs, packs, count, outputs / packs / count)));
    IrValue rows = ir_coordinate(b, count, 0, 5), columns = ir_coordinate(b, count, 3, 5);
    IrValue is_diagonal = ir_binary(b, IR_EQ, rows, columns);
    weights = ir_select(b, is_diagonal, weights, ir_number(b, ir_dtype(b, weights), 0));
    return ir_reshape(b, weights, rewrite_with_tail(shape, space, SHAPE(count * inputs, outputs)));
}

/* [taps..., C, (G, O)] -> [longer taps..., C, (G, positions, O)] */
static IrValue shifted_copies(IrBuilder *b, IrValue weights, int64_t packs, Packing packing,
                              int64_t stride)
{
    Shape shape = ir_shape(b, weights);
    int last = shape.rank - 1;
    weights = ir_reshape(b, weights,
                         rewrite_with_tail(shape, last, SHAPE(packs, shape.dims[last] / packs)));
    IrValue copies[MOST_POSITIONS];
    for (int64_t i = 0; i < packing.positions; i++) {
        int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
        before[packing.axis] = i * stride;
        after[packing.axis] = (packing.positions - 1 - i) * stride;
        copies[i] = ir_pad(b, weights, before, after, (Scalar){ir_dtype(b, weights), 0});
    }
    weights = ir_concat(b, copies, (int)packing.positions, last + 1);
    return ir_reshape(
        b, weights,
        rewrite_with_tail(ir_shape(b, weights), last, SHAPE(shape.dims[last] * packing.positions)));
}

/* Puts the positions that were channels back along their axis. */
static IrValue unpack(IrBuilder *b, IrValue x, int64_t packs, Packing packing)
{
    Shape shape = ir_shape(b, x);
    int last = shape.rank - 1;
    if (packing.positions == 1)
        return x;
    shape.dims[last] /= packing.positions;
    x = ir_reshape(
        b, x,
        rewrite_with_tail(shape, last, SHAPE(packs, packing.positions, shape.dims[last] / packs)));
    shape.dims[1 + packing.axis] *= packing.positions;
    return ir_reshape(b, ir_move_axis(b, x, last + 1, 2 + packing.axis), shape);
}

static void pack(Packer *p, Rebuild *r, IrValue value)
{
    IrBuilder *b = &r->b;
    Packing packing = p->packings[value];
    IrNode conv = *r->old[value];
    Line line = line_of(r->old, &conv, packing.axis), packed = packed_line(line, packing.positions);
    int64_t packs = conv.attributes[IR_CONV_GROUPS].items[0] / packing.groups;
    IrValue inputs[] = {r->values[conv.inputs[0]], r->values[conv.inputs[1]]};
    conv.inputs = inputs;
    b->origins = conv.origins;

    IrWindow window = rewrite_conv_window(b, &conv);
    window.strides[packing.axis] = packed.stride;
    window.after[packing.axis] +=
        (packed.positions * packing.positions - line.positions) * line.stride;
    IrValue weights = block_diagonal(b, inputs[1], packs, packing.groups);
    weights = shifted_copies(b, weights, packs, packing, line.stride);
    IrValue x = ir_conv(b, inputs[0], weights, &window, packs);
    Share useful = {line.taps * line.positions,
                    packed.taps * packed.positions * packing.positions * packing.groups};
    int64_t common = gcd_i64(useful.part, useful.whole);
    if (error_failed(b->error))
        return;
    x = decompose_conv(b, ir_node(b, x), (Share){useful.part / common, useful.whole / common});
    x = unpack(b, x, packs, packing);
    if (line.positions % packing.positions == 0) {
        r->values[value] = x;
        return;
    }
    Epilogue epilogue;
    epilogue_find(&epilogue, &p->users, value);
    epilogues_merge(&epilogue, 1, &p->users, r, x);
}

static bool pack_all(Packer *p, IrGraph *graph, Error *error)
{
    if (!users_find(&p->users, graph, &p->arena, error))
        return false;
    p->packings = ARENA_NEW(&p->arena, Packing, graph->nodes.count);
    if (!p->packings)
        return error_no_memory(error);
    bool found = false;
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        if (may_pack(p, ir_graph_node(graph, v)))
            p->packings[v] = choose(p, v);
        found |= p->packings[v].positions > 0;
    }
    Rebuild r;
    if (!found || !rebuild_start(&r, graph, error))
        return !found;
    for (IrValue v = 0; v < r.old_count && !error_failed(error); v++) {
        if (p->packings[v].positions)
            pack(p, &r, v);
        else
            rebuild_copy(&r, v);
    }
    return rebuild_finish(&r);
}

bool pass_pack(IrModule *module, const PassContext *context, Error *error)
{
    if (!estimate_knows(context->target))
        return true;
    Packer packer = {context};
    bool ok = pack_all(&packer, module->graph, error);
    arena_free(&packer.arena);
    return ok;
}
