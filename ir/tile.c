/* The tile IR's tables, queries and builder. */
#include "ir/tile.h"

const char *const tile_tensor_kind_names[] = {"input",    "output", "constant", "temporary",
                                              "resident", "shared", NULL};
const char *const tile_memory_names[] = {"scratchpad", "accumulator", "registers", NULL};
const char *const tile_unit_names[] = {"none", "load", "store", "matrix", "vector", NULL};
const char *const tile_loop_kind_names[] = {
    "sequential", "parallel", "reduction", "blocks", "pipelined", "cores", "dealt", "pieces", NULL};
const char *const tile_mark_names[] = {"kernel", "if",       "else",  "repeat",
                                       "end",    "exchange", "await", NULL};

#define AS_INFO(id, text, operands, unit, lists, meaning) \
    [TILE_##id] = {text, operands, unit, {UNPACK lists}, meaning},
const TileOpInfo tile_op_info[TILE_OP_COUNT] = {TILE_OPS(AS_INFO)};

const TileNesting *tile_find_nesting(const TileProgram *program, Arena *arena)
{
    TileNesting *nesting = ARENA_NEW(arena, TileNesting, program->kernels.count);
    for (int k = 0, open = -1; nesting && k < program->kernels.count; k++) {
        TileMark mark = program->kernels.items[k].mark;
        if (mark.kind == MARK_END) {
            nesting[open].end = k;
            open = nesting[open].opening;
        }
        nesting[k].opening = open;
        open = tile_mark_opens(mark) ? k : open;
    }
    return nesting;
}

int tile_extend_life(const TileNesting *nesting, int from, int to)
{
    for (int open = nesting[to].opening; open >= 0 && (from <= open || from > nesting[open].end);
         open = nesting[open].opening)
        to = from <= open ? nesting[open].end : open;
    return to;
}

int tile_ref_count(const TileStatement *statement)
{
    if (statement->op == TILE_MAP)
        return 1 + scalar_op_info[statement->scalar_op].operand_count;
    if (tile_is_product(statement->op))
        return 1 + factors_input_count(statement->extras);
    return (int)strlen(tile_op_info[statement->op].operands);
}

DType tile_ref_dtype(const TileProgram *program, const TileKernel *kernel, const TileRef *ref)
{
    if (ref->kind == REF_IMMEDIATE)
        return ref->immediate.dtype;
    return ref->kind == REF_TENSOR ? program->tensors.items[ref->index].dtype
                                   : kernel->buffers.items[ref->index].dtype;
}

Factors tile_factors(const TileProgram *program, const TileKernel *kernel,
                     const TileStatement *product)
{
    DType types[FACTORS_MAX_INPUTS];
    for (int i = 0; i < factors_input_count(product->extras); i++)
        types[i] = tile_ref_dtype(program, kernel, &product->refs[1 + i]);
    return factors_of(product->extras, types);
}

const TileRef *tile_tensor_ref(const TileStatement *statement)
{
    const char *operands = tile_op_info[statement->op].operands, *tensor = strchr(operands, 't');
    return tensor ? &statement->refs[tensor - operands] : NULL;
}

bool tile_mentions_tensors(const TileStatement *statement)
{
    for (int i = 0; i < tile_ref_count(statement); i++) {
        if (statement->refs[i].kind == REF_TENSOR)
            return true;
    }
    return false;
}

bool tile_mentions(const TileStatement *statement, int buffer)
{
    for (int i = 0; i < tile_ref_count(statement); i++) {
        if (statement->refs[i].kind == REF_BUFFER && statement->refs[i].index == buffer)
            return true;
    }
    return false;
}

bool tile_loads_into(const TileKernel *kernel, const TileStatement *statement, TileMemory memory)
{
    return (statement->op == TILE_LOAD || statement->op == TILE_LOAD_PADDED) &&
           statement->refs[0].kind == REF_BUFFER &&
           kernel->buffers.items[statement->refs[0].index].memory == memory;
}

int tile_loop_end(const TileKernel *kernel, int index)
{
    for (int depth = 0;; index++) {
        TileOp op = kernel->statements.items[index].op;
        depth += (op == TILE_FOR) - (op == TILE_END);
        if (depth == 0)
            return index;
    }
}

int tile_core_loops(const TileKernel *kernel)
{
    const TileStatement *statements = kernel->statements.items;
    int count = 0;
    while (count < kernel->statements.count && statements[count].op == TILE_FOR &&
           statements[count].loop_kind == LOOP_CORES)
        count++;
    return count;
}

int64_t tile_loop_turns(const TileStatement *loop)
{
    return ceil_div(loop->most ? loop->most : loop->lists[0].items->constant,
                    loop->lists[1].items->constant);
}

int64_t tile_count_runs(const TileKernel *kernel, int index, int64_t cores, int64_t enough)
{
    int64_t runs = 1;
    for (int i = 0; i < index && runs < enough; i++) {
        const TileStatement *loop = &kernel->statements.items[i];
        if (loop->op != TILE_FOR || tile_loop_end(kernel, i) < index)
            continue;
        int64_t takers = loop->loop_kind == LOOP_DEALT ? cores : 1;
        int64_t turns = tile_is_number(loop->lists[0].items)
                            ? max_i64(ceil_div(tile_loop_turns(loop), takers), 1)
                            : enough;
        runs *= min_i64(turns, enough);
    }
    return min_i64(runs, enough);
}

int tile_innermost_loop(const TileKernel *kernel, int index)
{
    const TileStatement *statements = kernel->statements.items;
    while (statements[index + 1].op == TILE_FOR &&
           statements[index + 1].loop_kind == statements[index].loop_kind &&
           tile_loop_end(kernel, index + 1) + 1 == tile_loop_end(kernel, index))
        index++;
    return index;
}

int tile_loop_copies(const TileKernel *kernel, int loop)
{
    int copies = 0;
    for (int s = loop + 1, end = tile_loop_end(kernel, loop); s < end; s++) {
        const TileStatement *statement = &kernel->statements.items[s];
        if (statement->op == TILE_FOR)
            return 0;
        if (!tile_loads_into(kernel, statement, TILE_SCRATCHPAD))
            continue;
        int own = kernel->buffers.items[statement->refs[0].index].copies;
        if (copies && own != copies)
            return 0;
        copies = own;
    }
    return copies;
}

/* The only loop among some statements, if the others do no work but loading; or -1. */
static int find_lone_loop(const TileKernel *kernel, int begin, int end)
{
    int loop = -1;
    for (int i = begin; i < end; i++) {
        TileOp op = kernel->statements.items[i].op;
        if ((op == TILE_FOR && loop >= 0) ||
            (tile_op_info[op].unit != UNIT_NONE && tile_op_info[op].unit != UNIT_LOAD))
            return -1;
        if (op == TILE_FOR) {
            loop = i;
            i = tile_loop_end(kernel, i);
        }
    }
    return loop;
}

int tile_task_loop(const TileKernel *kernel, int64_t *count)
{
    enum { PLENTY = 32 };
    int chosen = -1;
    *count = 1;
    for (int end = kernel->statements.count; *count < PLENTY; end = tile_loop_end(kernel, chosen)) {
        int index = find_lone_loop(kernel, chosen + 1, end);
        const TileStatement *loop = index < 0 ? NULL : &kernel->statements.items[index];
        if (!loop || (loop->loop_kind != LOOP_PARALLEL && loop->loop_kind != LOOP_DEALT) ||
            !tile_is_number(loop->lists[0].items) || loop->lists[0].items->constant < 1)
            break;
        *count = min_i64(*count * tile_loop_turns(loop), MAX_ELEMENTS);
        chosen = index;
    }
    return chosen;
}

int tile_dealt_loop(const TileKernel *kernel)
{
    for (int s = 0; s < kernel->statements.count; s++) {
        if (kernel->statements.items[s].op == TILE_FOR &&
            kernel->statements.items[s].loop_kind == LOOP_DEALT)
            return s;
    }
    return -1;
}

int64_t tile_tensor_bytes(const TileTensor *tensor)
{
    return shape_elements(&tensor->shape) * dtype_size(tensor->dtype);
}

int64_t tile_tensor_end(const TileTensor *tensor)
{
    return tensor->address + (tensor->portion ? tensor->portion * dtype_size(tensor->dtype)
                                              : tile_tensor_bytes(tensor));
}

/* Small buffers pack tightly, so that any kernel fits the smallest scratchpad. */
int64_t tile_padded_bytes(int64_t bytes)
{
    return bytes < 256 ? (bytes + 7) & ~(int64_t)7 : (bytes + 63) & ~(int64_t)63;
}

int64_t tile_buffer_copy_bytes(const TileBuffer *buffer)
{
    return tile_padded_bytes(shape_elements(&buffer->shape) * dtype_size(buffer->dtype));
}

int64_t tile_buffer_end(const TileBuffer *buffer)
{
    return buffer->address + buffer->copies * tile_buffer_copy_bytes(buffer);
}

int64_t tile_kernel_bytes(const TileKernel *kernel, TileMemory memory)
{
    int64_t bytes = 0;
    for (int i = 0; i < kernel->buffers.count; i++) {
        const TileBuffer *buffer = &kernel->buffers.items[i];
        if (buffer->memory == memory)
            bytes += buffer->copies * tile_buffer_copy_bytes(buffer);
    }
    return bytes;
}

TileExpr tile_add_term(TileBuilder *b, TileExpr expr, TileTerm term)
{
    if (term.factor == 0)
        return expr;
    TileTerm *terms = ARENA_NEW(b->arena, TileTerm, expr.count + 1);
    if (!terms) {
        error_no_memory(b->error);
        return expr;
    }
    for (int i = 0; i < expr.count; i++)
        terms[i] = expr.terms[i];
    terms[expr.count] = term;
    return (TileExpr){expr.constant, expr.count + 1, terms, expr.turn};
}

static const void *keep(TileBuilder *b, const void *items, int count, size_t size, bool may_share)
{
    if (!count)
        return NULL;
    const void *copy = may_share ? arena_share(b->arena, items, (size_t)count, size)
                                 : arena_copy(b->arena, items, (size_t)count, size);
    if (!copy)
        error_no_memory(b->error);
    return copy;
}

/* Field by field, which leaves the padding of `to` as it is. */
static void copy_expr(TileExpr *to, const TileExpr *from)
{
    to->constant = from->constant;
    to->count = from->count;
    to->terms = from->terms;
    to->turn.region = from->turn.region;
    to->turn.factor = from->turn.factor;
}

/* An expression that varies is known to the backends by its address, so it is never shared. */
static const TileExpr *keep_list(TileBuilder *b, TileList list)
{
    TileExpr items[MAX_RANK];
    for (int i = 0; i < list.count; i++) {
        if (i == MAX_RANK || !tile_is_number(&list.items[i]))
            return keep(b, list.items, list.count, sizeof *items, false);
        memset(&items[i], 0, sizeof *items);
        copy_expr(&items[i], &list.items[i]);
    }
    return keep(b, items, list.count, sizeof *items, true);
}

static const TileRef *keep_refs(TileBuilder *b, const TileStatement *statement)
{
    TileRef refs[TILE_MAX_REFS];
    int count = tile_ref_count(statement);
    memset(refs, 0, (size_t)count * sizeof *refs);
    for (int i = 0; i < count; i++) {
        const TileRef *ref = &statement->refs[i];
        refs[i].kind = ref->kind;
        refs[i].index = ref->index;
        refs[i].immediate.dtype = ref->immediate.dtype;
        refs[i].immediate.bits = ref->immediate.bits;
        copy_expr(&refs[i].offset, &ref->offset);
        refs[i].strides.count = ref->strides.count;
        refs[i].strides.items =
            keep(b, ref->strides.items, ref->strides.count, sizeof(int64_t), true);
    }
    return keep(b, refs, count, sizeof *refs, !tile_mentions_tensors(statement));
}

void tile_emit(TileBuilder *b, const TileStatement *statement)
{
    TileStatement copy = *statement;
    copy.refs = keep_refs(b, statement);
    for (int i = 0; i < TILE_MAX_LISTS; i++)
        copy.lists[i].items = keep_list(b, copy.lists[i]);
    if (!error_failed(b->error) && !ARRAY_PUSH(b->arena, b->statements, copy))
        error_no_memory(b->error);
}

void tile_emit_sync(TileBuilder *b, TileOp op, TileUnit unit, int semaphore, int64_t count)
{
    tile_emit(b, &(TileStatement){
                     op, .unit = unit,
                     .lists = {TILE_ONE(tile_number(semaphore)), TILE_ONE(tile_number(count))}});
}
