/* A file is a magic string, a version, the length of the header, the header, and the elements. The
 * header is a Python dictionary:
 *
 *     {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
 */
#include "support/npy.h"

#include <ctype.h>
#include <inttypes.h>

static const char magic[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof magic - 1, VERSION_BYTES = 2, HEADER_ALIGNMENT = 64 };

typedef struct {
    char descr[32];
    bool is_fortran;
    Shape shape;
} Header;

typedef struct {
    const char *next, *end;
} Cursor;

static bool accept(Cursor *cursor, const char *text)
{
    while (cursor->next < cursor->end && *cursor->next && strchr(" \t\r\n", *cursor->next))
        cursor->next++;
    size_t length = strlen(text);
    if (length > (size_t)(cursor->end - cursor->next) || memcmp(cursor->next, text, length) != 0)
        return false;
    cursor->next += length;
    return true;
}

/* Takes printable ASCII only, so that the string is safe to show. */
static bool parse_string(Cursor *cursor, char *string, size_t capacity)
{
    if (!accept(cursor, "'") && !accept(cursor, "\""))
        return false;
    char quote = cursor->next[-1];
    for (size_t length = 0; cursor->next < cursor->end && length < capacity; length++) {
        char c = *cursor->next++;
        string[length] = c == quote ? '\0' : c;
        if (c == quote || c < ' ' || c > '~')
            return c == quote;
    }
    return false;
}

static bool parse_shape(Cursor *cursor, Shape *shape)
{
    *shape = (Shape){0};
    if (!accept(cursor, "("))
        return false;
    while (!accept(cursor, ")")) {
        const char *start = cursor->next;
        int64_t size = 0;
        while (cursor->next < cursor->end && isdigit((unsigned char)*cursor->next))
            size = min_i64(10 * size + (*cursor->next++ - '0'), MAX_ELEMENTS + 1);
        if (cursor->next == start || shape->rank == MAX_RANK)
            return false;
        shape->dims[shape->rank++] = size;
        accept(cursor, "L"); /* Python 2 */
        accept(cursor, ",");
    }
    return true;
}

static bool parse_entry(Cursor *cursor, Header *header)
{
    char key[16];
    if (!parse_string(cursor, key, sizeof key) || !accept(cursor, ":"))
        return false;
    if (strcmp(key, "descr") == 0)
        return parse_string(cursor, header->descr, sizeof header->descr);
    if (strcmp(key, "shape") == 0)
        return parse_shape(cursor, &header->shape);
    header->is_fortran = accept(cursor, "True");
    return strcmp(key, "fortran_order") == 0 && (header->is_fortran || accept(cursor, "False"));
}

static bool parse_header(Cursor cursor, Header *header, Error *error)
{
    *header = (Header){.shape.rank = -1};
    bool ok = accept(&cursor, "{");
    while (ok && !accept(&cursor, "}")) {
        ok = parse_entry(&cursor, header);
        accept(&cursor, ",");
    }
    if (!ok || !header->descr[0] || header->shape.rank < 0)
        return error_set(error, ERROR_INPUT,
                         "the .npy header does not describe a plain array of at most %d dimensions",
                         MAX_RANK);
    return shape_is_valid(&header->shape) ||
           error_set(error, ERROR_INPUT, "the shape in the .npy header is too large");
}

/* Leaves `file` at the first element. */
static bool read_header(Cursor *file, Header *header, Error *error)
{
    size_t size = (size_t)(file->end - file->next), start = MAGIC_BYTES + VERSION_BYTES;
    if (!npy_has_magic(file->next, size))
        return error_set(error, ERROR_INPUT, "it is not in NumPy's .npy format");
    int version = size > MAGIC_BYTES ? (uint8_t)file->next[MAGIC_BYTES] : 1;
    if (version < 1 || version > 3)
        return error_set(error, ERROR_UNSUPPORTED, ".npy version %d is not supported", version);
    size_t length = 0, length_bytes = version == 1 ? 2 : 4;
    if (size >= start + length_bytes)
        memcpy(&length, file->next + start, length_bytes);
    start += length_bytes;
    if (size < start + length)
        return error_set(error, ERROR_INPUT, "the .npy header is cut short");
    file->next += start + length;
    return parse_header((Cursor){file->next - length, file->next}, header, error);
}

/* The types that NumPy lacks are raw bytes to it, as ml_dtypes saves them. */
static char type_letter(DType dtype)
{
    static const char letters[] = {[DTYPE_KIND_FLOAT] = 'f',
                                   [DTYPE_KIND_SIGNED] = 'i',
                                   [DTYPE_KIND_UNSIGNED] = 'u',
                                   [DTYPE_KIND_BOOL] = 'b'};
    return dtype == DTYPE_BF16 || dtype_is_storage(dtype) ? 'V' : letters[dtype_info[dtype].kind];
}

static DType find_dtype(const char *descr)
{
    if (!strchr("<>|=", descr[0]))
        return DTYPE_NONE;
    if (strcmp(descr + 1, "f1") == 0) /* the one type that ml_dtypes does not save as void */
        return DTYPE_F8E5M2;
    for (DType dtype = 0; dtype < DTYPE_LIMIT; dtype++)
        if (dtype_is_onnx(dtype) && descr[1] == type_letter(dtype) &&
            descr[2] == '0' + dtype_size(dtype) && !descr[3])
            return dtype;
    return DTYPE_NONE;
}

static void copy_from_fortran(const Tensor *tensor, const char *source)
{
    const Shape *shape = &tensor->shape;
    int64_t strides[MAX_RANK], index[MAX_RANK] = {0}, count = shape_elements(shape);
    for (int d = 0; d < shape->rank; d++)
        strides[d] = d ? strides[d - 1] * shape->dims[d - 1] : 1;
    for (int64_t i = 0; i < count; i++, shape_next(shape, shape->rank, index)) {
        int64_t offset = strided_offset(strides, shape->rank, index);
        scalar_store(scalar_load(tensor->dtype, source, offset), tensor->data, i);
    }
}

static void normalise_elements(const Tensor *tensor, bool is_big_endian)
{
    if (tensor->dtype != DTYPE_BOOL && !is_big_endian)
        return;
    for (int64_t i = 0, count = shape_elements(&tensor->shape); i < count; i++) {
        Scalar value = scalar_load(tensor->dtype, tensor->data, i);
        if (tensor->dtype == DTYPE_BOOL)
            value.bits = value.bits != 0;
        else
            value.bits = __builtin_bswap64(value.bits) >> (64 - 8 * dtype_size(tensor->dtype));
        scalar_store(value, tensor->data, i);
    }
}

bool npy_has_magic(const void *bytes, size_t size)
{
    return size >= MAGIC_BYTES && memcmp(bytes, magic, MAGIC_BYTES) == 0;
}

bool npy_decode(const void *bytes, size_t size, Arena *arena, Tensor *tensor, bool *is_untyped,
                Error *error)
{
    Cursor file = {bytes, (const char *)bytes + size};
    Header header = {0};
    if (!read_header(&file, &header, error))
        return false;
    *is_untyped = strcmp(header.descr + 1, "V1") == 0;
    *tensor = (Tensor){*is_untyped ? DTYPE_U8 : find_dtype(header.descr), header.shape};
    if (!tensor->dtype)
        return error_set(error, ERROR_UNSUPPORTED, "NumPy's type '%s' is not supported",
                         header.descr);
    int64_t present = file.end - file.next, needed = tensor_bytes(tensor);
    if (present != needed)
        return error_set(error, ERROR_INPUT,
                         "it holds %" PRId64 " bytes of elements, but its shape needs %" PRId64,
                         present, needed);
    tensor->data = arena_copy(arena, file.next, (size_t)needed, 1);
    if (!tensor->data)
        return error_no_memory(error);
    if (header.is_fortran)
        copy_from_fortran(tensor, file.next);
    normalise_elements(tensor, header.descr[0] == '>');
    return true;
}

void npy_put_header(Text *out, const Tensor *tensor)
{
    Text header = {0};
    int64_t size = dtype_size(tensor->dtype);
    text_format(&header, "{'descr': '%c%c%" PRId64 "', 'fortran_order': False, 'shape': (",
                size == 1 ? '|' : '<', type_letter(tensor->dtype), size);
    for (int d = 0; d < tensor->shape.rank; d++)
        text_format(&header, "%s%" PRId64, d ? ", " : "", tensor->shape.dims[d]);
    text_add(&header, tensor->shape.rank == 1 ? ",), }" : "), }");

    uint16_t length;
    int64_t start = MAGIC_BYTES + VERSION_BYTES + sizeof length;
    length = (uint16_t)(round_up(start + (int64_t)header.length + 1, HEADER_ALIGNMENT) - start);
    text_add(out, magic);
    text_append(out, "\1\0", VERSION_BYTES);
    text_append(out, &length, sizeof length);
    text_format(out, "%-*s\n", length - 1, text_string(&header));
    out->failed |= header.failed;
    text_free(&header);
}
