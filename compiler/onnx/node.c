#include "compiler/onnx/node.h"

#include <inttypes.h>

#include "compiler/onnx/sized.h"

#include "compiler/onnx/bindings.h"
#include "compiler/onnx/tensors.h"
#include "ir/regions.h"

/* The longest operand that is read at compile time: the sizes of the parts of a Split. */
enum { MAX_LIST_ITEMS = 1 << 20 };

IrValue onnx_unsupported(IrBuilder *b, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error_set_va(b->error, ERROR_UNSUPPORTED, format, arguments);
    va_end(arguments);
    return IR_NONE;
}

void *onnx_alloc(IrBuilder *b, const OnnxNode *node, int64_t count, size_t size)
{
    void *items = arena_alloc(&node->model->arena, (size_t)count, size);
    if (!items)
        error_no_memory(b->error);
    return items;
}

/* Operands. */

IrValue onnx_input(const OnnxNode *node, int index)
{
    return index < node->input_count ? node->inputs[index] : IR_NONE;
}

bool onnx_wants_output(const OnnxNode *node, int index)
{
    return index < node->output_count && *node->proto->output[index];
}

void onnx_set_output(const OnnxNode *node, int index, IrValue x)
{
    if (index < node->output_count)
        node->outputs[index] = x;
}

static const char *operand_name(const OnnxNode *node, int index)
{
    return onnx_quote(node->model, node->proto->input[index]);
}

bool onnx_check_rank(IrBuilder *b, const OnnxNode *node, int index, int lowest, int highest)
{
    int rank = ir_rank(b, node->inputs[index]);
    const char *bound = lowest == highest ? "" : rank < lowest ? "at least " : "at most ";
    if (rank < lowest || rank > highest)
        ir_fail(b, "its input %s has rank %d, but must have %s%d", operand_name(node, index), rank,
                bound, rank < lowest ? lowest : highest);
    return !onnx_failed(b);
}

bool onnx_check_shape(IrBuilder *b, const OnnxNode *node, int index, Shape expected)
{
    Shape shape = ir_shape(b, onnx_input(node, index));
    if (onnx_input(node, index) != IR_NONE && !shape_equal(&shape, &expected))
        ir_fail(b, "its input %s has the shape %s, but must have %s", operand_name(node, index),
                onnx_shape_text(node->model, shape), onnx_shape_text(node->model, expected));
    return !onnx_failed(b);
}

IrValue onnx_required_input(IrBuilder *b, const OnnxNode *node, int index)
{
    IrValue x = onnx_input(node, index);
    return x != IR_NONE ? x : ir_fail(b, "input %d is required, but omitted", index);
}

IrValue onnx_scalar_input(IrBuilder *b, const OnnxNode *node, int index)
{
    Shape shape = ir_shape(b, node->inputs[index]);
    if (shape_elements(&shape) != 1)
        return ir_fail(b, "its input %s has the shape %s, but must be a single value",
                       operand_name(node, index), onnx_shape_text(node->model, shape));
    return ir_reshape(b, node->inputs[index], (Shape){0});
}

/* Whether it changes from turn to turn of a loop that is still open. */
static bool is_by_turn(const IrBuilder *b, IrValue x)
{
    IrOp op = ir_node(b, x)->op;
    return (op == IR_TURN || op == IR_CARRIED || op == IR_ROW) &&
           ir_scope_sees(&b->graph->scope, b->graph, x);
}

/* Adds the inputs that `x` depends on to those that the model awaits. A value that lies far from
 * them, or behind a product, is data rather than a shape that a user could supply, and adds none.
 */
static void await_inputs(IrBuilder *b, OnnxModel *model, IrValue x)
{
    enum { MOST_VISITED = 2000 };
    Arena scratch = {0};
    Table seen = {0};
    ARRAY(IrValue) queue = {0};
    int first = model->awaited.count;
    bool ok = ARRAY_PUSH(&scratch, &queue, x), is_data = false;
    for (int at = 0; ok && at < queue.count && at < MOST_VISITED; at++) {
        const IrNode *found = ir_node(b, queue.items[at]);
        bool ends_here = is_by_turn(b, queue.items[at]);
        model->awaits_turn |= ends_here;
        is_data |= found->op == IR_MATMUL || found->op == IR_CONV;
        if (found->op == IR_INPUT)
            ok = ARRAY_PUSH(&model->arena, &model->awaited, found->name);
        for (int i = 0; ok && !ends_here && i < found->input_count; i++) {
            IrValue input = found->inputs[i];
            if (!ir_is_constant(b, input) &&
                table_get(&seen, &input, sizeof input) == TABLE_MISSING)
                ok = table_put(&seen, &scratch, &input, sizeof input, 0) &&
                     ARRAY_PUSH(&scratch, &queue, input);
        }
    }
    if (is_data || queue.count > MOST_VISITED)
        model->awaited.count = first;
    arena_free(&scratch);
    if (!ok)
        error_no_memory(b->error);
}

void onnx_fail_not_constant(IrBuilder *b, const OnnxNode *node, int index)
{
    OnnxModel *model = node->model;
    int first = model->awaited.count;
    await_inputs(b, model, node->inputs[index]);
    Text names = {0}, flags = {0};
    for (int i = first; i < model->awaited.count; i++) {
        text_add(&names, names.length ? " and " : "depends on the model's input ");
        text_quote(&names, model->awaited.items[i]);
        text_add(&flags, flags.length ? "" : "; add");
        onnx_print_flag(&flags, "--const", model->awaited.items[i], "FILE");
    }
    onnx_unsupported(
        b, "its input %s must be known at compile time, but %s%s", operand_name(node, index),
        names.length ? text_string(&names) : "is computed as the model runs", text_string(&flags));
    text_free(&names);
    text_free(&flags);
}

/* A tensor without elements if the operand is omitted, and after a failure. */
static Tensor constant_operand(IrBuilder *b, const OnnxNode *node, int index)
{
    const Tensor empty = {DTYPE_I64, SHAPE(0)};
    IrValue x = onnx_input(node, index);
    if (x != IR_NONE && !ir_is_constant(b, x))
        onnx_fail_not_constant(b, node, index); /* even after a failure, to await every input */
    if (sized_axes(b, x))
        onnx_unsupported(b, "the size of its input %s must not vary", operand_name(node, index));
    if (x == IR_NONE || onnx_failed(b))
        return empty;
    Tensor tensor = {ir_dtype(b, x), ir_shape(b, x)};
    if (shape_elements(&tensor.shape) > MAX_LIST_ITEMS)
        ir_fail(b, "its input %s has too many elements", operand_name(node, index));
    tensor.data = (void *)ir_constant_data(b, x);
    return tensor.data ? tensor : empty;
}

IrInts onnx_constant_ints(IrBuilder *b, const OnnxNode *node, int index)
{
    Tensor tensor = constant_operand(b, node, index);
    int count = (int)shape_elements(&tensor.shape);
    if (count && !dtype_is_integer(tensor.dtype))
        ir_fail(b, "its input %s holds %s, but must hold integers", operand_name(node, index),
                dtype_name(tensor.dtype));
    int64_t *items = onnx_alloc(b, node, count, sizeof *items);
    if (onnx_failed(b))
        return (IrInts){0};
    for (int i = 0; i < count; i++)
        items[i] = scalar_to_int(scalar_load(tensor.dtype, tensor.data, i));
    return (IrInts){count, items};
}

static OnnxReals to_reals(IrBuilder *b, const OnnxNode *node, const Tensor *tensor)
{
    int count = (int)shape_elements(&tensor->shape);
    double *items = onnx_alloc(b, node, count, sizeof *items);
    for (int i = 0; items && i < count; i++)
        items[i] = scalar_load_double(tensor->dtype, tensor->data, i);
    return (OnnxReals){items ? count : 0, items};
}

OnnxReals onnx_constant_reals(IrBuilder *b, const OnnxNode *node, int index)
{
    Tensor tensor = constant_operand(b, node, index);
    return to_reals(b, node, &tensor);
}

Scalar onnx_constant_scalar(IrBuilder *b, const OnnxNode *node, int index)
{
    onnx_scalar_input(b, node, index);
    Tensor tensor = constant_operand(b, node, index);
    return tensor.data ? scalar_load(tensor.dtype, tensor.data, 0) : (Scalar){DTYPE_I64};
}

/* Attributes. */

const Onnx__Attribute *onnx_find_attribute(Onnx__Attribute *const *list, size_t count,
                                           const char *name)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(list[i]->name, name) == 0)
            return list[i];
    }
    return NULL;
}

const Onnx__Attribute *onnx_attribute_of(const Onnx__Node *node, const char *name)
{
    return onnx_find_attribute(node->attribute, node->n_attribute, name);
}

/* NULL if the attribute is absent, or not of that kind, which is an error. */
static const Onnx__Attribute *attribute(IrBuilder *b, const OnnxNode *node, const char *name,
                                        Onnx__Attribute__Kind kind)
{
    const Onnx__Attribute *found = onnx_attribute_of(node->proto, name);
    if (!found || found->type == (int32_t)kind)
        return found;
    ir_fail(b, "the attribute %s must be of type %s", name,
            protobuf_c_enum_descriptor_get_value(&onnx__attribute__kind__descriptor, kind)->name);
    return NULL;
}

bool onnx_has(const OnnxNode *node, const char *name)
{
    return onnx_attribute_of(node->proto, name);
}

int64_t onnx_int(IrBuilder *b, const OnnxNode *node, const char *name, int64_t fallback)
{
    const Onnx__Attribute *found = attribute(b, node, name, ONNX__ATTRIBUTE__KIND__INT);
    return found ? found->i : fallback;
}

int64_t onnx_count(IrBuilder *b, const OnnxNode *node, const char *name)
{
    int64_t count = onnx_int(b, node, name, 1);
    if (count >= 1 && count <= INT32_MAX)
        return count;
    ir_fail(b, "the attribute %s is %" PRId64 ", but must be from 1 to %d", name, count, INT32_MAX);
    return 1;
}

bool onnx_flag(IrBuilder *b, const OnnxNode *node, const char *name, bool fallback)
{
    int64_t value = onnx_int(b, node, name, fallback);
    if (value != 0 && value != 1)
        ir_fail(b, "the attribute %s is %" PRId64 ", but must be 0 or 1", name, value);
    return value == 1;
}

double onnx_real(IrBuilder *b, const OnnxNode *node, const char *name, double fallback)
{
    const Onnx__Attribute *found = attribute(b, node, name, ONNX__ATTRIBUTE__KIND__FLOAT);
    return found ? found->f : (float)fallback;
}

const char *onnx_string(IrBuilder *b, const OnnxNode *node, const char *name)
{
    const Onnx__Attribute *found = attribute(b, node, name, ONNX__ATTRIBUTE__KIND__STRING);
    return found ? found->s : "";
}

int onnx_choice(IrBuilder *b, const OnnxNode *node, const char *name, const char *const *choices)
{
    const char *value = onnx_string(b, node, name);
    if (!*value)
        return 0;
    for (int i = 0; choices[i]; i++) {
        if (strcmp(value, choices[i]) == 0)
            return i;
    }
    Text list = {0};
    for (int i = 0; choices[i]; i++)
        text_format(&list, "%s%s", !i ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    ir_fail(b, "the attribute %s is %s, but must be %s", name, onnx_quote(node->model, value),
            onnx_keep_text(node->model, &list));
    return 0;
}

DType onnx_dtype(IrBuilder *b, const OnnxNode *node, const char *name, DType fallback)
{
    int64_t type = onnx_int(b, node, name, fallback);
    return wire_tensor_check_type(type, b->error) ? (DType)type : fallback;
}

IrInts onnx_ints(IrBuilder *b, const OnnxNode *node, const char *name)
{
    const Onnx__Attribute *found = attribute(b, node, name, ONNX__ATTRIBUTE__KIND__INTS);
    return found ? (IrInts){(int)found->n_ints, found->ints} : (IrInts){0};
}

OnnxStrings onnx_strings(IrBuilder *b, const OnnxNode *node, const char *name)
{
    const Onnx__Attribute *found = attribute(b, node, name, ONNX__ATTRIBUTE__KIND__STRINGS);
    return found ? (OnnxStrings){(int)found->n_strings, found->strings} : (OnnxStrings){0};
}

OnnxReals onnx_reals(IrBuilder *b, const OnnxNode *node, const char *name)
{
    const Onnx__Attribute *found = attribute(b, node, name, ONNX__ATTRIBUTE__KIND__FLOATS);
    if (!found)
        return (OnnxReals){0};
    return to_reals(b, node, &(Tensor){DTYPE_F32, SHAPE((int64_t)found->n_floats), found->floats});
}

IrValue onnx_tensor(IrBuilder *b, const OnnxNode *node, const char *name)
{
    const Onnx__Attribute *found = attribute(b, node, name, ONNX__ATTRIBUTE__KIND__TENSOR);
    if (!found || !found->t)
        return ir_fail(b, "the attribute %s holds no tensor", name);
    IrValue x = onnx_import_tensor(b, node->model, found->t, node->proto->name);
    if (x == IR_NONE)
        error_prefix(b->error, "the attribute %s", name);
    return x;
}

IrValue onnx_sparse_tensor(IrBuilder *b, const OnnxNode *node, const char *name)
{
    const Onnx__Attribute *found = attribute(b, node, name, ONNX__ATTRIBUTE__KIND__SPARSE_TENSOR);
    if (!found || !found->sparse_tensor)
        return ir_fail(b, "the attribute %s holds no sparse tensor", name);
    IrValue x = onnx_import_sparse_tensor(b, node->model, found->sparse_tensor);
    if (x == IR_NONE)
        error_prefix(b->error, "the attribute %s", name);
    return x;
}

IrInts onnx_ints_or_input(IrBuilder *b, const OnnxNode *node, const char *name, int index)
{
    if (onnx_input(node, index) == IR_NONE)
        return onnx_ints(b, node, name);
    if (onnx_has(node, name))
        ir_fail(b, "%s is given both as an attribute and as an input", name);
    return onnx_constant_ints(b, node, index);
}

/* Axes and lists. */

int onnx_resolve_axis(IrBuilder *b, int64_t axis, int rank)
{
    if (axis >= -rank && axis < rank)
        return (int)(axis < 0 ? axis + rank : axis);
    ir_fail(b, "axis %" PRId64 " is out of range for rank %d", axis, rank);
    return 0;
}

int onnx_axis(IrBuilder *b, const OnnxNode *node, int64_t fallback, int rank)
{
    return onnx_resolve_axis(b, onnx_int(b, node, "axis", fallback), rank);
}

uint32_t onnx_axis_mask(IrBuilder *b, IrInts axes, int rank)
{
    uint32_t mask = 0;
    for (int i = 0; i < axes.count; i++) {
        int axis = onnx_resolve_axis(b, axes.items[i], rank);
        if (mask >> axis & 1)
            ir_fail(b, "axis %d is repeated", axis);
        mask |= 1u << axis;
    }
    return mask;
}

OnnxAxes onnx_axes_or_all(IrBuilder *b, IrInts axes, int rank)
{
    onnx_axis_mask(b, axes, rank);
    OnnxAxes resolved = {onnx_failed(b) ? 0 : axes.count ? axes.count : rank};
    for (int i = 0; i < resolved.count; i++)
        resolved.items[i] = axes.count ? onnx_resolve_axis(b, axes.items[i], rank) : i;
    return resolved;
}

Shape onnx_shape_of_list(IrBuilder *b, IrInts sizes)
{
    Shape shape = {0};
    if (sizes.count > MAX_RANK)
        onnx_unsupported(b, "a shape has %d dimensions; the most is %d", sizes.count, MAX_RANK);
    for (; shape.rank < sizes.count && !onnx_failed(b); shape.rank++)
        shape.dims[shape.rank] = sizes.items[shape.rank];
    return shape;
}

bool onnx_check_count(IrBuilder *b, const char *what, int count, int expected)
{
    if (count != expected)
        ir_fail(b, "%s has %d values, but must have %d", what, count, expected);
    return !onnx_failed(b);
}
