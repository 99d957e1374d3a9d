// Building and reading strings, the same in every locale.
#ifndef FUSEC_SUPPORT_TEXT_H
#define FUSEC_SUPPORT_TEXT_H

#include "support/job.h"

// A growing string. Start with `Text text = {.job = job}`.
typedef struct {
    Job *job;
    char *chars;
    size_t length, capacity;
} Text;

void text_append(Text *text, const char *chars, size_t length);
void text_print(Text *text, const char *format, ...) PRINTF_LIKE(2, 3);
void text_indent(Text *text, int depth);

// In double quotes, with `"`, `\` and line ends escaped as in C.
void text_quote(Text *text, const char *string);

// The shortest digits that read back as `value`; always with a point or an exponent, or `inf`
// or `nan`. With `single`, digits that do so after rounding to float.
void text_number(Text *text, double value, bool single);

// Never NULL.
const char *text_string(const Text *text);

// As strtod, whatever the process's locale.
double read_double(const char *chars, const char **end);

#endif
