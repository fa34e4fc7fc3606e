/* Kernels that repeat are stored once, and come back whole. */
#include "targets/program_parts.h"
#include "tests/unit/targets/helpers.h"

/* Each layer reads further on, and has one number that is unlike any other. */
static Program *layers(int count)
{
    Text text = {0};
    text_add(&text, ".dram 1048576 .entry \"main\"\n");
    for (int i = 0; i < count; i++) {
        text_format(&text, ".kernel \"k%d\"\n", i);
        for (int row = 0; row < 10; row++)
            text_format(&text, "dma.load spad.f32[%d: 1], dram.f32[%d: 1], [4]\n", 16 * row,
                        160 * i + 16 * row);
        text_format(&text, "add r2, r2, %d .end\n", i * i - 50);
    }
    text_add(&text, "halt\n");
    for (int i = 0; i < count; i++)
        text_format(&text, ".tiles %d holds 0, 0, 0, 0 \"load @%d 007 %d123456789012345678901\"\n",
                    i, 1000 - i, i);
    Program *program = assemble(text_string(&text));
    text_free(&text);
    return program;
}

static size_t section_bytes(const Part *part, int count)
{
    Program *program = layers(count);
    Text bytes = {0};
    part->write(&bytes, program);
    size_t size = bytes.length;
    text_free(&bytes);
    program_destroy(program);
    return size;
}

/* The routine's number, the layer's address and its own number. */
START_TEST(a_further_layer_takes_a_word_for_each_thing_that_differs)
{
    ck_assert_uint_eq(section_bytes(&part_code, 21) - section_bytes(&part_code, 20), 3 * 4);
}

/* There are more layers than one routine may serve. */
START_TEST(every_layer_loads_as_it_was_saved)
{
    Program *saved = layers(600);
    Error error = {0};
    ASSERT_OK(program_save(saved, test_path("layers.kiln"), NULL, &error), &error);
    Program *loaded = program_load(test_path("layers.kiln"), &error);
    ASSERT_OK(loaded, &error);
    ck_assert_int_eq(loaded->code.count, 600 * 11 + 1);
    Text before = {0}, after = {0};
    for (int i = 0; i < saved->code.count; i++) {
        program_print_instruction(&before, saved, i);
        program_print_instruction(&after, loaded, i);
    }
    assert_same_bytes(&before, &after);
    for (int i = 0; i < 600; i++)
        ck_assert_str_eq(loaded->kernels.items[i].tiles, saved->kernels.items[i].tiles);
    text_free(&before);
    text_free(&after);
    program_destroy(saved);
    program_destroy(loaded);
}

/* Reads words as a section of code, followed by so many uses of its first routine. */
static bool read_words(const uint32_t *words, int count, int uses, Error *error)
{
    Program *program = assemble(".entry \"main\" halt");
    Text bytes = {0};
    for (int i = 0; i < count + uses; i++)
        record_put_u32(&bytes, i < count ? words[i] : 1);
    part_code.read(&(RecordReader){(const uint8_t *)bytes.data, bytes.length, error}, program);
    text_free(&bytes);
    program_destroy(program);
    return !error_failed(error);
}

#define READ_WORDS(uses, error, ...) \
    read_words((const uint32_t[]){__VA_ARGS__}, COUNT_OF(((uint32_t[]){__VA_ARGS__})), uses, error)

START_TEST(damaged_routines_are_refused)
{
    Error error = {0};
    ASSERT_OK(READ_WORDS(255, &error, 0, 0, 0), &error);
    ASSERT_FAILS(READ_WORDS(256, &error, 0, 0, 0), &error, "used more than 255 times");
    ASSERT_FAILS(READ_WORDS(0, &error, 0, 0, 0, 2), &error, "the number of a routine");
    ASSERT_FAILS(READ_WORDS(0, &error, 0, 1, 0, 1, 0), &error, "the number of a parameter");
    ASSERT_FAILS(READ_WORDS(0, &error, 0, 2, 3, 0, 3, 0, 0), &error, "do not ascend");
    ASSERT_FAILS(READ_WORDS(2, &error, 0, 1, 0, 0, 0), &error, "a word that it does not have");
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_further_layer_takes_a_word_for_each_thing_that_differs);
    tcase_add_test(tests, every_layer_loads_as_it_was_saved);
    tcase_add_test(tests, damaged_routines_are_refused);
}
