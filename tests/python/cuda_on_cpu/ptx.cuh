// Stands in for the kit's file of this name, with the layouts of NVIDIA's "Parallel Thread
// Execution ISA". The tests that need a GPU run the same programs on the real instructions.

inline void wait_for_last_kernel()
{
}

inline f32 f16_value(u32 bits)
{
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const f32 size = exponent == 31 ? fraction ? NAN : INFINITY
                     : exponent     ? ldexpf(1024 + fraction, exponent - 25)
                                    : ldexpf(fraction, -24);
    return bits >> 15 & 1 ? -size : size;
}

inline u32 f16_bits(f32 x)
{
    const u32 sign = f32_bits(x) >> 31 << 15;
    if (!(fabsf(x) < 65520))
        return x != x ? 0x7fff : sign | 0x7c00;
    const int exponent = fabsf(x) < 0x1p-14f ? -14 : ilogbf(x);
    return sign | ((exponent + 14) * 1024 + (u32)rintf(ldexpf(fabsf(x), 10 - exponent)));
}

inline u32 bf16_bits(f32 x)
{
    return x != x ? 0x7fff : (f32_bits(x) + 0x7fff + (f32_bits(x) >> 16 & 1)) >> 16;
}

template <int bytes> void copy_async(int to, const u8 *from)
{
    start_copy(to, from, bytes);
}

template <int groups> void copy_wait()
{
    finish_copies(groups);
}

template <int count, bool is_turned> void load_pieces(u32 *x, int at)
{
    const int lane = THREAD % 32;
    if (lane < 8 * count)
        check_shared(at, 16);
    const Offer *rows = meet_warp({{(u32)at}});
    for (int i = 0; i < count; i++, rows += 8) {
        if (is_turned)
            x[i] = AT(u16, shared, rows[lane % 4 * 2].words[0] + lane / 4 * 2) |
                   (u32)AT(u16, shared, rows[lane % 4 * 2 + 1].words[0] + lane / 4 * 2) << 16;
        else
            x[i] = AT(u32, shared, rows[lane / 4].words[0] + lane % 4 * 4);
    }
}

#define load_2_pieces load_pieces<2, false>
#define load_4_pieces load_pieces<4, false>
#define load_2_pieces_turned load_pieces<2, true>
#define load_4_pieces_turned load_pieces<4, true>

// `A` and `B` give the value of the element in the low bits of `x`.
#define MMA(name, member, bits, A, B)                                                      \
    template <typename Word>                                                               \
    void mma_##name(Word *v, int across, int down, const u32 *a, const u32 *b)             \
    {                                                                                      \
        const int lane = THREAD % 32, count = 32 / bits;                                   \
        const Offer *all = meet_warp({{a[0], a[1], a[2], a[3], b[0], b[1]}});              \
        for (int i = 0; i < 4; i++) {                                                      \
            const int column = lane % 4 * 2 + i % 2;                                       \
            for (int k = 0; k < 8 * count; k++) {                                          \
                const int word = k / count, shift = k % count * bits;                      \
                u32 x = all[lane / 4 * 4 + word % 4].words[i / 2 + word / 4 * 2] >> shift; \
                const auto left = A;                                                       \
                x = all[column * 4 + word % 4].words[4 + word / 4] >> shift;               \
                v[i / 2 * down + i % 2 * across].member += left * B;                       \
            }                                                                              \
        }                                                                                  \
    }

MMA(f16, f32, 16, f16_value(x), f16_value(x))
MMA(bf16, f32, 16, f32_value(x << 16), f32_value(x << 16))
MMA(tf32, f32, 32, f32_value(x >> 13 << 13), f32_value(x >> 13 << 13))
MMA(i8_i8, i32, 8, (i8)x, (i8)x)
MMA(i8_u8, i32, 8, (i8)x, (u8)x)
MMA(u8_i8, i32, 8, (u8)x, (i8)x)
MMA(u8_u8, i32, 8, (u8)x, (u8)x)
