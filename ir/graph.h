/* The graph IR: SSA values in topological order, each made by one node.
 *
 * Only the builder adds nodes, so every node has passed its op's type rule. A node whose inputs are
 * all constant is itself a constant, described by its recipe and evaluated when it is needed.
 *
 * Branches and loops are regions of the same list: the nodes between an `if` or a `loop` and its
 * `end`. They read earlier values freely, and are seen from outside only through a `result`. */
#ifndef KILN_IR_GRAPH_H
#define KILN_IR_GRAPH_H

#include "support/arena.h"
#include "support/chip_group.h"
#include "support/error.h"
#include "support/file.h"
#include "support/lengths.h"
#include "support/provenance.h"
#include "support/real_scale.h"
#include "support/scalar.h"
#include "support/shape.h"
#include "support/share.h"
#include "support/table.h"
#include "support/watch.h"

/* The index of a node. */
typedef int32_t IrValue;
enum { IR_NONE = -1 };

enum {
    IR_ELEMENTWISE = 1 << 0, /* operands have the result's rank or none, and sizes of 1 repeat */
    IR_VIEW = 1 << 1,        /* only rearranges its first input */
    IR_COMPOSITE = 1 << 2,   /* kept whole for the passes, and decomposed before fusion */
    IR_CONTROL = 1 << 3,     /* belongs to a region, so it is never constant, moved or shared */
    IR_ACROSS = 1 << 4,      /* involves the links between chips; it is a control op in no region */
};

enum { IR_MAX_ATTRIBUTES = 5, IR_VARIADIC = -1, IR_MAX_MERGED_ORIGINS = 64 };
enum { IR_MAX_DEPTH = 32, IR_NO_LIMIT = -1 };

/* Besides these, each ScalarOp is an elementwise op of the same name and number. Every attribute
 * is a list of integers. */
// clang-format off
#define IR_OPS(X) /* id, text, inputs, traits, type rule, attributes, meaning */ \
    X(INPUT,     "input",     0, 0, given, (0), "An input of the graph.") \
    X(CONSTANT,  "constant",  0, 0, given, (0), "A tensor whose bytes are known, or absent.") \
    X(IOTA,      "iota",      0, 0, iota, (0), "The i64 vector 0, 1, 2, ...") \
    X(RESHAPE,   "reshape",   1, IR_VIEW, reshape, (0), "The same elements in row-major order, in the result's shape.") \
    X(TRANSPOSE, "transpose", 1, IR_VIEW, transpose, ("order"), "Dimension d of the result is dimension order[d] of the input.") \
    X(SLICE,     "slice",     1, IR_VIEW, slice, ("starts", "steps"), "Element i of each dimension is the input's start + i * step; steps may be negative.") \
    X(BROADCAST, "broadcast", 1, IR_VIEW, broadcast, (0), "Repeats dimensions of size 1; the rank stays.") \
    X(PAD,       "pad",       2, IR_VIEW, pad, ("before", "after"), "Surrounds the first input with the second, a scalar constant.") \
    X(WINDOW,    "window",    1, IR_VIEW, window, ("axes", "sizes", "strides", "dilations"), "Each of the axes becomes the position of a sliding window, and a new last dimension the place within it.") \
    X(CONCAT,    "concat",    IR_VARIADIC, 0, concat, ("axis"), "The inputs joined along an axis.") \
    X(MATMUL,    "matmul",    IR_VARIADIC, 0, matmul, ("scales", "useful"), "[..., M, K] times [..., K, N], summed in the accumulator type; batch sizes of 1 repeat. Further inputs are the scales, zero points and positions of [narrow operands](narrow-products.md). With useful=[a,b], only a in b multiply-adds are not on padding.") \
    X(CONV,      "conv",      2, IR_COMPOSITE, conv, ("strides", "dilations", "before", "after", "groups"), "[N, space..., C] convolved with [taps..., C / groups, O], padded with zeros and summed in the accumulator type.") \
    X(REDUCE,    "reduce",    1, 0, reduce, ("op", "axes"), "Folds the axes with add, mul, max or min, leaving them with size 1.") \
    X(GATHER,    "gather",    2, 0, gather, ("axis"), "The first input with its coordinate along the axis taken from the second, in which a negative index counts from the end. Other sizes of 1 repeat.") \
    X(SCATTER,   "scatter",   3, IR_COMPOSITE, scatter, ("op", "axis"), "The first input with each element of the third, in order along the axis, copied to or folded into the place that the second gives as for gather.") \
    X(SCAN,      "scan",      1, IR_COMPOSITE, scan, ("op", "axis"), "Each element folded with all those before it along the axis.") \
    X(SORT,      "sort",      1, IR_COMPOSITE, sort, ("axis", "descending"), "The i64 coordinates along the axis of as many of the least or greatest elements as the result has room for, in order. Equal ones keep theirs, and a NaN counts as infinity.") \
    X(SOFTMAX,   "softmax",   1, IR_COMPOSITE, softmax, ("axes"), "exp(x) over its sum along the axes.") \
    X(NORM,      "norm",      2, IR_COMPOSITE, norm, ("axes", "centred"), "x, less its mean along the axes if centred, over the root of its mean square plus the second input.") \
    X(ATTENTION, "attention", 2, IR_COMPOSITE, attention, ("horizon"), "The softmax of f32 scores [..., M, K] along K, rounded to the type of the values [..., K, N] and multiplied by them. A horizon h promises that a score is -infinity wherever k > m + h.") \
    X(LENGTH,    "length",    0, 0, length, ("length"), "The i64 value of a run-time length.") \
    X(MASK,      "mask",      1, 0, mask, ("op", "axis", "length"), "The input, with the identity of add, mul, max or min from a run-time length on along the axis. No gather may name those elements.") \
    X(LIMIT,     "limit",     1, IR_VIEW, mask, ("op", "axis", "length"), "A mask that takes no work, because the loops of all its readers end at the length.") \
    X(UPDATE,    "update",    2, 0, update, ("axis", "start", "count"), "The first input with the second in place of its elements from the run-time length start on along the axis. What follows those, or the first count of them, is unspecified.") \
    X(SHARD,     "shard",     1, 0, across, ("group"), "The part of a constant, along its first axis, at the chip's rank in a [group](links.md#graphs) of [stride,size]. No pass reads it.") \
    X(PART,      "part",      1, IR_CONTROL | IR_ACROSS, across, ("group"), "The same of any value.") \
    X(SHIFT,     "shift",     1, IR_CONTROL | IR_ACROSS, across, ("group", "hop"), "The input of the chip that is hop places back, round the group.") \
    X(ALL_REDUCE, "all_reduce", 1, IR_CONTROL | IR_ACROSS, across, ("group", "algorithm"), "The sum of the group's inputs.") \
    X(ALL_GATHER, "all_gather", 1, IR_CONTROL | IR_ACROSS, across, ("group", "algorithm"), "The group's inputs, joined along the first axis.") \
    X(REDUCE_SCATTER, "reduce_scatter", 1, IR_CONTROL | IR_ACROSS, across, ("group", "algorithm"), "The chip's part of the sum of the group's inputs.") \
    X(ALL_TO_ALL, "all_to_all", 1, IR_CONTROL | IR_ACROSS, across, ("group", "algorithm"), "The chip's part of each of the group's inputs, joined along the first axis.") \
    X(EXCHANGE,  "exchange",  1, IR_CONTROL | IR_ACROSS, across, ("group", "pitches", "moves", "rows"), "What a [list of messages](links.md#exchanges) brings. The six ops above decompose into these.") \
    X(IF,        "if",        1, IR_CONTROL, opening, (0), "Opens a region that runs if a bool scalar is true.") \
    X(ELSE,      "else",      IR_VARIADIC, IR_CONTROL, else, (0), "Takes an if and the values that its region gives, and opens the region that runs otherwise.") \
    X(LOOP,      "loop",      1, IR_CONTROL, opening, ("limit"), "Opens a region that runs if a bool scalar is true, and again for as long as its end says; at most limit times, unless that is -1.") \
    X(CARRIED,   "carried",   2, IR_CONTROL, carried, (0), "In the first turn of a loop, the second input; then what the loop's end gave it.") \
    X(TURN,      "turn",      1, IR_CONTROL, turn, (0), "The i64 number of a loop's turn, from 0.") \
    X(ROW,       "row",       2, IR_CONTROL, row, (0), "The second input at a loop's turn along its first axis, which is dropped.") \
    X(END,       "end",       IR_VARIADIC, IR_CONTROL, end, (0), "Closes a region. It takes an else and the values that its region gives; or a loop, whether to go on, and each carried value followed by its next. A next value of lower rank replaces only the turn's row.") \
    X(RESULT,    "result",    1, IR_CONTROL, result, ("index"), "After an end, one of the values that its branch gave or its loop carried.")
// clang-format on

#define AS_SCALAR_ENUM(id, number, ...) IR_##id = (number),
#define AS_ENUM(id, ...) IR_##id,
typedef enum { SCALAR_OPS(AS_SCALAR_ENUM) IR_OPS(AS_ENUM) IR_OP_COUNT } IrOp;
#undef AS_SCALAR_ENUM
#undef AS_ENUM

/* The positions of attributes, for the ops that have several. */
enum { IR_SLICE_STARTS, IR_SLICE_STEPS };
enum { IR_PAD_BEFORE, IR_PAD_AFTER };
enum { IR_WINDOW_AXES, IR_WINDOW_SIZES, IR_WINDOW_STRIDES, IR_WINDOW_DILATIONS };
enum { IR_CONV_STRIDES, IR_CONV_DILATIONS, IR_CONV_BEFORE, IR_CONV_AFTER, IR_CONV_GROUPS };
enum { IR_MATMUL_SCALES, IR_MATMUL_USEFUL };
enum { IR_REDUCE_OP, IR_REDUCE_AXES };
enum { IR_NORM_AXES, IR_NORM_CENTRED };
enum { IR_FOLD_OP, IR_FOLD_AXIS }; /* of a scatter and a scan */
enum { IR_SORT_AXIS, IR_SORT_DESCENDING };
enum { IR_MASK_OP, IR_MASK_AXIS, IR_MASK_LENGTH };
enum { IR_UPDATE_AXIS, IR_UPDATE_START, IR_UPDATE_COUNT };

/* The inputs of a loop's end. Pairs of a carried value and its next follow the condition. */
enum { IR_END_LOOP, IR_END_CONDITION, IR_END_PAIRS };

/* Input 2 + i of a matmul is described by four integers of `scales`, from 4 * i on. Its kind is 0
 * for scales, 1 for zero points and 2 for positions. It has the operand's rank, and one element for
 * each `block` elements along `axis`; its other sizes are the operand's or 1.
 *
 * An operand is read as support/factors.h says, and stores only what that reads along K: a byte for
 * several elements if its type is packed, and with positions two values of each four. */
enum { IR_SCALE_OPERAND, IR_SCALE_KIND, IR_SCALE_AXIS, IR_SCALE_BLOCK, IR_SCALE_FIELDS };

typedef struct {
    const char *name;
    int input_count;
    unsigned traits;
    const char *attributes[IR_MAX_ATTRIBUTES]; /* up to the first NULL */
    const char *meaning;
} IrOpInfo;

extern const IrOpInfo ir_op_info[IR_OP_COUNT];

typedef struct {
    DType dtype;
    Shape shape; /* with the padding, in a dimension that has a run-time length */
} IrType;

typedef struct {
    int count;
    const int64_t *items;
} IrInts;

#define IR_INTS(...) ((IrInts){COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__}})

/* The names of the model's nodes that a value came from. */
typedef struct {
    int count;
    const char *const *names;
} IrOrigins;

typedef struct {
    IrOp op;
    IrType type;
    int input_count;
    const IrValue *inputs;
    IrInts attributes[IR_MAX_ATTRIBUTES];
    const char *name; /* of an input; or of an absent constant, to tell it from others */
    const void *data; /* of a constant: dense, perhaps unaligned, and alive as long as the graph */
    IrOrigins origins;
    bool is_constant;
    bool is_absent; /* a constant that has no data, or is made from one: it can be timed, not run */
    bool is_own;    /* made from a shard, so it counts as absent until it is written */
    uint8_t depth;  /* how many regions it lies in; a constant lies in none */
    /* Set by fusion: the later value inside whose kernel this one is computed. 0 if there is none.
     */
    IrValue fused_into;
    int range;              /* set by calibration: 1 + the index of the value's range, or 0 */
    const TrapWatch *watch; /* set as the graph is tiled; NULL if it has none */
} IrNode;

typedef struct {
    const char *name;
    IrValue value;
} IrOutput;

/* Of an input or an output whose integers stand for real numbers. */
typedef struct {
    const char *name;
    bool is_output;
    RealScale by;
} IrPortScale;

/* See ports.h. */
typedef struct {
    const char *name;
    bool is_output;
    LengthId lengths[MAX_RANK];
    int state;      /* 0, or the same for an output and the input that it is in the next run */
    LengthId finds; /* of an output that is no result but the value of a length */
    bool is_passed; /* from or to the neighbouring stage of a pipeline */
} IrPort;

typedef struct {
    const char *name;
    bool is_output;
    ChipSplit split;
} IrPortSplit;

/* The chips that all run a graph; see collective.h. */
typedef struct {
    int chips; /* 0 stands for 1 */
    ARRAY(IrPortSplit) splits;
    /* If it has one, the graph is one `stage` of a pipeline, from 0 for the first layers. Otherwise
     * ports that are passed are like any others. */
    ChipGroup stages;
    int stage;
    int chip; /* 1 + the chip for which constants are being written; otherwise 0 */
} IrSystem;

typedef struct IrTap IrTap; /* see taps.h */

/* The nodes that opened the regions around some point of a graph, outermost first. */
typedef struct {
    int depth;
    IrValue openings[IR_MAX_DEPTH];
} IrScope;

typedef struct {
    Arena arena;
    const char *name; /* of the entry that it becomes */
    ARRAY(IrNode *) nodes;
    IrScope scope;           /* after the last of them */
    ARRAY(IrOutput) outputs; /* the inputs are the input nodes, in order */
    ARRAY(IrPortScale) scales;
    IrSystem system;
    Lengths lengths;
    ARRAY(IrPort) ports;
    const int64_t *length_values;   /* for the interpreters; without them each is at its most */
    ARRAY(const char *) notes;      /* what the passes want the user to know */
    ARRAY(MappedFile) files;        /* that constants borrow from */
    ARRAY(const char *) file_names; /* for a graph read from text, as that names them */
    ARRAY(IrTap) taps;
    const char *pass; /* that is at work on it, for taps to say where they were lost */
    Provenance model;
    Table model_indices; /* of its first nodes, by name */
} IrGraph;

IrGraph *ir_graph_create(Error *error);
void ir_graph_destroy(IrGraph *graph);
/* A graph to rewrite in place of one without taps, which must outlive it unchanged: names,
 * attributes and the constants' bytes are borrowed. Several threads may copy one graph at once. */
IrGraph *ir_graph_copy(const IrGraph *graph, Error *error);
/* Maps a file for as long as the graph lives. */
bool ir_graph_map_file(IrGraph *graph, const char *path, MappedFile *file, Error *error);

/* Zeroed if it has none. */
RealScale ir_port_scale(const IrGraph *graph, const char *name, bool is_output);

/* Checks the order of the nodes, and each against its op's type rule. */
bool ir_verify(const IrGraph *graph, Error *error);

static inline const IrNode *ir_graph_node(const IrGraph *graph, IrValue value)
{
    return graph->nodes.items[value];
}

static inline bool ir_has_trait(const IrNode *node, unsigned traits)
{
    return (ir_op_info[node->op].traits & traits) != 0;
}

static inline bool ir_reduces_by(const IrNode *node, IrOp op)
{
    return node->op == IR_REDUCE && node->attributes[IR_REDUCE_OP].items[0] == op;
}

/* The value that this is a view of, through any number of them; or else itself. */
static inline IrValue ir_behind_views(const IrGraph *graph, IrValue value)
{
    while (ir_has_trait(ir_graph_node(graph, value), IR_VIEW))
        value = ir_graph_node(graph, value)->inputs[0];
    return value;
}

static inline bool ir_reads_length(const IrNode *node)
{
    return node->op >= IR_LENGTH && node->op <= IR_UPDATE;
}

/* Whether it is constant if all its inputs are. A copy is not, so that it can end a recipe. */
static inline bool ir_may_be_constant(const IrNode *node)
{
    return node->op != IR_INPUT && node->op != IR_COPY && !ir_has_trait(node, IR_CONTROL) &&
           !ir_reads_length(node);
}

static inline int64_t ir_type_bytes(const IrType *type)
{
    return shape_elements(&type->shape) * dtype_size(type->dtype);
}

/* The four integers that describe input `index` of a matmul. */
static inline const int64_t *ir_scale_fields(const IrNode *matmul, int index)
{
    return matmul->attributes[0].items + (ptrdiff_t)IR_SCALE_FIELDS * (index - 2);
}

/* The share of a node's multiply-adds that are the model's own. */
static inline Share ir_useful_share(const IrNode *node)
{
    IrInts list = node->attributes[IR_MATMUL_USEFUL];
    return node->op == IR_MATMUL && list.count ? (Share){list.items[0], list.items[1]} : (Share){0};
}

/* Whether an attribute holds a ScalarOp. */
static inline bool ir_attribute_is_op(IrOp op, int index)
{
    return strcmp(ir_op_info[op].attributes[index], "op") == 0;
}

/* Puts the model's node in front of a failed error's message, and returns false. */
bool ir_blame_node(const IrNode *node, Error *error);

/* A set of axes as bits, from a list of them. */
uint32_t ir_axis_mask(IrInts axes);

/* How often each value is an input of a node that the outputs need, or an output itself. The
 * caller frees the array. */
int *ir_count_uses(const IrGraph *graph, Error *error);

/* The first of its origins, or else the name of its op. */
static inline const char *ir_node_label(const IrNode *node)
{
    return node->origins.count ? node->origins.names[0] : ir_op_info[node->op].name;
}

bool ir_has_origin(IrOrigins origins, const char *name);
/* `first`, followed by the names of `second` that it lacks, up to IR_MAX_MERGED_ORIGINS in all so
 * that merging stays cheap. False when memory runs out. */
bool ir_merge_origins(Arena *arena, IrOrigins *first, IrOrigins second);

#endif
