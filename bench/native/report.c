#include "report.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { MAX_COLUMNS = 16, NAME_WIDTH = 30, FIGURE_WIDTH = 8, CACHE_LINE = 64, HUGE_PAGE = 2 << 20 };

// The table that standard output is in the middle of.
static int widths[MAX_COLUMNS], column_count, column;
static bool complained;

void table_begin(const char *title, const char *headings) {
    printf("\n## %s\n\n", title);
    column = column_count = 0;
    for (const char *at = headings; *at; at += *at == '|') {
        int length = (int)strcspn(at, "|");
        int least = column_count ? FIGURE_WIDTH : NAME_WIDTH;
        widths[column_count] = length > least ? length : least;
        printf("| %-*.*s ", widths[column_count++], length, at);
        at += length;
    }
    puts("|");
    for (int i = 0; i < column_count; i++) {
        fputs("|-", stdout);
        for (int dash = 0; dash < widths[i]; dash++)
            putchar('-');
        putchar(i ? ':' : '-');
    }
    puts("|");
    fflush(stdout);
}

void table_cell(const char *format, ...) {
    char text[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    printf("| %*s ", column ? widths[column] : -widths[column], text);
    if (++column == column_count) {
        column = 0;
        puts("|");
        fflush(stdout);
    }
}

static void print_beside_target(const char *format, double figure, double target, bool holds) {
    char text[32];
    snprintf(text, sizeof text, format, figure);
    table_cell("%s", text);
    snprintf(text, sizeof text, format, target);
    table_cell("%s%s", target ? text : "", target && !holds ? " MISS" : "");
}

void table_at_least(const char *format, double figure, double target) {
    print_beside_target(format, figure, target, figure >= target);
}

void table_at_most(const char *format, double figure, double target) {
    print_beside_target(format, figure, target, figure <= target);
}

static void print_error(const char *format, va_list arguments) {
    fputs("fusec-bench: error: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
}

bool complain(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_error(format, arguments);
    va_end(arguments);
    complained = true;
    return false;
}

bool has_complained(void) {
    return complained;
}

void die(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_error(format, arguments);
    va_end(arguments);
    exit(1);
}

void *allocate(size_t bytes) {
    void *memory = NULL;
    size_t alignment = bytes >= HUGE_PAGE ? HUGE_PAGE : CACHE_LINE;
    if (posix_memalign(&memory, alignment, bytes ? bytes : 1) != 0)
        die("out of memory for %zu bytes", bytes);
    if (alignment == HUGE_PAGE)
        (void)madvise(memory, bytes, MADV_HUGEPAGE);
    return memset(memory, 0, bytes);
}
