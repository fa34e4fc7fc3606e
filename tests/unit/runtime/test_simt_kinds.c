/* Grouping blocks into kinds changes no figure. A `for` whose step is the block's own number puts
 * each block in a kind of its own, and costs the same as one whose step is 1. */
#include "tests/unit/runtime/timed.h"

#define END "\nend\n"

/* The body starts with the block's x and y in r2 and r3, and the thread's index in v0. */
static void write_program(Text *code, const char *grid, const char *body, const char *step)
{
    text_format(code,
                ".set \"cache.size=32KiB\"  .set \"cores.blocks=3\"\n"
                ".entry \"main\"  .output \"y\" f32[3000] at 0\n"
                "launch [%s], 72, 64, 16384  block.id r2, 0  block.id r3, 1  thread.id v0\n"
                "u.madd r100, r3, 1000000, r2  u.add r100, r100, 1  for r101, 0, 0, %s  end\n"
                "%s" END,
                grid, step, body);
}

static void assert_grouping_changes_nothing(const char *grid, const char *body)
{
    Text grouped = {0}, single = {0};
    write_program(&grouped, grid, body, "1");
    write_program(&single, grid, body, "r100");
    TimingCounts a = counts_of(text_string(&grouped)), b = counts_of(text_string(&single));
    const int64_t figures[][2] = {
        {a.cycles, b.cycles},
        {a.macs, b.macs},
        {a.instructions, b.instructions},
        {a.dram_bytes, b.dram_bytes},
        {a.grid.l2_bytes, b.grid.l2_bytes},
        {a.grid.wanted_bytes, b.grid.wanted_bytes},
        {a.grid.shared_busy_cycles, b.grid.shared_busy_cycles},
    };
    for (int i = 0; i < COUNT_OF(figures); i++)
        ck_assert_msg(figures[i][0] == figures[i][1], "figure %d differs for:\n%.1500s", i, body);
    text_free(&grouped);
    text_free(&single);
}

static const char *const bodies[] = {
    /* A guarded elementwise kernel, whose index is made in the lanes. */
    "mad.i32 v1, r2, 72, v0  lt.i32 p0, v1, 500  mul.i32 v1, v1, 4\n"
    "@p0 ld.f32 v2, global[v1 + 65536]  @p0 st.f32 global[v1], v2",
    /* A transpose that splits its index by division, in 64 bits and under a branch. */
    "mad.i32 v1, r2, 72, v0  lt.i32 p0, v0, 70  if p0\n"
    "div.i32 v2, v1, 48  rem.i32 v3, v1, 48  mad.i32 v2, v3, 100, v2\n"
    "cast.i64.i32 v[4:5], v2  shl.i64 v[4:5], v[4:5], 2  st.i32 global[v[4:5]], 1" END,
    /* A loop over the grid's stride. */
    "u.madd r4, r2, 288, 0  mul.i32 v1, v0, 4  for r5, r4, 9000, 4000\n"
    "ld.f32 v2, global[r5 + v1]  fma.f32 v3, v2, v2, v3" END,
    /* Padded windows of an image, with ragged edges. */
    "u.madd r4, r2, -6, 1  u.add r5, r4, 50  u.madd r6, r3, -6, 1  u.add r7, r6, 27\n"
    "u.madd r8, r2, 24, 65536  u.madd r8, r3, 1200, r8  for r9, 0, 3, 1  u.madd r10, r9, 5400, r8\n"
    "cp.async.pad shared.f32[0: 8, 1], global.f32[r10: 50, 1], [8, 8], [r6, r4], [r7, r5], f32(0)\n"
    "cp.commit  cp.wait 0  bar" END,
    /* A product whose last tiles are ragged, placed in the whole matrix by the lanes. */
    "warp.id v1  mul.i32 v2, v1, 8  mad.i32 v2, r2, 16, v2  mul.i32 v1, r3, 16\n"
    "u.madd r4, r3, -16, 70  u.min r4, r4, 16  copy.i32 v3, 0\n"
    "lt.i32 p0, v0, 64  if p0\n"
    "mma frag.f32(v[4:7], 16x8, v3, v3), shared.f32[0: 20, 1], shared.f32[4096: 40, 1],\n"
    "[r4], [8], [16], 0\n"
    "frag.st global.f32[0: 250, 1], frag.f32(v[4:7], 16x8, v1, v2), [70], [170]" END,
};

START_TEST(typical_kernels)
{
    assert_grouping_changes_nothing("11, 5", bodies[_i]);
}
END_TEST

/* Only samples count against the limit on steps, which is less than a step for each block. */
START_TEST(few_blocks_are_run)
{
    Text code = {0};
    write_program(&code, "1000, 5", bodies[_i], "1");
    Arena arena = {0};
    Error error = {0};
    Timing timing;
    ASSERT_OK(try_timing(text_string(&code), 4999, &arena, &timing, &error), &error);
    ck_assert_int_eq(timing.total.grid.blocks, 5000);
    arena_free(&arena);
    text_free(&code);
}
END_TEST

static int pick(uint64_t *state, int count)
{
    return (int)(random_next(state) % (uint64_t)count);
}

/* Uses r2 to r5, v0 to v3, and p0. */
static void add_operand(Text *body, uint64_t *state, bool may_be_lanes, bool is_signed)
{
    static const int numbers[] = {0, 1, 2, 3, 7, 8, 24, 31, 72, 100, 2147483600, -1, -40};
    int choice = pick(state, may_be_lanes ? 4 : 3);
    if (choice < 2)
        text_format(body, ", %d", numbers[pick(state, COUNT_OF(numbers) - (is_signed ? 0 : 2))]);
    else
        text_format(body, choice == 2 ? ", r%d" : ", v%d", pick(state, 4) + (choice == 2 ? 2 : 0));
}

static void add_random_statement(Text *body, uint64_t *state)
{
    static const char *const uniform[] = {"add", "sub", "min", "max", "div", "rem"};
    static const char *const lanes[] = {"add", "sub", "mul", "div", "rem", "min",
                                        "max", "and", "shl", "shr", "xor"};
    static const char *const tests[] = {"lt", "le", "eq", "ne"};
    const char *guard = pick(state, 4) ? "" : "@p0 ", *type = pick(state, 4) ? "i32" : "u32";
    int a = pick(state, 4), b = pick(state, 4), choice = pick(state, 8);
    if (choice == 0)
        text_format(body, "u.%s r%d, r%d", uniform[pick(state, COUNT_OF(uniform))], 2 + a, 2 + b);
    else if (choice == 1)
        text_format(body, "%s.i32 p0, v%d", tests[pick(state, COUNT_OF(tests))], a);
    else if (choice == 2)
        text_format(body, "select.i32 v%d, p0, v%d", a, b);
    else if (choice == 3)
        text_format(body, "%smad.i32 v%d, r%d, 72", guard, a, 2 + b);
    else
        text_format(body, "%s%s.%s v%d, v%d", guard, lanes[pick(state, COUNT_OF(lanes))], type, a,
                    b);
    add_operand(body, state, choice != 0, type[0] == 'i');
    text_add(body, "\n");
}

START_TEST(random_index_arithmetic)
{
    uint64_t state = (uint64_t)_i;
    for (int round = 0; round < 50; round++) {
        Text body = {0};
        text_add(&body, "mad.i32 v1, r2, 72, v0  mad.i32 v2, r3, 8, v0  copy.i32 v3, r2\n"
                        "lt.i32 p0, v0, 40\n");
        for (int count = 1 + pick(&state, 5); count > 0; count--)
            add_random_statement(&body, &state);
        text_format(&body, "mul.i32 v4, v%d, 4  @p0 ld.f32 v5, global[v4 + 65536]\n",
                    pick(&state, 4));
        text_add(&body, "if.lt r4, r2  st.i32 global[v4], 1" END);
        assert_grouping_changes_nothing("12, 3", text_string(&body));
        text_free(&body);
    }
}
END_TEST

/* Every turn makes a new term, until there are too many to keep. */
START_TEST(a_long_recurrence_on_the_block)
{
    assert_grouping_changes_nothing("3", "for r5, 0, 5000, 1  u.add r4, r4, r2  end\n"
                                         "u.rem r4, r4, 7  for r5, 0, r4, 1" END);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, typical_kernels, 0, COUNT_OF(bodies));
    tcase_add_loop_test(tests, few_blocks_are_run, 0, COUNT_OF(bodies));
    tcase_add_loop_test(tests, random_index_arithmetic, 0, 4);
    tcase_add_test(tests, a_long_recurrence_on_the_block);
}
