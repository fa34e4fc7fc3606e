#include "passes/packing.h"

Shape packing_runs(Shape shape, int axis, int64_t run)
{
    Shape runs = SHAPE(1, shape.dims[axis] / run, run, 1);
    for (int d = 0; d < shape.rank; d++)
        runs.dims[d < axis ? 0 : 3] *= d == axis ? 1 : shape.dims[d];
    return runs;
}

/* How far up its byte each element lies, along the third of four dimensions. */
static IrValue shifts_of(IrBuilder *b, DType packed)
{
    uint8_t shifts[8];
    for (int i = 0; i < dtype_packing(packed); i++)
        shifts[i] = (uint8_t)(i * dtype_bits(dtype_element(packed)));
    return ir_constant(b, DTYPE_U8, SHAPE(1, 1, dtype_packing(packed), 1), shifts);
}

static DType field_type(DType packed)
{
    return dtype_packing(packed) == 2 ? DTYPE_U4 : DTYPE_U2;
}

IrValue packing_pack(IrBuilder *b, IrValue x, int axis)
{
    DType packed = dtype_packed(ir_dtype(b, x));
    if (packed == ir_dtype(b, x))
        return x;
    Shape shape = ir_shape(b, x);
    x = ir_cast(b, ir_bitcast(b, x, field_type(packed)), DTYPE_U8);
    x = ir_reshape(b, x, packing_runs(shape, axis, dtype_packing(packed)));
    x = ir_reduce(b, IR_ADD, ir_binary(b, IR_SHL, x, shifts_of(b, packed)), 1u << 2);
    shape.dims[axis] /= dtype_packing(packed);
    return ir_reshape(b, ir_bitcast(b, x, packed), shape);
}

IrValue packing_unpack(IrBuilder *b, IrValue x, int axis)
{
    DType packed = ir_dtype(b, x), element = dtype_element(packed);
    if (packed == element)
        return x;
    Shape shape = ir_shape(b, x);
    x = ir_bitcast(b, ir_reshape(b, x, packing_runs(shape, axis, 1)), DTYPE_U8);
    x = ir_binary(b, IR_SHR, x, shifts_of(b, packed));
    x = ir_binary_number(b, IR_AND, x, (double)low_bits(dtype_bits(element)));
    shape.dims[axis] *= dtype_packing(packed);
    return ir_reshape(b, ir_bitcast(b, ir_cast(b, x, field_type(packed)), element), shape);
}
