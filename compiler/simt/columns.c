/* A multiply in a kernel that is spread over lanes. Where each thread has one column of the result,
 * its values are exactly a fragment's that is as wide as a warp. */
#include "compiler/simt/walk.h"

/* Only the first of the rows' dimensions may fall short of the room that a thread has for it. */
static bool lies_in_columns(const Lowering *l, const Walk *walk, uint32_t rows, int column)
{
    const Spread *spread = l->spread;
    bool suits = spread->threads[column] == spread_threads(spread, l->warp) &&
                 spread->threads[column] >= l->warp && spread_values_along(spread, column) == 1;
    for (uint32_t later = rows & (rows - 1); later; later &= later - 1) {
        IsaValue size = walk->extents[__builtin_ctz(later)].size;
        suits &=
            !size.is_register && size.number == spread_values_along(spread, __builtin_ctz(later));
    }
    return suits;
}

void simt_lower_in_columns(Lowering *l, const Walk *walk, const TileStatement *statement)
{
    const TileRef *refs = statement->refs;
    uint32_t result = walk_ref_dims(refs);
    int column = result ? l->spread->shape.rank - 1 : 0;
    MatrixDims dims = {result & ~(1u << column), 1u << column, walk->dims & ~result};
    if (!(result & dims.columns) || !lies_in_columns(l, walk, dims.rows, column)) {
        simt_refuse(l, "a multiply needs fragments, or a column of its result in each thread");
        return;
    }
    IsaOperand values = walk_values_of(l, refs).operand, row = simt_allocate(l, DTYPE_I32, 1);
    SIMT_EMIT(l, SIMT_MAP + SCALAR_COPY, row, simt_integer(DTYPE_I32, 0));
    IsaOperand fragment = simt_fragment(l, values, (int64_t[]){isa_value_count(&values), l->warp},
                                        (IsaOperand[]){row, l->places[column]});
    bool is_swapped = walk_ref_dims(&refs[1]) & dims.columns;
    simt_emit_mma(l, walk, statement, fragment, dims, is_swapped);
}
