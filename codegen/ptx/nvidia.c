#include "codegen/ptx/nvidia.h"

#include "support/vec.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

enum { NEWEST_CUDA = 13, OLDEST_CUDA = 12 };

typedef struct {
    const char *title, *stem, *package;
    int version;           // in the file's name, or 0 if that is CUDA's own
    const char *companion; // a pattern for what it loads by name alone, and may not find
} Description;

static const Description descriptions[] = {
    [NVIDIA_NVRTC] = {"NVRTC", "libnvrtc.so", "nvidia-cuda-nvrtc", 0, "libnvrtc-builtins.so.*"},
    [NVIDIA_CUBLAS] = {"cuBLAS", "libcublas.so", "nvidia-cublas", 0, NULL},
    [NVIDIA_CUDNN] = {"cuDNN 9", "libcudnn.so", "nvidia-cudnn", 9, NULL},
};

typedef struct {
    const Description *library;
    char file[32];
} Wanted;

// Code and libraries of one CUDA run on the drivers of that major version and later ones.
static int newest_usable_cuda(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    int (*get_version)(int *) = NULL, version = 0;
    if (driver)
        *(void **)&get_version = dlsym(driver, "cuDriverGetVersion");
    bool is_known = get_version && get_version(&version) == 0 && version > 0;
    return is_known && version / 1000 < NEWEST_CUDA ? OLDEST_CUDA : NEWEST_CUDA;
}

// Opens the first file that fits the pattern and loads. `path` is left with its name.
static void *open_first(const char *pattern, char path[PATH_MAX]) {
    glob_t found = {0};
    void *handle = NULL;
    if (glob(pattern, 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc && !handle; i++)
            if ((handle = dlopen(found.gl_pathv[i], RTLD_NOW)))
                snprintf(path, PATH_MAX, "%s", found.gl_pathv[i]);
    globfree(&found);
    return handle;
}

// The first `length` bytes of `root` are taken as they are, and `below` is a pattern.
static bool make_pattern(char pattern[PATH_MAX], const char *root, size_t length, const char *below,
                         const char *file) {
    if (length >= PATH_MAX / 2)
        return false;
    size_t end = 0;
    for (size_t i = 0; i < length; i++) {
        if (strchr("*?[\\", root[i]))
            pattern[end++] = '\\';
        pattern[end++] = root[i];
    }
    return (size_t)snprintf(pattern + end, PATH_MAX - end, "%s/%s", below, file) < PATH_MAX - end;
}

static void *open_below(const Wanted *wanted, const char *root, size_t length, const char *below) {
    char pattern[PATH_MAX], path[PATH_MAX];
    if (!length || !make_pattern(pattern, root, length, below, wanted->file))
        return NULL;
    void *handle = open_first(pattern, path);
    const char *companion = wanted->library->companion;
    if (handle && companion &&
        make_pattern(pattern, path, (size_t)(strrchr(path, '/') - path), "", companion))
        open_first(pattern, path);
    return handle;
}

static void *open_below_variable(const Wanted *wanted, const char *variable, const char *below) {
    const char *root = secure_getenv(variable);
    return root ? open_below(wanted, root, strlen(root), below) : NULL;
}

// Below what comes before the last `marker` in the path.
static void *open_beside(const Wanted *wanted, const char *path, const char *marker,
                         const char *below) {
    const char *last = NULL;
    for (const char *next = path; next && (next = strstr(next, marker)); next++)
        last = next;
    return last ? open_below(wanted, path, (size_t)(last - path), below) : NULL;
}

static void *open_loaded(const Wanted *wanted) {
    return dlopen(wanted->file, RTLD_NOW | RTLD_NOLOAD);
}

static void *open_by_name(const Wanted *wanted) {
    return dlopen(wanted->file, RTLD_NOW);
}

// Beside our own package, or in the environment of the running program, or in the active one.
static void *open_from_pip(const Wanted *wanted) {
    static const char packages[] = "/lib/python3*/*-packages/nvidia/*/lib";
    Dl_info self = {0};
    dladdr(descriptions, &self);
    void *handle = open_beside(wanted, self.dli_fname, "-packages/", "-packages/nvidia/*/lib");
    if (!handle && !getauxval(AT_SECURE)) // NOLINTNEXTLINE(performance-no-int-to-ptr)
        handle = open_beside(wanted, (const char *)getauxval(AT_EXECFN), "/bin/", packages);
    if (!handle)
        handle = open_below_variable(wanted, "VIRTUAL_ENV", packages);
    return handle ? handle : open_below_variable(wanted, "CONDA_PREFIX", packages);
}

static void *open_from_toolkit(const Wanted *wanted) {
    void *handle = open_below_variable(wanted, "CONDA_PREFIX", "/lib");
    if (!handle)
        handle = open_below_variable(wanted, "CUDA_HOME", "/lib*");
    return handle ? handle : open_below(wanted, "/usr", strlen("/usr"), "/local/cuda*/lib64");
}

static void *search(const Description *library, int newest) {
    static void *(*const ways[])(const Wanted *) = {open_loaded, open_by_name, open_from_pip,
                                                    open_from_toolkit};
    Wanted wanted = {.library = library};
    for (int way = 0; way < COUNT_OF(ways); way++) {
        for (int cuda = newest; cuda >= OLDEST_CUDA; cuda--) {
            snprintf(wanted.file, sizeof wanted.file, "%s.%d", library->stem,
                     library->version ? library->version : cuda);
            void *handle = ways[way](&wanted);
            if (handle)
                return handle;
        }
    }
    return NULL;
}

typedef struct {
    bool is_done;
    void *handle;
    char problem[256];
} Outcome;

static void find(const Description *library, Outcome *outcome) {
    int newest = newest_usable_cuda();
    outcome->is_done = true;
    outcome->handle = search(library, newest);
    const char *suffix = newest == OLDEST_CUDA ? "-cu12" : library->version ? "-cu13" : "";
    snprintf(outcome->problem, sizeof outcome->problem,
             "%s was not found%s: install the pip package %s%s, or put the folder of %s in "
             "LD_LIBRARY_PATH",
             library->title, newest == OLDEST_CUDA ? " for this driver's CUDA 12" : "",
             library->package, suffix, library->stem);
}

void *nvidia_library(NvidiaLibrary library, const char **problem) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static Outcome outcomes[COUNT_OF(descriptions)];
    Outcome *outcome = &outcomes[library];
    pthread_mutex_lock(&lock);
    if (!outcome->is_done)
        find(&descriptions[library], outcome);
    pthread_mutex_unlock(&lock);
    *problem = outcome->handle ? NULL : outcome->problem;
    return outcome->handle;
}
