#include "cli/inputs.h"

#include <inttypes.h>
#include <unistd.h>

#include "cli/compile_options.h"
#include "cli/report.h"
#include "cli/source.h"
#include "cli/stand_in.h"
#include "cli/state.h"
#include "runtime/api_profile.h"
#include "runtime/signature.h"
#include "support/random.h"
#include "targets/program_chips.h"

/* Names and paths may both hold `=`, so the split is where a file exists. NULL if there is no name.
 */
static const char *find_name_end(const char *word)
{
    if (access(word, F_OK) == 0)
        return NULL;
    for (const char *equals = strchr(word, '='); equals; equals = strchr(equals + 1, '=')) {
        if (access(equals + 1, F_OK) == 0)
            return equals;
    }
    return strchr(word, '=');
}

/* NumPy calls the arrays that it was given without names arr_0, arr_1, ... */
static bool is_placeholder(const char *name)
{
    int64_t number;
    return strncmp(name, "arr_", 4) == 0 && parse_count(name + 4, strlen(name + 4), &number);
}

bool inputs_read_word(Invocation *call, const char *word, NamedTensors *tensors)
{
    const char *equals = find_name_end(word), *path = equals ? equals + 1 : word;
    int first = tensors->count;
    if (!tensor_file_read(path, &call->arena, tensors, &call->error))
        return false;
    if (!equals)
        return true;
    const char *name = arena_substring(&call->arena, word, (size_t)(equals - word));
    if (!name)
        return error_no_memory(&call->error);
    for (int i = first; i < tensors->count; i++) {
        if (tensors->count == first + 1 || strcmp(tensors->items[i].name, name) == 0) {
            tensors->items[first] = tensors->items[i];
            tensors->items[first].name = name;
            tensors->count = first + 1;
            return true;
        }
    }
    return error_set(&call->error, ERROR_INPUT, "%s holds %d tensors, and none is called \"%s\"",
                     path, tensors->count - first, name);
}

static bool fail_with_names(Invocation *call, const Words *names, const char *problem,
                            const char *name)
{
    Text text = {0};
    text_add(&text, problem);
    if (name)
        text_quote(&text, name);
    for (int i = 0; i < names->count; i++) {
        text_add(&text, i ? ", " : "; the inputs are ");
        text_quote(&text, names->items[i]);
    }
    error_set(&call->error, ERROR_INPUT, "%s", text_string(&text));
    text_free(&text);
    return false;
}

/* Gives an untyped tensor the type of its input. */
static bool settle_type(Invocation *call, NamedTensor *given, const char *input, DType dtype)
{
    if (!given->is_untyped)
        return true;
    if (!dtype || !dtype_is_storage(dtype))
        return fail_with_names(call, &(Words){0},
                               "NumPy's V1 does not say which 8-bit float or narrower type it is, "
                               "and neither does the model; use a .pb file for the input ",
                               input);
    given->tensor.dtype = dtype;
    given->is_untyped = false;
    return true;
}

bool inputs_type_constant(Invocation *call, NamedTensor *given)
{
    OnnxPorts ports = {0};
    DType dtype = DTYPE_NONE;
    if (given->is_untyped &&
        !onnx_list_inputs(call->operand, NULL, (OnnxNames){0}, &call->arena, &ports, &call->error))
        return false;
    for (int i = 0; i < ports.count; i++) {
        if (strcmp(ports.items[i].name, given->name) == 0)
            dtype = ports.items[i].dtype;
    }
    return settle_type(call, given, given->name, dtype);
}

/* Binds the shape, and the type if the file has one. */
static bool bind_like(Invocation *call, const char *input, const NamedTensor *given)
{
    return options_bind_shape(call, input, given->is_untyped ? DTYPE_NONE : given->tensor.dtype,
                              &given->tensor.shape);
}

/* Returns the tensor for each name, whose type is DTYPE_NONE where none was given; or NULL. */
static NamedTensor *match(Invocation *call, const NamedTensors *given, const Words *names)
{
    NamedTensor *matched = ARENA_NEW(&call->arena, NamedTensor, names->count);
    bool ok = matched || error_no_memory(&call->error);
    for (int i = 0; i < given->count && ok; i++) {
        const char *name = given->items[i].name;
        int at = words_find(names, name);
        if (at >= 0 && matched[at].tensor.dtype != DTYPE_NONE)
            ok = fail_with_names(call, &(Words){0}, "two tensors are given for the input ", name);
        else if (at >= 0)
            matched[at] = given->items[i];
        else if (name && !is_placeholder(name))
            ok = fail_with_names(call, names, "there is no input ", name);
    }
    for (int i = 0, at = 0; i < given->count && ok; i++) {
        if (words_find(names, given->items[i].name) >= 0)
            continue;
        while (at < names->count && matched[at].tensor.dtype != DTYPE_NONE)
            at++;
        if (at == names->count)
            ok = fail_with_names(call, names, "more tensors are given than there are inputs", NULL);
        else
            matched[at] = given->items[i];
    }
    return ok ? matched : NULL;
}

/* The importer checks this too, but would blame a --shape that the user did not write. */
static bool check_fit(Invocation *call, const OnnxPort *port, const Tensor *tensor)
{
    bool fits = port->shape.rank < 0 || port->shape.rank == tensor->shape.rank;
    for (int d = 0; d < port->shape.rank && fits; d++)
        fits = port->shape.dims[d] < 0 || port->varying_axes >> d & 1 ||
               port->shape.dims[d] == tensor->shape.dims[d];
    if (fits)
        return true;
    Text text = {0};
    text_quote(&text, port->name);
    text_format(&text, " is %s", dtype_name(tensor->dtype));
    shape_print(&text, &tensor->shape);
    text_add(&text, ", expected ");
    report_port_type(&text, port);
    error_set(&call->error, ERROR_INPUT, "%s: input %s", call->operand, text_string(&text));
    text_free(&text);
    return false;
}

static bool list_inputs(Invocation *call, const NamedTensors *given, OnnxPorts *ports, Words *names)
{
    OnnxNameList fed = {0};
    for (int i = 0; i < given->count; i++) {
        if (given->items[i].name && !ARRAY_PUSH(&call->arena, &fed, given->items[i].name))
            return error_no_memory(&call->error);
    }
    CompileOptions options;
    if (!options_resolve(call, &options) ||
        !onnx_list_inputs(call->operand, &options.bindings, (OnnxNames){fed.items, fed.count},
                          &call->arena, ports, &call->error))
        return false;
    for (int i = 0; i < ports->count; i++) {
        if (!ARRAY_PUSH(&call->arena, names, ports->items[i].name))
            return error_no_memory(&call->error);
    }
    return true;
}

/* The elements of a sequence, and the results of nodes that are left out, are inputs only once they
 * have a shape. Binds the tensors that may be such, and gives the `others`. */
static bool bind_unlisted(Invocation *call, const NamedTensors *given, const OnnxPorts *ports,
                          const Words *names, NamedTensors *others)
{
    bool may_have_more = call_option(call, OPTION_SKIP), ok = true;
    for (int i = 0; i < ports->count; i++)
        may_have_more |= ports->items[i].is_sequence;
    for (int i = 0; i < given->count && ok; i++) {
        NamedTensor named = given->items[i];
        if (may_have_more && named.name && !is_placeholder(named.name) &&
            words_find(names, named.name) < 0)
            ok = bind_like(call, named.name, &named);
        else
            ok = ARRAY_PUSH(&call->arena, others, named) || error_no_memory(&call->error);
    }
    return ok;
}

static bool bind_given_shapes(Invocation *call, const NamedTensors *given)
{
    OnnxPorts ports = {0};
    Words names = {0};
    NamedTensors listed = {0};
    if (!list_inputs(call, given, &ports, &names) ||
        !bind_unlisted(call, given, &ports, &names, &listed))
        return false;
    NamedTensor *matched = match(call, &listed, &names);
    for (int i = 0; matched && i < ports.count; i++) {
        const OnnxPort *port = &ports.items[i];
        if (matched[i].tensor.dtype == DTYPE_NONE || !onnx_port_is_open(port))
            continue;
        bool ok = port->is_untyped || settle_type(call, &matched[i], port->name, port->dtype);
        if (!ok || !check_fit(call, port, &matched[i].tensor) ||
            !(port->is_untyped
                  ? bind_like(call, port->name, &matched[i])
                  : options_bind_shape(call, port->name, DTYPE_NONE, &matched[i].tensor.shape)))
            return false;
    }
    return matched != NULL;
}

static bool invent(Invocation *call, kiln_tensor *input, uint64_t *state)
{
    DType dtype = (DType)input->dtype;
    int64_t count = kiln_tensor_bytes(input) / dtype_size(dtype);
    void *data = arena_alloc(&call->arena, (size_t)count, (size_t)dtype_size(dtype));
    for (int64_t i = 0; data && i < count; i++) {
        uint64_t bits = random_next(state);
        double value =
            dtype_is_float(dtype) ? (double)(bits >> 11) * 0x1p-52 - 1 : (double)(bits >> 63);
        value = dtype == DTYPE_F8E8M0 ? 1 - value : value; /* it has only positive values */
        scalar_store(scalar_from_double(dtype, value), data, i);
    }
    input->data = data;
    return data || error_no_memory(&call->error);
}

static void take_lengths(const ProgramTensor *port, const int64_t *sizes, int rank,
                         int64_t *lengths)
{
    for (int d = 0; d < min_i64(rank, port->shape.rank); d++) {
        if (port->lengths[d])
            lengths[port->lengths[d] - 1] = sizes[d] / (d ? 1 : max_i64(port->split.size, 1));
    }
}

/* What the state and the inputs give; the others are left unbound. If those disagree, the run will
 * say so. */
static void find_lengths(Invocation *call, const ProgramEntry *entry, const NamedTensor *matched,
                         const kiln_tensor *states, int64_t *lengths)
{
    for (int i = 0; i < entry->lengths.count; i++)
        lengths[i] = signature_is_held(entry, i) ? entry->lengths.items[i].least : LENGTH_UNBOUND;
    const Program *program = api_program(call->program);
    for (int i = 0; states && i < program_state_count(program, entry); i++)
        take_lengths(&program_find_state(program, entry, i).state->before, states[i].dims,
                     states[i].rank, lengths);
    for (int i = 0; i < entry->inputs.count; i++)
        take_lengths(&entry->inputs.items[i], matched[i].tensor.shape.dims,
                     matched[i].tensor.shape.rank, lengths);
}

/* A name that the entry lacks may be of the other entry, which a profile times too. */
static bool check_lengths_agree(Invocation *call, const ProgramEntry *entry, GivenLengths given,
                                const int64_t *found, bool has_states)
{
    for (const NamedLength *length = given.items; length < given.items + given.count; length++) {
        int index = lengths_find(&entry->lengths, length->name) - 1;
        if (index < 0 || found[index] == LENGTH_UNBOUND || found[index] == length->value)
            continue;
        if (signature_is_held(entry, index) && !has_states)
            return call_bad_usage(call,
                                  "the state gives the length %s, so a run needs --state-in for it",
                                  length->name);
        return call_bad_usage(call,
                              "--length %s=%" PRId64 ", but the tensors given make it %" PRId64,
                              length->name, length->value, found[index]);
    }
    return true;
}

/* Fills in `lengths`, if inputs may be made up. */
static bool choose_lengths(Invocation *call, const ProgramEntry *entry, const NamedTensor *matched,
                           const kiln_tensor *states, int64_t *lengths)
{
    GivenLengths given = {0};
    int64_t found[LENGTHS_MAX];
    find_lengths(call, entry, matched, states, found);
    if (!state_read_lengths(call, &given) ||
        !check_lengths_agree(call, entry, given, found, states))
        return false;
    if (!lengths)
        return true;
    if (!api_read_lengths(entry, given.items, given.count, lengths, &call->error))
        return false;
    for (int i = 0; i < entry->lengths.count; i++)
        lengths[i] = found[i] == LENGTH_UNBOUND ? lengths[i] : found[i];
    return lengths_complete(&entry->lengths, lengths, &call->error) ||
           error_prefix(&call->error, "%s", call->operand);
}

static kiln_tensor *complete(Invocation *call, const NamedTensors *given, const kiln_tensor *states,
                             bool may_invent, uint64_t seed)
{
    const ProgramEntry *entry = state_entry(call);
    int64_t lengths[LENGTHS_MAX];
    if (!entry)
        return NULL;
    Words names = {0};
    for (const char *name;
         (name = kiln_program_input(call->program, entry->name, names.count, NULL));) {
        if (!ARRAY_PUSH(&call->arena, &names, name))
            return error_no_memory(&call->error), NULL;
    }
    NamedTensor *matched = match(call, given, &names);
    kiln_tensor *inputs = ARENA_NEW(&call->arena, kiln_tensor, names.count);
    if (!matched || !inputs)
        return error_no_memory(&call->error), NULL;
    bool ok = choose_lengths(call, entry, matched, states, may_invent ? lengths : NULL);
    Text missing = {0};
    for (int i = 0; i < names.count && ok; i++) {
        kiln_program_input(call->program, entry->name, i, &inputs[i]);
        if (matched[i].tensor.dtype != DTYPE_NONE) {
            ok = settle_type(call, &matched[i], names.items[i], (DType)inputs[i].dtype);
            inputs[i] = api_public_tensor(&matched[i].tensor);
        } else if (may_invent) {
            const ProgramTensor *port = &entry->inputs.items[i];
            Shape shape = program_host_shape(port, signature_shape(port, lengths));
            memcpy(inputs[i].dims, shape.dims, sizeof shape.dims);
            ok = invent(call, &inputs[i], &seed);
        } else {
            text_add(&missing, missing.length ? ", " : "");
            text_quote(&missing, names.items[i]);
        }
    }
    if (missing.length)
        ok = error_set(&call->error, ERROR_INPUT,
                       "no tensor is given for %s; add -i NAME=FILE, or --random-inputs",
                       missing.data);
    text_free(&missing);
    return ok ? inputs : NULL;
}

kiln_tensor *inputs_open_program(Invocation *call, bool may_invent, kiln_tensor **states)
{
    const Words *words = &call->arguments.values[OPTION_INPUT];
    NamedTensors given = {0};
    int64_t seed = 0;
    if (call_option(call, OPTION_GEMM))
        return call_bad_usage(call, "--gemm takes no inputs: its time does not depend on them"),
               NULL;
    bool ok = call_count(call, OPTION_SEED, 0, INT64_MAX, &seed);
    for (int i = 0; i < words->count && ok; i++)
        ok = inputs_read_word(call, words->items[i], &given);
    if (ok && given.count && call_option(call, OPTION_TARGET) && !collective_is_asked(call) &&
        !source_is_program(call->operand) && !file_has_extension(call->operand, ".kir"))
        ok = options_read(call) && bind_given_shapes(call, &given) && source_compile(call);
    else
        ok = ok && source_open(call);
    return ok && state_read(call, states)
               ? complete(call, &given, *states, may_invent, (uint64_t)seed)
               : NULL;
}
