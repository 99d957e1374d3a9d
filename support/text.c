#include "support/text.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void reserve(Text *text, size_t more) {
    if (text->length + more < text->capacity)
        return;
    size_t capacity = 2 * (text->length + more) + 64;
    char *chars = job_alloc(text->job, capacity, 1);
    if (text->chars)
        memcpy(chars, text->chars, text->length);
    text->chars = chars;
    text->capacity = capacity;
}

void text_append(Text *text, const char *chars, size_t length) {
    reserve(text, length);
    memcpy(text->chars + text->length, chars, length);
    text->length += length;
    text->chars[text->length] = '\0';
}

void text_print(Text *text, const char *format, ...) {
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    const char *chars = line;
    if (length >= (int)sizeof line) {
        va_start(arguments, format);
        chars = job_vformat(text->job, format, arguments);
        va_end(arguments);
    }
    text_append(text, chars, length < 0 ? 0 : (size_t)length);
}

void text_indent(Text *text, int depth) {
    text_print(text, "%*s", 2 * depth, "");
}

void text_quote(Text *text, const char *string) {
    text_append(text, "\"", 1);
    for (const char *at = string; *at; at++) {
        if (*at == '"' || *at == '\\' || *at == '\n')
            text_append(text, "\\", 1);
        text_append(text, *at == '\n' ? "n" : at, 1);
    }
    text_append(text, "\"", 1);
}

// Switches this thread alone to the C locale, which the C library keeps without allocating.
static locale_t enter_c_locale(void) {
    return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

static void leave_c_locale(locale_t previous) {
    locale_t ours = uselocale(previous);
    if (ours != previous)
        freelocale(ours);
}

void text_number(Text *text, double value, bool single) {
    if (!isfinite(value)) {
        text_print(text, "%s", isnan(value) ? "nan" : value > 0 ? "inf" : "-inf");
        return;
    }
    char digits[32];
    locale_t previous = enter_c_locale();
    for (int precision = 6; precision <= 17; precision++) {
        (void)snprintf(digits, sizeof digits, "%.*g", precision, value);
        double back = strtod(digits, NULL);
        if (single ? (float)back == (float)value : back == value)
            break;
    }
    leave_c_locale(previous);
    text_print(text, "%s%s", digits, strpbrk(digits, ".e") ? "" : ".0");
}

const char *text_string(const Text *text) {
    return text->chars ? text->chars : "";
}

double read_double(const char *chars, const char **end) {
    char *stop = NULL;
    locale_t previous = enter_c_locale();
    double value = strtod(chars, &stop);
    leave_c_locale(previous);
    if (end)
        *end = stop;
    return value;
}
