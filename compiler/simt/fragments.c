/* Statements in a kernel that is spread over fragments. Each is one instruction, which knows the
 * edges of the matrix, so nothing here depends on which lane has which element. */
#include "compiler/simt/walk.h"

/* Turns the warp's index along a side, which is in its place there, into a multiple of `size`. */
static void scale_index(Lowering *l, IsaOperand place, int side, int64_t size)
{
    if (l->spread->warps[side] > 1)
        simt_apply(l, SCALAR_MUL, place, l->places[side], size);
    else
        SIMT_EMIT(l, SIMT_MAP + SCALAR_COPY, place, simt_integer(DTYPE_I32, 0));
}

/* Warps are numbered along the rows of their grid. */
void simt_start_fragments(Lowering *l)
{
    const int64_t *warps = l->spread->warps, across = warps[SIDE_COLUMNS];
    IsaOperand row = l->places[SIDE_ROWS] = simt_allocate(l, DTYPE_I32, 1);
    IsaOperand column = l->places[SIDE_COLUMNS] = simt_allocate(l, DTYPE_I32, 1);
    if (warps[SIDE_ROWS] > 1 || across > 1)
        SIMT_EMIT(l, SIMT_WARP_ID, across > 1 ? column : row);
    if (warps[SIDE_ROWS] > 1 && (across & (across - 1))) {
        simt_apply(l, SCALAR_DIV, row, column, across);
        simt_apply(l, SCALAR_REM, column, column, across);
    } else if (warps[SIDE_ROWS] > 1 && across > 1) {
        simt_apply(l, SCALAR_SHR, row, column, __builtin_ctzll((uint64_t)across));
        simt_apply(l, SCALAR_AND, column, column, across - 1);
    }
    for (int side = 0; side < SIDE_COUNT && spread_has_operands(l->spread); side++) {
        l->places[SIDE_COUNT + side] = simt_allocate(l, DTYPE_I32, 1);
        scale_index(l, l->places[SIDE_COUNT + side], !side, l->spread->depths[side]);
    }
    for (int side = 0; side < SIDE_COUNT; side++)
        scale_index(l, l->places[side], side, l->spread->fragment[side]);
}

IsaOperand simt_fragment(Lowering *l, IsaOperand registers, const int64_t *sizes,
                         const IsaOperand *places)
{
    const IsaValue items[FRAGMENT_ITEMS] = {
        [FRAGMENT_ROWS] = {sizes[SIDE_ROWS]},
        [FRAGMENT_COLUMNS] = {sizes[SIDE_COLUMNS]},
        [FRAGMENT_ROW_AT] = {places[SIDE_ROWS].lanes.first},
        [FRAGMENT_COLUMN_AT] = {places[SIDE_COLUMNS].lanes.first}};
    IsaOperand fragment = emitter_items(&l->e, items, FRAGMENT_ITEMS);
    fragment.dtype = registers.dtype;
    fragment.lanes = registers.lanes;
    return fragment;
}

static IsaOperand fragment_of(Lowering *l, const TileRef *ref)
{
    MatrixSide operand = spread_operand(l->spread, walk_ref_dims(ref));
    IsaOperand places[] = {l->places[SIDE_ROWS], l->places[SIDE_COLUMNS]};
    int64_t sizes[SIDE_COUNT];
    spread_fragment(l->spread, operand, sizes);
    if (operand != SIDE_COUNT)
        places[!operand] = l->places[SIDE_COUNT + operand];
    return simt_fragment(l, walk_values_of(l, ref).operand, sizes, places);
}

static IsaOperand sizes_of(Lowering *l, const Walk *walk, uint32_t dims)
{
    IsaValue sizes[MAX_RANK];
    int count = 0;
    for (; dims; dims &= dims - 1)
        sizes[count++] = walk->extents[__builtin_ctz(dims)].size;
    return emitter_items(&l->e, sizes, count);
}

/* A tensor with only the strides of these two sides. */
static IsaOperand matrix_of(Lowering *l, const TileRef *ref, uint32_t down, uint32_t across)
{
    int64_t strides[MAX_RANK];
    TileRef matrix = *ref;
    matrix.strides = (IrInts){0, strides};
    for (int side = 0; side < SIDE_COUNT; side++) {
        for (uint32_t dims = side == SIDE_ROWS ? down : across; dims; dims &= dims - 1)
            strides[matrix.strides.count++] = ref->strides.items[__builtin_ctz(dims)];
    }
    return emitter_ref(&l->e, &matrix);
}

static void lower_move(Lowering *l, const Walk *walk, int opcode, const TileRef *registers,
                       const TileRef *memory)
{
    MatrixDims sides = spread_sides(l->spread);
    MatrixSide operand = spread_operand(l->spread, walk->dims);
    if (operand != SIDE_COUNT)
        *(operand == SIDE_ROWS ? &sides.columns : &sides.rows) = sides.depth;
    IsaOperand operands[4];
    operands[opcode == SIMT_FRAGMENT_STORE] = fragment_of(l, registers);
    operands[opcode == SIMT_FRAGMENT_LOAD] = matrix_of(l, memory, sides.rows, sides.columns);
    operands[2] = sizes_of(l, walk, sides.rows);
    operands[3] = sizes_of(l, walk, sides.columns);
    emitter_add(&l->e, opcode, operands, COUNT_OF(operands));
}

void simt_emit_mma(Lowering *l, const Walk *walk, const TileStatement *statement,
                   IsaOperand fragment, MatrixDims dims, bool is_swapped)
{
    enum { FIELDS = 7 };
    IsaOperand operands[ISA_MAX_OPERANDS] = {fragment};
    int inputs = factors_input_count(statement->extras);
    for (int i = 0; i < inputs; i++) {
        const TileRef *ref = &statement->refs[1 + (i ^ is_swapped)];
        bool is_of_b = factors_side(statement->extras, i);
        if ((is_swapped && statement->extras) || !simt_lies_in(l, ref, TILE_SCRATCHPAD) ||
            (walk_ref_dims(ref) & (is_of_b ? dims.rows : dims.columns))) {
            simt_refuse(l, "a multiply reads its rows and then its columns from shared memory");
            return;
        }
        operands[i < 2 ? 1 + i : FIELDS + i - 2] = matrix_of(
            l, ref, is_of_b ? dims.depth : dims.rows, is_of_b ? dims.columns : dims.depth);
    }
    operands[3] = sizes_of(l, walk, dims.rows);
    operands[4] = sizes_of(l, walk, dims.columns);
    operands[5] = sizes_of(l, walk, dims.depth);
    operands[6] = emitter_list(&l->e, statement, 1);
    emitter_add_statement(&l->e, SIMT_MMA, statement, operands, FIELDS + inputs - 2);
}

static void lower_map(Lowering *l, const TileStatement *statement)
{
    IsaOperand operands[TILE_MAX_REFS];
    for (int i = 0; i < tile_ref_count(statement); i++)
        operands[i] = walk_values_of(l, &statement->refs[i]).operand;
    simt_emit(l, SIMT_UNGUARDED, SIMT_MAP + (int)statement->scalar_op, operands,
              tile_ref_count(statement));
}

/* Whether what a statement has in registers lies in the fragments that it works on. */
static bool lines_up(const Lowering *l, const Walk *walk, const TileStatement *statement)
{
    MatrixDims sides = spread_sides(l->spread);
    uint32_t dims = statement->op == TILE_MULTIPLY ? walk->dims & ~sides.depth : walk->dims;
    for (int i = 0; i < tile_ref_count(statement); i++) {
        if (simt_lies_in(l, &statement->refs[i], TILE_REGISTERS) &&
            walk_ref_dims(&statement->refs[i]) != dims)
            return false;
    }
    return true;
}

void simt_lower_on_fragments(Lowering *l, const TileStatement *statement)
{
    Walk walk;
    const TileRef *refs = statement->refs;
    if (!walk_start(&walk, l, statement))
        return;
    TileOp effect = simt_effect_of(l, statement);
    if (!lines_up(l, &walk, statement))
        simt_refuse(l, "only a multiply has the dimensions that its fragments lack");
    else if (effect == TILE_MULTIPLY)
        simt_emit_mma(l, &walk, statement, fragment_of(l, refs), spread_sides(l->spread), false);
    else if (effect == TILE_LOAD)
        lower_move(l, &walk, SIMT_FRAGMENT_LOAD, &refs[0], &refs[1]);
    else if (effect == TILE_STORE)
        lower_move(l, &walk, SIMT_FRAGMENT_STORE, &refs[1], &refs[0]);
    else if (effect == TILE_MAP)
        lower_map(l, statement);
    else
        simt_refuse(l, "fragments take only load, store, map and multiply");
}
