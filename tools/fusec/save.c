// Saving results, all or none: each goes to a draft, and only whole drafts get their real names.
#include "runtime/files/npy.h"
#include "tools/fusec/cli.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    const char *folder;
    const Results *results;
    Words made; // the folders and drafts that a failure must remove, last first
} Saving;

static _Noreturn void fail_to_write(Job *job, const char *path, int error) {
    job_fail(job, FAILURE_FILE, "cannot write '%s': %s", path, strerror(error));
}

static void make_folder(Job *job, Saving *saving, const char *path) {
    struct stat status;
    if (stat(path, &status) == 0) {
        if (!S_ISDIR(status.st_mode))
            fail_to_write(job, path, ENOTDIR);
        return;
    }
    VEC_PUSH(job, saving->made, path);
    if (mkdir(path, 0777) == 0)
        return;
    saving->made.count--;
    if (errno != EEXIST)
        fail_to_write(job, path, errno);
}

static void make_folders(Job *job, Saving *saving) {
    const char *path = saving->folder;
    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/'))
        make_folder(job, saving, job_format(job, "%.*s", (int)(slash - path), path));
    make_folder(job, saving, path);
}

static void save(Job *job, void *data) {
    Saving *saving = data;
    const Results *results = saving->results;
    make_folders(job, saving);

    Words paths = {0};
    int first_draft = saving->made.count;
    for (int i = 0; i < results->count; i++) {
        const char *name = results->names[i];
        const char *path = job_format(job, "%s/%s.npy", saving->folder, name);
        struct stat status;
        if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
            fail_to_write(job, path, EISDIR);
        VEC_PUSH(job, paths, path);
        VEC_PUSH(job, saving->made,
                 job_format(job, "%s/.%s.%ld.part", saving->folder, name, (long)getpid()));
        int error = npy_write_draft(VEC_LAST(saving->made), &results->tensors[i]);
        if (error)
            fail_to_write(job, path, error);
    }
    FOR_EACH (path, paths)
        if (rename(saving->made.items[first_draft + path_index], path) != 0)
            fail_to_write(job, path, errno);
}

void save_results(Job *job, const char *folder, const Results *results) {
    Saving saving = {.folder = folder, .results = results};
    Failure failure = job_run(job, save, &saving);
    if (failure == FAILURE_NONE)
        return;
    FOR_EACH_REVERSED (path, saving.made)
        (void)remove(path);
    job_fail(job, failure, "%s", job_message(job));
}
