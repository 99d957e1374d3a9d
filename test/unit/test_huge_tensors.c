// Tensors of more elements than 32 bits can count. Pages that are only read take no memory, so the
// tests that write such a tensor run only with --full, which also goes past 2^32.
#include "test/unit/api.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

// The data is zeros but for three marks: the first element, one in the last row, and the last.
static const int64_t width = (1 << 20) + 3;
static int64_t rows = (1 << 11) + 1;
enum { FIRST = 1, INNER = 20, LAST = 100, INNER_COLUMN = 77 };

static uint8_t *zeros(int64_t count) {
    void *pages = mmap(NULL, (size_t)count, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_true(pages != MAP_FAILED);
    (void)madvise(pages, (size_t)count, MADV_HUGEPAGE);
    return pages;
}

static int64_t inner_at(void) {
    return (rows - 1) * width + INNER_COLUMN;
}

static int make_data(void **state) {
    uint8_t *data = *state = zeros(rows * width);
    data[0] = FIRST;
    data[inner_at()] = INNER;
    data[rows * width - 1] = LAST;
    return 0;
}

#define U8(data, ...) TENSOR(kDLUInt, 8, data, __VA_ARGS__)

// With sizes that are compiled in, or known only at run time.
static void call(const char *source, bool dynamic, const fusec_argument *arguments, int count,
                 DLTensor result) {
    fusec_function *function =
        function_from(source, (fusec_options){.threads = 2, .dynamic_sizes = dynamic});
    assert_ok(fusec_call(function, arguments, count, &result, 1));
    fusec_function_free(function);
}

static void reduces_all_of_it(void **state) {
    DLTensor x = U8(*state, rows * width);
    for (int dynamic = 0; dynamic < 2; dynamic++) {
        int64_t total = 0;
        call("fn f(x) { return sum(x, 0, true) }", dynamic, ARGS(ARG(x)), I64(&total, 1));
        assert_int_equal(total, FIRST + INNER + LAST);
    }
}

static void counts_past_32_bits(void **state) {
    DLTensor x = U8(*state, rows * width);
    int64_t position = 0;
    call("fn f(x) { return argmax(x, 0, true) }", false, ARGS(ARG(x)), I64(&position, 1));
    assert_int_equal(position, rows * width - 1);
}

static void gathers_from_the_far_end(void **state) {
    enum { N = 35 }; // whole vectors, and a part of one
    int64_t places[] = {0, inner_at(), rows * width - 1, rows * width - 2}, indices[N];
    for (int i = 0; i < N; i++)
        indices[i] = places[i % 4];
    DLTensor x = U8(*state, rows * width), at = I64(indices, N);
    for (int dynamic = 0; dynamic < 2; dynamic++) {
        uint8_t found[N];
        call("fn f(x, at) { return gather(x, 0, at) }", dynamic, ARGS(ARG(x), ARG(at)),
             U8(found, N));
        for (int i = 0; i < N; i++)
            assert_int_equal(found[i], ((uint8_t[]){FIRST, INNER, LAST, 0})[i % 4]);
    }
}

// The lanes of one vector then lie millions of elements apart.
static void reads_a_column(void **state) {
    DLTensor x = U8(*state, rows, width);
    uint8_t *column = malloc((size_t)rows);
    for (int dynamic = 0; dynamic < 2; dynamic++) {
        call("fn f(x) { return x[::-1, -1] + 1 }", dynamic, ARGS(ARG(x)), U8(column, rows));
        for (int64_t i = 0; i < rows; i++)
            assert_int_equal(column[i], i == 0 ? LAST + 1 : 1);
    }
    free(column);
}

static void scans_its_rows(void **state) {
    DLTensor x = U8(*state, rows, width);
    uint8_t *h = malloc((size_t)width);
    for (int dynamic = 0; dynamic < 2; dynamic++) {
        call("fn f(x) { h = zeros_like(x[0]); scan(row in x) { h = h + row }; return h }", dynamic,
             ARGS(ARG(x)), U8(h, width));
        assert_true(h[0] == FIRST && h[1] == 0 && h[INNER_COLUMN] == INNER && h[width - 1] == LAST);
    }
    free(h);
}

// The sum of the result, which starts as zeros, shows whether each element was written.
static void check_written(const char *source, DLTensor x, int64_t total, int last) {
    for (int dynamic = 0; dynamic < 2; dynamic++) {
        DLTensor y = x;
        uint8_t *out = y.data = zeros(rows * width);
        call(source, dynamic, ARGS(ARG(x)), y);
        int64_t found = 0;
        for (int64_t i = 0; i < rows * width; i++)
            found += out[i];
        assert_int_equal(found, total);
        assert_int_equal(out[rows * width - 1], last);
        munmap(out, (size_t)(rows * width));
    }
}

static void maps_each_element(void **state) {
    check_written("fn f(x) { return x + 3 }", U8(*state, rows * width),
                  3 * rows * width + FIRST + INNER + LAST, LAST + 3);
}

static void stacks_a_scans_rows(void **state) {
    check_written("fn f(x) {\n h = zeros_like(x[0]) + 1\n"
                  " return scan(row in x) { h = h + row; yield h }\n}",
                  U8(*state, rows, width), rows * width + rows * FIRST + INNER + LAST, LAST + 1);
}

int main(int count, char **arguments) {
    bool full = count == 2 && strcmp(arguments[1], "--full") == 0;
    if (count > 1 && !full) {
        (void)fprintf(stderr, "usage: %s [--full]\n", arguments[0]);
        return 2;
    }
    const struct CMUnitTest reading[] = {
        cmocka_unit_test(reduces_all_of_it),        cmocka_unit_test(counts_past_32_bits),
        cmocka_unit_test(gathers_from_the_far_end), cmocka_unit_test(reads_a_column),
        cmocka_unit_test(scans_its_rows),
    };
    const struct CMUnitTest writing[] = {
        cmocka_unit_test(maps_each_element),
        cmocka_unit_test(stacks_a_scans_rows),
    };
    rows = full ? (1 << 12) + 1 : rows;
    int failures = cmocka_run_group_tests(reading, make_data, NULL);
    return failures + (full ? cmocka_run_group_tests(writing, make_data, NULL) : 0);
}
