#include "passes/causal_mask.h"

#include <math.h>

#include "passes/match.h"

/* How an element of a mask hides a score. */
enum { HIDES_IF_FALSE, HIDES_IF_TRUE, HIDES_IF_HUGE };
enum { MOST_DEPTH = 8, MOST_EXACT_KEYS = 1 << 24 };
/* A score this far below another has a weight of exactly 0, unless scores are as huge themselves.
 */
static const double HUGE_FILL = -1e9;

typedef struct {
    IrBuilder *b;
    Shape shape; /* of the scores */
    MaskMemory *memory;
} Finder;

static const MaskScan hides_nothing = {NO_HORIZON};

static int64_t extent_from_end(const Shape *shape, int place)
{
    return shape->rank > place ? shape->dims[shape->rank - 1 - place] : 1;
}

static bool spans_the_scores(const Finder *f, IrValue x)
{
    Shape shape = ir_shape(f->b, x);
    return extent_from_end(&shape, 0) == extent_from_end(&f->shape, 0) &&
           extent_from_end(&shape, 1) == extent_from_end(&f->shape, 1);
}

/* Past views that leave the last two axes alone. */
static IrValue skip_views(const Finder *f, IrValue x)
{
    for (;;) {
        const IrNode *node = ir_node(f->b, x);
        if ((node->op != IR_RESHAPE && node->op != IR_BROADCAST) ||
            !spans_the_scores(f, node->inputs[0]))
            return x;
        x = node->inputs[0];
    }
}

/* Whether the elements of a constant vector go up by one from `*first`, along one of the last axes.
 */
static bool counts_along(const Finder *f, IrValue x, int place, int64_t *first)
{
    Shape shape = ir_shape(f->b, x);
    int64_t count = extent_from_end(&f->shape, place);
    if (ir_dtype(f->b, x) != DTYPE_I64 || shape_elements(&shape) != count ||
        extent_from_end(&shape, place) != count)
        return false;
    const void *data = ir_constant_data(f->b, x);
    for (int64_t i = 0; data && i < count; i++) {
        int64_t value = scalar_to_int(scalar_load(DTYPE_I64, data, i));
        *first = i ? *first : value;
        if (value > MAX_ELEMENTS || value < -MAX_ELEMENTS || value != *first + i)
            return false;
    }
    return data;
}

/* A comparison of places is read from its operands, which are far smaller than it is. */
static bool scan_comparison(const Finder *f, const IrNode *node, int reading, MaskScan *scan)
{
    int key_side = reading == HIDES_IF_TRUE;
    int64_t key = 0, query = 0;
    if ((node->op != IR_LE && node->op != IR_LT) ||
        !counts_along(f, node->inputs[key_side], 0, &key) ||
        !counts_along(f, node->inputs[!key_side], 1, &query))
        return false;
    *scan = (MaskScan){query - key - ((node->op == IR_LT) != key_side), .is_exact = true};
    return true;
}

static MaskScan scan_elements(const Finder *f, IrValue mask, int reading)
{
    int64_t queries = extent_from_end(&f->shape, 1), keys = extent_from_end(&f->shape, 0);
    int64_t nearest_changed = INT64_MAX;
    MaskScan scan = {-queries};
    const void *data = ir_constant_data(f->b, mask);
    DType dtype = ir_dtype(f->b, mask);
    for (int64_t row = 0, rows = ir_elements(f->b, mask) / keys; data && row < rows; row++) {
        for (int64_t key = 0; key < keys; key++) {
            double value = scalar_load_double(dtype, data, row * keys + key);
            bool is_hidden = reading == HIDES_IF_HUGE ? value <= HUGE_FILL : value == reading;
            scan.is_finite |= is_hidden && reading == HIDES_IF_HUGE && !isinf(value);
            if (!is_hidden)
                scan.horizon = max_i64(scan.horizon, key - row % queries);
            if (is_hidden || (reading == HIDES_IF_HUGE && value != 0))
                nearest_changed = min_i64(nearest_changed, key - row % queries);
        }
    }
    scan.is_exact = nearest_changed > scan.horizon;
    return data ? scan : hides_nothing;
}

static MaskScan scan_constant(const Finder *f, IrValue mask, int reading)
{
    const IrNode *node = ir_node(f->b, mask);
    MaskMemory *memory = f->memory;
    if (node->is_absent)
        return hides_nothing;
    if (memory->mask != node || memory->reading != reading ||
        !shape_equal(&memory->scores, &f->shape)) {
        *memory = (MaskMemory){node, reading, f->shape};
        if (!scan_comparison(f, node, reading, &memory->scan))
            memory->scan = scan_elements(f, mask, reading);
    }
    return memory->scan;
}

/* What two masks hide between them. A finite fill counts only alone: beside another mask it may
 * fill a whole row, whose hidden keys then have weights after all. */
static MaskScan either(MaskScan a, MaskScan b)
{
    return (MaskScan){
        min_i64(a.is_finite ? NO_HORIZON : a.horizon, b.is_finite ? NO_HORIZON : b.horizon)};
}

static MaskScan scan(const Finder *f, IrValue x, int reading, int depth);

/* A select with a fill on one side. It is exact as a mask if the other side is 0. */
static MaskScan scan_select(const Finder *f, const IrNode *node, int depth, IrValue *kept)
{
    double fill;
    for (int side = 2; side > 0; side--) {
        if (!match_uniform(f->b, node->inputs[side], &fill) || !(fill <= HUGE_FILL))
            continue;
        MaskScan own = scan(f, node->inputs[0], side == 2 ? HIDES_IF_FALSE : HIDES_IF_TRUE, depth);
        own.is_finite = !isinf(fill);
        *kept = node->inputs[3 - side];
        return own;
    }
    return hides_nothing;
}

static MaskScan scan(const Finder *f, IrValue x, int reading, int depth)
{
    if (depth++ == MOST_DEPTH || !spans_the_scores(f, x))
        return hides_nothing;
    x = skip_views(f, x);
    const IrNode *node = ir_node(f->b, x);
    IrValue kept = IR_NONE;
    double rest;
    MaskScan own = node->op == IR_SELECT && reading == HIDES_IF_HUGE
                       ? scan_select(f, node, depth, &kept)
                       : hides_nothing;
    if (kept != IR_NONE && match_uniform(f->b, kept, &rest) && rest == 0)
        return own;
    if (node->is_constant)
        return scan_constant(f, x, reading);
    if (kept != IR_NONE)
        return either(own, own.is_finite ? hides_nothing : scan(f, kept, reading, depth));
    static const IrOp joins[] = {
        [HIDES_IF_FALSE] = IR_AND, [HIDES_IF_TRUE] = IR_OR, [HIDES_IF_HUGE] = IR_ADD};
    if (node->op == joins[reading]) {
        MaskScan first = scan(f, node->inputs[0], reading, depth);
        return either(first, scan(f, node->inputs[1], reading, depth));
    }
    if (node->op == IR_NOT && reading != HIDES_IF_HUGE)
        return scan(f, node->inputs[0], !reading, depth);
    bool keeps_infinity = node->op == IR_CAST && reading == HIDES_IF_HUGE &&
                          dtype_size(node->type.dtype) > 1 && dtype_is_float(node->type.dtype) &&
                          dtype_is_float(ir_dtype(f->b, node->inputs[0]));
    return keeps_infinity ? either(scan(f, node->inputs[0], reading, depth), hides_nothing)
                          : hides_nothing;
}

/* Whether an earlier mask might have made scores as low as a finite fill. */
static bool may_be_masked(const IrBuilder *b, IrValue x)
{
    for (;;) {
        const IrNode *node = ir_node(b, x);
        double factor;
        bool scales = (node->op == IR_MUL || node->op == IR_DIV) &&
                      match_uniform(b, node->inputs[1], &factor);
        if (!scales && node->op != IR_CAST && node->op != IR_RESHAPE)
            return node->op != IR_MATMUL && node->op != IR_TANH;
        x = node->inputs[0];
    }
}

/* The scan of a constant that the last op applies, and the scores before that. */
static MaskScan scan_last_mask(const Finder *f, const IrNode *node, IrValue *unmasked)
{
    if (node->op == IR_SELECT && ir_is_constant(f->b, node->inputs[0]))
        return scan_select(f, node, 0, unmasked);
    for (int i = 0; i < 2 && node->op == IR_ADD; i++) {
        *unmasked = node->inputs[!i];
        if (ir_is_constant(f->b, node->inputs[i]))
            return scan(f, node->inputs[i], HIDES_IF_HUGE, 0);
    }
    return hides_nothing;
}

/* The copy keeps the comparison from being folded into a constant of its full size. */
static IrValue compare_places(const Finder *f, IrValue unmasked, int64_t horizon)
{
    IrBuilder *b = f->b;
    int rank = f->shape.rank;
    IrValue last = ir_coordinate(b, extent_from_end(&f->shape, 1), rank - 2, rank);
    last = ir_cast(b, ir_binary_number(b, IR_ADD, last, (double)horizon), DTYPE_F32);
    last = ir_unary(b, IR_COPY, last);
    IrValue keys = ir_coordinate(b, extent_from_end(&f->shape, 0), rank - 1, rank);
    IrValue is_seen = ir_binary(b, IR_LE, ir_cast(b, keys, DTYPE_F32), last);
    IrValue fill = ir_number(b, ir_dtype(b, unmasked), -INFINITY);
    return ir_broadcast(b, ir_select(b, is_seen, unmasked, fill), f->shape);
}

static bool is_usable(const Finder *f, int64_t horizon)
{
    return horizon >= 0 && horizon <= extent_from_end(&f->shape, 0) - extent_from_end(&f->shape, 1);
}

int64_t causal_mask_find(IrBuilder *b, IrValue *scores, MaskMemory *memory)
{
    Finder f = {b, ir_shape(b, *scores), memory};
    const IrNode *node = ir_node(b, *scores);
    IrValue unmasked = IR_NONE;
    MaskScan last = scan_last_mask(&f, node, &unmasked);
    if (last.is_exact && is_usable(&f, last.horizon) &&
        extent_from_end(&f.shape, 0) <= MOST_EXACT_KEYS &&
        !(last.is_finite && may_be_masked(b, unmasked))) {
        IrOrigins origins = b->origins;
        b->origins = node->origins;
        *scores = compare_places(&f, unmasked, last.horizon);
        b->origins = origins;
        return last.horizon;
    }
    int64_t horizon = either(scan(&f, *scores, HIDES_IF_HUGE, 0), hides_nothing).horizon;
    return is_usable(&f, horizon) ? horizon : NO_HORIZON;
}
