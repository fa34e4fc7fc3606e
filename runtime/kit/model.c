/* model.h, over any device.h.
 *
 * On the device a tensor has room for the most that each dimension can be. It goes there and back
 * through a buffer of the host, with zeros for padding. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "program.h"

enum { CHUNK_BYTES = 1 << 22 };

struct Model {
    Device *device;
    char *chunk;
    bool has_state;      /* the device's has been cleared since the last reset */
    ModelTensor *states; /* their shapes, or NULL while they are empty */
    char *outputs;
    double seconds;
};

const ModelEntry *model_entry(int index)
{
    return index >= 0 && index < program_entry_count ? &program_entries[index].signature : NULL;
}

static bool no_memory(Message *error)
{
    return message_set(error, "out of memory");
}

static bool load_weights(Model *model, FILE *file, const char *path, Message *error)
{
    i64 size = program_for_device.bytes[DEVICE_WEIGHTS], at = 0;
    for (size_t count; (count = fread(model->chunk, 1, (size_t)MIN(size - at, CHUNK_BYTES), file));
         at += (i64)count) {
        if (!device_write(model->device, DEVICE_WEIGHTS, at, model->chunk, (i64)count, error))
            return false;
    }
    u64 stamp;
    if (at == size && fread(&stamp, sizeof stamp, 1, file) == 1 && stamp == program_stamp)
        return true;
    return ferror(file)
               ? message_set(error, "cannot read %s: %s", path, strerror(errno))
               : message_set(error, "%s does not have the weights that this program was built for",
                             path);
}

Model *model_open(const char *weights_path, int device, Message *error)
{
    FILE *file = fopen(weights_path, "rb");
    if (!file) {
        message_set(error, "cannot read %s: %s", weights_path, strerror(errno));
        return NULL;
    }
    Model *model = calloc(1, sizeof *model);
    if (!model || !(model->chunk = malloc(CHUNK_BYTES)))
        no_memory(error);
    bool ok = model && model->chunk &&
              (model->device = device_open(&program_for_device, device, error)) &&
              load_weights(model, file, weights_path, error);
    fclose(file);
    if (!ok)
        model_close(model);
    return ok ? model : NULL;
}

void model_close(Model *model)
{
    if (!model)
        return;
    device_close(model->device);
    free(model->chunk);
    free(model->states);
    free(model->outputs);
    free(model);
}

void model_reset(Model *model)
{
    free(model->states);
    model->states = NULL;
    model->has_state = false;
}

const char *model_device_name(const Model *model)
{
    return device_name(model->device);
}

double model_device_seconds(const Model *model)
{
    return model->seconds;
}

static bool check_fault(Stream *stream)
{
    DeviceFault fault;
    if (!device_read(stream->device, DEVICE_FAULT, 0, &fault, sizeof fault, stream->error))
        return false;
    const char *name = "";
    for (int i = 0; i < program_for_device.kernel_count && fault.kind; i++) {
        if (program_for_device.kernels[i].instruction <= fault.instruction)
            name = program_for_device.kernels[i].name;
    }
    return !fault.kind ||
           message_set(stream->error,
                       "index %" PRId64 " is outside %" PRId64 "..%" PRId64 ", in \"%s\"",
                       fault.index, fault.low, fault.high - 1, name);
}

void stream_launch(Stream *stream, int kernel, const i64 *values)
{
    if (!stream->has_failed && values[0] > 0 && values[1] > 0 && values[2] > 0)
        stream->has_failed =
            !device_launch(stream->device, kernel, values, values + 3, stream->error);
}

bool stream_peek(Stream *stream, DeviceSpace space, i64 address)
{
    char flag = 0;
    stream->has_failed = stream->has_failed || !check_fault(stream) ||
                         !device_read(stream->device, space, address, &flag, 1, stream->error);
    return flag;
}

static bool clear(Model *model, DeviceSpace space, Message *error)
{
    i64 size = device_room(&program_for_device, space);
    memset(model->chunk, 0, (size_t)MIN(size, CHUNK_BYTES));
    for (i64 at = 0; at < size; at += CHUNK_BYTES) {
        if (!device_write(model->device, space, at, model->chunk, MIN(size - at, CHUNK_BYTES),
                          error))
            return false;
    }
    return true;
}

static i64 bytes_of(const ModelPort *port, const i64 *dims)
{
    return model_element_count(port->rank, dims) * port->element_bytes;
}

/* Moves the rows of a dense tensor to or from the corner of its room. The two may start at the same
 * place only when it comes from there. */
static void move_rows(const ModelPort *port, const ModelTensor *dense, char *room, bool is_input)
{
    int last = port->rank - 1;
    i64 row_bytes = dense->dims[last] * port->element_bytes;
    for (i64 row = 0, rows = model_element_count(last, dense->dims); row < rows; row++) {
        i64 at = 0, stride = port->dims[last] * port->element_bytes, rest = row;
        for (int d = last - 1; d >= 0; rest /= dense->dims[d], stride *= port->dims[d--])
            at += rest % dense->dims[d] * stride;
        char *own = (char *)dense->data + row * row_bytes;
        memmove(is_input ? room + at : own, is_input ? own : room + at, (size_t)row_bytes);
    }
}

static bool write_input(Model *model, const ModelPort *port, const ModelTensor *given,
                        Message *error)
{
    i64 size = bytes_of(port, port->dims);
    if (bytes_of(port, given->dims) == size)
        return device_write(model->device, DEVICE_DRAM, port->address, given->data, size, error);
    char *room = calloc((size_t)size, 1);
    if (!room)
        return no_memory(error);
    move_rows(port, given, room, true);
    bool ok = device_write(model->device, DEVICE_DRAM, port->address, room, size, error);
    free(room);
    return ok;
}

/* The bytes of its room, up to its last element. */
static i64 span_of(const ModelPort *port, const ModelTensor *shape)
{
    i64 last = 0;
    for (int d = 0; d < port->rank; d++)
        last = last * port->dims[d] + shape->dims[d] - 1;
    return bytes_of(port, shape->dims) ? (last + 1) * port->element_bytes : 0;
}

static bool read_outputs(Model *model, const ModelEntry *entry, const i64 *lengths,
                         ModelTensor *outputs, Message *error)
{
    size_t total = 1;
    for (int i = 0; i < entry->output_count; i++) {
        outputs[i] = lengths_shape(&entry->outputs[i], lengths);
        total += (size_t)(span_of(&entry->outputs[i], &outputs[i]) | 15) + 1;
    }
    char *next = realloc(model->outputs, total);
    if (!next)
        return no_memory(error);
    model->outputs = next;
    for (int i = 0; i < entry->output_count; i++) {
        const ModelPort *port = &entry->outputs[i];
        i64 span = span_of(port, &outputs[i]);
        outputs[i].data = next;
        if (!device_read(model->device, DEVICE_DRAM, port->address, next, span, error))
            return false;
        if (span > bytes_of(port, outputs[i].dims))
            move_rows(port, &outputs[i], next, false);
        next += (span | 15) + 1;
    }
    return true;
}

static bool read_found_lengths(Stream *stream, const ProgramEntry *entry)
{
    for (int i = 0; i < entry->length_count; i++) {
        const ProgramLength *length = &entry->lengths[i];
        i64 *value = &stream->lengths[i];
        if (length->kind == LENGTH_FOUND &&
            !(device_read(stream->device, DEVICE_DRAM, length->address, value, sizeof *value,
                          stream->error) &&
              lengths_check(length, *value, stream->error)))
            return false;
    }
    return true;
}

static bool start_run(Model *model, const ProgramEntry *entry, const ModelTensor *inputs,
                      Message *error)
{
    if (entry->state_count && !model->states &&
        !(model->states = calloc((size_t)entry->state_count, sizeof *model->states)))
        return no_memory(error);
    bool ok = clear(model, DEVICE_FAULT, error) &&
              (model->has_state || clear(model, DEVICE_STATE, error));
    model->has_state = true;
    for (int i = 0; i < entry->signature.input_count && ok; i++)
        ok = write_input(model, &entry->signature.inputs[i], &inputs[i], error);
    return ok;
}

bool model_run(Model *model, const ModelEntry *signature, const ModelTensor *inputs,
               ModelTensor *outputs, Message *error)
{
    const ProgramEntry *entry = (const ProgramEntry *)signature;
    Stream stream = {.device = model->device, .error = error};
    if (!lengths_bind(entry, inputs, model->states, stream.lengths, error))
        return false;
    double before = device_seconds(model->device);
    stream.has_failed = !start_run(model, entry, inputs, error);
    entry->run(&stream);
    if (stream.has_failed || !check_fault(&stream) || !read_found_lengths(&stream, entry) ||
        !read_outputs(model, signature, stream.lengths, outputs, error)) {
        model_reset(model);
        return false;
    }
    for (int i = 0; i < entry->state_count && model->states; i++)
        model->states[i] = lengths_shape(&entry->states[i].after, stream.lengths);
    model->seconds = device_seconds(model->device) - before;
    return true;
}
