// The kernels' macros in CUDA.

typedef signed char i8;
typedef unsigned char u8, b8;
typedef short i16;
typedef unsigned short u16, b16;
typedef int i32;
typedef unsigned u32, b32;
typedef long long i64;
typedef unsigned long long u64, b64;
typedef float f32;
typedef double f64;
typedef uint4 b128;

#define FUNCTION __device__ __forceinline__
#define GLOBAL
#define HAS_F64
#define WARP 32
#define PRAGMA(text) _Pragma(#text)
#define UNROLL PRAGMA(unroll)
#define ALWAYS_UNROLL UNROLL
#define UNROLL_BY(count) PRAGMA(unroll count)
#define ROLLED UNROLL_BY(1)

#define count_leading_zeros __clzll
#define f32_value __uint_as_float
#define f32_bits __float_as_uint
#define f64_value(bits) __longlong_as_double((i64)(bits))
#define f64_bits (u64) __double_as_longlong

#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads, 1)
#define MEMORIES u8 *dram, const u8 *__restrict__ weights, u8 *state, i64 *fault
#define THREAD threadIdx.x
#define BLOCK_X (int)blockIdx.x
#define BLOCK_Y (int)blockIdx.y
#define BLOCK_Z (int)blockIdx.z
#define BARRIER __syncthreads
#define START(bytes, exchange_threads) wait_for_last_kernel()
#define FINISH(instruction)

#define SHUFFLE(bits, lane) __shfl_sync(~0u, (u32)(bits), (int)(lane))
#define ANY_THREAD __syncthreads_or

#define AT(T, space, at) (*(T *)(space + (at)))
#define COPY_ASYNC(T, to, space, from) copy_async<sizeof(T)>(to, space + (from))
#define COPY_SKEWED(T, to, space, from) AT(T, shared, to) = load_skewed(space + (from))
#define COPY_COMMIT copy_commit
#define COPY_WAIT(groups) copy_wait<groups>()

#define ATOMIC_add atomicAdd
#define ATOMIC_min atomicMin
#define ATOMIC_max atomicMax
#define ATOMIC_and atomicAnd
#define ATOMIC_or atomicOr
#define ATOMIC_xor atomicXor
#define ATOMIC(op, T, space, at, bits) ATOMIC_##op(&AT(T, space, at), (T)(bits))
#define CLAIM(word, value) (atomicCAS(word, 0, value) == 0)

#include "ptx.cuh"

#include "integers.h"
#include "lanes.h"

// 16 bytes from any address, by way of the aligned words that hold them.
FUNCTION uint4 load_skewed(const u8 *from)
{
    const int skew = (int)((u64)from % 4);
    const u32 *words = (const u32 *)(from - skew);
    u32 x[5];
    EACH (i, 5)
        x[i] = i < 4 || skew ? words[i] : 0;
    EACH (i, 4)
        x[i] = __funnelshift_r(x[i], x[i + 1], 8 * skew);
    return make_uint4(x[0], x[1], x[2], x[3]);
}

// Of two tiles side by side, a lane has two 16-bit values in each. This gives an even lane four
// neighbours of the first and an odd lane four of the second, so that a row's stores fill a sector.
FUNCTION u64 trade_pairs(const Word *first, const Word *second)
{
    const bool is_odd = THREAD % 2;
    const u32 left = pack32(first, 16), right = pack32(second, 16);
    const u32 got = __shfl_xor_sync(~0u, is_odd ? left : right, 1);
    return (is_odd ? got : left) | (u64)(is_odd ? right : got) << 32;
}

// Exchanges the index of each eight values, which are `apart` registers apart, with that of the
// lanes that are four apart. That takes a fragment from the layout of the tensor cores to the one
// with a column in each lane, or back.
template <int pieces, int apart> FUNCTION void transpose_pieces(Word *v)
{
    EACH (stage, 3) {
        const int bit = 1 << stage;
        const bool is_upper = THREAD / 4 & bit;
        EACH (row, 8 * pieces) {
            EACH (group, row & bit ? 0 : apart) {
                u32 &lower = v[row * apart + group].u32,
                    &upper = v[(row + bit) * apart + group].u32;
                const u32 got = __shfl_xor_sync(~0u, is_upper ? lower : upper, 4 * bit);
                lower = is_upper ? got : lower;
                upper = is_upper ? upper : got;
            }
        }
    }
}
