// What the readers of the three formats share.
#ifndef FUSEC_RUNTIME_FILES_FORMATS_H
#define FUSEC_RUNTIME_FILES_FORMATS_H

#include "runtime/files/tensor_file.h"

#include <stdio.h>

#define NPY_MAGIC "\x93NUMPY"
#define PYTORCH_ADVICE                                                                \
    "this looks like a PyTorch or pickle file, which only Python can read; save its " \
    "tensors with safetensors.torch.save_file or numpy.savez"

enum { HOST_IS_BIG_ENDIAN = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ };

// One reading of one file. The handles are released when it ends, however it does.
typedef struct Reader {
    Job *job;
    const char *path;
    const char *key;  // the tensor that is wanted, or NULL
    TensorPool *pool; // NULL when only the keys are
    bool with_data;

    FILE *stream;
    struct zip *archive;
    struct zip_file *member;
    // When there is one, bytes come from it and not from `stream`.
    void (*take_from_member)(struct Reader *reader, void *to, int64_t bytes);
    struct json_t *header;
    int64_t left; // bytes not yet read

    TensorKeys keys;
    Tensor tensor;
} Reader;

// Each lists the keys, where the format has any, and reads the tensor if one is wanted.
void npy_read(Reader *reader);
void npz_read(Reader *reader);
void safetensors_read(Reader *reader);

_Noreturn void reader_fail(const Reader *reader, const char *format, ...) PRINTF_LIKE(2, 3);

// Opens `stream`, and sets `left`.
void reader_open(Reader *reader);

// The next bytes. `what` names them, in case the file ends too soon.
void reader_require(const Reader *reader, int64_t bytes, const char *what);
void reader_take(Reader *reader, void *to, int64_t bytes, const char *what);
uint64_t reader_take_little_endian(Reader *reader, int bytes, const char *what);

// Fails unless the wanted key is among those listed.
void reader_require_key(const Reader *reader);

// Builds up the type of reader->tensor, then reads its elements into the host's byte order.
void reader_add_dim(Reader *reader, int64_t size);
void reader_take_elements(Reader *reader, bool big_endian);

#endif
