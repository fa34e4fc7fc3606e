/* Panels: stores weights in the order in which their tiles are loaded.
 *
 * A tile that takes part of each row of a matrix pays for a ragged burst at either end of every
 * one. So the matrix is cut into panels as wide as the tile, which follow one another, each with
 * its rows end to end. That is one more step of the constant's recipe, and other strides in its
 * load. */
#include "ir/builder.h"
#include "passes/family.h"
#include "targets/cost.h"

/* The share of a load's bytes that is worth the compiler's time and memory to rearrange them. */
static double least_gain(const TileTensor *tensor)
{
    enum { LARGE_BYTES = 32 << 20 };
    return tile_tensor_bytes(tensor) < LARGE_BYTES ? 0.03 : 0.1;
}

typedef struct {
    const TileStatement *load;
    const TileStatement *loops[TILE_MAX_LOOPS]; /* around it */
    int term;                                   /* of its offset, which moves along the rows */
    int64_t row, width;                         /* in elements */
    Shape tile;                                 /* the largest */
    int64_t strides[MAX_RANK];                  /* in the panels */
} Panels;

/* False unless the load walks whole rows in even steps, with a loop of its own. */
static bool find_rows(Panels *p, const TileExpr *offset)
{
    if (offset->constant || offset->turn.factor || !offset->count)
        return false;
    for (int t = 0; t < offset->count; t++)
        p->term = offset->terms[t].factor < offset->terms[p->term].factor ? t : p->term;
    TileTerm along = offset->terms[p->term];
    const TileExpr *end = p->loops[along.loop]->lists[0].items;
    const TileExpr *step = p->loops[along.loop]->lists[1].items;
    bool found = along.factor > 0 && !along.is_count && tile_is_number(end) &&
                 tile_is_number(step) && step->constant < end->constant &&
                 end->constant <= MAX_ELEMENTS / along.factor;
    if (!found)
        return false;
    p->row = end->constant * along.factor;
    p->width = step->constant * along.factor;
    for (int t = 0; t < offset->count; t++)
        found &= t == p->term || offset->terms[t].factor % p->row == 0;
    return found;
}

/* A size is a number, or that of one loop's tile. -1 for any other. */
static int64_t largest_size(const Panels *p, const TileExpr *size)
{
    if (tile_is_number(size))
        return size->constant;
    const TileTerm *term = size->terms;
    bool is_count = size->count == 1 && term->is_count && term->factor == 1 && !size->constant;
    return is_count ? p->loops[term->loop]->lists[1].items->constant : -1;
}

/* False if a tile could reach out of its panel. */
static bool find_strides(Panels *p, IrInts strides)
{
    int64_t reach = 0;
    p->tile.rank = strides.count;
    for (int d = 0; d < strides.count; d++) {
        int64_t stride = strides.items[d], size = largest_size(p, &p->load->lists[0].items[d]);
        bool is_along = stride % p->row != 0;
        if (size < 1 || stride < 0 || (is_along && size - 1 > p->width / stride))
            return false;
        reach += is_along ? (size - 1) * stride : 0;
        p->tile.dims[d] = size;
        p->strides[d] = is_along ? stride : stride / p->row * p->width;
    }
    return reach < p->width;
}

static bool pays(Panels *p, const TileTensor *tensor, const Target *target)
{
    const TileRef *ref = tile_tensor_ref(p->load);
    p->term = 0;
    if (!find_rows(p, &ref->offset) || shape_elements(&tensor->shape) % p->row ||
        shape_elements(&tensor->shape) > MAX_ELEMENTS / 2 || !find_strides(p, ref->strides))
        return false;
    int64_t second = p->width * dtype_size(tensor->dtype);
    int64_t rows = shape_elements(&tensor->shape) / p->row;
    return (double)cost_dram_bytes(target, second * rows, tensor->dtype, &p->tile, p->strides) <
           (double)cost_dram_bytes(target, second, tensor->dtype, &p->tile, ref->strides.items) *
               (1 - least_gain(tensor));
}

static bool cut(const Panels *p, TileTensor *tensor, IrGraph *graph, Error *error)
{
    IrBuilder b = {graph, error, ir_graph_node(graph, tensor->value)->origins};
    int64_t rows = shape_elements(&tensor->shape) / p->row, count = ceil_div(p->row, p->width);
    IrValue x = ir_reshape(&b, tensor->value, SHAPE(rows, p->row));
    x = ir_pad(&b, x, (int64_t[]){0, 0}, (int64_t[]){0, count * p->width - p->row},
               (Scalar){tensor->dtype, 0});
    tensor->value = ir_move_axis(&b, ir_reshape(&b, x, SHAPE(rows, count, p->width)), 1, 0);
    tensor->shape = ir_shape(&b, tensor->value);

    TileRef *ref = (TileRef *)tile_tensor_ref(p->load);
    TileTerm *terms =
        arena_copy(&graph->arena, ref->offset.terms, (size_t)ref->offset.count, sizeof *terms);
    ref->strides.items =
        arena_copy(&graph->arena, p->strides, (size_t)p->tile.rank, sizeof(int64_t));
    if (!terms || !ref->strides.items)
        return error_no_memory(error);
    for (int t = 0; t < ref->offset.count; t++)
        terms[t].factor =
            t == p->term ? terms[t].factor * rows : terms[t].factor / p->row * p->width;
    ref->offset.terms = terms;
    return !error_failed(error);
}

static void count_readers(const TileProgram *program, int *readers)
{
    for (int k = 0; k < program->kernels.count; k++) {
        const TileStatements *statements = &program->kernels.items[k].statements;
        for (int s = 0; s < statements->count; s++) {
            for (int r = 0; r < tile_ref_count(&statements->items[s]); r++) {
                const TileRef *ref = &statements->items[s].refs[r];
                readers[ref->kind == REF_TENSOR ? ref->index : program->tensors.count]++;
            }
        }
    }
}

static bool cut_in_kernel(IrModule *module, const TileKernel *kernel, const int *readers,
                          const Target *target, Error *error)
{
    Panels p;
    for (int s = 0, depth = 0; s < kernel->statements.count; s++) {
        p.load = &kernel->statements.items[s];
        if (p.load->op == TILE_FOR)
            p.loops[depth++] = p.load;
        depth -= p.load->op == TILE_END;
        const TileRef *ref = p.load->op == TILE_LOAD ? tile_tensor_ref(p.load) : NULL;
        TileTensor *tensor = ref ? &module->tiles->tensors.items[ref->index] : NULL;
        if (tensor && tensor->kind == TILE_CONSTANT && tensor->address == TILE_UNPLANNED &&
            readers[ref->index] == 1 && pays(&p, tensor, target) &&
            !cut(&p, tensor, module->graph, error))
            return false;
    }
    return true;
}

bool pass_panels(IrModule *module, const PassContext *context, Error *error)
{
    /* Entries that share weights have tiles of their own, so neither's order suits the other. */
    if (pass_family(context->target)->places || context->shared)
        return true;
    const TileProgram *program = module->tiles;
    Arena arena = {0};
    int *readers = ARENA_NEW(&arena, int, program->tensors.count + 1);
    bool ok = readers || error_no_memory(error);
    if (readers)
        count_readers(program, readers);
    for (int k = 0; k < program->kernels.count && readers && ok; k++)
        ok = cut_in_kernel(module, &program->kernels.items[k], readers, context->target, error);
    arena_free(&arena);
    return ok;
}
