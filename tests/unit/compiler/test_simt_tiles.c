/* Tile IR for SIMT as a person may write it: the backend gives what the tile interpreter defines,
 * or says why it cannot. */
#include <stdlib.h>

#include "ir/text.h"
#include "runtime/machine.h"
#include "targets/simt_isa.h"
#include "tests/unit/compiler/trial.h"

/* Sums the rows of x[i][j] = 20 i + j, in blocks of two rows and turns of eight columns. With warps
 * of four, a row spans two of them. */
static const char row_sums[] =
    "graph \"main\" {} tiles { tensor @0 temporary i32[3,20] \"x\" tensor @1 output i32[3] \"y\""
    "kernel \"fill\" { spread lanes shape=[60] threads=[8] runs=[4] buffer $0 registers i32[60]"
    "  iota $0[0: 1] shape=[60] start=0 steps=[1]"
    "  store @0[0: 1], $0[0: 1] shape=[60] }"
    "kernel \"sum\" { spread lanes shape=[2,8] threads=[2,8] runs=[1,1]"
    "  buffer $0 scratchpad i32[2,8] copies=3 buffer $1 registers i32[2,8]"
    "  buffer $2 registers i32[2,1]"
    "  for i0, n0 blocks to=3 step=2 {"
    "    for i1, n1 reduction to=20 step=8 {"
    "      fresh $0"
    "      load $0[0: 8,1], @0[20*i0+i1: 20,1] shape=[n0,n1]"
    "      map copy $1[0: 8,1], $0[0: 8,1] shape=[n0,n1]"
    "      reduce add $2[0: 1,0], $1[0: 8,1] shape=[n0,n1] accumulate=i1 }"
    "    store @1[i0: 1,0], $2[0: 1,0] shape=[n0,1] } } }";

static Program *compile_text(const char *text, const Target *target, int level, Error *error)
{
    IrModule module;
    if (!ir_parse(&module, "case", text, strlen(text), error))
        return NULL;
    return compile_module(module, &(CompileOptions){target, .level = level}, error);
}

/* Gives the lane registers of the last launch. */
static int64_t expect_output(const char *text, const char *setting, int level,
                             const int32_t expected[3])
{
    Error error = {0};
    Target target = trial_target("simt", (const char *[]){setting, NULL});
    Program *program = compile_text(text, &target, level, &error);
    ASSERT_OK(program && program_hold_constants(program, NULL, &error), &error);
    Machine *machine =
        machine_create(program, &(MachineOptions){.threads = 1, .check = true}, &error);
    Tensor y;
    ASSERT_OK(machine && machine_run(machine, program->entries.items, NULL, &y, &error), &error);
    ck_assert_mem_eq(y.data, expected, 3 * sizeof *expected);
    int64_t registers = 0;
    for (int i = 0; i < program->code.count; i++) {
        if (program->code.items[i].opcode->number == SIMT_LAUNCH)
            registers = program->code.items[i].operands[2].value.number;
    }
    machine_destroy(machine);
    program_destroy(program);
    return registers;
}

START_TEST(hand_written_tiles_compile)
{
    expect_output(row_sums, _i / 2 ? "cores.warp=4" : NULL, _i % 2 * 2, (int32_t[]){190, 590, 990});
}

/* Rows 0 and 1 then have 3 columns, and row 2 has 13. */
START_TEST(a_loop_may_end_where_its_block_says)
{
    const char *at = strstr(row_sums, "to=20");
    Text text = {0};
    text_format(&text, "%.*sto=5*i0+3%s", (int)(at - row_sums), row_sums, at + strlen("to=20"));
    expect_output(text_string(&text), NULL, 2 * _i, (int32_t[]){3, 63, 598});
    text_free(&text);
}

/* One thread holds all of x = [1, 2, 3], so each buffer that is alive takes three registers. */
static const struct {
    const char *body;
    int32_t y[3];
    int64_t registers;
} lives[] = {
    {"load $0[0: 1], @0[0: 1] shape=[3]"
     "map neg $1[0: 1], $0[0: 1] shape=[3]"
     "map abs $2[0: 1], $1[0: 1] shape=[3]",
     {1, 2, 3},
     3},
    /* $0 is last read in a loop, whose next turn reads it again. */
    {"load $0[0: 1], @0[0: 1] shape=[3]"
     "for i0, n0 sequential to=2 step=1 {"
     "  map neg $1[0: 1], $0[0: 1] shape=[3]"
     "  map add $2[0: 1], $1[0: 1], $1[0: 1] shape=[3] }",
     {-2, -4, -6},
     6},
    /* The second load starts early, so three buffers are alive at once. */
    {"load $0[0: 1], @0[0: 1] shape=[3]"
     "map neg $2[0: 1], $0[0: 1] shape=[3]"
     "map mul $2[0: 1], $2[0: 1], $0[0: 1] shape=[3]"
     "load $1[0: 1], @0[0: 1] shape=[3]"
     "map add $2[0: 1], $2[0: 1], $1[0: 1] shape=[3]",
     {0, -2, -6},
     9},
    /* It cannot while its buffer is in use, */
    {"map copy $0[0: 1], i32(5) shape=[3]"
     "map neg $2[0: 1], $0[0: 1] shape=[3]"
     "load $0[0: 1], @0[0: 1] shape=[3]"
     "map add $2[0: 1], $2[0: 1], $0[0: 1] shape=[3]",
     {-4, -3, -2},
     6},
    /* and it cannot pass a store. */
    {"map copy $0[0: 1], i32(7) shape=[3]"
     "store @0[0: 1], $0[0: 1] shape=[3]"
     "load $2[0: 1], @0[0: 1] shape=[3]",
     {7, 7, 7},
     3},
};

START_TEST(registers_are_shared_and_loads_moved_only_where_no_value_changes)
{
    Text text = {0};
    text_format(
        &text,
        "graph \"main\" {} tiles { tensor @0 temporary i32[3] \"x\" tensor @1 output i32[3] \"y\""
        "kernel \"fill\" { spread lanes shape=[3] threads=[4] runs=[1]"
        "  buffer $0 registers i32[3]  iota $0[0: 1] shape=[3] start=1 steps=[1]"
        "  store @0[0: 1], $0[0: 1] shape=[3] }"
        "kernel \"k\" { spread lanes shape=[3] threads=[1] runs=[1]"
        "  buffer $0 registers i32[3]  buffer $1 registers i32[3]  buffer $2 registers i32[3]"
        "  %s store @1[0: 1], $2[0: 1] shape=[3] } }",
        lives[_i].body);
    ck_assert_int_eq(expect_output(text_string(&text), NULL, 2, lives[_i].y), lives[_i].registers);
    text_free(&text);
}

static const struct {
    const char *old, *new, *message;
} mistakes[] = {
    {"threads=[2,8]", "threads=[3,8]", "powers of two"},
    {"threads=[2,8]", "threads=[2]", "threads needs 2 numbers"},
    {"threads=[2,8]", "threads=[256,8]", "2048 threads"},
    {"lanes shape=[2,8] threads=[2,8] runs=[1,1]",
     "fragments shape=[2,8] ranks=[1,1] warps=[1,1] fragment=[16,4]", "do not cover the shape"},
    {"lanes shape=[2,8] threads=[2,8] runs=[1,1]",
     "fragments shape=[2,8] ranks=[1,0] warps=[1,1] fragment=[16,8] depths=[4,16]",
     "the depths do not cover"},
    {"spread lanes shape=[60] threads=[8] runs=[4]", "", "a buffer in registers needs a spread"},
    {"copy $1[0: 8,1]", "copy $1[0: 1,2]", "its buffer's own strides"},
    {"$0[0: 1] shape=[60] }", "$0[0: 1] shape=[59] }", "covers whole tiles"},
    {"map copy", "map neg", "only a copy or a product reads shared memory"},
    {"accumulate=i1", "accumulate=1", "accumulate is 0, or a sum"},
    {"accumulate=i1", "accumulate=i1 map neg $2[0: 1,0], $2[0: 1,0] shape=[n0,1]",
     "cannot be used before its loops have ended"},
    {"reduction to=20", "blocks to=20", "loops over blocks stand alone"},
    {"reduction to=20", "reduction to=0", "a fixed number of turns"},
    {"fresh $0", "fresh $0 map copy $1[0: 8,1], $0[0: 8,1] shape=[n0,n1]", "a pipelined loop"},
};

START_TEST(what_no_block_can_do_is_refused)
{
    const char *at = strstr(row_sums, mistakes[_i].old);
    ck_assert_ptr_nonnull(at);
    Text text = {0};
    text_format(&text, "%.*s%s%s", (int)(at - row_sums), row_sums, mistakes[_i].new,
                at + strlen(mistakes[_i].old));
    Error error = {0};
    Target target = trial_target("simt", NULL);
    ASSERT_FAILS(compile_text(text_string(&text), &target, 2, &error), &error,
                 mistakes[_i].message);
    text_free(&text);
}

START_TEST(tiles_keep_to_their_family)
{
    Error error = {0};
    Target target = trial_target(_i ? "simt" : "systolic", NULL);
    const char *text = _i ? "graph \"main\" {} tiles { kernel \"k\" {} }" : row_sums;
    ASSERT_FAILS(compile_text(text, &target, 0, &error), &error, "tiled for another family");
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, hand_written_tiles_compile, 0, 4);
    tcase_add_loop_test(tests, registers_are_shared_and_loads_moved_only_where_no_value_changes, 0,
                        COUNT_OF(lives));
    tcase_add_loop_test(tests, a_loop_may_end_where_its_block_says, 0, 2);
    tcase_add_loop_test(tests, what_no_block_can_do_is_refused, 0, COUNT_OF(mistakes));
    tcase_add_loop_test(tests, tiles_keep_to_their_family, 0, 2);
}
