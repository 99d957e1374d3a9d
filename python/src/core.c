// The extension module itself, and what its files share.
#include "python/src/core.h"

#include "python/src/exchange.h"
#include "python/src/handle.h"

#include <string.h>
#include <sys/mman.h>

PyObject *decode(const char *text) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "surrogateescape");
}

bool succeeded(const State *state, fusec_status status) {
    if (status == FUSEC_OK)
        return true;
    if (PyErr_Occurred()) // by a signal's handler
        return false;
    PyObject *message = decode(fusec_error_message());
    if (message)
        PyErr_SetObject(state->error, message);
    Py_XDECREF(message);
    return false;
}

PyObject *run_job(const State *state, Work *work, Convert *convert, void *data) {
    Job *job = job_create();
    fusec_status status = WITHOUT_GIL(inspect_run(job, work, data));
    PyObject *answer = succeeded(state, status) ? convert(data) : NULL;
    job_destroy(job);
    return answer;
}

PyObject *tuple_of(const int64_t *numbers, int count) {
    PyObject *tuple = NULL;
    TUPLE_OF(tuple, i, count, PyLong_FromLongLong(numbers[i]));
    return tuple;
}

PyObject *positions_of(const bool *flags, int count) {
    int64_t positions[count + 1];
    int found = 0;
    for (int i = 0; i < count; i++)
        if (flags[i])
            positions[found++] = i;
    return tuple_of(positions, found);
}

void free_instance(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    PyObject_Free(self);
    Py_DECREF(type);
}

// Hands a new reference, or NULL, to the state, and returns it as a borrowed one.
static PyObject *own(State *state, PyObject *object) {
    bool is_kept = object && PyList_Append(state->owned, object) == 0;
    Py_XDECREF(object);
    return is_kept ? object : NULL;
}

// Libraries.

static const Exchange *find_exchange(PyObject *capsule) {
    if (!PyCapsule_IsValid(capsule, EXCHANGE_CAPSULE))
        return NULL;
    const Exchange *exchange = PyCapsule_GetPointer(capsule, EXCHANGE_CAPSULE);
    while (exchange && exchange->major != EXCHANGE_MAJOR)
        exchange = exchange->earlier;
    return exchange && exchange->view ? exchange : NULL;
}

// Only PyTorch has a seventh argument, which goes to `more`.
static bool read_library(State *state, PyObject *args, Library *library, PyObject **more) {
    return own(state, Py_NewRef(args)) &&
           PyArg_ParseTuple(args, "O!OOOOO|O", &PyType_Type, &library->type, &library->dtypes,
                            &library->empty, &library->repair, &library->export,
                            &library->empty_large, more);
}

static PyObject *use_numpy(PyObject *module, PyObject *args) {
    State *state = PyModule_GetState(module);
    return read_library(state, args, &state->numpy, &(PyObject *){0}) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *use_torch(PyObject *module, PyObject *args) {
    State *state = PyModule_GetState(module);
    PyObject *capsule = NULL;
    if (!read_library(state, args, &state->torch, &capsule))
        return NULL;
    state->exchange = find_exchange(capsule);
    Py_RETURN_NONE;
}

static PyObject *use_torch_on_gpus(PyObject *module, PyObject *args) {
    State *state = PyModule_GetState(module);
    bool is_read = own(state, Py_NewRef(args)) &&
                   PyArg_ParseTuple(args, "OO|O", &state->empty_on_gpu, &state->current_stream,
                                    &state->allowed_tf32);
    return is_read ? Py_NewRef(Py_None) : NULL;
}

static PyObject *use_anomaly_mode(PyObject *module, PyObject *args) {
    State *state = PyModule_GetState(module);
    bool is_read =
        own(state, Py_NewRef(args)) &&
        PyArg_ParseTuple(args, "OO", &state->anomaly_switches[0], &state->anomaly_switches[1]);
    return is_read ? Py_NewRef(Py_None) : NULL;
}

// Autograd. Each call asks these, and a loop in Python would take as long as the call itself.

// Gives the positions in a tuple at which `test` gives 1. It gives -1 after an error.
static PyObject *positions_where(PyObject *module, PyObject *values,
                                 int (*test)(const State *, PyObject *)) {
    const State *state = PyModule_GetState(module);
    Py_ssize_t count = PyTuple_Size(values);
    PyObject *found = count < 0 ? NULL : PyList_New(0);
    for (Py_ssize_t i = 0; found && i < count; i++) {
        int answer = test(state, PyTuple_GetItem(values, i));
        PyObject *position = answer > 0 ? PyLong_FromSsize_t(i) : NULL;
        if (answer != 0 && (!position || PyList_Append(found, position) < 0))
            Py_CLEAR(found);
        Py_XDECREF(position);
    }
    PyObject *positions = found ? PyList_AsTuple(found) : NULL;
    Py_XDECREF(found);
    return positions;
}

static int is_no_tensor(const State *state, PyObject *value) {
    return !is_of(value, &state->torch);
}

static int requires_gradient(const State *state, PyObject *value) {
    if (is_no_tensor(state, value))
        return 0;
    PyObject *answer = PyObject_GetAttr(value, state->method_names[METHOD_REQUIRES_GRAD]);
    int requires = answer ? answer == Py_True : -1;
    Py_XDECREF(answer);
    return requires;
}

static PyObject *non_tensors(PyObject *module, PyObject *values) {
    return positions_where(module, values, is_no_tensor);
}

static PyObject *requiring_gradients(PyObject *module, PyObject *values) {
    return positions_where(module, values, requires_gradient);
}

// GPUs.

fusec_status enter_stream(DLDevice device, unsigned long long stream) {
    return fusec_stream_set(device, (void *)(uintptr_t)stream); // NOLINT(performance-no-int-to-ptr)
}

fusec_status leave_stream(DLDevice device, fusec_status status) {
    if (fusec_stream_get(device))
        fusec_stream_set(device, NULL);
    return status;
}

static PyObject *synchronize(PyObject *module, PyObject *args) {
    DLDevice device = {kDLCUDA, 0};
    unsigned long long stream = 0;
    if (!PyArg_ParseTuple(args, "iK", &device.device_id, &stream))
        return NULL;
    fusec_status status = ON_STREAM(device, stream, fusec_stream_synchronize(device));
    return succeeded(PyModule_GetState(module), status) ? Py_NewRef(Py_None) : NULL;
}

// The module.

static bool make_names(State *state) {
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        state->dtype_names[dtype] =
            own(state, PyUnicode_InternFromString(dtype_name((DType)dtype)));
        if (!state->dtype_names[dtype])
            return false;
    }
    static const char *const methods[] = {
        [METHOD_IS_NEG] = "is_neg",
        [METHOD_STORAGE_OFFSET] = "storage_offset",
        [METHOD_UNTYPED_STORAGE] = "untyped_storage",
        [METHOD_NBYTES] = "nbytes",
        [METHOD_REQUIRES_GRAD] = "requires_grad",
    };
    for (int method = 0; method < METHOD_COUNT; method++) {
        state->method_names[method] = own(state, PyUnicode_InternFromString(methods[method]));
        if (!state->method_names[method])
            return false;
    }
    return true;
}

static PyObject *add_type(PyObject *module, State *state, PyType_Spec *spec) {
    PyObject *type = own(state, PyType_FromModuleAndSpec(module, spec, NULL));
    return type && PyModule_AddType(module, (PyTypeObject *)type) == 0 ? type : NULL;
}

// Runs Python's signal handlers, in the middle of a call. What they raise stays set.
static bool signal_stops_call(void) {
    PyGILState_STATE lock = PyGILState_Ensure();
    bool raised = PyErr_CheckSignals() != 0;
    PyGILState_Release(lock);
    return raised;
}

static int execute(PyObject *module) {
    interrupt_enable(signal_stops_call);
    State *state = PyModule_GetState(module);
    if (!(state->owned = PyList_New(0)))
        return -1;
    const char *about = "A program, an argument or the data in one is wrong.";
    state->error =
        own(state, PyErr_NewExceptionWithDoc("fusec.Error", about, PyExc_RuntimeError, NULL));
    bool made = PyModule_AddObjectRef(module, "Error", state->error) == 0 &&
                PyModule_AddStringConstant(module, "VERSION", fusec_version()) == 0 &&
                PyModule_AddIntMacro(module, MADV_FREE) == 0 &&
                PyModule_AddIntMacro(module, MADV_HUGEPAGE) == 0 && make_names(state) &&
                (state->kernel_type = add_type(module, state, &kernel_spec)) &&
                (state->handle_type = add_type(module, state, &handle_spec)) &&
                add_type(module, state, &program_spec);
    return made ? 0 : -1;
}

static int traverse(PyObject *module, visitproc visit, void *arg) {
    Py_VISIT(((State *)PyModule_GetState(module))->owned);
    return 0;
}

static int clear(PyObject *module) {
    State *state = PyModule_GetState(module);
    PyObject *owned = state->owned;
    *state = (State){0};
    Py_XDECREF(owned);
    return 0;
}

static void release(void *module) {
    clear(module);
}

static PyMethodDef functions[] = {
    {"use_numpy", use_numpy, METH_VARARGS, NULL},
    {"use_torch", use_torch, METH_VARARGS, NULL},
    {"use_anomaly_mode", use_anomaly_mode, METH_VARARGS, NULL},
    {"use_torch_on_gpus", use_torch_on_gpus, METH_VARARGS, NULL},
    {"non_tensors", non_tensors, METH_O, NULL},
    {"requiring_gradients", requiring_gradients, METH_O, NULL},
    {"synchronize", synchronize, METH_VARARGS, NULL},
    {0},
};

static PyModuleDef_Slot slots[] = {{Py_mod_exec, execute}, {0}};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = "fusec._core", .m_size = sizeof(State), .m_methods = functions,
    .m_slots = slots,      .m_traverse = traverse,  .m_clear = clear,        .m_free = release,
};

PyMODINIT_FUNC PyInit__core(void);
PyMODINIT_FUNC PyInit__core(void) {
    return PyModuleDef_Init(&definition);
}
