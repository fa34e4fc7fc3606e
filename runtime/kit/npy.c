/* A file is a magic string, a version, the length of the header, the header, and the elements. The
 * header is a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), } */
#include "npy.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAGIC_BYTES = 6, HEADER_BYTES = 4096, ALIGNMENT = 64 };
#define MOST_ELEMENTS 0x1p40

static const char magic[] = "\x93NUMPY";

/* NumPy's own types are those whose names end in the bits of an element. */
static char letter_of(const ModelPort *port)
{
    char *end;
    if (strcmp(port->type, "bool") == 0)
        return 'b';
    return strtol(port->type + 1, &end, 10) == 8L * port->element_bytes && !*end ? port->type[0]
                                                                                 : 'V';
}

/* What follows a key of the header, past its colon and any spaces; or an empty string. */
static const char *value_of(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    at = at ? strchr(at, ':') : NULL;
    return at ? at + 1 + strspn(at + 1, " ") : "";
}

static bool read_header(FILE *file, char *header)
{
    unsigned char start[MAGIC_BYTES + 2];
    uint32_t length = 0;
    return fread(start, sizeof start, 1, file) == 1 && memcmp(start, magic, MAGIC_BYTES) == 0 &&
           fread(&length, start[MAGIC_BYTES] == 1 ? 2 : 4, 1, file) == 1 && length < HEADER_BYTES &&
           fread(header, 1, length, file) == length;
}

static bool parse_shape(const char *at, ModelTensor *tensor)
{
    double count = 1;
    if (*at++ != '(')
        return false;
    for (char *end; *(at += strspn(at, " ,L")) != ')'; at = end) {
        long long size = strtoll(at, &end, 10);
        count *= size > 0 ? (double)size : 1;
        if (end == at || size < 0 || count > MOST_ELEMENTS || tensor->rank == MODEL_MAX_RANK)
            return false;
        tensor->dims[tensor->rank++] = size;
    }
    return true;
}

/* Puts elements that are big-endian, or whose first index changes fastest, as they should be. */
static bool reorder(ModelTensor *tensor, int size, bool is_swapped, bool is_turned)
{
    int64_t count = model_element_count(tensor->rank, tensor->dims);
    char *from = tensor->data, *to = malloc((size_t)(count * size) + 1);
    if (!to)
        return false;
    for (int64_t i = 0; i < count; i++) {
        int64_t at = is_turned ? 0 : i, rest = i;
        for (int d = 0; d < tensor->rank && is_turned; rest /= tensor->dims[d++])
            at = at * tensor->dims[d] + rest % tensor->dims[d];
        for (int byte = 0; byte < size; byte++)
            to[at * size + byte] = from[i * size + (is_swapped ? size - 1 - byte : byte)];
    }
    free(from);
    tensor->data = to;
    return true;
}

static bool read_tensor(FILE *file, const char *path, const ModelPort *port, ModelTensor *tensor,
                        Message *error)
{
    char header[HEADER_BYTES] = {0}, type[8] = {0};
    if (!read_header(file, header) || !parse_shape(value_of(header, "shape"), tensor) ||
        sscanf(value_of(header, "descr"), "%*['\"]%7[<>|=a-zA-Z0-9]", type) != 1)
        return message_set(error, "%s is not a plain array in NumPy's .npy format", path);
    bool is_byte_float = strcmp(type + 1, "f1") == 0 && strcmp(port->type, "f8e5m2") == 0;
    if (!is_byte_float &&
        (type[1] != letter_of(port) || strtol(type + 2, NULL, 10) != port->element_bytes))
        return message_set(error, "%s has the type %s, but \"%s\" is %s", path, type, port->name,
                           port->type);
    size_t size = (size_t)(model_element_count(tensor->rank, tensor->dims) * port->element_bytes);
    if (!(tensor->data = malloc(size + 1)))
        return message_set(error, "%s is too large for the host's memory", path);
    if (fread(tensor->data, 1, size, file) != size)
        return message_set(error, "%s is cut short", path);
    bool is_swapped = type[0] == '>', is_turned = value_of(header, "fortran_order")[0] == 'T';
    return !(is_swapped || is_turned) ||
           reorder(tensor, port->element_bytes, is_swapped, is_turned) ||
           message_set(error, "out of memory");
}

bool npy_load(const char *path, const ModelPort *port, ModelTensor *tensor, Message *error)
{
    *tensor = (ModelTensor){0};
    FILE *file = fopen(path, "rb");
    if (!file)
        return message_set(error, "cannot read %s: %s", path, strerror(errno));
    bool ok = read_tensor(file, path, port, tensor, error);
    fclose(file);
    return ok;
}

bool npy_save(const char *path, const ModelPort *port, const ModelTensor *tensor, Message *error)
{
    char header[HEADER_BYTES];
    int length = sprintf(header, "{'descr': '<%c%d', 'fortran_order': False, 'shape': (",
                         letter_of(port), port->element_bytes);
    for (int d = 0; d < tensor->rank; d++)
        length += sprintf(header + length, "%" PRId64 ",", tensor->dims[d]);
    length += sprintf(header + length, ")}");
    length += sprintf(header + length, "%*s\n",
                      (ALIGNMENT - (MAGIC_BYTES + 5 + length) % ALIGNMENT) % ALIGNMENT, "");
    size_t size = (size_t)(model_element_count(tensor->rank, tensor->dims) * port->element_bytes);
    FILE *file = fopen(path, "wb");
    bool ok = file &&
              fprintf(file, "%s%c%c%c%c%s", magic, 1, 0, length % 256, length / 256, header) > 0 &&
              fwrite(tensor->data, 1, size, file) == size;
    if (file && fclose(file) != 0)
        ok = false;
    return ok || message_set(error, "cannot write %s: %s", path, strerror(errno));
}
