/* The hand-written wafer examples: their values against plain C, and their messages. */
#include <math.h>

#include "tests/unit/runtime/examples.h"

START_TEST(the_layer_matches_its_formula)
{
    float x[4], y[6];
    run_example("wafer-layer.kasm", _i, (float *[]){x}, y);
    double logits[] = {
        x[0], x[1], x[2], x[3], x[0] + x[1] + x[2] + x[3], x[1] + x[3] - x[0] - x[2]};
    double total = 0;
    for (int i = 0; i < 6; i++)
        total += exp(logits[i]);
    for (int i = 0; i < 6; i++)
        ck_assert_double_eq_tol(y[i] * total / exp(logits[i]), 1, 3e-6);
}

START_TEST(the_stencil_gives_the_bits_of_a_plain_loop)
{
    float padded[34] = {0}, y[32];
    run_example("wafer-stencil.kasm", _i, (float *[]){padded + 1}, y);
    for (int i = 0; i < 32; i++)
        ck_assert(y[i] == padded[i] + padded[i + 1] + padded[i + 2]);
}

static const char *const removals[][3] = {
    {"wafer-layer.kasm", "send       msg",
     "a receive on channel 7 waits on the 2 cores from (2, 0) to (2, 1)"},
    {"wafer-layer.kasm", "recv       spad", "reads memory that is unwritten, on core (2, 0)"},
    {"wafer-layer.kasm", "among      [", "reads memory that is unwritten, on core (0, 0)"},
    {"wafer-layer.kasm", "multicast      spad", "reads memory that is unwritten, on core (2, 0)"},
    {"wafer-stencil.kasm", "send       msg",
     "the 8 cores from (0, 0) to (7, 0), but no program sends"},
};

START_TEST(a_removed_line_is_caught)
{
    Text text = read_example(removals[_i][0]);
    char *line = strstr(text.data, removals[_i][1]);
    line[0] = line[1] = '/';
    expect_fault(assemble_example(text), CHECKED, removals[_i][2]);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_layer_matches_its_formula, 0, 2);
    tcase_add_loop_test(tests, the_stencil_gives_the_bits_of_a_plain_loop, 0, 2);
    tcase_add_loop_test(tests, a_removed_line_is_caught, 0, COUNT_OF(removals));
}
