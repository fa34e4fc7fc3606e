/* SIMT launches, uniform registers, divergence, loads, stores, atomics and faults. */
#include "runtime/machine.h"
#include "targets/assembly.h"
#include "tests/unit/runtime/launching.h"

static const int widths[] = {32, 64, 8};

START_TEST(threads_and_blocks_know_their_numbers)
{
    enum { THREADS = 70 };
    int width = widths[_i];
    Image image = image_create(2 * 3 * 5 * THREADS * 16);
    for (int b = 0; b < 30; b++)
        for (int t = 0; t < THREADS; t++)
            memcpy(
                image.after + (b * THREADS + t) * 16,
                (int32_t[]){t, t % width, t / width, b % 2 + b / 2 % 3 * 10 + b / 6 * 100 + 7000},
                16);
    expect_image(&image,
                 ".set \"cores.warp=%d\" u.set r3, 3 u.set r4, 7000\n"
                 "launch [2, r3, 5], %d, 8, 0\n"
                 "  block.id r5, 0 block.id r6, 1 block.id r7, 2\n"
                 "  u.add r4, r4, r5 u.madd r4, r6, 10, r4 u.madd r4, r7, 100, r4\n"
                 "  u.madd r8, r7, 3, r6 u.madd r8, r8, 2, r5 u.madd r8, r8, %d, 0\n"
                 "  thread.id v0 lane.id v1 warp.id v2 copy.i32 v3, r4 shl.i32 v4, v0, 4\n"
                 "  st.i32 global[r8 + v4], v[0:3]\n"
                 "end\n"
                 "launch [4, r5], 1, 0, 0 st.i32 global[0], 9 end",
                 width, THREADS, THREADS * 16);
}
END_TEST

START_TEST(uniform_integers_wrap)
{
    static const struct {
        const char *code;
        int64_t result;
    } cases[] = {
        {"u.set r9, -5", -5},
        {"u.add r9, r8, -1", INT64_MAX},
        {"u.sub r9, 3, 10", -7},
        {"u.min r9, r8, 2", INT64_MIN},
        {"u.max r9, r8, 2", 2},
        {"u.madd r9, r8, 2, 6", 6},
        {"u.div r9, -7, 2", -3},
        {"u.div r9, 7, 0", 0},
        {"u.div r9, r8, -1", INT64_MIN},
        {"u.rem r9, -7, 2", -1},
        {"u.rem r9, 7, 0", 0},
        {"u.rem r9, r8, -1", 0},
        {"u.set r9, 0 for r5, 2, 11, 4 u.add r9, r9, r5 u.set r5, 99 end", 18},
        {"u.set r9, 3 for r5, 0, r9, 1 u.add r9, r9, 1 end", 6},
        {"u.set r9, 1 for r9, 4, 4, 1 u.set r9, 2 end", 1},
        {"for r9, 1, 0x7fffffffffffffff, 0x7ffffffffffffff0 end", 0x7ffffffffffffff1},
        {"if.lt 1, 2 u.set r9, 1 else u.set r9, 2 end", 1},
        {"if.lt 2, 2 u.set r9, 1 else u.set r9, 2 end", 2},
        {"u.set r9, 3 if.lt 2, 1 u.set r9, 1 end", 3},
    };
    Image image = image_create(16);
    memcpy(image.after, (int64_t[]){cases[_i].result, cases[_i].result}, 16);
    expect_image(&image,
                 "u.add r8, 0x7fffffffffffffff, 1\n"
                 "launch [1], 1, 0, 0 %s st.i64 global[0], r9 end\n"
                 "%s launch [1], 1, 0, 0 st.i64 global[8], r9 end",
                 cases[_i].code, cases[_i].code);
}
END_TEST

START_TEST(the_stream_loops_over_launches)
{
    Image image = image_create(4);
    uint32_t value;
    memcpy(&value, image.before, 4);
    value = ((value * 3 + 0) * 3 + 1) * 3 + 2;
    memcpy(image.after, &value, 4);
    expect_image(&image, "for r5, 0, 3, 1 padding 5 launch [], 1, 1, 0\n"
                         "ld.u32 v0, global[0] mad.u32 v0, v0, 3, r5 st.u32 global[0], v0 end end");
}
END_TEST

static int32_t diverge(int32_t x)
{
    int32_t sum = 0;
    for (int32_t n = x; n > 1;) {
        if (n & 1) {
            if (sum > 300)
                break;
            for (int32_t j = 0; j < x % 4; j++)
                sum += 7;
            n = 3 * n + 1;
        } else {
            n /= 2;
            if (n == 5)
                break;
            sum += 0 + 1 + 2;
        }
        sum++;
    }
    return x < 64 ? sum : -sum;
}

START_TEST(lanes_diverge_and_meet_again)
{
    enum { THREADS = 150 };
    Image image = image_create(THREADS * 4);
    for (int t = 0; t < THREADS; t++)
        memcpy(image.after + (THREADS - 1 - t) * 4, &(int32_t){diverge(t)}, 4);
    expect_image(
        &image,
        ".set \"cores.warp=%d\" launch [1], %d, 8, 600\n"
        "thread.id v0 copy.i32 v1, v0 copy.i32 v2, 0\n"
        "loop\n"
        "  lt.i32 p0, 1, v1 break !p0\n"
        "  and.i32 v3, v1, 1 eq.i32 p1, v3, 0\n"
        "  if !p1\n"
        "    lt.i32 p0, 300, v2 if p0 break p0 check.i32 0, 1, 1 end\n"
        "    rem.i32 v4, v0, 4\n"
        "    loop eq.i32 p1, v4, 0 break p1 add.i32 v2, v2, 7 sub.i32 v4, v4, 1 end\n"
        "    mad.i32 v1, v1, 3, 1\n"
        "  else\n"
        "    shr.i32 v1, v1, 1 eq.i32 p0, v1, 5\n"
        "    if.lt 0, 1 break p0 else check.i32 0, 1, 1 end\n"
        "    for r5, 0, 3, 1 add.i32 v2, v2, r5 end\n"
        "  end\n"
        "  add.i32 v2, v2, 1\n"
        "end\n"
        "lt.i32 p0, v0, 64 if p0 else neg.i32 v2, v2 end\n"
        "lt.i32 p0, v0, 0 if p0 bar else\n"
        "  mad.i32 v3, v0, -4, 596 st.i32 shared[v3], v2 bar\n"
        "end\n"
        "shl.i32 v3, v0, 2 ld.i32 v3, shared[v3] shl.i32 v0, v0, 2 st.i32 global[v0], v3 end",
        widths[_i], THREADS);
}
END_TEST

enum { MOVERS = 75, AREA = 2048 };

/* Which element thread t reads: (t * step) % 101 + 1. It writes element t, or that one. */
static void add_move(Text *code, Image *image, const char *type, int size, int count, int number)
{
    static const int steps[] = {1, 0, 7, 100};
    int step = steps[number % 4], bytes = size * count, to = (number + 1) * AREA;
    int last = 4 + count * (size == 8 ? 2 : 1) - 1;
    bool is_guarded = number / 4 % 2, is_wide = number / 8;
    text_format(code, "mul.i32 v1, v0, %d rem.i32 v1, v1, 101 mad.i32 v1, v1, %d, -5003\n", step,
                bytes);
    text_format(code, "u.set r5, %d cast.i64.i32 v[2:3], v1\n", 5000 + bytes);
    text_format(code, "%s ld.%s v[4:%d], global[r5 + %s + 3]\n", is_guarded ? "@p0" : "", type,
                last, is_wide ? "v[2:3]" : "v1");
    if (step == 0)
        text_format(code, "mad.i32 v1, v0, %d, -5003\n", bytes);
    text_format(code, "%s st.%s global[r5 + v1 + %d], v[4:%d]\n", is_guarded ? "@p0" : "", type,
                to + 3, last);
    for (int t = 0; t < MOVERS; t++) {
        int from = t * step % 101 + 1;
        if (!is_guarded || (t >= 21 && t < 70))
            memcpy(image->after + to + (step ? from : t + 1) * bytes, image->before + from * bytes,
                   (size_t)bytes);
    }
}

START_TEST(lanes_load_and_store_vectors)
{
    static const char *const types[] = {"u8", "f16", "f32", "i64"};
    int size = 1 << _i % 4;
    for (int count = 1; count * size <= 16; count *= 2) {
        Image image = image_create(17 * AREA);
        Text code = {0};
        for (int number = 0; number < 16; number++)
            add_move(&code, &image, types[_i % 4], size, count, number);
        expect_image(&image,
                     ".set \"cores.warp=%d\" launch [1], %d, 20, 0 thread.id v0\n"
                     "sub.i32 v1, v0, 21 lt.u32 p0, v1, 49\n%s end",
                     widths[_i / 4], MOVERS, text_string(&code));
        text_free(&code);
    }
}
END_TEST

START_TEST(narrow_values_have_zeros_above_them)
{
    Image image = image_create(16);
    image.before[0] = 0xfe;
    memcpy(image.after, (uint32_t[]){0xfe, 0x34, 0xff, 0x40200000}, 16);
    expect_image(&image, "launch [1], 1, 4, 0 copy.i32 v[0:3], 0x1233 ld.i8 v0, global[0]\n"
                         "add.u8 v1, v1, 1 cast.i8.i32 v2, -1 st.u32 global[0], v[0:3]\n"
                         "st.f32 global[12], 2.5 end");
}
END_TEST

START_TEST(all_spaces_can_be_read)
{
    Image image = image_create(8);
    memcpy(image.after, (int32_t[]){22, 5}, 8);
    expect_image(&image, ".state 8 .data i32 11, 22\n"
                         "launch [1], 1, 2, 0 ld.i32 v0, const[4] atom.add.i32 state[4], 5\n"
                         "ld.i32 v1, state[4] st.i32 global[0], v[0:1] end");
}
END_TEST

static uint64_t fold(int op, DType dtype, uint64_t a, uint64_t b)
{
    bool less = dtype == DTYPE_I32   ? (int32_t)a < (int32_t)b
                : dtype == DTYPE_U32 ? (uint32_t)a < (uint32_t)b
                : dtype == DTYPE_I64 ? (int64_t)a < (int64_t)b
                                     : a < b;
    return (uint64_t[]){a + b, less ? a : b, less ? b : a, a & b, a | b, a ^ b}[op];
}

START_TEST(atomics_meet_across_blocks)
{
    enum { BLOCKS = 200, THREADS = 40, VALUES = 64 };
    static const char *const ops[] = {"add", "min", "max", "and", "or", "xor"};
    DType dtype = (DType[]){DTYPE_I32, DTYPE_U32, DTYPE_I64, DTYPE_U64}[_i];
    const char *type = dtype_name(dtype), *value = dtype_size(dtype) == 8 ? "v[2:3]" : "v2";
    Image image = image_create(VALUES + 8 * BLOCKS * THREADS);
    Text code = {0};
    for (int op = 0; op < COUNT_OF(ops); op++) {
        int count = op == 3 || op == 4 ? 3 : BLOCKS * THREADS; /* more would leave all bits alike */
        text_format(&code, "lt.i32 p0, v0, %d @p0 atom.%s.%s global[%d], %s\n", count, ops[op],
                    type, op * 8, value);
        Scalar sum = scalar_load(dtype, image.before + op * 8, 0);
        for (int i = 0; i < count; i++)
            sum.bits = fold(op, dtype, sum.bits,
                            scalar_load(dtype, image.before + VALUES + i * 8, 0).bits);
        scalar_store(sum, image.after + op * 8, 0);
    }
    expect_image(&image,
                 "launch [%d], %d, 4, 0 block.id r5, 0 thread.id v0 mad.i32 v0, r5, %d, v0\n"
                 "shl.i32 v1, v0, 3 ld.%s %s, global[v1 + %d]\n%s end",
                 BLOCKS, THREADS, THREADS, type, value, VALUES, text_string(&code));
    text_free(&code);
}
END_TEST

START_TEST(faults_give_their_cause_and_place)
{
    static const struct {
        const char *code, *part;
    } cases[] = {
        {"ld.f32 v2, global[v1 + 3900]",
         "the access reaches addresses 4096 to 4099, outside the 4096 bytes of global"},
        {"ld.f32 v2, global[v1 + 3900]", "\n  block (0, 0, 0), thread 49"},
        {"st.f32 global[v1 - 4], v0", "addresses -4 to -1"},
        {"st.f32 shared[v1], v0", "addresses 128 to 131, outside the 128 bytes of shared"},
        {"ld.u8 v2, const[0]", "outside the 0 bytes of const"},
        {"atom.add.i64 global[4096], 1", "addresses 4096 to 4103"},
        {"u.set r5, 0x7ffffffffffffffe ld.f32 v2, global[r5]", "overflow 64 bits"},
        {"u.set r5, 0x100000000 ld.f32 v2, global[r5 + v1]", "addresses 4294967296 to"},
        {"ld.f32 v[4:7], global[v1]", "address 4 is not a multiple of its 16 bytes"},
        {"ld.f32 v1, global[v1 + 2]", "address 2 is not a multiple of its 4 bytes"},
        {"st.i16 global[v0], v0", "address 1 is not a multiple of its 2 bytes"},
        {"check.i32 v0, -40, 40", "index 40 is out of range for a size of 40, in node \"n\"\n  "
                                  "instruction 3 of kernel \"k\": check.i32"},
        {"cast.i64.i32 v[2:3], v0 check.i64 v[2:3], 3, 99",
         "index 0 is out of the range from 3 to below 99"},
        {"lt.i32 p0, v0, 45 if p0 bar end", "a divergent barrier"},
        {"lt.i32 p0, v0, 45 if p0 bar end", "thread 45"},
        {"for r5, 0, 4, r6 end", "the step 0 is not positive"},
    };
    expect_launch_fault(
        cases[_i].part,
        ".kernel \"k\" nodes \"n\" launch [4], 64, 8, 128 thread.id v0 shl.i32 v1, v0, 2 %s end",
        cases[_i].code);
}
END_TEST

START_TEST(the_lowest_faulty_block_is_reported)
{
    expect_launch_fault("index 2999 is out of range for a size of 2999",
                        "launch [100, 0x40000000], 32, 0, 0 block.id r5, 0 block.id r6, 1\n"
                        "u.madd r5, r6, 100, r5 check.i64 r5, 0, 2999 end");
}
END_TEST

START_TEST(bad_grids_are_refused)
{
    expect_launch_fault("the shape [2,-1] has a negative size",
                        "u.set r5, -1 launch [2, r5], 1, 0, 0 end");
    expect_launch_fault("more than 1099511627776 points",
                        "u.set r5, 0x100000000 launch [r5, r5], 1, 0, 0 end");
}
END_TEST

/* The launch and the halt are two steps, and each block takes two more. */
START_TEST(steps_are_counted_over_all_blocks)
{
    Error error = {0};
    Program *program = assembly_parse(
        "test.kasm", ".target \"simt\" .entry \"e\" launch [10], 64, 0, 0 bar end halt", NULL,
        &error);
    ASSERT_OK(program, &error);
    Machine *machine = machine_create(program, &(MachineOptions){2, .limits = {22 - _i}}, &error);
    ASSERT_OK(machine, &error);
    bool halted = machine_run(machine, program->entries.items, NULL, NULL, &error);
    if (_i == 0)
        ASSERT_OK(halted, &error);
    else
        ASSERT_FAILS(halted, &error, _i == 1 ? "limit of 21 steps" : "block (9, 0, 0)");
    machine_destroy(machine);
    program_destroy(program);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, threads_and_blocks_know_their_numbers, 0, COUNT_OF(widths));
    tcase_add_loop_test(tests, uniform_integers_wrap, 0, 19);
    tcase_add_test(tests, the_stream_loops_over_launches);
    tcase_add_loop_test(tests, lanes_diverge_and_meet_again, 0, COUNT_OF(widths));
    tcase_add_loop_test(tests, lanes_load_and_store_vectors, 0, 4 * COUNT_OF(widths));
    tcase_add_test(tests, narrow_values_have_zeros_above_them);
    tcase_add_test(tests, all_spaces_can_be_read);
    tcase_add_loop_test(tests, atomics_meet_across_blocks, 0, 4);
    tcase_add_loop_test(tests, faults_give_their_cause_and_place, 0, 16);
    tcase_add_test(tests, the_lowest_faulty_block_is_reported);
    tcase_add_test(tests, bad_grids_are_refused);
    tcase_add_loop_test(tests, steps_are_counted_over_all_blocks, 0, 3);
}
