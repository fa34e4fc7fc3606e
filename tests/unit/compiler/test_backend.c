/* Tile IR that the tile pass does not write, but a person may: the backend must still give what the
 * tile interpreter defines. */
#include <stdlib.h>

#include "ir/text.h"
#include "runtime/machine.h"
#include "tests/unit/compiler/trial.h"

/* Running sums of 1 to 6. The inner loop's end is a variable, so it is empty on the first turn;
 * `sum` has three copies; and the kernel reads back what it stores, so it stays unscheduled. */
static const char running_sums[] =
    "graph \"main\" {} tiles { tensor @0 temporary i32[6] \"t\" tensor @1 output i32[6] \"y\""
    "kernel \"k\" { buffer $0 scratchpad i32[] copies=3 buffer $1 scratchpad i32[]"
    "  for i0, n0 sequential to=6 step=1 {"
    "    fresh $0"
    "    iota $0 shape=[] start=i0+1 steps=[]"
    "    store @0[i0:], $0 shape=[]"
    "    for i1, n1 reduction to=i0 step=1 {"
    "      load $1, @0[i1:] shape=[]"
    "      map add $0, $0, $1 shape=[] }"
    "    store @1[i0:], $0 shape=[] } } }";

START_TEST(hand_written_tiles_compile)
{
    const int32_t expected[] = {1, 3, 6, 10, 15, 21};
    Error error = {0};
    IrModule module;
    Tensor y;
    ASSERT_OK(ir_parse(&module, "case", running_sums, strlen(running_sums), &error) &&
                  tile_interpret(&module, NULL, &y, &error),
              &error);
    ck_assert_mem_eq(y.data, expected, sizeof expected);
    free(y.data);

    Target target = trial_target("systolic", NULL);
    Program *program = compile_module(module, &(CompileOptions){&target, .level = 2}, &error);
    ASSERT_OK(program && program_hold_constants(program, NULL, &error), &error);
    Machine *machine =
        machine_create(program, &(MachineOptions){.threads = 1, .check = true}, &error);
    ASSERT_OK(machine && machine_run(machine, program->entries.items, NULL, &y, &error), &error);
    ck_assert_mem_eq(y.data, expected, sizeof expected);
    machine_destroy(machine);
    program_destroy(program);
}

static Program *compile_product(DType dtype, int64_t size, const char *setting)
{
    Error error = {0};
    IrBuilder b = trial_builder(&error);
    IrValue x = ir_input(&b, "x", dtype, SHAPE(size, size));
    ir_output(&b, "y", ir_matmul(&b, x, x));
    Target target =
        trial_target("systolic", (const char *[]){"scratchpad.size=64KiB", setting, NULL});
    Program *program =
        compile_module((IrModule){b.graph}, &(CompileOptions){&target, .level = 2}, &error);
    ASSERT_OK(program, &error);
    return program;
}

START_TEST(code_size_does_not_follow_the_number_of_tiles)
{
    Program *program = compile_product(DTYPE_F32, 16384, NULL);
    ck_assert_int_lt(program->code.count, 64);
    ck_assert_int_eq(program->notes.count, 0);
    program_destroy(program);
}

START_TEST(the_user_is_told_what_the_machine_cannot_do)
{
    Program *program = compile_product(DTYPE_F64, 8, "cores.count=4");
    ck_assert_int_eq(program->notes.count, 2);
    ASSERT_CONTAINS(program->notes.items[0], "1 of the 4 cores");
    ASSERT_CONTAINS(program->notes.items[1],
                    "no f64 format, so those products run on the vector unit");
    program_destroy(program);
    program = compile_product(DTYPE_F32, 128, "vector.lanes=8192");
    ASSERT_CONTAINS(program->notes.items[0], "at f32 it is slower than the 8192 vector lanes");
    program_destroy(program);
}

/* Two absent constants of one type are still two. */
START_TEST(absent_weights_can_be_timed_but_not_run)
{
    const char *text =
        "graph \"main\" { %x : f32[8,8] = input \"x\" %v : f32[64] = constant absent"
        " %w : f32[64] = constant absent %d : f32[64] = sub %v, %w"
        " %r : f32[8,8] = reshape %d %y : f32[8,8] = matmul %x, %r output \"y\" = %y }";
    Error error = {0};
    IrModule module;
    Timing timing;
    Text printed = {0};
    Target target = trial_target("systolic", NULL);
    ASSERT_OK(ir_parse(&module, "case", text, strlen(text), &error) &&
                  pass_simplify(&module, NULL, &error) && ir_print(&printed, &module, NULL, &error),
              &error);
    ASSERT_CONTAINS(printed.data, "constant absent\n  %3 : f32[64]  = sub %1, %2");
    text_free(&printed);
    Program *program = compile_module(module, &(CompileOptions){&target, .level = 2}, &error);
    ASSERT_OK(program && timing_simulate(program, program->entries.items, (RunLimits){0},
                                         &program->arena, &timing, &error),
              &error);
    ck_assert_int_eq(timing.total.macs, 512);
    ASSERT_FAILS(program_hold_constants(program, NULL, &error), &error,
                 "absent, so it can only be profiled");
    program_destroy(program);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, absent_weights_can_be_timed_but_not_run);
    tcase_add_test(tests, hand_written_tiles_compile);
    tcase_add_test(tests, code_size_does_not_follow_the_number_of_tiles);
    tcase_add_test(tests, the_user_is_told_what_the_machine_cannot_do);
}
