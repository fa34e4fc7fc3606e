/* How well compiled products use a systolic machine, against cycles worked out by hand. */
#include "tests/unit/compiler/trial.h"

static TimingCounts time_product(int level, int64_t m, int64_t k, int64_t n,
                                 const char *const *settings)
{
    Error error = {0};
    IrBuilder b = trial_builder(&error);
    IrValue x = ir_input(&b, "x", DTYPE_BF16, SHAPE(m, k));
    ir_output(&b, "result", ir_matmul(&b, x, ir_input(&b, "y", DTYPE_BF16, SHAPE(k, n))));
    Target target = trial_target("systolic", settings);
    return trial_run(&b, &target, level, 1);
}

/* 9 x 4 array tiles, each 8 cycles to preload, 33 to stream and 14 to cross the array. */
START_TEST(the_literal_translation_streams_m_once_through_each_tile)
{
    const char *const settings[] = {"matrix.rows=8", "matrix.cols=8", "matrix.preload=serial",
                                    "scratchpad.size=2KiB", NULL};
    TimingCounts counts = time_product(0, 33, 65, 31, settings);
    ck_assert_int_eq(counts.matrix_busy_cycles, (int64_t)9 * 4 * (8 + 33 + 14));
    ck_assert_int_eq(counts.macs, (int64_t)33 * 65 * 31);
}

START_TEST(the_search_holds_the_better_operand)
{
    const char *const settings[] = {"matrix.rows=32", "matrix.cols=4", "vector.lanes=4", NULL};
    /* Holding y takes 4 x 256 tiles of at least 32 cycles; holding x takes 4 tiles of 1,024. */
    ck_assert_int_ge(time_product(0, 4, 128, 1024, settings).matrix_busy_cycles,
                     (int64_t)4 * 256 * 32);
    ck_assert_int_lt(time_product(2, 4, 128, 1024, settings).cycles, (int64_t)2 * 4 * 1024);
}

/* The array needs 8 x 8 tiles of 256 cycles. With overlap, the 512 KiB or so that move take no
 * more. */
START_TEST(transfers_hide_behind_the_array)
{
    const char *const settings[] = {"matrix.rows=32", "matrix.cols=32", "dram.bandwidth=50GB/s",
                                    "dram.latency=50ns", NULL};
    int64_t array_cycles = (int64_t)8 * 8 * 256, dram_cycles = 256 * 256 * (2 + 2 + 4) / 50;
    ck_assert_int_ge(time_product(0, 256, 256, 256, settings).cycles, array_cycles + dram_cycles);
    ck_assert_int_lt(time_product(2, 256, 256, 256, settings).cycles,
                     array_cycles + dram_cycles / 2);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, the_literal_translation_streams_m_once_through_each_tile);
    tcase_add_test(tests, the_search_holds_the_better_operand);
    tcase_add_test(tests, transfers_hide_behind_the_array);
}
