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
    int64_t addresses[SIMT_MAX_WARP];
    int count = 0;
    for (int warp = 0; warp < block->warps; warp++) {
        simt_block_addresses(block, place, warp, addresses);
        for (LaneMask left = simt_block_mask(block, warp, guard); left; left &= left - 1) {
            int lane = __builtin_ctzll(left);
            int64_t address = addresses[lane];
            if (!simt_block_can_access(block, place->space, address, size_bytes))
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
    if (!simt_resolve_copy(checker->block, &copy, error) ||
        !simt_block_afford(checker->block, (double)shape_elements(&copy.shape), error))
        return false;
    ShadowProbe read = check_probe(checker, AGENT_COPY, false);
    ShadowProbe write = check_probe(checker, AGENT_COPY, true);
    const Shape *valid = &copy.padding.valid;
    return (!shape_elements(valid) ||
            touch(checker, &read, copy.source, &copy.source_view, valid, error)) &&
           (!shape_elements(&copy.shape) ||
            touch(checker, &write, copy.result, &copy.result_view, &copy.shape, error));
}

typedef struct {
    SimtChecker *checker;
    ShadowProbe probe;
    Space space;
    Error *error;
} TileAccess;

static bool touch_box(void *context, int64_t address, const View *view, const Shape *shape)
{
    const TileAccess *access = context;
    return touch(access->checker, &access->probe, (Place){access->space, {address}}, view, shape,
                 access->error);
}

static bool touch_tile(SimtChecker *checker, const SimtTiles *tiles, int warp, Error *error)
{
    SimtOpcode opcode = simt_block_op(checker->block)->opcode;
    SimtSpan span = simt_tiles_span(checker->block, tiles, warp);
    const SimtMatrix *matrices = tiles->matrices;
    TileAccess access = {
        checker, check_probe(checker, AGENT_FIRST_WARP + warp, opcode == SIMT_FRAGMENT_STORE),
        matrices->space, error};
    if (opcode != SIMT_MMA)
        return simt_visit_boxes(matrices, span, touch_box, &access);
    int64_t depth = matrices[0].columns.count;
    const SimtSpan sides[] = {{span.row, 0, span.rows, depth},
                              {0, span.column, depth, span.columns}};
    for (int i = 0; i < tiles->matrix_count; i++) {
        if (!simt_visit_boxes(&matrices[i], sides[factors_side(tiles->extras, i)], touch_box,
                              &access))
            return false;
    }
    return true;
}

bool check_tile_accesses(SimtChecker *checker, const SimtTiles *tiles, Error *error)
{
    if (!simt_block_afford(checker->block, simt_tiles_points(checker->block, tiles), error))
        return false;
    for (int warp = 0; warp < checker->block->warps; warp++)
        if (!touch_tile(checker, tiles, warp, error))
            return false;
    return true;
}
