// Random histories of views, accesses and calls on three devices, beside a model that says what
// each read must find and exactly how many copies there may be.
#include "test/unit/tensors.h"

#include <string.h>

enum { ROWS = 4, COLUMNS = 6, ELEMENTS = ROWS * COLUMNS, DEVICES = 3, VIEWS = 6 };
enum { HISTORIES = 400, STEPS = 80, GAP = -7 };

typedef struct {
    fusec_tensor *tensor;
    int device;
    int64_t rows, columns;
    int elements[ELEMENTS]; // which of the whole's, in row-major order
} View;

typedef struct {
    uint64_t random;
    fusec_function *increment[DEVICES];
    View views[VIEWS];
    float values[ELEMENTS];
    bool is_current[DEVICES];
    int copies;
    float lent[ELEMENTS][2]; // every other float, when the whole is borrowed
} Model;

static DLDevice device_at(int index) {
    return index == 0 ? CPU : index == 1 ? SECOND : THIRD;
}

static int draw(Model *model, int64_t count) {
    model->random = model->random * 6364136223846793005U + 1442695040888963407U;
    return (int)((model->random >> 33) % (uint64_t)count);
}

static int size_of(const View *view) {
    return (int)(view->rows * view->columns);
}

static void model_access(Model *model, const View *view, int device, fusec_access access) {
    if (size_of(view) == 0)
        return;
    bool replaces_all = access == FUSEC_ACCESS_WRITE && size_of(view) == ELEMENTS;
    model->copies += !model->is_current[device] && !replaces_all;
    if (access != FUSEC_ACCESS_READ)
        memset(model->is_current, 0, sizeof model->is_current);
    model->is_current[device] = true;
}

// Reads a tensor that should hold the view's elements plus `added`.
static void check_read(const Model *model, const View *view, const DLTensor *memory, float added) {
    assert_int_equal(memory->shape[0], view->rows);
    assert_int_equal(memory->shape[1], view->columns);
    for (int i = 0; i < size_of(view); i++)
        assert_true(*element_of(memory, i) == model->values[view->elements[i]] + added);
}

static void access_on(Model *model, const View *view, int device, fusec_access access) {
    DLTensor memory;
    assert_ok(fusec_tensor_access(view->tensor, device_at(device), access, &memory));
    model_access(model, view, device, access);
    if (access != FUSEC_ACCESS_WRITE)
        check_read(model, view, &memory, 0);
    for (int i = 0; access != FUSEC_ACCESS_READ && i < size_of(view); i++)
        *element_of(&memory, i) = model->values[view->elements[i]] = (float)draw(model, 100000);
}

static void step_access(Model *model, const View *view) {
    int device = draw(model, DEVICES);
    access_on(model, view, device, (fusec_access)(1 + draw(model, 3)));
}

// Steps that make a view. The first is always the whole.

static void keep(Model *model, View view) {
    View *slot = &model->views[1 + draw(model, VIEWS - 1)];
    fusec_tensor_free(slot->tensor);
    *slot = view;
}

static void step_slice(Model *model, const View *old) {
    View view = *old;
    int step = (int[]){1, 1, 2, -1, -2}[draw(model, 5)];
    int64_t skipped = draw(model, 2), start = step > 0 ? skipped : old->rows - 1 - skipped;
    assert_ok(fusec_tensor_slice(old->tensor, 0, step > 0 ? skipped : -1 - skipped,
                                 step > 0 ? INT64_MAX : INT64_MIN, step, &view.tensor));
    view.rows = 0;
    for (int64_t row = start; row >= 0 && row < old->rows; row += step, view.rows++)
        memcpy(&view.elements[view.rows * old->columns], &old->elements[row * old->columns],
               (size_t)old->columns * sizeof(int));
    keep(model, view);
}

static void step_transpose(Model *model, const View *old) {
    View view = {.device = old->device, .rows = old->columns, .columns = old->rows};
    assert_ok(fusec_tensor_transpose(old->tensor, 0, -1, &view.tensor));
    for (int i = 0; i < size_of(old); i++)
        view.elements[i] = old->elements[i % old->rows * old->columns + i / old->rows];
    keep(model, view);
}

// Whether the elements, taken in this many columns, are evenly spaced along both dimensions.
static bool has_strides(const View *view) {
    const int *at = view->elements;
    for (int i = 1; i < size_of(view); i++) {
        int64_t back = i % view->columns ? 1 : view->columns;
        if (at[i] - at[i - back] != at[back] - at[0])
            return false;
    }
    return true;
}

static void step_reshape(Model *model, const View *old) {
    View view = *old;
    view.rows = 1 + draw(model, 4);
    view.columns = size_of(old) / view.rows;
    fusec_status status = fusec_tensor_reshape(old->tensor, SHAPE(view.rows, -1), &view.tensor);
    assert_int_equal(status == FUSEC_OK, size_of(&view) == size_of(old) && has_strides(&view));
    if (status == FUSEC_OK)
        keep(model, view);
}

static void step_move(Model *model, const View *old) {
    View view = *old;
    view.device = draw(model, DEVICES);
    assert_ok(fusec_tensor_move(old->tensor, device_at(view.device), &view.tensor));
    model_access(model, old, view.device, FUSEC_ACCESS_READ);
    keep(model, view);
}

// Steps that compute.

// Reading it where it was made costs no copy.
static void check_made(Model *model, const View *view, fusec_tensor *made, int device,
                       float added) {
    model_access(model, view, device, FUSEC_ACCESS_READ);
    DLTensor memory;
    assert_ok(fusec_tensor_access(made, device_at(device), FUSEC_ACCESS_READ, &memory));
    check_read(model, view, &memory, added);
    fusec_tensor_free(made);
}

static void step_clone(Model *model, const View *view) {
    fusec_tensor *copy = NULL;
    assert_ok(fusec_tensor_clone(view->tensor, &copy));
    check_made(model, view, copy, view->device, 0);
}

static fusec_status increment(Model *model, int device, fusec_tensor *x, fusec_tensor **result) {
    return fusec_tensor_call(model->increment[device], ARGS(TRACKED(x)), result, 1, NULL);
}

static void step_call(Model *model, const View *view) {
    int device = draw(model, DEVICES);
    fusec_tensor *result = NULL;
    assert_ok(increment(model, device, view->tensor, &result));
    check_made(model, view, result, device, 1);
}

static bool is_dense(const View *view) {
    const DLTensor *layout = fusec_tensor_describe(view->tensor);
    return size_of(view) == 0 || ((view->columns == 1 || layout->strides[1] == 1) &&
                                  (view->rows == 1 || layout->strides[0] == view->columns));
}

// A result that is not dense is refused, and nothing changes.
static void step_call_in_place(Model *model, const View *view) {
    int device = draw(model, DEVICES);
    fusec_tensor *result = view->tensor;
    assert_int_equal(increment(model, device, view->tensor, &result) == FUSEC_OK, is_dense(view));
    if (!is_dense(view))
        return;
    model_access(model, view, device, FUSEC_ACCESS_READ_WRITE);
    for (int i = 0; i < size_of(view); i++)
        model->values[view->elements[i]]++;
}

static void step_call_into(Model *model, const View *view) {
    if (!is_dense(view))
        return;
    int device = draw(model, DEVICES);
    fusec_tensor *x = counting(SHAPE(view->rows, view->columns)), *result = view->tensor;
    assert_ok(increment(model, device, x, &result));
    model->copies += device != 0 && size_of(view) > 0;
    model_access(model, view, device, FUSEC_ACCESS_WRITE);
    for (int i = 0; i < size_of(view); i++)
        model->values[view->elements[i]] = (float)i + 1;
    fusec_tensor_free(x);
}

// Histories.

static void begin(Model *model, bool borrows) {
    View whole = {.rows = ROWS, .columns = COLUMNS};
    for (int i = 0; i < ELEMENTS; i++) {
        whole.elements[i] = i;
        model->lent[i][1] = GAP;
    }
    DLTensor memory = F32(model->lent, ROWS, COLUMNS);
    memory.strides = (int64_t[]){(int64_t)2 * COLUMNS, 2};
    assert_ok(borrows
                  ? fusec_tensor_borrow(&memory, FUSEC_ACCESS_READ_WRITE, NULL, NULL, &whole.tensor)
                  : fusec_tensor_create(FLOAT32, SHAPE(ROWS, COLUMNS), CPU, &whole.tensor));
    for (int i = 0; i < VIEWS; i++) {
        model->views[i] = whole;
        fusec_tensor_retain(whole.tensor);
    }
    fusec_tensor_free(whole.tensor);
    access_on(model, &whole, draw(model, DEVICES), FUSEC_ACCESS_WRITE);
}

static void run_history(Model *model, bool borrows) {
    static void (*const steps[])(Model *, const View *) = {
        step_access, step_access, step_access, step_slice,         step_transpose, step_reshape,
        step_move,   step_clone,  step_call,   step_call_in_place, step_call_into,
    };
    begin(model, borrows);
    for (int step = 0; step < STEPS; step++) {
        // The gaps are their owner's, who keeps changing them.
        model->lent[0][1] = (float)step;
        View view = model->views[draw(model, VIEWS)];
        steps[draw(model, COUNT(steps))](model, &view);
        assert_true(model->lent[0][1] == (float)step && model->lent[1][1] == GAP);
        assert_int_equal(traffic.copies, model->copies);
        for (int i = 0; i < DEVICES; i++)
            assert_int_equal(fusec_tensor_is_current(model->views[0].tensor, device_at(i)),
                             model->is_current[i]);
    }
    access_on(model, &model->views[0], 0, FUSEC_ACCESS_READ);
    for (int i = 0; i < VIEWS; i++)
        fusec_tensor_free(model->views[i].tensor);
}

static void no_read_is_stale_and_no_copy_is_needless(void **state) {
    (void)state;
    Model model = {.random = 1};
    for (int i = 0; i < DEVICES; i++)
        model.increment[i] = function_on(device_at(i), "fn f(x) { return x + 1 }",
                                         i == 1 ? FUSEC_DEVICE_CPU : FUSEC_DEVICE_REF);
    for (int history = 0; history < HISTORIES; history++)
        run_history(&model, history % 2);
    assert_true(model.copies > HISTORIES);
    for (int i = 0; i < DEVICES; i++)
        fusec_function_free(model.increment[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(no_read_is_stale_and_no_copy_is_needless, devices_reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
