#include "runtime/host/processor.h"

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

static SimdLevel find_avx512(void)
{
    SimdLevel level = {"avx512"};
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        level.kernels = &kernels_avx512;
    if (__builtin_cpu_supports("avx512vnni"))
        level.extensions |= EXTENSION_QUADS | EXTENSION_FUSED_PAIRS;
    if (__builtin_cpu_supports("avx512bf16"))
        level.extensions |= EXTENSION_BF16;
    /* There it takes longer than the two fused multiply-adds that it stands for. */
    if (__builtin_cpu_is("intel"))
        level.slow_extensions = EXTENSION_BF16;
#endif
    return level;
}

/* Not every compiler has names for F16C and AVX-VNNI. */
static SimdLevel find_avx2(void)
{
    SimdLevel level = {"avx2"};
#ifdef __x86_64__
    enum { AVX_VNNI_BIT = 1 << 4 };
    unsigned a, b, c, d;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __get_cpuid(1, &a, &b, &c, &d) && c & bit_F16C)
        level.kernels = &kernels_avx2;
    if (__get_cpuid_count(7, 1, &a, &b, &c, &d) && a & AVX_VNNI_BIT)
        level.extensions = EXTENSION_QUADS | EXTENSION_FUSED_PAIRS;
#endif
    return level;
}

static SimdLevel find_neon(void)
{
    SimdLevel level = {"neon"};
#ifdef __aarch64__
    level.kernels = &kernels_neon;
#if defined(__ARM_FEATURE_DOTPROD)
    level.extensions = EXTENSION_QUADS;
#elif defined(__linux__)
    level.extensions = getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? EXTENSION_QUADS : 0;
#endif
#endif
    return level;
}

static SimdLevel find_scalar(void)
{
    return (SimdLevel){"scalar", &kernels_scalar};
}

SimdLevel processor_level(int index)
{
    static SimdLevel (*const finders[SIMD_LEVEL_COUNT])(void) = {find_avx512, find_avx2, find_neon,
                                                                 find_scalar};
    return finders[index]();
}
