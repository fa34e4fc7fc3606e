/* The SIMT tile search against timing every candidate of a grid, each pinned in turn. */
#include <stdio.h>

#include "passes/pins.h"
#include "targets/simt_isa.h"
#include "tests/unit/compiler/trial.h"

typedef struct {
    int64_t m, n, k;
    const char *setting;
} Product;

/* NULL if the pinned tile does not fit. */
static Program *compile_product(Product product, const char *pinned)
{
    Error error = {0};
    IrBuilder b = trial_builder(&error);
    IrValue x = ir_input(&b, "x", DTYPE_BF16, SHAPE(product.m, product.k));
    IrValue w = ir_input(&b, "w", DTYPE_BF16, SHAPE(product.k, product.n));
    ir_set_origin(&b, "product");
    ir_output(&b, "y", ir_cast(&b, ir_matmul(&b, x, w), DTYPE_BF16));
    Target target = trial_target("simt", (const char *[]){product.setting, NULL});
    TilePin pin = {"product"};
    ASSERT_OK(!pinned || pin_parse(&pin, pinned, &error), &error);
    CompileOptions options = {&target, .level = 2, .pins = &pin, .pin_count = pinned != NULL};
    Program *program = compile_module((IrModule){b.graph}, &options, &error);
    if (!program)
        ASSERT_FAILS(program, &error, "would fit");
    return program;
}

static int64_t cycles_of(Program *program)
{
    if (!program)
        return INT64_MAX;
    Error error = {0};
    Timing timing;
    ASSERT_OK(timing_simulate(program, program->entries.items, (RunLimits){0}, &program->arena,
                              &timing, &error),
              &error);
    program_destroy(program);
    return timing.total.cycles;
}

static const Product products[] = {
    {200, 1000, 256, NULL},
    {520, 136, 640, "cores.count=16"},
    {300, 400, 320, "scratchpad.size=32KiB"},
};

START_TEST(the_search_is_within_three_percent_of_every_candidate)
{
    static const int sides[] = {16, 32, 48, 64, 96, 128}, depths[] = {32, 64, 128};
    Product product = products[_i];
    Shape grid = SHAPE(COUNT_OF(sides), COUNT_OF(sides), COUNT_OF(depths), 3);
    int64_t at[MAX_RANK] = {0}, best = INT64_MAX;
    do {
        char pin[80];
        snprintf(pin, sizeof pin, "m=%d,n=%d,k=%d,depth=%d", sides[at[0]], sides[at[1]],
                 depths[at[2]], 1 + (int)at[3]);
        best = min_i64(best, cycles_of(compile_product(product, pin)));
    } while (shape_next(&grid, grid.rank, at));
    ck_assert_int_lt(best, INT64_MAX);
    ck_assert_int_le(100 * cycles_of(compile_product(product, NULL)), 103 * best);
}

/* 64 x 40 and 32 x 56 elements, with their padding, in each stage. */
START_TEST(a_pin_fixes_the_sizes_the_order_and_the_stages)
{
    char pin[80];
    snprintf(pin, sizeof pin, "m=64,n=48,k=32,order=%s,depth=%d", _i % 2 ? "nm" : "mn", 1 + _i);
    Program *program = compile_product((Product){256, 480, 512}, pin);
    const IsaInstruction *launch = program->code.items;
    ck_assert_int_eq(launch->opcode->number, SIMT_LAUNCH);
    ck_assert_int_eq(launch->operands[0].items[_i % 2].number, 10);
    ck_assert_int_eq(launch->operands[0].items[1 - _i % 2].number, 4);
    ck_assert_int_eq(launch->operands[3].value.number, (1 + _i) * 2 * (64 * 40 + 32 * 56));
    program_destroy(program);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_search_is_within_three_percent_of_every_candidate, 0,
                        COUNT_OF(products));
    tcase_add_loop_test(tests, a_pin_fixes_the_sizes_the_order_and_the_stages, 0, 6);
}
