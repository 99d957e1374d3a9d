// Telling a tensor file's format, and listing its keys.
#include "runtime/files/formats.h"

#include <dirent.h>
#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <zip.h>

enum { KEYS_SHOWN = 12 };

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

static bool starts_with(const char *start, const char *magic) {
    return memcmp(start, magic, strlen(magic)) == 0;
}

// For the files that are most often given by mistake.
static const char *describe_other_format(const char *start) {
    static const char *const formats[][2] = {
        {"\x80\2", PYTORCH_ADVICE},
        {"\x80\3", PYTORCH_ADVICE},
        {"\x80\4", PYTORCH_ADVICE},
        {"\x80\5", PYTORCH_ADVICE},
        {"version https://git-lfs",
         "this is a Git LFS pointer; fetch the file with `git lfs pull`"},
        {"\x1F\x8B", "this is compressed with gzip; unpack it first"},
        {"\x89HDF", "this is an HDF5 file; save its tensors with numpy.savez"},
        {"<!", "this looks like a web page, which was saved in place of a download"},
    };
    for (int i = 0; i < COUNT_OF(formats); i++)
        if (starts_with(start, formats[i][0]))
            return formats[i][1];
    return "this is not an .npy, .npz or .safetensors file";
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
    else
        reader_fail(reader, "%s", describe_other_format(start));
}

static void open_and_read(Job *job, void *data) {
    (void)job;
    Reader *reader = data;
    reader_open(reader);
    read_any_format(reader);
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
    job_pass_on(reader->job, failure);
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
    job_pass_on(reader->job, failure);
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
