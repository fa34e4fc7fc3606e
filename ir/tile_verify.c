/* Checks a tiled module. Each check returns NULL, or what is wrong. */
#include "ir/collective.h"
#include "ir/tile.h"

/* Far above any real offset, and low enough that sums of products fit 128 bits. */
#define LARGEST_NUMBER (MAX_ELEMENTS << 8)

typedef struct {
    const TileProgram *program;
    const TileKernel *kernel;
    const TileStatement *statement;
    int depth;
} Place;

static const char misplaced_turn[] =
    "only a tensor's offset and an iota's start can depend on a turn; a length may also give "
    "a shape or end a loop";

static bool is_small(int64_t number)
{
    return number >= -LARGEST_NUMBER && number <= LARGEST_NUMBER;
}

static const char *check_expr(const Place *at, const TileExpr *expr)
{
    bool small = is_small(expr->constant) && is_small(expr->turn.factor) &&
                 expr->count <= 2 * TILE_MAX_LOOPS;
    if (expr->turn.factor && expr->turn.region >= at->kernel->depth)
        return "a variable is used outside its loop";
    for (int i = 0; i < expr->count; i++) {
        if (expr->terms[i].loop < 0 || expr->terms[i].loop >= at->depth)
            return "a variable is used outside its loop";
        small &= is_small(expr->terms[i].factor);
    }
    return small ? NULL : "an expression is too large";
}

static int rank_of(const TileStatement *statement)
{
    const char *first = tile_op_info[statement->op].lists[0];
    return first && first[0] == '*' ? statement->lists[0].count : 0;
}

/* Whether a list may depend on a turn, or on a length. */
static bool may_vary(const TileStatement *statement, int list, TileTurn turn)
{
    bool is_extent = statement->op == TILE_LOAD_PART ||
                     (list == 0 && (statement->op == TILE_FOR || rank_of(statement)));
    return (statement->op == TILE_IOTA && list == 1) || (is_extent && tile_length_of(turn) >= 0);
}

static const char *check_lists(const Place *at)
{
    const TileStatement *statement = at->statement;
    if (rank_of(statement) > MAX_RANK)
        return "the shape has too many dimensions";
    for (int l = 0; l < TILE_MAX_LISTS; l++) {
        const char *name = tile_op_info[statement->op].lists[l];
        const TileList *list = &statement->lists[l];
        if (list->count != (!name ? 0 : name[0] == '*' ? rank_of(statement) : 1))
            return "a list has the wrong length";
        for (int i = 0; i < list->count; i++) {
            const char *problem = check_expr(at, &list->items[i]);
            if (list->items[i].turn.factor && !may_vary(statement, l, list->items[i].turn))
                return misplaced_turn;
            if (problem)
                return problem;
        }
    }
    return NULL;
}

/* Each thread has its own part of a buffer in registers, so a statement cannot rearrange one. */
static const char *check_register_ref(const Place *at, const TileRef *ref)
{
    const Shape *shape = &at->kernel->buffers.items[ref->index].shape;
    if (!spread_holds(&at->kernel->spread, shape))
        return "a buffer in registers needs a spread, and its shape but for sizes of 1";
    int64_t strides[MAX_RANK];
    shape_strides(shape, strides);
    bool is_whole =
        ref->strides.count == shape->rank && !ref->offset.count && !ref->offset.constant;
    for (int d = 0; d < shape->rank && is_whole; d++)
        is_whole = ref->strides.items[d] == (shape->dims[d] > 1 ? strides[d] : 0);
    return is_whole ? NULL
                    : "an operand in registers needs an offset of 0 and its buffer's own strides";
}

static bool is_resident(const Place *at, const TileRef *ref)
{
    return ref->kind == REF_TENSOR && ref->index >= 0 && ref->index < at->program->tensors.count &&
           at->program->tensors.items[ref->index].kind == TILE_RESIDENT;
}

static const char *check_ref(const Place *at, const TileRef *ref, char wanted)
{
    static const char *const suits[] = {
        [REF_TENSOR] = "t", [REF_BUFFER] = "bv", [REF_IMMEDIATE] = "iv"};
    bool is_in_place = is_resident(at, ref) && at->statement->op != TILE_FRESH;
    if (!strchr(is_in_place ? "tbv" : suits[ref->kind], wanted))
        return "an operand is of the wrong kind";
    if (ref->kind == REF_IMMEDIATE)
        return NULL;
    int count = ref->kind == REF_TENSOR ? at->program->tensors.count : at->kernel->buffers.count;
    if (ref->index < 0 || ref->index >= count)
        return "an operand is not declared";
    if (ref->strides.count != rank_of(at->statement))
        return "an operand needs a stride for each dimension of the shape";
    for (int d = 0; d < ref->strides.count; d++) {
        if (!is_small(ref->strides.items[d]))
            return "a stride is too large";
    }
    if (ref->kind == REF_BUFFER && ref->offset.turn.factor)
        return misplaced_turn;
    if (ref->kind == REF_BUFFER && at->kernel->buffers.items[ref->index].memory == TILE_REGISTERS)
        return check_register_ref(at, ref);
    return check_expr(at, &ref->offset);
}

static bool types_suit(const TileStatement *statement, const DType *types)
{
    switch (statement->op) {
    case TILE_LOAD:
    case TILE_LOAD_PART:
    case TILE_STORE: return types[0] == types[1];
    case TILE_LOAD_PADDED: return types[0] == types[1] && types[0] == types[2];
    case TILE_GATHER:
    case TILE_PICK: return types[0] == types[1] && (types[2] == DTYPE_I32 || types[2] == DTYPE_I64);
    case TILE_MAP: return scalar_result_type(statement->scalar_op, types + 1, types[0]) == types[0];
    case TILE_REDUCE:
    case TILE_COMBINE:
        return (scalar_op_info[statement->scalar_op].traits & SCALAR_REDUCES) &&
               scalar_result_type(statement->scalar_op,
                                  (DType[]){types[0], types[statement->op == TILE_REDUCE]},
                                  DTYPE_NONE) == types[0];
    case TILE_MULTIPLY:
    case TILE_DOT: {
        Factors factors = factors_of(statement->extras, types + 1);
        return !factors_problem(&factors) && factors_sum_type(&factors) == types[0];
    }
    default: return true;
    }
}

static const char *check_operands(const Place *at)
{
    const TileStatement *statement = at->statement;
    DType types[TILE_MAX_REFS] = {DTYPE_NONE};
    for (int i = 0; i < tile_ref_count(statement); i++) {
        const TileRef *ref = &statement->refs[i];
        const char *kinds = tile_op_info[statement->op].operands;
        const char *problem = check_ref(at, ref, kinds[statement->extras ? 0 : i]);
        if (problem)
            return problem;
        types[i] = tile_ref_dtype(at->program, at->kernel, ref);
    }
    if (statement->op == TILE_STORE) {
        TileTensorKind kind = at->program->tensors.items[statement->refs[0].index].kind;
        if (kind == TILE_INPUT || kind == TILE_CONSTANT)
            return "inputs and constants cannot be written";
    }
    return types_suit(statement, types) ? NULL : "the operands' types do not suit the statement";
}

static bool is_number_from(const TileExpr *expr, int64_t least)
{
    return expr->count == 0 && expr->constant >= least;
}

static bool has_core_end(const TileStatement *loop)
{
    const TileExpr *end = loop->lists[0].items;
    return loop->most ? !end->count && tile_length_of(end->turn) >= 0
                      : tile_is_number(end) && end->constant > 0;
}

static const char *check_control(const Place *at)
{
    const TileStatement *statement = at->statement;
    switch (statement->op) {
    case TILE_FOR:
        if (at->depth == (at->kernel->place.width ? TILE_MAX_LOOPS : MAX_RANK))
            return "the loops nest too deeply";
        if (statement->loop_kind == LOOP_CORES &&
            (!at->kernel->place.width || !has_core_end(statement)))
            return "a loop over cores needs a kernel with a place, and a positive number for its "
                   "end, or else a length and a most";
        if (statement->most && statement->loop_kind != LOOP_CORES)
            return "only a loop over cores has a most";
        if ((statement->loop_kind == LOOP_BLOCKS || statement->loop_kind == LOOP_PIPELINED) &&
            at->kernel->spread.kind == SPREAD_NONE)
            return "a loop of this kind needs a kernel with a spread";
        return is_number_from(statement->lists[1].items, 1) ? NULL : "a step is a positive number";
    case TILE_END: return at->depth ? NULL : "no loop is open";
    case TILE_PICK:
        if (!rank_of(statement) || statement->refs[0].strides.items[rank_of(statement) - 1] ||
            statement->refs[2].strides.items[rank_of(statement) - 1])
            return "it needs a last dimension, in which only the table moves";
        return at->kernel->place.width ? NULL : "it needs a kernel with a place";
    case TILE_LOAD_PART: return at->kernel->place.width ? NULL : "it needs a kernel with a place";
    case TILE_EXCHANGE:
        return at->kernel->place.width && at->depth == tile_core_loops(at->kernel)
                   ? NULL
                   : "it stands in a kernel with a place, outside the loops over tiles";
    case TILE_COMBINE:
        return is_number_from(statement->lists[1].items, 0) &&
                       statement->lists[1].items->constant <
                           min_i64(tile_core_loops(at->kernel), at->depth)
                   ? NULL
                   : "loop is not the number of an open loop over cores";
    case TILE_SIGNAL:
    case TILE_WAIT:
        if (!at->kernel->is_overlapped || statement->unit == UNIT_NONE)
            return "it needs an overlapped kernel and a unit";
        return is_number_from(statement->lists[0].items, 0) ? NULL : "a semaphore is a number";
    default: return NULL;
    }
}

bool tile_verify_statement(const TileProgram *program, const TileKernel *kernel,
                           const TileStatement *statement, int depth, Error *error)
{
    Place at = {program, kernel, statement, depth};
    const char *problem = check_lists(&at);
    problem = problem ? problem : check_operands(&at);
    problem = problem ? problem : check_control(&at);
    return !problem ||
           error_set(error, ERROR_INPUT, "%s: %s", tile_op_info[statement->op].name, problem);
}

static bool is_address(int64_t address)
{
    return address >= TILE_UNPLANNED && is_small(address);
}

static bool check_core_loops(const TileKernel *kernel, Error *error)
{
    const TileStatement *statements = kernel->statements.items;
    int count = tile_core_loops(kernel);
    bool is_sound = count <= TILE_MAX_CORE_LOOPS;
    int64_t cores = 1;
    for (int i = 0; i < kernel->statements.count && is_sound; i++) {
        if (statements[i].op != TILE_FOR || statements[i].loop_kind != LOOP_CORES)
            continue;
        is_sound = i < count && tile_loop_end(kernel, i) == kernel->statements.count - 1 - i &&
                   tile_loop_turns(&statements[i]) <= (1 << 30) / cores;
        cores *= is_sound ? tile_loop_turns(&statements[i]) : 1;
    }
    return is_sound || error_set(error, ERROR_INPUT,
                                 "loops over cores must hold all other statements; there may be "
                                 "%d, with 2^30 turns in all",
                                 TILE_MAX_CORE_LOOPS);
}

static bool verify_kernel(const TileProgram *program, const TileKernel *kernel, Error *error)
{
    const char *problem = spread_problem(&kernel->spread);
    if (problem)
        return error_set(error, ERROR_INPUT, "spread: %s", problem);
    for (int i = 0; i < kernel->buffers.count; i++) {
        const TileBuffer *buffer = &kernel->buffers.items[i];
        if (buffer->copies < 1 || buffer->copies > tile_most_copies(kernel) ||
            !shape_is_valid(&buffer->shape) || !is_address(buffer->address))
            return error_set(error, ERROR_INPUT, "$%d has impossible sizes", i);
    }
    int depth = 0;
    for (int i = 0; i < kernel->statements.count; i++) {
        const TileStatement *statement = &kernel->statements.items[i];
        if (!tile_verify_statement(program, kernel, statement, depth, error))
            return error_prefix(error, "statement %d", i);
        depth += (statement->op == TILE_FOR) - (statement->op == TILE_END);
    }
    return depth ? error_set(error, ERROR_INPUT, "a loop is not closed")
                 : check_core_loops(kernel, error);
}

static bool has_recipe(const IrGraph *graph, const TileTensor *tensor)
{
    if (tensor->value < 0 || tensor->value >= graph->nodes.count)
        return false;
    const IrNode *node = ir_graph_node(graph, tensor->value);
    return node->is_constant && node->type.dtype == tensor->dtype &&
           shape_equal(&node->type.shape, &tensor->shape);
}

static const char *check_link(const IrModule *module, TileMark mark)
{
    const TileProgram *program = module->tiles;
    if (max_i64(mark.source, mark.result) >= program->tensors.count)
        return "there is no such tensor";
    const TileTensor *source = &program->tensors.items[mark.source];
    const TileTensor *result = &program->tensors.items[mark.result];
    if (source->kind > TILE_TEMPORARY || source->kind == TILE_CONSTANT ||
        source->dtype != result->dtype ||
        (result->kind != TILE_TEMPORARY && result->kind != TILE_OUTPUT))
        return "messages go from an input, an output or a temporary to either of the last two, in "
               "one type";
    if (mark.kind == MARK_AWAIT)
        return module->graph->system.chips > 1 ? NULL : "an await needs several chips";
    const Lengths *lengths = &module->graph->lengths;
    if (mark.rows &&
        (mark.rows > lengths->count || lengths->items[mark.rows - 1].kind == LENGTH_FOUND ||
         lengths->items[mark.rows - 1].most > ir_exchange_rows(mark.lists)))
        return "the length is unknown, or may exceed the rows";
    return ir_check_exchange(module->graph, mark.lists, shape_elements(&source->shape),
                             shape_elements(&result->shape));
}

/* `open` has the last mark of each region that is open. */
static const char *check_mark(const IrModule *module, const TileKernel *kernel, TileMarkKind *open,
                              int *depth)
{
    const TileProgram *program = module->tiles;
    TileMark mark = kernel->mark;
    if (tile_mark_is_link(mark) && kernel->depth == *depth)
        return check_link(module, mark);
    if (mark.kind == MARK_ELSE || mark.kind == MARK_END) {
        if (!*depth || (open[--*depth] == MARK_IF) != (mark.kind == MARK_ELSE))
            return "an if needs an else and an end, and a repeat an end";
    }
    if (kernel->depth != *depth || (mark.kind && *depth == IR_MAX_DEPTH))
        return "the regions nest wrongly, or too deeply";
    if (mark.kind && mark.kind != MARK_END)
        open[(*depth)++] = mark.kind;
    if (!tile_mark_has_flag(mark))
        return mark.kind == MARK_IF && (mark.limit < 0 || module->graph->system.chips < 2)
                   ? "an if needs a flag"
                   : NULL;
    const TileTensor *flag = mark.flag >= 0 && mark.flag < program->tensors.count
                                 ? &program->tensors.items[mark.flag]
                                 : NULL;
    return flag && flag->kind == TILE_TEMPORARY && flag->dtype == DTYPE_BOOL && !flag->shape.rank
               ? NULL
               : "a flag is a temporary bool scalar";
}

static bool verify_marks(const IrModule *module, Error *error)
{
    const TileProgram *program = module->tiles;
    TileMarkKind open[IR_MAX_DEPTH];
    int depth = 0;
    for (int i = 0; i < program->kernels.count; i++) {
        const char *problem = check_mark(module, &program->kernels.items[i], open, &depth);
        if (problem)
            return error_set(error, ERROR_INPUT, "kernel %d: %s", i, problem);
    }
    return !depth || error_set(error, ERROR_INPUT, "a region has no end");
}

bool tile_verify(const IrModule *module, Error *error)
{
    const TileProgram *program = module->tiles;
    for (int i = 0; i < program->tensors.count; i++) {
        const TileTensor *tensor = &program->tensors.items[i];
        if (!shape_is_valid(&tensor->shape) || !is_address(tensor->address))
            return error_set(error, ERROR_INPUT, "@%d has impossible sizes", i);
        if (tensor->kind == TILE_RESIDENT && tensor->address == TILE_UNPLANNED)
            return error_set(error, ERROR_INPUT, "@%d is resident, so it needs an address", i);
        int64_t elements = shape_elements(&tensor->shape);
        if (tensor->portion &&
            (tensor->portion > elements || ceil_div(elements, tensor->portion) > program->cores))
            return error_set(error, ERROR_INPUT,
                             "@%d needs a portion that cuts it among the tiles' cores", i);
        if (tensor->kind == TILE_CONSTANT && !has_recipe(module->graph, tensor))
            return error_set(error, ERROR_INPUT, "@%d needs a constant of its own type", i);
    }
    for (int i = 0; i < program->kernels.count; i++) {
        if (!verify_kernel(program, &program->kernels.items[i], error))
            return error_prefix(error, "kernel %d", i);
    }
    return verify_marks(module, error);
}
