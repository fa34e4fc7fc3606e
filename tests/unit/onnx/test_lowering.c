/* The forms that the passes rely on, and what a wrong node is told. The values that operators
 * compute are tested from Python, against ONNX's test data and ONNX Runtime. */
#include <stdlib.h>

#include "ir/interpreter.h"
#include "tests/unit/onnx/checks.h"

/* One node, with these values to choose from. */
static const char *one_node(int opset, const char *node)
{
    Writer w = {opset};
    write_input(&w, "x", DTYPE_F32, "1 4 6 6");
    write_input(&w, "half", DTYPE_F16, "3 4");
    write_input(&w, "m", DTYPE_F32, "3 4");
    write_input(&w, "ids", DTYPE_I64, "2 5");
    write_input(&w, "sizes", DTYPE_I64, "2");
    write_weight(&w, "w", DTYPE_F32, SHAPE(4, 4, 3, 3), NULL);
    write_weight(&w, "c", DTYPE_F32, SHAPE(4), NULL);
    write_weight(&w, "twice", DTYPE_F32, SHAPE(4), (float[]){1, 1, 2, 2});
    write_weight(&w, "yes", DTYPE_BOOL, (Shape){0}, "\1");
    WRITE_INTS(&w, "zero", 0);
    WRITE_INTS(&w, "seven", 7);
    WRITE_INTS(&w, "open", -1, 5);
    write_node(&w, "%s", node);
    write_output(&w, "y", 0);
    return write_model(&w);
}

typedef struct {
    const char *node, *expected;
} Case;

/* The ops that run on the device. */
static const Case forms[] = {
    {"y = Conv x w c pads=[1,1,1,1]", "transpose conv add transpose"},
    {"y = ConvTranspose x w c strides=[3,3]",
     "transpose conv add reshape transpose reshape transpose"},
    {"y = MaxPool x kernel_shape=[2,2]", "transpose window reduce reshape transpose"},
    {"y = AveragePool x kernel_shape=[3,3] pads=[1,1,1,1]",
     "transpose pad window reduce reshape div transpose"},
    {"y = GlobalAveragePool x", "transpose reduce div transpose"},
    {"y = BatchNormalization x c c c c", "mul add"},
    {"y = LayerNormalization m c c", "norm mul add"},
    {"y = Softmax m", "softmax"},
    {"y = Relu half", "max"},
    {"y = Elu m", "expm1 lt select"},
    {"y = Sigmoid half", "cast neg exp add div cast"},
    {"y = Gemm m m transB=1", "transpose matmul"},
    {"y = Gemm half half transB=1", "transpose matmul cast"},
    {"y = Einsum m m equation=ik,jk", "transpose matmul"},
    {"y = Gather m ids", "reshape reshape gather"},
    {"y = Gather m zero", "slice"},
    {"y = Resize x _ twice",
     "transpose reshape broadcast reshape reshape broadcast reshape transpose"},
    {"y = Trilu m", "select"},
    {"y _ = Dropout m", ""},
    {"y = Shape x", ""},
};

START_TEST(lowers_to_the_expected_ops)
{
    Text ops = {0};
    IrGraph *graph = assert_imports(one_node(22, forms[_i].node), NULL);
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        if (!node->is_constant && node->op != IR_INPUT)
            text_format(&ops, "%s%s", ops.length ? " " : "", ir_op_info[node->op].name);
    }
    ck_assert_str_eq(text_string(&ops), forms[_i].expected);
    text_free(&ops);
    ir_graph_destroy(graph);
}
END_TEST

static const Case refusals[] = {
    {"y = Relu x x @act", "node \"act\" (Relu): the number of inputs is 2, but must be 1"},
    {"y z = Relu x", "node \"Relu_0\" (Relu): the number of outputs is 2, but must be 1"},
    {"y = Conv x _", "input 1 is required"},
    {"y = Concat x _ axis=0", "input 1 is required"},
    {"y = Elu x alhpa=1.0", "\"alhpa\" is unknown or not supported; the operator takes alpha"},
    {"y = Elu x alpha=1", "the attribute alpha must be of type FLOAT"},
    {"y = Elu x alpha=1.0 alpha=2.0", "the attribute alpha is given twice"},
    {"y = MaxPool x", "the attribute kernel_shape is missing"},
    {"y = Gelu x approximate=fast", "approximate is \"fast\", but must be none or tanh"},
    {"y = ReduceSum x keepdims=2", "keepdims is 2, but must be 0 or 1"},
    {"y = ReduceSum x zero axes=[0]", "axes is given both as an attribute and as an input"},
    {"y = Softmax x axis=4", "axis 4 is out of range for rank 4"},
    {"y = Transpose m perm=[1,-1]", "axis 1 is repeated"},
    {"y = Cast x to=14", "the element type complex64 is not supported"},
    {"y = Add m half", "add of f32[3,4], f16[3,4]"},
    {"y = MatMul m m", "(MatMul): matmul of f32[3,4], f32[3,4]"},
    {"y = Gemm m m x transB=1", "(Gemm)"},
    {"y = PRelu c m", "an operand of shape [3,4] does not broadcast to [4]"},
    {"y = Conv m w", "its input \"m\" has rank 2, but must have at least 3"},
    {"y = Conv x w group=2", "weights of shape [4,4,3,3] do not suit an input of shape [1,4,6,6]"},
    {"y = Conv x w m", "the bias has the shape [3,4], but there are 4 output channels"},
    {"y = Conv x w strides=[0,1]", "strides holds 0"},
    {"y = Conv x w pads=[1,1]", "pads has 2 values, but must have 4"},
    {"y = Conv x w kernel_shape=[2,2]", "contradict kernel_shape"},
    {"y = Conv x w pads=[1,1,1,1] auto_pad=VALID", "cannot be used together"},
    {"y = Reshape m open", "cannot reshape [3,4] to [-1,5]"},
    {"y = Reshape m c", "its input \"c\" holds f32, but must hold integers"},
    {"y = Reshape m sizes", "depends on the model's input \"sizes\"; add --const sizes=FILE"},
    {"y = Squeeze m zero", "axis 0 has size 3, not 1"},
    {"y = Slice m zero seven zero zero", "a step is zero"},
    {"y z = Split m open", "do not add up to 3"},
    {"y = Gather m seven", "the index 7 is out of range for a size of 3"},
    {"y = Range zero seven zero", "the step must not be zero"},
    {"y = Dropout m _ yes", "random dropout is not supported"},
    {"y = Einsum m m equation=ij,jk", "the equation \"ij,jk\": a label has the sizes 4 and 3"},
    {"y = Einsum m equation=ij->k", "label k is repeated or in no input"},
    {"y = Einsum m equation=ij,jk", "should end before \",jk\""},
    {"y = Resize x", "either scales or sizes"},
    {"y = Attention x w w", "queries [1,4,6,6], keys [4,4,3,3] and values [4,4,3,3] do not suit"},
    {"y = Attention x x x _ x", "past_key and past_value must be given together"},
    {"y = RotaryEmbedding x m m", "cosines of shape [3,4] cannot rotate 6 elements"},
    {"y = LSTM m m m", "its input \"m\" has rank 2, but must have 3"},
    {"y = GridSample x x", "has the shape [1,4,6,6], but must have [1,4,6,2]"},
    {"y = DeformConv x w x offset_group=3", "4 channels do not suit"},
    {"y = RoiAlign x m zero", "has the shape [1], but must have [3]"},
    {"y = DFT x", "the signal's last axis has size 6, but must have 1 or 2"},
    {"y = DFT x zero", "the length is 0, but must be from 1"},
    {"y = Det m", "the matrices must be square"},
    {"y = ReverseSequence m zero", "has the shape [1], but must have [4]"},
};

START_TEST(refuses_a_wrong_node)
{
    assert_refused(one_node(22, refusals[_i].node), NULL, refusals[_i].expected);
}
END_TEST

START_TEST(folds_shape_arithmetic)
{
    Writer w = {18};
    write_input(&w, "x", DTYPE_F32, "2 5 12");
    WRITE_INTS(&w, "three", 3);
    write_node(&w, "outer = Shape x end=-1");
    write_node(&w, "inner = Shape x start=-1");
    write_node(&w, "head = Div inner three");
    write_node(&w, "shape = Concat outer three head axis=0");
    write_node(&w, "y = Reshape x shape");
    write_output(&w, "y", DTYPE_F32);
    IrGraph *graph = assert_imports(write_model(&w), NULL);
    assert_output_shape(graph, 0, SHAPE(2, 5, 3, 4));
    ck_assert_str_eq(output_node(graph, 0)->origins.names[0], "Reshape_4");
    ir_graph_destroy(graph);
}
END_TEST

START_TEST(keeps_a_large_constant_as_a_recipe)
{
    Writer w = {18};
    WRITE_INTS(&w, "shape", 1 << 19, 1 << 19);
    write_node(&w, "zeros = ConstantOfShape shape");
    write_node(&w, "y = EyeLike zeros");
    write_output(&w, "y", DTYPE_F32);
    IrGraph *graph = assert_imports(write_model(&w), NULL);
    ck_assert(output_node(graph, 0)->is_constant);
    assert_output_shape(graph, 0, SHAPE(1 << 19, 1 << 19));
    ir_graph_destroy(graph);
}
END_TEST

/* [1, 2, 3] spread at stride 2 over the kernel [1, 10, 100], less one element at the start. */
START_TEST(computes_a_transposed_convolution)
{
    Writer w = {18};
    write_input(&w, "x", DTYPE_F32, "1 1 3");
    write_weight(&w, "w", DTYPE_F32, SHAPE(1, 1, 3), (float[]){1, 10, 100});
    write_node(&w, "y = ConvTranspose x w strides=[2] pads=[1,0] output_padding=[1]");
    write_output(&w, "y", DTYPE_F32);
    IrGraph *graph = assert_imports(write_model(&w), NULL);
    Error error = {0};
    Tensor x = {DTYPE_F32, SHAPE(1, 1, 3), (float[]){1, 2, 3}}, y;
    const float expected[] = {10, 102, 20, 203, 30, 300, 0};
    ASSERT_OK(ir_interpret(graph, &x, &y, &error), &error);
    ck_assert_int_eq(tensor_bytes(&y), sizeof expected);
    ck_assert_mem_eq(y.data, expected, sizeof expected);
    free(y.data);
    ir_graph_destroy(graph);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, lowers_to_the_expected_ops, 0, COUNT_OF(forms));
    tcase_add_loop_test(tests, refuses_a_wrong_node, 0, COUNT_OF(refusals));
    tcase_add_test(tests, folds_shape_arithmetic);
    tcase_add_test(tests, keeps_a_large_constant_as_a_recipe);
    tcase_add_test(tests, computes_a_transposed_convolution);
}
