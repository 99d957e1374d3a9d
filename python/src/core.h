// fusec._core: a thin layer over the C API, on Python's stable ABI. python/fusec/_core.pyi says
// what it offers. A function that fails returns NULL or false, with Python's error set.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "runtime/internal.h"

// NumPy or PyTorch, as the package describes it. All is NULL until it has.
typedef struct {
    PyObject *type;   // of its tensors
    PyObject *dtypes; // its element types, by the language's names
    PyObject *empty;  // allocates a result
    PyObject *repair; // (tensor, name): an equal tensor that can be read, or an error that says why
    PyObject *export; // (tensor): the way to its memory that always works, but is not the fastest
    // Allocates in memory that is used again. NumPy's takes (shape, dtype, bytes), and PyTorch's
    // takes a tuple of those and puts them all in one block.
    PyObject *empty_large;
} Library;

static inline bool is_of(PyObject *value, const Library *library) {
    return library->type && PyObject_TypeCheck(value, (PyTypeObject *)library->type);
}

// The methods and properties of PyTorch's tensors and storages that each call uses.
typedef enum {
    METHOD_IS_NEG,
    METHOD_STORAGE_OFFSET,
    METHOD_UNTYPED_STORAGE,
    METHOD_NBYTES,
    METHOD_REQUIRES_GRAD,
    METHOD_COUNT,
} Method;

// `owned` is a list that holds a reference to each of the other objects here.
typedef struct {
    PyObject *owned;
    PyObject *error;
    PyObject *kernel_type, *handle_type;
    PyObject *dtype_names[DTYPE_COUNT];
    PyObject *method_names[METHOD_COUNT];
    Library numpy, torch;
    PyObject *empty_on_gpu;          // (shape, dtype, gpu): a PyTorch tensor
    PyObject *current_stream;        // (gpu): the address of PyTorch's
    PyObject *allowed_tf32;          // (is_layer): the TF32_ bits that PyTorch's switches allow
    PyObject *anomaly_switches[2];   // (): whether PyTorch detects anomalies, and NaNs among them
    const struct Exchange *exchange; // NULL if PyTorch has none that we know
} State;

static inline State *state_of(PyObject *object) {
    return PyType_GetModuleState(Py_TYPE(object));
}

// Whether the status is FUSEC_OK. Otherwise raises the library's message.
bool succeeded(const State *state, fusec_status status);

// Runs work(job, data) without the GIL, and returns convert(data) while the job still lives.
typedef void Work(Job *job, void *data);
typedef PyObject *Convert(const void *data);
PyObject *run_job(const State *state, Work *work, Convert *convert, void *data);

// Evaluates to a status, which is computed without the GIL.
#define WITHOUT_GIL(...)                              \
    __extension__({                                   \
        PyThreadState *thread_ = PyEval_SaveThread(); \
        fusec_status status_ = (__VA_ARGS__);         \
        PyEval_RestoreThread(thread_);                \
        status_;                                      \
    })

// Does the same on the stream with this address. At other times a thread has the default stream.
#define ON_STREAM(device, stream, ...) \
    WITHOUT_GIL(leave_stream(device, enter_stream(device, stream) ?: (__VA_ARGS__)))
fusec_status enter_stream(DLDevice device, unsigned long long stream);
fusec_status leave_stream(DLDevice device, fusec_status status);

// A str, in which bytes that are not UTF-8, as a path may have, survive.
PyObject *decode(const char *text);

// Sets `tuple` to one of `count` items, or to NULL after an error. `item` is an expression of
// `index` that gives a new reference.
#define TUPLE_OF(tuple, index, count, item)                             \
    do {                                                                \
        (tuple) = PyTuple_New(count);                                   \
        for (int(index) = 0; (tuple) && (index) < (count); (index)++) { \
            PyObject *item_ = (item);                                   \
            if (!item_ || PyTuple_SetItem(tuple, index, item_) < 0)     \
                Py_CLEAR(tuple);                                        \
        }                                                               \
    } while (0)

// These make tuples: of numbers, of the positions of the flags that are set, and of formulas.
PyObject *tuple_of(const int64_t *numbers, int count);
PyObject *positions_of(const bool *flags, int count);
PyObject *convert_formulas(const Formula *formulas, int count);

// The last step of a tp_dealloc.
void free_instance(PyObject *self);

// Program: a module of the C API.

extern PyType_Spec program_spec;

// Kernel: a function of the C API.

// The option `tensor_cores`, as python/fusec/_gpu.py numbers it.
typedef enum {
    TENSOR_CORES_UNSET,
    TENSOR_CORES_ON,
    TENSOR_CORES_OFF,
    TENSOR_CORES_AS_LAYER
} TensorCores;

typedef struct {
    PyObject base;
    fusec_function *function; // on the CPU
    fusec_function **on_gpus; // the same for each GPU and each use of TF32, as needed; or NULL
    TensorCores tensor_cores;
} Kernel;

extern PyType_Spec kernel_spec;

// Takes the function, even on failure.
PyObject *kernel_adopt(const State *state, fusec_function *function, TensorCores tensor_cores);

// The kernel's function for a call on this library's tensors, which lives as long as it does.
fusec_function *kernel_function_on(PyObject *self, DLDevice device, const Library *library);

PyObject *kernel_emit(PyObject *self, PyObject *args);
PyObject *kernel_explain(PyObject *self, PyObject *values);
PyObject *kernel_outline(PyObject *self, PyObject *values);
PyObject *kernel_product_flops(PyObject *self, PyObject *values);
PyObject *kernel_summed_dims(PyObject *self, PyObject *values);
