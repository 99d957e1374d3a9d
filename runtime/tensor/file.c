// Loading and saving .npy files.
#include "runtime/error.h"
#include "runtime/files/npy.h"
#include "runtime/tensor/handle.h"
#include "support/memory.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert((int)TENSOR_MAX_RANK == (int)LANGUAGE_MAX_RANK, "files and handles agree on rank");

typedef struct {
    const char *path;
    TensorPool pool;
    Tensor contents;
} Loading;

static void load(Job *job, void *data) {
    (void)job;
    Loading *loading = data;
    loading->contents = npy_load(&loading->pool, loading->path);
}

// The pool's last block holds the elements.
static fusec_status adopt(Loading *loading, fusec_tensor **tensor) {
    const Tensor *contents = &loading->contents;
    Layout layout = layout_dense(contents->dtype, contents->rank, contents->dims);
    Loan loan = {{&host_device, contents->data}, true, memory_free, contents->data};
    TRY(handle_create(&layout, layout_element_bytes(&layout), &host_device, &loan, tensor));
    loading->pool.blocks.count--;
    return FUSEC_OK;
}

fusec_status fusec_tensor_load(const char *path, fusec_tensor **tensor) {
    if (!path || !tensor)
        return error_null(__func__);
    *tensor = NULL;
    Loading loading = {.path = path, .pool.job = job_create()};
    fusec_status status = error_run(loading.pool.job, load, &loading);
    if (status == FUSEC_OK)
        status = adopt(&loading, tensor);
    tensor_pool_free(&loading.pool);
    job_destroy(loading.pool.job);
    return status;
}

typedef struct {
    const char *path;
    Tensor contents;
} Saving;

static _Noreturn void fail_to_write(Job *job, const char *path, const char *cause) {
    job_fail(job, FAILURE_FILE, "cannot write '%s': %s", path, cause);
}

// The file that a link leads to is replaced, and not the link.
static const char *find_target(Job *job, const char *path, struct stat *old) {
    char *target = NEW_ARRAY(job, char, PATH_MAX);
    if (stat(path, old) != 0)
        return path;
    if (!S_ISREG(old->st_mode))
        fail_to_write(job, path, "this is not a regular file");
    if (access(path, W_OK) != 0 || !realpath(path, target))
        fail_to_write(job, path, strerror(errno));
    return target;
}

static void save(Job *job, void *data) {
    const Saving *saving = data;
    struct stat old = {0};
    const char *target = find_target(job, saving->path, &old);
    const char *draft = job_format(job, "%s.%ld.part", target, (long)gettid());
    int error = npy_write_draft(draft, &saving->contents);
    if (!error && old.st_mode)
        (void)chmod(draft, old.st_mode & ACCESSPERMS);
    if (!error && rename(draft, target) != 0)
        error = errno;
    if (error) {
        (void)unlink(draft);
        fail_to_write(job, saving->path, strerror(error));
    }
}

typedef struct {
    const char *block;
    char *end; // of what has been gathered
} Gathering;

static fusec_status gather_run(void *data, int64_t offset, size_t bytes) {
    Gathering *gathering = data;
    gathering->end = mempcpy(gathering->end, gathering->block + offset, bytes);
    return FUSEC_OK;
}

fusec_status fusec_tensor_save(fusec_tensor *tensor, const char *path) {
    if (!tensor || !path)
        return error_null(__func__);
    const Layout *layout = &tensor->layout;
    Place first = {0};
    TRY(handle_access(tensor, &host_device, FUSEC_ACCESS_READ, &first));
    Saving saving = {path, {.dtype = layout->dtype, .rank = layout->rank, .data = first.address}};
    memcpy(saving.contents.dims, layout->shape, sizeof layout->shape);
    if (tensor_is_dense(&tensor->description))
        return error_run_once(save, &saving);

    char *rows = NULL;
    TRY(host_device.allocate(&host_device, layout_element_bytes(layout), &rows));
    layout_visit_runs(layout, gather_run, &(Gathering){first.address - layout->offset, rows});
    saving.contents.data = rows;
    fusec_status status = error_run_once(save, &saving);
    host_device.free(&host_device, rows);
    return status;
}
