#include "test/gpu/store.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

void give_up(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("gpu-sim: cannot go on: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

void *must_allocate(size_t bytes) {
    void *memory = calloc(1, bytes ? bytes : 1);
    if (!memory)
        give_up("the host is out of memory");
    return memory;
}

char *formatted(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0)
        give_up("the host is out of memory");
    va_end(arguments);
    return text;
}

Bytes read_file(const char *path) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return (Bytes){0};
    struct stat status;
    if (fstat(fileno(file), &status) != 0)
        give_up("cannot read %s: %m", path);
    Bytes content = {must_allocate((size_t)status.st_size + 1), (size_t)status.st_size};
    if (fread(content.bytes, 1, content.size, file) != content.size)
        give_up("cannot read %s: %m", path);
    fclose(file);
    return content;
}

Key key_of(const void *bytes, size_t size) {
    XXH128_hash_t hash = XXH3_128bits(bytes, size);
    Key key;
    snprintf(key.hex, sizeof key.hex, "%016llx%016llx", (unsigned long long)hash.high64,
             (unsigned long long)hash.low64);
    return key;
}

Key key_after(Key first, const void *bytes, size_t size) {
    Key both[] = {first, key_of(bytes, size)};
    return key_of(both, sizeof both);
}

static const char *folder(void) {
    const char *chosen = getenv("GPU_SIM_STORE");
    return chosen && *chosen ? chosen : DEFAULT_STORE;
}

char *store_path(Key key, const char *suffix) {
    return formatted("%s/%s%s", folder(), key.hex, suffix);
}

char *store_draft_path(Key key, const char *suffix) {
    mkdir(folder(), 0777);
    return formatted("%s/%s.%d%s", folder(), key.hex, (int)gettid(), suffix);
}

Bytes store_read(Key key, const char *suffix) {
    char *path = store_path(key, suffix);
    Bytes content = read_file(path);
    free(path);
    return content;
}

void store_write(Key key, const char *suffix, Bytes content) {
    char *draft = store_draft_path(key, suffix), *path = store_path(key, suffix);
    FILE *file = fopen(draft, "wbe");
    if (!file || fwrite(content.bytes, 1, content.size, file) != content.size ||
        fclose(file) != 0 || rename(draft, path) != 0)
        give_up("cannot write %s: %m", path);
    free(draft);
    free(path);
}
