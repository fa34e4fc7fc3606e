/* What each op means, against values worked out by hand. */
#include <stdlib.h>

#include "ir/builder.h"
#include "ir/compare.h"
#include "ir/interpreter.h"
#include "ir/text.h"
#include "tests/unit/testing.h"

/* %x is [[1, 2, 3], [4, 5, 6]]. Each case defines %y, and the constant %want of the same type. */
static const struct {
    const char *lines, *type, *values;
} cases[] = {
    {"%y : i32[3,2] = reshape %x", "i32[3,2]", "1,2,3,4,5,6"},
    {"%y : i32[3,2] = transpose %x order=[1,0]", "i32[3,2]", "1,4,2,5,3,6"},
    {"%y : i32[1,2] = slice %x starts=[1,2] steps=[1,-2]", "i32[1,2]", "6,4"},
    {"%c : i32[2,1] = constant [10,20] %y : i32[2,3] = sub %c, %x", "i32[2,3]", "9,8,7,16,15,14"},
    {"%c : i32[2,1] = constant [7,8] %y : i32[2,2] = broadcast %c", "i32[2,2]", "7,7,8,8"},
    {"%f : i32[] = constant [9] %y : i32[3,4] = pad %x, %f before=[1,0] after=[0,1]", "i32[3,4]",
     "9,9,9,9,1,2,3,9,4,5,6,9"},
    {"%r : i32[6] = reshape %x %y : i32[2,2] = window %r axes=[0] sizes=[2] strides=[2] "
     "dilations=[3]",
     "i32[2,2]", "1,4,3,6"},
    {"%c : i32[2,1] = constant [7,8] %y : i32[2,4] = concat %c, %x axis=[1]", "i32[2,4]",
     "7,1,2,3,8,4,5,6"},
    {"%t : i32[3,2] = transpose %x order=[1,0] %y : i32[2,2] = matmul %x, %t", "i32[2,2]",
     "14,32,32,77"},
    {"%a : u8[1,2] = constant [255,255] %b : i8[2,1] = constant [-128,-128] %y : i32[1,1] = matmul "
     "%a, %b",
     "i32[1,1]", "-65280"},
    /* (x - 1) * [[2, 2, 10], [3, 3, 100]], summed along each row */
    {"%b : i32[3,1] = constant [1,1,1] %s : f32[2,2] = constant [2,10,3,100] %z : i32[1,1] = "
     "constant [1]"
     "%y : f32[2,1] = matmul %x, %b, %s, %z scales=[0,0,1,2,0,1,0,2]",
     "f32[2,1]", "22,521"},
    {"%a : f8e4m3fn[1,2] = constant [448,0.5] %b : f8e5m2[2,1] = constant [57344,4] "
     "%y : f32[1,1] = matmul %a, %b",
     "f32[1,1]", "25690114"},
    /* 7 * 37 = 259, which a bf16 rounds to 260. */
    {"%a : bf16[1,3] = constant [1,2,4] %b : i4[3,1] = constant [7,-8,3] %s : f32[2,1] = constant "
     "[37,0.5] %y : f32[1,1] = matmul %a, %b, %s scales=[1,0,0,2]",
     "f32[1,1]", "-326"},
    {"%a : f16[1,2] = constant [1,2] %b : f4e2m1[2,1] = constant [1.5,-6] "
     "%y : f32[1,1] = matmul %a, %b",
     "f32[1,1]", "-10.5"},
    /* Three positions of two channels; each channel is a group with the taps (1, 10) or (100,
       1000). */
    {"%r : i32[1,3,2] = reshape %x %w : i32[2,1,2] = constant [1,100,10,1000]"
     "%y : i32[1,2,2] = conv %r, %w strides=[2] dilations=[1] before=[1] after=[0] groups=[2]",
     "i32[1,2,2]", "10,2000,53,6400"},
    {"%y : i32[1,3] = reduce %x op=mul axes=[0]", "i32[1,3]", "4,10,18"},
    {"%y : i32[2,1] = reduce %x op=min axes=[1]", "i32[2,1]", "1,4"},
    {"%e : f32[2,0] = constant [] %y : f32[2,1] = reduce %e op=max axes=[1]", "f32[2,1]",
     "-inf,-inf"},
    {"%i : i64[2,1] = constant [-1,0] %y : i32[2,3] = gather %x, %i axis=[0]", "i32[2,3]",
     "4,5,6,1,2,3"},
    {"%i : i32[2,2] = constant [2,0,1,1] %y : i32[2,2] = gather %x, %i axis=[1]", "i32[2,2]",
     "3,1,5,5"},
    {"%y : i64[3] = iota", "i64[3]", "0,1,2"},
    {"%v : f32[3] = constant [1000,1001.0986,-inf] %y : f32[3] = softmax %v axes=[0]", "f32[3]",
     "0.25,0.75,0"},
    {"%v : f32[2] = constant [1,7] %e : f32[] = constant [16] %y : f32[2] = norm %v, %e axes=[0] "
     "centred=[1]",
     "f32[2]", "-0.6,0.6"},
    {"%v : f32[2] = constant [1,7] %e : f32[] = constant [0] %y : f32[2] = norm %v, %e axes=[0] "
     "centred=[0]",
     "f32[2]", "0.2,1.4"},
};

static IrModule parse(const char *lines, const char *type, const char *values)
{
    Text text = {0};
    Error error = {0};
    IrModule module;
    text_format(&text,
                "graph \"g\" { %%x : i32[2,3] = input \"x\" %s %%want : %s = constant [%s] output "
                "\"y\" = %%y output \"want\" = %%want }",
                lines, type, values);
    ASSERT_OK(ir_parse(&module, "case", text.data, text.length, &error), &error);
    text_free(&text);
    return module;
}

static bool interpret(const IrModule *module, Tensor *outputs, Error *error)
{
    Tensor x = {DTYPE_I32, SHAPE(2, 3), (int32_t[]){1, 2, 3, 4, 5, 6}};
    return module->tiles ? tile_interpret(module, &x, outputs, error)
                         : ir_interpret(module->graph, &x, outputs, error);
}

START_TEST(ops_give_the_worked_values)
{
    Error error = {0};
    IrModule module = parse(cases[_i].lines, cases[_i].type, cases[_i].values);
    Tensor outputs[2];
    ASSERT_OK(interpret(&module, outputs, &error), &error);
    ck_assert(outputs[0].dtype == outputs[1].dtype &&
              shape_equal(&outputs[0].shape, &outputs[1].shape));
    ck_assert_msg(compare_tensors(&outputs[0], &outputs[1], 0).mismatches == 0, "%s",
                  cases[_i].lines);
    free(outputs[0].data);
    free(outputs[1].data);
    ir_graph_destroy(module.graph);
}

START_TEST(an_index_out_of_range_names_its_node)
{
    Error error = {0};
    IrModule module =
        parse("%i : i64[1,1] = constant [2] %y : i32[1,3] = gather %x, %i axis=[0] from \"look\"",
              "i32[]", "0");
    ASSERT_FAILS(interpret(&module, (Tensor[2]){0}, &error), &error,
                 "node \"look\": index 2 is out of range for a size of 2");
    ir_graph_destroy(module.graph);
}

/* Sums each row of x, two columns at a time, from a buffer of `buffer` elements. */
static IrModule row_sums(int buffer)
{
    Text text = {0};
    Error error = {0};
    IrModule module;
    text_format(
        &text,
        "graph \"g\" {} tiles { tensor @0 input i32[2,3] \"x\" tensor @1 output i32[2] \"y\""
        "kernel \"k\" { buffer $0 scratchpad i32[%d] buffer $1 scratchpad i32[2]"
        "  for i0, n0 reduction to=3 step=2 {"
        "    load $0[0: 2,1], @0[i0: 3,1] shape=[2,n0]"
        "    reduce add $1[0: 1,0], $0[0: 2,1] shape=[2,n0] accumulate=i0 }"
        "  store @1[0: 1], $1[0: 1] shape=[2] } }",
        buffer);
    ASSERT_OK(ir_parse(&module, "case", text.data, text.length, &error), &error);
    text_free(&text);
    return module;
}

START_TEST(tiles_run_with_a_ragged_end_and_stay_in_their_buffers)
{
    Error error = {0};
    Tensor y;
    IrModule module = row_sums(4), cramped = row_sums(3);
    ASSERT_OK(interpret(&module, &y, &error), &error);
    ck_assert_mem_eq(y.data, ((int32_t[]){6, 15}), 8);
    free(y.data);
    ASSERT_FAILS(interpret(&cramped, &y, &error), &error,
                 "kernel 0: statement 1: the access leaves $0");
    ir_graph_destroy(module.graph);
    ir_graph_destroy(cramped.graph);
}

START_TEST(comparison_is_strict_where_it_can_be)
{
    Tensor want = {DTYPE_F32, SHAPE(5), (float[]){100, 1, 0, __builtin_inff(), __builtin_nanf("")}};
    Tensor near = {DTYPE_F32, SHAPE(5),
                   (float[]){100.1f, 1.01f, 0.009f, __builtin_inff(), __builtin_nanf("")}};
    Tensor far = {DTYPE_F32, SHAPE(5),
                  (float[]){100, 1.02f, __builtin_nanf(""), -__builtin_inff(), 0}};
    ck_assert_int_eq(compare_tensors(&near, &want, 0).mismatches, 0);
    ck_assert_int_eq(compare_tensors(&far, &want, 0).mismatches, 4);
    ck_assert_int_eq(compare_tensors(&far, &want, 0).first_mismatch, 1);
    Tensor large = {DTYPE_I64, {0}, (int64_t[]){INT64_MAX}},
           off = {DTYPE_I64, {0}, (int64_t[]){INT64_MAX - 1}};
    ck_assert_int_eq(compare_tensors(&off, &large, 0).mismatches, 1);
}

START_TEST(an_f32_output_is_as_coarse_as_what_it_was_computed_in)
{
    IrModule computed = parse("%h : f16[2,3] = cast %x %y : f32[2,3] = cast %h", "i32[]", "0");
    IrModule stored = parse("%h : bf16[] = constant [1] %y : f32[] = cast %h", "i32[]", "0");
    ck_assert_double_eq(compare_coarseness(&computed), 2.0 / 1024);
    ck_assert_double_eq(compare_coarseness(&stored), 0);
    ir_graph_destroy(computed.graph);
    ir_graph_destroy(stored.graph);
}

START_TEST(the_builder_keeps_its_first_error)
{
    Error error = {0};
    IrBuilder b = {ir_graph_create(&error), &error};
    IrValue x = ir_input(&b, "x", DTYPE_F32, SHAPE(2, 3));
    IrValue bad = ir_matmul(&b, x, x);
    ck_assert_int_eq(ir_reshape(&b, ir_unary(&b, IR_EXP, bad), SHAPE(7)), IR_NONE);
    ck_assert_int_eq(ir_rank(&b, bad), 0);
    ck_assert_str_eq(error_message(&error), "matmul of f32[2,3], f32[2,3]: the inner sizes differ");
    error_clear(&error);
    ir_graph_destroy(b.graph);
}

START_TEST(constants_are_lazy_until_they_are_asked_for)
{
    Error error = {0};
    IrBuilder b = {ir_graph_create(&error), &error};
    IrValue x = ir_binary_number(&b, IR_MUL, ir_iota(&b, 3), 5);
    ck_assert(ir_is_constant(&b, x) && ir_match(&b, x, IR_MUL));
    const void *data = ir_constant_data(&b, x);
    ck_assert_mem_eq(data, ((int64_t[]){0, 5, 10}), 24);
    ck_assert_ptr_eq(ir_constant_data(&b, x), data);
    ASSERT_OK(ir_verify(b.graph, &error), &error);
    b.graph->nodes.items[0]->type.dtype = DTYPE_F32;
    ASSERT_FAILS(ir_verify(b.graph, &error), &error,
                 "%0: its type is not the one that its op gives");
    ir_graph_destroy(b.graph);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, ops_give_the_worked_values, 0, COUNT_OF(cases));
    tcase_add_test(tests, an_index_out_of_range_names_its_node);
    tcase_add_test(tests, tiles_run_with_a_ragged_end_and_stay_in_their_buffers);
    tcase_add_test(tests, comparison_is_strict_where_it_can_be);
    tcase_add_test(tests, an_f32_output_is_as_coarse_as_what_it_was_computed_in);
    tcase_add_test(tests, the_builder_keeps_its_first_error);
    tcase_add_test(tests, constants_are_lazy_until_they_are_asked_for);
}
