// The trace of calls, and their counts.
#include "test/gpu/counters.h"
#include "test/gpu/driver/library.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COUNTERS = 1024, LONGEST_NAME = 64 };

typedef struct {
    char name[LONGEST_NAME];
    long calls;
} Counter;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int file = -1;

// The header's macros add a version to many names, which is left out.
static Counter *counter_of(const char *function) {
    static Counter counters[COUNTERS];
    size_t length = strnlen(function, LONGEST_NAME - 1), place = 0;
    length -= length > 3 && strcmp(function + length - 3, "_v2") == 0 ? 3 : 0;
    for (size_t i = 0; i < length; i++)
        place = (place * 31 + (unsigned char)function[i]) % COUNTERS;
    for (;; place = (place + 1) % COUNTERS) {
        char *name = counters[place].name;
        if (!*name || (strncmp(name, function, length) == 0 && !name[length])) {
            memcpy(name, function, length);
            return &counters[place];
        }
    }
}

static void open_file(void) {
    const char *path = getenv("GPU_SIM_TRACE");
    if (path && *path && (file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666)) < 0)
        give_up("cannot write %s: %m", path);
}

void gpu_sim_trace(const char *function, const char *format, ...) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_file);
    pthread_mutex_lock(&lock);
    Counter *counter = counter_of(function);
    counter->calls++;
    pthread_mutex_unlock(&lock);
    if (file < 0)
        return;
    char details[512] = "";
    va_list arguments;
    va_start(arguments, format);
    if (format)
        vsnprintf(details, sizeof details, format, arguments);
    va_end(arguments);
    dprintf(file, "%s%s%s\n", counter->name, format ? " " : "", details);
}

long gpu_sim_calls(const char *function) {
    pthread_mutex_lock(&lock);
    long calls = counter_of(function)->calls;
    pthread_mutex_unlock(&lock);
    return calls;
}
