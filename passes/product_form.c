#include "passes/product_form.h"

#include "targets/format.h"

static void add_step(ProductForm *form, int64_t step)
{
    int at = 0;
    while (at <= form->axis_count && form->steps[at] < step)
        at++;
    if (at <= form->axis_count && form->steps[at] == step)
        return;
    memmove(&form->steps[at + 1], &form->steps[at],
            (size_t)(++form->axis_count - at) * sizeof step);
    form->steps[at] = step;
}

/* 0 unless its blocks lie along K. */
static int64_t find_span(const ProductForm *form, const IrGraph *graph, const IrNode *matmul,
                         int index)
{
    int side = ir_input_side(matmul, index), axis = matmul->type.shape.rank - 1 - side;
    if (index < 2)
        return ir_operand_span(&form->factors, side);
    const int64_t *fields = ir_scale_fields(matmul, index);
    if (fields[IR_SCALE_AXIS] != axis)
        return 0;
    return min_i64(fields[IR_SCALE_BLOCK], ir_matmul_depth(graph->nodes.items, matmul));
}

/* Whole bytes, and whole blocks where those make a format. */
static int64_t find_grain(const ProductForm *form)
{
    int64_t block = format_block(&form->factors);
    for (int side = 0; side < 2 && block; side++)
        block = form->spans[factors_input(form->extras, side, FACTOR_SCALE)] % block ? 0 : block;
    if (block)
        return block;
    return factors_are_sparse(&form->factors) ? SPARSE_RUN
                                              : max_i64(form->spans[0], form->spans[1]);
}

bool product_find_form(ProductForm *form, const IrGraph *graph, const IrNode *matmul)
{
    *form = (ProductForm){ir_factors(graph->nodes.items, matmul), .steps = {1}};
    for (int i = 2; i < matmul->input_count; i++)
        form->extras |= factors_extra(ir_input_side(matmul, i), ir_input_part(matmul, i));
    if (factors_input_count(form->extras) != matmul->input_count || factors_problem(&form->factors))
        return false;
    for (int i = 0; i < matmul->input_count; i++) {
        int input = factors_input(form->extras, ir_input_side(matmul, i), ir_input_part(matmul, i));
        if (input < 0 || !(form->spans[input] = find_span(form, graph, matmul, i)))
            return false;
        form->inputs[input] = i;
        add_step(form, form->spans[input]);
    }
    add_step(form, form->factors.block = find_grain(form));
    add_step(form, max_i64(ir_matmul_depth(graph->nodes.items, matmul), 1));
    for (int i = 0; i < form->axis_count; i++) {
        if (form->steps[i + 1] % form->steps[i])
            return false;
    }
    return true;
}

int64_t product_patch_run(const IrBuilder *b, IrValue x)
{
    const IrNode *node = ir_node(b, x), *merged = NULL;
    for (; node->op == IR_RESHAPE || node->op == IR_TRANSPOSE; node = ir_node(b, node->inputs[0]))
        merged = merged || node->op == IR_RESHAPE ? merged : node;
    if (node->op != IR_WINDOW || node->is_constant)
        return 0;
    const Shape *shape = &(merged ? merged : node)->type.shape;
    int last = shape->rank - 1;
    while (last > 0 && shape->dims[last] == 1)
        last--;
    return shape->dims[last];
}
