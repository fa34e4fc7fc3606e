/* Tells the shadow which bytes each thread, warp or copy touches. A warp's tile is a range of each
 * of two nests, and is cut into boxes that are whole loop nests, so its cost follows the 64-byte
 * blocks that it touches and not its elements. */
#include "runtime/simt/check.h"

/* Threads that load one address count as one agent. A product on the lanes does little else, so
 * this spares the shadow most of its work. A collision in `slots` only costs time. */
static int merge_readers(LaneAccess *accesses, int count, int64_t size_bytes)
{
    enum { SLOT_BITS = 8 };
    uint16_t slots[1 << SLOT_BITS] = {0};
    int kept = 0;
    for (int i = 0; i < count; i++) {
        uint64_t item = (uint64_t)accesses[i].address >> __builtin_ctzll((uint64_t)size_bytes);
        uint16_t *slot = &slots[item * 0x9e3779b97f4a7c15 >> (64 - SLOT_BITS)];
        if (*slot < kept && accesses[*slot].address == accesses[i].address) {
            accesses[*slot].agent = AGENT_THREADS;
        } else {
            *slot = (uint16_t)kept;
            accesses[kept++] = accesses[i];
        }
    }
    return kept;
}

/* Gives how many threads take part, up to the first for which the block is about to fault. */
static int list_accesses(SimtChecker *checker, const IsaOperand *place, int64_t size_bytes)
{
    const SimtBlock *block = checker->block;
    IsaLanes guard = simt_block_op(block)->instruction->guard;
    int64_t last = block->memory_bytes[place->space] - size_bytes, addresses[SIMT_MAX_WARP];
    int count = 0;
    for (int warp = 0; warp < block->warps; warp++) {
        simt_block_addresses(block, place, warp, addresses);
        for (LaneMask left = simt_block_mask(block, warp, guard); left; left &= left - 1) {
            int lane = __builtin_ctzll(left);
            int64_t address = addresses[lane];
            if (address < 0 || address > last || address & (size_bytes - 1))
                return count;
            checker->accesses[count++] =
                (LaneAccess){address, (uint16_t)(warp * block->width + lane)};
        }
    }
    return count;
}

bool check_lane_accesses(SimtChecker *checker, Error *error)
{
    const SimtOp *op = simt_block_op(checker->block);
    bool writes = op->opcode != SIMT_LOAD;
    const IsaOperand *place = &op->instruction->operands[!writes],
                     *values = &op->instruction->operands[writes];
    if (place->space == SPACE_CONSTANT)
        return true;
    int64_t size = isa_value_count(values) * dtype_size(values->dtype);
    int count = list_accesses(checker, place, size);
    if (!writes)
        count = merge_readers(checker->accesses, count, size);
    ShadowProbe probe = check_probe(checker, 0, writes);
    Conflict conflict;
    for (const LaneAccess *access = checker->accesses; access < checker->accesses + count;
         access++) {
        probe.access.agent = access->agent;
        if (!shadow_access_aligned(checker->shadow, place->space, access->address, size, &probe,
                                   &conflict))
            return check_explain(checker, place->space, &probe.access, &conflict, error);
    }
    return true;
}

/* The nest is in bounds, and not empty. */
static bool touch(SimtChecker *checker, const ShadowProbe *probe, Place place, const View *view,
                  const Shape *shape, Error *error)
{
    Footprint footprint;
    footprint_find(&footprint, place.address, view, shape);
    Conflict conflict = {CONFLICT_OVERLAP, place.address};
    return (!(probe->access.writes && footprint.has_repeats) &&
            shadow_access(checker->shadow, place.space, &footprint, probe, &conflict)) ||
           check_explain(checker, place.space, &probe->access, &conflict, error);
}

bool check_copy(SimtChecker *checker, Error *error)
{
    SimtCopy copy;
    if (!simt_resolve_copy(checker->block, &copy, error))
        return false;
    ShadowProbe read = check_probe(checker, AGENT_COPY, false);
    ShadowProbe write = check_probe(checker, AGENT_COPY, true);
    const Shape *valid = &copy.padding.valid;
    return (!shape_elements(valid) ||
            touch(checker, &read, copy.source, &copy.source_view, valid, error)) &&
           (!shape_elements(&copy.shape) ||
            touch(checker, &write, copy.result, &copy.result_view, &copy.shape, error));
}

/* Points of an axis, in row-major order. */
typedef struct {
    int64_t first, count;
} Range;

/* Gives the sizes of the largest box at the start of a range, and returns its points. */
static int64_t first_box(const SimtAxis *axis, Range range, int64_t *sizes)
{
    int64_t points = 1;
    bool is_whole = true;
    for (int d = axis->nest.rank - 1; d >= 0; d--) {
        int64_t size = axis->nest.dims[d];
        sizes[d] = is_whole ? min_i64(size - range.first / points % size, range.count / points) : 1;
        is_whole &= sizes[d] == size;
        points *= sizes[d];
    }
    return points;
}

static Range after(Range range, int64_t points)
{
    return (Range){range.first + points, range.count - points};
}

static bool touch_matrix(SimtChecker *checker, const ShadowProbe *probe, const SimtMatrix *matrix,
                         Range rows, Range columns, Error *error)
{
    int row_rank = matrix->rows.nest.rank;
    Shape box = {row_rank + matrix->columns.nest.rank};
    View view = {.dtype = matrix->dtype};
    for (int d = 0; d < box.rank; d++)
        view.strides[d] =
            d < row_rank ? matrix->rows.strides[d] : matrix->columns.strides[d - row_rank];
    while (rows.count > 0) {
        int64_t height = first_box(&matrix->rows, rows, box.dims);
        for (Range left = columns; left.count > 0;) {
            int64_t width = first_box(&matrix->columns, left, box.dims + row_rank);
            int64_t offset = simt_axis_offset(&matrix->rows, rows.first) +
                             simt_axis_offset(&matrix->columns, left.first);
            Place place = {matrix->space, {matrix->address + offset * dtype_size(matrix->dtype)}};
            if (!touch(checker, probe, place, &view, &box, error))
                return false;
            left = after(left, width);
        }
        rows = after(rows, height);
    }
    return true;
}

static bool touch_tile(SimtChecker *checker, const SimtTiles *tiles, int warp, Error *error)
{
    SimtOpcode opcode = simt_block_op(checker->block)->opcode;
    SimtSpan span = simt_tiles_span(checker->block, tiles, warp);
    ShadowProbe probe =
        check_probe(checker, AGENT_FIRST_WARP + warp, opcode == SIMT_FRAGMENT_STORE);
    const SimtMatrix *matrices = tiles->matrices;
    Range rows = {span.row, span.rows}, columns = {span.column, span.columns};
    if (opcode != SIMT_MMA)
        return touch_matrix(checker, &probe, matrices, rows, columns, error);
    Range depth = {0, matrices[0].columns.count};
    return touch_matrix(checker, &probe, &matrices[0], rows, depth, error) &&
           touch_matrix(checker, &probe, &matrices[1], depth, columns, error);
}

bool check_tile_accesses(SimtChecker *checker, const SimtTiles *tiles, Error *error)
{
    for (int warp = 0; warp < checker->block->warps; warp++)
        if (!touch_tile(checker, tiles, warp, error))
            return false;
    return true;
}
