/* A short transform is a product with a table of roots of unity. A long one is factored (Cooley and
 * Tukey), or if its length is prime, turned into a convolution (Bluestein). So the tables grow with
 * the length and not with its square. They are recipes in f64, from angles that are reduced in
 * integers. */
#include "compiler/onnx/fourier.h"

#include <math.h>

#include "compiler/onnx/compose.h"

enum { LONGEST_TABLE = 256 };

typedef IrValue Product(IrBuilder *b, IrValue x, IrValue y);

static IrValue times(IrBuilder *b, IrValue x, IrValue y)
{
    return ir_binary(b, IR_MUL, x, y);
}

/* `y` has both parts. */
static OnnxComplex multiply(IrBuilder *b, Product *product, OnnxComplex x, OnnxComplex y)
{
    OnnxComplex z = {product(b, x.real, y.real)};
    z.imaginary = product(b, x.real, y.imaginary);
    if (x.imaginary != IR_NONE) {
        z.real = ir_binary(b, IR_SUB, z.real, product(b, x.imaginary, y.imaginary));
        z.imaginary = ir_binary(b, IR_ADD, z.imaginary, product(b, x.imaginary, y.real));
    }
    return z;
}

/* exp(2 pi i sign exponents / order) */
static OnnxComplex roots(IrBuilder *b, IrValue exponents, int64_t order, int sign, DType dtype)
{
    IrValue reduced = ir_cast(b, ir_binary_number(b, IR_REM, exponents, (double)order), DTYPE_F64);
    IrValue angle = onnx_scale(b, reduced, 2 * M_PI * sign / (double)order);
    OnnxComplex z = {ir_cast(b, ir_unary(b, IR_COS, angle), dtype)};
    z.imaginary = ir_cast(b, ir_unary(b, IR_SIN, angle), dtype);
    return z;
}

/* Each row's number times each column's. */
static IrValue number_products(IrBuilder *b, int64_t rows, int64_t columns)
{
    IrValue row = ir_coordinate(b, rows, 0, 2);
    return times(b, row, ir_coordinate(b, columns, 1, 2));
}

static OnnxComplex reshape(IrBuilder *b, OnnxComplex x, Shape shape)
{
    x.real = ir_reshape(b, x.real, shape);
    x.imaginary = x.imaginary == IR_NONE ? IR_NONE : ir_reshape(b, x.imaginary, shape);
    return x;
}

static OnnxComplex fit(IrBuilder *b, OnnxComplex x, int64_t length)
{
    x.real = onnx_fit_axis(b, x.real, 1, length, 0);
    x.imaginary = onnx_fit_axis(b, x.imaginary, 1, length, 0);
    return x;
}

/* From [count, rows, columns], in any shape, to [count * columns, rows]. */
static OnnxComplex transpose(IrBuilder *b, OnnxComplex x, int64_t count, int64_t rows,
                             int64_t columns)
{
    x = reshape(b, x, SHAPE(count, rows, columns));
    x.real = ir_move_axis(b, x.real, 2, 1);
    x.imaginary = x.imaginary == IR_NONE ? IR_NONE : ir_move_axis(b, x.imaginary, 2, 1);
    return reshape(b, x, SHAPE(count * columns, rows));
}

static OnnxComplex transform_rows(IrBuilder *b, OnnxComplex x, int sign);

/* With each signal as a matrix: transform the columns, twiddle, and transform the rows. */
static OnnxComplex transform_factors(IrBuilder *b, OnnxComplex x, int64_t rows, int sign)
{
    Shape shape = ir_shape(b, x.real);
    int64_t count = shape.dims[0], columns = shape.dims[1] / rows;
    OnnxComplex twiddles =
        roots(b, number_products(b, columns, rows), shape.dims[1], sign, ir_dtype(b, x.real));
    x = transform_rows(b, transpose(b, x, count, rows, columns), sign);
    x = multiply(b, times, reshape(b, x, SHAPE(count, columns, rows)), twiddles);
    x = transform_rows(b, transpose(b, x, count, columns, rows), sign);
    return reshape(b, transpose(b, x, count, rows, columns), shape);
}

/* 2jk = j^2 + k^2 - (k - j)^2, so between two products by a chirp, the transform is a convolution
 * with the opposite chirp. That is made cyclic at a power of two. */
static OnnxComplex transform_by_chirps(IrBuilder *b, OnnxComplex x, int sign)
{
    DType dtype = ir_dtype(b, x.real);
    int64_t length = ir_dim(b, x.real, 1), padded = 1;
    while (padded < 2 * length)
        padded *= 2;
    OnnxComplex chirp = roots(b, onnx_square(b, ir_iota(b, length)), 2 * length, sign, dtype);
    IrValue forward = ir_coordinate(b, padded, 1, 2);
    IrValue backward = ir_binary(b, IR_SUB, ir_number(b, DTYPE_I64, (double)padded), forward);
    IrValue squares = onnx_square(b, ir_binary(b, IR_MIN, forward, backward));
    OnnxComplex filter = transform_rows(b, roots(b, squares, 2 * length, -sign, dtype), -1);
    filter.real = onnx_divide(b, filter.real, (double)padded);
    filter.imaginary = onnx_divide(b, filter.imaginary, (double)padded);
    x = transform_rows(b, fit(b, multiply(b, times, x, chirp), padded), -1);
    x = transform_rows(b, multiply(b, times, x, filter), 1);
    return multiply(b, times, fit(b, x, length), chirp);
}

/* `x` is a matrix. */
static OnnxComplex transform_rows(IrBuilder *b, OnnxComplex x, int sign)
{
    int64_t length = ir_dim(b, x.real, 1);
    if (length <= LONGEST_TABLE) {
        IrValue exponents = number_products(b, length, length);
        return multiply(b, ir_matmul, x, roots(b, exponents, length, sign, ir_dtype(b, x.real)));
    }
    int64_t factor = (int64_t)sqrt((double)length);
    while (length % factor)
        factor--;
    return factor > 1 ? transform_factors(b, x, factor, sign) : transform_by_chirps(b, x, sign);
}

OnnxComplex onnx_fourier(IrBuilder *b, OnnxComplex x, bool is_inverse)
{
    if (onnx_failed(b))
        return x;
    Shape shape = ir_shape(b, x.real);
    int64_t length = shape.dims[shape.rank - 1];
    x = reshape(b, x, SHAPE(shape_elements(&shape) / length, length));
    return reshape(b, transform_rows(b, x, is_inverse ? 1 : -1), shape);
}
