/* The hand-written SIMT examples: their values against plain C, and their synchronisation. */
#include <math.h>

#include "tests/unit/runtime/examples.h"

START_TEST(the_matmul_gives_the_bits_of_a_plain_loop)
{
    static float a[64][64], b[64][96], bias[96], c[64][96];
    run_example("simt-matmul.kasm", _i, (float *[]){(float *)a, (float *)b, bias}, (float *)c);
    int wrong = 0, positive = 0;
    for (int i = 0; i < 64; i++) {
        for (int j = 0; j < 96; j++) {
            float sum = 0;
            for (int k = 0; k < 64; k++)
                sum = fmaf(a[i][k], b[k][j], sum);
            wrong += c[i][j] != fmaxf(sum + bias[j], 0);
            positive += c[i][j] > 0;
        }
    }
    ck_assert_int_eq(wrong, 0);
    ck_assert_int_gt(positive, 0);
}
END_TEST

START_TEST(the_softmax_matches_its_formula)
{
    static float x[8][100], y[8][100];
    run_example("simt-softmax.kasm", _i, (float *[]){(float *)x}, (float *)y);
    for (int i = 0; i < 8; i++) {
        double total = 0;
        for (int j = 0; j < 100; j++)
            total += exp((double)x[i][j]);
        for (int j = 0; j < 100; j++)
            ck_assert_double_eq_tol(y[i][j] * total / exp((double)x[i][j]), 1, 2e-6);
    }
}
END_TEST

/* Every line of the matmul that synchronises, and what a run without it is told. */
static const char *const removals[][2] = {
    {"cp.commit", "before a cp.wait has finished the copy"},
    {"cp.commit", "before a cp.wait has finished the copy"},
    {"cp.wait", "before a cp.wait has finished the copy"},
    {"bar", "warp 0 of block (0, 0, 0) reads it, with no barrier after the cp.wait"},
    {"bar", "reads it and a tile copy of block (0, 0, 0) writes it, with no barrier between"},
};

static char *next_synchronisation(char *from)
{
    for (; (from = strstr(from, "\n ")); from++) {
        char *word = from + strspn(from, "\n ");
        if (!strncmp(word, "bar", 3) || !strncmp(word, "cp.wait", 7) ||
            !strncmp(word, "cp.commit", 9))
            return word;
    }
    return NULL;
}

START_TEST(each_removed_barrier_wait_and_commit_is_caught)
{
    Text text = read_example("simt-matmul.kasm");
    char *word = text.data;
    for (int i = 0; i <= _i; i++)
        word = next_synchronisation(word);
    ck_assert_mem_eq(word, removals[_i][0], strlen(removals[_i][0]));
    ck_assert((next_synchronisation(word) == NULL) == (_i + 1 == COUNT_OF(removals)));
    word[0] = word[1] = '/';
    expect_fault(assemble_example(text), CHECKED, removals[_i][1]);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_matmul_gives_the_bits_of_a_plain_loop, 0, 2);
    tcase_add_loop_test(tests, the_softmax_matches_its_formula, 0, 2);
    tcase_add_loop_test(tests, each_removed_barrier_wait_and_commit_is_caught, 0,
                        COUNT_OF(removals));
}
