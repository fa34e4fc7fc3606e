/* Tells the formats apart, and walks .npz archives, which are zip files of .npy files. */
#include "support/tensor_file.h"

#include <stdlib.h>
#include <zip.h>

#include "support/file.h"
#include "support/lookalike.h"
#include "support/npy.h"
#include "support/wire_tensor.h"

#define SAVE_WITH_NUMPY "save the tensor with numpy.save"

static bool append(NamedTensors *tensors, Arena *arena, NamedTensor tensor, Error *error)
{
    return ARRAY_PUSH(arena, tensors, tensor) || error_no_memory(error);
}

static bool read_npy(const void *bytes, size_t size, const char *name, Arena *arena,
                     NamedTensors *tensors, Error *error)
{
    NamedTensor read = {name};
    return npy_decode(bytes, size, arena, &read.tensor, &read.is_untyped, error) &&
           append(tensors, arena, read, error);
}

/* Reads until the data ends rather than trusting the size that the archive states. */
static bool unzip(zip_t *archive, zip_uint64_t index, Text *contents, Error *error)
{
    zip_file_t *member = zip_fopen_index(archive, index, 0);
    if (!member)
        return error_set(error, ERROR_INPUT, "cannot unpack it: %s", zip_strerror(archive));
    char chunk[16384];
    zip_int64_t size;
    while ((size = zip_fread(member, chunk, sizeof chunk)) > 0 && !contents->failed)
        text_append(contents, chunk, (size_t)size);
    if (size < 0)
        error_set(error, ERROR_INPUT, "cannot unpack it: %s", zip_file_strerror(member));
    zip_fclose(member);
    return contents->failed ? error_no_memory(error) : size == 0;
}

static bool read_member(zip_t *archive, zip_uint64_t index, bool is_lenient, Arena *arena,
                        NamedTensors *tensors, Error *error)
{
    const char *file_name = zip_get_name(archive, index, 0);
    char *name = arena_string(arena, file_name ? file_name : "");
    if (!name)
        return error_no_memory(error);
    if (file_has_extension(name, ".pkl"))
        return error_set(error, ERROR_INPUT, "the file is a PyTorch archive; " SAVE_WITH_NUMPY);
    char *extension = strrchr(name, '.');
    if (extension && strcmp(extension, ".npy") == 0)
        *extension = '\0';
    Text contents = {0};
    bool ok = unzip(archive, index, &contents, error) &&
              read_npy(text_string(&contents), contents.length, name, arena, tensors, error);
    if (!ok && is_lenient && error->code == ERROR_UNSUPPORTED) {
        error_clear(error);
        ok = append(tensors, arena, (NamedTensor){name}, error);
    }
    text_free(&contents);
    return ok || error_blame(error, "member", name);
}

static zip_t *open_archive(const MappedFile *file, Error *error)
{
    zip_error_t cause;
    zip_error_init(&cause);
    zip_source_t *source = zip_source_buffer_create(file->data, file->size, 0, &cause);
    zip_t *archive = source ? zip_open_from_source(source, ZIP_RDONLY, &cause) : NULL;
    if (!archive) {
        error_set(error, ERROR_INPUT, "the .npz archive is damaged: %s",
                  zip_error_strerror(&cause));
        zip_source_free(source);
    }
    zip_error_fini(&cause);
    return archive;
}

static bool read_npz(const MappedFile *file, bool is_lenient, Arena *arena, NamedTensors *tensors,
                     Error *error)
{
    zip_t *archive = open_archive(file, error);
    if (!archive)
        return false;
    bool ok = true;
    for (zip_int64_t i = 0; ok && i < zip_get_num_entries(archive, 0); i++)
        ok = read_member(archive, (zip_uint64_t)i, is_lenient, arena, tensors, error);
    zip_discard(archive);
    return ok;
}

static bool explain(const MappedFile *file, Error *error)
{
    const Lookalike *other = lookalike_of(file);
    if (!other)
        return error_prefix(error, "it is neither .npy nor .npz, nor a valid ONNX tensor (.pb)");
    error_clear(error);
    return error_set(error, ERROR_INPUT, "the file is %s, not a tensor; %s", other->kind,
                     other->fix ? other->fix : SAVE_WITH_NUMPY);
}

static bool read_pb(const MappedFile *file, Arena *arena, NamedTensors *tensors, Error *error)
{
    WireTensor proto;
    if (!wire_tensor_parse((WireBytes){file->data, file->size}, &proto, error))
        return explain(file, error);
    if (proto.is_external)
        return error_set(error, ERROR_UNSUPPORTED, "its elements are in another file");
    Arena scratch = {0};
    Tensor tensor;
    bool ok = wire_tensor_decode(&proto, &scratch, &tensor, error);
    if (ok)
        tensor.data = arena_copy(arena, tensor.data, (size_t)tensor_bytes(&tensor), 1);
    arena_free(&scratch);
    if (ok && !tensor.data)
        return error_no_memory(error);
    return ok && append(tensors, arena, (NamedTensor){.tensor = tensor}, error);
}

static bool read_any(const MappedFile *file, bool is_lenient, Arena *arena, NamedTensors *tensors,
                     Error *error)
{
    if (file->size == 0)
        return error_set(error, ERROR_INPUT, "the file is empty");
    if (npy_has_magic(file->data, file->size))
        return read_npy(file->data, file->size, NULL, arena, tensors, error);
    if (file->size >= 2 && memcmp(file->data, "PK", 2) == 0)
        return read_npz(file, is_lenient, arena, tensors, error);
    return read_pb(file, arena, tensors, error);
}

static bool read_path(const char *path, bool is_lenient, Arena *arena, NamedTensors *tensors,
                      Error *error)
{
    MappedFile file;
    if (!file_map(&file, path, error))
        return false;
    bool ok = read_any(&file, is_lenient, arena, tensors, error);
    file_unmap(&file);
    return ok || error_prefix(error, "%s", path);
}

bool tensor_file_read(const char *path, Arena *arena, NamedTensors *tensors, Error *error)
{
    return read_path(path, false, arena, tensors, error);
}

bool tensor_file_read_leniently(const char *path, Arena *arena, NamedTensors *tensors, Error *error)
{
    return read_path(path, true, arena, tensors, error);
}

static bool write_parts(const char *path, const Text *header, WireBytes rest, Error *error)
{
    OutputFile file;
    if (!output_open(&file, path, error))
        return false;
    Sink sink = output_sink(&file);
    if (sink_write(&sink, header->data, header->length, error))
        sink_write(&sink, rest.data, rest.size, error);
    return output_finish(&file, error);
}

bool tensor_file_write(const char *path, TensorFormat format, const char *name,
                       const Tensor *tensor, Error *error)
{
    Text header = {0};
    WireBytes rest = {tensor->data, (size_t)tensor_bytes(tensor)};
    if (format == TENSOR_FORMAT_NPY)
        npy_put_header(&header, tensor);
    else
        rest.size = (size_t)wire_tensor_put_header(&header, name, tensor);
    bool ok = header.failed ? error_no_memory(error) : write_parts(path, &header, rest, error);
    text_free(&header);
    return ok;
}

/* The archive borrows `bytes` until it is closed. Members have a fixed date, as NumPy's do, so that
 * equal tensors make equal files. */
static bool add_member(zip_t *archive, const NamedTensor *named, Text *bytes)
{
    enum { FIRST_OF_1980 = 1 << 5 | 1 };
    Text name = {0};
    text_format(&name, "%s.npy", named->name);
    npy_put_header(bytes, &named->tensor);
    text_append(bytes, named->tensor.data, (size_t)tensor_bytes(&named->tensor));
    zip_source_t *source = name.failed || bytes->failed
                               ? NULL
                               : zip_source_buffer(archive, bytes->data, bytes->length, 0);
    zip_int64_t index = source ? zip_file_add(archive, name.data, source, ZIP_FL_ENC_UTF_8) : -1;
    text_free(&name);
    if (index < 0)
        zip_source_free(source);
    return index >= 0 && !zip_set_file_compression(archive, (zip_uint64_t)index, ZIP_CM_STORE, 0) &&
           !zip_file_set_dostime(archive, (zip_uint64_t)index, 0, FIRST_OF_1980, 0);
}

bool tensor_file_write_archive(const char *path, const NamedTensors *tensors, Error *error)
{
    Text *members = calloc((size_t)tensors->count + 1, sizeof *members);
    if (!members)
        return error_no_memory(error);
    zip_t *archive = zip_open(path, ZIP_CREATE | ZIP_TRUNCATE, NULL);
    bool ok = archive != NULL;
    for (int i = 0; i < tensors->count && ok; i++)
        ok = add_member(archive, &tensors->items[i], &members[i]);
    if (!ok || zip_close(archive) != 0) {
        error_set(error, ERROR_FILE, "cannot write %s: %s", path,
                  archive ? zip_strerror(archive) : "it cannot be an archive");
        zip_discard(archive);
    }
    for (int i = 0; i < tensors->count; i++)
        text_free(&members[i]);
    free(members);
    return !error_failed(error);
}
