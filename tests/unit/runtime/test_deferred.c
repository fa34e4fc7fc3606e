/* A plain run puts off loads of weights, and must give what a checked one does. */
#include "tests/unit/runtime/running.h"

/* Constant i is i mod 7. The tiles are 64 x 64 of a matrix with rows of 128, so element (r, c) of
 * the left one is (2r + c) mod 7, and of the right one (2r + c + 1) mod 7. */
#define LOAD_LEFT "dma.load spad.f32[0: 64, 1], const.f32[0: 128, 1], [64, 64] fence\n"
#define LOAD_RIGHT "dma.load spad.f32[0: 64, 1], const.f32[256: 128, 1], [64, 64] fence\n"
/* Adds up the first three rows. */
#define SUM_AT(address)                                                                          \
    " vec.dot acc.f32[0: 1, 0], spad.f32[40000: 0, 1], spad.f32[" #address ": 1, 64], [64, 3], " \
    "0\n"
#define SUM SUM_AT(0)

static const struct {
    const char *code;
    double sums[2];
} cases[] = {
    {LOAD_LEFT SUM, {0 + 2 + 4, 1 + 3 + 5}},
    {LOAD_LEFT LOAD_RIGHT SUM, {1 + 3 + 5, 2 + 4 + 6}},
    {LOAD_LEFT SUM_AT(256), {2 + 4 + 6, 3 + 5 + 0}},
    {LOAD_LEFT "vec.copy spad.f32[4: 1], f32(100), [1]" SUM, {0 + 2 + 4, 100 + 3 + 5}},
    {LOAD_LEFT SUM "vec.copy acc.f32[0: 1], spad.f32[256: 1], [2]", {2, 3}},
    /* The right tile lies over all but the first row of the left. */
    {LOAD_LEFT "dma.load spad.f32[256: 64, 1], const.f32[256: 128, 1], [64, 64] fence" SUM,
     {0 + 1 + 3, 1 + 2 + 4}},
    /* A smaller tile leaves the rest of the one before. */
    {"dma.load spad.f32[0: 64, 1], const.f32[0: 128, 1], [65, 64] fence\n" LOAD_RIGHT
     "vec.copy acc.f32[0: 1], spad.f32[16380: 1], [2]",
     {(2 * 63 + 63 + 1) % 7, 2 * 64 % 7}},
    /* A product of the matrix unit, whose depth has two dimensions: rows 0, 1, 2 and 3. */
    {LOAD_LEFT "vec.copy spad.f32[40012: 1], f32(1), [1] fence\n"
               "mat.mul acc.f32[0: 2, 1, 0, 0], spad.f32[40000: 0, 0, 2, 1], spad.f32[0: 0, 1, "
               "128, 64], [1, 2, 2, 2], 0",
     {0 + 2 + 4 + 6, 1 + 3 + 5 + 0}},
    /* Its steps pass from one row of the tile into the next: elements 0, 40 and 80. */
    {LOAD_LEFT "vec.dot acc.f32[0: 1, 0], spad.f32[40000: 0, 1], spad.f32[0: 1, 40], [2, 3], 0",
     {0 + 40 % 7 + (2 + 16) % 7, 1 + 41 % 7 + (2 + 17) % 7}},
    /* More are waiting than can be put off. */
    {LOAD_LEFT ".more: madd r3, r2, 16384, 65536\n"
               "dma.load spad.f32[r3: 64, 1], const.f32[256: 128, 1], [64, 64]\n"
               "add r2, r2, 1  branch.lt r2, 40, .more  fence" SUM,
     {0 + 2 + 4, 1 + 3 + 5}},
};

static Text list_constants(void)
{
    Text data = {0};
    for (int i = 0; i < 65 * 128; i++)
        text_format(&data, "%s%d", i ? ", " : "", i % 7);
    return data;
}

START_TEST(weights_are_read_as_if_they_had_been_loaded)
{
    Text data = list_constants();
    expect_values(program_of(".data f32 %s\n"
                             ".entry \"main\" .output \"y\" f32[2] at 0\n"
                             "vec.copy spad.f32[40000: 1], f32(1), [3] %s\n"
                             "fence  dma.store dram.f32[0: 1], acc.f32[0: 1], [2]",
                             text_string(&data), cases[_i].code),
                  cases[_i].sums, 2);
    text_free(&data);
}

/* Task t sums three rows of a staged tile that starts at column t, and leaves a tile that starts at
 * column t + 1 for the next kernel. That also reads one which was loaded before the tasks. */
static const char tasks[] =
    ".entry \"main\" .output \"y\" f32[9] at 0\n"
    "vec.copy spad.f32[40000: 1], f32(1), [3]\n"
    "dma.load spad.f32[20000: 64, 1], const.f32[20: 128, 1], [64, 64] fence\n"
    ".kernel \"tasks\" .tasks 4 staging 16384, 256\n"
    ".next: fence  madd r3, r2, 4, 0  madd r4, r2, 4, 4  madd r5, r2, 16384, 65536\n"
    "dma.load spad.f32[0: 64, 1], const.f32[r3: 128, 1], [64, 64]\n"
    "dma.load spad.f32[r5: 64, 1], const.f32[r4: 128, 1], [64, 64] fence" SUM
    "fence  dma.store dram.f32[r3: 1], acc.f32[0: 1], [1]\n"
    "add r2, r2, 1  branch.lt r2, 4, .next .endtasks fence .end\n"
    ".kernel \"after\"\n"
    "dma.store dram.f32[16: 1], spad.f32[65536: 4096], [4]\n"
    "dma.store dram.f32[32: 1], spad.f32[20000: 1], [1] .end\n";

START_TEST(tiles_outlast_the_threads_that_loaded_them)
{
    Text data = list_constants();
    Program *program = program_of(".data f32 %s\n%s", text_string(&data), tasks);
    Error error = {0};
    Machine *machine = machine_create(program, &(MachineOptions){.threads = _i}, &error);
    Tensor y;
    ASSERT_OK(machine && machine_run(machine, program->entries.items, NULL, &y, &error), &error);
    ck_assert_mem_eq(y.data, ((float[]){0 + 2 + 4, 1 + 3 + 5, 2 + 4 + 6, 3 + 5 + 0, 1, 2, 3, 4, 5}),
                     sizeof(float[9]));
    machine_destroy(machine);
    expect_pass(program, CHECKED);
    text_free(&data);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, tiles_outlast_the_threads_that_loaded_them, 1, 5);
    tcase_add_loop_test(tests, weights_are_read_as_if_they_had_been_loaded, 0, COUNT_OF(cases));
}
