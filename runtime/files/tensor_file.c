// Opening a tensor file, telling its format, and what the formats share.
#include "runtime/files/formats.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <zip.h>

enum { KEYS_SHOWN = 12 };

void reader_fail(const Reader *reader, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *cause = job_vformat(reader->job, format, arguments);
    va_end(arguments);
    job_fail(reader->job, FAILURE_FILE, "cannot read '%s%s%s': %s", reader->path,
             reader->key ? ":" : "", reader->key ? reader->key : "", cause);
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
    if (reader->member) {
        zip_int64_t taken = zip_fread(reader->member, to, (zip_uint64_t)bytes);
        if (taken != bytes)
            reader_fail(reader, "the archive is damaged: %s",
                        taken < 0 ? zip_file_strerror(reader->member) : "an entry ends early");
    } else if (fread(to, 1, (size_t)bytes, reader->stream) != (size_t)bytes) {
        reader_fail(reader, "%s", feof(reader->stream) ? "the file has shrunk" : strerror(errno));
    }
}

uint64_t reader_take_little_endian(Reader *reader, int bytes, const char *what) {
    unsigned char digits[8] = {0};
    reader_take(reader, digits, bytes, what);
    uint64_t value = 0;
    for (int i = bytes - 1; i >= 0; i--)
        value = value << 8 | digits[i];
    return value;
}

void reader_require_key(const Reader *reader) {
    Text known = {.job = reader->job};
    FOR_EACH (key, reader->keys) {
        if (reader->key && strcmp(key, reader->key) == 0)
            return;
        if (key_index <= KEYS_SHOWN)
            text_print(&known, "%s%s", key_index ? ", " : "", key_index < KEYS_SHOWN ? key : "...");
    }
    reader_fail(reader, "%s; it holds %s",
                reader->key ? "the file has no such key" : "name one of its tensors, as FILE:KEY",
                reader->keys.count ? text_string(&known) : "none");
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

static bool starts_with(const char *start, const char *magic) {
    return memcmp(start, magic, strlen(magic)) == 0;
}

static void read_any_format(Reader *reader) {
    char start[32] = {0};
    if (fread(start, 1, sizeof start, reader->stream) == 0)
        reader_fail(reader, "%s", feof(reader->stream) ? "the file is empty" : strerror(errno));
    rewind(reader->stream);

    // A .safetensors file starts with a length, which may look like a pickle's mark.
    if (starts_with(start, NPY_MAGIC))
        npy_read(reader);
    else if (starts_with(start, "PK\3\4") || starts_with(start, "PK\5\6"))
        npz_read(reader);
    else if (start[7] == '\0' && start[8] == '{')
        safetensors_read(reader);
    else if (start[0] == '\x80' && start[1] >= 2 && start[1] <= 5)
        reader_fail(reader, PYTORCH_ADVICE);
    else if (starts_with(start, "version https://git-lfs"))
        reader_fail(reader, "this is a Git LFS pointer; fetch the file with `git lfs pull`");
    else
        reader_fail(reader, "this is not an .npy, .npz or .safetensors file");
}

static void open_and_read(Job *job, void *data) {
    (void)job;
    Reader *reader = data;
    struct stat status;
    if (stat(reader->path, &status) != 0)
        reader_fail(reader, "%s", strerror(errno));
    if (!S_ISREG(status.st_mode))
        reader_fail(reader, "this is not a regular file");
    reader->stream = fopen(reader->path, "rbe");
    if (!reader->stream)
        reader_fail(reader, "%s", strerror(errno));
    reader->left = status.st_size;
    read_any_format(reader);
}

static void pass_on(Job *job, Failure failure) {
    if (failure)
        job_fail(job, failure, "%s", job_message(job));
}

static void read_file(Reader *reader) {
    Failure failure = job_run(reader->job, open_and_read, reader);
    json_decref(reader->header);
    if (reader->member)
        zip_fclose(reader->member);
    if (reader->archive)
        zip_discard(reader->archive);
    if (reader->stream)
        (void)fclose(reader->stream);
    pass_on(reader->job, failure);
}

typedef struct {
    DIR *folder;
    TensorKeys keys;
} Listing;

static void list_npy_files(Job *job, void *data) {
    Listing *listing = data;
    for (struct dirent *entry; (entry = readdir(listing->folder));) {
        const char *dot = strrchr(entry->d_name, '.');
        if (dot && strcmp(dot, ".npy") == 0 && entry->d_name[0] != '.')
            VEC_PUSH(job, listing->keys,
                     job_format(job, "%.*s", (int)(dot - entry->d_name), entry->d_name));
    }
}

static int compare_keys(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static TensorKeys list_folder(Reader *reader) {
    Listing listing = {.folder = opendir(reader->path)};
    if (!listing.folder)
        reader_fail(reader, "%s", strerror(errno));
    Failure failure = job_run(reader->job, list_npy_files, &listing);
    closedir(listing.folder);
    pass_on(reader->job, failure);
    if (listing.keys.count > 1)
        qsort(listing.keys.items, (size_t)listing.keys.count, sizeof(char *), compare_keys);
    return listing.keys;
}

static bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

TensorKeys tensor_file_keys(Job *job, const char *path) {
    Reader reader = {.job = job, .path = path};
    if (is_folder(path))
        return list_folder(&reader);
    read_file(&reader);
    return reader.keys;
}

Tensor tensor_file_read(TensorPool *pool, const char *path, const char *key, bool with_data) {
    Reader reader = {
        .job = pool->job, .path = path, .key = key, .pool = pool, .with_data = with_data};
    if (key && is_folder(path)) {
        bool has_slash = path[strlen(path) - 1] == '/';
        reader.path = job_format(pool->job, "%s%s%s.npy", path, has_slash ? "" : "/", key);
        reader.key = NULL;
    }
    read_file(&reader);
    return reader.tensor;
}
