/* Every binding first fixes sizes and symbols. The symbols then fill in the other inputs, and
 * whatever is still open is reported at once, with the flags that would fix it. */
#include "compiler/onnx/bindings.h"

#include <inttypes.h>

typedef struct {
    const char *name;
    int64_t size;       /* -1 until it is bound */
    const char *source; /* the flag that bound it */
    bool is_reported;
} Symbol;

typedef struct {
    OnnxModel *model;
    OnnxInputs *inputs;
    ARRAY(Symbol) symbols;
    Table input_indices, symbol_indices;
    Error *error;
} Binder;

void onnx_print_flag(Text *text, const char *flag, const char *name, const char *value)
{
    text_format(text, " %s ", flag);
    text_shell_word(text, name);
    text_format(text, "=%s", value);
}

/* Such as `--dim batch`, to say in a message which binding is meant. */
static const char *flag_text(const Binder *binder, const char *flag, const char *name)
{
    Text text = {0};
    text_format(&text, "%s ", flag);
    text_shell_word(&text, name);
    return onnx_keep_text(binder->model, &text);
}

/* Such as batchx3x224x224, with `open` for a size that has no name. */
static const char *port_shape_text(const Binder *binder, const OnnxPort *port,
                                   const char *separator, const char *open)
{
    Text text = {0};
    for (int d = 0; d < port->shape.rank; d++) {
        text_add(&text, d ? separator : "");
        if (port->shape.dims[d] >= 0)
            text_format(&text, "%" PRId64, port->shape.dims[d]);
        else
            text_escape(&text, open ? open : port->symbols[d] ? port->symbols[d] : "?");
    }
    return onnx_keep_text(binder->model, &text);
}

static Symbol *find_symbol(const Binder *binder, const char *name)
{
    int64_t index = name ? table_get_name(&binder->symbol_indices, name) : TABLE_MISSING;
    return index == TABLE_MISSING ? NULL : &binder->symbols.items[index];
}

static bool declare_symbols(Binder *binder, const OnnxPort *port)
{
    Arena *arena = &binder->model->arena;
    for (int d = 0; d < port->shape.rank; d++) {
        const char *name = port->symbols[d];
        if (name && !find_symbol(binder, name) &&
            !(table_put_name(&binder->symbol_indices, arena, name, binder->symbols.count) &&
              ARRAY_PUSH(arena, &binder->symbols, (Symbol){name, -1})))
            return error_no_memory(binder->error);
    }
    return true;
}

static bool declare_input(Binder *binder, const Onnx__ValueInfo *value)
{
    OnnxModel *model = binder->model;
    OnnxInput input = {0};
    if (!onnx_read_port(model, value, &input.port, binder->error))
        return false;
    if (!input.port.dtype)
        return error_set(binder->error, ERROR_UNSUPPORTED,
                         "input %s has the type %s, which is not supported",
                         onnx_quote(model, value->name), input.port.type);
    if (!table_put_name(&binder->input_indices, &model->arena, value->name,
                        binder->inputs->count) ||
        !ARRAY_PUSH(&model->arena, binder->inputs, input))
        return error_no_memory(binder->error);
    return declare_symbols(binder, &input.port);
}

static bool has_constant(const OnnxBindings *bindings, const char *name)
{
    for (int i = 0; i < bindings->constant_count; i++) {
        if (strcmp(bindings->constants[i].input, name) == 0)
            return true;
    }
    return false;
}

static bool declare_inputs(Binder *binder, const OnnxBindings *bindings)
{
    const Onnx__Graph *graph = binder->model->graph;
    for (size_t i = 0; i < graph->n_input; i++) {
        const char *name = graph->input[i]->name;
        bool is_weight = onnx_find_initializer(binder->model, name) != TABLE_MISSING;
        if ((!is_weight || has_constant(bindings, name)) && !declare_input(binder, graph->input[i]))
            return false;
    }
    return true;
}

static bool fail_unknown(const Binder *binder, const char *source, const char *what,
                         const Nearest *nearest)
{
    if (!nearest->best)
        return error_set(binder->error, ERROR_INPUT, "%s: the model has no %s", source, what);
    return error_set(binder->error, ERROR_INPUT,
                     "%s: the model has no %s of that name; did you mean %s?", source, what,
                     onnx_quote(binder->model, nearest->best));
}

static OnnxInput *find_input(const Binder *binder, const char *name, const char *source)
{
    int64_t index = table_get_name(&binder->input_indices, name);
    if (index != TABLE_MISSING)
        return &binder->inputs->items[index];
    Nearest nearest = {.word = name};
    for (int i = 0; i < binder->inputs->count; i++)
        nearest_offer(&nearest, binder->inputs->items[i].port.name);
    fail_unknown(binder, source, "input", &nearest);
    return NULL;
}

static bool bind_symbol(Binder *binder, Symbol *symbol, int64_t size, const char *source)
{
    if (symbol->size >= 0 && symbol->size != size)
        return error_set(binder->error, ERROR_INPUT,
                         "%s makes the dimension %s %" PRId64 ", but %s makes it %" PRId64, source,
                         onnx_quote(binder->model, symbol->name), size, symbol->source,
                         symbol->size);
    symbol->size = size;
    symbol->source = source;
    return true;
}

static bool bind_dim(Binder *binder, const OnnxDimBinding *dim)
{
    const char *source = flag_text(binder, "--dim", dim->name);
    if (dim->size < 0 || dim->size > MAX_ELEMENTS)
        return error_set(binder->error, ERROR_INPUT, "%s: the size is negative or too large",
                         source);
    Symbol *symbol = find_symbol(binder, dim->name);
    if (symbol)
        return bind_symbol(binder, symbol, dim->size, source);
    Nearest nearest = {.word = dim->name};
    for (int i = 0; i < binder->symbols.count; i++)
        nearest_offer(&nearest, binder->symbols.items[i].name);
    return fail_unknown(binder, source, "symbolic input dimension", &nearest);
}

static bool admits(const Shape *declared, const Shape *shape)
{
    for (int d = 0; d < declared->rank; d++) {
        if (declared->dims[d] >= 0 && declared->dims[d] != shape->dims[d])
            return false;
    }
    return declared->rank < 0 || declared->rank == shape->rank;
}

static bool bind_shape(Binder *binder, OnnxPort *port, const Shape *shape, const char *source)
{
    if (!shape_is_valid(shape))
        return error_set(binder->error, ERROR_INPUT, "%s: the shape is negative or too large",
                         source);
    if (!admits(&port->shape, shape))
        return error_set(binder->error, ERROR_INPUT, "%s: the shape is %s, but must be [%s]",
                         source, onnx_shape_text(binder->model, *shape),
                         port_shape_text(binder, port, ",", NULL));
    port->shape = *shape;
    for (int d = 0; d < shape->rank; d++) {
        Symbol *symbol = find_symbol(binder, port->symbols[d]);
        if (symbol && !bind_symbol(binder, symbol, shape->dims[d], source))
            return false;
    }
    return true;
}

static bool bind_input_shape(Binder *binder, const OnnxShapeBinding *binding)
{
    const char *source = flag_text(binder, "--shape", binding->input);
    OnnxInput *input = find_input(binder, binding->input, source);
    return input && bind_shape(binder, &input->port, &binding->shape, source);
}

static bool bind_constant(Binder *binder, const OnnxConstantBinding *binding)
{
    const char *source = flag_text(binder, "--const", binding->input);
    OnnxInput *input = find_input(binder, binding->input, source);
    if (!input)
        return false;
    if (input->constant)
        return error_set(binder->error, ERROR_INPUT, "%s is given twice", source);
    if (binding->value.dtype != input->port.dtype)
        return error_set(binder->error, ERROR_INPUT, "%s: the type is %s, but must be %s", source,
                         dtype_name(binding->value.dtype), input->port.type);
    input->constant = &binding->value;
    return bind_shape(binder, &input->port, &binding->value.shape, source);
}

static void substitute_symbols(const Binder *binder, OnnxPort *port)
{
    for (int d = 0; d < port->shape.rank; d++) {
        const Symbol *symbol = find_symbol(binder, port->symbols[d]);
        if (symbol)
            port->shape.dims[d] = symbol->size;
    }
}

/* Appends a line for each size of the input that is open and has not been reported yet. */
static void report_open_sizes(const Binder *binder, const OnnxPort *port, Text *lines)
{
    bool needs_shape = port->shape.rank < 0;
    for (int d = 0; d < port->shape.rank; d++) {
        Symbol *symbol = find_symbol(binder, port->symbols[d]);
        needs_shape |= port->shape.dims[d] < 0 && !symbol;
        if (port->shape.dims[d] >= 0 || !symbol || symbol->is_reported)
            continue;
        symbol->is_reported = true;
        text_format(lines, "\n  %s (axis %d of input %s): add",
                    onnx_quote(binder->model, symbol->name), d,
                    onnx_quote(binder->model, port->name));
        onnx_print_flag(lines, "--dim", symbol->name, "N");
    }
    if (!needs_shape)
        return;
    text_format(lines, "\n  the shape of input %s: add", onnx_quote(binder->model, port->name));
    onnx_print_flag(lines, "--shape", port->name,
                    port->shape.rank < 0 ? "AxBx..." : port_shape_text(binder, port, "x", "N"));
}

static bool close_shapes(Binder *binder)
{
    Text lines = {0};
    for (int i = 0; i < binder->inputs->count; i++) {
        substitute_symbols(binder, &binder->inputs->items[i].port);
        report_open_sizes(binder, &binder->inputs->items[i].port, &lines);
    }
    const char *open = onnx_keep_text(binder->model, &lines);
    return !*open || error_set(binder->error, ERROR_INPUT,
                               "every size must be known, but these are unbound:%s", open);
}

bool onnx_bind_inputs(OnnxModel *model, const OnnxBindings *bindings, OnnxInputs *inputs,
                      Error *error)
{
    Binder binder = {.model = model, .inputs = inputs, .error = error};
    bool ok = declare_inputs(&binder, bindings);
    for (int i = 0; i < bindings->dim_count && ok; i++)
        ok = bind_dim(&binder, &bindings->dims[i]);
    for (int i = 0; i < bindings->shape_count && ok; i++)
        ok = bind_input_shape(&binder, &bindings->shapes[i]);
    for (int i = 0; i < bindings->constant_count && ok; i++)
        ok = bind_constant(&binder, &bindings->constants[i]);
    return ok && close_shapes(&binder);
}
