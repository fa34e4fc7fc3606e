/* The standard operators that Kiln refuses, each with its reason. Two of them serve as shape
 * arithmetic in some exports, and are folded where what decides their shape is constant. */
#include "compiler/onnx/compose.h"
#include "compiler/onnx/operators.h"

enum { MAX_FOLDED_ELEMENTS = 1 << 24 };

/* The row-major positions of the elements of a constant that are not zero. */
static IrInts find_nonzero(IrBuilder *b, const OnnxNode *node, IrValue x)
{
    int64_t count = onnx_elements(b, x, ~0u);
    if (count > MAX_FOLDED_ELEMENTS)
        onnx_unsupported(b, "it is folded only up to %d elements", MAX_FOLDED_ELEMENTS);
    const uint8_t *is_set = ir_constant_data(b, ir_cast(b, x, DTYPE_BOOL));
    int64_t *positions = is_set ? onnx_alloc(b, node, count, sizeof *positions) : NULL;
    IrInts found = {0, positions};
    for (int64_t i = 0; positions && i < count; i++) {
        if (is_set[i])
            positions[found.count++] = i;
    }
    return found;
}

static IrValue fold_non_zero(IrBuilder *b, const OnnxNode *node)
{
    Shape shape = ir_rank(b, node->inputs[0]) ? ir_shape(b, node->inputs[0]) : SHAPE(1);
    IrInts found = find_nonzero(b, node, node->inputs[0]);
    int64_t strides[MAX_RANK], total = (int64_t)shape.rank * found.count;
    int64_t *coordinates = onnx_alloc(b, node, total, sizeof *coordinates);
    shape_strides(&shape, strides);
    for (int64_t i = 0; coordinates && i < total; i++) {
        int64_t axis = i / found.count;
        coordinates[i] = found.items[i % found.count] / strides[axis] % shape.dims[axis];
    }
    return ir_constant(b, DTYPE_I64, SHAPE(shape.rank, found.count), coordinates);
}

static IrValue fold_compress(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    if (!onnx_has(node, "axis"))
        x = ir_reshape(b, x, SHAPE(onnx_elements(b, x, ~0u)));
    int axis = onnx_axis(b, node, 0, ir_rank(b, x));
    onnx_check_rank(b, node, 1, 1, 1);
    IrInts found = find_nonzero(b, node, node->inputs[1]);
    if (found.count && found.items[found.count - 1] >= ir_dim(b, x, axis))
        return ir_fail(b, "the condition selects an element beyond the end of the axis");
    IrValue indices = ir_constant(b, DTYPE_I64, SHAPE(found.count), found.items);
    return ir_gather(b, x, onnx_place_at(b, indices, axis, ir_rank(b, x)), axis);
}

#define RANDOM .refusal = "its result is random, and a program always gives the same bits"
#define STRINGS .refusal = "it works on strings, and Kiln has only numeric tensors"
#define BY_DATA .refusal = "the shape of its result depends on the data"

static const OnnxOperator operators[] = {
    {"Bernoulli", RANDOM, .states_shape = true},
    {"Compress", fold_compress, 2, 2, "axis", BY_DATA,
     .note = "Taken if the condition is constant."},
    {"ImageDecoder", BY_DATA},
    {"Multinomial", RANDOM},
    {"NonMaxSuppression", BY_DATA},
    {"NonZero", fold_non_zero, 1, 1, BY_DATA, .note = "Taken if the input is constant."},
    {"RandomNormal", RANDOM, .states_shape = true},
    {"RandomNormalLike", RANDOM, .states_shape = true},
    {"RandomUniform", RANDOM, .states_shape = true},
    {"RandomUniformLike", RANDOM, .states_shape = true},
    {"RegexFullMatch", STRINGS},
    {"StringConcat", STRINGS},
    {"StringNormalizer", STRINGS},
    {"StringSplit", STRINGS},
    {"Unique", BY_DATA},
};
const OnnxOperatorGroup onnx_refusals = {"Refused operators", operators, COUNT_OF(operators)};
