/* Measures the host operations on calls typical of CNNs and encoders.
 *
 * Usage: host_kernels [THREADS [SIMD_LEVEL [PART_OF_A_NAME]]]
 *
 * Each figure is the best of many runs, so operands that fit a cache are warm. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/host/host.h"
#include "support/clock.h"

enum { REGION_BYTES = 16 << 20, WEIGHT_BYTES = 256 << 20, ROUNDS = 12 };
/* Indices lie at the end of the last region, which no other case reaches. */
enum { INDEX_COUNT = 128 * 768, INDICES_AT = REGION_BYTES - 4 * INDEX_COUNT };

typedef enum { CONTRACT, MAP, REDUCE, STREAM, LOOK_UP } Call;

/* STREAM is a copy whose source moves through memory far larger than the caches. LOOK_UP is a
 * gather from a table of 256 elements. */
typedef struct {
    const char *name;
    Call call;
    Shape shape;
    int64_t strides[3][MAX_RANK]; /* of the result and the operands */
    ScalarOp op;
    DType dtype, result_dtype; /* f32 if not given */
    DType b_dtype;             /* `dtype` if not given */
} Case;

// clang-format off
#define GEMM(m, k, n) CONTRACT, {3, {m, n, k}}, {{n, 1, 0}, {k, 0, 1}, {0, 1, n}}
#define CONV(out, in, step, taps, c, oc) CONTRACT, {6, {out, out, oc, taps, taps, c}}, \
    {{out * oc, oc, 1}, {step * in * c, step * c, 0, in * c, c, 1}, {0, 0, 1, taps * c * oc, c * oc, oc}}
#define DEPTHWISE(out, in, step, c) CONTRACT, {5, {out, out, c, 3, 3}}, \
    {{out * c, c, 1}, {step * in * c, step * c, 1, in * c, c}, {0, 0, 1, 3 * c, c}}
#define ROWS(m, n, row_stride, stride) MAP, {2, {m, n}}, {{n, 1}, {n, 1}, {row_stride, stride}}
#define TYPES(result, a, b) .result_dtype = DTYPE_##result, .dtype = DTYPE_##a, .b_dtype = DTYPE_##b
#define CONVERT(op, from, to) ROWS(128, 768, 0, 0), SCALAR_##op, TYPES(to, from, NONE)

static const Case cases[] = {
    {"gemm 48x256x64, in cache", GEMM(48, 256, 64)},
    {"gemm 128x768x768", GEMM(128, 768, 768)},
    {"gemm 128x768x128", GEMM(128, 768, 128)},
    {"gemm 128x3072x256", GEMM(128, 3072, 256)},
    {"gemm 128x768x1024", GEMM(128, 768, 1024)},
    {"gemm 128x768x768, b transposed", CONTRACT, {3, {128, 768, 768}}, {{768, 1, 0}, {768, 0, 1}, {0, 768, 1}}},
    {"gemm 128x768x768, a transposed", CONTRACT, {3, {128, 768, 768}}, {{768, 1, 0}, {1, 0, 128}, {0, 1, 768}}},
    {"gemm 12 of 128x64x128", CONTRACT, {4, {12, 128, 128, 64}}, {{16384, 128, 1, 0}, {64, 768, 0, 1}, {64, 0, 768, 1}}},
    {"gemm 3136x64x256", GEMM(3136, 64, 256)},
    {"gemm 3136x256x64", GEMM(3136, 256, 64)},
    {"gemm 196x1024x256", GEMM(196, 1024, 256)},
    {"gemm 49x2048x512", GEMM(49, 2048, 512)},
    {"gemm 12544x16x96", GEMM(12544, 16, 96)},
    {"gemm 3136x144x24", GEMM(3136, 144, 24)},
    {"gemm 1x2048x1000", GEMM(1, 2048, 1000)},
    {"gemm 16x24x8", GEMM(16, 24, 8)},
    {"gemm 128x768x768 f16", GEMM(128, 768, 768), .dtype = DTYPE_F16},
    {"gemm 128x768x768 bf16", GEMM(128, 768, 768), .dtype = DTYPE_BF16},
    {"gemm 128x768x768 f8", GEMM(128, 768, 768), .dtype = DTYPE_F8E4M3FN},
    {"gemm 128x768x768 i16", GEMM(128, 768, 768), TYPES(I32, I16, I16)},
    {"gemm 128x768x768 i8", GEMM(128, 768, 768), TYPES(I32, I8, I8)},
    {"gemm 128x768x768 u8 by i8", GEMM(128, 768, 768), TYPES(I32, U8, I8)},
    {"gemm 128x768x768 i8, b transposed", CONTRACT, {3, {128, 768, 768}}, {{768, 1, 0}, {768, 0, 1}, {0, 768, 1}}, TYPES(I32, I8, I8)},
    {"gemm 128x768x768 i8, a transposed", CONTRACT, {3, {128, 768, 768}}, {{768, 1, 0}, {1, 0, 128}, {0, 1, 768}}, TYPES(I32, I8, I8)},
    {"gemm 3136x64x256 i8", GEMM(3136, 64, 256), TYPES(I32, I8, I8)},
    {"gemm 49x2048x512 i8", GEMM(49, 2048, 512), TYPES(I32, I8, I8)},
    {"gemm 1x2048x1000 i8", GEMM(1, 2048, 1000), TYPES(I32, I8, I8)},
    {"conv 7x7 112x112x3x64", CONV(112, 230, 2, 7, 3, 64)},
    {"conv 3x3 56x56x64x64", CONV(56, 58, 1, 3, 64, 64)},
    {"conv 3x3 14x14x256x256", CONV(14, 16, 1, 3, 256, 256)},
    {"conv 3x3 7x7x512x512", CONV(7, 9, 1, 3, 512, 512)},
    {"conv 7x7 112x112x3x64 i8", CONV(112, 230, 2, 7, 3, 64), TYPES(I32, I8, I8)},
    {"conv 3x3 56x56x64x64 i8", CONV(56, 58, 1, 3, 64, 64), TYPES(I32, I8, I8)},
    {"depthwise 112x112x32 i8", DEPTHWISE(112, 114, 1, 32), TYPES(I32, I8, I8)},
    {"depthwise 112x112x32", DEPTHWISE(112, 114, 1, 32)},
    {"depthwise 56x56x96, stride 2", DEPTHWISE(56, 114, 2, 96)},
    {"depthwise 14x14x576", DEPTHWISE(14, 16, 1, 576)},
    {"stream 768 rows of 256 B", STREAM, {2, {768, 64}}, {{64, 1}, {3072, 1}}},
    {"stream 768 rows of 3 KiB", STREAM, {2, {768, 768}}, {{768, 1}, {3072, 1}}},
    {"stream 9 MiB", STREAM, {2, {768, 3072}}, {{3072, 1}, {3072, 1}}},
    {"copy 128x768", ROWS(128, 768, 0, 0), SCALAR_COPY},
    {"transpose 768x768", MAP, {2, {768, 768}}, {{768, 1}, {1, 768}}, SCALAR_COPY},
    {"transpose 3x50176", MAP, {2, {50176, 3}}, {{3, 1}, {1, 50176}}, SCALAR_COPY},
    {"add 128x768, row", ROWS(128, 768, 0, 1), SCALAR_ADD},
    {"add 12544x32, row", ROWS(12544, 32, 0, 1), SCALAR_ADD},
    {"add 4x8", ROWS(4, 8, 0, 1), SCALAR_ADD},
    {"max 3136x256, scalar", ROWS(3136, 256, 0, 0), SCALAR_MAX},
    {"div 128x768, column", ROWS(128, 768, 1, 0), SCALAR_DIV},
    {"exp 128x768", ROWS(128, 768, 0, 0), SCALAR_EXP},
    {"erf 128x768", ROWS(128, 768, 0, 0), SCALAR_ERF},
    {"tanh 128x768", ROWS(128, 768, 0, 0), SCALAR_TANH},
    {"lt 128x768", ROWS(128, 768, 0, 0), SCALAR_LT, .result_dtype = DTYPE_BOOL},
    {"cast 128x768 to f16", ROWS(128, 768, 0, 0), SCALAR_CAST, .result_dtype = DTYPE_F16},
    {"cast 128x768 i8 to f32", CONVERT(CAST, I8, F32)},
    {"cast 128x768 f8 to f32", CONVERT(CAST, F8E4M3FN, F32)},
    {"saturate 128x768 f32 to i8", CONVERT(SATURATE, F32, I8)},
    {"saturate 128x768 f32 to f8", CONVERT(SATURATE, F32, F8E4M3FN)},
    {"saturate 128x768 i32 to i8", CONVERT(SATURATE, I32, I8)},
    {"rescale 128x768 i32, row", ROWS(128, 768, 0, 1), SCALAR_RESCALE, TYPES(I32, I32, I32)},
    {"add 128x768 i32, row", ROWS(128, 768, 0, 1), SCALAR_ADD, TYPES(I32, I32, I32)},
    {"look up 128x768 i8", LOOK_UP, {2, {128, 768}}, {{768, 1}, {0, 0}, {768, 1}}, TYPES(I8, I8, I32)},
    {"sum 128x768 i32", REDUCE, {2, {128, 768}}, {{1, 0}, {768, 1}}, SCALAR_ADD, TYPES(I32, I32, NONE)},
    {"pool 3x3 56x56x64 i8", REDUCE, {5, {56, 56, 3, 3, 64}}, {{3584, 64, 0, 0, 1}, {14592, 128, 7296, 64, 1}}, SCALAR_MAX, TYPES(I8, I8, NONE)},
    {"sum 128x768", REDUCE, {2, {128, 768}}, {{1, 0}, {768, 1}}, SCALAR_ADD},
    {"peak 1536x128", REDUCE, {2, {1536, 128}}, {{1, 0}, {128, 1}}, SCALAR_MAX},
    {"pool 3x3 56x56x64", REDUCE, {5, {56, 56, 3, 3, 64}}, {{3584, 64, 0, 0, 1}, {14592, 128, 7296, 64, 1}}, SCALAR_MAX},
};
// clang-format on

static void call(Host *host, const Case *test, View *views)
{
    if (test->call == CONTRACT)
        host_contract(host, &test->shape, &views[0], &views[1], &views[2], false);
    else if (test->call == REDUCE)
        host_reduce(host, test->op, &test->shape, &views[0], &views[1], false);
    else if (test->call == LOOK_UP)
        host_gather(host, &test->shape, &views[0], &views[1], &views[2], 1, 256, &(int64_t){0});
    else
        host_map(host, test->op, &test->shape, &views[0], &views[1]);
}

/* `streamed` counts the bytes of weights, which follow the regions, that earlier runs have passed.
 */
static double best_seconds(Host *host, const Case *test, char *regions, int64_t *streamed)
{
    int32_t control = scalar_rescale_control(38, ROUNDING_HALF_UP);
    View views[4] = {[3] = {&control, DTYPE_I32}};
    for (int v = 0; v < 3; v++) {
        DType dtype = !v                        ? test->result_dtype
                      : v == 2 && test->b_dtype ? test->b_dtype
                                                : test->dtype;
        views[v] = (View){regions + v * REGION_BYTES + v * 1088, dtype ? dtype : DTYPE_F32};
        memcpy(views[v].strides, test->strides[v], sizeof views[v].strides);
    }
    if (test->call == LOOK_UP)
        views[2].data = regions + 2 * REGION_BYTES + INDICES_AT;
    int repeats = shape_elements(&test->shape) < 10000 ? 100 : 1;
    double best = INFINITY;
    for (double start = clock_seconds(); clock_seconds() - start < 0.02;) {
        if (test->call == STREAM) {
            *streamed += test->shape.dims[0] * test->strides[1][0] * 4 + 1024;
            views[1].data = regions + 3 * REGION_BYTES + *streamed % (WEIGHT_BYTES - REGION_BYTES);
        }
        double before = clock_seconds();
        for (int i = 0; i < repeats; i++)
            call(host, test, views);
        best = fmin(best, (clock_seconds() - before) / repeats);
    }
    return best;
}

/* The cases take turns, so that a busy spell on the machine does not fall on just one. */
static void measure(Host *host, char *regions, const char *filter)
{
    double best[COUNT_OF(cases)];
    int64_t streamed = 0;
    for (int round = 1; round <= ROUNDS; round++) {
        for (int i = 0; i < COUNT_OF(cases); i++) {
            if (!strstr(cases[i].name, filter))
                continue;
            double seconds = best_seconds(host, &cases[i], regions, &streamed);
            best[i] = round == 1 ? seconds : fmin(best[i], seconds);
            double rate = (double)shape_elements(&cases[i].shape) / best[i] * 1e-9;
            bool flops = cases[i].call == CONTRACT;
            if (round == ROUNDS)
                printf("%-34s %10.2f us %8.1f %s\n", cases[i].name, best[i] * 1e6,
                       flops ? 2 * rate : rate, flops ? "GFLOP/s" : "G elements/s");
        }
    }
}

int main(int argc, char **argv)
{
    Error error = {0};
    int threads = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0;
    Host *host = host_create(threads, argc > 2 ? argv[2] : NULL, &error);
    char *regions = aligned_alloc(4096, 3 * REGION_BYTES + WEIGHT_BYTES);
    if (!host || !regions) {
        fprintf(stderr, "host_kernels: %s\n", host ? "out of memory" : error_message(&error));
        return 1;
    }
    /* These bytes are an ordinary number in every type. */
    memset(regions, 0x3c, 3 * REGION_BYTES + WEIGHT_BYTES);
    for (int i = 0; i < INDEX_COUNT; i++)
        ((int32_t *)(regions + 2 * REGION_BYTES + INDICES_AT))[i] = i * 77 % 256;
    printf("%s, %d threads\n", host_simd_name(host), host_thread_count(host));
    measure(host, regions, argc > 3 ? argv[3] : "");
    free(regions);
    host_destroy(host);
    return 0;
}
