#include "compiler/sample_lengths.h"

#include <inttypes.h>

/* The first tensor that has a length gives it. */
static void bind(const Lengths *lengths, const IrPort *port, const Tensor *tensor, int64_t *values)
{
    for (int d = 0; d < tensor->shape.rank; d++) {
        int index = port->lengths[d] - 1;
        if (index >= 0 && values[index] == LENGTH_UNBOUND)
            values[index] = tensor->data ? tensor->shape.dims[d] : lengths->items[index].least;
    }
}

static bool check(const Lengths *lengths, const IrPort *port, const Tensor *tensor,
                  const int64_t *values, Error *error)
{
    for (int d = 0; d < tensor->shape.rank; d++) {
        int index = port->lengths[d] - 1;
        if (index < 0 || tensor->shape.dims[d] == values[index])
            continue;
        Text text = {0};
        text_quote(&text, port->name);
        text_format(&text, " has %" PRId64 " along axis %d, but the others make ",
                    tensor->shape.dims[d], d);
        text_quote(&text, lengths->items[index].name);
        error_set(error, ERROR_INPUT, "the sample of input %s %" PRId64, text_string(&text),
                  values[index]);
        text_free(&text);
        return false;
    }
    return true;
}

bool sample_lengths_find(const Lengths *lengths, const IrPort *const *ports, const Tensor *tensors,
                         int count, int64_t *values, Error *error)
{
    for (int i = 0; i < lengths->count; i++)
        values[i] = LENGTH_UNBOUND;
    for (int i = 0; i < 2 * count; i++) {
        bool is_omitted = !tensors[i % count].data;
        if (is_omitted == (i >= count))
            bind(lengths, ports[i % count], &tensors[i % count], values);
    }
    bool ok = lengths_complete(lengths, values, error);
    for (int i = 0; i < count && ok; i++)
        ok = !tensors[i].data || check(lengths, ports[i], &tensors[i], values, error);
    return ok;
}

static void repeat(char *to, const Shape *room, const char *from, const Shape *shape, int axis,
                   int64_t to_bytes, int64_t from_bytes)
{
    if (to_bytes == from_bytes) {
        memcpy(to, from, (size_t)to_bytes);
        return;
    }
    to_bytes /= room->dims[axis], from_bytes /= shape->dims[axis];
    for (int64_t i = 0; i < room->dims[axis]; i++)
        repeat(to + i * to_bytes, room, from + i % shape->dims[axis] * from_bytes, shape, axis + 1,
               to_bytes, from_bytes);
}

void sample_lengths_fill(const Tensor *padded, const Tensor *sample)
{
    if (sample->data && tensor_bytes(sample))
        repeat(padded->data, &padded->shape, sample->data, &sample->shape, 0, tensor_bytes(padded),
               tensor_bytes(sample));
    else
        memset(padded->data, 0, (size_t)tensor_bytes(padded));
}
