/* What is particular to compiled SIMT code. Its values are tested with every family's. */
#include "targets/simt_isa.h"
#include "tests/unit/compiler/trial.h"

static Program *compile(IrBuilder *b, IrValue result, int level, const char *const *settings)
{
    Target target = trial_target("simt", settings);
    ir_output(b, "y", result);
    Program *program =
        compile_module((IrModule){b->graph}, &(CompileOptions){&target, .level = level}, b->error);
    ASSERT_OK(program, b->error);
    return program;
}

static IrValue product(IrBuilder *b, DType dtype, int64_t m, int64_t k, int64_t n)
{
    IrValue x = ir_input(b, "x", dtype, SHAPE(m, k));
    return ir_matmul(b, x, ir_input(b, "w", dtype, SHAPE(k, n)));
}

static int count_of(const Program *program, int opcode)
{
    int count = 0;
    for (int i = 0; i < program->code.count; i++)
        count += program->code.items[i].opcode->number == opcode;
    return count;
}

static const IsaOperand *operands_of_first(const Program *program, int opcode)
{
    ck_assert_int_gt(count_of(program, opcode), 0);
    const IsaInstruction *instruction = program->code.items;
    while (instruction->opcode->number != opcode)
        instruction++;
    return instruction->operands;
}

static TimingCounts time_and_destroy(Program *program)
{
    Error error = {0};
    Timing timing;
    ASSERT_OK(timing_simulate(program, program->entries.items, (RunLimits){0}, &program->arena,
                              &timing, &error),
              &error);
    program_destroy(program);
    return timing.total;
}

START_TEST(a_matmul_is_a_pipeline_with_its_epilogue_in_registers)
{
    Error error = {0};
    IrBuilder b = trial_builder(&error);
    IrValue y = product(&b, DTYPE_F32, 1024, 1024, 1024);
    y = ir_binary(&b, IR_ADD, y, ir_input(&b, "bias", DTYPE_F32, SHAPE(1024)));
    Program *program = compile(&b, ir_unary(&b, IR_TANH, y), 2, NULL);
    ck_assert_int_eq(count_of(program, SIMT_LAUNCH), 1);
    /* the bias, and each operand before the loop and in it */
    ck_assert_int_eq(count_of(program, SIMT_COPY), 5);
    ck_assert_int_eq(count_of(program, SIMT_BARRIER), 1);
    ck_assert_int_eq(count_of(program, SIMT_MMA), 1);
    ck_assert_int_eq(count_of(program, SIMT_FRAGMENT_STORE), 1);
    ck_assert_int_eq(count_of(program, SIMT_STORE), 0);
    ck_assert_int_lt(program->code.count, 80);
    /* Eight rows of 16 bytes fall in 32 different banks if they lie an odd number of those apart.
     */
    for (int i = 1; i <= 2; i++)
        ck_assert_int_eq(operands_of_first(program, SIMT_MMA)[i].items[0].number * 4 % 32, 16);
    program_destroy(program);
}

/* 108 cores do 1,024 of these a cycle each, so nothing can take under 77,673 cycles. */
START_TEST(a_large_matmul_keeps_the_matrix_units_busy)
{
    int64_t cycles[2];
    for (int i = 0; i < 2; i++) {
        Error error = {0};
        IrBuilder b = trial_builder(&error);
        IrValue y = product(&b, DTYPE_BF16, 2048, 2048, 2048);
        cycles[i] = time_and_destroy(compile(&b, y, 2 * i, NULL)).cycles;
    }
    ck_assert_int_gt(cycles[1], 77673);
    ck_assert_int_lt(cycles[1], 77673 * 3 / 2);
    ck_assert_int_gt(cycles[0], cycles[1]);
}

/* The peak is 108 x 1,024 multiply-adds a cycle. The sums are narrowed where they lie, so a thread
 * can hold more than half its registers' worth of them. */
START_TEST(a_huge_matmul_is_near_the_peak)
{
    Error error = {0};
    IrBuilder b = trial_builder(&error);
    IrValue y = product(&b, DTYPE_BF16, 4096, 4096, 4096);
    Program *program = compile(&b, ir_cast(&b, y, DTYPE_BF16), 2, NULL);
    const IsaOperand *cast = operands_of_first(program, SIMT_MAP + SCALAR_CAST);
    ck_assert_int_eq(cast[0].lanes.first, cast[1].lanes.first);
    ck_assert(time_and_destroy(program).cycles * 0.9 < 4096.0 * 4096 * 4096 / (108 * 1024));
}

static int count_before(const Program *program, int opcode, int other)
{
    int count = 0;
    for (const IsaInstruction *at = program->code.items; at->opcode->number != other; at++)
        count += at->opcode->number == opcode;
    return count;
}

START_TEST(a_bias_and_a_residual_are_on_their_way_during_the_product)
{
    Error error = {0};
    IrBuilder b = trial_builder(&error);
    IrValue y = product(&b, DTYPE_F32, 128, 256, 512);
    y = ir_binary(&b, IR_ADD, y, ir_input(&b, "bias", DTYPE_F32, SHAPE(512)));
    y = ir_binary(&b, IR_ADD, y, ir_input(&b, "residual", DTYPE_F32, SHAPE(128, 512)));
    Program *program = compile(&b, y, 1 + _i, NULL);
    ck_assert_int_eq(count_of(program, SIMT_FRAGMENT_LOAD), 2);
    ck_assert_int_eq(count_before(program, SIMT_FRAGMENT_LOAD, SIMT_MMA), _i);
    ck_assert_int_eq(count_before(program, SIMT_COPY, SIMT_MMA),
                     count_of(program, SIMT_COPY) - !_i);
    program_destroy(program);
}

/* With K of 16 the results are most of the traffic, and a bias for each would double that. */
START_TEST(a_block_loads_its_bias_once)
{
    Error error = {0};
    IrBuilder b = trial_builder(&error);
    IrValue y = product(&b, DTYPE_F32, 8192, 16, 256);
    y = ir_binary(&b, IR_ADD, y, ir_input(&b, "bias", DTYPE_F32, SHAPE(256)));
    ck_assert_int_lt(time_and_destroy(compile(&b, y, 2, NULL)).grid.l2_bytes, 8192 * 256 * 4 * 2);
}

START_TEST(a_softmax_is_shuffles_between_wide_loads_and_stores)
{
    Error error = {0};
    IrBuilder b = trial_builder(&error);
    IrValue x = ir_input(&b, "x", DTYPE_F32, SHAPE(4096, 512));
    Program *program = compile(&b, ir_softmax(&b, x, 1u << 1), 2, NULL);
    ck_assert_int_eq(count_of(program, SIMT_LAUNCH), 1);
    ck_assert_int_gt(count_of(program, SIMT_SHUFFLE_XOR), 0);
    ck_assert_int_eq(operands_of_first(program, SIMT_LOAD)[0].lanes.count, 4);
    ck_assert_int_eq(operands_of_first(program, SIMT_STORE)[1].lanes.count, 4);
    ck_assert_int_eq(time_and_destroy(program).dram_bytes, (int64_t)2 * 4096 * 512 * 4);
}

/* 32 x 32 results would keep eight of the 432 matrix units busy for 131,072 cycles. */
START_TEST(a_deep_product_is_split_along_k_without_atomics)
{
    Error error = {0};
    IrBuilder b = trial_builder(&error);
    Program *program = compile(&b, product(&b, DTYPE_F32, 32, 65536, 32), 2, NULL);
    ck_assert_int_eq(count_of(program, SIMT_LAUNCH), 2);
    ck_assert_int_eq(count_of(program, SIMT_ATOMIC_ADD), 0);
    TimingCounts counts = time_and_destroy(program);
    ck_assert_int_lt(counts.cycles, 131072 / 4);
    ck_assert_int_eq(counts.macs, (int64_t)32 * 65536 * 32);
}

static IrValue prime_product(IrBuilder *b)
{
    return product(b, DTYPE_I32, 3, 20011, 5);
}

static IrValue prime_sum(IrBuilder *b)
{
    IrValue x = ir_input(b, "x", DTYPE_I32, SHAPE(2, 200003));
    return ir_reduce(b, IR_ADD, ir_unary(b, IR_ABS, x), 1u << 1);
}

/* Its window is the longest axis, and has padding at both ends. */
static IrValue prime_window(IrBuilder *b)
{
    static const IrWindow window = {1, {20011}, {1}, {1}, {7}, {9}};
    IrValue x = ir_input(b, "x", DTYPE_I32, SHAPE(1, 20000, 1));
    return ir_conv(b, x, ir_input(b, "w", DTYPE_I32, SHAPE(20011, 1, 3)), &window, 1);
}

START_TEST(a_prime_length_is_split_with_a_rest)
{
    static IrValue (*const graphs[])(IrBuilder *) = {prime_product, prime_sum, prime_window};
    Error error = {0};
    IrBuilder b = trial_builder(&error);
    ir_output(&b, "y", graphs[_i](&b));
    Target target = trial_target("simt", NULL);
    ck_assert_int_eq(trial_run(&b, &target, 2, 1).grid.launches, 3);
}

START_TEST(a_conv_stores_no_patches)
{
    static const IrWindow window = {2, {3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
    Error error = {0};
    IrBuilder b = trial_builder(&error);
    IrValue x = ir_input(&b, "x", DTYPE_F32, SHAPE(1, 56, 56, 64));
    IrValue y = ir_conv(&b, x, ir_input(&b, "w", DTYPE_F32, SHAPE(3, 3, 64, 64)), &window, 1);
    Program *program = compile(&b, y, 2, NULL);
    ck_assert_int_eq(program->kernels.count, 1);
    ck_assert_int_eq(program->dram_bytes, (int64_t)4 * (2 * 56 * 56 * 64 + 9 * 64 * 64));
    ck_assert_int_eq(count_of(program, SIMT_MMA), 1);
    program_destroy(program);
}

/* Threads past the ragged edges multiply too, but that is no useful work. */
START_TEST(a_machine_with_no_matrix_unit_multiplies_on_its_lanes)
{
    Error error = {0};
    IrBuilder b = trial_builder(&error);
    Program *program = compile(&b, product(&b, DTYPE_F16, 197, 83, 211), 2 * _i,
                               (const char *[]){"matrix.count=0", NULL});
    ck_assert_int_eq(count_of(program, SIMT_MMA), 0);
    ck_assert_int_gt(count_of(program, SIMT_FMA), 0);
    ck_assert_int_eq(program->notes.count, 0);
    ck_assert_int_eq(time_and_destroy(program).macs_by_type[DTYPE_F16], (int64_t)197 * 83 * 211);
}

START_TEST(the_user_is_told_of_a_missing_format)
{
    Error error = {0};
    IrBuilder b = trial_builder(&error);
    Program *program = compile(&b, product(&b, DTYPE_F64, 64, 64, 64), 2, NULL);
    ck_assert_int_eq(program->notes.count, 1);
    ASSERT_CONTAINS(program->notes.items[0], "no f64 format, so those products run on the lanes");
    program_destroy(program);
}

START_TEST(a_small_register_file_is_kept_to)
{
    Error error = {0};
    IrBuilder b = trial_builder(&error);
    Program *program = compile(&b, ir_unary(&b, IR_ERF, product(&b, DTYPE_F32, 2048, 64, 2048)),
                               2 * _i, (const char *[]){"cores.registers=8KiB", NULL});
    const IsaOperand *launch = operands_of_first(program, SIMT_LAUNCH);
    ck_assert_int_le(launch[1].value.number * launch[2].value.number * 4, 8192);
    program_destroy(program);
}

/* Its last row lies 4 GiB from its first. */
START_TEST(a_huge_table_gets_wide_addresses)
{
    Error error = {0};
    IrBuilder b = trial_builder(&error);
    IrValue table = ir_input(&b, "table", DTYPE_F32, SHAPE(1 << 20, 1024));
    IrValue rows = ir_gather(&b, table, ir_input(&b, "at", DTYPE_I32, SHAPE(1, 1)), 0);
    Program *program = compile(&b, rows, 2, NULL);
    int widest = 0;
    for (const IsaInstruction *at = program->code.items; at->opcode->number != SIMT_HALT; at++) {
        if (at->opcode->number == SIMT_LOAD && at->types[0] == DTYPE_F32)
            widest = at->operands[1].lanes.count;
    }
    ck_assert_int_eq(widest, 2);
    program_destroy(program);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_matmul_is_a_pipeline_with_its_epilogue_in_registers);
    tcase_add_test(tests, a_large_matmul_keeps_the_matrix_units_busy);
    tcase_add_test(tests, a_huge_matmul_is_near_the_peak);
    tcase_add_loop_test(tests, a_bias_and_a_residual_are_on_their_way_during_the_product, 0, 2);
    tcase_add_test(tests, a_block_loads_its_bias_once);
    tcase_add_test(tests, a_softmax_is_shuffles_between_wide_loads_and_stores);
    tcase_add_test(tests, a_deep_product_is_split_along_k_without_atomics);
    tcase_add_loop_test(tests, a_prime_length_is_split_with_a_rest, 0, 3);
    tcase_add_test(tests, a_conv_stores_no_patches);
    tcase_add_loop_test(tests, a_machine_with_no_matrix_unit_multiplies_on_its_lanes, 0, 2);
    tcase_add_test(tests, the_user_is_told_of_a_missing_format);
    tcase_add_loop_test(tests, a_small_register_file_is_kept_to, 0, 2);
    tcase_add_test(tests, a_huge_table_gets_wide_addresses);
}
