/* The instruction table, and encoding and validating by it. */
#include "targets/encoding.h"
#include "targets/systolic_isa.h"
#include "tests/unit/targets/helpers.h"

static IsaValue random_value(uint64_t *seed, bool is_count)
{
    uint64_t bits = random_next(seed);
    if (bits % 3 == 0)
        return (IsaValue){(int64_t)(bits >> 56), true};
    int64_t number = (int64_t)(bits >> (1 + random_next(seed) % 63));
    return (IsaValue){is_count || bits % 2 ? number : -number - 1};
}

static IsaOperand random_operand(Arena *arena, const IsaField *field, int rank, uint64_t *seed)
{
    IsaValue *items = ARENA_NEW(arena, IsaValue, rank);
    for (int d = 0; d < rank; d++)
        items[d] = random_value(seed, field->is_count);
    IsaOperand operand = {random_value(seed, field->is_count), .count = rank, .items = items};
    if (field->kind == OPERAND_REGISTER || field->kind == OPERAND_SEMAPHORE)
        operand.value = (IsaValue){255, field->kind == OPERAND_REGISTER};
    if (field->kind == OPERAND_LABEL || field->kind == OPERAND_UNIT)
        operand.value = (IsaValue){1};
    if (field->kind != OPERAND_TENSOR)
        return operand;
    static const DType types[] = {DTYPE_F32, DTYPE_I32, DTYPE_BOOL};
    operand.dtype = types[random_next(seed) % COUNT_OF(types)];
    do
        operand.space = (Space)(random_next(seed) % SPACE_COUNT);
    while (!(field->spaces >> operand.space & 1));
    if (operand.space == SPACE_IMMEDIATE) {
        operand.count = 0;
        operand.value.number =
            (uint32_t)random_next(seed) >> (operand.dtype == DTYPE_BOOL ? 31 : 0);
    }
    return operand;
}

/* Draws operands until the validator takes them. */
static void add_random_instruction(Program *program, const IsaOpcode *opcode, int rank,
                                   uint64_t *seed)
{
    static const IsaValue unit_stride = {1};
    int count = isa_field_count(opcode);
    IsaOperand *operands = ARENA_NEW(&program->arena, IsaOperand, count);
    IsaInstruction pair[] = {{opcode, count, operands}, {isa_find(&systolic_isa, SYSTOLIC_HALT)}};
    Error error = {0};
    for (int attempt = 0; attempt == 0 || error_failed(&error); attempt++) {
        ck_assert_msg(attempt < 5000, "%s", error_message(&error));
        error_clear(&error);
        for (int i = 0; i < count; i++)
            operands[i] = random_operand(&program->arena, &opcode->fields[i], rank, seed);
        if (isa_is_link(opcode->number) && operands[LINK_TENSOR].count)
            operands[LINK_TENSOR].items = &unit_stride;
        isa_validate(&program->target, &(IsaCode){pair, 2}, 0, &error);
    }
    ck_assert(ARRAY_PUSH(&program->arena, &program->code, pair[0]));
}

START_TEST(every_row_survives_text_and_binary)
{
    Program *program = assemble("halt");
    uint64_t seed = 3;
    for (const IsaOpcode *opcode = NULL; (opcode = isa_next(&systolic_isa, opcode));) {
        ck_assert_ptr_eq(isa_find(&systolic_isa, opcode->number), opcode);
        bool is_message = isa_is_link(opcode->number);
        int most = opcode->number == SYSTOLIC_PEEK ? 0 : is_message ? 1 : MAX_RANK;
        for (int rank = is_message; rank <= most; rank = 3 * rank + 1)
            add_random_instruction(program, opcode, rank, &seed);
        add_random_instruction(program, opcode, most, &seed);
    }
    add_random_instruction(program, isa_find(&systolic_isa, SYSTOLIC_HALT), 0, &seed);
    assert_round_trip(program);

    Error error = {0};
    Text before = {0}, after = {0};
    ASSERT_OK(program_save(program, test_path("all.kiln"), NULL, &error), &error);
    Program *loaded = program_load(test_path("all.kiln"), &error);
    ASSERT_OK(loaded, &error);
    ASSERT_OK(assembly_print(&before, program, NULL, &error), &error);
    ASSERT_OK(assembly_print(&after, loaded, NULL, &error), &error);
    assert_same_bytes(&before, &after);
    program_destroy(program);
    program_destroy(loaded);
    text_free(&before);
    text_free(&after);
}
END_TEST

START_TEST(only_reducing_operations_have_reductions)
{
    ck_assert_str_eq(isa_find(&systolic_isa, 0x109)->name, "vec.reduce.max");
    ck_assert_ptr_null(isa_find(&systolic_isa, SYSTOLIC_VECTOR_REDUCE + SCALAR_SUB));
}
END_TEST

static const struct {
    const char *text;
    int count;
    uint32_t words[16];
} patterns[] = {
    {"fence", 1, {0x00000012}},
    {"add r7, r255, -1", 4, {0x00030009, 0x1d, 0x3fd, 0xfffffffc}},
    {"set r0, 536870911", 3, {0x00020008, 0x01, 0x7ffffffc}},
    {"set r0, 536870912", 5, {0x00020008, 0x01, 0x02, 0x20000000, 0}},
    {"wait matrix, s5, 2", 4, {0x00030011, 0x0c, 0x14, 0x08}},
    {"dma.load acc.i8[r1: 1], const.i8[64: -2], [3]",
     9,
     {0x00030020, 0x00030501, 0x05, 0x04, 0x00030201, 0x100, 0xfffffff8, 1, 0x0c}},
    {"vec.neg spad.f32[0], f32(1), []",
     8,
     {0x0003020b, 0x00010400, 0, 0x00010000, 0x02, 0x3f800000, 0, 0}},
    {"mat.mul acc.f32[0], spad.f32[0], spad.i4x2[1], [], 0, b.scale=spad.f8e8m0[2]",
     11,
     {0x08060030, 0x00010500, 0, 0x00010400, 0, 0x00320400, 0x04, 0, 0, 0x00180400, 0x08}},
};

START_TEST(bit_patterns_are_fixed)
{
    Text source = {0}, encoded = {0};
    text_format(&source, "%s halt", patterns[_i].text);
    Program *program = assemble(source.data);
    isa_encode(&encoded, &(IsaCode){program->code.items, 1});
    ck_assert_uint_eq(encoded.length, 4 * (size_t)patterns[_i].count);
    ck_assert_mem_eq(encoded.data, patterns[_i].words, encoded.length);
    program_destroy(program);
    text_free(&source);
    text_free(&encoded);
}
END_TEST

static const char *const invalid[][2] = {
    {"set r256, 0", "there is no register 256"},
    {"signal load, s256, 1", "there is no semaphore 256"},
    {"wait load, s0, -1", "count: -1 is negative"},
    {"dma.load spad.f32[0: 1], dram.f32[0: 1], [-1]", "shape: -1 is negative"},
    {"dma.load dram.f32[0], dram.f32[0], []", "its space is dram, expected spad or acc"},
    {"dma.store const.f32[0], spad.f32[0], []", "expected dram, state or spad"},
    {"dma.load spad.f32[0], acc.f32[0], []", "its space is acc"},
    {"vec.exp spad.f32[0], dram.f32[0], []", "expected immediate, spad or acc"},
    {"dma.load spad.f16[0], dram.f32[0], []", "a transfer keeps the type"},
    {"dma.load spad.f32[0: 1], dram.f32[0: 1, 1], [4]", "source has rank 2, but shape has rank 1"},
    {"dma.load.pad spad.i8[0: 1], dram.i8[0: 1], [4], [], [4], i8(0)", "low has rank 0"},
    {"dma.load.pad spad.i8[0], dram.i8[0], [], [], [], f32(0)", "fill has type f32, expected i8"},
    {"dma.gather spad.i8[0], dram.i8[0], [], spad.u8[0], 1, 1", "expected i32 or i64"},
    {"mat.mul spad.f32[0], spad.f32[0], spad.f32[0], [], 0", "expected acc"},
    {"mat.mul acc.f16[0], spad.f16[0], spad.f16[0], [], 0", "result has type f16, expected f32"},
    {"mat.mul acc.f32[0], spad.f16[0], spad.bf16[0], [], 0", "cannot multiply f16 by bf16"},
    {"mat.mul acc.f64[0], spad.f64[0], spad.f64[0], [], 0", "no format for f64"},
    {"mat.mul acc.i32[0], spad.i8[0], spad.i4x2[0], [], 0", "cannot multiply i8 by i4x2"},
    {"vec.dot acc.f32[0], spad.f32[0], spad.f32[0], [], 0, b.scale=spad.f32[0]", "8 bits or fewer"},
    {"vec.dot acc.f32[0], spad.f32[0], spad.i8[0], [], 0, b.scale=spad.i8[0]", "a scale is f32"},
    {"vec.dot acc.f32[0], spad.f32[0], spad.i8[0], [], 0, b.zero=spad.i4x2[0]", "a zero point is"},
    {"vec.dot acc.f32[0], spad.f32[0], spad.f32[0], [], 0, a.positions=spad.u8[0]", "are u2x4"},
    {"vec.dot acc.f32[0], spad.f32[0], spad.i8[0], [], 0, b.zero=acc.i8[0]", "b.zero: its space"},
    {"vec.dot acc.f32[0], spad.f32[0], spad.i8[0], [], 0, b.zero=spad.i8[0: 1]", "b.zero has rank"},
    {"vec.dot acc.bool[0], spad.bool[0], spad.bool[0], [], 0", "cannot multiply bool"},
    {"vec.exp spad.i32[0], spad.i32[0], []", "does not take operands of type i32"},
    {"vec.lt spad.f32[0], spad.f32[0], f32(0), []", "expected bool"},
    {"vec.reduce.add spad.f32[0], spad.f16[0], [], 0", "expected f16"},
};

START_TEST(invalid_instructions_are_refused)
{
    Text source = {0};
    text_format(&source, ".target \"systolic\"\n%s\nhalt", invalid[_i][0]);
    Error error = {0};
    ck_assert_ptr_null(assembly_parse("t", source.data, NULL, &error));
    ASSERT_CONTAINS(error_message(&error), "t:2:1: ");
    ASSERT_FAILS(false, &error, invalid[_i][1]);
    text_free(&source);
}
END_TEST

START_TEST(bytes_of_either_sign_multiply)
{
    program_destroy(assemble("mat.mul acc.i32[0], spad.u8[0], spad.i8[0], [], 0 halt"));
}
END_TEST

START_TEST(the_reference_page_is_current)
{
    Text text = {0};
    systolic_print_reference(&text);
    assert_page_ends_with("isa-systolic.md", "", text.data);
    text_free(&text);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, every_row_survives_text_and_binary);
    tcase_add_test(tests, only_reducing_operations_have_reductions);
    tcase_add_loop_test(tests, bit_patterns_are_fixed, 0, COUNT_OF(patterns));
    tcase_add_loop_test(tests, invalid_instructions_are_refused, 0, COUNT_OF(invalid));
    tcase_add_test(tests, bytes_of_either_sign_multiply);
    tcase_add_test(tests, the_reference_page_is_current);
}
