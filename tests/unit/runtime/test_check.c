/* What a checked run refuses, and the similar programs that it must accept. */
#include "support/random.h"
#include "targets/assembly.h"
#include "tests/unit/runtime/running.h"

/* The example's loop has four waits. With `_i` = 4 it is left whole. */
START_TEST(each_removed_wait_is_caught)
{
    const char *const messages[] = {
        "a race at spad address 0: the matrix unit reads it and the load unit writes it",
        "a race at spad address 0: the load unit writes it and the matrix unit reads it",
        "a race at acc address 0: the store unit reads it and the matrix unit writes it",
        "a race at acc address 0: the matrix unit writes it and the store unit reads it", NULL};
    Error error = {0};
    MappedFile file;
    ASSERT_OK(file_map(&file, KILN_SOURCE_DIR "/examples/assembly/matmul.kasm", &error), &error);
    Text text = {0};
    text_append(&text, file.data, file.size);
    char *wait = strstr(text.data, "  wait ");
    for (int i = 0; i < _i; i++)
        wait = strstr(wait + 1, "  wait ");
    if (wait)
        memcpy(wait, "//", 2);
    Program *program = assembly_parse("matmul.kasm", text.data, NULL, &error);
    ASSERT_OK(program && try_run(program, PLAIN, &error), &error);
    if (messages[_i])
        expect_fault(program, CHECKED, messages[_i]);
    else
        expect_pass(program, CHECKED);
    text_free(&text);
    file_unmap(&file);
}
END_TEST

#define LOAD "dma.load spad.f32[0: 1], dram.f32[0: 1], [4]\n"
#define USE "vec.copy acc.f32[0: 1], spad.f32[0: 1], [4]\n"
#define SAVE(address) "dma.store dram.f32[" #address ": 1], spad.f32[0: 1], [4]\n"
#define READY LOAD "fence\n"
#define GATHER(index)                                               \
    READY "vec.copy acc.i32[0], i32(" #index "), []  fence\n" SAVE( \
        16) "dma.gather spad.f32[64: 1], dram.f32[0: 1], [4], acc.i32[0: 0], 4, 3"

/* A NULL message means that the program is correct. */
static const struct {
    const char *code, *message;
} cases[] = {
    {".kernel \"k\"" LOAD USE,
     "a race at spad address 0: the load unit writes it and the vector unit reads it, with nothing "
     "to order them\n  instruction 0 of kernel \"k\": dma.load spad.f32[0: 1], dram.f32[0: 1], "
     "[4]\n"
     "  instruction 1 of kernel \"k\": vec.copy acc.f32[0: 1], spad.f32[0: 1], [4]"},
    {READY USE SAVE(16), NULL},
    {READY USE LOAD, "the vector unit reads it and the load unit writes it"},
    {LOAD "vec.copy spad.i8[15], i8(0), []",
     "address 15: the load unit writes it and the vector unit writes"},
    {LOAD "vec.copy spad.i8[16], i8(0), []", NULL},
    {READY SAVE(16) "dma.load acc.f32[0], dram.f32[28], []", "a race at dram address 28"},
    {READY "dma.load acc.f32[0], state.f32[0], []  dma.store state.f32[0], spad.f32[0], []",
     "a race at state"},
    /* Each reader must be waited for, not only the last. */
    {READY USE SAVE(16) "signal store, s0, 1  wait load, s0, 1"
                        "\n" LOAD,
     "the vector unit reads it"},

    {LOAD "signal load, s0, 1  wait vector, s0, 1\n" USE, NULL},
    {"wait vector, s0, 1\n" USE LOAD "signal load, s0, 1", NULL},
    {"signal load, s0, 1\n" LOAD "wait vector, s0, 1\n" USE, "a race"},
    {"wait vector, s0, 1\n" USE "signal load, s0, 1\n" LOAD, "unwritten"},
    {LOAD "signal load, s0, 1  wait vector, s0, 0\n" USE, "a race"},
    {LOAD "signal load, s0, 1  wait store, s0, 1  signal store, s1, 1  wait vector, s1, 1\n" USE,
     NULL},
    {"signal load, s0, 2\n" LOAD "signal load, s0, 1  wait vector, s0, 2\n" USE, "a race"},
    {"signal load, s0, 2\n" LOAD "signal load, s0, 2  wait vector, s0, 3\n" USE, NULL},
    {"signal load, s0, 1  fence\n" LOAD "signal load, s0, 1  wait vector, s0, 1\n" USE, "a race"},

    {"signal load, s3, 1  signal store, s3, 1", "the load unit and the store unit both signal s3"},
    {"signal load, s3, 1  fence  signal store, s3, 1", NULL},
    {"signal load, s3, 1  wait store, s3, 1  signal store, s3, 1", NULL},
    {"signal load, s3, 2  wait store, s3, 1  wait vector, s3, 1", "both wait on s3"},
    {"signal load, s3, 1  wait store, s3, 1  signal store, s3, 1  wait vector, s3, 1",
     "both wait on s3"},
    {"signal load, s3, 2  wait store, s3, 1  signal store, s4, 1  wait vector, s4, 1  wait vector, "
     "s3, 1",
     NULL},

    {USE, "the vector unit reads unwritten memory at spad address 0 (operand a)\n  instruction 0"},
    {"dma.load spad.f32[0: 1], dram.f32[0: 1], [5]", "unwritten memory at dram address 16"},
    {"dma.load.pad spad.f32[0: 1], dram.f32[0: 1], [5], [0], [4], f32(0)  fence  vec.copy "
     "acc.f32[0], spad.f32[16], []",
     NULL},
    {READY "mat.mul acc.f32[0: 0], spad.f32[0: 1], spad.f32[0: 1], [4], 1",
     "at acc address 0 (operand result)"},
    {READY "vec.reduce.add acc.f32[0: 0], spad.f32[0: 1], [4], 1", "(operand result)"},
    {READY "vec.neg spad.f32[0: 1], spad.f32[0: 1], [5]", "unwritten memory at spad address 16"},
    {".output \"y\" f32[5] at 16\n" READY SAVE(16),
     "output \"y\" is unwritten at halt, first in element 4"},
    {GATHER(0), NULL},
    {GATHER(1), "a race at dram address 16"},
    {GATHER(-1), "unwritten memory at dram address 32"},
    {"dma.gather spad.f32[0], dram.f32[0], [], acc.i32[0], 1, 4", "(operand indices)"},
    {READY "dma.load spad.f32[16: 1], spad.f32[0: 1], [4]", NULL},
    {READY "dma.load spad.f32[4: 1], spad.f32[0: 1], [4]", "overlaps an operand at spad address 4"},
    {LOAD "dma.store spad.f32[16: 1], spad.f32[0: 1], [4]",
     "the load unit writes it and the store unit reads it"},
    {READY "vec.copy acc.i32[0], i32(1), []  fence\n"
           "dma.gather spad.f32[64: 1], spad.f32[0: 1], [4], acc.i32[0: 0], 4, 3",
     "unwritten memory at spad address 16"},

    {"vec.copy spad.f32[0: 0], f32(0), [2]", "two points of the nest write one element"},
    {"vec.copy spad.f32[0: 2, 1], f32(0), [2, 3]", "two points of the nest write one element"},
    {"vec.copy spad.f32[0: 3, 2], f32(0), [3, 4]", "write one element at spad address 24"},
    {"vec.copy spad.f32[0: 3, 2], f32(0), [2, 4]", NULL},
    {READY "vec.add spad.f32[0: 1], spad.f32[0: 1], spad.f32[0: 1], [4]", NULL},
    {READY "vec.copy spad.f32[0: 2], spad.f32[4: 2], [2]", NULL},
    {READY "vec.copy spad.f32[4: 1], spad.f32[0: 1], [3]", "overlaps an operand at spad address 4"},
    {READY "vec.copy spad.f32[0: 2, 1], spad.f32[0: 1, 2], [2, 2]", "overlaps an operand"},
    {READY "vec.sub spad.f32[0: 1], spad.f32[0: 1], spad.f32[0: 0], [4]", "overlaps an operand"},
    {READY "vec.cast spad.f16[0: 1], spad.f32[0: 1], [4]", "overlaps an operand"},
    {READY "vec.reduce.add spad.f32[0: 0], spad.f32[0: 1], [4], 1", "overlaps an operand"},
};

START_TEST(each_case)
{
    Program *program =
        program_of(".dram 64  .state 4  .input \"x\" f32[4] at 0\n%s", cases[_i].code);
    Error error = {0};
    ASSERT_OK(try_run(program, PLAIN, &error), &error);
    if (cases[_i].message)
        expect_fault(program, CHECKED, cases[_i].message);
    else
        expect_pass(program, CHECKED);
}
END_TEST

enum { ARENA_BYTES = 1024 };

/* Prints a random tensor of the scratchpad and its nest, and counts the visits to each byte. */
static void random_tile(uint64_t *seed, Text *tensor, Text *shape, int *visits, const char **type)
{
    int log_size = (int)(random_next(seed) % 3), size = 1 << log_size, dims[3], strides[3];
    int address = 480 + (int)(random_next(seed) % 64);
    *type = (const char *[]){"i8", "i16", "i32"}[log_size];
    for (int d = 0; d < 3; d++) {
        dims[d] = 1 + (int)(random_next(seed) % 4);
        strides[d] = (int)(random_next(seed) % 25) - 12;
    }
    text_format(tensor, "spad.%s[%d: %d, %d, %d]", *type, address, strides[0], strides[1],
                strides[2]);
    text_format(shape, "[%d, %d, %d]", dims[0], dims[1], dims[2]);
    for (int i = 0; i < dims[0]; i++)
        for (int j = 0; j < dims[1]; j++)
            for (int k = 0; k < dims[2] * size; k++)
                visits[address + (i * strides[0] + j * strides[1] + k / size * strides[2]) * size +
                       k % size]++;
}

/* An unordered write and read, in either order, fail exactly when plain loops say so. */
START_TEST(footprints_are_exact)
{
    uint64_t seed = 1;
    int clean = 0, trials = 3000;
    for (int trial = 0; trial < trials; trial++) {
        Text tensors[2] = {{0}}, shapes[2] = {{0}}, lines[2] = {{0}};
        int visits[2][ARENA_BYTES] = {{0}};
        const char *types[2];
        for (int i = 0; i < 2; i++)
            random_tile(&seed, &tensors[i], &shapes[i], visits[i], &types[i]);
        text_format(&lines[0], "vec.copy %s, %s(0), %s", tensors[0].data, types[0], shapes[0].data);
        text_format(&lines[1], "dma.store dram.%s[0: 16, 4, 1], %s, %s", types[1], tensors[1].data,
                    shapes[1].data);
        bool conflicts = false;
        for (int i = 0; i < ARENA_BYTES; i++)
            conflicts |= visits[0][i] > 1 || (visits[0][i] && visits[1][i]);
        Program *program = program_of(".set \"scratchpad.size=1KiB\"  .dram 256\n"
                                      "vec.copy spad.i8[0: 1], i8(0), [1024]  fence\n%s\n%s",
                                      lines[trial % 2].data, lines[1 - trial % 2].data);
        Error error = {0};
        ck_assert_msg(try_run(program, CHECKED, &error) != conflicts, "%s; %s", lines[0].data,
                      lines[1].data);
        clean += !conflicts;
        error_clear(&error);
        program_destroy(program);
        for (int i = 0; i < 2; i++)
            text_free(&tensors[i]), text_free(&shapes[i]), text_free(&lines[i]);
    }
    ck_assert(clean > trials / 10 && clean < trials - trials / 10);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_removed_wait_is_caught, 0, 5);
    tcase_add_loop_test(tests, each_case, 0, COUNT_OF(cases));
    tcase_add_test(tests, footprints_are_exact);
}
