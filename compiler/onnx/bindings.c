/* Every binding first fixes sizes and symbols. The symbols then fill in the other inputs, and
 * whatever is still open is reported at once, with the flags that would fix it. */
#include "compiler/onnx/bindings.h"

#include <inttypes.h>

#include "compiler/onnx/attention.h"
#include "compiler/onnx/caches.h"

typedef struct {
    OnnxModel *model;
    const OnnxBody *body;
    const OnnxBindings *bindings;
    OnnxInputs *inputs;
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
static const char *port_shape_text(OnnxModel *model, const OnnxPort *port, const char *separator,
                                   const char *open)
{
    Text text = {0};
    for (int d = 0; d < port->shape.rank; d++) {
        text_add(&text, d ? separator : "");
        if (port->shape.dims[d] >= 0)
            text_format(&text, "%" PRId64, port->shape.dims[d]);
        else
            text_escape(&text, open ? open : port->symbols[d] ? port->symbols[d] : "?");
    }
    return onnx_keep_text(model, &text);
}

OnnxSymbol *onnx_find_symbol(const OnnxInputs *inputs, const char *name)
{
    int64_t index = name ? table_get_name(&inputs->symbol_indices, name) : TABLE_MISSING;
    return index == TABLE_MISSING ? NULL : &inputs->symbols.items[index];
}

static bool declare_symbols(Binder *binder, const OnnxPort *port)
{
    Arena *arena = &binder->model->arena;
    for (int d = 0; d < port->shape.rank; d++) {
        const char *name = port->symbols[d];
        if (name && !onnx_find_symbol(binder->inputs, name) &&
            !(table_put_name(&binder->inputs->symbol_indices, arena, name,
                             binder->inputs->symbols.count) &&
              ARRAY_PUSH(arena, &binder->inputs->symbols, (OnnxSymbol){name, -1})))
            return error_no_memory(binder->error);
    }
    return true;
}

OnnxInput *onnx_find_input(const OnnxInputs *inputs, const char *name)
{
    int64_t index = table_get_name(&inputs->indices, name);
    return index == TABLE_MISSING ? NULL : &inputs->all.items[index];
}

static bool declare(Binder *binder, const char *name, const Onnx__Type *type, OnnxInput input)
{
    OnnxModel *model = binder->model;
    if (!onnx_read_port(model, name, type, &input.port, binder->error))
        return false;
    input.declared = type;
    if (input.is_element) /* each has sizes of its own */
        memset(input.port.symbols, 0, sizeof input.port.symbols);
    if (!table_put_name(&binder->inputs->indices, &model->arena, name, binder->inputs->all.count) ||
        !ARRAY_PUSH(&model->arena, &binder->inputs->all, input))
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

static bool is_bound(const OnnxBindings *bindings, const char *name)
{
    for (int i = 0; i < bindings->shape_count; i++) {
        if (strcmp(bindings->shapes[i].input, name) == 0)
            return true;
    }
    return has_constant(bindings, name);
}

const char *onnx_element_name(OnnxModel *model, const char *sequence, int index)
{
    return onnx_format(model, "%s[%d]", sequence, index);
}

/* A sequence has as many elements as are bound. */
static bool declare_input(Binder *binder, const Onnx__ValueInfo *value, int index)
{
    const Onnx__Type *type = onnx_present_type(value->type);
    int count = 0;
    for (; type && type->sequence_type; count++) {
        const char *name = onnx_element_name(binder->model, value->name, count);
        if (!is_bound(binder->bindings, name))
            break;
        if (!declare(binder, name, type->sequence_type->elem_type,
                     (OnnxInput){.value = index, .is_element = true}))
            return false;
    }
    return count || declare(binder, value->name, type, (OnnxInput){.value = index});
}

static bool declare_inputs(Binder *binder)
{
    const Onnx__Graph *graph = binder->model->graph;
    for (int i = 0; i < (int)graph->n_input; i++) {
        const OnnxValue *value = &binder->body->values.items[i];
        if (!*value->name)
            return error_set(binder->error, ERROR_INPUT, "input %d has no name", i);
        if ((!value->initializer || has_constant(binder->bindings, value->name)) &&
            !declare_input(binder, graph->input[i], i))
            return false;
    }
    return true;
}

/* No input need fix the size of a cache that goes out, so its symbols can be bound too. */
static bool declare_caches(Binder *binder)
{
    const OnnxBody *body = binder->body;
    bool ok = true;
    for (size_t i = 0; i < body->graph->n_output && ok; i++) {
        const Onnx__ValueInfo *output = body->graph->output[i];
        int index = onnx_find_value(body, output->name);
        int producer =
            index == TABLE_MISSING ? ONNX_NO_PRODUCER : body->values.items[index].producer;
        if (producer != ONNX_NO_PRODUCER && !onnx_find_input(binder->inputs, output->name) &&
            onnx_sizes_a_cache(body->steps[producer].op, body->steps[producer].proto, output->name))
            ok = declare(binder, output->name, output->type,
                         (OnnxInput){.value = index, .is_inner = true, .is_cache = true});
    }
    return ok;
}

static void note_types(const OnnxBody *body, Onnx__ValueInfo *const *list, size_t count,
                       const Onnx__Type **types)
{
    for (size_t i = 0; i < count; i++) {
        int index = onnx_find_value(body, list[i]->name);
        if (index != TABLE_MISSING && list[i]->type)
            types[index] = list[i]->type;
    }
}

static bool declare_inner_value(Binder *binder, int index, const Onnx__Type *type)
{
    const char *name = binder->body->values.items[index].name;
    return onnx_find_input(binder->inputs, name) ||
           declare(binder, name, type, (OnnxInput){.value = index, .is_inner = true});
}

/* Those at the cut, and any that might stand for the result of a node that is left out. */
static bool declare_inner_values(Binder *binder)
{
    const OnnxBindings *bindings = binder->bindings;
    const OnnxBody *body = binder->body;
    if (!bindings->inputs.count && !bindings->omissions)
        return true;
    const Onnx__Type **types =
        ARENA_NEW(&binder->model->arena, const Onnx__Type *, body->values.count);
    if (!types)
        return error_no_memory(binder->error);
    note_types(body, body->graph->value_info, body->graph->n_value_info, types);
    note_types(body, body->graph->output, body->graph->n_output, types);
    bool ok = true;
    for (int i = 0; i < bindings->inputs.count && ok; i++) {
        int index = onnx_find_value(body, bindings->inputs.items[i]);
        ok = declare_inner_value(binder, index, types[index]);
    }
    for (int i = 0; bindings->omissions && i < body->values.count && ok; i++) {
        const OnnxValue *value = &body->values.items[i];
        if (value->producer != ONNX_NO_PRODUCER && (types[i] || is_bound(bindings, value->name)))
            ok = declare_inner_value(binder, i, types[i]);
    }
    return ok;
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

/* The first element that is not bound, if `name` is such as s[2] for a sequence s. Or NULL. */
static const char *missing_element(const Binder *binder, const char *name)
{
    const char *bracket = strrchr(name, '[');
    if (!bracket)
        return NULL;
    const char *sequence = onnx_format(binder->model, "%.*s", (int)(bracket - name), name);
    const OnnxInput *found = onnx_find_input(binder->inputs, sequence);
    int count = 0;
    while (onnx_find_input(binder->inputs, onnx_element_name(binder->model, sequence, count)))
        count++;
    bool is_sequence =
        count ? onnx_find_input(binder->inputs, onnx_element_name(binder->model, sequence, 0))
                    ->is_element
              : found && found->port.is_sequence && !found->is_inner;
    return is_sequence ? onnx_element_name(binder->model, sequence, count) : NULL;
}

bool onnx_check_no_default(OnnxModel *model, const OnnxBody *body, const char *name, Error *error)
{
    int index = onnx_find_value(body, name);
    if (index == TABLE_MISSING || index >= body->input_count ||
        !body->values.items[index].initializer)
        return true;
    Text flags = {0};
    text_add(&flags, "--inputs ");
    text_shell_word(&flags, name);
    text_add(&flags, " to feed it, or");
    onnx_print_flag(&flags, "--const", name, "FILE");
    return error_set(error, ERROR_INPUT,
                     "the input %s has a default, and so counts as a weight; add %s to replace it",
                     onnx_quote(model, name), onnx_keep_text(model, &flags));
}

static OnnxInput *find_input(const Binder *binder, const char *name, const char *source)
{
    OnnxInput *input = onnx_find_input(binder->inputs, name);
    if (input)
        return input;
    const char *missing = missing_element(binder, name);
    if (missing)
        error_set(binder->error, ERROR_INPUT,
                  "the elements of a sequence count from 0, but %s is not bound",
                  onnx_quote(binder->model, missing));
    if (missing || !onnx_check_no_default(binder->model, binder->body, name, binder->error))
        return error_prefix(binder->error, "%s", source), NULL;
    Nearest nearest = {.word = name};
    for (int i = 0; i < binder->inputs->all.count; i++)
        nearest_offer(&nearest, binder->inputs->all.items[i].port.name);
    fail_unknown(binder, source, "input", &nearest);
    return NULL;
}

static bool bind_symbol(Binder *binder, OnnxSymbol *symbol, int64_t size, const char *source)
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

static OnnxSymbol *need_symbol(const Binder *binder, const char *name, const char *source)
{
    OnnxSymbol *symbol = onnx_find_symbol(binder->inputs, name);
    Nearest nearest = {.word = name};
    for (int i = 0; i < binder->inputs->symbols.count && !symbol; i++)
        nearest_offer(&nearest, binder->inputs->symbols.items[i].name);
    if (!symbol)
        fail_unknown(binder, source, "symbolic input dimension", &nearest);
    return symbol;
}

static bool bind_dim(Binder *binder, const OnnxDimBinding *dim)
{
    const char *source = flag_text(binder, "--dim", dim->name);
    if (dim->size < 0 || dim->size > MAX_ELEMENTS)
        return error_set(binder->error, ERROR_INPUT, "%s: the size is negative or too large",
                         source);
    OnnxSymbol *symbol = need_symbol(binder, dim->name, source);
    if (!symbol)
        return false;
    if (symbol->source && (symbol->size != dim->size || symbol->slack != dim->slack ||
                           symbol->addends[0] || dim->addends[0]))
        return error_set(binder->error, ERROR_INPUT, "%s is given twice", source);
    symbol->slack = dim->slack;
    for (int i = 0; i < 2 && dim->addends[0]; i++) {
        if (!(symbol->addends[i] = need_symbol(binder, dim->addends[i], source)))
            return false;
    }
    return bind_symbol(binder, symbol, dim->size, source);
}

/* The addends of a sum are no sums themselves. One that is open leaves it open. */
static bool add_up(const Binder *binder, OnnxSymbol *sum)
{
    const OnnxSymbol *first = sum->addends[0], *second = sum->addends[1];
    if (!first)
        return true;
    if (first->addends[0] || second->addends[0])
        return error_set(binder->error, ERROR_INPUT,
                         "the dimension %s is a sum, so neither of its parts can be one",
                         onnx_quote(binder->model, sum->name));
    sum->size = first->size < 0 || second->size < 0 ? -1 : first->size + second->size;
    sum->slack = first->slack + second->slack;
    return true;
}

/* Old exporters declare a size that they do not know as 0. */
static bool admits(const Shape *declared, const Shape *shape)
{
    for (int d = 0; d < declared->rank; d++) {
        if (declared->dims[d] > 0 && declared->dims[d] != shape->dims[d])
            return false;
    }
    return declared->rank < 0 || declared->rank == shape->rank;
}

/* What a model says of an inner value may be stale, so it yields to a binding. */
static bool bind_tensor(Binder *binder, OnnxInput *input, const Tensor *like, const char *source)
{
    OnnxPort *port = &input->port;
    const Shape *shape = &like->shape;
    if (!shape_is_valid(shape))
        return error_set(binder->error, ERROR_INPUT, "%s: the shape is negative or too large",
                         source);
    if (like->dtype && like->dtype != port->dtype && !port->is_untyped && !input->is_inner)
        return error_set(binder->error, ERROR_INPUT, "%s: the type is %s, but must be %s", source,
                         dtype_name(like->dtype), port->type);
    if (!input->is_inner && !admits(&port->shape, shape))
        return error_set(binder->error, ERROR_INPUT, "%s: the shape is %s, but must be [%s]",
                         source, onnx_shape_text(binder->model, *shape),
                         port_shape_text(binder->model, port, ",", NULL));
    if (like->dtype || port->is_untyped)
        onnx_set_port_type(port, like->dtype ? like->dtype : DTYPE_F32);
    input->has_bound_shape = true;
    input->has_bound_type |= like->dtype != DTYPE_NONE;
    port->shape = *shape;
    for (int d = 0; d < shape->rank; d++) {
        OnnxSymbol *symbol = onnx_find_symbol(binder->inputs, port->symbols[d]);
        if (input->is_inner)
            port->symbols[d] = NULL;
        else if (symbol && !symbol->slack && !symbol->addends[0] && !symbol->is_loose &&
                 !bind_symbol(binder, symbol, shape->dims[d], source))
            return false;
    }
    return true;
}

static bool bind_shape(Binder *binder, const OnnxShapeBinding *binding)
{
    const char *source = flag_text(binder, "--shape", binding->input);
    OnnxInput *input = find_input(binder, binding->input, source);
    return input && bind_tensor(binder, input, &(Tensor){binding->dtype, binding->shape}, source);
}

static bool bind_constant(Binder *binder, const OnnxConstantBinding *binding)
{
    const char *source = flag_text(binder, "--const", binding->input);
    OnnxInput *input = find_input(binder, binding->input, source);
    if (!input)
        return false;
    if (input->constant)
        return error_set(binder->error, ERROR_INPUT, "%s is given twice", source);
    input->constant = &binding->value;
    return bind_tensor(binder, input, &binding->value, source);
}

static void substitute_symbols(const Binder *binder, OnnxPort *port)
{
    for (int d = 0; d < port->shape.rank; d++) {
        const OnnxSymbol *symbol = onnx_find_symbol(binder->inputs, port->symbols[d]);
        if (!symbol)
            continue;
        port->shape.dims[d] = symbol->size;
        port->varying_axes |= (uint32_t)(symbol->slack && symbol->size >= 0) << d;
    }
}

bool onnx_bind_inputs(OnnxModel *model, const OnnxBody *body, const OnnxBindings *bindings,
                      OnnxInputs *inputs, Error *error)
{
    Binder binder = {model, body, bindings, inputs, .error = error};
    bool ok = declare_inputs(&binder) && declare_caches(&binder) && declare_inner_values(&binder);
    for (int i = 0; i < bindings->dim_count && ok; i++)
        ok = bind_dim(&binder, &bindings->dims[i]);
    ok = ok && onnx_find_caches(model, body, bindings, inputs, error);
    for (int i = 0; i < bindings->shape_count && ok; i++)
        ok = bind_shape(&binder, &bindings->shapes[i]);
    for (int i = 0; i < bindings->constant_count && ok; i++)
        ok = bind_constant(&binder, &bindings->constants[i]);
    onnx_complete_caches(inputs);
    for (int i = 0; i < inputs->symbols.count && ok; i++)
        ok = add_up(&binder, &inputs->symbols.items[i]);
    for (int i = 0; i < inputs->all.count; i++)
        substitute_symbols(&binder, &inputs->all.items[i].port);
    return ok;
}

void onnx_set_port_type(OnnxPort *port, DType dtype)
{
    port->dtype = dtype;
    port->type = dtype_name(dtype);
    port->is_untyped = false;
}

bool onnx_port_is_open(const OnnxPort *port)
{
    bool is_open = port->shape.rank < 0 || port->is_untyped;
    for (int d = 0; d < port->shape.rank; d++)
        is_open |= port->shape.dims[d] < 0;
    return is_open && (port->dtype || port->is_untyped);
}

void onnx_print_shape_flag(OnnxModel *model, const OnnxPort *port, Text *text)
{
    onnx_print_flag(text, "--shape", port->name,
                    port->shape.rank < 0 ? "AxBx..." : port_shape_text(model, port, "x", "N"));
}

void onnx_print_open_sizes(OnnxModel *model, const OnnxPort *port, Table *reported, Text *lines)
{
    bool needs_shape = port->shape.rank < 0 || port->is_untyped;
    for (int d = 0; d < port->shape.rank; d++) {
        const char *symbol = port->symbols[d];
        needs_shape |= port->shape.dims[d] < 0 && !symbol;
        if (port->shape.dims[d] >= 0 || !symbol ||
            table_get_name(reported, symbol) != TABLE_MISSING)
            continue;
        lines->failed |= !table_put_name(reported, &model->arena, symbol, 0);
        text_format(lines, "\n  %s (axis %d of input %s): add", onnx_quote(model, symbol), d,
                    onnx_quote(model, port->name));
        onnx_print_flag(lines, "--dim", symbol, strcmp(symbol, "N") == 0 ? "SIZE" : "N");
    }
    if (!needs_shape)
        return;
    text_format(lines, "\n  the shape of input %s: add", onnx_quote(model, port->name));
    onnx_print_shape_flag(model, port, lines);
    if (port->is_untyped)
        text_add(lines, " (its type is then f32, unless one comes first, as in i64:1x8)");
}

IrValue onnx_emit_input(IrBuilder *b, const OnnxInput *input, Shape shape)
{
    const OnnxPort *port = &input->port;
    return input->constant ? ir_constant(b, port->dtype, shape, input->constant->data)
                           : ir_input(b, port->name, port->dtype, shape);
}
