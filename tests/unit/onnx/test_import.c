/* A model as a whole: its file, the structure of its graph, its weights and its bindings. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/unit/onnx/checks.h"

static const char *graph_of(const char *first, const char *second)
{
    Writer w = {18};
    write_input(&w, "x", DTYPE_F32, "2");
    write_node(&w, "%s", first);
    write_node(&w, "%s", second);
    write_output(&w, "y", DTYPE_F32);
    return write_model(&w);
}

START_TEST(names_files_that_are_not_models)
{
    static const char *const files[][2] = {
        {"", "the file is empty"},
        {"version https://git-lfs.github.com/spec/v1\noid sha256:12\n", "git lfs pull"},
        {"\n\n<!DOCTYPE html>\n<html>", "an HTML page"},
        {"PK\3\4archive/data.pkl", "PyTorch checkpoint"},
        {"\x89KILN\r\n\x1a....", "a compiled Kiln program"},
        {"....TFL3....", "TensorFlow Lite"},
        {"just some words\n", "not an ONNX model"},
        {"\x08\x07", "truncated or damaged: it holds no graph"},
        {"\x08\x07\x3a\x04\x0a\x02\x22\x05",
         "run out within the field at byte 6, in graph.node.op_type"},
        {"\x08\x07\x3a\x02\x08\x01", "a field has the wrong type at byte 5, in graph.node"},
        {"\x08\x07\x3a\x02\x78\x01", "in graph.sparse_initializer"},
        {"\x08\x07\x3a\x02\x18\x01\x3a\x02\x18\x01", "a field appears twice"},
    };
    for (int i = 0; i < COUNT_OF(files); i++)
        assert_refused(test_file("model.onnx", files[i][0]), NULL, files[i][1]);
    Error error = {0};
    ASSERT_FAILS(onnx_import(test_path("absent.onnx"), NULL, &error), &error, "absent.onnx");
}
END_TEST

START_TEST(refuses_unknown_opsets)
{
    Writer w = {99};
    assert_refused(write_model(&w), NULL, "opset 99");
    w.opset = 0;
    assert_refused(write_model(&w), NULL, "does not say which opset");
    w.opset = 18;
    assert_refused(write_model(&w), NULL, "no outputs");
}
END_TEST

START_TEST(limits_nesting)
{
    Writer w = {18};
    for (int i = 0; i < 2000; i++)
        write_nest(&w, "if");
    assert_refused(write_model(&w), NULL, "nested too deeply");
}
END_TEST

START_TEST(lists_every_unsupported_node_first)
{
    Writer w = {18};
    write_input(&w, "x", DTYPE_F32, "unbound");
    write_node(&w, "a = Relu x");
    write_node(&w, "b = ImageDecoder a @first");
    write_node(&w, "c = ImageDecoder b");
    write_node(&w, "d = com.example:Relu c @new\nline");
    write_node(&w, "unused = Glaze x");
    write_output(&w, "d", DTYPE_F32);
    assert_refused(
        write_model(&w), NULL,
        "2 unsupported operators:\n"
        "  ImageDecoder (2 nodes): \"first\", \"ImageDecoder_2\"\n"
        "    nothing bounds the shape of its result\n"
        "  com.example.Relu (1 node): \"new\\x0aline\"\n"
        "    Kiln has no such operator; --op-library FILE can define it as an ONNX function\n"
        "to compile only what comes before, add --outputs a\n"
        "every size must be known");
}
END_TEST

START_TEST(refuses_a_malformed_graph)
{
    assert_refused(graph_of("y = Neg t", "t = Abs y"), NULL, "(Abs): the graph has a cycle");
    assert_refused(graph_of("t = Neg x", "y = Add t y"), NULL, "input \"y\" depends on the node");
    assert_refused(graph_of("t = Neg x", "y = Abs \x1b[2J"), NULL, "\"\\x1b[2J\" is not defined");
    assert_refused(graph_of("t = Neg x", "u = Abs x"), NULL, "the output \"y\" is not defined");
    assert_refused(graph_of("y = Neg x", "y = Abs x"), NULL, "defined, by node \"Neg_0\"");
    assert_refused(graph_of("y = Neg x", "x = Abs y"), NULL, "defined, as an input");
}
END_TEST

START_TEST(ignores_a_stale_output_type)
{
    IrGraph *graph = assert_imports(graph_of("t = Neg x", "y = IsNaN t"), NULL);
    ck_assert_int_eq(output_node(graph, 0)->type.dtype, DTYPE_BOOL);
    ir_graph_destroy(graph);
}
END_TEST

/* A recursive sort would overflow the stack. */
START_TEST(sorts_a_long_reversed_chain)
{
    enum { LENGTH = 100000 };
    Writer w = {18};
    write_input(&w, "v0", DTYPE_F32, "2");
    write_node(&w, "y = Abs v%d", LENGTH);
    for (int i = LENGTH; i > 0; i--)
        write_node(&w, "v%d = Neg v%d", i, i - 1);
    write_output(&w, "y", DTYPE_F32);
    IrGraph *graph = assert_imports(write_model(&w), NULL);
    ck_assert_int_eq(graph->nodes.count, LENGTH + 2);
    ck_assert_int_eq(output_node(graph, 0)->op, IR_ABS);
    ir_graph_destroy(graph);
}
END_TEST

START_TEST(borrows_weights_that_are_also_inputs)
{
    const float values[] = {1, 2, 3};
    Writer w = {8};
    write_input(&w, "w", DTYPE_F32, "3");
    write_weight(&w, "w", DTYPE_F32, SHAPE(3), values);
    write_output(&w, "w", DTYPE_F32);
    const char *path = write_model(&w);
    IrGraph *graph = assert_imports(path, NULL);
    const uint8_t *data = output_node(graph, 0)->data;
    const MappedFile *file = &graph->files.items[0];
    ck_assert(graph->nodes.count == 1 && data > file->data && data < file->data + file->size);
    ck_assert_mem_eq(data, values, sizeof values);
    ir_graph_destroy(graph);

    OnnxConstantBinding other = {"w", {DTYPE_F32, SHAPE(3), (float[]){4, 5, 6}}};
    graph = assert_imports(path, &(OnnxBindings){.constants = &other, .constant_count = 1});
    ck_assert_mem_eq(output_node(graph, 0)->data, other.value.data, sizeof values);
    ir_graph_destroy(graph);
}
END_TEST

/* The model is inner/model.onnx. */
static const char *external_model(const char *location, const char *offset)
{
    Writer w = {18};
    write_external(&w, "first", location, "0");
    write_external(&w, "second", location, offset);
    write_output(&w, "first", DTYPE_F32);
    write_output(&w, "second", DTYPE_F32);
    mkdir(test_path("inner"), 0777);
    ck_assert_int_eq(rename(write_model(&w), test_path("inner/model.onnx")), 0);
    return test_path("inner/model.onnx");
}

START_TEST(reads_external_data_in_its_folder_only)
{
    const float values[] = {1, 2, 3, 4, 5};
    const char *path = external_model("data", "4");
    assert_refused(path, NULL, "initializer \"first\": external data \"data\": cannot find it");
    write_bytes("inner/data", values, sizeof values);
    IrGraph *graph = assert_imports(path, NULL);
    ck_assert_int_eq(graph->files.count, 2);
    ck_assert_mem_eq(output_node(graph, 1)->data, values + 1, 4 * sizeof(float));
    ir_graph_destroy(graph);

    assert_refused(external_model("data", "8"), NULL, "it has 20 bytes, too few");
    assert_refused(external_model("data", "-4"), NULL, "not a number of bytes");
    assert_refused(external_model(".", "0"), NULL, "within the model's folder");
    const char *outside = write_bytes("inner.data", values, sizeof values);
    ck_assert_int_eq(symlink(outside, test_path("inner/link")), 0);
    assert_refused(external_model(outside, "0"), NULL, "within the model's folder");
    assert_refused(external_model("../inner.data", "0"), NULL, "within the model's folder");
    assert_refused(external_model("link", "0"), NULL, "within the model's folder");
}
END_TEST

static const char *open_model(void)
{
    Writer w = {18};
    write_input(&w, "ids", DTYPE_I64, "batch length");
    write_input(&w, "mask", DTYPE_I64, "batch length");
    write_input(&w, "the image", DTYPE_F32, "batch 3 ?");
    write_input(&w, "any", DTYPE_F32, NULL);
    write_output(&w, "mask", DTYPE_I64);
    return write_model(&w);
}

START_TEST(names_every_unbound_size)
{
    assert_refused(open_model(), NULL,
                   "\n  \"batch\" (axis 0 of input \"ids\"): add --dim batch=N"
                   "\n  \"length\" (axis 1 of input \"ids\"): add --dim length=N"
                   "\n  the shape of input \"the image\": add --shape 'the image'=Nx3xN"
                   "\n  the shape of input \"any\": add --shape any=AxBx...");
}
END_TEST

START_TEST(bindings_reach_other_inputs)
{
    OnnxDimBinding dim = {"length", 7};
    OnnxShapeBinding shape = {"the image", SHAPE(2, 3, 9)};
    OnnxConstantBinding constant = {"any", {DTYPE_F32, {0}, &(float){1}}};
    IrGraph *graph =
        assert_imports(open_model(), &(OnnxBindings){&dim, &shape, &constant, 1, 1, 1});
    assert_output_shape(graph, 0, SHAPE(2, 7));
    ck_assert_int_eq(ir_graph_node(graph, 3)->op, IR_CONSTANT);
    ir_graph_destroy(graph);
}
END_TEST

static void assert_binding_refused(OnnxDimBinding dim, OnnxShapeBinding shape, const char *part)
{
    OnnxConstantBinding constant = {"any", {DTYPE_I32, {0}, &(int32_t){1}}};
    assert_refused(open_model(), &(OnnxBindings){&dim, &shape, &constant, 1, 1, 1}, part);
}

START_TEST(refuses_wrong_bindings)
{
    OnnxDimBinding batch = {"batch", 2};
    OnnxShapeBinding ids = {"ids", SHAPE(2, 5)};
    assert_binding_refused((OnnxDimBinding){"lenght", 2}, ids, "did you mean \"length\"?");
    assert_binding_refused((OnnxDimBinding){"batch", -1}, ids, "--dim batch: the size is negative");
    assert_binding_refused(batch, (OnnxShapeBinding){"masks"}, "did you mean \"mask\"?");
    assert_binding_refused(
        batch, (OnnxShapeBinding){"ids", SHAPE(1, 5)},
        "--shape ids makes the dimension \"batch\" 1, but --dim batch makes it 2");
    assert_binding_refused(batch, (OnnxShapeBinding){"the image", SHAPE(2, 4, 9)},
                           "the shape is [2,4,9], but must be [batch,3,?]");
    assert_binding_refused(batch, (OnnxShapeBinding){"ids", SHAPE(2)}, "must be [batch,length]");
    assert_binding_refused(batch, ids, "--const any: the type is i32, but must be f32");
}
END_TEST

START_TEST(summarises_a_model_that_it_cannot_import)
{
    enum { STRING = 8 };
    Writer w = {17};
    write_input(&w, "w", DTYPE_F16, "2 3");
    write_input(&w, "text", STRING, "batch 4");
    write_weight(&w, "w", DTYPE_F16, SHAPE(2, 3), NULL);
    write_node(&w, "a = StringSplit text");
    write_node(&w, "b = Relu a");
    write_node(&w, "y = Relu b");
    write_output(&w, "y", DTYPE_F16);
    Arena arena = {0};
    Error error = {0};
    OnnxSummary summary;
    ASSERT_OK(onnx_summarize(write_model(&w), NULL, &arena, &summary, &error), &error);
    ck_assert_str_eq(summary.producer, "writer 1.0");
    ck_assert(summary.opset == 17 && summary.node_count == 3);
    ck_assert(summary.parameter_count == 6 && summary.parameter_bytes == 12);
    ck_assert(summary.inputs.count == 1 && summary.outputs.items[0].shape.rank == -1);
    const OnnxPort *text = &summary.inputs.items[0];
    ck_assert_str_eq(text->type, "string");
    ck_assert_str_eq(text->symbols[0], "batch");
    ck_assert(!text->dtype && text->shape.dims[0] == -1 && text->shape.dims[1] == 4);
    const OnnxOperatorUse *uses = summary.operators.items;
    ck_assert_str_eq(uses[0].name, "Relu");
    ck_assert(uses[0].count == 2 && uses[0].is_supported && !uses[1].is_supported);
    arena_free(&arena);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, names_files_that_are_not_models);
    tcase_add_test(tests, refuses_unknown_opsets);
    tcase_add_test(tests, limits_nesting);
    tcase_add_test(tests, lists_every_unsupported_node_first);
    tcase_add_test(tests, refuses_a_malformed_graph);
    tcase_add_test(tests, ignores_a_stale_output_type);
    tcase_add_test(tests, sorts_a_long_reversed_chain);
    tcase_add_test(tests, borrows_weights_that_are_also_inputs);
    tcase_add_test(tests, reads_external_data_in_its_folder_only);
    tcase_add_test(tests, names_every_unbound_size);
    tcase_add_test(tests, bindings_reach_other_inputs);
    tcase_add_test(tests, refuses_wrong_bindings);
    tcase_add_test(tests, summarises_a_model_that_it_cannot_import);
}
