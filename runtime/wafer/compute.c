/* Each nest is a whole box of cores, so the calls here are few and large. */
#include "runtime/wafer/compute.h"

#include "runtime/fault.h"
#include "runtime/host/decode.h"

typedef struct {
    Host *host;
    const Order *order;
    Error *error;
} Job;

static void copy_padded(const Job *job, const SheetNest *nest)
{
    const Padding *padding = &nest->piece->padding;
    const OrderTensor *fill = &job->order->tensors[ORDER_FILL];
    int64_t low[MAX_RANK], high[MAX_RANK];
    for (int d = 0; d < nest->shape.rank; d++) {
        low[d] = d < nest->grid_rank ? 0 : padding->low[d - nest->grid_rank];
        high[d] = d < nest->grid_rank ? nest->shape.dims[d] : padding->high[d - nest->grid_rank];
    }
    host_copy_padded(job->host, &nest->shape, &nest->views[0], &nest->views[1], low, high,
                     (Scalar){fill->dtype, fill->bits});
}

static void iota(const Job *job, const SheetNest *nest)
{
    const Ramp *start = &nest->piece->start;
    int64_t steps[MAX_RANK];
    for (int d = 0; d < nest->shape.rank; d++)
        steps[d] = d < nest->grid_rank ? start->steps[nest->grid_dims[d]]
                                       : job->order->steps[d - nest->grid_rank];
    host_iota(job->host, &nest->shape, &nest->views[0], start->first, steps);
}

/* A nest over a result and a source. */
typedef struct {
    Shape shape;
    View views[2];
} Fold;

static void insert_dim(Fold *fold, int at, int64_t size, int64_t result_stride, int64_t stride)
{
    for (int d = fold->shape.rank++; d > at; d--) {
        fold->shape.dims[d] = fold->shape.dims[d - 1];
        fold->views[0].strides[d] = fold->views[0].strides[d - 1];
        fold->views[1].strides[d] = fold->views[1].strides[d - 1];
    }
    fold->shape.dims[at] = size;
    fold->views[0].strides[at] = result_stride;
    fold->views[1].strides[at] = stride;
}

/* The kept dimensions may go in any order, so they are sorted and merged into long rows. With
 * `folds_rows` the last reduced dimension stays last, as that decides the order of the operations.
 */
static void reduce(const Job *job, const SheetNest *nest, bool folds_rows)
{
    enum { SHORT_ROW = 16 };
    const int64_t *kept = nest->views[0].strides, *strides = nest->views[1].strides;
    Fold fold = {{0}, {nest->views[0], nest->views[1]}};
    for (int d = 0; d < nest->shape.rank; d++) {
        int at = 0;
        while (at < fold.shape.rank && abs_i64(fold.views[0].strides[at]) >= abs_i64(kept[d]))
            at++;
        if (kept[d])
            insert_dim(&fold, at, nest->shape.dims[d], kept[d], strides[d]);
    }
    if (fold.shape.rank)
        views_coalesce(&fold.shape, fold.views, 2);
    else if (!folds_rows)
        insert_dim(&fold, 0, 1, 1, 0);
    if (!folds_rows && !fold.views[0].strides[fold.shape.rank - 1])
        fold.views[0].strides[fold.shape.rank - 1] = 1; /* all that is kept is one element */
    /* Successive short rows that share a result would each wait for the last one's store. */
    int inner = !folds_rows;
    inner += inner && fold.shape.rank > 1 && fold.shape.dims[fold.shape.rank - 1] < SHORT_ROW;
    for (int d = 0; d < nest->shape.rank; d++) {
        if (!kept[d] && (nest->shape.dims[d] != 1 || (folds_rows && d == nest->shape.rank - 1)))
            insert_dim(&fold, fold.shape.rank - inner, nest->shape.dims[d], 0, strides[d]);
    }
    host_reduce(job->host, job->order->op, &fold.shape, &fold.views[0], &fold.views[1],
                job->order->accumulate);
}

/* Copies the row that one index names, if it is among those of its core. */
static bool pick_row(const Job *job, const SheetNest *nest, const Shape *row, const int64_t *at)
{
    const View *views = nest->views;
    const Ramp *start = &nest->piece->start;
    int last = nest->shape.rank - 1;
    int64_t limit = job->order->limit;
    int64_t index =
        scalar_to_int(scalar_load(views[ORDER_INDICES].dtype, views[ORDER_INDICES].data,
                                  strided_offset(views[ORDER_INDICES].strides, last, at)));
    if (index < -limit || index >= limit)
        return fault_bad_index(job->order->plan->program, job->order->instruction, index, limit,
                               job->error);
    uint64_t place = (uint64_t)(index < 0 ? index + limit : index) - (uint64_t)start->first;
    for (int d = 0; d < nest->grid_rank; d++)
        place -= (uint64_t)at[d] * (uint64_t)start->steps[nest->grid_dims[d]];
    if (place >= (uint64_t)nest->shape.dims[last])
        return true;
    View to = views[ORDER_RESULT], from = views[ORDER_SOURCE];
    to.data = view_at(&to, strided_offset(to.strides, last, at));
    from.data = view_at(&from, strided_offset(from.strides, last, at) +
                                   (int64_t)place * from.strides[last]);
    if (shape_elements(row) == 1)
        memcpy(to.data, from.data, (size_t)dtype_size(to.dtype));
    else
        host_map(job->host, SCALAR_COPY, row, &to, &from);
    return true;
}

static bool has_whole_table(const Job *job, const SheetNest *nest)
{
    const Ramp *start = &nest->piece->start;
    for (int d = 0; d < nest->grid_rank; d++)
        if (start->steps[nest->grid_dims[d]])
            return false;
    return start->first == 0 && nest->shape.dims[nest->shape.rank - 1] >= job->order->limit;
}

static bool pick(const Job *job, const SheetNest *nest)
{
    const View *views = nest->views;
    Shape row = nest->shape, lookups = nest->shape;
    lookups.rank = --row.rank;
    int64_t limit = job->order->limit, index;
    if (has_whole_table(job, nest))
        return host_gather(job->host, &row, &views[ORDER_RESULT], &views[ORDER_SOURCE],
                           &views[ORDER_INDICES], views[ORDER_SOURCE].strides[row.rank], limit,
                           &index) ||
               fault_bad_index(job->order->plan->program, job->order->instruction, index, limit,
                               job->error);
    Scalar lowest = scalar_lowest(nest->views[ORDER_RESULT].dtype);
    if (!job->order->accumulate)
        host_map(job->host, SCALAR_COPY, &row, &nest->views[ORDER_RESULT],
                 &(View){&lowest.bits, lowest.dtype});
    for (int d = 0; d < row.rank; d++) {
        bool chooses = nest->views[ORDER_INDICES].strides[d] ||
                       (d < nest->grid_rank && nest->piece->start.steps[nest->grid_dims[d]]);
        (chooses ? &row : &lookups)->dims[d] = 1;
    }
    int64_t at[MAX_RANK] = {0};
    do {
        if (!pick_row(job, nest, &row, at))
            return false;
    } while (shape_next(&lookups, lookups.rank, at));
    return true;
}

static bool compute_nest(void *context, SheetNest *nest)
{
    const Job *job = context;
    const Order *order = job->order;
    const View *views = nest->views;
    switch (order->opcode) {
    case WAFER_IN_PADDED:
    case WAFER_RECEIVE_PADDED: copy_padded(job, nest); break;
    case WAFER_VECTOR_DOT:
    case WAFER_MATRIX_MULTIPLY:
        return host_contract_factors(job->host, &nest->shape, views, &views[1],
                                     order_source(order)->extras, order->accumulate) ||
               error_no_memory(job->error);
    case WAFER_VECTOR_IOTA: iota(job, nest); break;
    case WAFER_VECTOR_PICK: return pick(job, nest);
    case WAFER_VECTOR_REDUCE:
        reduce(job, nest, order->rank && !order->tensors[ORDER_RESULT].strides[order->rank - 1]);
        break;
    case WAFER_REDUCE: reduce(job, nest, false); break;
    default: host_map(job->host, order->op, &nest->shape, views, &views[1]);
    }
    return true;
}

bool compute_order(Host *host, const Order *order, uint32_t dims, const Sheet *sheets, int count,
                   Error *error)
{
    return sheets_visit(order, dims, sheets, count, compute_nest, &(Job){host, order, error});
}
