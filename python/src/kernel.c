// Calling and differentiating a function of the C API.
#include "python/src/arguments.h"

#include "python/src/handle.h"

#include <sys/mman.h>

// A result of at least a huge page gets its memory from python/fusec/_blocks.py. PyTorch's results
// do not, since they could then not be resized; only its saved values do.
enum { HUGE_PAGE = 2 << 20 };

enum { TF32_USES = TF32_ALL + 1, GPU_FUNCTIONS = MAX_GPUS * TF32_USES };

PyObject *kernel_adopt(const State *state, fusec_function *function, TensorCores tensor_cores) {
    Kernel *kernel = (Kernel *)PyType_GenericAlloc((PyTypeObject *)state->kernel_type, 0);
    if (!kernel) {
        fusec_function_free(function);
        return NULL;
    }
    kernel->function = function;
    kernel->tensor_cores = tensor_cores;
    return (PyObject *)kernel;
}

// Gives TF32_ bits, or -1 after an error. As its own ops do, each call reads PyTorch's switches.
static long allowed_tf32(const State *state, TensorCores option, const Library *library) {
    if (option == TENSOR_CORES_ON)
        return TF32_ALL;
    if (option == TENSOR_CORES_OFF || library != &state->torch)
        return 0;
    PyObject *answer = PyObject_CallFunctionObjArgs(
        state->allowed_tf32, option == TENSOR_CORES_AS_LAYER ? Py_True : Py_False, NULL);
    long bits = answer ? PyLong_AsLong(answer) : -1;
    Py_XDECREF(answer);
    return bits;
}

// The GIL is held from looking for one to keeping it, so that no two threads make the same one.
fusec_function *kernel_function_on(PyObject *self, DLDevice device, const Library *library) {
    Kernel *kernel = (Kernel *)self;
    if (!device_is_gpu(device))
        return kernel->function;
    const State *state = state_of(self);
    long gpu = device.device_id, tf32 = allowed_tf32(state, kernel->tensor_cores, library);
    if (tf32 < 0)
        return NULL;
    if (!kernel->on_gpus &&
        !(kernel->on_gpus = (fusec_function **)PyMem_Calloc(GPU_FUNCTIONS, sizeof(void *)))) {
        PyErr_NoMemory();
        return NULL;
    }
    long place = gpu * TF32_USES + tf32;
    fusec_function *moved = place >= 0 && place < GPU_FUNCTIONS ? kernel->on_gpus[place] : NULL;
    if (!moved &&
        succeeded(state, function_move_to_gpu(kernel->function, (int)gpu, (unsigned)tf32, &moved)))
        kernel->on_gpus[place] = moved;
    return moved;
}

static void kernel_free(PyObject *self) {
    Kernel *kernel = (Kernel *)self;
    for (int i = 0; kernel->on_gpus && i < GPU_FUNCTIONS; i++)
        fusec_function_free(kernel->on_gpus[i]);
    PyMem_Free((void *)kernel->on_gpus);
    fusec_function_free(kernel->function);
    free_instance(self);
}

// Results. The library allocates them, so that they are like any other tensor of its own.

static PyObject *call_empty(const State *state, const Library *library, const DLTensor *like,
                            size_t bytes, PyObject *shape, PyObject *dtype) {
    if (device_is_gpu(like->device))
        return PyObject_CallFunction(state->empty_on_gpu, "OOi", shape, dtype,
                                     like->device.device_id);
    if (library == &state->numpy && bytes >= HUGE_PAGE)
        return PyObject_CallFunction(library->empty_large, "OOn", shape, dtype, (Py_ssize_t)bytes);
    if (library == &state->numpy)
        return PyObject_CallFunctionObjArgs(library->empty, shape, dtype, NULL);
    PyObject *strides = tuple_of(like->strides, like->ndim);
    PyObject *tensor =
        strides ? PyObject_CallFunctionObjArgs(library->empty, shape, strides, dtype, NULL) : NULL;
    Py_XDECREF(strides);
    return tensor;
}

static PyObject *dtype_of(const State *state, const Library *library, const DLTensor *like) {
    DType kind = DTYPE_F32;
    dtype_from_dlpack(like->dtype, &kind);
    return PyObject_GetItem(library->dtypes, state->dtype_names[kind]);
}

static PyObject *empty_result(const State *state, const Library *library, const fusec_plan *plan,
                              int position) {
    const DLTensor *like = fusec_plan_result(plan, position);
    size_t bytes = fusec_plan_result_bytes(plan, position);
    PyObject *dtype = dtype_of(state, library, like);
    PyObject *shape = dtype ? tuple_of(like->shape, like->ndim) : NULL;
    PyObject *tensor = shape ? call_empty(state, library, like, bytes, shape, dtype) : NULL;
    Py_XDECREF(shape);
    Py_XDECREF(dtype);
    return tensor;
}

// Saved values die together, so they can share a block. Returns the
// first of the results that go into one; their count if none do.
static int first_in_block(const State *state, const Library *library, const fusec_plan *plan) {
    int count = fusec_plan_result_count(plan), first = count - fusec_plan_saved_count(plan);
    size_t bytes = 0;
    for (int i = first; i < count; i++)
        bytes += fusec_plan_result_bytes(plan, i);
    bool is_worthwhile = library == &state->torch && bytes >= HUGE_PAGE;
    return is_worthwhile && device_is_host(fusec_plan_result(plan, first)->device) ? first : count;
}

static PyObject *describe_result(const State *state, const fusec_plan *plan, int position) {
    const DLTensor *like = fusec_plan_result(plan, position);
    PyObject *dtype = dtype_of(state, &state->torch, like);
    Py_ssize_t bytes = (Py_ssize_t)fusec_plan_result_bytes(plan, position);
    return dtype ? Py_BuildValue("NNn", tuple_of(like->shape, like->ndim), dtype, bytes) : NULL;
}

static PyObject *empty_together(const State *state, const fusec_plan *plan, int first) {
    PyObject *wanted = NULL;
    TUPLE_OF(wanted, i, fusec_plan_result_count(plan) - first,
             describe_result(state, plan, first + i));
    return wanted ? PyObject_CallFunction(state->torch.empty_large, "(N)", wanted) : NULL;
}

// The first use of a large, fresh tensor is otherwise bound by page faults.
static void advise_huge_pages(char *data, size_t bytes) {
    size_t skipped = -(uintptr_t)data % HUGE_PAGE;
    if (bytes >= skipped + HUGE_PAGE)
        (void)madvise(data + skipped, (bytes - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

// Takes the result, which may be NULL after an error, and gives it back with its address found.
static PyObject *locate_result(const State *state, const Library *library, PyObject *result,
                               void **address) {
    View view = {0};
    if (result && !view_read(&view, state, library, result))
        Py_CLEAR(result);
    *address = view.tensor.data;
    view_release(&view);
    return result;
}

static PyObject *allocate_results(const State *state, const Library *library,
                                  const fusec_plan *plan, void **addresses) {
    int count = fusec_plan_result_count(plan), first = first_in_block(state, library, plan);
    PyObject *block = first < count ? empty_together(state, plan, first) : NULL;
    PyObject *results = block || first == count ? PyTuple_New(count) : NULL;
    for (int i = 0; results && i < count; i++) {
        PyObject *result = i < first ? empty_result(state, library, plan, i)
                                     : PySequence_GetItem(block, i - first);
        result = locate_result(state, library, result, &addresses[i]);
        if (result && library == &state->torch && i < first &&
            device_is_host(fusec_plan_result(plan, i)->device))
            advise_huge_pages(addresses[i], fusec_plan_result_bytes(plan, i));
        if (!result || PyTuple_SetItem(results, i, result) < 0)
            Py_CLEAR(results);
    }
    Py_XDECREF(block);
    return results;
}

// Calls.

static bool run_on_cpu(const State *state, const Arguments *arguments, const fusec_plan *plan,
                       void *const *results) {
    return succeeded(state, WITHOUT_GIL(fusec_plan_run(plan, arguments->addresses, results, NULL)));
}

static bool run_on_current_stream(const State *state, const Arguments *arguments,
                                  const fusec_plan *plan, void *const *results, void *scratch) {
    PyObject *number =
        PyObject_CallFunction(state->current_stream, "i", arguments->device.device_id);
    unsigned long long stream = number ? PyLong_AsUnsignedLongLong(number) : 0;
    Py_XDECREF(number);
    if (PyErr_Occurred())
        return false;
    fusec_status status = ON_STREAM(arguments->device, stream,
                                    fusec_plan_run(plan, arguments->addresses, results, scratch));
    return succeeded(state, status);
}

// Scratch is PyTorch's too, so that the two share their free memory. It may be dropped once the
// work is queued, since PyTorch uses it again only on this stream.
static bool run_on_gpu(const State *state, const Arguments *arguments, const fusec_plan *plan,
                       void *const *results) {
    Py_ssize_t bytes = (Py_ssize_t)fusec_plan_scratch_bytes(plan);
    if (bytes == 0)
        return run_on_current_stream(state, arguments, plan, results, NULL);
    PyObject *dtype = PyObject_GetItem(state->torch.dtypes, state->dtype_names[DTYPE_U8]);
    PyObject *scratch = dtype ? PyObject_CallFunction(state->empty_on_gpu, "(n)Ni", bytes, dtype,
                                                      arguments->device.device_id)
                              : NULL;
    void *address = NULL;
    scratch = locate_result(state, &state->torch, scratch, &address);
    bool has_run = scratch && run_on_current_stream(state, arguments, plan, results, address);
    Py_XDECREF(scratch);
    return has_run;
}

static PyObject *run_plan(const State *state, const Arguments *arguments, const fusec_plan *plan) {
    int count = fusec_plan_result_count(plan);
    void *addresses[count + 1];
    PyObject *results = allocate_results(state, arguments->library, plan, addresses);
    if (results && !(device_is_gpu(arguments->device) ? run_on_gpu : run_on_cpu)(state, arguments,
                                                                                 plan, addresses))
        Py_CLEAR(results);
    return results;
}

// Gives the positions that the backward function reads among `count` of its arguments, counted from
// the one at `first`.
static PyObject *backward_reads(const fusec_plan *plan, int first, int count) {
    bool flags[count + 1];
    for (int i = 0; i < count; i++)
        flags[i] = fusec_plan_backward_reads(plan, first + i);
    return positions_of(flags, count);
}

static PyObject *arguments_reached(const fusec_plan *plan, int result, int argument_count) {
    bool flags[argument_count + 1];
    for (int i = 0; i < argument_count; i++)
        flags[i] = fusec_plan_result_depends(plan, result, i);
    return positions_of(flags, argument_count);
}

// Gives, for each result of a forward plan, the arguments that its gradient can reach.
static PyObject *find_dependences(const fusec_plan *plan, int argument_count) {
    int count = fusec_plan_result_count(plan) - fusec_plan_saved_count(plan);
    PyObject *all = NULL;
    TUPLE_OF(all, i, count, arguments_reached(plan, i, argument_count));
    return all;
}

static PyObject *run_forward(const State *state, const Arguments *arguments,
                             const fusec_plan *plan) {
    PyObject *outputs = run_plan(state, arguments, plan);
    if (!outputs)
        return NULL;
    int count = fusec_plan_result_count(plan), result_count = count - fusec_plan_saved_count(plan);
    PyObject *all = Py_BuildValue("NNNN", PyTuple_GetSlice(outputs, 0, result_count),
                                  PyTuple_GetSlice(outputs, result_count, count),
                                  backward_reads(plan, arguments->count, result_count),
                                  find_dependences(plan, arguments->count));
    Py_DECREF(outputs);
    return all;
}

static PyObject *gradient_info(const State *state, const Arguments *arguments,
                               const fusec_plan *plan) {
    (void)state;
    return Py_BuildValue("iNN", fusec_plan_saved_count(plan),
                         backward_reads(plan, 0, arguments->count + fusec_plan_result_count(plan)),
                         find_dependences(plan, arguments->count));
}

// Tells whether the call is under torch.autograd.detect_anomaly, or gives -1 after an error.
static int detects_anomalies(const State *state, const Library *library) {
    int is_on = library == &state->torch;
    for (int i = 0; i < COUNT_OF(state->anomaly_switches) && is_on > 0; i++) {
        PyObject *answer = PyObject_CallNoArgs(state->anomaly_switches[i]);
        is_on = answer ? answer == Py_True : -1;
        Py_XDECREF(answer);
    }
    return is_on;
}

// Planning finds the code for these arguments, and may compile it.
static PyObject *with_plan(PyObject *self, PyObject *values,
                           bool (*read)(Arguments *, PyObject *, PyObject *),
                           PyObject *(*use)(const State *, const Arguments *, const fusec_plan *)) {
    const State *state = state_of(self);
    Arguments arguments;
    if (!read(&arguments, self, values))
        return NULL;
    fusec_plan *plan = NULL;
    int checks = detects_anomalies(state, arguments.library);
    bool is_planned =
        checks >= 0 && succeeded(state, WITHOUT_GIL(plan_create(arguments.function, arguments.items,
                                                                arguments.count, checks, &plan)));
    PyObject *answer = is_planned ? use(state, &arguments, plan) : NULL;
    fusec_plan_free(plan);
    arguments_release(&arguments);
    return answer;
}

static PyObject *kernel_run(PyObject *self, PyObject *values) {
    return with_plan(self, values, arguments_read, run_plan);
}

static PyObject *kernel_run_forward(PyObject *self, PyObject *values) {
    return with_plan(self, values, arguments_read, run_forward);
}

static PyObject *kernel_gradient_info(PyObject *self, PyObject *values) {
    return with_plan(self, values, arguments_read_types, gradient_info);
}

static PyObject *kernel_bind(PyObject *self, PyObject *values) {
    const State *state = state_of(self);
    Arguments arguments;
    if (!arguments_read(&arguments, self, values))
        return NULL;
    const Kernel *kernel = (Kernel *)self;
    fusec_function *bound = NULL;
    fusec_status status = WITHOUT_GIL(
        fusec_function_bind(kernel->function, arguments.items, arguments.count, &bound));
    arguments_release(&arguments);
    return succeeded(state, status) ? kernel_adopt(state, bound, kernel->tensor_cores) : NULL;
}

// Gradients.

static bool read_positions(const State *state, PyObject *tuple, int *positions, int *count) {
    if (PyTuple_Size(tuple) > MAX_PARAMETERS) {
        PyErr_Format(state->error, "at most %d gradients can be taken at once", MAX_PARAMETERS);
        return false;
    }
    *count = (int)PyTuple_Size(tuple);
    for (int i = 0; i < *count && !PyErr_Occurred(); i++)
        positions[i] = (int)PyLong_AsLong(PyTuple_GetItem(tuple, i));
    return !PyErr_Occurred();
}

static PyObject *kernel_differentiate(PyObject *self, PyObject *args) {
    const State *state = state_of(self);
    int positions[MAX_PARAMETERS];
    fusec_gradient_options options = {.size = sizeof options, .wanted = positions};
    PyObject *wanted = NULL;
    if (!PyArg_ParseTuple(args, "O!p|p", &PyTuple_Type, &wanted, &options.checkpoint,
                          &options.in_place) ||
        !read_positions(state, wanted, positions, &options.wanted_count))
        return NULL;

    fusec_function *function = ((Kernel *)self)->function;
    TensorCores option = ((Kernel *)self)->tensor_cores;
    fusec_function *whole = NULL, *forward = NULL, *backward = NULL;
    fusec_status status = fusec_function_differentiate(function, &options, &whole);
    if (status == FUSEC_OK)
        status = fusec_function_differentiate_split(function, &options, &forward, &backward);
    if (succeeded(state, status))
        return Py_BuildValue("NNN", kernel_adopt(state, forward, option),
                             kernel_adopt(state, backward, option),
                             kernel_adopt(state, whole, option));
    fusec_function_free(whole);
    return NULL;
}

static PyObject *kernel_transform(PyObject *self, PyObject *args) {
    const State *state = state_of(self);
    int positions[MAX_PARAMETERS], transform = 0, checkpoint = 0;
    fusec_gradient_options options = {.size = sizeof options, .wanted = positions};
    PyObject *chosen = NULL;
    if (!PyArg_ParseTuple(args, "iO!p", &transform, &PyTuple_Type, &chosen, &checkpoint) ||
        !read_positions(state, chosen, positions, &options.wanted_count))
        return NULL;
    if (transform < TRANSFORM_VJP || transform > TRANSFORM_VMAP)
        return PyErr_Format(state->error, "there is no transform %d", transform);
    options.checkpoint = checkpoint;
    const Kernel *kernel = (Kernel *)self;
    fusec_function *made = NULL;
    fusec_status status = function_transform(kernel->function, transform, &options, &made);
    return succeeded(state, status) ? kernel_adopt(state, made, kernel->tensor_cores) : NULL;
}

static PyObject *kernel_outlined_for_gpu(PyObject *self, PyObject *unused) {
    (void)unused;
    const State *state = state_of(self);
    const Kernel *kernel = (Kernel *)self;
    fusec_function *made = NULL;
    return succeeded(state, function_outlined_for_gpu(kernel->function, &made))
               ? kernel_adopt(state, made, kernel->tensor_cores)
               : NULL;
}

static PyMethodDef methods[] = {
    {"run", kernel_run, METH_O, NULL},
    {"bind", kernel_bind, METH_O, NULL},
    {"run_forward", kernel_run_forward, METH_O, NULL},
    {"run_tracked", kernel_run_tracked, METH_VARARGS, NULL},
    {"gradient_info", kernel_gradient_info, METH_O, NULL},
    {"differentiate", kernel_differentiate, METH_VARARGS, NULL},
    {"transform", kernel_transform, METH_VARARGS, NULL},
    {"emit", kernel_emit, METH_VARARGS, NULL},
    {"explain", kernel_explain, METH_O, NULL},
    {"outline", kernel_outline, METH_O, NULL},
    {"outlined_for_gpu", kernel_outlined_for_gpu, METH_NOARGS, NULL},
    {"product_flops", kernel_product_flops, METH_O, NULL},
    {"summed_dims", kernel_summed_dims, METH_O, NULL},
    {0},
};

static PyType_Slot slots[] = {{Py_tp_dealloc, kernel_free}, {Py_tp_methods, methods}, {0}};

PyType_Spec kernel_spec = {
    .name = "fusec._core.Kernel",
    .basicsize = sizeof(Kernel),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = slots,
};
