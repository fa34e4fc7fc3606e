/* The wafer family's instructions: their text and bytes, and the code that is refused. */
#include "targets/encoding.h"
#include "targets/wafer_isa.h"
#include "tests/unit/targets/helpers.h"

#define PROGRAM(body) ".target \"wafer\"\ncores 0, 0, 4, [2, 4]\n" body "\nend\nhalt\n"

static const char *const lines[] = {
    "coord r2, 1",
    "among [0, r3], [2, 4]",
    "buffer 64, 128, 3",
    "resident 0, 64",
    "preload spad.i8[0: 1], const.i8[r2: 3], [5]",
    "in spad.f32[0: 1], host.f32[r2: 1], [r3], 1",
    "in.pad spad.f16[0: 1], const.f16[-2: 1], [4], [1], [3], f16(-inf), 0",
    "out host.i64[8: 1], spad.i64[0: -1], [2], 0",
    "send msg.f32[r2: 8, 1], spad.f32[0: 4, 1], [2, 4], r5, 1048575",
    "send.kept msg.i8[0], spad.i8[0], [], 2, 4",
    "recv spad.bool[0], msg.bool[7], [], 1, 3",
    "recv.pad spad.f32[0: 1], msg.f32[r2: 1], [6], [r3], [r4], f32(0), 0, 9",
    "multicast spad.u8[0: 1], [9], r7, 0",
    "reduce.min spad.bf16[0: 1], [9], 1",
    "vec.pick spad.f32[0: 1, 0], spad.f32[64: 1, 4], spad.i32[32: 0, 0], [4, 8], 0, r2, 100",
    "vec.dot spad.i32[0: 1, 0], spad.i8[64: 0, 1], spad.u8[96: 1, 4], [4, 4], r2",
};

static Program *program_with(const char *line)
{
    Text text = {0};
    text_format(&text, PROGRAM("%s"), line);
    Program *program = assemble(text.data);
    text_free(&text);
    return program;
}

START_TEST(instructions_survive_text_and_binary)
{
    Program *program = program_with(lines[_i]);
    Text printed = {0};
    program_print_instruction(&printed, program, 1);
    ck_assert_str_eq(printed.data, lines[_i]);
    assert_round_trip(program);
    text_free(&printed);
    program_destroy(program);
}

/* Worked from docs/program-file.md. */
START_TEST(bit_patterns_are_fixed)
{
    static const uint32_t expected[] = {0x00040010, 0,          0,      4 << 2, 2,          2 << 2,
                                        4 << 2, /* cores */
                                        0x00050032, 0x00010601, 9,      1 << 2, 0x00010401, 0,
                                        1 << 2,     1,          3 << 2, 1 << 2, 7 << 2, /* send */
                                        0x00000012, 0x00000001};
    Program *program = program_with("send msg.f32[r2: 1], spad.f32[0: 1], [3], 1, 7");
    Text words = {0};
    isa_encode(&words, &program->code);
    ck_assert_uint_eq(words.length, sizeof expected);
    ck_assert_mem_eq(words.data, expected, sizeof expected);
    ck_assert_int_eq(wafer_code_bytes(&program->code, 0, 3), sizeof expected - 4);
    text_free(&words);
    program_destroy(program);
}

#define ON_WAFER(text) ".target \"wafer\"\n" text "\nhalt"

static const char *const refused[][2] = {
    {PROGRAM("mat.mul spad.f32[0: 0], spad.f32[4: 1], spad.f32[64: 1], [4], 0"),
     "the matrix unit of wafer has no format for f32; use vec.dot"},
    {ON_WAFER("coord r2, 0"), "test.kasm:2:1: coord: it can stand only after `cores`"},
    {PROGRAM("peek r2, 0, 0"), "it can stand only between programs"},
    {ON_WAFER("jump .in\ncores 0, 0, 1, []\n.in: end"), "its target lies inside a program"},
    {ON_WAFER("jump .far\nhalt\n.far:"), "target is 2, expected 0 to 1"},
    {ON_WAFER("end"), "it can stand only after `cores`"},
    {ON_WAFER("cores 0, 0, 1, []"), "its program lacks an `end`"},
    {ON_WAFER("cores 0, 0, 1, []\ncores 1, 0, 1, []\nend"),
     ":2:1: cores: its program lacks an `end`"},
    {PROGRAM("halt"), "it stands before its program's `end`"},
    {ON_WAFER("cores r2, 0, 1, []\nend"), "x cannot come from a register"},
    {ON_WAFER("cores 0, 0, 0, []\nend"), "width is 0, expected 1 to 2048"},
    {ON_WAFER("cores 0, 0, 1, [0]\nend"), "grid needs at most 8 positive numbers"},
    {ON_WAFER("cores 0, 0, 1, [r2]\nend"), "grid needs"},
    {ON_WAFER("cores 0, 0, 1, [1, 1, 1, 1, 1, 1, 1, 1, 1]\nend"), "grid needs"},
    {ON_WAFER("cores 0, 0, 1, [65536, 65536]\nend"), "whose product fits a mesh"},
    {ON_WAFER("cores 510, 0, 3, [3]\nend"),
     "its 3x1 cores at (510, 0) reach outside the mesh of 512x512"},
    {ON_WAFER("cores 0, 510, 2, [5]\nend"), "its 2x3 cores at (0, 510) reach outside"},
    {ON_WAFER(".set \"defects.dead=9,9\"\ncores 0, 0, 512, [512]\nend"),
     "mesh of 511x512 live cores"},
    {ON_WAFER("cores 0, 0, 1, []\njump .there\nend\n.there:"), "target is 3, expected 1 to 2"},
    {ON_WAFER("cores 0, 0, 1, []\ncoord r2, 0\nend"), "the grid has no dimensions"},
    {PROGRAM("coord r2, 2"), "dimension is 2, expected 0 to 1"},
    {PROGRAM("among [0], [1]"), "its bounds have rank 1, but the grid has rank 2"},
    {PROGRAM("buffer r2, 4, 1"), "address cannot come from a register"},
    {PROGRAM("buffer 0, 4, 0"), "copies is 0, expected 1 to 256"},
    {PROGRAM("in spad.f32[0], host.f32[0], [], 2"), "route is 2, expected 0 to 1"},
    {PROGRAM("send msg.f32[0], spad.f32[0], [], 1, r2"), "channel cannot come from a register"},
    {PROGRAM("send msg.f32[0], spad.i32[0], [], 1, 0"), "a transfer keeps the type"},
    {PROGRAM("vec.copy spad.f32[0], host.f32[0], []"), "its space is host, expected"},
    {PROGRAM("vec.copy spad.f32[0], msg.f32[0], []"), "its space is msg, expected"},
    {PROGRAM("preload spad.f32[0], host.f32[0], []"), "its space is host, expected const"},
    {PROGRAM("reduce.add spad.bool[0], [], 0"), "it does not take operands of type bool"},
    {PROGRAM("vec.pick spad.f32[0], spad.f32[0], spad.i32[0], [], 0, 0, 1"),
     "needs a last dimension"},
    {PROGRAM("vec.pick spad.f32[0: 0], spad.f32[0: 1], spad.i8[0: 0], [1], 0, 0, 1"),
     "expected i32 or i64"},
    {PROGRAM("recv spad.f32[0], msg.f32[0], [], 0, 5\nend\ncores 9, 9, 1, []\nrecv spad.f32[0], "
             "msg.f32[0], [], 0, 5"),
     "channel 5 already leads to the program at instruction 0"},
};

START_TEST(invalid_code_is_refused)
{
    Error error = {0};
    ASSERT_FAILS(assembly_parse("test.kasm", refused[_i][0], NULL, &error), &error, refused[_i][1]);
}

/* Five cores in rows of two leave (1, 2) free. */
START_TEST(grids_meet_only_where_they_share_a_core)
{
    CoreGrid five = {{0, 0}, 2, 1, {5}};
    for (int i = 0; i < 16; i++) {
        CoreGrid one = {{i % 4, i / 4}, 1};
        bool is_shared = (i % 4 < 2 && i / 4 < 2) || i == 8;
        ck_assert(grids_meet(&five, &one) == is_shared && grids_meet(&one, &five) == is_shared);
    }
}

START_TEST(the_reference_page_is_current)
{
    Text text = {0};
    wafer_print_reference(&text);
    assert_page_ends_with("isa-wafer.md", "", text.data);
    text_free(&text);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, instructions_survive_text_and_binary, 0, COUNT_OF(lines));
    tcase_add_test(tests, bit_patterns_are_fixed);
    tcase_add_loop_test(tests, invalid_code_is_refused, 0, COUNT_OF(refused));
    tcase_add_test(tests, grids_meet_only_where_they_share_a_core);
    tcase_add_test(tests, the_reference_page_is_current);
}
