/* Inputs, outputs, lengths and state, as a caller of machine.h sees them. */
#include <fenv.h>
#include <stdio.h>

#include "targets/assembly.h"
#include "tests/unit/runtime/running.h"

static Machine *create(const Program *program, MachineOptions options)
{
    Error error = {0};
    Machine *machine = machine_create(program, &options, &error);
    ASSERT_OK(machine, &error);
    return machine;
}

START_TEST(the_example_multiplies)
{
    Error error = {0};
    Program *program =
        assembly_load(KILN_SOURCE_DIR "/examples/assembly/matmul.kasm", NULL, &error);
    ASSERT_OK(program && program_hold_constants(program, NULL, &error), &error);
    Machine *machine = create(program, (MachineOptions){.threads = 1 + _i, .check = _i == 1});
    ck_assert_int_eq(machine_thread_count(machine), 1 + _i);
    float a[16 * 8], b[8 * 8];
    for (int run = 0; run < 2; run++) {
        for (int i = 0; i < 16 * 8; i++)
            b[i / 2] = (a[i] = (float)((i * 7 + run) % 11)) - 5;
        Tensor inputs[] = {{DTYPE_F32, SHAPE(16, 8), a}, {DTYPE_F32, SHAPE(8, 8), b}}, c;
        ASSERT_OK(machine_run(machine, program->entries.items, inputs, &c, &error), &error);
        for (int i = 0; i < 16 * 8; i++) {
            float sum = 0;
            for (int k = 0; k < 8; k++)
                sum += a[i / 8 * 8 + k] * b[k * 8 + i % 8];
            ck_assert_float_eq(((float *)c.data)[i], sum);
        }
    }
    machine_destroy(machine);
    program_destroy(program);
}
END_TEST

/* The output has less room than the inputs. */
static Program *adder(void)
{
    return program_of(".input \"a\" i32[\"n\" <= 8] at 0  .input \"b\" i32[1, \"n\" <= 8] at 32\n"
                      ".output \"c\" i32[\"n\" <= 6] at 64\n"
                      "dma.load spad.i32[0: 8, 1], dram.i32[0: 8, 1], [2, r2]  fence\n"
                      "vec.add spad.i32[0: 1], spad.i32[0: 1], spad.i32[32: 1], [r2]  fence\n"
                      "dma.store dram.i32[64: 1], spad.i32[0: 1], [r2]");
}

START_TEST(lengths_come_from_the_inputs)
{
    Error error = {0};
    Program *program = adder();
    Machine *machine = create(program, (MachineOptions){.check = true});
    int32_t a[] = {1, 2, 3, 4, 5, 6}, b[] = {10, 20, 30, 40, 50, 60};
    for (int n = 6; n >= 0; n--) {
        Tensor inputs[] = {{DTYPE_I32, SHAPE(n), a}, {DTYPE_I32, SHAPE(1, n), b}}, c;
        ASSERT_OK(machine_run(machine, program->entries.items, inputs, &c, &error), &error);
        ck_assert(shape_equal(&c.shape, &SHAPE(n)));
        for (int i = 0; i < n; i++)
            ck_assert_int_eq(((int32_t *)c.data)[i], 11 * (i + 1));
    }
    machine_destroy(machine);
    program_destroy(program);
}
END_TEST

START_TEST(wrong_inputs_are_named)
{
    const struct {
        Tensor inputs[2];
        const char *message;
    } cases[] = {
        {{{DTYPE_F32, SHAPE(3)}}, "input \"a\" is f32[3], expected i32[\"n\" = 0..6]"},
        {{{DTYPE_I32, SHAPE(7)}}, "input \"a\" is i32[7], expected i32[\"n\" = 0..6]"},
        {{{DTYPE_I32, SHAPE(-1)}}, "input \"a\" is i32[-1], expected"},
        {{{DTYPE_I32, {99}}}, "input \"a\" is i32 of rank 99, expected"},
        {{{DTYPE_I32, SHAPE(3)}, {DTYPE_I32, SHAPE(3)}},
         "\"b\" is i32[3], expected i32[1,\"n\" = 3]"},
        {{{DTYPE_I32, SHAPE(3)}, {DTYPE_I32, SHAPE(1, 4)}}, "\"b\" is i32[1,4], expected"},
        {{{DTYPE_I32, SHAPE(3)}, {DTYPE_I32, SHAPE(2, 3)}}, "\"b\" is i32[2,3], expected"},
    };
    Error error = {0};
    Program *program = adder();
    const ProgramEntry *entry = program->entries.items;
    Machine *machine = create(program, (MachineOptions){0});
    Tensor output;
    for (int i = 0; i < COUNT_OF(cases); i++)
        ASSERT_FAILS(machine_run(machine, entry, cases[i].inputs, &output, &error), &error,
                     cases[i].message);
    machine_destroy(machine);
    program_destroy(program);
}
END_TEST

/* One entry counts its calls in state, and leaves a semaphore raised and the scratchpad written. */
START_TEST(only_state_lasts_between_runs)
{
    Error error = {0};
    Program *program = program_of(
        ".state 4  .entry \"count\"  .output \"y\" i32[] at 0\n"
        "dma.load spad.i32[0], state.i32[0], []  fence  add r3, r3, 1\n"
        "vec.add spad.i32[0], spad.i32[0], i32(r3), []  fence  signal load, s0, 1\n"
        "dma.store state.i32[0], spad.i32[0], []  dma.store dram.i32[0], spad.i32[0], []  halt\n"
        ".entry \"wait\"  wait load, s0, 1  halt\n"
        ".entry \"read\"  vec.copy acc.i32[0], spad.i32[0], []");
    const ProgramEntry *entries = program->entries.items;
    Machine *machine = create(program, (MachineOptions){.check = true});
    for (int run = 1; run <= 3; run++) {
        Tensor y;
        ASSERT_OK(machine_run(machine, &entries[0], NULL, &y, &error), &error);
        ck_assert_int_eq(*(int32_t *)y.data, run);
        ASSERT_FAILS(machine_run(machine, &entries[1], NULL, NULL, &error), &error, "deadlock");
        ASSERT_FAILS(machine_run(machine, &entries[2], NULL, NULL, &error), &error, "unwritten");
    }
    machine_destroy(machine);
    program_destroy(program);
}
END_TEST

START_TEST(untouched_memory_costs_nothing)
{
    EXPECT_VALUES(program_of(".set \"scratchpad.size=64GiB\"  .dram 0x700000000\n"
                             ".output \"y\" f32[1] at 0x6fffffffc\n"
                             "vec.copy spad.f32[0xffffffffc], f32(5), []  fence\n"
                             "dma.store dram.f32[0x6fffffffc], spad.f32[0xffffffffc], []"),
                  5);
}
END_TEST

static void damage(const char *path, const char *bytes)
{
    Error error = {0};
    MappedFile mapped;
    ASSERT_OK(file_map(&mapped, path, &error), &error);
    const uint8_t *found = memmem(mapped.data, mapped.size, bytes, strlen(bytes));
    ck_assert_ptr_nonnull(found);
    FILE *file = fopen(path, "r+b");
    ck_assert(file && fseek(file, found - mapped.data, SEEK_SET) == 0 && fputc(0, file) == 0);
    fclose(file);
    file_unmap(&mapped);
}

START_TEST(a_checked_machine_verifies_the_constants)
{
    Error error = {0};
    const char *path = test_path("damaged.kiln");
    Program *program = program_of(".hex \"7778797a7778797a\"");
    ASSERT_OK(program_save(program, path, NULL, &error), &error);
    program_destroy(program);
    damage(path, "wxyzwxyz");
    ASSERT_OK(program = program_load(path, &error), &error);
    ASSERT_FAILS(machine_create(program, &(MachineOptions){.check = true}, &error), &error,
                 "checksum");
    ASSERT_FAILS(machine_create(program, &(MachineOptions){.simd_cap = "mmx"}, &error), &error,
                 "mmx");
    expect_pass(program, PLAIN);
}
END_TEST

/* 1 + 1e-9 lies far nearer to 1 than to the next f32. The sum is long enough to be shared. */
START_TEST(the_callers_rounding_mode_changes_no_value_and_is_kept)
{
    Error error = {0};
    Program *program = program_of(".output \"y\" f32[65536] at 0\n"
                                  "vec.add spad.f32[0: 1], f32(1), f32(1e-9), [65536]  fence\n"
                                  "dma.store dram.f32[0: 1], spad.f32[0: 1], [65536]");
    fesetround(FE_UPWARD);
    Machine *machine = create(program, (MachineOptions){.threads = 2});
    Tensor y;
    ASSERT_OK(machine_run(machine, program->entries.items, NULL, &y, &error), &error);
    ck_assert_int_eq(fegetround(), FE_UPWARD);
    fesetround(FE_TONEAREST);
    int wrong = 0;
    for (int i = 0; i < 65536; i++)
        wrong += ((float *)y.data)[i] != 1;
    ck_assert_int_eq(wrong, 0);
    machine_destroy(machine);
    program_destroy(program);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_example_multiplies, 0, 3);
    tcase_add_test(tests, lengths_come_from_the_inputs);
    tcase_add_test(tests, wrong_inputs_are_named);
    tcase_add_test(tests, only_state_lasts_between_runs);
    tcase_add_test(tests, untouched_memory_costs_nothing);
    tcase_add_test(tests, a_checked_machine_verifies_the_constants);
    tcase_add_test(tests, the_callers_rounding_mode_changes_no_value_and_is_kept);
}
