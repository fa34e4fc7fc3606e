/* Assembling and disassembling whole programs. */
#include "tests/unit/targets/helpers.h"

static void assert_prints(const char *source, const char *expected)
{
    Program *program = assemble(source);
    Text text = {0};
    Error error = {0};
    ASSERT_OK(assembly_print(&text, program, NULL, &error), &error);
    ASSERT_CONTAINS(text.data, expected);
    assert_round_trip(program);
    text_free(&text);
    program_destroy(program);
}

START_TEST(signatures_and_constants_print)
{
    assert_prints(sample_program, ".set \"scratchpad.size=48 KiB\"\n");
    assert_prints(sample_program, ".entry  \"first\" at .L0\n"
                                  ".length \"n\" from 0 to 4 // in r2\n"
                                  ".input  \"x\" f32[\"n\" <= 4, 2] at 0\n");
    assert_prints(sample_program, ".hex \"0000c03f 000000c0\" // 0\n");
}
END_TEST

START_TEST(loops_are_indented)
{
    assert_prints("fence outer: set r3, 0 inner: add r3, r3, 1 branch.lt r3, 4, inner "
                  "branch.ne r2, 0, outer jump done done: halt",
                  ".L0:\n"
                  "    fence\n"
                  "    .L1:\n"
                  "        set            r3, 0\n"
                  "        .L2:\n"
                  "            add            r3, r3, 1\n"
                  "            branch.lt      r3, 4, .L2\n"
                  "        branch.ne      r2, 0, .L1\n"
                  "    jump           .L6\n"
                  ".L6:\n"
                  "    halt\n");
}
END_TEST

START_TEST(kernels_may_be_empty_or_apart_and_entries_in_any_order)
{
    assert_prints(".entry \"late\" at b .entry \"early\" at a "
                  ".kernel \"0\" .kernel \"1\" a: fence .end fence .kernel \"2\" .end fence "
                  ".kernel \"3\" b: halt .kernel \"4\"",
                  ".kernel \"0\"\n\n.kernel \"1\"\n.L0:\n    fence\n.end\n    fence\n");
}
END_TEST

START_TEST(names_stand_for_numbers_registers_and_semaphores)
{
    assert_prints(".define i r9 .define ready s4 .define n -3 .data i8 1 .align 4 .constant bias "
                  "madd i, i, n, bias signal vector, ready, 1 "
                  "vec.add spad.i8[0], i8(n), i8(i), [] halt",
                  "    madd           r9, r9, -3, 4\n"
                  "    signal         vector, s4, 1\n"
                  "    vec.add        spad.i8[0], i8(-3), i8(r9), []\n");
}
END_TEST

START_TEST(constants_are_laid_end_to_end)
{
    test_file("more.bin", "xy");
    Error error = {0};
    Program *program =
        assembly_parse(test_path("t.kasm"),
                       ".target \"systolic\" .data i16 -2, 258 .zero 1 .hex \"aB 0c\" "
                       ".incbin \"more.bin\" .align 4 .data bool true halt",
                       NULL, &error);
    ASSERT_OK(program, &error);
    ck_assert_int_eq(program->constants.size_bytes, 13);
    ck_assert_mem_eq(program->constants.bytes, "\xfe\xff\x02\x01\0\xab\x0cxy\0\0\0\x01", 13);
    program_destroy(program);
}
END_TEST

START_TEST(large_constants_need_a_side_file)
{
    Program *program = assemble(".data u8 7 .zero 4096 halt");
    assert_round_trip(program);
    Text text = {0};
    Error error = {0};
    ASSERT_OK(assembly_print(&text, program, NULL, &error), &error);
    ASSERT_CONTAINS(text.data, ".omitted 4097");
    ASSERT_FAILS(assembly_parse("t", text.data, NULL, &error), &error, "with -o FILE");
    ASSERT_FAILS(assembly_print(&text, program, &(AssemblySideFile){"/dev/full"}, &error), &error,
                 "No space left");
    text_free(&text);
    program_destroy(program);
}
END_TEST

START_TEST(the_target_comes_from_a_file_or_the_caller)
{
    test_file("chip.xml", "<target extends=\"systolic\"><matrix rows=\"4\"/></target>");
    const char *path = test_file("t.kasm", ".target \"chip.xml\" .set \"matrix.cols=2\" halt");
    Error error = {0};
    Target other = SYSTOLIC("matrix.rows=24");
    Program *own = assembly_load(path, NULL, &error), *moved = assembly_load(path, &other, &error);
    ASSERT_OK(own && moved, &error);
    ck_assert(own->target.matrix.rows == 4 && own->target.matrix.cols == 2);
    ck_assert(moved->target.matrix.rows == 24 && moved->target.matrix.cols == 128);
    ASSERT_OK(program_save(own, path, NULL, &error), &error);
    ASSERT_FAILS(assembly_load(path, NULL, &error), &error, "a compiled program, not assembly");
    program_destroy(own);
    program_destroy(moved);
}
END_TEST

START_TEST(the_example_assembles)
{
    Error error = {0};
    Program *program =
        assembly_load(KILN_SOURCE_DIR "/examples/assembly/matmul.kasm", NULL, &error);
    ASSERT_OK(program, &error);
    assert_round_trip(program);
    program_destroy(program);
}
END_TEST

#define BODY(text) ".target \"systolic\"\n" text
#define SEVENTEEN "1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1"

static const char *const mistakes[][2] = {
    {"", "t:1:1: expected a first line such as .target \"systolic\""},
    {".target \"sistolic\"", "t:1:9: unknown target \"sistolic\"; did you mean \"systolic\"?"},
    {".target halt", "t:1:1: target.family is missing"},
    {BODY(".set \"vector.lanes=0\""), "t:2:6: vector.lanes=\"0\": out of range"},
    {BODY("halt .set \"vector.lanes=1\""), "come before everything else"},
    {BODY(""), "at least one instruction"},
    {BODY("  matmul"), "t:2:3: unknown instruction \"matmul\"; did you mean \"mat.mul\"?"},
    {BODY(".inptu"), "did you mean \".input\"?"},
    {BODY("add r1, r2\nhalt"), "t:2:1: add takes 3 operands, between commas: result, a, b"},
    {BODY("set r1, 2, 3"), "set takes 2 operands"},
    {BODY("set 1, 2"), "t:2:5: expected a register"},
    {BODY("set r1, s2"), "expected a number or a register"},
    {BODY("set r1, 99999999999999999999"), "at most 64 bits"},
    {BODY(".define rows 4 set r1, row"), "unknown name \"row\"; did you mean \"rows\"?"},
    {BODY(".define r1 4"), "the name of a register"},
    {BODY(".loop: jump .lopo"), "t:2:13: unknown label \".lopo\"; did you mean \".loop\"?"},
    {BODY("a:\na: halt"), "t:3:1: a is already defined on line 2"},
    {BODY("jump out out:"), "there is no instruction 1"},
    {BODY("fence"), "t:2:1: fence: control would run off the end"},
    {BODY("wait matrx, s0, 1"), "did you mean \"matrix\"?"},
    {BODY("dma.load sram.f32[0]"), "unknown space \"sram\""},
    {BODY("dma.load spad.f33[0]"), "expected an element type"},
    {BODY("dma.load [0]"), "expected a tensor"},
    {BODY("dma.load spad.f32[0: " SEVENTEEN "]"), "at most 16 dimensions"},
    {BODY(".input \"x\" f32[" SEVENTEEN "] at 0"), "too many elements or dimensions"},
    {BODY(".input \"x\" f32[99999999, 99999999] at 0"), "too many elements or dimensions"},
    {BODY(".dram 4\n.input \"x\" f32[2] at 0 halt"), "t:3:8: entry \"main\": input \"x\": its 8"},
    {BODY(".model { node \"a\" \"Add\" lost }"), "what became of the node"},
    {BODY(".tiles 0 holds 0, 0, 0, 0"), "no .kernel of that number"},
    {BODY(".data u8 256"), "expected a value of type u8"},
    {BODY(".hex \"abc\""), "pairs of hexadecimal digits"},
    {BODY(".zero 9223372036854775807"), "larger than dram.size"},
    {BODY(".incbin \"absent.bin\""), "t:2:9: cannot open absent.bin"},
};

START_TEST(mistakes_are_located_and_explained)
{
    Error error = {0};
    ASSERT_FAILS(assembly_parse("t", mistakes[_i][0], NULL, &error), &error, mistakes[_i][1]);
}
END_TEST

START_TEST(cut_or_garbled_text_assembles_or_gives_an_error)
{
    Text text = {0};
    text_add(&text, sample_program);
    for (size_t at = 0; at < text.length; at++) {
        for (int i = 0; i < 6; i++) {
            Error error = {0};
            text.data[at] = "\0 9\",."[i];
            Program *program = assembly_parse("t", text.data, NULL, &error);
            ck_assert((program != NULL) != error_failed(&error));
            program_destroy(program);
            error_clear(&error);
        }
        text.data[at] = sample_program[at];
    }
    text_free(&text);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, signatures_and_constants_print);
    tcase_add_test(tests, loops_are_indented);
    tcase_add_test(tests, kernels_may_be_empty_or_apart_and_entries_in_any_order);
    tcase_add_test(tests, names_stand_for_numbers_registers_and_semaphores);
    tcase_add_test(tests, constants_are_laid_end_to_end);
    tcase_add_test(tests, large_constants_need_a_side_file);
    tcase_add_test(tests, the_target_comes_from_a_file_or_the_caller);
    tcase_add_test(tests, the_example_assembles);
    tcase_add_loop_test(tests, mistakes_are_located_and_explained, 0, COUNT_OF(mistakes));
    tcase_add_test(tests, cut_or_garbled_text_assembles_or_gives_an_error);
}
