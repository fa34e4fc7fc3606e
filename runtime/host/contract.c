/* Plans a contraction: sorts its dimensions by role, chooses which of them to vectorise, and
 * shares the result among threads. K is never split or reordered, so no choice changes a bit. */
#include "runtime/host/contract.h"

#include "runtime/host/warps.h"

/* A few microseconds of multiply-adds. A depthwise one loads an operand for each. */
enum { GRAIN = 128 * 1024, DEPTHWISE_GRAIN = 32 * 1024 };

typedef struct {
    Nest roles[ROLE_COUNT];
    Nest channels; /* the columns of a depthwise contraction */
    Contraction contraction;
    Host *host;
    int row_parts, column_parts;
    bool is_one_row;
} Plan;

#define NEST_VIEWS(nest) ((const View *[]){&(nest)->views[0], &(nest)->views[1], &(nest)->views[2]})

static int64_t last_stride(const Nest *nest, int view)
{
    return nest->views[view].strides[nest->shape.rank - 1];
}

static void group_by_role(Nest *roles, const Shape *shape, const View *const *views)
{
    for (int role = 0; role < ROLE_COUNT; role++)
        nest_start(&roles[role], views, 3);
    for (int d = 0; d < shape->rank; d++) {
        ContractionRole role =
            contraction_role(views[0]->strides[d], views[1]->strides[d], views[2]->strides[d]);
        nest_append(&roles[role], views, shape->dims[d], d);
    }
    /* The result does not move along K, so that keeps its order. */
    for (int role = 0; role < ROLE_COUNT; role++)
        nest_simplify(&roles[role]);
}

/* Rough cycles for one matrix of the batch, with `columns` of view `b` vectorised and `group`
 * elements along K in a lane. */
static double estimate(const Plan *plan, int64_t rows, const Nest *columns, int64_t column_count,
                       int b, int group)
{
    const double call = 100, dense_pack = 0.3, scattered_pack = 0.8;
    int lanes = plan->host->level.kernels->lanes;
    double depth = (double)plan->contraction.depth_count, steps = depth / group;
    double vectors = (double)column_count / lanes + 0.5;
    double multiply = (double)rows * vectors * steps / 2;
    double scattered_result = 3 + steps / 64; /* moved out and in for each block of K */
    double store = last_stride(columns, 0) == 1 ? 0 : (double)rows * scattered_result;
    double pack = steps * (last_stride(columns, b) == 1 ? dense_pack : scattered_pack);
    /* Groups that lie apart in `a` are put together an element at a time. */
    bool gathers = group > 1 && last_stride(plan->contraction.depth, 3 - b) != 1;
    return call + multiply + (store + pack) * (double)column_count +
           (gathers ? 2 * (double)rows * depth : 0);
}

/* Vectorises the last batch dimension instead, if `a` is dense in it and that is cheaper than
 * `cost`. What were the columns join the batch. */
static bool try_depthwise(Plan *plan, int a, double cost)
{
    Nest *batch = &plan->roles[ROLE_BATCH];
    const Nest *rows = &plan->roles[a == 1 ? ROLE_M : ROLE_N];
    const Nest *others = &plan->roles[a == 1 ? ROLE_N : ROLE_M];
    int last = batch->shape.rank - 1;
    int64_t channels = batch->shape.dims[last], repeats = shape_elements(&others->shape);
    if (last_stride(batch, a) != 1 ||
        (double)repeats * estimate(plan, shape_elements(&rows->shape), batch, channels, 3 - a, 1) >=
            (double)channels * cost)
        return false;
    nest_start(&plan->channels, NEST_VIEWS(batch), 3);
    nest_append(&plan->channels, NEST_VIEWS(batch), channels, last);
    batch->shape.rank--;
    for (int d = 0; d < others->shape.rank; d++)
        nest_append(batch, NEST_VIEWS(others), others->shape.dims[d], d);
    plan->contraction.a = a;
    return true;
}

/* Whether it is one row of f32 times a matrix in view `b` that has dense rows. */
static bool is_one_row(const Plan *plan, int b)
{
    const Nest *rows = &plan->roles[b == 2 ? ROLE_M : ROLE_N], *depth = &plan->roles[ROLE_K];
    const Nest *columns = &plan->roles[b == 2 ? ROLE_N : ROLE_M];
    return depth->views[1].dtype == DTYPE_F32 && depth->views[2].dtype == DTYPE_F32 &&
           shape_elements(&rows->shape) == 1 && depth->shape.rank == 1 &&
           columns->shape.rank == 1 && columns->shape.dims[0] >= plan->host->level.kernels->lanes &&
           last_stride(columns, 0) == 1 && last_stride(columns, b) == 1;
}

static void choose_columns(Plan *plan)
{
    Contraction *c = &plan->contraction;
    const Nest *m = &plan->roles[ROLE_M], *n = &plan->roles[ROLE_N];
    int64_t m_count = shape_elements(&m->shape), n_count = shape_elements(&n->shape);
    c->depth = &plan->roles[ROLE_K];
    c->depth_count = shape_elements(&c->depth->shape);
    double along_n = estimate(plan, m_count, n, n_count, 2, sum_group(c->sum));
    double along_m = estimate(plan, n_count, m, m_count, 1, sum_group(c->sum));
    plan->is_one_row = is_one_row(plan, 1) || is_one_row(plan, 2);
    c->a = (plan->is_one_row ? m_count == 1 : along_n <= along_m) ? 1 : 2;
    c->depthwise = !plan->is_one_row &&
                   try_depthwise(plan, m_count >= n_count ? 1 : 2, c->a == 1 ? along_n : along_m);
    c->b = 3 - c->a;
    c->sum = host_sum_kind(plan->host, c->depth->views[c->b].dtype);
    if (c->depthwise && sum_group(c->sum) > 1) /* neighbours along K lie apart */
        c->sum = c->sum == SUM_BF16_PAIRS ? SUM_BF16 : SUM_INTEGER;
    c->batch = &plan->roles[ROLE_BATCH];
    c->rows = c->a == 1 ? m : n;
    c->columns = c->depthwise ? &plan->channels : c->a == 1 ? n : m;
    c->batch_count = shape_elements(&c->batch->shape);
    c->row_count = c->a == 1 ? m_count : n_count;
    c->column_count = shape_elements(&c->columns->shape);
}

/* Threads form a grid over the rows of the whole batch and the panels of columns. Splitting rows
 * makes each thread pack the same `b`. Splitting columns makes each read the same `a`, and leaves
 * rows of the result in several caches, which the next operation pays for. */
static void choose_grid(Plan *plan, int parts)
{
    const double pack_cost = 6, row_cost = 12; /* in multiply-adds of one row and one column */
    const Contraction *c = &plan->contraction;
    int64_t width = plan->host->level.kernels->panel_width,
            panels = ceil_div(c->column_count, width);
    double best = 0;
    for (int across = 1; across <= parts; across++) {
        int down = parts / across;
        double rows = (double)ceil_div(c->batch_count * c->row_count, down);
        double columns = (double)min_i64(ceil_div(panels, across) * width, c->column_count);
        double packed = (double)ceil_div(c->batch_count, down) * columns;
        double cost = rows * columns + pack_cost * packed + (across > 1 ? row_cost * rows : 0);
        if (across == 1 || cost < best) {
            best = cost;
            plan->row_parts = down;
            plan->column_parts = across;
        }
    }
}

static void multiply_row(const Kernels *kernels, const Contraction *c, const ContractionPart *part)
{
    int64_t size = sizeof(float), skipped = part->column_begin * size;
    kernels->multiply_row(&(RowProduct){
        part->data[0] + skipped, part->data[c->a], part->data[c->b] + skipped, c->depth_count,
        part->column_end - part->column_begin, last_stride(c->depth, c->a) * size,
        last_stride(c->depth, c->b) * size, c->accumulate});
}

static void run_part(void *context, size_t number)
{
    const Plan *plan = context;
    const Contraction *c = &plan->contraction;
    const Kernels *kernels = plan->host->level.kernels;
    int down = (int)number / plan->column_parts, across = (int)number % plan->column_parts;
    int64_t width = kernels->panel_width, panels = ceil_div(c->column_count, width);
    ContractionPart part;
    part.column_begin = width * part_start(panels, across, plan->column_parts);
    part.column_end =
        min_i64(c->column_count, width * part_start(panels, across + 1, plan->column_parts));
    int64_t row = part_start(c->batch_count * c->row_count, down, plan->row_parts);
    int64_t end = part_start(c->batch_count * c->row_count, down + 1, plan->row_parts);
    for (; row < end && part.column_begin < part.column_end; row += part.row_end - part.row_begin) {
        for (int v = 0; v < 3; v++) {
            int64_t offset;
            nest_offsets(c->batch, v, row / c->row_count, 1, &offset);
            part.data[v] = (char *)c->batch->views[v].data + offset;
        }
        part.row_begin = row % c->row_count;
        part.row_end = min_i64(c->row_count, part.row_begin + end - row);
        if (plan->is_one_row)
            multiply_row(kernels, c, &part);
        else if (dtype_size(c->batch->views[0].dtype) == 4)
            contract_packed(kernels, c, &part,
                            plan->host->workspaces + number * HOST_WORKSPACE_BYTES);
        else
            contract_plain(c, &part);
    }
}

/* Wrapping once gives what wrapping after each step does. */
static void wrap_sums(Host *host, const Shape *shape, const View *result)
{
    int32_t spare_bits = 32 - host->sums.bits;
    Shape reached = view_reach(shape, result);
    const View operands[] = {*result, {&spare_bits, DTYPE_I32}};
    host_map(host, SCALAR_SHL, &reached, result, operands);
    host_map(host, SCALAR_SHR, &reached, result, operands);
}

void host_expect(Host *host, HostRows rows)
{
    host->expected = rows;
}

void host_contract(Host *host, const Shape *shape, const View *result, const View *a, const View *b,
                   bool accumulate)
{
    int64_t work = shape_elements(shape);
    if (work == 0) {
        if (!accumulate)
            map_fill(host, shape, result, (Scalar){result->dtype, 0});
        return;
    }
    Plan plan;
    plan.host = host;
    plan.contraction.accumulate = accumulate;
    plan.contraction.ceiling = (int32_t)low_bits(host->sums.bits - 1);
    plan.contraction.sum = host_sum_kind(host, b->dtype);
    group_by_role(plan.roles, shape, (const View *[]){result, a, b});
    choose_columns(&plan);
    /* A product with few rows is bound by reading `b`, which takes as long as several would. */
    work += STRIP_ROWS * (work / plan.contraction.row_count);
    work /= sum_group(plan.contraction.sum);
    choose_grid(&plan,
                host_part_count(host, work, plan.contraction.depthwise ? DEPTHWISE_GRAIN : GRAIN));
    bool is_one_part = plan.row_parts * plan.column_parts == 1 && plan.contraction.batch_count == 1;
    plan.contraction.expected = is_one_part ? host->expected : (HostRows){0};
    host->expected.rows = 0;
    host_run_parts(host, plan.row_parts * plan.column_parts, run_part, &plan);
    if (host_limits_sums(host, a->dtype) && !host->sums.saturates)
        wrap_sums(host, shape, result);
}
