/* Elementwise kernels.
 *
 * Each operation has a loop for floats and one for integers, over planes of 32-bit lanes that are
 * dense or repeat an element along a row. Other strides and narrower types are staged through such
 * lanes in chunks. */
#include "runtime/host/kernels/integer_lanes.h"

enum { CHUNK = 256 };

#define FLOAT_OPS(X) VEC_OPS(X) X(EQ) X(NE) X(LT) X(LE) X(SELECT) X(MULADD)
#define INTEGER_OPS(X) ORDERED_OPS(X) WRAPPING_OPS(X) X(RESCALE)

ALWAYS_INLINE Vec compute(bool is_integer, ScalarOp op, const Vec *x)
{
    if (is_integer)
        return (Vec)compute_integer(op, true, (VecBits)x[0], (VecBits)x[1], (VecBits)x[2]);
    switch (op) {
    case SCALAR_EQ: return (Vec) - (x[0] == x[1]);
    case SCALAR_NE: return (Vec) - (x[0] != x[1]);
    case SCALAR_LT: return (Vec) - (x[0] < x[1]);
    case SCALAR_LE: return (Vec) - (x[0] <= x[1]);
    case SCALAR_SELECT: return vec_select((VecInt)x[0] != 0, x[1], x[2]);
    case SCALAR_MULADD: return vec_canonical(vec_fma(x[0], x[1], x[2]));
    default: return vec_canonical(vec_apply(op, x[0], x[1]));
    }
}

/* A repeated element is spread over a vector in memory and read with a step of zero, which saves
 * a loop for each combination of operands. */
LOOP_TEMPLATE void map_rows(bool is_integer, ScalarOp op, const Block *block)
{
    const int count = operand_count(op);
    int64_t whole = block->columns & -VEC_LANES, rest = block->columns - whole;
    for (int64_t row = 0; row < block->rows; row++) {
        Vec repeated[SCALAR_MAX_OPERANDS], x[SCALAR_MAX_OPERANDS] = {{0}};
        const char *from[SCALAR_MAX_OPERANDS];
        int64_t steps[SCALAR_MAX_OPERANDS];
        UNROLLED
        for (int i = 0; i < count; i++) {
            const Plane *plane = &block->planes[1 + i];
            from[i] = plane->data + row * plane->row_stride * 4;
            steps[i] = plane->stride * VEC_BYTES;
            if (steps[i] == 0) {
                repeated[i] = vec_broadcast(from[i]);
                from[i] = (const char *)&repeated[i];
            }
        }
        char *to = block->planes[0].data + row * block->planes[0].row_stride * 4;
        for (char *end = to + whole * 4; to < end; to += VEC_BYTES) {
            UNROLLED
            for (int i = 0; i < count; i++) {
                x[i] = vec_load(from[i]);
                from[i] += steps[i];
            }
            vec_store(to, compute(is_integer, op, x));
        }
        if (rest) {
            UNROLLED
            for (int i = 0; i < count; i++)
                x[i] = load_first(from[i], rest);
            store_first(to, compute(is_integer, op, x), rest);
        }
    }
}

typedef void MapLoop(const Block *block);

#define DEFINE_LOOP(name, is_integer, id)         \
    static void name##_##id(const Block *block)   \
    {                                             \
        map_rows(is_integer, SCALAR_##id, block); \
    }
#define AS_FLOAT_LOOP(id) DEFINE_LOOP(float_loop, false, id)
#define AS_INTEGER_LOOP(id) DEFINE_LOOP(integer_loop, true, id)
FLOAT_OPS(AS_FLOAT_LOOP)
INTEGER_OPS(AS_INTEGER_LOOP)

#define AS_FLOAT_ENTRY(id) [SCALAR_##id] = float_loop_##id,
#define AS_INTEGER_ENTRY(id) [SCALAR_##id] = integer_loop_##id,
static MapLoop *const float_loops[SCALAR_OP_COUNT] = {FLOAT_OPS(AS_FLOAT_ENTRY)};
static MapLoop *const integer_loops[SCALAR_OP_COUNT] = {INTEGER_OPS(AS_INTEGER_ENTRY)};

/* Whether the loops can use plane `i` where it lies. They do not round a result. */
static bool is_direct(const Block *block, int i)
{
    const Plane *plane = &block->planes[i];
    return dtype_size(plane->dtype) == 4 && (i > 0 || plane->dtype != DTYPE_TF32) &&
           (plane->stride == 1 || block->columns == 1 || (plane->stride == 0 && i > 0));
}

static void widen(Vec *lanes, Plane from, int64_t count)
{
    char dense[CHUNK * 4];
    int64_t size = dtype_size(from.dtype);
    if (from.stride != 1 || count % VEC_LANES) {
        vec_store(dense + ((count - 1) & -VEC_LANES) * size, (Vec){0});
        SIMD_NAME(kernel_copy)(&(Block){1, count, {{dense, from.dtype, 0, 1}, from}});
        from.data = dense;
    }
    for (int64_t i = 0; i * VEC_LANES < count; i++)
        lanes[i] = load_lanes(from.dtype, from.data + i * VEC_LANES * size);
}

static void narrow(Plane to, const Vec *lanes, int64_t count)
{
    char dense[CHUNK * 4];
    int64_t size = dtype_size(to.dtype);
    char *target = to.stride != 1 || count % VEC_LANES ? dense : to.data;
    for (int64_t i = 0; i * VEC_LANES < count; i++)
        store_lanes(to.dtype, target + i * VEC_LANES * size, lanes[i]);
    if (target == dense)
        SIMD_NAME(kernel_copy)(&(Block){1, count, {to, {dense, to.dtype, 0, 1}}});
}

static void map_chunk(MapLoop *loop, ScalarOp op, const Block *block, int64_t row, int64_t column)
{
    Vec lanes[1 + SCALAR_MAX_OPERANDS][CHUNK / VEC_LANES];
    Block chunk = {1, min_i64(CHUNK, block->columns - column)};
    Plane homes[1 + SCALAR_MAX_OPERANDS];
    for (int i = 0; i <= operand_count(op); i++) {
        homes[i] = block->planes[i];
        homes[i].data = plane_at(&homes[i], row, column);
        /* Selecting moves bits, even those of a NaN. */
        if (op == SCALAR_SELECT && dtype_size(homes[i].dtype) < 4)
            homes[i].dtype = dtype_size(homes[i].dtype) == 2 ? DTYPE_U16 : DTYPE_U8;
        if (op == SCALAR_SELECT && homes[i].dtype == DTYPE_TF32)
            homes[i].dtype = DTYPE_U32;
        chunk.planes[i] = homes[i];
        if (is_direct(block, i))
            continue;
        bool repeats = i > 0 && homes[i].stride == 0;
        chunk.planes[i] = (Plane){(char *)lanes[i], DTYPE_F32, 0, !repeats};
        if (i > 0)
            widen(lanes[i], homes[i], repeats ? 1 : chunk.columns);
    }
    lanes[0][(chunk.columns - 1) / VEC_LANES] = (Vec){0};
    loop(&chunk);
    if (!is_direct(block, 0))
        narrow(homes[0], lanes[0], chunk.columns);
}

/* A cast between dense rows of floats needs no staging, but for the end of each row. */
ALWAYS_INLINE void convert_rows(DType to, DType from, const Block *block)
{
    const int64_t whole = block->columns & -VEC_LANES;
    for (int64_t row = 0; row < block->rows; row++) {
        char *result = plane_at(&block->planes[0], row, 0);
        const char *source = plane_at(&block->planes[1], row, 0);
        for (int64_t i = 0; i < whole; i += VEC_LANES)
            vec_store_as(to, result + i * element_size(to),
                         vec_load_as(from, source + i * element_size(from)));
        if (whole < block->columns)
            map_chunk(float_loop_CAST, SCALAR_CAST, block, row, whole);
    }
}

static bool convert_halves(const Block *block)
{
    DType to = block->planes[0].dtype, from = block->planes[1].dtype;
    if (block->planes[0].stride != 1 || block->planes[1].stride != 1)
        return false;
    if (to == DTYPE_BF16 && from == DTYPE_F32)
        convert_rows(DTYPE_BF16, DTYPE_F32, block);
    else if (to == DTYPE_F16 && from == DTYPE_F32)
        convert_rows(DTYPE_F16, DTYPE_F32, block);
    else if (to == DTYPE_F32 && from == DTYPE_BF16)
        convert_rows(DTYPE_F32, DTYPE_BF16, block);
    else if (to == DTYPE_F32 && from == DTYPE_F16)
        convert_rows(DTYPE_F32, DTYPE_F16, block);
    else
        return false;
    return true;
}

/* NULL if there is none. */
static MapLoop *find_loop(ScalarOp op, DType result, DType operand)
{
    if (op == SCALAR_SELECT)
        return dtype_size(result) <= 4 ? float_loop_SELECT : NULL;
    if (lanes_hold_integer(operand))
        return integer_loops[op];
    return vec_holds(operand) && (op != SCALAR_CAST || vec_holds(result)) ? float_loops[op] : NULL;
}

bool SIMD_NAME(kernel_map)(ScalarOp op, const Block *block)
{
    if (op == SCALAR_CAST && convert_halves(block))
        return true;
    if ((op == SCALAR_CAST || op == SCALAR_SATURATE) && SIMD_NAME(kernel_convert)(op, block))
        return true;
    if ((op == SCALAR_MAX || op == SCALAR_MIN) && SIMD_NAME(kernel_map_bytes)(op, block))
        return true;
    MapLoop *loop = find_loop(op, block->planes[0].dtype, block->planes[1].dtype);
    if (!loop)
        return false;
    bool direct = true;
    for (int i = 0; i <= operand_count(op); i++)
        direct = direct && is_direct(block, i);
    if (direct) {
        loop(block);
        return true;
    }
    for (int64_t row = 0; row < block->rows; row++)
        for (int64_t column = 0; column < block->columns; column += CHUNK)
            map_chunk(loop, op, block, row, column);
    return true;
}
