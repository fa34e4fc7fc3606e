/* The hand-written SIMT examples: their values against plain C, and their synchronisation. */
#include <math.h>

#include "targets/assembly.h"
#include "tests/unit/runtime/running.h"

static Text read_example(const char *name)
{
    Text path = {0}, text = {0};
    text_format(&path, "%s/examples/assembly/%s", KILN_SOURCE_DIR, name);
    Error error = {0};
    MappedFile file;
    ASSERT_OK(file_map(&file, path.data, &error), &error);
    text_append(&text, file.data, file.size);
    file_unmap(&file);
    text_free(&path);
    return text;
}

static Program *assemble(Text text)
{
    Error error = {0};
    Program *program = assembly_parse("example.kasm", text.data, NULL, &error);
    ASSERT_OK(program, &error);
    text_free(&text);
    return program;
}

/* Fills the inputs with numbers from -4 to 4, and copies out the one output. */
static void run_example(const char *name, bool check, float *const *inputs, float *output)
{
    Program *program = assemble(read_example(name));
    const ProgramEntry *entry = program->entries.items;
    Tensor tensors[3], result;
    uint64_t seed = 5;
    for (int i = 0; i < entry->inputs.count; i++) {
        tensors[i] = (Tensor){DTYPE_F32, entry->inputs.items[i].shape, inputs[i]};
        for (int64_t j = 0; j < shape_elements(&tensors[i].shape); j++)
            inputs[i][j] = (float)(random_next(&seed) % 8001) / 1000 - 4;
    }
    Error error = {0};
    Machine *machine =
        machine_create(program, &(MachineOptions){.threads = 2, .check = check}, &error);
    ASSERT_OK(machine && machine_run(machine, entry, tensors, &result, &error), &error);
    memcpy(output, result.data, (size_t)tensor_bytes(&result));
    machine_destroy(machine);
    program_destroy(program);
}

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
    expect_fault(assemble(text), CHECKED, removals[_i][1]);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_matmul_gives_the_bits_of_a_plain_loop, 0, 2);
    tcase_add_loop_test(tests, the_softmax_matches_its_formula, 0, 2);
    tcase_add_loop_test(tests, each_removed_barrier_wait_and_commit_is_caught, 0,
                        COUNT_OF(removals));
}
