/* Recurrent layers. Each direction is one product of the whole input, and then a loop over time
 * whose turns multiply only the state. That stays in the accumulator's type throughout. */
#include <inttypes.h>

#include "compiler/onnx/activation.h"
#include "compiler/onnx/compose.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/recurrence.h"

enum { INPUT_WEIGHTS = 1, STATE_WEIGHTS, BIASES, LENGTHS, INITIAL_STATES, PEEPHOLES = 7 };
enum { MAX_STATES = 2, MAX_ACTIVATIONS = 3 };

typedef struct Layer Layer;

typedef struct {
    int gates, states, activation_count;
    const char *activations[MAX_ACTIVATIONS];
    /* Replaces the states, each [batch, hidden], given the projected input of one time. */
    void (*step)(IrBuilder *b, const Layer *layer, IrValue projected, IrValue *states);
} Cell;

struct Layer {
    const OnnxNode *node;
    const Cell *cell;
    OnnxGateProduct *product;
    bool is_batch_first, is_reversed;
    int directions, direction; /* the second is the one being lowered */
    int64_t hidden;
    IrValue x;       /* [time, batch, size] */
    IrValue lengths; /* [batch, 1], or IR_NONE */
    OnnxActivation activations[2][MAX_ACTIVATIONS];
};

/* Gates `first` to `first` + `count` - 1, along the last axis. */
static IrValue gates_of(IrBuilder *b, const Layer *layer, IrValue x, int first, int count)
{
    return ir_slice_axis(b, x, ir_rank(b, x) - 1, first * layer->hidden, count * layer->hidden, 1);
}

/* The same of this direction of the biases or peepholes. IR_NONE if they are omitted. */
static IrValue read_vector(IrBuilder *b, const Layer *layer, int index, int first, int count)
{
    IrValue x = onnx_input(layer->node, index);
    if (x == IR_NONE)
        return x;
    return ir_widen(b, gates_of(b, layer, onnx_pick(b, x, 0, layer->direction), first, count));
}

static IrValue weights_of(IrBuilder *b, const OnnxNode *node, int index, int direction)
{
    return ir_move_axis(b, onnx_pick(b, node->inputs[index], 0, direction), 0, 1);
}

static IrValue multiply(IrBuilder *b, IrValue x, IrValue weights)
{
    return ir_matmul(b, ir_cast(b, x, ir_dtype(b, weights)), weights);
}

static IrValue multiply_floats(IrBuilder *b, const OnnxNode *node, IrValue x, int index,
                               int direction)
{
    return multiply(b, x, weights_of(b, node, index, direction));
}

static IrValue add_state(IrBuilder *b, const Layer *layer, IrValue projected, IrValue state)
{
    IrValue product = layer->product(b, layer->node, state, STATE_WEIGHTS, layer->direction);
    return onnx_apply(b, IR_ADD, product, projected);
}

static IrValue open_gate(IrBuilder *b, const Layer *layer, int activation, IrValue x)
{
    if (onnx_has(layer->node, "clip")) {
        double limit = onnx_real(b, layer->node, "clip", 0);
        x = onnx_clamp(b, x, -limit, limit);
    }
    return onnx_activate(b, layer->activations[layer->direction][activation], x);
}

static IrValue complement(IrBuilder *b, IrValue gate)
{
    return ir_binary(b, IR_SUB, ir_number(b, ir_dtype(b, gate), 1), gate);
}

static IrValue blend(IrBuilder *b, IrValue old_gate, IrValue old, IrValue new_gate, IrValue new)
{
    IrValue kept = ir_binary(b, IR_MUL, old_gate, old);
    return ir_binary(b, IR_ADD, kept, ir_binary(b, IR_MUL, new_gate, new));
}

static void step_rnn(IrBuilder *b, const Layer *layer, IrValue projected, IrValue *states)
{
    states[0] = open_gate(b, layer, 0, add_state(b, layer, projected, states[0]));
}

static bool resets_last(IrBuilder *b, const OnnxNode *node)
{
    return onnx_int(b, node, "linear_before_reset", 0) != 0;
}

static void step_gru(IrBuilder *b, const Layer *layer, IrValue projected, IrValue *states)
{
    enum { UPDATE, RESET, CANDIDATE, GATES };
    bool is_late = resets_last(b, layer->node);
    IrValue weights = weights_of(b, layer->node, STATE_WEIGHTS, layer->direction), recalled;
    IrValue products =
        multiply(b, states[0], gates_of(b, layer, weights, 0, is_late ? GATES : CANDIDATE));
    IrValue sums = gates_of(b, layer, products, 0, CANDIDATE);
    sums = ir_binary(b, IR_ADD, sums, gates_of(b, layer, projected, 0, CANDIDATE));
    IrValue update = open_gate(b, layer, 0, gates_of(b, layer, sums, UPDATE, 1));
    IrValue reset = open_gate(b, layer, 0, gates_of(b, layer, sums, RESET, 1));
    if (is_late) {
        IrValue bias = read_vector(b, layer, BIASES, GATES + CANDIDATE, 1);
        recalled = onnx_add_optional(b, gates_of(b, layer, products, CANDIDATE, 1), bias);
        recalled = ir_binary(b, IR_MUL, reset, recalled);
    } else {
        recalled = ir_binary(b, IR_MUL, reset, states[0]);
        recalled = multiply(b, recalled, gates_of(b, layer, weights, CANDIDATE, 1));
    }
    IrValue sum = ir_binary(b, IR_ADD, recalled, gates_of(b, layer, projected, CANDIDATE, 1));
    IrValue candidate = open_gate(b, layer, 1, sum);
    states[0] = blend(b, update, states[0], complement(b, update), candidate);
}

static IrValue peeping_gate(IrBuilder *b, const Layer *layer, IrValue sums, int gate,
                            IrValue memory)
{
    IrValue sum = gates_of(b, layer, sums, gate, 1),
            peephole = read_vector(b, layer, PEEPHOLES, gate, 1);
    if (peephole != IR_NONE)
        sum = ir_binary(b, IR_ADD, sum, ir_binary(b, IR_MUL, memory, peephole));
    return open_gate(b, layer, 0, sum);
}

/* As in ONNX Runtime, `clip` bounds the gates' inputs, and not the memory. */
static void step_lstm(IrBuilder *b, const Layer *layer, IrValue projected, IrValue *states)
{
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    IrValue sums = add_state(b, layer, projected, states[0]);
    IrValue input = peeping_gate(b, layer, sums, INPUT, states[1]);
    IrValue forget = onnx_flag(b, layer->node, "input_forget", false)
                         ? complement(b, input)
                         : peeping_gate(b, layer, sums, FORGET, states[1]);
    IrValue candidate = open_gate(b, layer, 1, gates_of(b, layer, sums, CANDIDATE, 1));
    states[1] = blend(b, forget, states[1], input, candidate);
    IrValue output = peeping_gate(b, layer, sums, OUTPUT, states[1]);
    IrValue shown = onnx_activate(b, layer->activations[layer->direction][2], states[1]);
    states[0] = ir_binary(b, IR_MUL, output, shown);
}

/* Each activation takes the next alpha or beta if it has a use for one. */
static void read_activations(IrBuilder *b, Layer *layer)
{
    const OnnxNode *node = layer->node;
    OnnxStrings names = onnx_strings(b, node, "activations");
    OnnxReals lists[ONNX_MAX_PARAMETERS] = {onnx_reals(b, node, "activation_alpha")};
    lists[1] = onnx_reals(b, node, "activation_beta");
    int each = layer->cell->activation_count, count = layer->directions * each;
    if (names.count && names.count != 2 * each &&
        !onnx_check_count(b, "activations", names.count, count))
        return;
    for (int i = 0; i < count; i++) {
        OnnxActivation *activation = &layer->activations[i / each][i % each];
        *activation = onnx_find_activation(
            b, node, names.count ? names.items[i] : layer->cell->activations[i % each]);
        for (int p = 0; p < ONNX_MAX_PARAMETERS; p++) {
            if (activation->attributes[p] && lists[p].count-- > 0)
                activation->parameters[p] = *lists[p].items++;
        }
    }
}

static void check_operands(IrBuilder *b, const Layer *layer)
{
    const OnnxNode *node = layer->node;
    int64_t batch = ir_dim(b, layer->x, 1), hidden = layer->hidden,
            width = layer->cell->gates * hidden;
    if (layer->product == multiply_floats) {
        onnx_check_shape(b, node, INPUT_WEIGHTS,
                         SHAPE(layer->directions, width, ir_dim(b, layer->x, 2)));
        onnx_check_shape(b, node, STATE_WEIGHTS, SHAPE(layer->directions, width, hidden));
    }
    onnx_check_shape(b, node, BIASES, SHAPE(layer->directions, 2 * width));
    onnx_check_shape(b, node, LENGTHS, SHAPE(batch));
    for (int i = 0; i < layer->cell->states; i++)
        onnx_check_shape(b, node, INITIAL_STATES + i,
                         layer->is_batch_first ? SHAPE(batch, layer->directions, hidden)
                                               : SHAPE(layer->directions, batch, hidden));
    onnx_check_shape(b, node, PEEPHOLES, SHAPE(layer->directions, 3 * hidden));
    if (!(onnx_real(b, node, "clip", 1) > 0))
        ir_fail(b, "clip must be positive");
}

static bool read_layer(IrBuilder *b, Layer *layer)
{
    enum { FORWARD, REVERSE, BOTH };
    static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};
    const OnnxNode *node = layer->node;
    int direction = onnx_choice(b, node, "direction", directions);
    layer->directions = direction == BOTH ? 2 : 1;
    layer->is_reversed = direction == REVERSE;
    layer->is_batch_first = onnx_flag(b, node, "layout", false);
    IrValue weights = node->inputs[STATE_WEIGHTS]; /* whose other axis is a multiple of that size */
    layer->hidden = onnx_has(node, "hidden_size")
                        ? onnx_count(b, node, "hidden_size")
                        : min_i64(ir_dim(b, weights, 1), ir_dim(b, weights, 2));
    onnx_check_rank(b, node, 0, 3, 3);
    layer->x = ir_move_axis(b, node->inputs[0], layer->is_batch_first, 0);
    check_operands(b, layer);
    read_activations(b, layer);
    layer->lengths = onnx_input(node, LENGTHS);
    if (layer->lengths != IR_NONE)
        layer->lengths = onnx_place_at(
            b, onnx_checked_index(b, layer->lengths, ir_dim(b, layer->x, 0) + 1), 0, 2);
    return !onnx_failed(b);
}

/* Puts the first axis in the order of the turns, or back. */
static IrValue in_turn_order(IrBuilder *b, const Layer *layer, IrValue x)
{
    return layer->is_reversed ? onnx_reverse_axis(b, x, 0) : x;
}

/* [time, batch, gates * hidden], with every bias that no gate multiplies. */
static IrValue project_input(IrBuilder *b, const Layer *layer)
{
    int gates = layer->cell->gates, direct = gates - resets_last(b, layer->node);
    IrValue rows = ir_widen(b, onnx_merge_axes(b, layer->x, 0, 2));
    IrValue y = layer->product(b, layer->node, rows, INPUT_WEIGHTS, layer->direction);
    if (onnx_input(layer->node, BIASES) != IR_NONE) {
        IrValue bias = onnx_fit_axis(b, read_vector(b, layer, BIASES, gates, direct), 0,
                                     gates * layer->hidden, 0);
        y = onnx_add_optional(b, y,
                              ir_binary(b, IR_ADD, bias, read_vector(b, layer, BIASES, 0, gates)));
    }
    return ir_reshape(b, y,
                      SHAPE(ir_dim(b, layer->x, 0), ir_dim(b, layer->x, 1), gates * layer->hidden));
}

static IrValue initial_state(IrBuilder *b, const Layer *layer, int index, DType dtype)
{
    IrValue x = onnx_input(layer->node, INITIAL_STATES + index);
    if (x == IR_NONE)
        return onnx_filled(b, dtype, SHAPE(ir_dim(b, layer->x, 1), layer->hidden), 0);
    return ir_widen(b, onnx_pick(b, x, layer->is_batch_first, layer->direction));
}

/* Beyond the end of its sequence a batch keeps its states and gives zeros. `values` has the next
 * states, and then the output. */
static void hold_ended(IrBuilder *b, const Layer *layer, IrValue loop, IrValue *values)
{
    IrValue time = ir_turn(b, loop);
    if (layer->is_reversed)
        time =
            ir_binary(b, IR_SUB, ir_number(b, DTYPE_I64, (double)ir_dim(b, layer->x, 0) - 1), time);
    IrValue is_live = ir_binary(b, IR_LT, time, layer->lengths);
    int count = layer->cell->states;
    values[count] = onnx_keep_where(b, is_live, values[count], 0);
    for (int i = 0; i < count; i++)
        values[i] = ir_select(b, is_live, values[i], ir_carried(b, loop, i));
}

/* Gives the last states, [batch, hidden], and then all outputs, [time, batch, hidden]. */
static void run_direction(IrBuilder *b, const Layer *layer, IrValue *values)
{
    int count = layer->cell->states;
    IrValue projected = in_turn_order(b, layer, project_input(b, layer));
    for (int i = 0; i < count; i++)
        values[i] = initial_state(b, layer, i, ir_dtype(b, projected));
    IrValue loop = ir_open_loop(b, ir_dim(b, projected, 0), IR_NONE, values, count);
    for (int i = 0; i < count; i++)
        values[i] = ir_carried(b, loop, i);
    layer->cell->step(b, layer, ir_at_turn(b, loop, projected), values);
    values[count] = values[0];
    if (layer->lengths != IR_NONE)
        hold_ended(b, layer, loop, values);
    IrValue end = ir_close_loop(b, loop, IR_NONE, values, count + 1);
    for (int i = 0; i < count; i++) {
        values[i] = ir_result(b, end, i);
        if (layer->lengths != IR_NONE)
            values[i] =
                onnx_keep_where(b, ir_binary_number(b, IR_NE, layer->lengths, 0), values[i], 0);
    }
    values[count] = in_turn_order(b, layer, ir_result(b, end, count));
}

/* Stacks the directions of [..., batch, hidden] before the batch, and then obeys the layout. */
static IrValue join_directions(IrBuilder *b, const Layer *layer, IrValue *parts)
{
    int axis = ir_rank(b, parts[0]) - 2;
    for (int d = 0; d < layer->directions; d++) {
        parts[d] = ir_cast(b, parts[d], ir_dtype(b, layer->node->inputs[0]));
        parts[d] = onnx_replace_axes(b, parts[d], axis, 0, SHAPE(1));
    }
    IrValue y = ir_concat(b, parts, layer->directions, axis);
    return layer->is_batch_first ? ir_move_axis(b, y, axis + 1, 0) : y;
}

static IrValue lower_layer(IrBuilder *b, Layer layer)
{
    if (!read_layer(b, &layer))
        return IR_NONE;
    int count = layer.cell->states;
    IrValue values[2][MAX_STATES + 1] = {0}, y = IR_NONE;
    for (; layer.direction < layer.directions; layer.direction++, layer.is_reversed = true)
        run_direction(b, &layer, values[layer.direction]);
    for (int i = 0; i <= count; i++) {
        y = join_directions(b, &layer, (IrValue[]){values[0][i], values[1][i]});
        if (i < count)
            onnx_set_output(layer.node, 1 + i, y);
    }
    return y;
}

static IrValue lower_rnn(IrBuilder *b, const OnnxNode *node)
{
    static const Cell cell = {1, 1, 1, {"Tanh"}, step_rnn};
    return lower_layer(b, (Layer){node, &cell, multiply_floats});
}

static IrValue lower_gru(IrBuilder *b, const OnnxNode *node)
{
    static const Cell cell = {3, 1, 2, {"Sigmoid", "Tanh"}, step_gru};
    return lower_layer(b, (Layer){node, &cell, multiply_floats});
}

IrValue onnx_lower_lstm(IrBuilder *b, const OnnxNode *node, OnnxGateProduct *product)
{
    static const Cell cell = {4, 2, 3, {"Sigmoid", "Tanh", "Tanh"}, step_lstm};
    return lower_layer(b, (Layer){node, &cell, product});
}

static IrValue lower_lstm(IrBuilder *b, const OnnxNode *node)
{
    return onnx_lower_lstm(b, node, multiply_floats);
}

#define LAYER_ATTRIBUTES                                                              \
    "activation_alpha activation_beta activations clip direction hidden_size layout " \
    "output_sequence"

static const OnnxOperator operators[] = {
    {"GRU", lower_gru, 3, 6, LAYER_ATTRIBUTES " linear_before_reset", .extra_outputs = 1},
    {"LSTM", lower_lstm, 3, 8, LAYER_ATTRIBUTES " input_forget", .extra_outputs = 2},
    {"RNN", lower_rnn, 3, 6, LAYER_ATTRIBUTES, .extra_outputs = 1},
};
const OnnxOperatorGroup onnx_recurrences = {"Recurrent layers", operators, COUNT_OF(operators)};
