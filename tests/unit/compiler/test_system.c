/* Graphs for several chips, made with the builder's calls as a partitioner makes them. */
#include "compiler/backend.h"
#include "ir/collective.h"
#include "passes/shared_constants.h"
#include "runtime/machine.h"
#include "tests/unit/compiler/trial.h"

static const char *const families[] = {"systolic", "simt", "wafer"};

/* Two stages of two chips. The first multiplies by its own weight, and the second adds its own. */
static IrGraph *two_stages(Error *error)
{
    const ChipGroup pairs = {1, 2}, stages = {2, 2};
    IrBuilder b = trial_builder(error);
    b.graph->system.chips = 4;
    IrValue x = ir_input(&b, "x", DTYPE_I32, SHAPE(2));
    IrValue weight =
        ir_own_part(&b, ir_constant(&b, DTYPE_I32, SHAPE(2), (int32_t[]){3, 5}), pairs);
    IrValue part = ir_own_part(&b, x, pairs);
    IrValue region = ir_open_if(&b, ir_chip_is_below(&b, 2));
    IrValue product = ir_binary(&b, IR_MUL, part, weight);
    region = ir_else(&b, region, &product, 1);
    IrValue sum = ir_binary(&b, IR_ADD, part, weight);
    IrValue y = ir_result(&b, ir_close_if(&b, region, &sum, 1), 0);
    y = ir_shift_chips(&b, ir_collective(&b, IR_ALL_REDUCE, y, pairs, ALGORITHM_AUTO), stages, 1);
    ir_output(&b, "y", y);
    ir_output(&b, "first", y);
    ir_split_port(&b, "y", true, (ChipSplit){stages});
    return b.graph;
}

START_TEST(a_pipeline_of_pairs_runs)
{
    Error error = {0};
    Target target = trial_target(families[_i], NULL);
    IrGraph *graph = two_stages(&error);
    ASSERT_OK(!error_failed(&error), &error);
    Program *program =
        compile_module((IrModule){graph}, &(CompileOptions){&target, .level = 2}, &error);
    ASSERT_OK(program && program_hold_constants(program, NULL, &error), &error);
    ck_assert_int_eq(program->images.size, 2);

    Machine *machine =
        machine_create(program, &(MachineOptions){.threads = 2, .check = true}, &error);
    Tensor x = {DTYPE_I32, SHAPE(2), (int32_t[]){10, 100}}, y[2];
    ASSERT_OK(machine && machine_run(machine, program->entries.items, &x, y, &error), &error);
    ck_assert_mem_eq(y[0].data, ((int32_t[]){13 + 105, 30 + 500}), 2 * sizeof(int32_t));
    ck_assert_int_eq(*(const int32_t *)y[1].data, 118);

    /* An output may be the next run's input. */
    x = y[0];
    ASSERT_OK(machine_run(machine, program->entries.items, &x, y, &error), &error);
    ck_assert_mem_eq(y[0].data, ((int32_t[]){121 + 535, 354 + 2650}), 2 * sizeof(int32_t));
    machine_destroy(machine);
    program_destroy(program);
}

/* y = x * the chip's part of 3, 5, + its part of `offsets` in a group of that size. */
static Program *compile_entry(const char *name, int64_t size, const CompileOptions *options)
{
    static const int32_t offsets[] = {100, 200, 300, 400};
    Error error = {0};
    IrBuilder b = trial_builder(&error);
    b.graph->name = name;
    b.graph->system.chips = 4;
    IrValue y = ir_input(&b, "x", DTYPE_I32, SHAPE(1));
    IrValue gains = ir_constant(&b, DTYPE_I32, SHAPE(2), (int32_t[]){3, 5});
    y = ir_binary(&b, IR_MUL, y, ir_own_part(&b, gains, (ChipGroup){2, 2}));
    IrValue all = ir_constant(&b, DTYPE_I32, SHAPE(size), offsets);
    ir_output(&b, "y", ir_binary(&b, IR_ADD, y, ir_own_part(&b, all, (ChipGroup){1, size})));
    ir_split_port(&b, "y", true, (ChipSplit){{1, 4}});
    Program *program = compile_module((IrModule){b.graph}, options, &error);
    ASSERT_OK(program, &error);
    return program;
}

START_TEST(entries_share_each_chips_constants)
{
    static const int32_t expected[2][4] = {{103, 103, 105, 105}, {103, 203, 305, 405}};
    Error error = {0};
    Target target = trial_target("systolic", NULL);
    SharedConstants shared = {0};
    CompileOptions options = {&target, .level = 2, .shared = &shared};
    Program *program = compile_entry("first", 1, &options);
    ASSERT_OK(shared_constants_offer(&shared, backend_module(program), &error) &&
                  backend_append(program, compile_entry("second", 4, &options), &error) &&
                  program_hold_constants(program, NULL, &error),
              &error);
    Machine *machine = machine_create(program, &(MachineOptions){.threads = 1}, &error);
    for (int e = 0; e < 2; e++) {
        Tensor x = {DTYPE_I32, SHAPE(1), (int32_t[]){1}}, y;
        ASSERT_OK(machine && machine_run(machine, &program->entries.items[e], &x, &y, &error),
                  &error);
        ck_assert_mem_eq(y.data, expected[e], sizeof expected[e]);
    }
    machine_destroy(machine);
    program_destroy(program);
    arena_free(&shared.arena);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_pipeline_of_pairs_runs, 0, COUNT_OF(families));
    tcase_add_test(tests, entries_share_each_chips_constants);
}
