/* `max` and `min` of i8 and u8 without widening them, for pools and clamps. */
#include "runtime/host/kernels/lanes.h"

typedef uint8_t Bytes __attribute__((vector_size(VEC_BYTES)));

/* Flipping some bits of both operands and of the result makes each of the four a `min` of u8. */
ALWAYS_INLINE Vec least(Vec a, Vec b, uint8_t flip)
{
    Bytes x = (Bytes)a ^ flip, y = (Bytes)b ^ flip;
#ifdef VEC_X86
    return (Vec)((Bytes)VEC_X86(min_epu8)((VecNative)x, (VecNative)y) ^ flip);
#else
    return (Vec)((Bytes)vec_select((VecInt)(x < y), (Vec)x, (Vec)y) ^ flip);
#endif
}

ALWAYS_INLINE Vec load_operand(const char *row, int64_t stride, int64_t column, int64_t count)
{
    return stride ? load_bytes(row + column, count) : (Vec)((Bytes){0} + (uint8_t)*row);
}

bool SIMD_NAME(kernel_map_bytes)(ScalarOp op, const Block *block)
{
    const Plane to = block->planes[0], a = block->planes[1], b = block->planes[2];
    if ((to.dtype != DTYPE_I8 && to.dtype != DTYPE_U8) || to.stride != 1 ||
        (uint64_t)a.stride > 1 || (uint64_t)b.stride > 1)
        return false;
    const uint8_t flip = (to.dtype == DTYPE_I8 ? 0x80 : 0) ^ (op == SCALAR_MAX ? 0xff : 0);
    const int64_t rows = block->rows, columns = block->columns;
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t c = 0; c < columns; c += VEC_BYTES) {
            int64_t count = min_i64(VEC_BYTES, columns - c);
            Vec x = load_operand(a.data + row * a.row_stride, a.stride, c, count);
            Vec y = load_operand(b.data + row * b.row_stride, b.stride, c, count);
            store_bytes(to.data + row * to.row_stride + c, least(x, y, flip), count);
        }
    }
    return true;
}
