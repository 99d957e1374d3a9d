// Tensors in .npy, .npz and .safetensors files. A file's format is told from its contents.
//
// Reading fails the job, as FAILURE_FILE, with a message that names the file and the cause. No
// file stays open.
#ifndef FUSEC_RUNTIME_FILES_TENSOR_FILE_H
#define FUSEC_RUNTIME_FILES_TENSOR_FILE_H

#include "runtime/files/tensor.h"

typedef VEC(const char *) TensorKeys;

// The names in an .npz or a .safetensors file, in its order, or those of a folder's .npy files,
// sorted. No tensor is looked at, so one that could not be read does no harm.
TensorKeys tensor_file_keys(Job *job, const char *path);

// One tensor of those, or with no key that of an .npy file. Without `with_data`, only its type.
Tensor tensor_file_read(TensorPool *pool, const char *path, const char *key, bool with_data);

#endif
