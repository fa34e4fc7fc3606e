/* Reads an ONNX model into the graph IR. */
#ifndef KILN_COMPILER_ONNX_IMPORT_H
#define KILN_COMPILER_ONNX_IMPORT_H

#include "ir/tile.h"

enum {
    ONNX_MAX_NESTING = 100,       /* of subgraphs and calls within each other */
    ONNX_MAX_EXPANSION = 1000000, /* nodes that calls and unrolled turns may add to the file's */
    ONNX_MAX_UNROLLED_TURNS = 4096,
    ONNX_MAX_SEQUENCE = 65536,
};
#define ONNX_MAX_SPARSE_BYTES ((int64_t)4 << 30)

typedef struct {
    const char *const *items;
    int count;
} OnnxNames;

typedef struct {
    const char *name;       /* of a symbolic dimension */
    int64_t size;           /* the most */
    int64_t slack;          /* by how much a run may fall short of that */
    const char *addends[2]; /* if these are not NULL, it is their sum instead */
} OnnxDimBinding;

typedef struct {
    const char *output, *input;
} OnnxStatePair;

typedef struct {
    const char *input;
    Shape shape;
    DType dtype; /* DTYPE_NONE leaves it to the model */
} OnnxShapeBinding;

typedef struct {
    const char *input;
    Tensor value; /* copied */
} OnnxConstantBinding;

/* A node that cannot be compiled. */
typedef struct {
    const char *node; /* with the calls and subgraphs that it is in; NULL for an input or weight */
    const char *op;
    const char *reason;
    const char *shapeless; /* a result whose shape would let its readers be timed, or NULL */
    bool is_follower;      /* it only reads what another such node would give */
} OnnxRefusal;

typedef struct {
    Arena *arena; /* the caller's */
    ARRAY(OnnxRefusal) nodes;
} OnnxOmissions;

/* A binding that names nothing in the model, or contradicts it, is an error. */
typedef struct {
    const OnnxDimBinding *dims;
    const OnnxShapeBinding *shapes;
    const OnnxConstantBinding *constants;
    int dim_count, shape_count, constant_count;
    OnnxNames libraries;       /* paths */
    OnnxNames inputs, outputs; /* values at which to cut the main graph */
    /* If not NULL, unsupported nodes are left out and listed here. What they read becomes an
     * output, and what they give becomes an input if its shape is known. */
    OnnxOmissions *omissions;
    OnnxOmissions *refusals; /* lists the nodes that make an import fail, if not NULL */
    bool taps_values; /* the graph gets a tap for each named value, and so the program keeps them */
    bool taps_inputs; /* with `taps_values`, for each input of floats too */
    const OnnxStatePair *states;
    int state_count;
    bool finds_no_state; /* beyond those */
    bool lacks_weights;  /* external data is taken to be absent */
    /* If not NULL, what each stage of ONNX_PREFILL became, up to a NULL. The one to import is then
     * ONNX_DECODE, which takes a single token and has the same room for its state. */
    const TileProgram *const *prefill;
} OnnxBindings;

/* The names of the graphs of a model whose state grows with each token. */
#define ONNX_PREFILL "prefill"
#define ONNX_DECODE "decode"

/* Whether the first is what an import would give. False for a model that cannot be opened. */
bool onnx_has_prefill(const char *path, const OnnxBindings *bindings);

/* Large tensors are borrowed from the file, which the graph keeps mapped. */
IrGraph *onnx_import(const char *path, const OnnxBindings *bindings, Error *error);

/* An input or output. */
typedef struct {
    const char *name;
    const char *type;              /* such as "f32", or ONNX's name for a type that Kiln lacks */
    DType dtype;                   /* DTYPE_NONE for such a type */
    bool is_sequence;              /* of which no element is bound */
    bool is_unchecked;             /* an output whose shape is only what the model says */
    bool is_untyped;               /* the model does not say */
    Shape shape;                   /* the rank, or a size, is -1 where the model leaves it open */
    uint32_t varying_axes;         /* whose sizes are the most that a run may have */
    const char *symbols[MAX_RANK]; /* the name of an open size, or NULL */
} OnnxPort;

/* Whether it needs a binding. One of a type that Kiln lacks does not. */
bool onnx_port_is_open(const OnnxPort *port);

typedef ARRAY(OnnxPort) OnnxPorts;
typedef ARRAY(const char *) OnnxNameList;

/* The inputs that the program would have, as far as `bindings` fix them. One at a cut is left open
 * unless a shape is bound to it. Fails if a name that is to be `fed` counts as a weight. */
bool onnx_list_inputs(const char *path, const OnnxBindings *bindings, OnnxNames fed, Arena *arena,
                      OnnxPorts *inputs, Error *error);

/* Whether a model or one of its libraries keeps external data in the file at `candidate`. False for
 * a model that cannot be read. */
bool onnx_has_data_in(const char *path, OnnxNames libraries, const char *candidate);
/* The same for any such file that passes a test, which gets them in turn until one does. */
typedef bool OnnxFileTest(void *context, const char *path);
bool onnx_find_data_file(const char *path, OnnxNames libraries, OnnxFileTest *test, void *context);

typedef struct {
    const char *name; /* with its domain in front, unless that is the default one */
    int64_t count;    /* a function's nodes count once for each call */
    bool is_supported, is_function;
} OnnxOperatorUse;

/* What a model holds, and what keeps it from being compiled. */
typedef struct {
    const char *producer; /* NULL if the model could not be read at all */
    int64_t opset, node_count, parameter_count, parameter_bytes;
    int64_t macs;              /* of the nodes that can be compiled; -1 while sizes are open */
    OnnxPorts inputs, outputs; /* initializers do not count as inputs */
    ARRAY(OnnxOperatorUse) operators; /* sorted by name */
    ARRAY(OnnxRefusal) refusals;
    const char *unchecked_after; /* where open sizes first stopped the check, or NULL */
    OnnxNameList constants;      /* inputs that must be bound to constants */
    OnnxNameList cut;            /* the outputs of the part before the refused nodes */
} OnnxSummary;

/* Unsupported nodes are no failure here. Invalid ones are, but leave the summary filled in. */
bool onnx_summarize(const char *path, const OnnxBindings *bindings, Arena *arena,
                    OnnxSummary *summary, Error *error);

/* Appends `--outputs` and the names as one word of a shell command. */
void onnx_print_cut(Text *text, const OnnxNameList *names);

/* Appends the advice to bind the shape of a refusal's `shapeless` result. */
void onnx_print_shape_advice(Text *text, const OnnxRefusal *refusal);

/* Appends the Markdown page that lists the supported operators. */
void onnx_print_operator_reference(Text *text);

#endif
