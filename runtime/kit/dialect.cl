/* The kernels' macros in OpenCL C 1.2, which has no warps, no halves and no copies that run beside
 * other work. Lanes exchange values through local memory, and a copy is done at once. */
#pragma OPENCL FP_CONTRACT OFF

typedef char i8;
typedef uchar u8;
typedef short i16;
typedef ushort u16;
typedef int i32;
typedef uint u32;
typedef long i64;
typedef ulong u64;
typedef float f32;

/* The types through which memory is reached. */
typedef uchar b8;
typedef ushort __attribute__((may_alias)) b16;
typedef uint __attribute__((may_alias)) b32;
typedef ulong __attribute__((may_alias)) b64;
typedef uint4 __attribute__((may_alias)) b128;

#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define PRAGMA(text) _Pragma(#text)
#define ALWAYS_UNROLL PRAGMA(unroll)
#define ROLLED PRAGMA(unroll 1)
#ifdef KEEP_ROLLED
#define UNROLL ROLLED
#define UNROLL_BY(count)
#else
#define UNROLL ALWAYS_UNROLL
#define UNROLL_BY(count) PRAGMA(unroll count)
#endif

#define make_uint4(x, y, z, w) (uint4)(x, y, z, w)
#define count_leading_zeros clz
#define f32_value(bits) as_float((u32)(bits))
#define f32_bits(x) as_uint((f32)(x))

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define HAS_F64
typedef double f64;
#define f64_value(bits) as_double((u64)(bits))
#define f64_bits(x) as_ulong((f64)(x))
#endif

FUNCTION f32 f16_value(u32 bits)
{
    const u32 size = bits & 0x7fff, rebias = (127 - 15) << 23;
    const f32 value = size < 0x400
                          ? (f32)size * 0x1p-24f
                          : f32_value((size << 13) + (size < 0x7c00 ? rebias : 2 * rebias));
    return bits & 0x8000 ? -value : value;
}

FUNCTION u32 f16_bits(f32 x)
{
    const u32 size = min(f32_bits(x) & 0x7fffffff, 0x47800000u), rebias = (127 - 15) << 23;
    const u32 code = size < 0x38800000 ? (u32)rint(f32_value(size) * 0x1p24f)
                                       : (size - rebias + 0xfff + (size >> 13 & 1)) >> 13;
    return x != x ? 0x7e00 : code | (f32_bits(x) >> 16 & 0x8000);
}

FUNCTION u32 bf16_bits(f32 x)
{
    const u32 bits = f32_bits(x);
    return x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

#define KERNEL(threads) __kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void
#define MEMORIES \
    __global u8 *dram, __global const u8 *weights, __global u8 *state, __global i64 *fault
#define THREAD get_local_id(0)
#define BLOCK_X (int)get_group_id(0)
#define BLOCK_Y (int)get_group_id(1)
#define BLOCK_Z (int)get_group_id(2)
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)

/* The room for exchanges follows the shared memory: a flag, and two words for each thread. */
#define START(bytes, exchange_threads)                                                             \
    enum { shared_bytes = bytes, exchange_words = exchange_threads };                              \
    __local uint4 room[MAX((bytes + 15) / 16 + exchange_threads / 2 + (exchange_threads > 0), 1)]; \
    __local u8 *const shared = (__local u8 *)room;                                                 \
    __local b32 *const exchange = (__local b32 *)(room + (bytes + 15) / 16);                       \
    int exchange_side = 0, has_strayed = 0

/* The two sides take turns, so that one barrier is enough. */
FUNCTION u32 shuffle_through(__local b32 *words, u32 bits, u32 lane)
{
    words[THREAD] = bits;
    barrier(CLK_LOCAL_MEM_FENCE);
    return words[THREAD / WARP * WARP + lane];
}

FUNCTION bool any_through(__local b32 *flag, bool holds)
{
    if (THREAD == 0)
        *flag = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (holds)
        atomic_or(flag, 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    const bool any = *flag;
    barrier(CLK_LOCAL_MEM_FENCE);
    return any;
}

#define SHUFFLE(bits, lane) \
    shuffle_through(exchange + 4 + (exchange_side ^= exchange_words), bits, lane)
#define ANY_THREAD(holds) any_through(exchange, holds)

#define SPACE_dram __global
#define SPACE_weights __global const
#define SPACE_state __global
#define SPACE_shared __local

#ifdef GUARDED
/* An access that is out of bounds or misaligned goes to address 0, and is reported at the end. */
FUNCTION u64 guard(u64 address, u64 size, u64 bytes, int *has_strayed)
{
    const bool strays = (address >= bytes / size * size) | (address % size != 0);
    *has_strayed |= strays;
    return strays ? 0 : address;
}
#define PLACE(T, space, at) (space + guard((i64)(at), sizeof(T), space##_bytes, &has_strayed))
#define FINISH(instruction) \
    if (has_strayed)        \
    report_fault(fault, 2, instruction, 0, 0, 0)
#else
#define PLACE(T, space, at) (space + (at))
#define FINISH(instruction)
#endif

#define AT(T, space, at) (*(SPACE_##space T *)PLACE(T, space, at))
#define COPY_ASYNC(T, to, space, from) AT(T, shared, to) = AT(T, space, from)
#define COPY_COMMIT()
#define COPY_WAIT(groups)

#ifdef cl_khr_int64_extended_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
#endif
#define ATOMIC_i32(narrow, wide) narrow
#define ATOMIC_u32(narrow, wide) narrow
#define ATOMIC_i64(narrow, wide) wide
#define ATOMIC_u64(narrow, wide) wide
#define ATOMIC(op, T, space, at, bits) \
    ATOMIC_##T(atomic_##op, atom_##op)((volatile SPACE_##space T *)PLACE(T, space, at), (T)(bits))
#define CLAIM(word, value) (atomic_cmpxchg(word, 0, value) == 0)
