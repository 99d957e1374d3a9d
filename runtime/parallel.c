#include "runtime/parallel.h"

#include "runtime/lock.h"
#include "runtime/workers.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>

// GCC's interface, which the LLVM and Intel libraries also have.
typedef struct {
    void (*parallel)(void (*body)(void *), void *data, unsigned threads, unsigned flags);
    int (*thread_number)(void);
    int (*thread_count)(void);
} OpenMP;

static struct {
    pthread_once_t once;
    OpenMP openmp;
    fusec_parallel *parallel;
    const char *description;
} process = {.once = PTHREAD_ONCE_INIT};

typedef struct {
    const OpenMP *openmp;
    fusec_task *task;
    void *task_data;
} Team;

static void join_team(void *data) {
    const Team *team = data;
    team->task(team->task_data, team->openmp->thread_number(), team->openmp->thread_count());
}

static void openmp_parallel(void *pool, fusec_task *task, void *task_data, int threads) {
    Team team = {pool, task, task_data};
    team.openmp->parallel(join_team, &team, (unsigned)threads, 0);
}

static bool bind_openmp(void *library) {
    OpenMP *openmp = &process.openmp;
    *(void **)&openmp->parallel = dlsym(library, "GOMP_parallel");
    *(void **)&openmp->thread_number = dlsym(library, "omp_get_thread_num");
    *(void **)&openmp->thread_count = dlsym(library, "omp_get_num_threads");
    return openmp->parallel && openmp->thread_number && openmp->thread_count;
}

static bool load_openmp(const char *name, int flags) {
    void *library = dlopen(name, RTLD_NOW | flags);
    return library && bind_openmp(library);
}

// NULL if there is none to use.
static const char *find_openmp(void) {
#ifdef __SANITIZE_THREAD__
    return NULL; // ThreadSanitizer cannot see how OpenMP synchronises
#endif
    if (bind_openmp(RTLD_DEFAULT) || load_openmp("libgomp.so.1", RTLD_NOLOAD) ||
        load_openmp("libomp.so.5", RTLD_NOLOAD) || load_openmp("libiomp5.so", RTLD_NOLOAD))
        return "the process's OpenMP";
    return load_openmp("libgomp.so.1", 0) ? "OpenMP (libgomp.so.1)" : NULL;
}

static void choose_default(void) {
    const char *found = find_openmp();
    process.parallel = found ? openmp_parallel : workers_parallel;
    process.description = found ? found : "fusec's own (no OpenMP library was found)";
}

void parallel_run(const ThreadPool *pool, fusec_task *task, void *task_data, int threads) {
    if (pool->parallel) {
        pool->parallel(pool->data, task, task_data, threads);
    } else if (is_forked_child()) {
        task(task_data, 0, 1);
    } else {
        pthread_once(&process.once, choose_default);
        process.parallel(&process.openmp, task, task_data, threads);
    }
}

int parallel_openmp_threads(int threads) {
    if (threads == 1 || is_forked_child())
        return 1;
    pthread_once(&process.once, choose_default);
    return process.parallel == openmp_parallel ? threads : 1;
}

const char *parallel_describe_default(void) {
    pthread_once(&process.once, choose_default);
    return process.description;
}
