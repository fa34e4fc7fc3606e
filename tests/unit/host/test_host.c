/* Creation, refusals, and results that are worked out by hand. */
#include <math.h>

#include "runtime/host/host.h"
#include "tests/unit/testing.h"

static const char *const levels[] = {"scalar", "neon", "avx2", "avx512"};

static Host *create(int threads, const char *level)
{
    Error error = {0};
    Host *host = host_create(threads, level, &error);
    ASSERT_OK(host, &error);
    return host;
}

START_TEST(honours_its_options)
{
    Host *host = create(3, "scalar"), *best = create(0, ""), *capped = create(1, "avx512");
    ck_assert_int_eq(host_thread_count(host), 3);
    ck_assert_str_eq(host_simd_name(host), "scalar");
    ck_assert_int_ge(host_thread_count(best), 1);
    ck_assert_str_eq(host_simd_name(capped), host_simd_name(best));
    host_destroy(host);
    host_destroy(best);
    host_destroy(capped);
}
END_TEST

START_TEST(refuses_bad_options)
{
    Error error = {0};
    ASSERT_FAILS(host_create(1, "sse", &error), &error, "unknown SIMD level \"sse\"");
    ASSERT_FAILS(host_create(-1, NULL, &error), &error, "-1 threads");
    ASSERT_FAILS(host_create(1 << 30, NULL, &error), &error, "use 1 to 1024");
}
END_TEST

START_TEST(gather_names_the_first_bad_index)
{
    Host *host = create(1, NULL);
    float table[] = {10, 20, 30}, picked[4] = {0};
    int64_t indices[] = {-3, 2, 3, INT64_MIN}, bad = 0;
    View result = {picked, DTYPE_F32, {1}}, source = {table, DTYPE_F32};
    ck_assert(!host_gather(host, &SHAPE(4), &result, &source, &(View){indices, DTYPE_I64, {1}}, 1,
                           3, &bad));
    ck_assert_int_eq(bad, 3);
    ck_assert(picked[0] == 10 && picked[1] == 30);
    ck_assert(!host_gather(host, &SHAPE(1), &result, &source, &(View){&indices[3], DTYPE_I64}, 1, 3,
                           &bad));
    ck_assert_int_eq(bad, INT64_MIN);
    int32_t narrow[] = {-1, 1, -4, 3};
    ck_assert(!host_gather(host, &SHAPE(4), &result, &source, &(View){narrow, DTYPE_I32, {1}}, 1, 3,
                           &bad));
    ck_assert_int_eq(bad, -4);
    ck_assert(picked[0] == 30 && picked[1] == 20);
    host_destroy(host);
}
END_TEST

static float dot(const char *level, DType dtype, int64_t count, void *a, void *b, float sum)
{
    Host *host = create(1, level);
    host_contract(host, &SHAPE(count), &(View){&sum, DTYPE_F32}, &(View){a, dtype, {1}},
                  &(View){b, dtype, {1}}, true);
    host_destroy(host);
    return sum;
}

/* Each sum is just below a tie, and rounding it to f64 first would make it one. */
START_TEST(multiply_add_rounds_once)
{
    float a = 0x1.000002p0f, b = 0x1.fffffcp-25f;
    ck_assert(dot(levels[_i], DTYPE_F32, 1, &a, &b, 0x1.000002p0f) == 0x1.000002p0f);
    a = 0x1.000002p-75f, b = 0x1.fffffcp-76f;
    ck_assert(dot(levels[_i], DTYPE_F32, 1, &a, &b, 0x1.000004p-127f) == 0x1.000004p-127f);
}
END_TEST

START_TEST(bf16_goes_in_pairs_and_flushes)
{
    const char *level = levels[_i];
    uint16_t ones[] = {0x3f80, 0x3f80}, terms[] = {0x3f80, 0xcc00}; /* 1 and -2^25 */
    ck_assert(dot(level, DTYPE_BF16, 2, terms, ones, 0x1p25f) == 1);
    uint16_t denormal = 0x0040, huge = 0x7f00, small = 0x1f80,
             minus_zero = 0x8000; /* small: 2^-64 */
    ck_assert(dot(level, DTYPE_BF16, 1, &denormal, &huge, 0) == 0);
    ck_assert(dot(level, DTYPE_BF16, 1, &small, &small, 0) == 0);
    ck_assert(dot(level, DTYPE_BF16, 1, &minus_zero, ones, 1e-40f) == 0);
    ck_assert(!signbit(dot(level, DTYPE_BF16, 1, &minus_zero, ones, -0.0f)));
    /* 2^-126 - 2^-150 has 24 bits, and 2^-126 - 2^-151 rounds up. */
    uint16_t root = 0x1a00, minus_root = 0x9a00, minus_half_root = 0x9980; /* root: 2^-75 */
    ck_assert(dot(level, DTYPE_BF16, 1, &root, &minus_root, 0x1p-126f) == 0);
    ck_assert(dot(level, DTYPE_BF16, 1, &root, &minus_half_root, 0x1p-126f) == 0x1p-126f);
    float one = 1, tiny = 0x1p-130f;
    ck_assert(dot(level, DTYPE_F32, 1, &one, &tiny, 0) == tiny);
}
END_TEST

/* Left to right, 2^24 would swallow each 1. Partials 1 and 9 meet before they meet it. */
START_TEST(rows_fold_through_sixteen_partials)
{
    Host *host = create(1, levels[_i]);
    float row[20] = {[0] = 0x1p24f, [1] = 1, [9] = 1, [16] = 1}, sum;
    host_reduce(host, SCALAR_ADD, &SHAPE(20), &(View){&sum, DTYPE_F32},
                &(View){row, DTYPE_F32, {1}}, false);
    ck_assert(sum == 0x1p24f + 2);
    host_destroy(host);
}
END_TEST

START_TEST(workers_keep_denormals)
{
    enum { COUNT = 1 << 17 };
    static float halves[COUNT];
    float operands[] = {0x1p-130f, 0.5f};
    Host *host = create(3, levels[_i]);
    host_map(host, SCALAR_MUL, &SHAPE(COUNT), &(View){halves, DTYPE_F32, {1}},
             (View[]){{&operands[0], DTYPE_F32}, {&operands[1], DTYPE_F32}});
    for (int i = 0; i < COUNT; i += 1000)
        ck_assert(halves[i] == 0x1p-131f);
    host_destroy(host);
}
END_TEST

/* Rows and columns. They are one row, a few long ones and many short ones, none a round number. */
static const int64_t large_blocks[][2] = {{1, 100003}, {7, 20011}, {1001, 149}};
enum { LARGE_ELEMENTS = 160000 };

START_TEST(a_large_block_is_copied_and_multiplied_by_a_row)
{
    static float matrix[LARGE_ELEMENTS], copy[LARGE_ELEMENTS], sums[LARGE_ELEMENTS];
    const int64_t *block = large_blocks[_i / COUNT_OF(levels)];
    int64_t rows = block[0], columns = block[1], pitch = columns + 3;
    for (int i = 0; i < LARGE_ELEMENTS; i++)
        matrix[i] = 1.0f / (float)(1 + i % 997), copy[i] = sums[i] = -1;
    Host *host = create(1 + _i % 3, levels[_i % COUNT_OF(levels)]);
    View copied = {copy, DTYPE_F32, {columns, 1}};
    host_map(host, SCALAR_COPY, &SHAPE(rows, columns), &copied,
             &(View){matrix, DTYPE_F32, {pitch, 1}});
    host_contract(host, &SHAPE(rows, columns), &(View){sums, DTYPE_F32, {0, 1}},
                  &(View){matrix, DTYPE_F32, {2, 0}}, &copied, true);
    bool is_right = copy[rows * columns] == -1 && sums[columns] == -1;
    for (int64_t c = 0; c < columns; c++) {
        float sum = -1;
        for (int64_t k = 0; k < rows; k++) {
            is_right &= copy[k * columns + c] == matrix[k * pitch + c];
            sum = fmaf(matrix[2 * k], matrix[k * pitch + c], sum);
        }
        is_right &= sums[c] == sum;
    }
    ck_assert(is_right);
    host_destroy(host);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, honours_its_options);
    tcase_add_test(tests, refuses_bad_options);
    tcase_add_test(tests, gather_names_the_first_bad_index);
    tcase_add_loop_test(tests, multiply_add_rounds_once, 0, COUNT_OF(levels));
    tcase_add_loop_test(tests, bf16_goes_in_pairs_and_flushes, 0, COUNT_OF(levels));
    tcase_add_loop_test(tests, rows_fold_through_sixteen_partials, 0, COUNT_OF(levels));
    tcase_add_loop_test(tests, a_large_block_is_copied_and_multiplied_by_a_row, 0,
                        COUNT_OF(large_blocks) * COUNT_OF(levels));
    tcase_add_loop_test(tests, workers_keep_denormals, 0, COUNT_OF(levels));
}
