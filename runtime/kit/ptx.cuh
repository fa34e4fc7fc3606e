// The instructions that CUDA C has no words for. They need compute capability 8.0.

extern __shared__ __align__(16) u8 shared[];

FUNCTION u32 shared_address(int at)
{
    return (u32)__cvta_generic_to_shared(shared) + at;
}

// From 9.0 on, a kernel's blocks may start as the last kernel's end, and wait here for its writes.
// Letting them start any sooner is slower, since they take the room of blocks that have work.
FUNCTION void wait_for_last_kernel()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

FUNCTION f32 f16_value(u32 bits)
{
    f32 x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"((u16)bits));
    return x;
}

// The instructions that round pairs are the fast ones.
FUNCTION u32 f16_bits(f32 x)
{
    u32 bits;
    asm("cvt.rn.f16x2.f32 %0, 0f00000000, %1;" : "=r"(bits) : "f"(x));
    return bits;
}

FUNCTION u32 bf16_bits(f32 x)
{
    u32 bits;
    asm("cvt.rn.bf16x2.f32 %0, 0f00000000, %1;" : "=r"(bits) : "f"(x));
    return bits;
}

// Only a copy of 16 bytes can pass the L1 cache by.
template <int bytes> FUNCTION void copy_async(int to, const u8 *from)
{
    if (bytes == 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)),
                     "l"(from)
                     : "memory");
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(shared_address(to)),
                     "l"(from), "n"(bytes)
                     : "memory");
}

FUNCTION void copy_commit()
{
    asm volatile("cp.async.commit_group;" ::: "memory");
}

template <int groups> FUNCTION void copy_wait()
{
    asm volatile("cp.async.wait_group %0;" ::"n"(groups) : "memory");
}

// Lanes 8i to 8i + 7 name the 16-byte rows of piece i. Each lane gets word lane % 4 of row lane /
// 4, or of the same piece turned over as 8 x 8 halves.
#define LOAD_PIECES(suffix, option)                                                               \
    FUNCTION void load_2_pieces##suffix(u32 *x, int at)                                           \
    {                                                                                             \
        asm volatile("ldmatrix.sync.aligned.m8n8.x2" option ".shared.b16 {%0, %1}, [%2];"         \
                     : "=r"(x[0]), "=r"(x[1])                                                     \
                     : "r"(shared_address(at))                                                    \
                     : "memory");                                                                 \
    }                                                                                             \
    FUNCTION void load_4_pieces##suffix(u32 *x, int at)                                           \
    {                                                                                             \
        asm volatile("ldmatrix.sync.aligned.m8n8.x4" option ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                     : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])                             \
                     : "r"(shared_address(at))                                                    \
                     : "memory");                                                                 \
    }

LOAD_PIECES(, "")
LOAD_PIECES(_turned, ".trans")

// Adds to a 16 x 8 tile the product of four pieces of a and two of b. A lane's sums are two
// neighbours, `across` registers apart, and the two that are eight rows and `down` registers on.
#define MMA(name, form, member, kind)                                                     \
    template <typename Word>                                                              \
    FUNCTION void mma_##name(Word *v, int across, int down, const u32 *a, const u32 *b)   \
    {                                                                                     \
        asm volatile("mma.sync.aligned." form                                             \
                     " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"   \
                     : kind(v[0].member), kind(v[across].member), kind(v[down].member),   \
                       kind(v[down + across].member)                                      \
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1])); \
    }

MMA(f16, "m16n8k16.row.col.f32.f16.f16.f32", f32, "+f")
MMA(bf16, "m16n8k16.row.col.f32.bf16.bf16.f32", f32, "+f")
MMA(tf32, "m16n8k8.row.col.f32.tf32.tf32.f32", f32, "+f")
MMA(i8_i8, "m16n8k32.row.col.s32.s8.s8.s32", i32, "+r")
MMA(i8_u8, "m16n8k32.row.col.s32.s8.u8.s32", i32, "+r")
MMA(u8_i8, "m16n8k32.row.col.s32.u8.s8.s32", i32, "+r")
MMA(u8_u8, "m16n8k32.row.col.s32.u8.u8.s32", i32, "+r")
