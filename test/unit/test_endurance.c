// A process that compiles and releases for ever does not grow. A leak checker would not show that:
// what piles up in LLVM's tables stays reachable, and mapped code is not on the heap.
#include "test/unit/api.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The first rounds fill the list of variants, and the allocator's lists of free blocks.
enum { WARM_UP = 100, SLACK_BYTES = 32 << 10 };
static int rounds = 200;

typedef struct {
    int64_t heap_bytes, code_bytes, files;
} Usage;

static int64_t executable_bytes(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    assert_non_null(maps);
    int64_t bytes = 0;
    for (char line[4400], *at = NULL; fgets(line, sizeof line, maps);) {
        uint64_t start = strtoull(line, &at, 16), end = strtoull(at + 1, &at, 16);
        bytes += strncmp(at, " r-x", 4) == 0 ? (int64_t)(end - start) : 0;
    }
    (void)fclose(maps);
    return bytes;
}

static int64_t open_files(void) {
    int64_t count = 0;
    for (int file = 0; file < 1024; file++)
        count += fcntl(file, F_GETFD) >= 0;
    return count;
}

static Usage usage(void) {
    struct mallinfo2 heap = mallinfo2();
    return (Usage){(int64_t)(heap.uordblks + heap.hblkhd), executable_bytes(), open_files()};
}

static void assert_flat(void (*work)(fusec_function *, int round), fusec_function *function) {
    for (int round = 0; round < WARM_UP; round++)
        work(function, round);
    Usage before = usage();
    for (int round = WARM_UP; round < WARM_UP + rounds; round++)
        work(function, round);
    Usage after = usage();
    print_message("in %d rounds the heap went from %lld to %lld bytes\n", rounds,
                  (long long)before.heap_bytes, (long long)after.heap_bytes);
    assert_true(after.heap_bytes <= before.heap_bytes + SLACK_BYTES);
    assert_int_equal(after.code_bytes, before.code_bytes);
    assert_int_equal(after.files, before.files);
}

static const char source[] = "fn f(x, const k) { return x + k }";

static void add_constant(fusec_function *function, int round) {
    float in = 0.5F, out = 0;
    DLTensor x = F32(&in, 1);
    assert_ok(
        fusec_call(function, ARGS(ARG(x), {FUSEC_ARG_INT, .integer = round}), &F32(&out, 1), 1));
    assert_true(out == in + (float)round);
}

static void create_and_free(fusec_function *unused, int round) {
    (void)unused;
    fusec_function *function = function_from(source, (fusec_options){0});
    add_constant(function, round);
    assert_int_equal(fusec_function_counter(function, FUSEC_COUNTER_COMPILATIONS), 1);
    fusec_function_free(function);
}

static void new_functions_leave_nothing_behind(void **state) {
    (void)state;
    assert_flat(create_and_free, NULL);
}

static void dropped_variants_leave_nothing_behind(void **state) {
    (void)state;
    fusec_function *function = function_from(source, (fusec_options){.no_disk_cache = 1});
    assert_flat(add_constant, function);
    assert_int_equal(fusec_function_counter(function, FUSEC_COUNTER_COMPILATIONS),
                     WARM_UP + rounds);
    fusec_function_free(function);
}

int main(int count, char **arguments) {
    if (count == 2 && strcmp(arguments[1], "--full") == 0) {
        rounds = 10000;
    } else if (count > 1) {
        (void)fprintf(stderr, "usage: %s [--full]\n", arguments[0]);
        return 2;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(new_functions_leave_nothing_behind),
        cmocka_unit_test(dropped_variants_leave_nothing_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
