// Compiling a module's source for the host, and finding its lines again.
#include "test/gpu/cubin.h"
#include "test/gpu/driver/module.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DEEPEST_BACKTRACE = 32 };

// Without optimisation it compiles soonest, and every access and barrier stays as it is written.
// AddressSanitizer's instrumentation is made to call kernel/support.c before each access.
#define COMPILER_OPTIONS                                                                  \
    "-std=c++17", "-O0", "-gdwarf-4", "-g1", "-pipe", "-fPIC", "-shared", "-nostdlib",    \
        "-fvisibility=hidden", "-fno-exceptions", "-fno-stack-protector", "-fno-builtin", \
        "-ffp-contract=off", "-Werror=stack-usage=900000",                                \
        "-fsanitize=kernel-address,bounds-strict",                                        \
        "--param=asan-instrumentation-with-call-threshold=0", "--param=asan-stack=0",     \
        "--param=asan-globals=0"

// With none of the environment but PATH, since a preloaded sanitizer would slow or fail it.
static bool run_program(const char *const arguments[], int output) {
    char *path = formatted("PATH=%s", getenv("PATH") ? getenv("PATH") : "/usr/bin:/bin");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    pid_t child = 0;
    int status = -1;
    if (posix_spawnp(&child, arguments[0], &actions, NULL, (char *const *)arguments,
                     (char *[]){path, NULL}) == 0)
        TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    posix_spawn_file_actions_destroy(&actions);
    free(path);
    return status == 0;
}

// Of all but the source that goes into a module.
static Key key_of_tools(void) {
    static Key key;
    const char *const options[] = {HOST_COMPILER, COMPILER_OPTIONS};
    const char *const files[] = {KERNEL_FOLDER "/device.hpp", KERNEL_FOLDER "/machine.h",
                                 KERNEL_SUPPORT};
    if (*key.hex)
        return key;
    for (size_t i = 0; i < sizeof options / sizeof *options; i++)
        key = key_after(key, options[i], strlen(options[i]));
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        Bytes content = read_file(files[i]);
        if (!content.bytes)
            give_up("cannot read %s: %m", files[i]);
        key = key_after(key, content.bytes, content.size);
        free(content.bytes);
    }
    return key;
}

static char *host_source(const void *cubin, int arch, const char *source, const char *source_path) {
    char *translated = translate(source);
    char *text = formatted("#define __CUDA_ARCH__ %d0\n#line 1 \"%s\"\n%s\n#line 1 \"entries\"\n",
                           arch, source_path, translated);
    free(translated);
    CubinKernel kernel;
    for (int i = 0; cubin_kernel(cubin, i, &kernel); i++) {
        char *longer = formatted("%sKERNEL_ENTRY(%s)\n", text, kernel.name);
        free(text);
        text = longer;
    }
    return text;
}

static void build(Key key, char *text, const char *path) {
    store_write(key, ".cpp", (Bytes){text, strlen(text)});
    char *input = store_path(key, ".cpp"), *draft = store_draft_path(key, ".so");
    const char *header = KERNEL_FOLDER "/device.hpp";
    const char *const command[] = {HOST_COMPILER, COMPILER_OPTIONS,
                                   "-include",    header,
                                   input,         KERNEL_SUPPORT,
                                   "-lm",         "-o",
                                   draft,         NULL};
    if (!run_program(command, STDERR_FILENO) || rename(draft, path) != 0)
        give_up("%s did not compile for the host; %s may lack a word of CUDA C", input, header);
    free(input);
    free(draft);
}

void *compile_for_host(const void *cubin, int arch, const char *source, const char *source_path) {
    char *text = host_source(cubin, arch, source, source_path);
    Key key = key_after(key_of_tools(), text, strlen(text));
    char *path = store_path(key, ".so");
    if (access(path, R_OK) != 0)
        build(key, text, path);
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        give_up("%s", dlerror());
    free(text);
    free(path);
    return library;
}

// Lines.

static void print_line(FILE *out, CUmodule module, const Dl_info *code, const void *address) {
    char offset[32], line[4096];
    snprintf(offset, sizeof offset, "%tx", (const char *)address - 1 - (char *)code->dli_fbase);
    FILE *answer = tmpfile();
    if (!answer)
        return;
    run_program((const char *[]){"addr2line", "-e", code->dli_fname, offset, NULL}, fileno(answer));
    rewind(answer);
    if (fgets(line, sizeof line, answer) && strstr(line, strrchr(module->source_path, '/')))
        fprintf(out, "\n    at %.*s", (int)strcspn(line, "(\n"), line);
    fclose(answer);
}

char *source_lines(CUmodule module) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        give_up("the host is out of memory");
    void *addresses[DEEPEST_BACKTRACE];
    Dl_info own, code;
    dladdr(module->machine, &own);
    for (int i = 0, count = backtrace(addresses, DEEPEST_BACKTRACE); i < count; i++)
        if (dladdr(addresses[i], &code) && code.dli_fbase == own.dli_fbase)
            print_line(out, module, &code, addresses[i]);
    fclose(out);
    return text;
}
