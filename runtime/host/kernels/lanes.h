/* What the kernels of one instruction set share: their names, the tile's width, and loads and
 * stores of part of a vector and of every type that fits a 32-bit lane.
 *
 * A lane holds a float as an f32, and an integer or a bool as the bits of an i32. */
#ifndef KILN_RUNTIME_HOST_KERNELS_LANES_H
#define KILN_RUNTIME_HOST_KERNELS_LANES_H

#include "runtime/host/kernels.h"
#include "support/vector_convert.h"

#define PASTE_LEVEL(name, level) name##_##level
#define WITH_LEVEL(name, level) PASTE_LEVEL(name, level)
#define SIMD_NAME(name) WITH_LEVEL(name, SIMD_LEVEL)

void SIMD_NAME(kernel_copy)(const Block *block);
bool SIMD_NAME(kernel_map)(ScalarOp op, const Block *block);
/* Parts of kernel_map. The second takes only `max` and `min`. */
bool SIMD_NAME(kernel_convert)(ScalarOp op, const Block *block);
bool SIMD_NAME(kernel_map_bytes)(ScalarOp op, const Block *block);
bool SIMD_NAME(kernel_fold)(ScalarOp op, const Block *block);
int64_t SIMD_NAME(kernel_look_up)(const LookUp *row);
bool SIMD_NAME(kernel_pack)(const Packing *packing);
void SIMD_NAME(kernel_pack_a_groups)(const Packing *packing);
void SIMD_NAME(kernel_pack_b_groups)(const Packing *packing);
void SIMD_NAME(kernel_multiply)(const Strip *strip);
void SIMD_NAME(kernel_multiply_row)(const RowProduct *product);
void SIMD_NAME(kernel_decode)(const struct Decoding *decoding);

#if VEC_LANES == 16 || defined(VEC_NEON)
#define VEC_REGISTERS 32
#else
#define VEC_REGISTERS 16
#endif

/* A tile's sums, a row of `b` and an element of `a` fill the vector registers. */
enum { TILE_VECTORS = VEC_REGISTERS / 8 };
enum { PANEL_WIDTH = TILE_VECTORS * VEC_LANES, VEC_BYTES = sizeof(Vec) };

ALWAYS_INLINE float *packed_at(const Packing *p, int64_t row, int64_t column)
{
    return p->packed + row * p->row_step +
           (int64_t)((uint64_t)column / PANEL_WIDTH) * p->panel_step +
           (uint64_t)column % PANEL_WIDTH;
}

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

/* Lane i of the result is lane from[i] of `value`. */
ALWAYS_INLINE Vec permute(Vec value, VecInt from)
{
#if defined(VEC_X86) && VEC_LANES == 16
    return _mm512_permutexvar_ps((__m512i)from, value);
#elif defined(VEC_X86) && VEC_LANES == 8
    return _mm256_permutevar8x32_ps(value, (__m256i)from);
#else
    VecBits result;
    for (int i = 0; i < VEC_LANES; i++)
        result[i] = ((VecBits)value)[from[i]];
    return (Vec)result;
#endif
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

/* These two do the same for up to VEC_BYTES bytes. */
ALWAYS_INLINE Vec load_bytes(const char *data, int64_t count)
{
    if (count == VEC_BYTES)
        return vec_load(data);
#if defined(VEC_X86) && VEC_LANES == 16
    return (Vec)_mm512_maskz_loadu_epi8(((uint64_t)1 << count) - 1, data);
#else
    Vec value = {0};
    memcpy(&value, data, (size_t)count);
    return value;
#endif
}

ALWAYS_INLINE void store_bytes(char *data, Vec value, int64_t count)
{
    if (count == VEC_BYTES) {
        vec_store(data, value);
        return;
    }
#if defined(VEC_X86) && VEC_LANES == 16
    _mm512_mask_storeu_epi8(data, ((uint64_t)1 << count) - 1, (__m512i)value);
#else
    memcpy(data, &value, (size_t)count);
#endif
}

/* dtype_size, in a form that the compiler can fold. */
ALWAYS_INLINE int64_t element_size(DType dtype)
{
#define AS_SIZE(id, number, text, bits, kind) [DTYPE_##id] = ((bits) + 7) / 8,
#define AS_BYTE(id, ...) [DTYPE_##id] = 1,
    static const uint8_t sizes[DTYPE_LIMIT] = {DTYPES(AS_SIZE) PACKED_DTYPES(AS_BYTE)};
#undef AS_BYTE
#undef AS_SIZE
    return sizes[dtype];
}

ALWAYS_INLINE Vec load_signed_lanes(int64_t size, const void *data)
{
#if defined(VEC_X86) && VEC_LANES == 16
    return (Vec)(size == 1 ? _mm512_cvtepi8_epi32(_mm_loadu_si128(data))
                           : _mm512_cvtepi16_epi32(_mm256_loadu_si256(data)));
#elif defined(VEC_X86) && VEC_LANES == 8
    return (Vec)(size == 1 ? _mm256_cvtepi8_epi32(_mm_loadl_epi64(data))
                           : _mm256_cvtepi16_epi32(_mm_loadu_si128(data)));
#else
    uint32_t sign = size == 1 ? 0x80 : 0x8000;
    return (Vec)((vec_load_words(size, data) ^ sign) - sign);
#endif
}

/* Loads VEC_LANES elements of at most four bytes, but not integers of less than one. */
ALWAYS_INLINE Vec load_lanes(DType dtype, const void *data)
{
    if (dtype == DTYPE_F16 || dtype == DTYPE_BF16)
        return vec_load_as(dtype, data);
    if (dtype == DTYPE_I8 || dtype == DTYPE_I16)
        return load_signed_lanes(dtype == DTYPE_I8 ? 1 : 2, data);
    VecBits words = vec_load_words(element_size(dtype), data);
    return minifloat_formats[dtype].largest ? vec_from_minifloat(minifloat_formats[dtype], words)
                                            : (Vec)words;
}

/* The same for the first `count` of them. The other lanes have the element whose bits are zero. */
ALWAYS_INLINE Vec load_some_lanes(DType dtype, const char *data, int64_t count)
{
    if (count == VEC_LANES)
        return load_lanes(dtype, data);
    if (element_size(dtype) == 4)
        return load_first(data, count);
    Vec elements = load_bytes(data, count * element_size(dtype));
    return load_lanes(dtype, &elements);
}

/* Stores VEC_LANES elements. f16, bf16 and tf32 are rounded, and integers wrap. */
ALWAYS_INLINE void store_lanes(DType dtype, void *data, Vec value)
{
    int64_t size = element_size(dtype);
    if (dtype != DTYPE_F32 && vec_holds(dtype))
        vec_store_as(dtype, data, value);
    else
        vec_store_words(size, data, (VecBits)value & (uint32_t)low_bits(8 * size));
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
