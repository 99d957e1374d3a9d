#include "runtime/settings.h"

#include "runtime/cores.h"
#include "support/vec.h"

#include <stdlib.h>
#include <string.h>

// NULL when unset or empty, and in a set-user-ID program.
static const char *environment(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

void options_read(Job *job, const char *type, const void *given, void *options, size_t size) {
    if (!given)
        return;
    size_t given_size = *(const size_t *)given;
    if (given_size < size)
        job_fail(job, FAILURE_ARGUMENT, "%s.size is %zu: set it to sizeof the struct", type,
                 given_size);
    for (size_t i = size; i < given_size; i++) {
        if (((const char *)given)[i])
            job_fail(job, FAILURE_ARGUMENT, "an option is set that fusec %s does not know",
                     fusec_version());
    }
    memcpy(options, given, size);
}

static bool is_interpreted(Job *job, fusec_device device) {
    switch (device) {
    case FUSEC_DEVICE_CPU:
    case FUSEC_DEVICE_AUTO: return false;
    case FUSEC_DEVICE_REF: return true;
    case FUSEC_DEVICE_CUDA: job_fail(job, FAILURE_SYSTEM, "this build has no CUDA back end");
    }
    job_fail(job, FAILURE_ARGUMENT, "there is no device number %d", (int)device);
}

static int choose_threads(Job *job, int asked) {
    if (asked < 0 || asked > MAX_THREADS)
        job_fail(job, FAILURE_ARGUMENT, "the number of threads must be from 1 to %d, not %d",
                 MAX_THREADS, asked);
    if (asked)
        return asked;
    const char *text = environment("FUSEC_NUM_THREADS");
    if (!text) {
        int cores = cores_available();
        return cores < MAX_THREADS ? cores : MAX_THREADS;
    }
    char *end = NULL;
    long threads = strtol(text, &end, 10);
    if (*end || threads < 1 || threads > MAX_THREADS)
        job_fail(job, FAILURE_ARGUMENT, "FUSEC_NUM_THREADS must be from 1 to %d, not '%s'",
                 MAX_THREADS, text);
    return (int)threads;
}

static const char *choose_cache_dir(Job *job, const char *asked) {
    const char *folder = asked && *asked ? asked : environment("FUSEC_CACHE_DIR");
    if (folder)
        return job_format(job, "%s", folder);
    // The XDG specification says to ignore a relative path.
    const char *caches = environment("XDG_CACHE_HOME");
    if (caches && caches[0] == '/')
        return job_format(job, "%s/fusec", caches);
    const char *home = environment("HOME");
    return home ? job_format(job, "%s/.cache/fusec", home) : NULL;
}

static LibraryUse choose_library_use(Job *job, const char *variable) {
    static const char *const words[] = {
        [LIBRARY_IF_FASTER] = "auto", [LIBRARY_NEVER] = "never", [LIBRARY_ALWAYS] = "always"};
    const char *word = environment(variable);
    for (int i = 0; i < COUNT_OF(words); i++) {
        if (!word || strcmp(word, words[i]) == 0)
            return (LibraryUse)i;
    }
    job_fail(job, FAILURE_ARGUMENT, "%s must be auto, never or always, not '%s'", variable, word);
}

Settings settings_from_options(Job *job, const fusec_options *options) {
    fusec_options asked = {0};
    options_read(job, "fusec_options", options, &asked, sizeof asked);
    const char *dynamic = environment("FUSEC_DYNAMIC_SIZES");
    return (Settings){
        .device = {kDLCPU, 0},
        .interpret = is_interpreted(job, asked.device),
        .dynamic_sizes = asked.dynamic_sizes || (dynamic && strcmp(dynamic, "0") != 0),
        .onednn = choose_library_use(job, "FUSEC_ONEDNN"),
        .threads = choose_threads(job, asked.threads),
        .pool = {asked.parallel, asked.pool},
        .cache_dir = asked.no_disk_cache ? NULL : choose_cache_dir(job, asked.cache_dir),
    };
}

const char *fusec_version(void) {
    return FUSEC_VERSION;
}
