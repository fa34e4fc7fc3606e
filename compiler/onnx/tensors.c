/* Elements are borrowed from the model's file, or from an external file in its folder. A model is
 * untrusted, so it may not name any other file: the bytes would end up in the program. */
#include "compiler/onnx/tensors.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "support/lookalike.h"

/* Whether `path`, which has no links, lies under the folder that holds `neighbour`. */
static bool is_under_folder_of(const char *path, const char *neighbour)
{
    char *unresolved = neighbour ? file_beside(neighbour, ".") : NULL;
    char *folder = unresolved ? realpath(unresolved, NULL) : NULL;
    size_t length = folder ? strlen(folder) : 0;
    bool is_under =
        folder && strncmp(path, folder, length) == 0 && (length == 1 || path[length] == '/');
    free(folder);
    free(unresolved);
    return is_under;
}

/* Download caches link both files into one store, so the folder that a linked model really lies in
 * counts too. */
static bool is_beside_model(const char *path, const OnnxSource *source)
{
    char *real_model = realpath(source->path, NULL);
    bool is_beside = is_under_folder_of(path, source->path) || is_under_folder_of(path, real_model);
    free(real_model);
    return is_beside;
}

static bool map_data_file(IrBuilder *b, OnnxModel *model, OnnxSource *source, const char *location)
{
    char *path = file_beside(source->path, location);
    if (!path)
        return error_no_memory(b->error);
    struct stat status;
    MappedFile file;
    char *real = realpath(path, NULL);
    if (!real)
        error_set(b->error, ERROR_FILE,
                  "cannot find it beside the model: %s; to profile without it, add --no-weights",
                  strerror(errno));
    else if (location[0] == '/' || !is_beside_model(real, source))
        ir_fail(b, "it must be a relative path that stays within the model's folder");
    else if (stat(real, &status) != 0 || !S_ISREG(status.st_mode))
        ir_fail(b, "it is not a regular file");
    else if (ir_graph_map_file(b->graph, real, &file, b->error) &&
             !table_put_name(&source->data_files, &model->arena, location,
                             b->graph->files.count - 1))
        error_no_memory(b->error);
    free(real);
    free(path);
    return !error_failed(b->error);
}

/* Leaves `count` alone if there are no digits. */
static bool parse_count(WireBytes digits, size_t *count)
{
    for (size_t i = 0; i < digits.size; i++) {
        unsigned digit = digits.data[i] - (unsigned)'0';
        if (digit > 9 || __builtin_mul_overflow(i ? *count : 0, (size_t)10, count) ||
            __builtin_add_overflow(*count, digit, count))
            return false;
    }
    return true;
}

static bool locate_elements(const MappedFile *file, WireTensor *proto, Error *error)
{
    const Lookalike *other = lookalike_of(file);
    if (other && other->is_stand_in)
        return error_set(error, ERROR_INPUT, "the file is %s; %s", other->kind, other->fix);
    size_t offset = 0;
    size_t length = (size_t)wire_tensor_bytes(proto->type, shape_elements(&proto->shape));
    if (!parse_count(proto->offset, &offset) || !parse_count(proto->length, &length))
        return error_set(error, ERROR_INPUT, "the offset or length is not a number of bytes");
    if (offset > file->size || length > file->size - offset)
        return error_set(error, ERROR_INPUT,
                         "it has %zu bytes, too few for a tensor of %zu bytes at offset %zu",
                         file->size, length, offset);
    proto->raw_data = (WireBytes){file->data + offset, length};
    return true;
}

static bool attach_external_data(IrBuilder *b, OnnxModel *model, OnnxSource *source,
                                 WireTensor *proto)
{
    const char *location =
        arena_substring(&model->arena, (const char *)proto->location.data, proto->location.size);
    if (!location)
        return error_no_memory(b->error);
    if (table_get_name(&source->data_files, location) != TABLE_MISSING ||
        map_data_file(b, model, source, location)) {
        int64_t index = table_get_name(&source->data_files, location);
        if (locate_elements(&b->graph->files.items[index], proto, b->error))
            return true;
    }
    return error_prefix(b->error, "external data %s", onnx_quote(model, location));
}

static bool read_tensor(IrBuilder *b, OnnxModel *model, const Onnx__TensorSpan *span,
                        Tensor *tensor)
{
    WireTensor proto;
    OnnxSource *source = &model->sources.items[span->source];
    return onnx_parse_tensor(model, span, &proto, b->error) &&
           (!proto.is_external || attach_external_data(b, model, source, &proto)) &&
           wire_tensor_decode(&proto, &b->graph->arena, tensor, b->error);
}

/* Without weights, a small tensor is still read if it can be, since it may give a shape. */
static bool is_absent(IrBuilder *b, OnnxModel *model, const Onnx__TensorSpan *span,
                      WireTensor *proto)
{
    enum { MOST_READ_ELEMENTS = 64 };
    Error ignored = {0};
    IrBuilder quiet = {b->graph, &ignored};
    bool is = model->lacks_weights && onnx_parse_tensor(model, span, proto, &ignored) &&
              proto->is_external && dtype_is_onnx(proto->type) &&
              (shape_elements(&proto->shape) > MOST_READ_ELEMENTS ||
               !attach_external_data(&quiet, model, &model->sources.items[span->source], proto));
    error_clear(&ignored);
    return is;
}

IrValue onnx_import_tensor(IrBuilder *b, OnnxModel *model, const Onnx__TensorSpan *span,
                           const char *name)
{
    WireTensor proto;
    Tensor tensor;
    if (is_absent(b, model, span, &proto))
        return ir_absent_constant(b, name, (DType)proto.type, proto.shape);
    if (!read_tensor(b, model, span, &tensor))
        return IR_NONE;
    return ir_borrowed_constant(b, tensor.dtype, tensor.shape, tensor.data);
}

/* `indices` has a row-major position for each value, or a row of coordinates. -1 if that is out of
 * range. */
static int64_t sparse_position(const Tensor *indices, int64_t item, const Shape *dense)
{
    const Shape *bounds = indices->shape.rank == 1 ? &SHAPE(shape_elements(dense)) : dense;
    int64_t position = 0;
    for (int d = 0; d < bounds->rank; d++) {
        int64_t index =
            scalar_to_int(scalar_load(indices->dtype, indices->data, item * bounds->rank + d));
        if (index < 0 || index >= bounds->dims[d])
            return -1;
        position = position * bounds->dims[d] + index;
    }
    return position;
}

static IrValue make_dense(IrBuilder *b, const Tensor *values, const Tensor *indices, Shape shape)
{
    Tensor dense = {values->dtype, shape};
    if (tensor_bytes(&dense) > ONNX_MAX_SPARSE_BYTES) {
        error_set(b->error, ERROR_UNSUPPORTED,
                  "a sparse tensor may fill at most %" PRId64 " GiB once it is made dense",
                  ONNX_MAX_SPARSE_BYTES >> 30);
        return IR_NONE;
    }
    dense.data = arena_alloc(&b->graph->arena, (size_t)tensor_bytes(&dense), 1);
    if (!dense.data)
        error_no_memory(b->error);
    for (int64_t i = 0; dense.data && i < values->shape.dims[0]; i++) {
        int64_t position = sparse_position(indices, i, &shape);
        if (position < 0)
            return ir_fail(b, "the index of its value %" PRId64 " is out of range", i);
        scalar_store(scalar_load(values->dtype, values->data, i), dense.data, position);
    }
    return ir_borrowed_constant(b, dense.dtype, shape, dense.data);
}

IrValue onnx_import_sparse_tensor(IrBuilder *b, OnnxModel *model, const Onnx__SparseTensor *sparse)
{
    Tensor values, indices = {DTYPE_I64, SHAPE(0)};
    Shape shape;
    if (!onnx_sparse_shape(sparse, &shape, b->error) ||
        !read_tensor(b, model, sparse->values, &values) ||
        (sparse->indices && !read_tensor(b, model, sparse->indices, &indices)))
        return IR_NONE;
    int64_t count = shape_elements(&values.shape);
    if (values.shape.rank != 1 || !dtype_is_integer(indices.dtype) ||
        !(shape_equal(&indices.shape, &SHAPE(count)) ||
          shape_equal(&indices.shape, &SHAPE(count, shape.rank))))
        return ir_fail(b, "it must have a list of values, and integer indices for each");
    return make_dense(b, &values, &indices, shape);
}
