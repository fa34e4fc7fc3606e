/* protobuf-c recurses without limit, copies every `bytes` field, and does not say why it failed.
 * This walk follows the same descriptors, so it knows the name of whatever is damaged. It never
 * looks inside a tensor. */
#include "compiler/onnx/scan.h"

#include <limits.h>
#include <string.h>

#include "compiler/onnx/import.h"

/* A subgraph takes three levels. protobuf-c reads lengths of at most five bytes. */
enum { MAX_DEPTH = 3 * ONNX_MAX_NESTING + 16, LENGTH_BYTES = 5 };
enum { SPAN_OFFSET = 1, SPAN_SIZE = 2, SPAN_SOURCE = 3 };

typedef struct {
    const uint8_t *file;
    int source;
    Text *lean;
    int depth;
    const char *path[MAX_DEPTH]; /* the fields that lead to the message being read */
    Error *error;
} Scan;

static bool fail_at(const Scan *scan, const uint8_t *at, const char *problem)
{
    enum { MOST_SHOWN = 6 };
    Text path = {0};
    for (int i = 0; i < scan->depth && i < MOST_SHOWN; i++)
        text_format(&path, "%s%s", i ? "." : ", in ", scan->path[i]);
    error_set(scan->error, ERROR_INPUT, "%s at byte %td%s%s", problem, at - scan->file,
              text_string(&path), scan->depth > MOST_SHOWN ? "..." : "");
    text_free(&path);
    return false;
}

static WireType wire_type_of(const ProtobufCFieldDescriptor *field)
{
    if (field->type == PROTOBUF_C_TYPE_STRING || field->type == PROTOBUF_C_TYPE_MESSAGE)
        return WIRE_BYTES;
    return field->type == PROTOBUF_C_TYPE_FLOAT ? WIRE_FIXED32 : WIRE_VARINT;
}

/* Leaves room for a length that is not known yet, and returns where the contents start. */
static size_t open_field(Text *lean, uint32_t number)
{
    wire_put_tag(lean, number, WIRE_BYTES);
    text_append(lean, (char[LENGTH_BYTES]){0}, LENGTH_BYTES);
    return lean->length;
}

static void close_field(Text *lean, size_t start)
{
    size_t length = lean->length - start;
    for (int i = 0; i < LENGTH_BYTES && !lean->failed; i++, length >>= 7)
        lean->data[start - LENGTH_BYTES + i] =
            (char)((length & 0x7f) | (i + 1 < LENGTH_BYTES ? 0x80 : 0));
}

void onnx_put_string(Text *lean, WireBytes string)
{
    for (const uint8_t *nul; string.size && (nul = memchr(string.data, 0, string.size));) {
        size_t length = (size_t)(nul - string.data);
        text_append(lean, string.data, length);
        text_add(lean, "\xc0\x80");
        string = (WireBytes){nul + 1, string.size - length - 1};
    }
    text_append(lean, string.data, string.size);
}

static bool copy_numbers(Scan *scan, const WireField *field, WireType type)
{
    WireReader list = wire_list_reader(field, type);
    for (uint64_t value; wire_next_number(&list, type, &value);) {
        wire_put_tag(scan->lean, field->number, type);
        if (type == WIRE_VARINT)
            wire_put_varint(scan->lean, value);
        else
            text_append(scan->lean, &value, sizeof(float));
    }
    return !list.damage || fail_at(scan, list.next, list.damage);
}

static bool copy_message(Scan *scan, WireBytes bytes, const ProtobufCMessageDescriptor *message);

static bool copy_field(Scan *scan, const WireField *field, const ProtobufCFieldDescriptor *known)
{
    WireType type = wire_type_of(known);
    bool is_packed = field->type == WIRE_BYTES && known->label == PROTOBUF_C_LABEL_REPEATED;
    if (field->type != type && !is_packed)
        return fail_at(scan, field->bytes.data, "a field has the wrong type");
    if (type != WIRE_BYTES)
        return copy_numbers(scan, field, type);
    size_t start = open_field(scan->lean, field->number);
    if (known->type == PROTOBUF_C_TYPE_STRING) {
        onnx_put_string(scan->lean, field->bytes);
    } else if (known->descriptor == &onnx__tensor_span__descriptor) {
        wire_put_number(scan->lean, SPAN_OFFSET, (uint64_t)(field->bytes.data - scan->file));
        wire_put_number(scan->lean, SPAN_SIZE, field->bytes.size);
        wire_put_number(scan->lean, SPAN_SOURCE, (uint64_t)scan->source);
    } else if (!copy_message(scan, field->bytes, known->descriptor)) {
        return false;
    }
    close_field(scan->lean, start);
    return true;
}

/* A second copy of a single message is refused, because merging many takes quadratic time. */
static bool copy_message(Scan *scan, WireBytes bytes, const ProtobufCMessageDescriptor *message)
{
    if (scan->depth == MAX_DEPTH)
        return fail_at(scan, bytes.data, "messages are nested too deeply");
    uint64_t seen = 0;
    WireReader reader = wire_reader(bytes);
    WireField field;
    while (wire_next(&reader, &field)) {
        const ProtobufCFieldDescriptor *known =
            protobuf_c_message_descriptor_get_field(message, field.number);
        if (!known)
            continue;
        uint64_t bit = (uint64_t)1 << (known - message->fields);
        scan->path[scan->depth++] = known->name;
        if (seen & bit)
            return fail_at(scan, field.bytes.data, "a field appears twice");
        if (known->type == PROTOBUF_C_TYPE_MESSAGE && known->label != PROTOBUF_C_LABEL_REPEATED)
            seen |= bit;
        if (!copy_field(scan, &field, known))
            return false;
        scan->depth--;
    }
    if (!reader.damage)
        return true;
    const ProtobufCFieldDescriptor *damaged =
        protobuf_c_message_descriptor_get_field(message, field.number);
    if (damaged)
        scan->path[scan->depth++] = damaged->name;
    return fail_at(scan, reader.next, reader.damage);
}

bool onnx_scan(WireBytes file, const ProtobufCMessageDescriptor *message, int source, Text *lean,
               Error *error)
{
    Scan scan = {.file = file.data, .source = source, .lean = lean, .error = error};
    if (!copy_message(&scan, file, message))
        return false;
    if (lean->length > INT_MAX)
        return error_set(error, ERROR_UNSUPPORTED, "it exceeds 2 GiB even without its tensors");
    return !lean->failed || error_no_memory(error);
}
