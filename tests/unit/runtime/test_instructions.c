/* Every instruction, against values worked out by hand. */
#include "support/scalar.h"
#include "tests/unit/runtime/running.h"

/* Loads `data` into the scratchpad at 0, runs `body`, and outputs what is in the accumulator. */
static Program *on_chip(const char *type, const char *data, const char *body,
                        const char *result_type, int count)
{
    int data_count = 1;
    for (const char *c = data; *c; c++)
        data_count += *c == ',';
    return program_of(".output \"y\" %s[%d] at 0  .data %s %s\n"
                      "dma.load spad.%s[0: 1], const.%s[0: 1], [%d]  fence\n %s\n"
                      "fence  dma.store dram.%s[0: 1], acc.%s[0: 1], [%d]",
                      result_type, count, type, data, type, type, data_count, body, result_type,
                      result_type, count);
}

#define EXPECT(type, data, body, result_type, ...)                                             \
    EXPECT_VALUES(on_chip(type, data, body, result_type, COUNT_OF(((double[]){__VA_ARGS__}))), \
                  __VA_ARGS__)

/* The value that `body` leaves in r9. */
#define EXPECT_R9(body, value) \
    EXPECT("i64", "0", body "\nvec.copy acc.i64[0], i64(r9), []", "i64", value)

START_TEST(integer_instructions)
{
    EXPECT_R9("set r9, -7", -7);
    EXPECT_R9("set r3, 5  add r9, r3, 6", 11);
    EXPECT_R9("set r3, 5  sub r9, 2, r3", -3);
    EXPECT_R9("min r9, -4, 3", -4);
    EXPECT_R9("max r9, -4, 3", 3);
    EXPECT_R9("set r9, 6  madd r9, r9, 7, r9", 48);
    EXPECT_R9("add r9, 0x7fffffffffffffff, 0x7fffffffffffffff", -2);
    EXPECT_R9("madd r9, 0x4000000000000001, 4, 1", 5);
    EXPECT_R9("add r9, r0, r1  add r9, r9, r255", 0);
}
END_TEST

START_TEST(control_instructions)
{
    EXPECT_R9("set r9, 1  jump .over  set r9, 2  .over:", 1);
    EXPECT_R9(".loop: add r3, r3, 1  add r9, r9, r3  branch.lt r3, 10, .loop", 55);
    EXPECT_R9("set r3, 9  .loop: sub r3, r3, 3  add r9, r9, 1  branch.ne r3, 0, .loop", 3);
    EXPECT_R9("branch.lt -1, 0, .over  set r9, 2  .over:", 0);
}
END_TEST

START_TEST(transfers_within_the_chip)
{
    EXPECT("i32", "1, 2, 3, 4", "dma.load acc.i32[0: 2, 1], spad.i32[0: 1, 2], [2, 2]", "i32", 1, 3,
           2, 4);
    EXPECT("i32", "1, 2", "dma.load.pad acc.i32[0: 1], spad.i32[-4: 1], [4], [1], [3], i32(9)",
           "i32", 9, 1, 2, 9);
    EXPECT("i32", "2, 0, 7", "dma.gather acc.i32[0: 1], spad.i32[0: 0], [2], spad.i32[0: 1], 1, 3",
           "i32", 7, 2);
    EXPECT("i32", "1, 2",
           "dma.store spad.i32[68: -1], spad.i32[0: 1], [2]  fence\n"
           "vec.copy acc.i32[0: 1], spad.i32[64: 1], [2]",
           "i32", 2, 1);
}
END_TEST

/* Each operand is two elements, one operand after another. */
static const struct {
    const char *type, *data, *result_type;
    double expected[2];
} maps[SCALAR_OP_COUNT] = {
    [SCALAR_COPY] = {"f16", "1.5, -2", "f16", {1.5, -2}},
    [SCALAR_CAST] = {"f32", "-2.7, 300", "i8", {-2, 127}},
    [SCALAR_SELECT] = {"bool", "true, false, true, true, false, false", "bool", {1, 0}},
    [SCALAR_ADD] = {"i8", "1, 127, 2, 1", "i8", {3, -128}},
    [SCALAR_SUB] = {"f32", "1, 5, 4, 2", "f32", {-3, 3}},
    [SCALAR_MUL] = {"bf16", "1.5, -2, 4, 3", "bf16", {6, -6}},
    [SCALAR_DIV] = {"i32", "-7, 5, 2, 0", "i32", {-3, 0}},
    [SCALAR_REM] = {"i32", "-7, 5, 2, 3", "i32", {-1, 2}},
    [SCALAR_POW] = {"f32", "2, 9, 10, 0.5", "f32", {1024, 3}},
    [SCALAR_MAX] = {"f64", "1, 5, 4, 2", "f64", {4, 5}},
    [SCALAR_MIN] = {"u16", "1, 65535, 4, 2", "u16", {1, 2}},
    [SCALAR_NEG] = {"i64", "3, -4", "i64", {-3, 4}},
    [SCALAR_ABS] = {"f32", "3, -4", "f32", {3, 4}},
    [SCALAR_EQ] = {"f32", "1, nan, 1, nan", "bool", {1, 0}},
    [SCALAR_NE] = {"i16", "1, 2, 1, 3", "bool", {0, 1}},
    [SCALAR_LT] = {"f32", "1, 2, 1, 3", "bool", {0, 1}},
    [SCALAR_LE] = {"f32", "1, 4, 1, 3", "bool", {1, 0}},
    [SCALAR_AND] = {"u8", "12, 255, 10, 1", "u8", {8, 1}},
    [SCALAR_OR] = {"u8", "12, 254, 10, 1", "u8", {14, 255}},
    [SCALAR_XOR] = {"u8", "12, 255, 10, 1", "u8", {6, 254}},
    [SCALAR_NOT] = {"u8", "12, 255", "u8", {243, 0}},
    [SCALAR_SHL] = {"u32", "3, 1, 4, 32", "u32", {48, 0}},
    [SCALAR_SHR] = {"i32", "48, -8, 4, 1", "i32", {3, -4}},
    [SCALAR_FLOOR] = {"f32", "1.5, -1.5", "f32", {1, -2}},
    [SCALAR_CEIL] = {"f32", "1.5, -1.5", "f32", {2, -1}},
    [SCALAR_ROUND] = {"f32", "1.5, 2.5", "f32", {2, 2}},
    [SCALAR_SQRT] = {"f32", "9, 2", "f32", {3, 1.41421356}},
    [SCALAR_EXP] = {"f32", "0, 1", "f32", {1, 2.71828183}},
    [SCALAR_LOG] = {"f32", "1, 2", "f32", {0, 0.69314718}},
    [SCALAR_TANH] = {"f32", "0, 1", "f32", {0, 0.76159416}},
    [SCALAR_ERF] = {"f32", "0, 1", "f32", {0, 0.84270079}},
    [SCALAR_SIN] = {"f32", "0, 1", "f32", {0, 0.84147098}},
    [SCALAR_COS] = {"f32", "0, 1", "f32", {1, 0.54030231}},
    [SCALAR_EXPM1] = {"f32", "0, 1", "f32", {0, 1.71828183}},
    [SCALAR_LOG1P] = {"f32", "0, 1", "f32", {0, 0.69314718}},
    [SCALAR_ASIN] = {"f32", "0, 1", "f32", {0, 1.57079633}},
    [SCALAR_ACOS] = {"f32", "1, -1", "f32", {0, 3.14159265}},
    [SCALAR_ATAN] = {"f32", "0, 1", "f32", {0, 0.78539816}},
    [SCALAR_BITCAST] = {"i4", "-1, 3", "f4e2m1", {-6, 1.5}},
    /* 4097^2 is odd and above 2^24, so a rounded product would give 0. */
    [SCALAR_MULADD] = {"f32", "2, 4097, 3, 4097, 4, -16785408", "f32", {10, 1}},
    [SCALAR_SATURATE] = {"f32", "-2.7, 300", "i8", {-3, 127}},
    [SCALAR_RESCALE] = {"i32", "5, 5, 3, 1, 1, 65", "i32", {8, 2}},
};

START_TEST(each_map)
{
    const char *type = maps[_i].type, *result_type = maps[_i].result_type;
    ck_assert_msg(type, "vec.%s has no case", scalar_op_info[_i].name);
    Text body = {0};
    text_format(&body, "vec.%s acc.%s[0: 1], ", scalar_op_info[_i].name, result_type);
    for (int i = 0; i < scalar_op_info[_i].operand_count; i++)
        text_format(&body, "spad.%s[%d: 1], ", type,
                    2 * i * (int)dtype_size(dtype_from_name(type, strlen(type))));
    text_add(&body, "[2]");
    expect_values(on_chip(type, maps[_i].data, text_string(&body), result_type, 2),
                  maps[_i].expected, 2);
    text_free(&body);
}
END_TEST

#define SIX "1, 2, 3, 4, 5, 6"

START_TEST(strides_and_immediates)
{
    EXPECT("f32", SIX, "vec.copy acc.f32[0: 2, 1], spad.f32[0: 1, 3], [3, 2]", "f32", 1, 4, 2, 5, 3,
           6);
    EXPECT("f32", SIX, "vec.sub acc.f32[0: 1], spad.f32[20: -2], f32(0.5), [3]", "f32", 5.5, 3.5,
           1.5);
    EXPECT("f32", SIX, "vec.mul acc.f32[0: 2, 1], spad.f32[0: 1, 0], spad.f32[8: 0, 1], [2, 2]",
           "f32", 3, 4, 6, 8);
    EXPECT("f32", SIX, "set r3, 0x1240400000  vec.add acc.f32[0: 1], spad.f32[0: 1], f32(r3), [2]",
           "f32", 4, 5);
    EXPECT("i8", SIX, "set r3, 2  vec.select acc.i8[0: 1], bool(r3), i8(9), spad.i8[0: 1], [2]",
           "i8", 1, 2);
    EXPECT("i32", SIX,
           "set r3, 4  set r4, 2  vec.copy acc.i32[1000: 1], spad.i32[r3: r4], [r4]\n"
           "vec.copy acc.i32[1: 1], acc.i32[1000: 1], [2]  vec.copy spad.i32[0: 1], acc.i32[1: 1], "
           "[2]\n"
           "vec.copy acc.i32[0: 1], spad.i32[0: 1], [2]",
           "i32", 2, 4);
}
END_TEST

START_TEST(reductions_and_iota)
{
    EXPECT("f32", SIX, "vec.reduce.add acc.f32[0: 1, 0], spad.f32[0: 3, 1], [2, 3], 0", "f32", 6,
           15);
    EXPECT("i32", SIX, "vec.reduce.mul acc.i32[0: 0, 1], spad.i32[0: 3, 1], [2, 3], 0", "i32", 4,
           10, 18);
    EXPECT("f32", SIX, "vec.reduce.max acc.f32[0: 0], spad.f32[0: 1], [6], 0", "f32", 6);
    EXPECT("i8", SIX,
           "vec.copy acc.i8[0: 1], i8(3), [2]\n"
           "vec.reduce.min acc.i8[0: 1, 0], spad.i8[0: 3, 1], [2, 3], 1",
           "i8", 1, 3);
    EXPECT("i8", SIX, "vec.reduce.mul acc.i8[0: 1, 0], spad.i8[-99: 3, 1], [2, 0], 0", "i8", 1, 1);
    EXPECT("i8", SIX, "set r3, 10  vec.iota acc.f32[0: 3, 1], [2, 3], 5, [r3, -1]", "f32", 5, 4, 3,
           15, 14, 13);
}
END_TEST

START_TEST(products)
{
#define SQUARES "acc.f32[0: 2, 1, 0], spad.f32[0: 2, 0, 1], spad.f32[8: 0, 1, 2]"
    EXPECT("f32", SIX, "mat.mul " SQUARES ", [2, 2, 2], 0", "f32", 13, 16, 29, 36);
    EXPECT("f32", SIX, "mat.mul " SQUARES ", [2, 2, 2], 0  mat.mul " SQUARES ", [2, 2, 1], 7",
           "f32", 16, 20, 38, 48);
    EXPECT("f32", SIX, "mat.mul " SQUARES ", [2, 2, 2], 0  mat.mul " SQUARES ", [2, 2, 0], 0",
           "f32", 0, 0, 0, 0);
    EXPECT("f32", SIX, "vec.dot " SQUARES ", [2, 2, 2], 0", "f32", 13, 16, 29, 36);
    EXPECT("bf16", SIX,
           "mat.mul acc.f32[0: 1, 0], spad.bf16[0: 1, 1], spad.bf16[8: 0, 1], [3, 2], 0", "f32", 17,
           28, 39);
    EXPECT("i8", "-1, 2, -3, 4", "mat.mul acc.i32[0: 0], spad.u8[0: 1], spad.i8[2: 1], [2], 0",
           "i32", -757);
    EXPECT("i64", SIX, "vec.dot acc.i64[0: 1, 0], spad.i64[0: 3, 1], spad.i64[0: 3, 1], [2, 3], 0",
           "i64", 14, 77);
}
END_TEST

/* The first four bytes are 1, 2, 3 and 4 as i8. As i4, 0xf7 holds 7 and -1, and 0x28 -8 and 2. */
START_TEST(narrow_factors)
{
#define BYTES "1, 2, 3, 4, 247, 40, 128, 126, 13"
#define WIDEN "vec.cast spad.f32[64: 1], spad.i8[0: 1], [4]  fence\n"
#define PAIRS "acc.f32[0: 0, 0], spad.f32[64: 2, 1], spad.i4x2[4: 1, 0], [2, 2], 0"
    EXPECT("u8", BYTES, WIDEN "mat.mul " PAIRS, "f32", 7 - 2 - 24 + 8);
    EXPECT("u8", BYTES,
           WIDEN "vec.dot " PAIRS ", b.scale=spad.f8e8m0[6: 1, 0], b.zero=spad.i8[0: 0, 0]", "f32",
           (6 - 2 * 2) * 2 + (-9 * 3 + 4) * 0.5);
    /* The positions 0x0d put the values 1 and 2 in places 1 and 3. */
    EXPECT("u8", BYTES,
           "mat.mul acc.i32[0: 0, 0], spad.i8[0: 1, 0], spad.i8[0: 2, 1], [2, 2], 0, "
           "a.positions=spad.u2x4[8: 0, 0]",
           "i32", 1 * 2 + 2 * 4);
}
END_TEST

START_TEST(padded_loads)
{
#define PADDED "dma.load.pad acc.i16[0: 3, 1], "
    EXPECT("i16", SIX, PADDED "const.i16[-6: 2, 1], [3, 3], [1, 1], [3, 99], i16(-1)", "i16", -1,
           -1, -1, -1, 1, 2, -1, 3, 4);
    EXPECT("i16", SIX, "set r3, 7 " PADDED "const.i16[0: 3, 1], [2, 3], [-5, 0], [1, 2], i16(r3)",
           "i16", 1, 2, 7, 7, 7, 7);
    EXPECT("i16", SIX, PADDED "const.i16[-999: 3, 1], [1, 3], [0, 2], [1, 1], i16(8)", "i16", 8, 8,
           8);
}
END_TEST

START_TEST(gathers)
{
    EXPECT("i32", "2, -2, 30, 40, 50, 60",
           "dma.gather acc.i32[0: 2, 1], const.i32[0: 0, 1], [2, 2], spad.i32[0: 1, 0], 2, 3",
           "i32", 50, 60, 30, 40);
    EXPECT("i64", "1, 0, 7, 8, 9, 10",
           "dma.gather acc.i64[0: 1], const.i64[16: 2], [2], spad.i64[0: 1], 1, 2", "i64", 8, 9);
}
END_TEST

/* The later units' instructions come first, and are held until the load is issued. */
START_TEST(a_wait_holds_its_unit)
{
    EXPECT_VALUES(program_of(".output \"y\" f32[2] at 0  .data f32 3, 4\n"
                             "wait store, s1, 2  dma.store dram.f32[0: 1], spad.f32[8: 1], [2]\n"
                             "set r3, 8  wait vector, s0, 1\n"
                             "vec.neg spad.f32[r3: 1], spad.f32[0: 1], [2]  set r3, 64\n"
                             "signal vector, s1, 1  signal vector, s1, 1\n"
                             "dma.load spad.f32[0: 1], const.f32[0: 1], [2]  signal load, s0, 1"),
                  -3, -4);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, integer_instructions);
    tcase_add_test(tests, control_instructions);
    tcase_add_test(tests, transfers_within_the_chip);
    tcase_add_loop_test(tests, each_map, 0, SCALAR_OP_COUNT);
    tcase_add_test(tests, strides_and_immediates);
    tcase_add_test(tests, reductions_and_iota);
    tcase_add_test(tests, products);
    tcase_add_test(tests, narrow_factors);
    tcase_add_test(tests, padded_loads);
    tcase_add_test(tests, gathers);
    tcase_add_test(tests, a_wait_holds_its_unit);
}
