/* Tile copies. One is planned as a list of pieces, and put off until the wait that covers it, so
 * that the products in between can fetch its source into the host's cache. */
#include "runtime/simt/interpreter.h"

enum { MAX_PIECES = 8192 };

typedef struct CopyPlan {
    bool is_usable; /* if not, the copy is left to host_copy_padded */
    AddressRange results, sources;
    int64_t source_shift; /* from the operand's address to the first element that is read */
    Pieces filled, copied;
    CopyLayout layout;
} CopyPlan;

/* Appends the pieces of a run, of which the last may overlap the one before. */
static Piece *cut_run(Piece *piece, int64_t to, int64_t from, int64_t bytes, int piece_bytes)
{
    for (int64_t at = 0; at < bytes; at += piece_bytes) {
        int64_t start = min_i64(at, bytes - piece_bytes);
        *piece++ = (Piece){(int32_t)(to + start), (int32_t)(from + start)};
    }
    return piece;
}

/* `views` are the result and the source. Their nest is not empty, and its offsets fit 32 bits. */
static bool cut_nest(Plans *plans, Shape shape, View *views, int64_t first, Pieces *pieces)
{
    views_coalesce(&shape, views, 2);
    int64_t size = dtype_size(views[0].dtype), bytes = size;
    if (views[0].strides[shape.rank - 1] == 1 && views[1].strides[shape.rank - 1] == 1)
        bytes *= shape.dims[--shape.rank];
    pieces->bytes = CACHE_LINE;
    while (pieces->bytes > bytes)
        pieces->bytes /= 2;
    int64_t count = shape_elements(&shape) * ceil_div(bytes, pieces->bytes), index[MAX_RANK] = {0};
    Piece *piece = count <= MAX_PIECES ? plans_allocate(plans, count, sizeof *piece) : NULL;
    if (!piece)
        return false;
    pieces->items = piece;
    pieces->count = (int)count;
    do
        piece = cut_run(piece, first + strided_offset(views[0].strides, shape.rank, index) * size,
                        strided_offset(views[1].strides, shape.rank, index) * size, bytes,
                        pieces->bytes);
    while (shape_next(&shape, shape.rank, index));
    return true;
}

/* False if the offsets do not fit 32 bits. */
static bool find_range(const Shape *shape, const View *view, int64_t size_bytes,
                       AddressRange *range)
{
    Extent extent = {0};
    extent_widen_by_nest(&extent, shape, view->strides, view->dtype);
    *range = address_range(extent, dtype_size(view->dtype), size_bytes);
    return extent_is_near(extent);
}

/* A padded copy fills the whole tile first, from a line that holds the value over and over. */
static bool cut_fill(Plans *plans, const SimtCopy *copy, Pieces *pieces)
{
    if (!cut_nest(plans, copy->shape, (View[]){copy->result_view, copy->result_view}, 0, pieces))
        return false;
    for (int i = 0; i < pieces->count; i++)
        ((Piece *)pieces->items)[i].from = 0;
    return true;
}

static bool cut_copy(Interpreter *in, const SimtCopy *copy, CopyPlan *plan)
{
    const int64_t *sizes = in->block.memory_bytes;
    const Shape *valid = &copy->padding.valid;
    if (shape_elements(&copy->shape) == 0 ||
        !find_range(&copy->shape, &copy->result_view, sizes[SPACE_SCRATCHPAD], &plan->results) ||
        (!shape_equal(valid, &copy->shape) && !cut_fill(&in->plans, copy, &plan->filled)))
        return false;
    if (shape_elements(valid) == 0)
        return true;
    int64_t first = strided_offset(copy->result_view.strides, valid->rank, copy->padding.low);
    return find_range(valid, &copy->source_view, sizes[copy->source.space], &plan->sources) &&
           cut_nest(&in->plans, *valid, (View[]){copy->result_view, copy->source_view},
                    first * dtype_size(copy->result_view.dtype), &plan->copied);
}

static void plan_copy(Interpreter *in, const Routine *routine, const SimtCopy *copy)
{
    make_room_for_plan(in);
    CopyPlan *plan = plans_allocate(&in->plans, 1, sizeof *plan);
    uint64_t shift =
        (uint64_t)copy->source.address - (uint64_t)routine_value(in, routine, COPY_SOURCE);
    *plan = (CopyPlan){.sources = {INT64_MIN, INT64_MAX}, .source_shift = (int64_t)shift};
    if ((plan->is_usable = cut_copy(in, copy, plan)))
        loans_lay_out(&plan->layout, copy, &plan->copied);
    plans_add(&in->plans, plan);
}

static void do_copy(Interpreter *in, const PendingCopy *copy, const char *source)
{
    if (loans_meet_copy(&in->loans, &copy->plan->layout, copy->result - in->loans.shared, source,
                        copy->may_lend))
        return;
    const WarpKernels *kernels = in->tile_kernels->warps;
    if (copy->plan->filled.count) {
        uint64_t line[CACHE_LINE / 8];
        for (int i = 0; i < COUNT_OF(line); i++)
            line[i] = copy->fill;
        kernels->copy_pieces(&copy->plan->filled, copy->result, (const char *)line);
    }
    kernels->copy_pieces(&copy->plan->copied, copy->result, source);
}

/* Does the copies of the groups below `group`. */
static void finish_copies(Interpreter *in, int64_t group)
{
    PendingCopies *copies = &in->copies;
    int done = 0;
    for (; done < copies->count && copies->items[done].group < group; done++)
        do_copy(in, &copies->items[done], copies->sources[done].source);
    copies->count -= done;
    for (int i = 0; i < copies->count && done; i++) {
        copies->items[i] = copies->items[done + i];
        copies->sources[i] = copies->sources[done + i];
    }
}

void make_room_for_plan(Interpreter *in)
{
    if (in->plans.used_bytes < PLAN_STORAGE_BYTES / 2)
        return;
    finish_copies(in, INT64_MAX);
    loans_settle_all(&in->loans);
    plans_clear(&in->plans);
}

/* The fill, repeated to 64 bits. */
static uint64_t fill_pattern(const Interpreter *in, const Routine *routine)
{
    const IsaOperand *fill = &routine_operands(routine)[COPY_FILL];
    uint64_t bits =
        operand_low_bits((uint64_t)operand_value(fill->value, in->block.registers), fill->dtype);
    for (int64_t bytes = dtype_size(fill->dtype); bytes < 8; bytes *= 2)
        bits |= bits << 8 * bytes;
    return bits;
}

/* False if the plan does not serve for these addresses. */
static bool issue(Interpreter *in, const Routine *routine, const CopyPlan *plan)
{
    int64_t result = routine_value(in, routine, COPY_RESULT);
    int64_t source =
        (int64_t)((uint64_t)routine_value(in, routine, COPY_SOURCE) + (uint64_t)plan->source_shift);
    if (!plan->is_usable || !address_is_in(result, plan->results) ||
        !address_is_in(source, plan->sources))
        return false;
    PendingCopies *copies = &in->copies;
    uint8_t *const *memory = in->block.memory;
    /* A product reads whole vectors, perhaps beyond the source. */
    bool may_lend =
        routine->lends && copies->are_deferred && source <= plan->sources.highest - CACHE_LINE;
    copies->items[copies->count] =
        (PendingCopy){plan, (char *)memory[SPACE_SCRATCHPAD] + result,
                      plan->filled.count ? fill_pattern(in, routine) : 0, copies->groups, may_lend};
    copies->sources[copies->count++] = (Lookahead){
        displaced(memory[routine_operands(routine)[COPY_SOURCE].space], source), plan->copied.items,
        plan->copied.count ? plan->copied.items + plan->copied.count : plan->copied.items};
    if (!copies->are_deferred || copies->count == MAX_PENDING_COPIES)
        finish_copies(in, INT64_MAX);
    return true;
}

static const CopyPlan *find_plan(Interpreter *in, const Routine *routine)
{
    routine_start_key(in, routine);
    const IsaOperand *operands = routine_operands(routine), *shape = &operands[COPY_SHAPE];
    for (int d = 0; routine->op->opcode == SIMT_COPY_PADDED && d < shape->count; d++) {
        int64_t size = operand_value(shape->items[d], in->block.registers);
        for (int bound = COPY_LOW; bound <= COPY_HIGH; bound++) {
            IsaValue item = operands[bound].items[d];
            if (item.is_register)
                plans_extend_key(&in->plans,
                                 min_i64(max_i64(in->block.registers[item.number], 0), size));
        }
    }
    return plans_find(&in->plans);
}

static bool run_copy(Interpreter *in, const Routine *routine, Error *error)
{
    const CopyPlan *plan = find_plan(in, routine);
    if (plan && issue(in, routine, plan))
        return true;
    SimtCopy copy;
    if (!simt_resolve_copy(&in->block, &copy, error))
        return false;
    if (!plan) {
        plan_copy(in, routine, &copy);
        if ((plan = plans_find(&in->plans)) && issue(in, routine, plan))
            return true;
    }
    if (!simt_block_charge(&in->block, (double)shape_elements(&copy.shape), error))
        return false;
    finish_copies(in, INT64_MAX);
    loans_settle_all(&in->loans);
    copy.result_view.data = in->block.memory[SPACE_SCRATCHPAD] + copy.result.address;
    copy.source_view.data = in->block.memory[copy.source.space] + copy.source.address;
    host_copy_padded(in->host, &copy.shape, &copy.result_view, &copy.source_view, copy.padding.low,
                     copy.padding.high, (Scalar){copy.result_view.dtype, copy.fill});
    return true;
}

static bool run_commit(Interpreter *in, const Routine *routine, Error *error)
{
    (void)routine, (void)error;
    in->copies.groups++;
    return true;
}

static bool run_wait(Interpreter *in, const Routine *routine, Error *error)
{
    (void)error;
    finish_copies(in, in->copies.groups - routine->values[0].number);
    return true;
}

void decode_copy(Routine *routine)
{
    SimtOpcode opcode = routine->op->opcode;
    routine->run = opcode == SIMT_COPY_COMMIT ? run_commit
                   : opcode == SIMT_COPY_WAIT ? run_wait
                                              : run_copy;
}
