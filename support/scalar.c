/* The table of elementwise operations and their type rules. scalar_apply.c computes them. */
#include "support/scalar.h"

#include <float.h>

#include "support/minifloat.h"

#define AS_INFO(id, number, ...) [SCALAR_##id] = {__VA_ARGS__},
const ScalarOpInfo scalar_op_info[SCALAR_OP_COUNT] = {SCALAR_OPS(AS_INFO)};

static unsigned trait_for(DType dtype)
{
    if (!dtype_is_valid(dtype))
        return 0;
    if (dtype_is_storage(dtype))
        return SCALAR_ON_STORAGE;
    if (dtype_is_float(dtype))
        return SCALAR_ON_FLOAT;
    if (dtype == DTYPE_I32)
        return SCALAR_ON_INTEGER | SCALAR_ON_I32;
    return dtype_is_integer(dtype) ? SCALAR_ON_INTEGER : SCALAR_ON_BOOL;
}

DType scalar_result_type(ScalarOp op, const DType *operands, DType cast_to)
{
    if ((unsigned)op >= SCALAR_OP_COUNT || (op == SCALAR_SELECT && operands[0] != DTYPE_BOOL))
        return DTYPE_NONE;
    const ScalarOpInfo *info = &scalar_op_info[op];
    DType dtype = operands[info->operand_count - 1];
    if (!(info->traits & trait_for(dtype)))
        return DTYPE_NONE;
    for (int i = op == SCALAR_SELECT; i < info->operand_count; i++)
        if (operands[i] != dtype)
            return DTYPE_NONE;
    if (info->traits & SCALAR_CONVERTS) {
        bool suits = (info->traits & trait_for(cast_to)) &&
                     (op != SCALAR_BITCAST || dtype_bits(cast_to) == dtype_bits(dtype));
        return suits ? cast_to : DTYPE_NONE;
    }
    return info->traits & SCALAR_PREDICATE ? DTYPE_BOOL : dtype;
}

Scalar scalar_identity(ScalarOp op, DType dtype)
{
    switch (op) {
    case SCALAR_MUL: return scalar_from_int(dtype, 1);
    case SCALAR_MAX: return scalar_lowest(dtype);
    case SCALAR_MIN: return scalar_highest(dtype);
    default: return (Scalar){dtype, 0};
    }
}

double scalar_largest_finite(DType dtype)
{
    switch (dtype) {
    case DTYPE_F64: return DBL_MAX;
    case DTYPE_F32: return FLT_MAX;
    case DTYPE_TF32: return 0x1.ffcp127;
    case DTYPE_BF16: return 0x1.fep127;
    case DTYPE_F16: return 0x1.ffcp15;
    default: return minifloat_largest(dtype);
    }
}
