/* The first input that has a run-time length gives it its value, and later ones must agree. */
#include "runtime/signature.h"

#include <inttypes.h>

enum { UNBOUND = -1 };

static int64_t room_for_length(const ProgramTensor *tensors, int count, int length)
{
    int64_t room = INT64_MAX;
    for (int i = 0; i < count; i++)
        for (int d = 0; d < tensors[i].shape.rank; d++)
            if (tensors[i].lengths[d] == length + 1)
                room = min_i64(room, tensors[i].shape.dims[d]);
    return room;
}

int64_t signature_max_length(const ProgramEntry *entry, int length)
{
    return min_i64(room_for_length(entry->inputs.items, entry->inputs.count, length),
                   room_for_length(entry->outputs.items, entry->outputs.count, length));
}

Shape signature_shape(const ProgramTensor *tensor, const int64_t *lengths)
{
    Shape shape = tensor->shape;
    for (int d = 0; d < shape.rank; d++)
        if (tensor->lengths[d])
            shape.dims[d] = lengths[tensor->lengths[d] - 1];
    return shape;
}

static bool bind_input(const ProgramEntry *entry, const ProgramTensor *input, const Tensor *given,
                       int64_t *lengths)
{
    if ((given->dtype != input->dtype && given->dtype != input->by.real) ||
        given->shape.rank != input->shape.rank)
        return false;
    for (int d = 0; d < input->shape.rank; d++) {
        int64_t size = given->shape.dims[d];
        int length = input->lengths[d] - 1;
        if (length >= 0 && lengths[length] == UNBOUND) {
            if (size < 0 || size > signature_max_length(entry, length))
                return false;
            lengths[length] = size;
        }
        if (size != (length >= 0 ? lengths[length] : input->shape.dims[d]))
            return false;
    }
    return true;
}

/* Prints as f32[2,"n" <= 64], or with "n" = 5 once the length has a value. */
static void print_expected(Text *text, const ProgramEntry *entry, const ProgramTensor *input,
                           const int64_t *lengths)
{
    if (input->by.real)
        text_format(text, "%s or ", dtype_name(input->by.real));
    text_format(text, "%s[", dtype_name(input->dtype));
    for (int d = 0; d < input->shape.rank; d++) {
        int length = input->lengths[d] - 1;
        int64_t size = input->shape.dims[d];
        text_add(text, d ? "," : "");
        if (length >= 0) {
            bool is_bound = lengths[length] != UNBOUND;
            text_quote(text, entry->lengths.items[length]);
            text_add(text, is_bound ? " = " : " <= ");
            size = is_bound ? lengths[length] : signature_max_length(entry, length);
        }
        text_format(text, "%" PRId64, size);
    }
    text_add(text, "]");
}

static bool refuse_input(const ProgramEntry *entry, const ProgramTensor *input, const Tensor *given,
                         const int64_t *lengths, Error *error)
{
    Text text = {0};
    text_quote(&text, input->name);
    text_format(&text, " is %s", dtype_name(given->dtype));
    if (given->shape.rank >= 0 && given->shape.rank <= MAX_RANK)
        shape_print(&text, &given->shape);
    else
        text_format(&text, " of rank %d", given->shape.rank);
    text_add(&text, ", expected ");
    print_expected(&text, entry, input, lengths);
    error_set(error, ERROR_INPUT, "input %s", text_string(&text));
    text_free(&text);
    return false;
}

bool signature_bind(const ProgramEntry *entry, const Tensor *inputs, int64_t *lengths, Error *error)
{
    for (int i = 0; i < entry->lengths.count; i++)
        lengths[i] = UNBOUND;
    for (int i = 0; i < entry->inputs.count; i++)
        if (!bind_input(entry, &entry->inputs.items[i], &inputs[i], lengths))
            return refuse_input(entry, &entry->inputs.items[i], &inputs[i], lengths, error);
    return true;
}
