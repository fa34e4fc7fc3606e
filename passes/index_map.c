#include "passes/index_map.h"

uint32_t affine_axes(const Affine *affine)
{
    uint32_t axes = 0;
    for (int a = 0; a < MAX_RANK; a++)
        axes |= (uint32_t)(affine->steps[a] != 0) << a;
    return axes;
}

uint32_t index_map_axes(const IndexMap *map)
{
    uint32_t axes = 0;
    for (int d = 0; d < map->rank; d++)
        axes |= affine_axes(&map->coordinates[d]);
    for (int t = 0; t < map->track_count; t++)
        axes |= affine_axes(&map->tracks[t].position);
    return axes;
}

void index_map_visit(IndexMap *map, void (*change)(Affine *, const void *), const void *context)
{
    for (int d = 0; d < map->rank; d++)
        change(&map->coordinates[d], context);
    for (int t = 0; t < map->track_count; t++)
        change(&map->tracks[t].position, context);
}

/* Wraps, since a coordinate that lies far out in the padding is never used to read. */
static void add_scaled(Affine *sum, const Affine *term, int64_t factor)
{
    sum->offset = (int64_t)((uint64_t)sum->offset + (uint64_t)term->offset * (uint64_t)factor);
    for (int a = 0; a < MAX_RANK; a++)
        sum->steps[a] =
            (int64_t)((uint64_t)sum->steps[a] + (uint64_t)term->steps[a] * (uint64_t)factor);
}

static Affine row_major_index(const IndexMap *map, const Shape *shape)
{
    if (map->is_flat)
        return map->coordinates[0];
    int64_t strides[MAX_RANK];
    shape_strides(shape, strides);
    Affine index = {0};
    for (int d = 0; d < map->rank; d++)
        add_scaled(&index, &map->coordinates[d], strides[d]);
    return index;
}

void index_map_flatten(IndexMap *map, const Shape *shape)
{
    map->coordinates[0] = row_major_index(map, shape);
    map->rank = 1;
    map->is_flat = true;
}

bool index_map_equal(const IndexMap *a, const IndexMap *b, const Shape *shape)
{
    Affine first = row_major_index(a, shape), second = row_major_index(b, shape);
    return memcmp(&first, &second, sizeof first) == 0 && a->track_count == b->track_count &&
           memcmp(a->tracks, b->tracks, (size_t)a->track_count * sizeof(Track)) == 0 &&
           a->has_fill == b->has_fill && a->fill.bits == b->fill.bits;
}

/* Writes `index` as size * index + digit, with the digit in [0, size) at every point of the nest.
 */
static bool take_digit(Affine *index, int64_t size, const Shape *nest, Affine *digit,
                       AxisSplit *split)
{
    int64_t carry = floor_div(index->offset, size);
    *digit = (Affine){index->offset - carry * size};
    index->offset = carry;
    int64_t low = digit->offset, high = digit->offset;
    for (int a = 0; a < nest->rank; a++) {
        int64_t step = index->steps[a], length = abs_i64(step);
        if (step % size == 0) {
            index->steps[a] = step / size;
            continue;
        }
        if (nest->dims[a] - 1 > (size - 1) / length) {
            if (size % length == 0 && nest->dims[a] % (size / length) == 0)
                *split = (AxisSplit){a, size / length};
            return false;
        }
        *(step < 0 ? &low : &high) += step * (nest->dims[a] - 1);
        digit->steps[a] = step;
        index->steps[a] = 0;
    }
    return low >= 0 && high < size;
}

bool index_map_unflatten(IndexMap *map, const Shape *shape, const Shape *nest, AxisSplit *split)
{
    *split = (AxisSplit){0};
    if (!map->is_flat)
        return true;
    if (map->track_count) /* a track could end up across two dimensions */
        return false;
    Affine index = map->coordinates[0], digits[MAX_RANK];
    for (int d = shape->rank - 1; d >= 0; d--) {
        if (!take_digit(&index, shape->dims[d], nest, &digits[d], split))
            return false;
    }
    memcpy(map->coordinates, digits, (size_t)shape->rank * sizeof(Affine));
    map->rank = shape->rank;
    map->is_flat = false;
    return true;
}

void index_map_repeat(IndexMap *map, const Shape *shape)
{
    map->rank = shape->rank;
    for (int d = 0; d < shape->rank; d++) {
        if (shape->dims[d] == 1)
            map->coordinates[d] = (Affine){0};
    }
}

/* The track along which `coordinate` moves, on which it lies in [0, size) if `size` is not zero. */
static bool make_track(const Affine *coordinate, int64_t size, Track *track)
{
    int64_t unit = 0, sign = 0;
    for (int a = 0; a < MAX_RANK; a++) {
        int64_t step = coordinate->steps[a];
        if (step && sign && (step < 0) != (sign < 0))
            return false;
        sign = step ? step / abs_i64(step) : sign;
        unit = gcd_i64(unit, abs_i64(step));
    }
    unit = max_i64(unit, 1);
    sign = sign ? sign : 1;
    *track = (Track){.low = -TRACK_UNBOUNDED, .high = TRACK_UNBOUNDED};
    for (int a = 0; a < MAX_RANK; a++)
        track->position.steps[a] = abs_i64(coordinate->steps[a]) / unit;
    if (size) {
        int64_t first = sign > 0 ? -coordinate->offset : coordinate->offset - (size - 1);
        track->low = ceil_div(first, unit);
        track->high = floor_div(first + size - 1, unit) + 1;
    }
    return true;
}

static bool add_track(IndexMap *map, const Affine *coordinate, int64_t size)
{
    Track track;
    if (!make_track(coordinate, size, &track))
        return false;
    for (Track *other = map->tracks; other < map->tracks + map->track_count; other++) {
        if (memcmp(&other->position, &track.position, sizeof(Affine)) == 0) {
            other->low = max_i64(other->low, track.low);
            other->high = min_i64(other->high, track.high);
            return true;
        }
        if (affine_axes(&other->position) & affine_axes(&track.position))
            return false;
    }
    if (map->track_count == MAX_RANK)
        return false;
    map->tracks[map->track_count++] = track;
    return true;
}

static bool through_pad(IndexMap *map, const IrNode *pad, const Shape *input, Scalar fill)
{
    if (map->has_fill && map->fill.bits != fill.bits)
        return false;
    map->has_fill = true;
    map->fill = fill;
    for (int d = 0; d < input->rank; d++) {
        map->coordinates[d].offset -= pad->attributes[IR_PAD_BEFORE].items[d];
        if (input->dims[d] != pad->type.shape.dims[d] &&
            !add_track(map, &map->coordinates[d], input->dims[d]))
            return false;
    }
    return true;
}

static bool through_window(IndexMap *map, const IrNode *window, const Shape *input)
{
    const IrInts *lists = window->attributes;
    for (int i = 0; i < lists[IR_WINDOW_AXES].count; i++) {
        Affine *position = &map->coordinates[lists[IR_WINDOW_AXES].items[i]], sum = {0};
        const Affine *tap = &map->coordinates[input->rank + i];
        bool overlaps = affine_axes(position) && affine_axes(tap);
        add_scaled(&sum, position, lists[IR_WINDOW_STRIDES].items[i]);
        add_scaled(&sum, tap, lists[IR_WINDOW_DILATIONS].items[i]);
        *position = sum;
        if (overlaps && !add_track(map, position, 0))
            return false;
    }
    map->rank = input->rank;
    return true;
}

bool index_map_through_view(IndexMap *map, const IrGraph *graph, const IrNode *view)
{
    const Shape *input = &ir_graph_node(graph, view->inputs[0])->type.shape;
    if (view->op == IR_RESHAPE) {
        index_map_flatten(map, &view->type.shape);
        return true;
    }
    IndexMap inner = *map;
    bool ok = true;
    for (int d = 0; d < input->rank && view->op == IR_TRANSPOSE; d++)
        inner.coordinates[view->attributes[0].items[d]] = map->coordinates[d];
    for (int d = 0; d < input->rank && view->op == IR_SLICE; d++) {
        inner.coordinates[d] = (Affine){view->attributes[IR_SLICE_STARTS].items[d]};
        add_scaled(&inner.coordinates[d], &map->coordinates[d],
                   view->attributes[IR_SLICE_STEPS].items[d]);
    }
    if (view->op == IR_BROADCAST)
        index_map_repeat(&inner, input);
    if (view->op == IR_WINDOW)
        ok = through_window(&inner, view, input);
    if (view->op == IR_PAD) {
        const void *fill = ir_graph_node(graph, view->inputs[1])->data;
        ok = through_pad(&inner, view, input, scalar_load(view->type.dtype, fill, 0));
    }
    if (ok)
        *map = inner;
    return ok;
}
