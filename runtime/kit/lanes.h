/* What kernels are written over, in both CUDA and OpenCL: a thread's registers, the types that it
 * keeps in them, and the operations that C lacks. It follows a dialect's file and integers.h.
 *
 * T_value gives the value of the bits of a T, and T_bits rounds a value to those. */

/* A register. A narrower value is written with zeros above it, and one of 64 bits takes two. */
typedef union {
    unsigned u32;
    int i32;
    float f32;
    unsigned short u16;
    short i16;
    unsigned char u8;
    signed char i8;
} Word;

#define EACH(i, count) UNROLL for (int i = 0; i < (count); i++)

FUNCTION u64 pair(const Word *v)
{
    return v[0].u32 | (u64)v[1].u32 << 32;
}

FUNCTION void set_pair(Word *v, u64 bits)
{
    v[0].u32 = (u32)bits;
    v[1].u32 = (u32)(bits >> 32);
}

FUNCTION i32 signed_field(u32 bits, int count)
{
    return (i32)(bits << (32 - count)) >> (32 - count);
}

/* Between memory, and registers that each have an element of `field` bits. A field of 1 is a bool,
 * which is a byte in memory. */

FUNCTION u32 pack_word(const Word *v, int field, int bits)
{
    u32 word = 0;
    ALWAYS_UNROLL for (int i = 0; i < bits / MAX(field, 8); i++) word |=
        (v[i].u32 & ~0u >> (32 - field)) << i * MAX(field, 8);
    return word;
}

FUNCTION void unpack_word(Word *v, int field, int bits, u32 word)
{
    const int step = MAX(field, 8);
    ALWAYS_UNROLL for (int i = 0; i < bits / step; i++)
    {
        const u32 element = word >> i * step & ~0u >> (32 - step);
        v[i].u32 = field == 1 ? element != 0 : element;
    }
}

#define pack16(v, field) (u16) pack_word(v, field, 16)
#define pack32(v, field) pack_word(v, field, 32)
#define unpack16(v, field, bits) unpack_word(v, field, 16, bits)
#define unpack32(v, field, bits) unpack_word(v, field, 32, bits)

FUNCTION u64 pack64(const Word *v, int field)
{
    return pack32(v, field) | (u64)pack32(v + 32 / MAX(field, 8), field) << 32;
}

FUNCTION void unpack64(Word *v, int field, u64 bits)
{
    unpack32(v, field, (u32)bits);
    unpack32(v + 32 / MAX(field, 8), field, (u32)(bits >> 32));
}

FUNCTION uint4 pack128(const Word *v, int field)
{
    const int count = 32 / MAX(field, 8);
    return make_uint4(pack32(v, field), pack32(v + count, field), pack32(v + 2 * count, field),
                      pack32(v + 3 * count, field));
}

FUNCTION void unpack128(Word *v, int field, uint4 bits)
{
    const int count = 32 / MAX(field, 8);
    unpack32(v, field, bits.x);
    unpack32(v + count, field, bits.y);
    unpack32(v + 2 * count, field, bits.z);
    unpack32(v + 3 * count, field, bits.w);
}

FUNCTION uint4 twice(u64 bits)
{
    return make_uint4((u32)bits, (u32)(bits >> 32), (u32)bits, (u32)(bits >> 32));
}

#define LOAD_UNALIGNED_16(space, at) (AT(b8, space, at) | (u32)AT(b8, space, (at) + 1) << 8)
#define LOAD_UNALIGNED_32(space, at) \
    (LOAD_UNALIGNED_16(space, at) | LOAD_UNALIGNED_16(space, (at) + 2) << 16)
#define LOAD_UNALIGNED_64(space, at) \
    (LOAD_UNALIGNED_32(space, at) | (u64)LOAD_UNALIGNED_32(space, (at) + 4) << 32)
#define STORE_UNALIGNED(bytes, space, at, bits)                   \
    do {                                                          \
        const u64 whole = bits;                                   \
        EACH (byte, bytes)                                        \
            AT(b8, space, (at) + byte) = (u8)(whole >> 8 * byte); \
    } while (0)

FUNCTION u32 lane_or_own(u32 other, u32 own)
{
    return other < WARP ? other : own;
}

/* Faults go into the DeviceFault of device.h. */

FUNCTION void report_fault(GLOBAL i64 *fault, int kind, int instruction, i64 index, i64 low,
                           i64 high)
{
    if (CLAIM((GLOBAL int *)fault, kind)) {
        ((GLOBAL int *)fault)[1] = instruction;
        fault[1] = index;
        fault[2] = low;
        fault[3] = high;
    }
}

#define CHECK(instruction, index, low, high)                       \
    do {                                                           \
        if (!failed && ((index) < (low) || (index) >= (high))) {   \
            failed = true;                                         \
            report_fault(fault, 1, instruction, index, low, high); \
        }                                                          \
    } while (0)

/* Floats. A conversion to an integer truncates and saturates, and a NaN gives 0. */

#define TO_INTEGER(F, T, lowest, highest)                                                   \
    FUNCTION T T##_of_##F(F x)                                                              \
    {                                                                                       \
        return x != x ? 0 : x <= (F)(lowest) ? lowest : x >= (F)(highest) ? highest : (T)x; \
    }

#define FLOAT_FUNCTIONS(F)                                          \
    FUNCTION F max_##F(F a, F b)                                    \
    {                                                               \
        return a > b || a != a ? a : b;                             \
    }                                                               \
    FUNCTION F min_##F(F a, F b)                                    \
    {                                                               \
        return a < b || a != a ? a : b;                             \
    }                                                               \
    FUNCTION F div_##F(F a, F b)                                    \
    {                                                               \
        return a / b;                                               \
    }                                                               \
    FUNCTION F clamp_##F(F x, F low, F high)                        \
    {                                                               \
        return x < low ? low : x > high ? high : x;                 \
    }                                                               \
    TO_INTEGER(F, i32, -0x7fffffff - 1, 0x7fffffff)                 \
    TO_INTEGER(F, u32, 0, 0xffffffffu)                              \
    TO_INTEGER(F, i64, -0x7fffffffffffffff - 1, 0x7fffffffffffffff) \
    TO_INTEGER(F, u64, 0, 0xffffffffffffffffu)

FLOAT_FUNCTIONS(f32)

FUNCTION f32 bf16_value(u32 bits)
{
    return f32_value(bits << 16);
}

FUNCTION u32 tf32_bits(f32 x)
{
    const u32 bits = f32_bits(x);
    return x != x ? 0x7fc00000 : (bits + 0xfff + (bits >> 13 & 1)) & ~0x1fffu;
}

/* Rounding to odd keeps the fact that bits were lost, so that a later rounding to a narrower type
 * is as good as a single one. */

FUNCTION f32 odd_of_u64(u64 x)
{
    const int lost = MAX(40 - (int)count_leading_zeros(x), 0);
    const u32 kept = (u32)(x >> lost) | (x >> lost << lost != x);
    return (f32)kept * f32_value((u32)(127 + lost) << 23);
}

FUNCTION f32 odd_of_i64(i64 x)
{
    return x < 0 ? -odd_of_u64(0 - (u64)x) : odd_of_u64((u64)x);
}

#ifdef HAS_F64
FLOAT_FUNCTIONS(f64)

FUNCTION f32 odd_of_f64(f64 x)
{
    const f32 nearest = (f32)x;
    return nearest == x || x != x ? nearest
                                  : f32_value((f32_bits(nearest) - (fabs(nearest) > fabs(x))) | 1);
}
#endif

/* The floats of a byte or less. A code is the bits below the sign. `largest` is that of the largest
 * finite value and `beyond` that of what is greater. Where `nan` is the sign alone there is no -0,
 * and without a fraction there are no denormals. */

FUNCTION f32 minifloat_value(u32 bits, int fraction, int bias, u32 sign, u32 largest, u32 beyond,
                             u32 nan)
{
    const u32 code = bits & (sign - 1);
    if ((nan && bits == nan) || (code > largest && (code != beyond || code == nan)))
        return f32_value(0x7fc00000);
    if (!fraction)
        return f32_value(code ? code << 23 : 1u << 22);
    const f32 size = code > largest ? f32_value(0x7f800000)
                     : code >> fraction
                         ? f32_value((code << (23 - fraction)) + ((u32)(127 - bias) << 23))
                         : (f32)code * f32_value((u32)(128 - bias - fraction) << 23);
    return bits & sign ? -size : size;
}

FUNCTION u32 minifloat_bits(f32 x, int fraction, int bias, u32 sign, u32 largest, u32 beyond,
                            u32 nan)
{
    if (x != x || (!sign && x <= 0))
        return nan;
    const int exponent = MAX((int)(f32_bits(x) >> 23 & 255) - 127, (fraction > 0) - bias);
    const int steps = exponent > 127 ? 256 : (int)rint(ldexp(fabs(x), fraction - exponent));
    u32 code = (u32)MAX((exponent + bias - 1) * (1 << fraction) + steps, 0);
    code = code > largest ? beyond : code;
    const bool has_sign = code ? code != nan : nan != sign;
    return f32_bits(x) >> 31 && has_sign ? code | sign : code;
}

#define MINIFLOAT(T, fraction, bias, sign, largest, beyond, nan)                  \
    FUNCTION f32 T##_value(u32 bits)                                              \
    {                                                                             \
        return minifloat_value(bits, fraction, bias, sign, largest, beyond, nan); \
    }                                                                             \
    FUNCTION u32 T##_bits(f32 x)                                                  \
    {                                                                             \
        return minifloat_bits(x, fraction, bias, sign, largest, beyond, nan);     \
    }

/* The sums of an accumulator that has so many bits. */

FUNCTION i32 wrap_sum(i64 sum, int bits)
{
    return signed_field((u32)sum, bits);
}

FUNCTION i32 saturate_sum(i64 sum, int bits)
{
    const i64 limit = (i64)1 << (bits - 1);
    return (i32)max_i64(min_i64(sum, limit - 1), -limit);
}

/* x / 2^shift, rounded as `rescale` numbers the ways. */
FUNCTION i64 shift_rounding(i64 x, int shift, u32 way)
{
    const u64 whole = (u64)1 << shift, twice_rest = 2 * ((u64)x & (whole - 1));
    const i64 below = x >> shift;
    switch (way) {
    case 1: return below + (twice_rest + (below & 1) > whole);
    case 2: return below + (twice_rest + (x >= 0) > whole);
    case 3: return below;
    case 4: return below + (x < 0 && twice_rest);
    default: return below + (twice_rest >= whole);
    }
}

FUNCTION i32 rescale(i32 a, i32 b, u32 control)
{
    const i64 product = (i64)a * b;
    const int shift = (int)(control % 64);
    if (control / 64 == 5 && shift > 31)
        return (i32)shift_rounding(min_i64(shift_rounding(product, 31, 0), 0x7fffffff), shift - 31,
                                   2);
    return saturate_sum(shift_rounding(product, shift, control / 64), 32);
}
