/* IR text: what it looks like, that it parses back, and how damage is reported. */
#include "ir/text.h"
#include "tests/unit/testing.h"

static const char graph_text[] = "graph \"decode\" {\n"
                                 "  length l0 \"past\" from 0 to 9\n"
                                 "  length l1 \"past + 1\" from 1 to 10 = \"past\" * 1 + 1\n"
                                 "  %0 : f32[9,2] = input \"a \\\"b\\\"\\x1b\"\n"
                                 "  %1 : f32[1,2] = constant [-0, 1e-05]\n"
                                 "  %2 : f32[9,2] = add %0, %1 inside %3                  "
                                 "                from \"Add_0\", \"größe\"\n"
                                 "  %3 : f32[1,2] = reduce %2 op=max axes=[0]\n"
                                 "  output \"y\" = %3\n"
                                 "  port input \"a \\\"b\\\"\\x1b\" axis 0 l0\n"
                                 "}\n";

static const char tile_text[] =
    "graph \"main\" {\n"
    "  %0 : i64[5] = iota\n"
    "}\n\ntiles {\n"
    "  tensor @0     constant    i64[5]                   at 0          \"w\" = %0\n"
    "  tensor @1     output      i64[7]                   \"y\"\n\n"
    "  kernel \"k\" overlapped from \"Pad_0\" {\n"
    "    buffer $0   scratchpad  i64[4] copies=2          at 64\n"
    "    for i0, n0 parallel to=7 step=4 {\n"
    "      fresh         $0\n"
    "      load.pad      $0[0: 1], @0[i0-2: 1], i64(-1) shape=[n0] low=[-i0+2] high=[-i0+7]\n"
    "      signal load   semaphore=0 count=1\n"
    "      wait store    semaphore=0 count=1\n"
    "      store         @1[i0: 1], $0[0: 1] shape=[n0]\n"
    "    }\n"
    "  }\n"
    "}\n";

static void assert_prints_as(const char *text, const char *expected)
{
    Error error = {0};
    IrModule module;
    Text printed = {0};
    ASSERT_OK(ir_parse(&module, "in.kir", text, strlen(text), &error) &&
                  ir_print(&printed, &module, NULL, &error),
              &error);
    ck_assert_str_eq(printed.data, expected);
    text_free(&printed);
    ir_graph_destroy(module.graph);
}

START_TEST(text_parses_back_unchanged)
{
    assert_prints_as(graph_text, graph_text);
    assert_prints_as(tile_text, tile_text);
}

START_TEST(text_may_be_typed_freely)
{
    assert_prints_as("\xef\xbb\xbf// mine\r\ngraph \"g\"{\t%in:u8[ 2 ]=input \"x\" // "
                     "it\r\n%out:u8[2]=neg %in\r\noutput \"y\"=%out}",
                     "graph \"g\" {\n  %0 : u8[2] = input \"x\"\n  %1 : u8[2] = neg %0\n  output "
                     "\"y\" = %1\n}\n");
}

START_TEST(large_constants_go_to_the_side_file_once)
{
    Error error = {0};
    IrModule module, parsed;
    const char *text =
        "graph \"g\" { %0 : u8[9] = constant [1,2,3,4,5,6,7,8,9] output \"y\" = %0 }";
    ASSERT_OK(ir_parse(&module, "in.kir", text, strlen(text), &error), &error);
    OutputFile file;
    ASSERT_OK(output_open(&file, test_path("side.bin"), &error), &error);
    IrSideFile side = {"side.bin", output_sink(&file)};
    Text first = {0}, second = {0}, third = {0};
    ir_print(&first, &module, &side, &error);
    ir_print(&second, &module, &side, &error);
    ASSERT_OK(output_finish(&file, &error), &error);
    ck_assert_int_eq(side.size_bytes, 9);
    ASSERT_CONTAINS(second.data, "constant \"side.bin\" at 0");
    ASSERT_OK(ir_parse_file(&parsed, test_file("out.kir", second.data), &error), &error);
    ck_assert_mem_eq(ir_graph_node(parsed.graph, 0)->data, "\1\2\3\4\5\6\7\10\11", 9);
    ir_print(&third, &parsed, NULL, &error);
    ck_assert_str_eq(third.data, first.data);
    ir_graph_destroy(parsed.graph);
    test_file("side.bin", "123456789");
    ASSERT_FAILS(ir_parse_file(&parsed, test_path("out.kir"), &error), &error,
                 "holds other values");
    test_file("side.bin", "short");
    ASSERT_FAILS(ir_parse_file(&parsed, test_path("out.kir"), &error), &error, "too short");
    text_free(&first), text_free(&second), text_free(&third);
    arena_free(&side.arena);
    ir_graph_destroy(module.graph);
}

#define GRAPH(lines) "graph \"g\" {\n%x : f32[2,3] = input \"x\"\n" lines "\n}"
#define TILES(lines)                                                                            \
    "graph \"g\" {} tiles { tensor @0 input f32[4] \"x\"\nkernel \"k\" { buffer $0 scratchpad " \
    "f32[4] buffer $1 scratchpad i8[4]\n" lines "\n}}"

static const char *const refusals[][2] = {
    {"", "in.kir:1:1: expected \"graph\", found the end of the file"},
    {GRAPH("%y : f32[2,3] = tahn %x"), "in.kir:3:17: unknown op tahn; did you mean tanh?"},
    {"// ends in CR\rgraph \"g\" {\r%", "in.kir:3:2: expected a name"},
    {GRAPH("%y : f32[2,3] = exp %z"), "in.kir:3:22: %z is not defined"},
    {GRAPH("%x : f32[2,3] = exp %x"), "%x is defined twice"},
    {GRAPH("%y : f32[3,2] = exp %x"), "in.kir:3:2: the op gives the type f32[2,3]"},
    {GRAPH("%y : f32[2,3] = add %x"), "the number of inputs is wrong"},
    {GRAPH("%y : f32[2,3] = and %x, %x"), "the element types do not suit"},
    {GRAPH("%y : f32[7] = reshape %x"), "another number of elements"},
    {GRAPH("%y : f32[2,3] = transpose %x order=[1,1]"), "not a permutation"},
    {GRAPH("%y : f32[2,2] = slice %x starts=[0,1] steps=[1,2]"), "the slice leaves the input"},
    {GRAPH("%y : f32[2,6] = broadcast %x"), "only a size of 1 can repeat"},
    {GRAPH("%y : f32[2,3] = reduce %x op=sub axes=[0]"), "must be add, mul, max or min"},
    {GRAPH("%y : f32[2] = constant [1]"), "the constant has 1 values, expected 2"},
    {GRAPH("%y : u8[1] = constant [256]"), "expected a value of type u8"},
    {GRAPH("%y : f32[9] = constant \"../a\" at 0"), "must lie beside the text"},
    {GRAPH("%y : f32[1099511627776,2] = input \"y\""), "more than 1099511627776 elements"},
    {GRAPH("%y : f32[2,3] = exp %x inside %x"),
     "in.kir:3:32: a value can only be inside a later one"},
    {GRAPH("%y : i64[] = length length=[0]"), "length"},
    {TILES("load $0[0: 1], @0[i0: 1] shape=[4]"),
     "in.kir:3:19: expected a number, or a variable of an enclosing loop"},
    {TILES("load $0[0: 1], @0[0: 1] shape=[2,2]"), "a stride for each dimension"},
    {TILES("load $1[0: 1], @0[0: 1] shape=[4]"), "types do not suit"},
    {TILES("load $2[0: 1], @0[0: 1] shape=[4]"), "is not declared"},
    {TILES("map exp $0[0: 1], @0[0: 1] shape=[4]"),
     "in.kir:3:1: map: an operand is of the wrong kind"},
    {TILES("store @0[0: 1], $0[0: 1] shape=[4]"), "inputs and constants cannot be written"},
    {TILES("for i0, n0 parallel to=4 step=0 { }"), "a step is a positive number"},
    {TILES("wait load semaphore=0 count=1"), "needs an overlapped kernel"},
    {"graph \"g\" {} tiles { tensor @0 output f32[4] \"y\" await \"a\" @0, @0 pending=0 }",
     "an await needs several chips"},
};

START_TEST(bad_text_is_refused_with_its_place)
{
    Error error = {0};
    IrModule module;
    ASSERT_FAILS(ir_parse(&module, "in.kir", refusals[_i][0], strlen(refusals[_i][0]), &error),
                 &error, refusals[_i][1]);
}

/* Whatever is accepted has been verified, so it must print. */
static void parse_damaged(const char *text, size_t size)
{
    Error error = {0};
    IrModule module;
    Text printed = {0};
    if (ir_parse(&module, "in.kir", text, size, &error))
        ASSERT_OK(ir_print(&printed, &module, NULL, &error), &error);
    else
        ASSERT_CONTAINS(error_message(&error), "in.kir");
    ir_graph_destroy(module.graph);
    text_free(&printed);
    error_clear(&error);
}

START_TEST(damaged_text_never_crashes)
{
    char text[sizeof tile_text + sizeof graph_text];
    size_t size = _i ? sizeof tile_text - 1 : sizeof graph_text - 1;
    for (size_t at = 0; at < size; at++) {
        memcpy(text, _i ? tile_text : graph_text, size);
        parse_damaged(text, at);
        for (const char *damage = "9-}]\" x%"; *damage; damage++) {
            text[at] = *damage;
            parse_damaged(text, size);
        }
    }
}

START_TEST(the_reference_page_is_current)
{
    Text page = {0};
    ir_print_reference(&page);
    assert_page_ends_with("ir-reference.md", "", text_string(&page));
    text_free(&page);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, text_parses_back_unchanged);
    tcase_add_test(tests, text_may_be_typed_freely);
    tcase_add_test(tests, large_constants_go_to_the_side_file_once);
    tcase_add_loop_test(tests, bad_text_is_refused_with_its_place, 0, COUNT_OF(refusals));
    tcase_add_loop_test(tests, damaged_text_never_crashes, 0, 2);
    tcase_add_test(tests, the_reference_page_is_current);
}
