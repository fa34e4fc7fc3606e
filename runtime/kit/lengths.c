/* Finds a run's lengths from the shapes of its tensors. The first that has a length gives it its
 * value, and all others must agree. */
#include <inttypes.h>
#include <string.h>

#include "program.h"

enum { UNBOUND = -1 };

static void append_shape(Message *error, const char *before, int rank, const i64 *dims)
{
    char *end = error->text + sizeof error->text, *at = error->text + strlen(error->text);
    for (int d = 0; d <= rank; d++, at += strlen(at)) {
        if (d < rank)
            snprintf(at, (size_t)(end - at), "%s%s%" PRId64, d ? "" : before, d ? "," : "[",
                     dims[d]);
        else
            snprintf(at, (size_t)(end - at), "%s%s]", d ? "" : before, d ? "" : "[");
    }
}

bool lengths_check(const ProgramLength *length, i64 value, Message *error)
{
    return (value >= length->least && value <= length->most) ||
           message_set(
               error, "\"%s\" is %" PRId64 ", but the model was compiled for %" PRId64 "..%" PRId64,
               length->name, value, length->least, length->most);
}

ModelTensor lengths_shape(const ModelPort *port, const i64 *lengths)
{
    ModelTensor shape = {.rank = port->rank};
    for (int d = 0; d < port->rank; d++) {
        int index = port->lengths[d] - 1;
        shape.dims[d] = index < 0 || lengths[index] == UNBOUND ? port->dims[d] : lengths[index];
    }
    return shape;
}

/* A derived length that has no value yet admits any size. */
static bool bind(const ProgramEntry *entry, const ModelPort *port, const ModelTensor *given,
                 i64 *lengths, Message *error)
{
    if (given->rank < 0 || given->rank > MODEL_MAX_RANK)
        return message_set(error, "\"%s\" has a rank of %d", port->name, given->rank);
    bool fits = given->rank == port->rank;
    for (int d = 0; d < port->rank && fits; d++) {
        int index = port->lengths[d] - 1;
        if (index < 0 || lengths[index] != UNBOUND)
            fits = given->dims[d] == (index < 0 ? port->dims[d] : lengths[index]);
        else if (entry->lengths[index].kind == LENGTH_GIVEN &&
                 !lengths_check(&entry->lengths[index], lengths[index] = given->dims[d], error))
            return false;
    }
    if (!fits) {
        ModelTensor expected = lengths_shape(port, lengths);
        message_set(error, "\"%s\"", port->name);
        append_shape(error, " has the shape ", given->rank, given->dims);
        append_shape(error, ", expected ", expected.rank, expected.dims);
    }
    return fits;
}

static bool bind_all(const ProgramEntry *entry, const ModelTensor *inputs,
                     const ModelTensor *states, i64 *lengths, Message *error)
{
    bool ok = true;
    for (int i = 0; i < entry->state_count && states && ok; i++)
        ok = bind(entry, &entry->states[i].before, &states[i], lengths, error);
    for (int i = 0; i < entry->signature.input_count && ok; i++)
        ok = bind(entry, &entry->signature.inputs[i], &inputs[i], lengths, error);
    return ok;
}

static i64 derive(const ProgramLength *length, const i64 *lengths)
{
    i64 x[3];
    for (int i = 0; i < 3; i++)
        x[i] = length->operands[i].length ? lengths[length->operands[i].length - 1]
                                          : length->operands[i].number;
    return wrap_add(wrap_mul(x[0], x[1]), x[2]);
}

bool lengths_bind(const ProgramEntry *entry, const ModelTensor *inputs, const ModelTensor *states,
                  i64 *lengths, Message *error)
{
    for (int i = 0; i < entry->length_count; i++)
        lengths[i] = UNBOUND;
    bool ok = bind_all(entry, inputs, states, lengths, error);
    for (int i = 0; i < entry->length_count && ok; i++) {
        const ProgramLength *length = &entry->lengths[i];
        if (length->kind == LENGTH_DERIVED)
            ok = lengths_check(length, lengths[i] = derive(length, lengths), error);
        else if (lengths[i] == UNBOUND)
            lengths[i] = length->kind == LENGTH_FOUND ? length->most : length->least;
    }
    return ok && bind_all(entry, inputs, states, lengths, error);
}
