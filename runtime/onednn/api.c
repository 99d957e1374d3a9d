// Loading oneDNN, once for the process. It is never unloaded.
#include "runtime/onednn/api.h"

#include "runtime/onednn/onednn.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>

#define QUOTED(text) #text
#define SONAME(major) "libdnnl.so." QUOTED(major)

static struct {
    pthread_once_t once;
    const char *problem;
    char version[40], loader_message[256];
    Dnnl dnnl;

    // Of the OpenMP that it runs on. NULL if it was built for one thread.
    void (*set_threads)(int);
    int (*get_threads)(void), (*thread_limit)(void), (*in_parallel)(void);
} loaded = {.once = PTHREAD_ONCE_INIT};

const Dnnl *const dnnl = &loaded.dnnl;

static bool bind(void *library, const char *name, void *function) {
    return (*(void **)function = dlsym(library, name)) != NULL;
}

static bool bind_functions(void *library) {
    bool complete = true;
#define BIND(name) complete &= bind(library, "dnnl_" #name, &loaded.dnnl.name);
    DNNL_FUNCTIONS(BIND)
#undef BIND
    return complete;
}

static bool bind_openmp(void *library) {
    return bind(library, "omp_set_num_threads", &loaded.set_threads) &&
           bind(library, "omp_get_max_threads", &loaded.get_threads) &&
           bind(library, "omp_get_thread_limit", &loaded.thread_limit) &&
           bind(library, "omp_in_parallel", &loaded.in_parallel);
}

// As for the library's own symbols, an OpenMP in the global scope comes before its dependency.
static bool can_count_threads(void *library, unsigned runtime) {
    return runtime == DNNL_RUNTIME_SEQ ||
           (runtime == DNNL_RUNTIME_OMP && (bind_openmp(RTLD_DEFAULT) || bind_openmp(library)));
}

static dnnl_status_t start(Dnnl *api) {
    DNNL_TRY(api->engine_create(&api->engine, dnnl_cpu, 0));
    DNNL_TRY(api->primitive_attr_create(&api->attributes));
    DNNL_TRY(api->primitive_attr_set_fpmath_mode(api->attributes, dnnl_fpmath_mode_strict));
    return api->primitive_attr_set_scratchpad_mode(api->attributes, dnnl_scratchpad_mode_user);
}

static const char *try_loading(void) {
    void *library = dlopen(SONAME(DNNL_VERSION_MAJOR), RTLD_NOW);
    if (!library) {
        snprintf(loaded.loader_message, sizeof loaded.loader_message, "%s", dlerror());
        return loaded.loader_message;
    }
    if (!bind_functions(library))
        return SONAME(DNNL_VERSION_MAJOR) " lacks a function that is needed";
    const dnnl_version_t *version = dnnl->version();
    snprintf(loaded.version, sizeof loaded.version, "%d.%d.%d", version->major, version->minor,
             version->patch);
    if (!can_count_threads(library, version->cpu_runtime))
        return "this oneDNN has threads other than OpenMP's";
    return start(&loaded.dnnl) == dnnl_success ? NULL : "oneDNN did not start";
}

static void load(void) {
    loaded.problem = try_loading();
}

const char *onednn_problem(void) {
    pthread_once(&loaded.once, load);
    return loaded.problem;
}

const char *onednn_version(void) {
    return loaded.version;
}

// A primitive is made for a number of threads, and some are wrong with any other.
int onednn_threads(int wanted) {
    if (!loaded.set_threads || loaded.in_parallel())
        return 1;
    return wanted < loaded.thread_limit() ? wanted : loaded.thread_limit();
}

int swap_thread_count(int threads) {
    if (!loaded.set_threads)
        return 1;
    int before = loaded.get_threads();
    loaded.set_threads(threads);
    return before;
}
