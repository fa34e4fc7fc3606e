/* Tiling, scheduling and memory planning. Their values are tested with the compiler. */
#include "ir/text.h"
#include "tests/unit/passes/cases.h"

static IrModule lowered(const char *nodes, const char *passes, const char *setting)
{
    Error error = {0};
    IrModule module = case_parse(nodes);
    ASSERT_OK(case_run(&module, passes, setting, &error), &error);
    return module;
}

static int count_statements(const TileKernel *kernel, TileOp op)
{
    int count = 0;
    for (int i = 0; i < kernel->statements.count; i++)
        count += kernel->statements.items[i].op == op;
    return count;
}

#define CONV                                                                                    \
    "%x : f32[1,8,8,3] = input \"x\" %w : f32[3,3,3,4] = input \"w\" %y : f32[1,8,8,4] = conv " \
    "%x, %w strides=[1,1] dilations=[1,1] before=[1,1] after=[1,1] groups=[1]"

START_TEST(a_conv_loads_its_padded_image_and_not_its_patches)
{
    IrModule module = lowered(CONV, "decompose tile", NULL);
    ck_assert_int_eq(module.tiles->kernels.count, 1);
    ck_assert_int_eq(module.tiles->tensors.count, 3);
    const TileKernel *kernel = module.tiles->kernels.items;
    ck_assert(shape_equal(&kernel->buffers.items[0].shape, &SHAPE(10, 10, 3)));
    ck_assert_int_eq(count_statements(kernel, TILE_LOAD_PADDED), 1);
    ir_graph_destroy(module.graph);
}

/* A row that fits is loaded once; one that does not, once for the peak, the sum and the result. */
START_TEST(long_rows_are_swept_once_for_each_reduction)
{
    const char *softmax = "%x : f32[1,4000] = input \"x\" %y : f32[1,4000] = softmax %x axes=[1]";
    IrModule module = lowered(softmax, "decompose fuse tile", _i ? "scratchpad.size=4KiB" : NULL);
    ck_assert_int_eq(module.tiles->kernels.count, 1);
    ck_assert_int_eq(count_statements(module.tiles->kernels.items, TILE_LOAD), _i ? 3 : 1);
    ir_graph_destroy(module.graph);
}

#define CHAIN                                                                                    \
    "%x : f32[256] = input \"x\" %a : f32[256] = exp %x %b : f32[256] = neg %a %c : f32[256] = " \
    "tanh %b %d : f32[256] = abs %c "

/* Without fusion a chain has two temporaries alive at once, and three if the first is kept. */
START_TEST(dead_tensors_give_up_their_memory)
{
    IrModule module =
        lowered(_i ? CHAIN "%y : f32[256] = add %d, %a" : CHAIN "%y : f32[256] = exp %d",
                "tile plan-memory", NULL);
    int64_t end = 0;
    for (int i = 0; i < module.tiles->tensors.count; i++)
        end = max_i64(end, module.tiles->tensors.items[i].address + 1024);
    ck_assert_int_eq(module.tiles->tensors.count, 6);
    ck_assert_int_eq(end, (int64_t)1024 * (2 + 2 + _i));
    ir_graph_destroy(module.graph);
}

START_TEST(a_program_that_outgrows_dram_is_refused)
{
    Error error = {0};
    IrModule module = case_parse("%x : f32[1048576] = input \"x\" %y : f32[1048576] = exp %x");
    ASSERT_FAILS(case_run(&module, "tile plan-memory", "dram.size=6MiB", &error), &error,
                 "the program needs 8 MiB, but dram.size is 6 MiB");
    ir_graph_destroy(module.graph);
}

#define COPY(kernel, buffer, before, body, after)                                            \
    "graph \"g\" {} tiles { tensor @0 input u8[4096] \"x\" tensor @1 output u8[4096] \"y\" " \
    "kernel \"k\" " kernel " { buffer $0 scratchpad u8[1024] " buffer " " before             \
    " for i0, n0 parallel to=4096 step=1024 { " body " } " after " } }"
#define LOAD " load $0[0: 1], @0[i0: 1] shape=[1024] "
#define STORE " store @1[i0: 1], $0[0: 1] shape=[1024] "
#define HANDED_OVER(copies)                                                               \
    COPY("overlapped", "copies=" copies, "signal load semaphore=1 count=" copies,         \
         "fresh $0 wait load semaphore=1 count=1" LOAD "signal load semaphore=0 count=1 " \
         "wait store semaphore=0 count=1" STORE "signal store semaphore=1 count=1",       \
         "wait store semaphore=1 count=" copies)

static const struct {
    const char *before, *after;
} schedules[] = {
    {COPY("", "copies=2", "", "fresh $0" LOAD STORE, ""), HANDED_OVER("2")},
    {COPY("", "", "", "fresh $0" LOAD STORE, ""), HANDED_OVER("1")},
    /* Left alone: no `fresh`, a producer that goes on after its consumer, and a tensor read back.
     */
    {COPY("", "", "", LOAD STORE, "")},
    {COPY("", "", "", "fresh $0" LOAD STORE LOAD, "")},
    {COPY("", "", "", "fresh $0 load $0[0: 1], @1[0: 1] shape=[1024]" STORE, "")},
};

START_TEST(schedule_makes_channels_of_buffers)
{
    const char *texts[] = {schedules[_i].before,
                           schedules[_i].after ? schedules[_i].after : schedules[_i].before};
    Text printed[2] = {0};
    for (int i = 0; i < 2; i++) {
        Error error = {0};
        IrModule module;
        ASSERT_OK(ir_parse(&module, "case", texts[i], strlen(texts[i]), &error) &&
                      case_run(&module, i ? "" : "schedule", NULL, &error) &&
                      ir_print(&printed[i], &module, NULL, &error),
                  &error);
        ir_graph_destroy(module.graph);
    }
    ck_assert_str_eq(printed[0].data, printed[1].data);
    text_free(&printed[0]);
    text_free(&printed[1]);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_conv_loads_its_padded_image_and_not_its_patches);
    tcase_add_loop_test(tests, long_rows_are_swept_once_for_each_reduction, 0, 2);
    tcase_add_loop_test(tests, dead_tensors_give_up_their_memory, 0, 2);
    tcase_add_test(tests, a_program_that_outgrows_dram_is_refused);
    tcase_add_loop_test(tests, schedule_makes_channels_of_buffers, 0, COUNT_OF(schedules));
}
