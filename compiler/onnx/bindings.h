/* Fixes the shape of each input of a model, from what the model declares and the user binds. */
#ifndef KILN_COMPILER_ONNX_BINDINGS_H
#define KILN_COMPILER_ONNX_BINDINGS_H

#include "compiler/onnx/body.h"

/* A named dimension. */
typedef struct OnnxSymbol OnnxSymbol;
struct OnnxSymbol {
    const char *name;
    int64_t size, slack; /* as in an OnnxDimBinding; the size is -1 until it is bound */
    const OnnxSymbol *addends[2];
    const char *source; /* the flag that bound it */
    bool is_loose;      /* it differs between entries, so a bound shape does not fix it */
};

typedef struct {
    OnnxPort port;
    const char *next;           /* the output that it is in the next run, or NULL */
    const Onnx__Type *declared; /* or NULL */
    const Tensor *constant;     /* NULL unless the user has bound one */
    int value;                  /* its index in the main graph's body */
    bool is_element;            /* of a sequence, whose elements follow each other */
    bool is_inner;              /* no input of the model, but a value that may become one */
    bool is_cache;              /* an inner value: an output whose declared size its node heeds */
    bool has_bound_shape, has_bound_type;
} OnnxInput;

/* Starts zeroed, and lives in the model's arena. */
typedef struct {
    ARRAY(OnnxInput) all; /* the model's own come first, in order */
    Table indices;
    ARRAY(OnnxSymbol) symbols;
    Table symbol_indices;
    const char *entry; /* ONNX_PREFILL, ONNX_DECODE or NULL */
} OnnxInputs;

/* An input that has an initializer counts only if a constant replaces it. Sizes may stay open. The
 * names in `bindings->inputs` are values of the body. */
bool onnx_bind_inputs(OnnxModel *model, const OnnxBody *body, const OnnxBindings *bindings,
                      OnnxInputs *inputs, Error *error);
OnnxInput *onnx_find_input(const OnnxInputs *inputs, const char *name);   /* or NULL */
OnnxSymbol *onnx_find_symbol(const OnnxInputs *inputs, const char *name); /* or NULL, as for NULL */
/* Fails, with the fix, for an input of the main graph that has an initializer. */
bool onnx_check_no_default(OnnxModel *model, const OnnxBody *body, const char *name, Error *error);
/* As an input or output of the IR, such as x[0]. */
const char *onnx_element_name(OnnxModel *model, const char *sequence, int index);
void onnx_set_port_type(OnnxPort *port, DType dtype);
/* An input of the IR, or the constant that is bound to it. */
IrValue onnx_emit_input(IrBuilder *b, const OnnxInput *input, Shape shape);

/* Appends a line with the flag for each open size, but for the symbols that are `reported`. */
void onnx_print_open_sizes(OnnxModel *model, const OnnxPort *port, Table *reported, Text *lines);
/* Appends ` --shape` for a port, with the sizes that it declares. */
void onnx_print_shape_flag(OnnxModel *model, const OnnxPort *port, Text *text);
/* Appends ` FLAG NAME=VALUE`, with the name quoted if a shell would need that. */
void onnx_print_flag(Text *text, const char *flag, const char *name, const char *value);

#endif
