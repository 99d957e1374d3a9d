// Taking bytes and elements from a file, whatever its format.
#include "runtime/files/formats.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

void reader_fail(const Reader *reader, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *cause = job_vformat(reader->job, format, arguments);
    va_end(arguments);
    job_fail(reader->job, FAILURE_FILE, "cannot read '%s%s%s': %s", reader->path,
             reader->key ? ":" : "", reader->key ? reader->key : "", cause);
}

void reader_open(Reader *reader) {
    struct stat status;
    if (stat(reader->path, &status) != 0)
        reader_fail(reader, "%s", strerror(errno));
    if (!S_ISREG(status.st_mode))
        reader_fail(reader, "this is not a regular file");
    reader->stream = fopen(reader->path, "rbe");
    if (!reader->stream)
        reader_fail(reader, "%s", strerror(errno));
    reader->left = status.st_size;
}

void reader_require(const Reader *reader, int64_t bytes, const char *what) {
    if (bytes > reader->left)
        reader_fail(reader,
                    "the file is cut short: its %s takes %" PRId64 " bytes, but %" PRId64
                    " are left",
                    what, bytes, reader->left);
}

void reader_take(Reader *reader, void *to, int64_t bytes, const char *what) {
    reader_require(reader, bytes, what);
    reader->left -= bytes;
    if (reader->take_from_member)
        reader->take_from_member(reader, to, bytes);
    else if (fread(to, 1, (size_t)bytes, reader->stream) != (size_t)bytes)
        reader_fail(reader, "%s", feof(reader->stream) ? "the file has shrunk" : strerror(errno));
}

uint64_t reader_take_little_endian(Reader *reader, int bytes, const char *what) {
    unsigned char digits[8] = {0};
    reader_take(reader, digits, bytes, what);
    uint64_t value = 0;
    for (int i = bytes - 1; i >= 0; i--)
        value = value << 8 | digits[i];
    return value;
}

void reader_add_dim(Reader *reader, int64_t size) {
    Tensor *tensor = &reader->tensor;
    if (tensor->rank == TENSOR_MAX_RANK)
        reader_fail(reader, "a tensor may have at most %d dimensions", TENSOR_MAX_RANK);
    tensor->dims[tensor->rank++] = size;
    if (tensor_bytes(tensor) < 0)
        reader_fail(reader, "its shape is too large");
}

static void reverse_each(unsigned char *data, int64_t bytes, int width) {
    for (int64_t start = 0; start < bytes; start += width) {
        for (int64_t low = start, high = start + width - 1; low < high; low++, high--) {
            unsigned char byte = data[low];
            data[low] = data[high];
            data[high] = byte;
        }
    }
}

void reader_take_elements(Reader *reader, bool big_endian) {
    Tensor *tensor = &reader->tensor;
    int64_t bytes = tensor_bytes(tensor);
    reader_require(reader, bytes, "data");
    if (!reader->with_data)
        return;
    tensor->data = tensor_pool_alloc(reader->pool, (size_t)bytes);
    reader_take(reader, tensor->data, bytes, "data");
    if (big_endian != HOST_IS_BIG_ENDIAN)
        reverse_each(tensor->data, bytes, dtype_bytes(tensor->dtype));
}
