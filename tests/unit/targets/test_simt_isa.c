/* The SIMT instruction set: its text, its bits, and all that is refused before anything runs. */
#include "targets/encoding.h"
#include "targets/simt_isa.h"
#include "tests/unit/targets/helpers.h"

#define TILE "frag.f32(v[8:11], 16x8, v0, v1)"
#define ONE "shared.f32[0]"

/* Every row but most of the maps, each line as the disassembler prints it. */
static const char *const every_row[] = {
    "padding r2",
    "for r3, -4, r2, 2",
    "peek r4, r3, global.bool[r2]",
    "while r4",
    "if.lt r3, 5000000000",
    "u.set r4, 1",
    "else",
    "launch [r2, 2, 3], 96, 255, 1024",
    "block.id r5, 2",
    "u.add r6, r5, 1",
    "u.sub r6, r5, 1",
    "u.min r6, r5, 1",
    "u.max r6, r5, 1",
    "u.madd r255, r5, 3, r6",
    "u.div r6, r5, 3",
    "u.rem r6, r5, 3",
    "thread.id v0",
    "@p7 lane.id v254",
    "@!p0 warp.id v1",
    "fma.f16 v[4:7], v[8:11], 0.5, v[4:7]",
    "fma.i8.u8 v4, -128, 255, r4",
    "mad.i64 v[2:3], v[2:3], -9223372036854775808, r4",
    "check.i32 v[4:5], 0, r2",
    "shfl.idx.f64 v[2:3], v[2:3], v0",
    "shfl.xor.bool p0, p1, 1",
    "shfl.up.f32 v[2:5], v[6:9], r2",
    "shfl.down.u8 v2, v3, 16",
    "cast.f32.f32 v2, v3",
    "cast.f64.bool v[2:5], p3",
    "select.f32 v2, p0, -inf, 0x7fc00001",
    "lt.u64 p1, v[2:3], 18446744073709551615",
    "and.bool v[2:3], v[2:3], true",
    "ld.u8 v[16:31], global[r5 + v16 + 1024]",
    "ld.bool p0, const[-1]",
    "ld.f64 v[2:5], state[v[2:3] - 9223372036854775808]",
    "st.f32 shared[r5], 1e-05",
    "@p0 st.i16 global[v0], v[8:15]",
    "atom.add.i32 global[0], 1",
    "atom.min.u32 state[v0], v1",
    "atom.max.i64 shared[8], v[2:3]",
    "atom.and.u64 global[0], r2",
    "atom.or.i32 global[0], 1",
    "atom.xor.i32 global[0], 1",
    "cp.async shared.f32[r6: 36, 1], global.f32[r7: 768, -1], [64, r2]",
    "cp.async.pad shared.i8[0: 1], const.i8[-1: 1], [8], [1], [r2], i8(-3)",
    "cp.commit",
    "cp.wait 1",
    "loop",
    "for r7, 0, 4, r2",
    "bar",
    "end",
    "if !p1",
    "break p0",
    "mma frag.i32(v[8:39], 32x32, v2, v3), shared.u8[r5: 1, 2], shared.i8[0: 4], [r2], [], [8], r4",
    "frag.ld frag.f64(v[8:15], 16x8, v0, v0), const.f64[0: 8, 1], [16], [8]",
    "frag.st state.f16[0: 8, 1], frag.f16(v[0:3], 16x8, v0, v1), [16], [8]",
    "frag.row v[8:11], frag.f32(v[8:11], 16x8, v0, v1)",
    "frag.col v[9:12], frag.f64(v[8:15], 16x8, v0, v1)",
    "end",
    "end",
    "end",
    "end",
    "end",
    "link.send const.f32[r2: 1], [16], 1, 8, -1, 16, r3",
    "link.recv global.f32[64: 32, 1], [r4, 8], 2, 4, 1, 0, 0",
    "link.wait 2",
    "halt",
};

static Program *assemble_every_row(void)
{
    Text source = {0};
    text_add(&source, ".target \"simt\"\n");
    for (int i = 0; i < COUNT_OF(every_row); i++)
        text_format(&source, "%s\n", every_row[i]);
    text_add(&source, "launch [], 1, 8, 0\n");
    for (int op = SCALAR_SELECT + 1; op < SCALAR_OP_COUNT; op++) {
        const ScalarOpInfo *info = &scalar_op_info[op];
        text_format(&source, "%s%s.%s v[0:1], v[2:3]%s\n", info->name,
                    info->traits & SCALAR_CONVERTS ? ".u16" : "",
                    info->traits & SCALAR_ON_FLOAT ? "bf16"
                    : info->traits & SCALAR_ON_I32 ? "i32"
                                                   : "i16",
                    (const char *[]){"", ", 3", ", 3, 4"}[info->operand_count - 1]);
    }
    text_add(&source, "copy.i32 v0, v1 end halt");
    Program *program = assemble(source.data);
    text_free(&source);
    return program;
}

static void assert_printed(const Program *program, int instruction, const char *expected)
{
    Text text = {0};
    program_print_instruction(&text, program, instruction);
    ck_assert_str_eq(text.data, expected);
    text_free(&text);
}

START_TEST(every_row_survives_text_and_binary)
{
    Program *program = assemble_every_row();
    for (const IsaOpcode *opcode = NULL; (opcode = isa_next(&simt_isa, opcode));) {
        int uses = 0;
        for (int i = 0; i < program->code.count; i++)
            uses += program->code.items[i].opcode == opcode;
        ck_assert_msg(uses > 0, "%s is not tested", opcode->name);
        ck_assert_ptr_eq(isa_find(&simt_isa, opcode->number), opcode);
    }
    Error error = {0};
    ASSERT_OK(program_save(program, test_path("all.kiln"), NULL, &error), &error);
    Program *loaded = program_load(test_path("all.kiln"), &error);
    ASSERT_OK(loaded, &error);
    for (int i = 0; i < COUNT_OF(every_row); i++)
        assert_printed(loaded, i, every_row[i]);
    assert_round_trip(loaded);
    program_destroy(program);
    program_destroy(loaded);
}
END_TEST

/* The body starts on line 3. */
static Program *parse_kernel(const char *body, Error *error)
{
    Text source = {0};
    text_format(&source, ".target \"simt\"\nlaunch [1], 32, 64, 0\n%s\nend\nhalt", body);
    Program *program = assembly_parse("t", source.data, NULL, error);
    text_free(&source);
    return program;
}

static const char *const spellings[][2] = {
    {".define sums v[8:39] .define n 4 add.f32 sums[n:7], sums[0], n", "add.f32 v[12:15], v8, 4"},
    {".define done p3 @!done and.u32 v[2], v[2:2], 0xff", "@!p3 and.u32 v2, v2, 255"},
    {".define at 64 .define base r9 ld.f32 v0, global[at + v1 - 8 + base - at]",
     "ld.f32 v0, global[r9 + v1 - 8]"},
    {".define s0 v5 .define v v6 fma.f32.f32 s0, v, v[7], inf", "fma.f32 v5, v6, v7, inf"},
};

START_TEST(names_and_short_forms_are_read)
{
    Error error = {0};
    Program *program = parse_kernel(spellings[_i][0], &error);
    ASSERT_OK(program, &error);
    assert_printed(program, 1, spellings[_i][1]);
    program_destroy(program);
}
END_TEST

START_TEST(regions_are_indented)
{
    Error error = {0};
    Text text = {0};
    Program *program = parse_kernel("if p0 @p1 thread.id v0 else bar end", &error);
    ASSERT_OK(assembly_print(&text, program, NULL, &error), &error);
    ASSERT_CONTAINS(text.data, "    launch         [1], 32, 64, 0\n"
                               "        if             p0\n"
                               "            @p1 thread.id  v0\n"
                               "        else\n"
                               "            bar\n"
                               "        end\n"
                               "    end\n"
                               "    halt\n");
    program_destroy(program);
    text_free(&text);
}
END_TEST

static const struct {
    const char *text;
    int count;
    uint32_t words[16];
} patterns[] = {
    {"bar", 1, {0x0000000b}},
    {"if !p2 end", 2, {0x00010007, 0x00030102}},
    {"@!p5 lane.id v3", 3, {0x00010021, 0x03050000, 0x0103}},
    {"add.f16 v[4:7], r1, 1", 7, {0x00030203, 0x0a0a, 0x0404, 0, 0x05, 0, 0xf000}},
    {"cast.bool.i64 p1, v[2:3]", 4, {0x00020201, 0x0709, 0x00010101, 0x0202}},
    {"@p1 ld.f32 v0, shared[r2 + v9 - 4]",
     7,
     {0x00020030, 0x01010101, 0x0100, 0x0401, 0x0109, 0xfffffff0, 0x09}},
    {"frag.row v[4:7], " TILE, 8, {0x00020053, 0x0404, 0x00010004, 0x0408, 0x40, 0x20, 0, 0x04}},
};

START_TEST(bit_patterns_are_fixed)
{
    Error error = {0};
    Text encoded = {0};
    Program *program = parse_kernel(patterns[_i].text, &error);
    ASSERT_OK(program, &error);
    isa_encode(&encoded, &(IsaCode){program->code.items + 1, 1});
    ck_assert_uint_eq(encoded.length, 4 * (size_t)patterns[_i].count);
    ck_assert_mem_eq(encoded.data, patterns[_i].words, encoded.length);
    program_destroy(program);
    text_free(&encoded);
}
END_TEST

static const char *const invalid_in_kernel[][2] = {
    {"add v0, v0, 1", "add takes one type"},
    {"add.f32.f32 v0, v0, 1", "add takes one type"},
    {"cast.f32 v0, v1", "cast takes two types"},
    {"bar.i32", "bar takes no type"},
    {"shfl.xr.f32 v0, v0, 1", "did you mean \"shfl.xor\"?"},
    {"add.i32 v0, v0, 0.5", "expected a value of type i32"},
    {"and.u8 v0, v0, 0x100", "not a value of type u8"},
    {"add.i32 v0, v0, r256", "there is no register 256"},
    {"add.i32 v255, v0, 1", "there is no lane register 255"},
    {"add.i32 v[250:255], v0, 1", "the last register is 255, expected 0 to 254"},
    {"add.i32 v[3:2], v0, 1", "ends before it starts"},
    {".define pair v[2:3] add.i32 pair[2], v0, 1", "the register is 2, expected 0 to 1"},
    {".define p1 v2", "p1 is the name of a register or a predicate"},
    {"add.i32 v[62:64], v0, 1", "result: it names v64, but the launch gives a thread 64 registers"},
    {"ld.i32 v0, global[v64]", "address: it names v64"},
    {"frag.row v[8:11], frag.f32(v[8:11], 16x8, v0, v64)", "fragment: it names v64"},
    {"lt.i32 p8, v0, 1", "there is no predicate 8"},
    {"add.i32 r0, v0, 1", "result: expected lane registers"},
    {"u.add r0, v0, 1", "expected a number or a register"},
    {"add.i32 v0, p0, 1", "a predicate holds a bool, and this has type i32"},
    {"not.bool p0, !p1", "only a guard or a condition can be negated"},
    {"if v0 end", "condition: expected one predicate"},
    {"if true end", "condition: expected one predicate"},
    {"@v0 thread.id v1", "the guard: expected one predicate"},
    {"@p0 bar", "it cannot have a guard"},
    {"add.i64 v[1:2], v[4:5], 1", "takes two registers from an even one"},
    {"add.f64 v[0:1], v4, 1", "takes two registers from an even one"},
    {"add.f32 v[0:3], v[4:5], 1", "a has 2 values, but result has 4"},
    {"lt.f32 p0, v[4:5], 1", "a has 2 values, but result has 1"},
    {"add.f32 v[0:3], v[0:3], v2", "result overlaps b without being exactly its registers"},
    {"shfl.up.f32 v[0:3], v[1:4], 1", "result overlaps source"},
    {"cast.f32.f64 v[0:1], v[0:1]", "result overlaps a"},
    {"thread.id v[0:1]", "result has 2 values, expected 1"},
    {"shfl.up.f32 v[0:1], v[2:3], v[4:5]", "which has 2 values, expected 1"},
    {"exp.i32 v0, v0", "does not take operands of type i32"},
    {"fma.f16.bf16 v0, v1, v2, v0", "cannot multiply f16 by bf16"},
    {"mad.f32 v0, v1, v2, v0", "expected an integer of 32 or 64 bits"},
    {"check.u32 v0, 0, 4", "expected i32 or i64"},
    {"ld.f32 v[0:2], global[0]", "cannot move 3 elements of f32"},
    {"st.f16 global[0], v[0:15]", "expected a power of two up to 8"},
    {"st.f32 const[0], v0", "its space is const, expected global, state or shared"},
    {"ld.f32 v0, dram[0]", "unknown space \"dram\""},
    {"ld.f32 v0, global[v0 + v1]", "at most one lane register or pair"},
    {"ld.f32 v0, global[r0 + r1]", "at most one uniform register"},
    {"ld.f32 v0, global[r0 - v1]", "only a number can be subtracted"},
    {"ld.f32 v0, global[0x7fffffffffffffff + 1]", "overflow 64 bits"},
    {"ld.f32 v0, global[v[0:2]]", "one lane register or pair"},
    {"ld.f32 v0, global[v[1:2]]", "from an even one"},
    {"ld.f32 v0, global[p0]", "not a predicate"},
    {"atom.add.f32 global[0], v0", "expected an integer of 32 or 64 bits"},
    {"atom.add.i32 global[0], v[0:1]", "source has 2 values, expected 1"},
    {"block.id r2, 3", "dimension is 3, expected 0 to 2"},
    {"for r2, 0, 4, 0 end", "step is 0"},
    {"cp.wait r2", "count cannot come from a register"},
    {"cp.async global.f32[0], global.f32[0], []", "expected shared"},
    {"cp.async shared.f16[0], global.f32[0], []", "a transfer keeps the type"},
    {"cp.async shared.f32[0: 1], global.f32[0], [4]", "source has rank 0, but shape has rank 1"},
    {"cp.async.pad shared.i8[0], global.i8[0], [], [], [], f32(0)", "fill has type f32"},
    {"frag.ld v[8:11], " ONE ", [], []", "expected a fragment"},
    {"frag.ld frag.f32(v[8:11], 16, v0, v1), " ONE ", [], []", "expected rows and columns"},
    {"frag.ld frag.f32(v[8:11], 16x8, v0, p1), " ONE ", [], []", "expected one lane register"},
    {"frag.ld frag.f32(v[8:11], 8x16, v0, v1), " ONE ", [], []",
     "it has 8 rows, expected a small multiple of 16"},
    {"frag.ld frag.f32(v[8:12], 16x8, v0, v1), " ONE ", [], []",
     "take 4 registers in a warp of 32 lanes, and it has 5"},
    {"frag.ld frag.f32(v[0:3], 16x8, v4, v3), " ONE ", [], []", "result overlaps v3"},
    {"frag.ld " TILE ", global.i32[0], [], []", "a transfer keeps the type"},
    {"frag.st shared.f32[0: 1], " TILE ", [4], [4]",
     "result has 1 strides, but rows and columns have 2"},
    {"frag.col v[4:5], " TILE, "result has 2 values, expected 4"},
    {"frag.col v[1:4], " TILE, "result overlaps v1"},
    {"mma " TILE ", global.f32[0], " ONE ", [], [], [], 0", "a: its space is global"},
    {"mma " TILE ", " ONE ", " ONE ", [], [4], [], 0",
     "b has 0 strides, but depth and columns have 1"},
    {"mma " TILE ", " ONE ", " ONE ", [1,1,1,1,1,1], [1,1,1,1,1,1], [1,1,1,1,1], 0",
     "17 dimensions in all"},
    {"mma " TILE ", shared.i8[0], shared.i8[0], [], [], [], 0",
     "result has type f32, expected i32"},
    {"mma " TILE ", shared.f64[0], shared.f64[0], [], [], [], 0", "no format for f64; use fma"},
    {"launch [1], 1, 0, 0 end", "launch: it cannot stand inside a launch"},
    {"padding 4", "padding: it cannot stand inside a launch"},
    {"halt", "halt: it stands within the `launch` of instruction 0"},
    {"if p0 if.lt 0, 1 u.set r2, 0 end end", "cannot be written within the `if` of instruction 1"},
    {"loop block.id r2, 0 end", "cannot be written within the `loop`"},
    {"if p0 else cp.commit end", "a tile copy needs every thread"},
    {"else", "does not stand directly in an `if`"},
    {"if p0 else else end", "it is the second one of the `if` of instruction 1"},
    {"break p0", "does not stand in a `loop`"},
    {"loop loop break p0 end end",
     "nothing can leave the `loop` of instruction 1, which has no `break`"},
    {"lt.s32 p0, v0, 1", "only a type such as .i32, .u8 or .f32 can follow \"lt\""},
    {"bar.sync", "can follow \"bar\""},
    {"loop for r2, 0, 1, 1 break p0 end end", "it cannot leave the `for` of instruction 2"},
    {".entry \"inner\" bar", "entry \"inner\": it starts inside a region"},
    {".kernel \"k\" .tasks 4 staging 0, 0", "the simt family does not have .tasks"},
};

START_TEST(invalid_instructions_are_refused_with_their_line)
{
    Error error = {0};
    ck_assert_ptr_null(parse_kernel(invalid_in_kernel[_i][0], &error));
    ASSERT_CONTAINS(error_message(&error), "t:3:");
    ASSERT_FAILS(false, &error, invalid_in_kernel[_i][1]);
}
END_TEST

/* A setting, a program that just suits the machine, one that does not, and why. */
static const char *const limits[][4] = {
    {"cores.threads=1024", "launch [], 1024, 0, 0 end", "launch [], 1025, 0, 0 end",
     "a block needs 1025 threads, but simt allows 1024 (cores.threads)"},
    {"cores.warps=2", "launch [], 64, 0, 0 end", "launch [], 65, 0, 0 end",
     "needs 3 warps, but simt allows 2"},
    {"cores.registers=256KiB", "launch [], 1024, 64, 0 end", "launch [], 993, 65, 0 end",
     "needs 266240 bytes of registers, but simt allows 262144"},
    {"scratchpad.size=16KiB", "launch [], 1, 0, 16384 end", "launch [], 1, 0, 16385 end",
     "needs 16385 bytes of shared memory, but simt allows 16384"},
    {"matrix.count=0", "launch [], 32, 16, 0 end",
     "launch [], 32, 16, 0 frag.row v[4:7], " TILE " end", "simt has no matrix unit"},
    {"cores.warp=64", "launch [], 64, 16, 0 frag.row v[4:5], frag.f32(v[8:9], 16x8, v0, v1) end",
     "launch [], 64, 16, 0 frag.row v[4:7], " TILE " end", "take 2 registers in a warp of 64"},
    {NULL, "launch [], 1, 255, 0 end", "launch [], 1, 256, 0 end", "registers is 256"},
    {NULL, "launch [0], 1, 0, 0 end", "launch [1], 0, 0, 0 end", "threads is 0"},
    {NULL, "launch [r2], 1, 0, 0 end", "launch [1], 1, 0, r2 end",
     "shared cannot come from a register"},
    {NULL, "launch [1, 1, 1], 1, 0, 0 end", "launch [1, 1, 1, 1], 1, 0, 0 end", "grid has 4 sizes"},
    {NULL, "u.set r2, 0", "block.id r2, 0", "block.id: it can stand only inside a launch"},
    {NULL, "if.lt 0, 1 end", "if p0 end", "if: it can stand only inside a launch"},
    {NULL, "padding 1", "thread.id v0", "thread.id: it can stand only inside a launch"},
    {NULL, "for r2, 0, 1, 1 while 1 end", "if.lt 0, 1 while 1 end", "directly in a `for`"},
    {NULL, "launch [], 1, 0, 0 end", "launch [], 1, 0, 0 for r2, 0, 1, 1 while 1 end end",
     "it cannot stand inside a launch"},
    {NULL, "peek r2, 0, const.bool[0]", "peek r2, 0, const.u8[0]",
     "flag has type u8, expected bool"},
    {NULL, "peek r2, 0, const.bool[0]", "peek r2, 0, const.bool[0: 1]", "flag is one element"},
    {NULL, "for r2, 0, 1, 1 end", "end", "no region is open"},
    {NULL, "launch [], 1, 0, 0 end", "launch [], 1, 0, 0", "which may lack its `end`"},
};

START_TEST(programs_are_held_to_the_machine_and_to_their_structure)
{
    Target target = SIMT(limits[_i][0]);
    Text good = {0}, bad = {0};
    text_format(&good, "%s halt", limits[_i][1]);
    text_format(&bad, "%s halt", limits[_i][2]);
    Error error = {0};
    Program *program = assembly_parse("t", good.data, &target, &error);
    ASSERT_OK(program, &error);
    ASSERT_FAILS(assembly_parse("t", bad.data, &target, &error), &error, limits[_i][3]);
    program_destroy(program);
    text_free(&good);
    text_free(&bad);
}
END_TEST

START_TEST(regions_nest_to_a_limit)
{
    Text body = {0};
    int depth = SIMT_MAX_NESTING - 1 + _i;
    for (int i = 0; i < 2 * depth; i++)
        text_add(&body, i < depth ? "if p0 " : "end ");
    Error error = {0};
    Program *program = parse_kernel(body.data, &error);
    if (_i)
        ASSERT_FAILS(program, &error, "regions nest more than 64 deep");
    else
        ASSERT_OK(program, &error);
    program_destroy(program);
    text_free(&body);
}
END_TEST

START_TEST(a_program_that_was_not_assembled_is_checked_alike)
{
    Program *program = assemble(".target \"simt\" .kernel \"k\" launch [], 64, 1, 0 end halt");
    Error error = {0};
    program->kernels.items[0].tasks = (ProgramTasks){1, 0, 1};
    ASSERT_FAILS(program_validate(program, &error), &error, "it marks tasks");
    program->kernels.items[0].tasks.count = 0;
    program->target.cores.threads = 32;
    ASSERT_FAILS(program_validate(program, &error), &error,
                 "kernel \"k\": instruction 0: launch: a block needs 64 threads");
    program_destroy(program);
}
END_TEST

/* Whether the words are valid in place of one instruction. If so, they are its only encoding. */
static bool accepts(const Program *program, int instruction, const Text *words)
{
    Arena arena = {0};
    IsaCode code = {0};
    Error error = {0};
    RecordReader in = {(const uint8_t *)words->data, words->length, &error};
    bool is_valid = isa_decode(&in, &simt_isa, &arena, &code) && code.count == 1;
    IsaInstruction *place = &program->code.items[instruction], original = *place;
    if (is_valid) {
        *place = code.items[0];
        is_valid = isa_validate(&program->target, &program->code, instruction, &error) &&
                   program_validate(program, &error);
    }
    if (is_valid) {
        Text again = {0}, printed = {0};
        isa_encode(&again, &code);
        program_print_instruction(&printed, program, instruction);
        assert_same_bytes(&again, words);
        text_free(&again);
        text_free(&printed);
    }
    *place = original;
    error_clear(&error);
    arena_free(&arena);
    return is_valid;
}

START_TEST(code_with_any_bit_flipped_is_refused_or_valid)
{
    Program *program = assemble_every_row();
    int accepted = 0, refused = 0;
    for (int i = 0; i < COUNT_OF(every_row); i++) {
        Text words = {0};
        isa_encode(&words, &(IsaCode){program->code.items + i, 1});
        uint8_t *bytes = (uint8_t *)words.data;
        for (size_t bit = 0; bit < 8 * words.length; bit++) {
            bytes[bit / 8] ^= 1 << bit % 8;
            ++*(accepts(program, i, &words) ? &accepted : &refused);
            bytes[bit / 8] ^= 1 << bit % 8;
        }
        ck_assert(accepts(program, i, &words));
        words.length -= 4;
        ck_assert(!accepts(program, i, &words));
        text_free(&words);
    }
    ck_assert(accepted > 0 && refused > accepted);
    program_destroy(program);
}
END_TEST

START_TEST(the_reference_page_is_current)
{
    Text text = {0};
    simt_print_reference(&text);
    assert_page_ends_with("isa-simt.md", "", text.data);
    text_free(&text);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, every_row_survives_text_and_binary);
    tcase_add_loop_test(tests, names_and_short_forms_are_read, 0, COUNT_OF(spellings));
    tcase_add_test(tests, regions_are_indented);
    tcase_add_loop_test(tests, bit_patterns_are_fixed, 0, COUNT_OF(patterns));
    tcase_add_loop_test(tests, invalid_instructions_are_refused_with_their_line, 0,
                        COUNT_OF(invalid_in_kernel));
    tcase_add_loop_test(tests, programs_are_held_to_the_machine_and_to_their_structure, 0,
                        COUNT_OF(limits));
    tcase_add_loop_test(tests, regions_nest_to_a_limit, 0, 2);
    tcase_add_test(tests, a_program_that_was_not_assembled_is_checked_alike);
    tcase_add_test(tests, code_with_any_bit_flipped_is_refused_or_valid);
    tcase_add_test(tests, the_reference_page_is_current);
}
