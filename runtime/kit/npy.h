/* Tensors in NumPy's .npy files. The types that NumPy lacks are raw bytes there. */
#ifndef KILN_KIT_NPY_H
#define KILN_KIT_NPY_H

#include "model.h"

/* Reads a tensor of the port's type. The caller frees its data, even after a failure. */
bool npy_load(const char *path, const ModelPort *port, ModelTensor *tensor, Message *error);
bool npy_save(const char *path, const ModelPort *port, const ModelTensor *tensor, Message *error);

#endif
