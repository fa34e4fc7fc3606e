/* What the kernels of one instruction set share: their names, the tile's width, and loads and
 * stores of part of a vector and of every type that fits a 32-bit lane.
 *
 * A lane holds a float as an f32, and an integer or a bool as the bits of an i32. */
#ifndef KILN_RUNTIME_HOST_KERNELS_LANES_H
#define KILN_RUNTIME_HOST_KERNELS_LANES_H

#include "runtime/host/kernels.h"
#include "support/vector_math.h"

#define PASTE_LEVEL(name, level) name##_##level
#define WITH_LEVEL(name, level) PASTE_LEVEL(name, level)
#define SIMD_NAME(name) WITH_LEVEL(name, SIMD_LEVEL)

void SIMD_NAME(kernel_copy)(const Block *block);
bool SIMD_NAME(kernel_map)(ScalarOp op, const Block *block);
bool SIMD_NAME(kernel_fold)(ScalarOp op, const Block *block);
bool SIMD_NAME(kernel_pack)(const Packing *packing);
void SIMD_NAME(kernel_multiply)(const Strip *strip);

#if VEC_LANES == 16 || defined(VEC_NEON)
#define VEC_REGISTERS 32
#else
#define VEC_REGISTERS 16
#endif

/* A tile's sums, a row of `b` and an element of `a` fill the vector registers. */
enum { TILE_VECTORS = VEC_REGISTERS / 8 };
enum { PANEL_WIDTH = TILE_VECTORS * VEC_LANES, VEC_BYTES = sizeof(Vec) };

typedef uint8_t VecBytes __attribute__((vector_size(VEC_LANES)));

/* The count in scalar_op_info, in a form that the compiler can fold. */
ALWAYS_INLINE int operand_count(ScalarOp op)
{
#define AS_COUNT(id, number, text, operands, ...) [SCALAR_##id] = (operands),
    static const int counts[] = {SCALAR_OPS(AS_COUNT)};
#undef AS_COUNT
    return counts[op];
}

ALWAYS_INLINE VecInt lane_numbers(void)
{
    static const int32_t numbers[MAX_LANES] = {0, 1, 2,  3,  4,  5,  6,  7,
                                               8, 9, 10, 11, 12, 13, 14, 15};
    return (VecInt)vec_load(numbers);
}

ALWAYS_INLINE VecInt lanes_below(int64_t count)
{
    return lane_numbers() < (int32_t)count;
}

/* Loads the first `count` lanes, up to all of them, and clears the others. */
ALWAYS_INLINE Vec load_first(const char *data, int64_t count)
{
#if defined(VEC_X86) && VEC_LANES == 16
    return _mm512_maskz_loadu_ps((__mmask16)((1u << count) - 1), data);
#elif defined(VEC_X86) && VEC_LANES == 8
    return _mm256_maskload_ps((const void *)data, (__m256i)lanes_below(count));
#else
    if (count == VEC_LANES)
        return vec_load(data);
    Vec value = {0};
    memcpy(&value, data, (size_t)count * sizeof(float));
    return value;
#endif
}

ALWAYS_INLINE void store_first(char *data, Vec value, int64_t count)
{
    if (count == VEC_LANES) {
        vec_store(data, value);
        return;
    }
#if defined(VEC_X86) && VEC_LANES == 16
    _mm512_mask_storeu_ps(data, (__mmask16)((1u << count) - 1), value);
#elif defined(VEC_X86) && VEC_LANES == 8
    _mm256_maskstore_ps((void *)data, (__m256i)lanes_below(count), value);
#else
    memcpy(data, &value, (size_t)count * sizeof(float));
#endif
}

/* dtype_size, in a form that the compiler can fold for floats. */
ALWAYS_INLINE int64_t element_size(DType dtype)
{
    return dtype == DTYPE_F32                          ? 4
           : dtype == DTYPE_F16 || dtype == DTYPE_BF16 ? 2
                                                       : dtype_size(dtype);
}

/* Loads VEC_LANES elements of at most four bytes. */
ALWAYS_INLINE Vec load_lanes(DType dtype, const void *data)
{
    VecBytes bytes;
    VecHalves halves;
    switch (dtype) {
    case DTYPE_F16:
    case DTYPE_BF16: return vec_load_as(dtype, data);
    case DTYPE_BOOL:
    case DTYPE_U8:
    case DTYPE_I8:
        memcpy(&bytes, data, sizeof bytes);
        halves = __builtin_convertvector(bytes, VecHalves);
        break;
    case DTYPE_U16:
    case DTYPE_I16: memcpy(&halves, data, sizeof halves); break;
    default: return vec_load(data);
    }
    uint32_t sign = dtype == DTYPE_I8 ? 0x80 : dtype == DTYPE_I16 ? 0x8000 : 0;
    return (Vec)((__builtin_convertvector(halves, VecBits) ^ sign) - sign);
}

/* The same for the first `count` of them. The other lanes are zero. */
ALWAYS_INLINE Vec load_some_lanes(DType dtype, const char *data, int64_t count)
{
    if (count == VEC_LANES)
        return load_lanes(dtype, data);
    if (element_size(dtype) == 4)
        return load_first(data, count);
    Vec elements = {0};
    memcpy(&elements, data, (size_t)(count * dtype_size(dtype)));
    return load_lanes(dtype, &elements);
}

/* Stores VEC_LANES elements. Narrow floats are rounded, and integers wrap. */
ALWAYS_INLINE void store_lanes(DType dtype, void *data, Vec value)
{
    VecHalves halves = __builtin_convertvector((VecBits)value, VecHalves);
    VecBytes bytes = __builtin_convertvector(halves, VecBytes);
    if (dtype != DTYPE_F32 && vec_holds(dtype))
        vec_store_as(dtype, data, value);
    else if (dtype_size(dtype) == 1)
        memcpy(data, &bytes, sizeof bytes);
    else if (dtype_size(dtype) == 2)
        memcpy(data, &halves, sizeof halves);
    else
        vec_store(data, value);
}

/* Where the processor has a mode that flushes as bf16 products do, they use the kernels of f32.
 * Those must be calls, since the compiler does not keep arithmetic between these two. */
#if defined(VEC_X86) && VEC_LANES > 4
enum { HAS_FLUSHING_MODE = true };

ALWAYS_INLINE unsigned start_flushing(void)
{
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
    return mode;
}

ALWAYS_INLINE void stop_flushing(unsigned mode)
{
    _mm_setcsr(mode);
}
#else
enum { HAS_FLUSHING_MODE = false };

ALWAYS_INLINE unsigned start_flushing(void)
{
    return 0;
}

ALWAYS_INLINE void stop_flushing(unsigned mode)
{
    (void)mode;
}
#endif

/* Lanes that are not zero but are below 2^-56. Any other bf16 is a multiple of 2^-63, and any other
 * f32 a multiple of 2^-126, so their products and sums are multiples of the smallest normal f32
 * and there is never a denormal to flush. */
ALWAYS_INLINE VecInt lanes_tiny(Vec value)
{
    return (vec_abs(value) < 0x1p-56f) & (value != 0.0f);
}

typedef uint32_t Quad __attribute__((vector_size(16)));

#ifdef __clang__
#define QUAD_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define QUAD_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (Quad){__VA_ARGS__})
#endif

/* Transposes the four 32-bit elements at each from[i] + offset into rows `to_step` bytes apart. */
ALWAYS_INLINE void transpose_quads(char *to, int64_t to_step, const char *const *from,
                                   int64_t offset)
{
    Quad rows[4];
    UNROLLED
    for (int i = 0; i < 4; i++)
        memcpy(&rows[i], from[i] + offset, sizeof(Quad));
    Quad low[2] = {QUAD_SHUFFLE(rows[0], rows[1], 0, 4, 1, 5),
                   QUAD_SHUFFLE(rows[2], rows[3], 0, 4, 1, 5)};
    Quad high[2] = {QUAD_SHUFFLE(rows[0], rows[1], 2, 6, 3, 7),
                    QUAD_SHUFFLE(rows[2], rows[3], 2, 6, 3, 7)};
    Quad columns[4] = {
        QUAD_SHUFFLE(low[0], low[1], 0, 1, 4, 5), QUAD_SHUFFLE(low[0], low[1], 2, 3, 6, 7),
        QUAD_SHUFFLE(high[0], high[1], 0, 1, 4, 5), QUAD_SHUFFLE(high[0], high[1], 2, 3, 6, 7)};
    UNROLLED
    for (int i = 0; i < 4; i++)
        memcpy(to + i * to_step, &columns[i], sizeof(Quad));
}

/* Prefetches at any distance, even outside the array, which pointer arithmetic may not reach. */
ALWAYS_INLINE void prefetch(const void *data, int64_t distance)
{
    __builtin_prefetch((const void *)((uintptr_t)data + (uintptr_t)distance));
}

#endif
