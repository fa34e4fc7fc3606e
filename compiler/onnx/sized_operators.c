/* A lowering sees padded shapes. That is harmless as long as it only passes them on, but wrong if
 * it takes a size for a number, as a reflection or a bias by position would. So an operator takes
 * sizes that vary only if it is listed here, and only along the axes that are listed with it. */
#include "compiler/onnx/sized_operators.h"

#include "compiler/onnx/sized.h"

typedef struct {
    const char *name;
    OnnxLowering *lower; /* NULL for the operator's own */
} SizedOperator;

static const OnnxOperatorGroup *const any_axis_groups[] = {
    &onnx_arithmetic,     &onnx_functions,  &onnx_activations,
    &onnx_casts,          &onnx_products,   &onnx_reductions,
    &onnx_packed_weights, &onnx_selections, &onnx_runtime_attentions};

/* Their first axis is a batch. */
static const OnnxOperatorGroup *const first_axis_groups[] = {&onnx_convolutions, &onnx_pools,
                                                             &onnx_normalisations, &onnx_regions};

static const SizedOperator any_axis[] = {
    {"Attention"},
    {"Concat"},
    {"ConstantOfShape", onnx_sized_constant_of_shape},
    {"DepthToSpace"},
    {"DequantizeLinear"},
    {"Dropout"},
    {"DynamicQuantizeLinear"},
    {"Expand", onnx_sized_expand},
    {"EyeLike"},
    {"Flatten"},
    {"GRU", onnx_sized_recurrence},
    {"Gather"},
    {"GatherElements"},
    {"GatherND"},
    {"Identity"},
    {"If", onnx_sized_if},
    {"LSTM", onnx_sized_recurrence},
    {"LayerNormalization"},
    {"MatMulInteger"},
    {"OneHot"},
    {"QuantizeLinear"},
    {"RMSNormalization"},
    {"RNN", onnx_sized_recurrence},
    {"Range", onnx_sized_range},
    {"Reshape", onnx_sized_reshape},
    {"Resize", onnx_sized_resize},
    {"RotaryEmbedding"},
    {"ScatterElements"},
    {"ScatterND"},
    {"Shape", onnx_sized_shape},
    {"SimplifiedLayerNormalization"},
    {"Size", onnx_sized_size},
    {"Slice", onnx_sized_slice},
    {"Split", onnx_sized_split},
    {"Squeeze"},
    {"Tile", onnx_sized_tile},
    {"TopK", onnx_sized_top_k},
    {"Transpose"},
    {"Trilu"},
    {"Unsqueeze"},
    {"com.microsoft.BiasAdd"},
    {"com.microsoft.BiasGelu"},
    {"com.microsoft.DynamicQuantizeMatMul"},
    {"com.microsoft.EmbedLayerNormalization"},
    {"com.microsoft.FastGelu"},
    {"com.microsoft.FusedGemm"},
    {"com.microsoft.FusedMatMul"},
    {"com.microsoft.Gelu"},
    {"com.microsoft.GemmFastGelu"},
    {"com.microsoft.MatMulIntegerToFloat"},
    {"com.microsoft.QAttention"},
    {"com.microsoft.QEmbedLayerNormalization"},
    {"com.microsoft.QuickGelu"},
    {"com.microsoft.SkipLayerNormalization"},
    {"com.microsoft.SkipSimplifiedLayerNormalization"},
};

static bool is_in_any(const OnnxOperator *op, const OnnxOperatorGroup *const *groups, int count)
{
    for (int g = 0; g < count; g++) {
        for (int i = 0; i < groups[g]->count; i++) {
            if (&groups[g]->operators[i] == op)
                return true;
        }
    }
    return false;
}

bool onnx_meets_sizes(const IrBuilder *b, const OnnxNode *node)
{
    bool meets = false;
    for (int i = 0; i < node->input_count && b->interceptor; i++)
        meets |= sized_axes(b, node->inputs[i]) || sized_note(b, node->inputs[i])->elements;
    return meets;
}

/* The axes along which any operand varies. */
static uint32_t varying_axes(const IrBuilder *b, const OnnxNode *node)
{
    uint32_t axes = 0;
    for (int i = 0; i < node->input_count; i++)
        axes |= sized_axes(b, node->inputs[i]);
    return axes;
}

/* Those that an operator which is not listed above takes as they come. */
static uint32_t passive_axes(IrBuilder *b, const OnnxNode *node)
{
    const char *name = node->op->name;
    if (is_in_any(node->op, any_axis_groups, COUNT_OF(any_axis_groups)))
        return ~0u;
    if (strcmp(name, "Pad") == 0)
        return !onnx_has(node, "mode") || strcmp(onnx_string(b, node, "mode"), "constant") == 0
                   ? ~0u
                   : 0;
    return is_in_any(node->op, first_axis_groups, COUNT_OF(first_axis_groups)) ||
           strcmp(name, "ConvInteger") == 0 || strcmp(name, "QLinearConv") == 0;
}

/* The interceptor takes a fixed size for padded if it equals the room of one that varies, since
 * lowerings make such operands. One of the model's own is what it says. */
static void require_fixed_sizes(IrBuilder *b, IrValue x, IrValue other)
{
    int shift = ir_rank(b, other) - ir_rank(b, x);
    for (int d = (int)max_i64(-shift, 0); d < ir_rank(b, x); d++) {
        int64_t fixed = ir_dim(b, other, d + shift);
        if (sized_varies(b, x, d) && !sized_varies(b, other, d + shift) && fixed != 1)
            size_require(b, sized_size(b, x, d), (SizeRange){fixed, fixed});
    }
}

/* Before opset 7 an attribute may line the operands up otherwise. */
static void check_broadcasts(IrBuilder *b, const OnnxNode *node)
{
    const OnnxOperatorGroup *group = &onnx_arithmetic;
    if (!is_in_any(node->op, &group, 1) || onnx_has(node, "axis"))
        return;
    for (int i = 0; i < node->input_count; i++) {
        for (int j = 0; j < node->input_count && sized_axes(b, node->inputs[i]); j++)
            require_fixed_sizes(b, node->inputs[i], node->inputs[j]);
    }
}

IrValue onnx_lower_sized(IrBuilder *b, const OnnxNode *node)
{
    const OnnxOperator *op = node->op;
    check_broadcasts(b, node);
    for (int i = 0; i < COUNT_OF(any_axis); i++) {
        if (strcmp(any_axis[i].name, op->name) == 0)
            return (any_axis[i].lower ? any_axis[i].lower : op->lower)(b, node);
    }
    return sized_refuse_axes(b, varying_axes(b, node) & ~passive_axes(b, node)) ? op->lower(b, node)
                                                                                : IR_NONE;
}
