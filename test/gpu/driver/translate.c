// Rewriting the two things in CUDA C that no macro can: `asm` statements and shared arrays.
#include "test/gpu/driver/module.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_OPERANDS = 10 };

typedef struct {
    const char *start;
    int length;
} Span;

static bool is_name_char(char c) {
    return isalnum((unsigned char)c) || c == '_';
}

static bool starts_with_word(const char *at, const char *word) {
    return strncmp(at, word, strlen(word)) == 0 && !is_name_char(at[strlen(word)]);
}

static const char *find(const char *at, char wanted) {
    const char *found = strchr(at, wanted);
    if (!found)
        give_up("a kernel's source is not understood at: %.60s", at);
    return found;
}

// Of the parenthesis at `open`, with no string in between.
static const char *closing(const char *open) {
    const char *at = open;
    for (int depth = 1; depth > 0; depth += *at == '(' ? 1 : -1)
        at = strpbrk(at + 1, "()");
    return at;
}

// asm("a.b %0, [%1];" : "=r"(x) : "l"(y)) becomes ptx_a_b(x, y). Gives the end of the statement.
static const char *translate_asm(FILE *out, const char *start) {
    const char *text = find(start, '"') + 1, *text_end = find(text, '"'), *at = text_end + 1;
    Span operands[MOST_OPERANDS] = {0};
    for (int count = 0; *at != ')'; at++) {
        if (*at == '"')
            at = find(at + 1, '"');
        if (*at == '(' && count < MOST_OPERANDS) {
            operands[count++] = (Span){at, (int)(closing(at) + 1 - at)};
            at = closing(at);
        }
    }
    fputs("ptx_", out);
    for (; text < text_end && *text != ' ' && *text != ';'; text++)
        fputc(is_name_char(*text) ? *text : '_', out);
    fputc('(', out);
    for (const char *separator = ""; text < text_end; text++) {
        if (*text != '%' || !isdigit((unsigned char)text[1]))
            continue;
        Span operand = operands[text[1] - '0'];
        fprintf(out, "%s%.*s", separator, operand.length, operand.start);
        separator = ", ";
    }
    fputc(')', out);
    for (; start < at; start++)
        if (*start == '\n')
            fputc('\n', out);
    return at + 1;
}

// `extern __shared__ T name[];`, on a line of its own, becomes a macro for the block's memory.
static const char *translate_shared(FILE *out, const char *type) {
    const char *bracket = find(type, '['), *name = bracket;
    while (is_name_char(name[-1]))
        name--;
    fprintf(out, "#define %.*s ((%.*s *)::gpu_sim::machine.shared)", (int)(bracket - name), name,
            (int)(name - type), type);
    return find(bracket, ';') + 1;
}

char *translate(const char *source) {
    static const char shared[] = "extern __shared__";
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        give_up("the host is out of memory");
    for (const char *at = source; *at;) {
        const char *end = at + 1;
        if (starts_with_word(at, "asm")) {
            at = translate_asm(out, at);
            continue;
        }
        if (starts_with_word(at, shared)) {
            at = translate_shared(out, at + strlen(shared));
            continue;
        }
        if (at[0] == '/' && at[1] == '/')
            end = strchrnul(at, '\n');
        while (is_name_char(*at) && is_name_char(*end))
            end++;
        fwrite(at, 1, (size_t)(end - at), out);
        at = end;
    }
    fclose(out);
    return text;
}
