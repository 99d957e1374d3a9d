// Handles over NumPy's memory, and DLPack's capsules both ways.
#include "python/src/arguments.h"
#include "python/src/handle.h"

#define CAPSULE "dltensor"
#define USED_CAPSULE "used_dltensor"

// Whoever drops the last reference may be another library, on any thread and at any time.
static void release_view(void *view) {
    if (!Py_IsInitialized())
        return;
    PyGILState_STATE gil = PyGILState_Ensure();
    view_release(view);
    PyMem_Free(view);
    PyGILState_Release(gil);
}

PyObject *handle_borrow(PyObject *type, PyObject *array) {
    const State *state = PyType_GetModuleState((PyTypeObject *)type);
    View *view = PyMem_Calloc(1, sizeof *view);
    if (!view)
        return PyErr_NoMemory();
    if (!view_read(view, state, &state->numpy, array)) {
        release_view(view);
        return NULL;
    }
    fusec_access allowed = view->buffer.readonly ? FUSEC_ACCESS_READ : FUSEC_ACCESS_READ_WRITE;
    fusec_tensor *made = NULL;
    fusec_status status = fusec_tensor_borrow(&view->tensor, allowed, release_view, view, &made);
    if (status != FUSEC_OK)
        release_view(view);
    return handle_adopt(state, status, made);
}

// Renaming a capsule tells its destructor that the tensor has been taken.
PyObject *handle_from_capsule(PyObject *type, PyObject *capsule) {
    DLManagedTensor *managed = PyCapsule_GetPointer(capsule, CAPSULE);
    if (!managed)
        return NULL;
    fusec_tensor *made = NULL;
    fusec_status status = fusec_tensor_from_dlpack(managed, &made);
    if (status == FUSEC_OK)
        PyCapsule_SetName(capsule, USED_CAPSULE);
    return handle_adopt(PyType_GetModuleState((PyTypeObject *)type), status, made);
}

static void free_unless_taken(PyObject *capsule) {
    if (!PyCapsule_IsValid(capsule, CAPSULE))
        return;
    DLManagedTensor *managed = PyCapsule_GetPointer(capsule, CAPSULE);
    managed->deleter(managed);
}

PyObject *handle_to_capsule(PyObject *self, PyObject *args) {
    unsigned long long stream = 0;
    if (!PyArg_ParseTuple(args, "K", &stream))
        return NULL;
    fusec_tensor *tensor = ((Handle *)self)->tensor;
    DLDevice device = fusec_tensor_describe(tensor)->device;
    DLManagedTensor *managed = NULL;
    fusec_status status = FUSEC_OK;
    ON_STREAM(status, device, stream,
              fusec_tensor_to_dlpack(tensor, device, FUSEC_ACCESS_READ_WRITE, &managed));
    if (!succeeded(state_of(self), status) || !managed)
        return NULL;
    PyObject *capsule = PyCapsule_New(managed, CAPSULE, free_unless_taken);
    if (!capsule)
        managed->deleter(managed);
    return capsule;
}
