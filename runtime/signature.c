/* The first input that has a given length gives it its value, and all else must agree. */
#include "runtime/signature.h"

#include <inttypes.h>

typedef struct {
    const ProgramEntry *entry;
    int64_t *lengths;
    Error *error;
} Binding;

/* Prints as f32[2,"n" = 0..64], or with "n" = 5 once the length has a value. */
static void print_expected(Text *text, const Binding *binding, const ProgramTensor *port)
{
    if (port->by.real)
        text_format(text, "%s or ", dtype_name(port->by.real));
    text_format(text, "%s[", dtype_name(port->dtype));
    for (int d = 0; d < port->shape.rank; d++) {
        int index = port->lengths[d] - 1;
        text_add(text, d ? "," : "");
        if (index < 0) {
            text_format(text, "%" PRId64, port->shape.dims[d]);
            continue;
        }
        const Length *length = &binding->entry->lengths.items[index];
        text_quote(text, length->name);
        if (binding->lengths[index] == LENGTH_UNBOUND)
            text_format(text, " = %" PRId64 "..%" PRId64, length->least, length->most);
        else
            text_format(text, " = %" PRId64, binding->lengths[index]);
    }
    text_add(text, "]");
}

static bool refuse(const Binding *binding, const char *what, const ProgramTensor *port,
                   const Tensor *given)
{
    Text text = {0};
    text_quote(&text, port->name);
    text_format(&text, " is %s", dtype_name(given->dtype));
    if (given->shape.rank >= 0 && given->shape.rank <= MAX_RANK)
        shape_print(&text, &given->shape);
    else
        text_format(&text, " of rank %d", given->shape.rank);
    text_add(&text, ", expected ");
    print_expected(&text, binding, port);
    error_set(binding->error, ERROR_INPUT, "%s %s", what, text_string(&text));
    text_free(&text);
    return false;
}

/* A derived length that has no value yet admits any size. */
static bool bind(const Binding *binding, const char *what, const ProgramTensor *port,
                 const Tensor *given)
{
    bool fits = (given->dtype == port->dtype || given->dtype == port->by.real) &&
                given->shape.rank == port->shape.rank;
    for (int d = 0; d < port->shape.rank && fits; d++) {
        int64_t size = given->shape.dims[d];
        int index = port->lengths[d] - 1;
        if (index < 0 || binding->lengths[index] != LENGTH_UNBOUND) {
            fits = size == (index < 0 ? port->shape.dims[d] : binding->lengths[index]);
            continue;
        }
        const Length *length = &binding->entry->lengths.items[index];
        if (length->kind == LENGTH_GIVEN && (fits = size >= length->least && size <= length->most))
            binding->lengths[index] = size;
    }
    return fits || refuse(binding, what, port, given);
}

/* A run may leave more in a state than the next can start from. */
static bool has_room(const Binding *binding, const ProgramTensor *port, const Shape *held)
{
    for (int d = 1; d < port->shape.rank; d++) {
        const Length *length =
            port->lengths[d] ? &binding->entry->lengths.items[port->lengths[d] - 1] : NULL;
        if (!length || held->dims[d] <= length->most)
            continue;
        Text name = {0};
        text_quote(&name, length->name);
        error_set(binding->error, ERROR_INPUT,
                  "the state is full: %s is now %" PRId64 ", but was compiled for %" PRId64
                  "..%" PRId64 "; start from an empty state, or compile with a greater range",
                  text_string(&name), held->dims[d], length->least, length->most);
        text_free(&name);
        return false;
    }
    return true;
}

static bool bind_all(const Binding *binding, const Tensor *inputs, const Shape *held)
{
    const ProgramEntry *entry = binding->entry;
    bool ok = true;
    for (int i = 0; i < entry->states.count && held && ok; i++) {
        const ProgramTensor *port = &entry->states.items[i].before;
        ok = has_room(binding, port, &held[i]) &&
             bind(binding, "the state", port, &(Tensor){port->dtype, held[i]});
    }
    for (int i = 0; i < entry->inputs.count && ok; i++)
        ok = bind(binding, "input", &entry->inputs.items[i], &inputs[i]);
    return ok;
}

bool signature_bind(const ProgramEntry *entry, const Tensor *inputs, const Shape *held,
                    int64_t *lengths, Error *error)
{
    Binding binding = {entry, lengths, error};
    for (int i = 0; i < entry->lengths.count; i++)
        lengths[i] = LENGTH_UNBOUND;
    if (!bind_all(&binding, inputs, held))
        return false;
    for (int i = 0; i < entry->lengths.count; i++)
        lengths[i] = lengths[i] == LENGTH_UNBOUND ? entry->lengths.items[i].least : lengths[i];
    return !entry->lengths.count ||
           (lengths_derive(&entry->lengths, lengths, error) && bind_all(&binding, inputs, held));
}

bool signature_is_held(const ProgramEntry *entry, int index)
{
    bool is_held = entry->lengths.items[index].kind == LENGTH_GIVEN;
    for (int i = 0; i < entry->inputs.count && is_held; i++)
        is_held = !memchr(entry->inputs.items[i].lengths, index + 1, MAX_RANK);
    return is_held;
}
