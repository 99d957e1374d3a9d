// NumPy's .npy format: a mark, a version, a header that is a Python dictionary, and the elements.
#include "runtime/files/npy.h"

#include "runtime/files/formats.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAGIC_BYTES = sizeof NPY_MAGIC - 1, HEADER_ALIGNMENT = 64, HEADER_LIMIT = 1 << 20 };

// NumPy has no bf16.
static const char *const type_codes[DTYPE_COUNT] = {
    [DTYPE_BOOL] = "b1", [DTYPE_U8] = "u1",  [DTYPE_I8] = "i1",
    [DTYPE_I16] = "i2",  [DTYPE_I32] = "i4", [DTYPE_I64] = "i8",
    [DTYPE_F16] = "f2",  [DTYPE_F32] = "f4", [DTYPE_F64] = "f8",
};

typedef struct {
    Reader *reader;
    const char *at;
    bool has_type, has_order, has_shape;
    bool big_endian, fortran_order;
} Header;

static _Noreturn void fail_damaged(const Header *header) {
    reader_fail(header->reader, "its header is damaged");
}

static bool accept(Header *header, const char *token) {
    header->at += strspn(header->at, " \t\r\n");
    if (strncmp(header->at, token, strlen(token)) != 0)
        return false;
    header->at += strlen(token);
    return true;
}

static void expect(Header *header, const char *token) {
    if (!accept(header, token))
        fail_damaged(header);
}

// After an item of a list in brackets: whether another follows. A last comma is allowed.
static bool more_items(Header *header, const char *closer) {
    if (accept(header, ","))
        return !accept(header, closer);
    expect(header, closer);
    return false;
}

static const char *parse_string(Header *header) {
    if (!accept(header, "'"))
        expect(header, "\"");
    const char *start = header->at, *end = strchr(start, start[-1]);
    if (!end)
        fail_damaged(header);
    header->at = end + 1;
    return job_format(header->reader->job, "%.*s", (int)(end - start), start);
}

static const char *describe_kind(char kind) {
    switch (kind) {
    case 'O': return "Python objects";
    case 'c': return "complex numbers";
    case 'S':
    case 'U': return "strings";
    case 'M':
    case 'm': return "dates or times";
    case 'u': return "unsigned integers of more than 8 bits";
    case 'V': return "raw bytes, which is how NumPy saves bfloat16 and float8";
    case 'f': return "floats of an unusual width";
    default: return "elements of an unknown kind";
    }
}

static void parse_type(Header *header) {
    const char *advice = "convert it with astype() to bool, uint8, int8 to int64 or float16 to "
                         "float64";
    if (accept(header, "["))
        reader_fail(header->reader, "it holds records, which are not supported; %s", advice);
    const char *type = parse_string(header);
    const char *code = type + strspn(type, "<>|=");
    header->big_endian = type[0] == '>' || (type[0] != '<' && HOST_IS_BIG_ENDIAN);
    header->has_type = true;
    for (int i = 0; i < DTYPE_COUNT; i++) {
        if (type_codes[i] && strcmp(code, type_codes[i]) == 0) {
            header->reader->tensor.dtype = (DType)i;
            return;
        }
    }
    reader_fail(header->reader, "it holds %s ('%s'), which are not supported; %s",
                describe_kind(code[0]), type, advice);
}

static void parse_order(Header *header) {
    header->fortran_order = accept(header, "True");
    if (!header->fortran_order)
        expect(header, "False");
    header->has_order = true;
}

static void parse_shape(Header *header) {
    expect(header, "(");
    for (bool more = !accept(header, ")"); more; more = more_items(header, ")")) {
        char *end = NULL;
        errno = 0;
        int64_t size = strtoll(header->at, &end, 10);
        if (end == header->at || size < 0 || errno)
            fail_damaged(header);
        header->at = end;
        accept(header, "L"); // from Python 2
        reader_add_dim(header->reader, size);
    }
    header->has_shape = true;
}

static void parse_dictionary(Header *header) {
    expect(header, "{");
    do {
        const char *key = parse_string(header);
        expect(header, ":");
        if (strcmp(key, "descr") == 0 && !header->has_type)
            parse_type(header);
        else if (strcmp(key, "fortran_order") == 0 && !header->has_order)
            parse_order(header);
        else if (strcmp(key, "shape") == 0 && !header->has_shape)
            parse_shape(header);
        else
            fail_damaged(header);
    } while (more_items(header, "}"));
    if (!header->has_type || !header->has_order || !header->has_shape ||
        tensor_bytes(&header->reader->tensor) < 0)
        fail_damaged(header);
}

static Header take_header(Reader *reader) {
    unsigned char start[MAGIC_BYTES + 2];
    reader_take(reader, start, sizeof start, "header");
    if (memcmp(start, NPY_MAGIC, MAGIC_BYTES) != 0)
        reader_fail(reader, "this is not an .npy array");
    int version = start[MAGIC_BYTES];
    if (version < 1 || version > 3)
        reader_fail(reader, "version %d of the .npy format is not supported", version);

    Header header = {.reader = reader};
    int64_t length = (int64_t)reader_take_little_endian(reader, version == 1 ? 2 : 4, "header");
    if (length > HEADER_LIMIT)
        fail_damaged(&header);
    char *text = NEW_ARRAY(reader->job, char, length + 1);
    reader_take(reader, text, length, "header");
    header.at = text;
    parse_dictionary(&header);
    return header;
}

static void make_row_major(TensorPool *pool, Tensor *tensor) {
    size_t width = (size_t)dtype_bytes(tensor->dtype);
    char *rows = tensor_pool_alloc(pool, (size_t)tensor_bytes(tensor));
    int64_t count = tensor_elements(tensor);
    for (int64_t from = 0; from < count; from++) {
        int64_t to = 0, rest = from;
        for (int d = 0; d < tensor->rank; d++) {
            to = to * tensor->dims[d] + rest % tensor->dims[d];
            rest /= tensor->dims[d];
        }
        memcpy(rows + (size_t)to * width, (char *)tensor->data + (size_t)from * width, width);
    }
    tensor->data = rows;
}

void npy_read(Reader *reader) {
    if (!reader->member && (reader->key || !reader->pool))
        reader_fail(reader, "an .npy file holds one tensor and no names; give it as NAME=FILE");
    Header header = take_header(reader);
    int64_t extra = reader->left - tensor_bytes(&reader->tensor);
    if (extra > 0)
        reader_fail(reader, "it is %" PRId64 " bytes longer than its header says", extra);
    reader_take_elements(reader, header.big_endian);
    if (header.fortran_order && reader->with_data)
        make_row_major(reader->pool, &reader->tensor);
}

static void open_and_read(Job *job, void *data) {
    (void)job;
    reader_open(data);
    npy_read(data);
}

Tensor npy_load(TensorPool *pool, const char *path) {
    Reader reader = {.job = pool->job, .path = path, .pool = pool, .with_data = true};
    Failure failure = job_run(pool->job, open_and_read, &reader);
    if (reader.stream)
        (void)fclose(reader.stream);
    job_pass_on(pool->job, failure);
    return reader.tensor;
}

typedef struct {
    const Tensor *tensor;
    Text header;
} Contents;

static Text make_header(Job *job, const Tensor *tensor, DType dtype) {
    Text fields = {.job = job};
    const char *order = dtype_bytes(dtype) == 1 ? "|" : HOST_IS_BIG_ENDIAN ? ">" : "<";
    text_print(&fields, "{'descr': '%s%s', 'fortran_order': False, 'shape': (", order,
               type_codes[dtype]);
    for (int d = 0; d < tensor->rank; d++)
        text_print(&fields, "%s%" PRId64, d ? ", " : "", tensor->dims[d]);
    text_print(&fields, "%s), }", tensor->rank == 1 ? "," : "");

    // Spaces and a line end bring the data to its alignment.
    int prefix = MAGIC_BYTES + 4;
    int padded = ((prefix + (int)fields.length) / HEADER_ALIGNMENT + 1) * HEADER_ALIGNMENT - prefix;
    Text header = {.job = job};
    text_print(&header, NPY_MAGIC "%c%c%c%c%-*s\n", 1, 0, padded & 0xFF, padded >> 8, padded - 1,
               text_string(&fields));
    return header;
}

static int write_widened(int file, const Tensor *tensor) {
    float wide[4096];
    int error = 0;
    for (int64_t done = 0, count = tensor_elements(tensor); done < count && !error;) {
        int filled = 0;
        while (filled < COUNT_OF(wide) && done < count)
            wide[filled++] = (float)tensor_get(tensor, done++).real;
        error = write_all(file, wide, (size_t)filled * sizeof(float));
    }
    return error;
}

static int write_contents(int file, const void *data) {
    const Contents *contents = data;
    const Tensor *tensor = contents->tensor;
    int error = write_all(file, contents->header.chars, contents->header.length);
    if (error)
        return error;
    return tensor->dtype == DTYPE_BF16
               ? write_widened(file, tensor)
               : write_all(file, tensor->data, (size_t)tensor_bytes(tensor));
}

OutputFile npy_output(Job *job, const char *path, const Tensor *tensor) {
    DType stored = tensor->dtype == DTYPE_BF16 ? DTYPE_F32 : tensor->dtype;
    Contents *contents = NEW(job, Contents);
    *contents = (Contents){tensor, make_header(job, tensor, stored)};
    size_t elements = (size_t)tensor_elements(tensor) * (size_t)dtype_bytes(stored);
    return (OutputFile){.path = path,
                        .data = contents,
                        .size = contents->header.length + elements,
                        .write = write_contents};
}
