/* A TensorProto keeps its elements in `raw_data`, in a list whose field depends on the element
 * type, or in another file. Elements of 4 or 2 bits are packed into bytes there, lowest first. */
#include "support/wire_tensor.h"

#include <inttypes.h>

enum {
    FIELD_DIMS = 1,
    FIELD_DATA_TYPE = 2,
    FIELD_SEGMENT = 3,
    FIELD_FLOAT_DATA = 4,
    FIELD_INT32_DATA = 5,
    FIELD_INT64_DATA = 7,
    FIELD_NAME = 8,
    FIELD_RAW_DATA = 9,
    FIELD_DOUBLE_DATA = 10,
    FIELD_UINT64_DATA = 11,
    FIELD_EXTERNAL_DATA = 13,
    FIELD_DATA_LOCATION = 14,
};
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 };

typedef struct {
    int number;
    const char *name;
    int bits;
} ForeignType;

/* ONNX's types that are not DTypes. */
static const ForeignType foreign_types[] = {
    {8, "string", 0},
    {14, "complex64", 64},
    {15, "complex128", 128},
};

static ForeignType foreign_type(int64_t type)
{
    for (int i = 0; i < COUNT_OF(foreign_types); i++)
        if (foreign_types[i].number == type)
            return foreign_types[i];
    return (ForeignType){.name = "undefined"};
}

const char *wire_tensor_type_name(int64_t type)
{
    return dtype_is_onnx(type) ? dtype_name((DType)type) : foreign_type(type).name;
}

int64_t wire_tensor_bytes(int64_t type, int64_t count)
{
    int bits = dtype_is_onnx(type) ? dtype_bits((DType)type) : foreign_type(type).bits;
    return ceil_div(count * bits, 8);
}

bool wire_tensor_check_type(int64_t type, Error *error)
{
    if (dtype_is_onnx(type))
        return true;
    if (!foreign_type(type).number)
        return error_set(error, ERROR_INPUT, "%" PRId64 " is not an element type", type);
    return error_set(error, ERROR_UNSUPPORTED, "the element type %s is not supported",
                     wire_tensor_type_name(type));
}

static bool check_intact(const WireReader *reader, Error *error)
{
    return !reader->damage || error_set(error, ERROR_INPUT, "%s", reader->damage);
}

static bool parse_dims(const WireField *field, Shape *shape, Error *error)
{
    WireReader list = wire_list_reader(field, WIRE_VARINT);
    for (uint64_t size; wire_next_number(&list, WIRE_VARINT, &size);) {
        if (shape->rank == MAX_RANK)
            return error_set(error, ERROR_UNSUPPORTED, "it has more than %d dimensions", MAX_RANK);
        shape->dims[shape->rank++] = (int64_t)size;
    }
    return check_intact(&list, error);
}

static bool bytes_are(WireBytes bytes, const char *text)
{
    return bytes.size == strlen(text) && memcmp(bytes.data, text, bytes.size) == 0;
}

static bool parse_external_entry(WireBytes entry, WireTensor *proto, Error *error)
{
    WireBytes key = {0}, value = {0};
    WireReader reader = wire_reader(entry);
    for (WireField field; wire_next(&reader, &field);) {
        if (field.number == ENTRY_KEY)
            key = field.bytes;
        else if (field.number == ENTRY_VALUE)
            value = field.bytes;
    }
    if (bytes_are(key, "location"))
        proto->location = value;
    else if (bytes_are(key, "offset"))
        proto->offset = value;
    else if (bytes_are(key, "length"))
        proto->length = value;
    return check_intact(&reader, error);
}

static bool parse_field(const WireField *field, WireTensor *proto, Error *error)
{
    WireType expected = WIRE_BYTES;
    switch (field->number) {
    case FIELD_DIMS: return parse_dims(field, &proto->shape, error);
    case FIELD_EXTERNAL_DATA: return parse_external_entry(field->bytes, proto, error);
    case FIELD_SEGMENT:
        return error_set(error, ERROR_UNSUPPORTED, "tensors in segments are not supported");
    case FIELD_NAME: proto->name = field->bytes; break;
    case FIELD_RAW_DATA: proto->raw_data = field->bytes; break;
    case FIELD_DATA_TYPE:
        proto->type = (int64_t)field->value;
        expected = WIRE_VARINT;
        break;
    case FIELD_DATA_LOCATION:
        proto->is_external = field->value != 0;
        expected = WIRE_VARINT;
        break;
    default: return true;
    }
    return field->type == expected || error_set(error, ERROR_INPUT, "a field has the wrong type");
}

bool wire_tensor_parse(WireBytes message, WireTensor *proto, Error *error)
{
    *proto = (WireTensor){.message = message};
    WireReader reader = wire_reader(message);
    for (WireField field; wire_next(&reader, &field);)
        if (!parse_field(&field, proto, error))
            return false;
    if (!check_intact(&reader, error))
        return false;
    if (!proto->type)
        return error_set(error, ERROR_INPUT, "it has no element type");
    return shape_is_valid(&proto->shape) ||
           error_set(error, ERROR_INPUT, "its shape is negative or too large");
}

typedef struct {
    uint32_t number;
    WireType type;
} ListField;

/* Whatever the list, an element is the low bytes of its item. */
static ListField list_field(DType dtype)
{
    switch (dtype) {
    case DTYPE_F32: return (ListField){FIELD_FLOAT_DATA, WIRE_FIXED32};
    case DTYPE_F64: return (ListField){FIELD_DOUBLE_DATA, WIRE_FIXED64};
    case DTYPE_I64: return (ListField){FIELD_INT64_DATA, WIRE_VARINT};
    case DTYPE_U32:
    case DTYPE_U64: return (ListField){FIELD_UINT64_DATA, WIRE_VARINT};
    default: return (ListField){FIELD_INT32_DATA, WIRE_VARINT};
    }
}

/* A list of floats that is packed in one piece is as good as raw data. Empty if there is none. */
static WireBytes dense_elements(const WireTensor *proto)
{
    ListField list = list_field((DType)proto->type);
    if (proto->raw_data.size || list.type == WIRE_VARINT)
        return proto->raw_data;
    WireBytes found = {0};
    WireReader reader = wire_reader(proto->message);
    for (WireField field; wire_next(&reader, &field);) {
        if (field.number != list.number)
            continue;
        if (found.size || field.type != WIRE_BYTES)
            return (WireBytes){0};
        found = field.bytes;
    }
    return found;
}

/* Counts the items of the list, and stores them unless `tensor` has no data. */
static bool read_list(WireBytes message, const Tensor *tensor, int64_t *count, Error *error)
{
    ListField list = list_field(tensor->dtype);
    WireReader reader = wire_reader(message);
    *count = 0;
    for (WireField field; wire_next(&reader, &field);) {
        if (field.number != list.number)
            continue;
        WireReader items = wire_list_reader(&field, list.type);
        for (uint64_t bits; wire_next_number(&items, list.type, &bits); ++*count) {
            Scalar item = {tensor->dtype, tensor->dtype == DTYPE_BOOL ? bits != 0 : bits};
            if (tensor->data)
                scalar_store(item, tensor->data, *count);
        }
        if (!check_intact(&items, error))
            return false;
    }
    return true;
}

static bool decode_list(WireBytes message, Arena *arena, Tensor *tensor, Error *error)
{
    int64_t count, expected = shape_elements(&tensor->shape);
    if (!read_list(message, tensor, &count, error))
        return false;
    if (count != expected)
        return error_set(error, ERROR_INPUT,
                         "it holds %" PRId64 " elements, but its shape needs %" PRId64, count,
                         expected);
    tensor->data = arena_alloc(arena, (size_t)tensor_bytes(tensor), 1);
    return tensor->data ? read_list(message, tensor, &count, error) : error_no_memory(error);
}

static bool decode_bools(WireBytes bytes, Arena *arena, Tensor *tensor, Error *error)
{
    uint8_t *bools = arena_alloc(arena, bytes.size, 1);
    if (!bools)
        return error_no_memory(error);
    for (size_t i = 0; i < bytes.size; i++)
        bools[i] = bytes.data[i] != 0;
    tensor->data = bools;
    return true;
}

static bool decode_elements(const WireTensor *proto, Arena *arena, Tensor *tensor, Error *error)
{
    WireBytes dense = dense_elements(proto);
    if (!dense.size)
        return decode_list(proto->message, arena, tensor, error);
    if (dense.size != (size_t)tensor_bytes(tensor))
        return error_set(error, ERROR_INPUT, "it holds %zu bytes, but its shape needs %" PRId64,
                         dense.size, tensor_bytes(tensor));
    if (tensor->dtype == DTYPE_BOOL)
        return decode_bools(dense, arena, tensor, error);
    tensor->data = (void *)dense.data;
    return true;
}

static bool decode_packed(const WireTensor *proto, Arena *arena, Tensor *tensor, Error *error)
{
    int64_t count = shape_elements(&tensor->shape), bits = dtype_bits(tensor->dtype);
    Tensor packed = {DTYPE_U8, SHAPE(wire_tensor_bytes(tensor->dtype, count))};
    if (!decode_elements(proto, arena, &packed, error))
        return false;
    const uint8_t *bytes = packed.data;
    uint8_t *elements = tensor->data = arena_alloc(arena, (size_t)count, 1);
    for (int64_t i = 0; elements && i < count; i++)
        elements[i] = (uint8_t)(bytes[i * bits / 8] >> (i * bits % 8) & low_bits(bits));
    return elements || error_no_memory(error);
}

bool wire_tensor_decode(const WireTensor *proto, Arena *arena, Tensor *tensor, Error *error)
{
    if (!wire_tensor_check_type(proto->type, error))
        return false;
    *tensor = (Tensor){(DType)proto->type, proto->shape};
    return dtype_bits(tensor->dtype) < 8 ? decode_packed(proto, arena, tensor, error)
                                         : decode_elements(proto, arena, tensor, error);
}

static void put_packed(Text *out, const Tensor *tensor)
{
    int64_t count = shape_elements(&tensor->shape), bits = dtype_bits(tensor->dtype);
    const uint8_t *elements = tensor->data;
    for (int64_t i = 0; i < count;) {
        uint8_t byte = 0;
        for (int64_t shift = 0; shift < 8 && i < count; shift += bits)
            byte |= (uint8_t)((elements[i++] & low_bits(bits)) << shift);
        text_append(out, &byte, 1);
    }
}

int64_t wire_tensor_put_header(Text *out, const char *name, const Tensor *tensor)
{
    for (int d = 0; d < tensor->shape.rank; d++)
        wire_put_number(out, FIELD_DIMS, (uint64_t)tensor->shape.dims[d]);
    wire_put_number(out, FIELD_DATA_TYPE, tensor->dtype);
    if (name)
        wire_put_bytes(out, FIELD_NAME, name, strlen(name));
    wire_put_tag(out, FIELD_RAW_DATA, WIRE_BYTES);
    wire_put_varint(out,
                    (uint64_t)wire_tensor_bytes(tensor->dtype, shape_elements(&tensor->shape)));
    if (dtype_bits(tensor->dtype) >= 8)
        return tensor_bytes(tensor);
    put_packed(out, tensor);
    return 0;
}
