// .npy files alone, which need no other library.
#ifndef FUSEC_RUNTIME_FILES_NPY_H
#define FUSEC_RUNTIME_FILES_NPY_H

#include "runtime/files/tensor.h"

// The elements are the pool's last block. It fails the job as tensor_file_read does.
Tensor npy_load(TensorPool *pool, const char *path);

// Writes a file that is to be renamed once it is whole, with bf16 widened to f32. Returns 0, or the
// errno of what went wrong.
int npy_write_draft(const char *draft, const Tensor *tensor);

#endif
