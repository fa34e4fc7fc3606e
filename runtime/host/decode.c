/* Cuts a product into boxes whose decoded factors stay in a core's cache, and gives each to
 * host_contract. The boxes of one sum follow each other in the order of k, and part at multiples of
 * SPARSE_RUN, so the cuts change no bit. */
#include "runtime/host/decode.h"

#include <stdlib.h>

#include "runtime/host/internal.h"

enum { BOX_DEPTH = 256, BOX_ELEMENTS = 128 * 1024, MOST_LINES = 4096, GRAIN = 64 * 1024 };

/* Some of the nest's dimensions, outermost first. */
typedef struct {
    int count, items[MAX_RANK];
} Dims;

typedef struct {
    const View *parts[FACTOR_PARTS];
    bool is_decoded;
    DType dtype;
    Dims lines; /* along which it moves, other than the summed ones */
} Side;

typedef struct {
    const Shape *shape;
    const View *result;
    bool accumulate;
    Side sides[2];
    Dims summed, kept;
    Shape box;
    int64_t result_boxes;
    int parts;
    int64_t side_bytes[2]; /* of the room for a box, with its tables */
    char *rooms;           /* for each part, one of each */
} Job;

static int64_t count_points(const Shape *shape, const Dims *dims)
{
    int64_t points = 1;
    for (int i = 0; i < dims->count; i++)
        points *= shape->dims[dims->items[i]];
    return points;
}

/* Lines follow the values' memory, so that they are adjacent where they can be. */
static void find_lines(Side *side, const Dims *kept)
{
    const int64_t *strides = side->parts[FACTOR_VALUES]->strides;
    int *lines = side->lines.items;
    for (const int *d = kept->items; d < kept->items + kept->count; d++) {
        bool moves = false;
        for (int part = 0; part < FACTOR_PARTS; part++)
            moves |= side->parts[part] && side->parts[part]->strides[*d];
        if (!moves)
            continue;
        int at = side->lines.count++;
        for (; at > 0 && abs_i64(strides[lines[at - 1]]) < abs_i64(strides[*d]); at--)
            lines[at] = lines[at - 1];
        lines[at] = *d;
    }
}

/* A dimension is cut only if all that lies before each cut makes whole runs. */
static void cut_depth(Job *job)
{
    int64_t inner = 1;
    int i = job->summed.count - 1;
    for (; i >= 0; i--) {
        int64_t *size = &job->box.dims[job->summed.items[i]];
        if (inner * *size > BOX_DEPTH && (i == 0 || inner * *size % SPARSE_RUN == 0)) {
            int64_t unit = SPARSE_RUN / gcd_i64(inner, SPARSE_RUN);
            *size = min_i64(*size, max_i64(BOX_DEPTH / inner / unit, 1) * unit);
            break;
        }
        inner *= *size;
    }
    while (--i >= 0)
        job->box.dims[job->summed.items[i]] = 1;
}

static void cut_lines(Job *job, const Dims *lines)
{
    int64_t room = min_i64(BOX_ELEMENTS / count_points(&job->box, &job->summed), MOST_LINES);
    for (int i = lines->count - 1; i >= 0; i--) {
        int64_t *size = &job->box.dims[lines->items[i]];
        *size = min_i64(*size, max_i64(room, 1));
        room /= *size;
    }
}

static int64_t count_boxes(const Job *job, const Dims *dims)
{
    int64_t boxes = 1;
    for (const int *d = dims->items; d < dims->items + dims->count; d++)
        boxes *= ceil_div(job->shape->dims[*d], job->box.dims[*d]);
    return boxes;
}

/* Sets the corner and the size, along some dimensions, of the box that has a number among those. */
static void find_box(const Job *job, const Dims *dims, int64_t number, int64_t *corner, Shape *box)
{
    for (int i = dims->count - 1; i >= 0; i--) {
        int d = dims->items[i];
        int64_t count = ceil_div(job->shape->dims[d], job->box.dims[d]);
        corner[d] = number % count * job->box.dims[d];
        box->dims[d] = min_i64(job->box.dims[d], job->shape->dims[d] - corner[d]);
        number /= count;
    }
}

static View moved_to(const View *view, int rank, const int64_t *corner)
{
    View moved = *view;
    moved.data = view_at(view, strided_offset(view->strides, rank, corner));
    return moved;
}

/* In bytes, of each point of a box along some dimensions. Returns where the list ends. */
static int64_t *list_offsets(const Shape *box, const Dims *dims, const View *view, int64_t *offsets)
{
    int64_t count = 1;
    offsets[0] = 0;
    for (int i = dims->count - 1; i >= 0; i--) {
        int64_t total = count * box->dims[dims->items[i]];
        int64_t step = view->strides[dims->items[i]] * dtype_size(view->dtype);
        for (int64_t at = count; at < total; at++)
            offsets[at] = offsets[at - count] + step;
        count = total;
    }
    return offsets + count;
}

static void set_dense_strides(View *view, const Shape *box, const Dims *dims, int64_t stride)
{
    for (int i = dims->count - 1; i >= 0; stride *= box->dims[dims->items[i--]])
        view->strides[dims->items[i]] = stride;
}

static int64_t rows_bytes(const Job *job, const Side *side, const Shape *box)
{
    return count_points(box, &job->summed) * decoding_pitch(count_points(box, &side->lines)) *
           dtype_size(side->dtype);
}

static View decode(const Job *job, const Host *host, const Side *side, const Shape *box,
                   const int64_t *corner, char *room)
{
    int64_t lines = count_points(box, &side->lines);
    Decoding decoding = {
        .depth = count_points(box, &job->summed), lines, side->dtype, room, decoding_pitch(lines)};
    int64_t *table = (int64_t *)(room + rows_bytes(job, side, box));
    for (int part = 0; part < FACTOR_PARTS; part++) {
        const View *view = side->parts[part];
        if (!view)
            continue;
        int64_t *of_lines = list_offsets(box, &job->summed, view, table);
        decoding.parts[part] =
            (DecodedPart){moved_to(view, box->rank, corner).data, view->dtype, table, of_lines};
        table = list_offsets(box, &side->lines, view, of_lines);
    }
    host->level.kernels->decode(&decoding);
    View decoded = {room, side->dtype};
    set_dense_strides(&decoded, box, &side->lines, 1);
    set_dense_strides(&decoded, box, &job->summed, decoding.pitch);
    return decoded;
}

static void run_part(void *context, int part, Host *host)
{
    const Job *job = context;
    char *rooms = job->rooms + part * (job->side_bytes[0] + job->side_bytes[1]);
    int64_t corner[MAX_RANK] = {0}, turns = count_boxes(job, &job->summed);
    int64_t end = part_start(job->result_boxes, part + 1, job->parts);
    Shape box = job->box;
    for (int64_t number = part_start(job->result_boxes, part, job->parts); number < end; number++) {
        find_box(job, &job->kept, number, corner, &box);
        for (int64_t turn = 0; turn < turns; turn++) {
            find_box(job, &job->summed, turn, corner, &box);
            View result = moved_to(job->result, box.rank, corner), factors[2];
            for (int i = 0; i < 2; i++) {
                const Side *side = &job->sides[i];
                factors[i] = side->is_decoded ? decode(job, host, side, &box, corner,
                                                       rooms + i * job->side_bytes[0])
                                              : moved_to(side->parts[0], box.rank, corner);
            }
            host_contract(host, &box, &result, &factors[0], &factors[1], job->accumulate || turn);
        }
    }
}

static void start_sides(Job *job, const View *inputs, unsigned extras)
{
    Factors factors = factors_of_views(extras, inputs);
    for (int i = 0; i < 2; i++) {
        Side *side = &job->sides[i];
        for (FactorPart part = 0; part < FACTOR_PARTS; part++) {
            int input = factors_input(extras, i, part);
            side->parts[part] = input < 0 ? NULL : &inputs[input];
        }
        side->dtype = factors_decoded_type(&factors, i);
        side->is_decoded = factors_need_decoding(&factors, i);
        if (side->is_decoded)
            find_lines(side, &job->kept);
        cut_lines(job, &side->lines);
    }
    for (int i = 0; i < 2; i++) {
        const Side *side = &job->sides[i];
        int64_t offsets =
            count_points(&job->box, &job->summed) + count_points(&job->box, &side->lines);
        int64_t bytes =
            rows_bytes(job, side, &job->box) + FACTOR_PARTS * offsets * (int64_t)sizeof(int64_t);
        job->side_bytes[i] = side->is_decoded ? round_up(bytes, CACHE_LINE) : 0;
    }
}

bool host_contract_factors(Host *host, const Shape *shape, const View *result, const View *inputs,
                           unsigned extras, bool accumulate)
{
    if (factors_are_direct(extras, inputs[0].dtype, inputs[1].dtype) || !shape_elements(shape)) {
        host_contract(host, shape, result, &inputs[0], &inputs[1], accumulate);
        return true;
    }
    Job job = {shape, result, accumulate, .box = *shape};
    for (int d = 0; d < shape->rank; d++) {
        Dims *dims = result->strides[d] ? &job.kept : &job.summed;
        if (shape->dims[d] > 1)
            dims->items[dims->count++] = d;
    }
    cut_depth(&job);
    start_sides(&job, inputs, extras);
    job.result_boxes = count_boxes(&job, &job.kept);
    job.parts = host_part_count(host, shape_elements(shape), GRAIN);
    job.parts = job.parts <= job.result_boxes ? job.parts : 1; /* and then each box is shared */
    job.rooms =
        aligned_alloc(CACHE_LINE, (size_t)(job.parts * (job.side_bytes[0] + job.side_bytes[1])));
    if (!job.rooms)
        return false;
    if (job.parts > 1)
        host_run_each(host, job.parts, run_part, &job);
    else
        run_part(&job, 0, host);
    free(job.rooms);
    return true;
}
