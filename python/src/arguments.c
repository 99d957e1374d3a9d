#include "python/src/arguments.h"

#include "python/src/handle.h"

#include <string.h>

// One value being read.
typedef struct {
    const State *state;
    const fusec_function *function;
    Arguments *arguments;
    int position;
} Reader;

// What differentiating appends to the arguments has no names.
static const char *name_of(const Reader *reader) {
    const char *name = fusec_function_parameter_name(reader->function, reader->position);
    return name ? name : "gradient";
}

static bool refuse(const Reader *reader, const char *reason) {
    PyErr_Format(reader->state->error, "argument '%s' %s", name_of(reader), reason);
    return false;
}

static bool read_in_place(const Reader *reader, View *view, PyObject *tensor) {
    const State *state = reader->state;
    const Library *library = reader->arguments->library;
    return view_read(view, state, library, tensor) &&
           (library != &state->torch || view_holds_elements(view, state, tensor));
}

static bool read_repaired(const Reader *reader, View *view, PyObject *tensor) {
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))
        return false;
    PyErr_Clear();
    view_release(view);
    const Library *library = reader->arguments->library;
    view->substitute = PyObject_CallFunction(library->repair, "Os", tensor, name_of(reader));
    if (!view->substitute)
        return false;
    if (read_in_place(reader, view, view->substitute))
        return true;
    PyErr_Clear();
    return refuse(reader, "has no memory of its own to read");
}

static void give_view(const Reader *reader, const View *view) {
    reader->arguments->items[reader->position] =
        (fusec_argument){FUSEC_ARG_TENSOR, .tensor = &view->tensor};
    reader->arguments->addresses[reader->position] = view->tensor.data;
}

static bool read_tensor(const Reader *reader, const Library *library, PyObject *tensor) {
    Arguments *arguments = reader->arguments;
    if (arguments->library && arguments->library != library)
        return refuse(reader, "is not of the same library as those before it: a call takes either "
                              "NumPy arrays or PyTorch tensors");
    arguments->library = library;
    View *view = &arguments->views[reader->position];
    if (!read_in_place(reader, view, tensor) && !read_repaired(reader, view, tensor))
        return false;
    give_view(reader, view);
    return true;
}

// A tuple of an element type's name and sizes stands for a tensor whose data is not needed.
static bool read_outline(const Reader *reader, PyObject *outline) {
    View *view = &reader->arguments->views[reader->position];
    Py_ssize_t rank = PyTuple_Size(outline) - 1;
    if (rank < 0 || rank > LANGUAGE_MAX_RANK)
        return refuse(reader, "has a rank above 8");
    for (int d = 0; d < rank; d++) {
        view->shape[d] = PyLong_AsLongLong(PyTuple_GetItem(outline, d + 1));
        if (PyErr_Occurred())
            return false;
    }
    const char *name = PyUnicode_AsUTF8AndSize(PyTuple_GetItem(outline, 0), NULL);
    DType dtype = DTYPE_F32;
    if (!name || !dtype_from_name(name, &dtype))
        return refuse(reader, "has an unsupported element type");
    view->tensor =
        (DLTensor){NULL, {kDLCPU, 0}, (int)rank, dtype_to_dlpack(dtype), view->shape, NULL, 0};
    give_view(reader, view);
    return true;
}

static bool read_integer(const Reader *reader, PyObject *value, fusec_argument *item) {
    int overflow = 0;
    *item = (fusec_argument){PyBool_Check(value) ? FUSEC_ARG_BOOL : FUSEC_ARG_INT,
                             .integer = PyLong_AsLongLongAndOverflow(value, &overflow)};
    if (!overflow)
        return true;
    *item = (fusec_argument){FUSEC_ARG_UINT, .integer = (int64_t)PyLong_AsUnsignedLongLong(value)};
    if (!PyErr_Occurred())
        return true;
    PyErr_Clear();
    return refuse(reader, "does not fit in 64 bits");
}

static bool read_text(const Reader *reader, PyObject *value, fusec_argument *item) {
    Py_ssize_t length = 0;
    if (PyBytes_Check(value)) {
        *item = (fusec_argument){FUSEC_ARG_CONSTANT, .text = PyBytes_AsString(value)};
        length = PyBytes_Size(value);
    } else {
        *item = (fusec_argument){FUSEC_ARG_STRING, .text = PyUnicode_AsUTF8AndSize(value, &length)};
    }
    return item->text &&
           (strlen(item->text) == (size_t)length || refuse(reader, "holds a NUL character"));
}

static bool read_value(const Reader *reader, PyObject *value) {
    const State *state = reader->state;
    fusec_argument *item = &reader->arguments->items[reader->position];
    if (is_of(value, &state->torch))
        return read_tensor(reader, &state->torch, value);
    if (is_of(value, &state->numpy))
        return read_tensor(reader, &state->numpy, value);
    if (tensor_of(state, value)) {
        *item = (fusec_argument){FUSEC_ARG_TRACKED, .tracked = tensor_of(state, value)};
        return true;
    }
    if (value == Py_None || value == Py_Ellipsis) {
        item->kind = value == Py_None ? FUSEC_ARG_NONE : FUSEC_ARG_OMITTED;
        return true;
    }
    if (PyFloat_Check(value)) {
        *item = (fusec_argument){FUSEC_ARG_FLOAT, .real = PyFloat_AsDouble(value)};
        return true;
    }
    if (PyLong_Check(value))
        return read_integer(reader, value, item);
    if (PyBytes_Check(value) || PyUnicode_Check(value))
        return read_text(reader, value, item);
    return PyTuple_Check(value) ? read_outline(reader, value)
                                : refuse(reader, "is of an unsupported type");
}

// One block holds the three arrays.
static bool allocate(Arguments *arguments, Py_ssize_t count) {
    View *views =
        PyMem_Calloc((size_t)count, sizeof(View) + sizeof(fusec_argument) + sizeof(void *));
    if (!views) {
        PyErr_NoMemory();
        return false;
    }
    *arguments = (Arguments){.count = (int)count, .views = views};
    arguments->items = (void *)(views + count);
    arguments->addresses = (void *)(arguments->items + count);
    return true;
}

static DLDevice find_device(const Arguments *arguments) {
    for (const fusec_argument *item = arguments->items; item < arguments->items + arguments->count;
         item++) {
        const DLTensor *tensor = item->kind == FUSEC_ARG_TRACKED
                                     ? fusec_tensor_describe(item->tracked)
                                 : item->kind == FUSEC_ARG_TENSOR ? item->tensor
                                                                  : NULL;
        if (tensor && device_is_gpu(tensor->device))
            return tensor->device;
    }
    return (DLDevice){kDLCPU, 0};
}

bool arguments_read(Arguments *arguments, PyObject *kernel, PyObject *values) {
    Py_ssize_t count = PyTuple_Size(values);
    if (count < 0 || !allocate(arguments, count))
        return false;
    Reader reader = {state_of(kernel), ((Kernel *)kernel)->function, arguments, 0};
    for (; reader.position < count; reader.position++) {
        if (!read_value(&reader, PyTuple_GetItem(values, reader.position))) {
            arguments_release(arguments);
            return false;
        }
    }
    if (!arguments->library)
        arguments->library = &reader.state->numpy;
    arguments->device = find_device(arguments);
    arguments->function = kernel_function_on(kernel, arguments->device, arguments->library);
    if (!arguments->function)
        arguments_release(arguments);
    return arguments->function != NULL;
}

bool arguments_read_types(Arguments *arguments, PyObject *kernel, PyObject *values) {
    if (!arguments_read(arguments, kernel, values))
        return false;
    for (int i = 0; i < arguments->count; i++) {
        DLTensor *tensor = &arguments->views[i].tensor;
        if (arguments->items[i].kind == FUSEC_ARG_TRACKED) {
            *tensor = *fusec_tensor_describe(arguments->items[i].tracked);
            arguments->items[i] = (fusec_argument){FUSEC_ARG_TENSOR, .tensor = tensor};
        }
        tensor->device = arguments->device;
    }
    return true;
}

void arguments_release(Arguments *arguments) {
    for (int i = 0; i < arguments->count; i++)
        view_release(&arguments->views[i]);
    PyMem_Free(arguments->views);
}
