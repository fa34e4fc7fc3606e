/* Tensors in files: NumPy's .npy and .npz, and ONNX's TensorProto (.pb). */
#ifndef KILN_SUPPORT_TENSOR_FILE_H
#define KILN_SUPPORT_TENSOR_FILE_H

#include "support/arena.h"
#include "support/error.h"
#include "support/shape.h"

typedef struct {
    const char *name; /* of a member of an archive; NULL for a file that holds one tensor */
    Tensor tensor;
    bool is_untyped; /* its u8 elements are the bits of some storage type */
} NamedTensor;

typedef ARRAY(NamedTensor) NamedTensors;

/* Appends each tensor of a file, whose format is told from its contents. They come out row-major,
 * little-endian and aligned, with bools 0 or 1, and live in `arena`. */
bool tensor_file_read(const char *path, Arena *arena, NamedTensors *tensors, Error *error);
/* The same, but a member of an archive whose type Kiln lacks, such as text, gets DTYPE_NONE. */
bool tensor_file_read_leniently(const char *path, Arena *arena, NamedTensors *tensors,
                                Error *error);

typedef enum { TENSOR_FORMAT_NPY, TENSOR_FORMAT_PB } TensorFormat;

static inline const char *tensor_file_extension(TensorFormat format)
{
    return format == TENSOR_FORMAT_PB ? "pb" : "npy";
}

/* As an .npz file, which replaces an older one only once it is whole. */
bool tensor_file_write_archive(const char *path, const NamedTensors *tensors, Error *error);
/* Only a .pb file stores `name`. */
bool tensor_file_write(const char *path, TensorFormat format, const char *name,
                       const Tensor *tensor, Error *error);

#endif
