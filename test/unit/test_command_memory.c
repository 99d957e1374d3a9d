// What the command does when memory runs out. The linker puts this file's main before the
// command's, which can then run many times in one process.
#include "codegen/ptx/backend.h"
#include "support/table.h"
#include "test/unit/api.h"
#include "test/unit/scarce.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_WORDS = 24, LINE_BYTES = 512 };

int command_main(int argc, char **argv) __asm__("__real_main");
int test_main(void) __asm__("__wrap_main");
Code quick_ptx_compile(Job *job, const char *source, const Gpu *gpu,
                       GpuCodeForm form) __asm__("__wrap_ptx_compile");

// NVRTC is too slow to run a hundred times, and may be absent. Its input stands for its output.
Code quick_ptx_compile(Job *job, const char *source, const Gpu *gpu, GpuCodeForm form) {
    (void)job, (void)gpu, (void)form;
    return (Code){source, strlen(source)};
}

static const char model[] = "fn cell(x: [T, 2], h: [2], w: [2, 2], n: i64) -> (y, h_n) {\n"
                            "  y = scan(xt in x[:n]) { h = xt + h @ w; yield h }\n"
                            "  return y, h\n"
                            "}\n"
                            "fn product(x: [2, 2], w: [2, 2]) { return x @ w }\n"
                            "fn twice(x: [N]) { return x + x }\n"
                            "fn kinks(w) { return relu(w) - relu(-w) }\n";

// All that a command leaves behind. It saves its files, and any temporary ones, in out/.
typedef struct {
    int status;
    uint64_t printed, saved; // hashes
    char message[LINE_BYTES];
} Outcome;

static void write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    assert_true(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static uint64_t hash_of_file(const char *path) {
    uint64_t hash = hash_string(path);
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    for (int byte; (byte = getc_unlocked(file)) != EOF;)
        hash = hash * 0x100000001B3 + (uint64_t)byte;
    assert_int_equal(fclose(file), 0);
    return hash;
}

// Returns the hash of all that was there, hidden drafts too.
static uint64_t empty_the_folder(void) {
    uint64_t hash = 0;
    glob_t found = {0};
    (void)glob("out/{*/*,*,.f*}", GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        hash += hash_of_file(found.gl_pathv[i]);
        assert_int_equal(remove(found.gl_pathv[i]), 0);
    }
    globfree(&found);
    return hash;
}

static void write_old_files(void) {
    const char *paths[] = {"out/m.o", "out/m.a", "out/m.so", "out/m.ptx", "out/m.h", "out/y.npy"};
    for (int i = 0; i < COUNT(paths); i++)
        write_file(paths[i], "// Made by `fusec build` long ago");
}

// Returns a copy of the descriptor as it was.
static int redirect(int descriptor, const char *path) {
    assert_int_equal(fflush(NULL), 0);
    int kept = dup(descriptor), file = open(path, O_WRONLY | O_CREAT | O_TRUNC, S_IRWXU);
    assert_true(kept >= 0 && dup2(file, descriptor) >= 0 && close(file) == 0);
    return kept;
}

static void restore(int descriptor, int kept) {
    assert_true(fflush(NULL) == 0 && dup2(kept, descriptor) >= 0 && close(kept) == 0);
}

static int run_line(const char *line) {
    char text[LINE_BYTES], *rest = text, *words[MOST_WORDS];
    (void)snprintf(text, sizeof text, "fusec %s", line);
    int count = 0;
    while ((words[count] = strsep(&rest, " ")))
        assert_true(++count < MOST_WORDS);
    int out = redirect(STDOUT_FILENO, "printed"), err = redirect(STDERR_FILENO, "message");
    int status = command_main(count, words);
    restore(STDOUT_FILENO, out);
    restore(STDERR_FILENO, err);
    return status;
}

static Outcome outcome_of(const char *line) {
    write_old_files();
    int64_t held = count_held();
    heap.requests = 0;
    heap.has_refused = false;
    Outcome outcome = {.status = run_line(line)};
    assert_int_equal(count_held(), held);
    outcome.printed = hash_of_file("printed");
    outcome.saved = empty_the_folder();
    FILE *file = fopen("message", "r");
    assert_true(file && fread(outcome.message, 1, LINE_BYTES - 1, file) < LINE_BYTES);
    assert_int_equal(fclose(file), 0);
    return outcome;
}

static uint64_t old_files;

// The command must do all its work, as it can without the disk cache, or else none of it.
static void assert_all_or_nothing(const char *line, const Outcome *whole) {
    Outcome got = outcome_of(line);
    bool is_whole = got.status == 0 && got.printed == whole->printed && got.saved == whole->saved;
    bool is_clean = got.status == 1 && got.printed == hash_string("printed") &&
                    got.saved == old_files && strstr(got.message, "error: out of memory");
    if (!is_whole && !(is_clean && heap.has_refused))
        fail_msg("`fusec %s` gave status %d: %s", line, got.status, got.message);
}

static Outcome with_enough_memory(const char *line) {
    Outcome whole = outcome_of(line);
    if (whole.status != 0)
        fail_msg("`fusec %s` failed: %s", line, whole.message);
    return whole;
}

// A place is refused once in all, so the lines that reach most places before LLVM come first.
static const char *const lines[] = {
    "build m.fuse --fn cell --grad --checkpoint --wrt w --arch sm_90 -o out/m.ptx",
    "build m.fuse --fn product --inputs . --arch sm_90 -o out/m.ptx --depfile out/m.d",
    "build m.fuse --fn cell --weights w --threads 2 --target aarch64 -o out/m.o",
    "build m.fuse --fn product w=w.npy --target wasm32 -o out/m.a",
    "build m.fuse --fn twice x=f32[N] --dim N=1 -o out/m.so",
    "run m.fuse --fn cell x=f32[3,2] h=f32[2] w=w.npy n=2 --device ref -o out",
    "run m.fuse --fn twice x=f32[3] --grad --wrt x --cotangent out=f64[3] -o out/new",
    "run m.fuse --fn product x=f32[2,2] --inputs .",
    "check m.fuse --fn kinks w=w.npy",
    "emit m.fuse --fn twice x=f32[3] --to asm",
    "explain m.fuse --fn product x=f32[2,2] w=w.npy --grad --json",
    "show relu",
    "build --help",
};

static void any_place_may_run_out(void **state) {
    (void)state;
    for (int i = 0; i < COUNT(lines); i++) {
        Outcome whole = with_enough_memory(lines[i]);
        heap.refuses_sites = true;
        do
            assert_all_or_nothing(lines[i], &whole);
        while (heap.has_refused);
        heap.refuses_sites = false;
    }
    print_message("%d places ran out of memory\n", heap.site_count);
    assert_true(heap.site_count > 100);
}

// Under AddressSanitizer each of a job's many small allocations is a request, so only some are
// refused there.
static void any_request_may_be_refused(void **state) {
    (void)state;
    for (int i = 0; i < COUNT(lines); i++) {
        Outcome whole = with_enough_memory(lines[i]);
        int64_t total = heap.requests;
        for (heap.refused = 1; heap.refused <= total; heap.refused += 1 + IS_SANITIZED * total / 10)
            assert_all_or_nothing(lines[i], &whole);
        heap.refused = 0;
    }
}

static int make_files(void **state) {
    (void)state;
    fusec_call(NULL, NULL, 0, NULL, 0); // from here on the thread has one message
    assert_true(mkdir("out", S_IRWXU) == 0 && setenv("TMPDIR", "out", true) == 0);
    write_file("m.fuse", model);
    assert_int_equal(run_line("run --fn eye n=2 --device ref -o ."), 0);
    assert_int_equal(rename("out.npy", "w.npy"), 0);
    write_old_files();
    old_files = empty_the_folder();
    return 0;
}

int test_main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_place_may_run_out),
        cmocka_unit_test(any_request_may_be_refused),
    };
    return cmocka_run_group_tests(tests, make_files, NULL);
}
