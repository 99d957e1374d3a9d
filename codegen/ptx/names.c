// Names in the printed source. Those that come from the user's text end in `_`, which keeps them
// apart from keywords, from CUDA's names and from ours.
#include "codegen/ptx/printer.h"

#include <string.h>

enum { LONGEST_NAME = 40 };

static bool is_letter(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

const char *c_identifier(Job *job, const char *wanted) {
    Text text = {.job = job};
    bool has_gap = false;
    for (const char *c = wanted; *c && text.length < LONGEST_NAME; c++) {
        if (is_letter(*c) || is_digit(*c)) {
            const char *before = text.length ? has_gap ? "_" : "" : is_digit(*c) ? "t" : "";
            text_print(&text, "%s%c", before, *c);
        }
        has_gap = !is_letter(*c) && !is_digit(*c);
    }
    return text.length ? text_string(&text) : "unnamed";
}

// A backslash, or the trigraph for one, would join the next line to the comment.
const char *c_comment(Job *job, const char *wanted) {
    char *comment = job_format(job, "%s", wanted);
    for (char *c = comment; *c; c++)
        if (*c < ' ' || *c > '~' || *c == '\\' || *c == '?')
            *c = '_';
    return comment;
}

static bool same_name(const void *a, const void *b) {
    return strcmp(a, b) == 0;
}

static const char *name_after(Printer *p, const char *wanted) {
    const char *stem = c_identifier(p->job, wanted);
    char *name = job_format(p->job, "%s_", stem);
    for (int n = 2; table_find(&p->user_names, hash_string(name), same_name, name); n++)
        name = job_format(p->job, "%s_%d_", stem, n);
    table_insert(p->job, &p->user_names, hash_string(name), name);
    return name;
}

static const char *numbered(Printer *p, const char *stem) {
    return job_format(p->job, "%s%d", stem, p->name_count++);
}

const char *c_name_temporary(Printer *p) {
    return numbered(p, "v");
}

const char *c_name_value(Printer *p, const Inst *inst) {
    return p->names[inst->id] = inst->kind == INST_FOR        ? numbered(p, "k")
                                : inst->comment               ? name_after(p, inst->comment)
                                : inst->kind == INST_VARIABLE ? numbered(p, "var")
                                                              : c_name_temporary(p);
}

const char *c_stored_type(DType dtype) {
    return dtype_name(dtype == DTYPE_BOOL ? DTYPE_U8 : dtype);
}

const char *c_value_type(Job *job, ValueType type) {
    return type.lanes == 1
               ? dtype_name(type.dtype)
               : job_format(job, "Lanes<%s, %d>", c_stored_type(type.dtype), type.lanes);
}
