// A forked child can use all that its parent had, whatever the parent's other threads were doing.
#include "test/unit/api.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FORKS = 12, PATIENCE_SECONDS = 120 };

// A child that waits for a thread that it does not have is ended by its alarm.
static bool holds_in_a_child(bool (*test)(void *), void *data) {
    pid_t child = fork();
    if (child == 0) {
        alarm(PATIENCE_SECONDS);
        _exit(!test(data));
    }
    int status = -1;
    return waitpid(child, &status, 0) == child && status == 0;
}

typedef struct {
    fusec_function *function;
    Gru gru;
} Layer;

static bool gives_the_same_again(void *data) {
    Layer *layer = data;
    float last = layer->gru.h_n[0];
    layer->gru.h_n[0] = 9;
    return gru_call(layer->function, &layer->gru) == FUSEC_OK &&
           fabsf(layer->gru.h_n[0] - last) < 1e-4F;
}

static void runs_without_the_parents_team(void **state) {
    (void)state;
    Layer layer = {function_from(gru_source, (fusec_options){.threads = 2}),
                   gru_create(20, 32, 64, 128)};
    assert_ok(gru_call(layer.function, &layer.gru));
    assert_true(holds_in_a_child(gives_the_same_again, &layer));
    gru_free(&layer.gru);
    fusec_function_free(layer.function);
}

typedef struct Shared {
    fusec_function *function;
    fusec_tensor *tensor;
    bool (*work)(struct Shared *, int64_t round);
    atomic_int rounds, failures;
    atomic_bool is_over;
} Shared;

// Each new constant is a compilation.
static bool adds(Shared *shared, int64_t constant) {
    float in = 0.5F, out = 0;
    DLTensor x = F32(&in, 1);
    return fusec_call(shared->function, ARGS(ARG(x), {FUSEC_ARG_INT, .integer = constant}),
                      &F32(&out, 1), 1) == FUSEC_OK &&
           out == in + (float)constant;
}

static bool adds_zero(Shared *shared, int64_t round) {
    (void)round;
    return adds(shared, 0);
}

static bool labels_the_tensor(Shared *shared, int64_t round) {
    (void)round;
    return fusec_tensor_set_attribute(shared->tensor, "label", shared, NULL) == FUSEC_OK;
}

static void *keep_working(void *data) {
    Shared *shared = data;
    while (!shared->is_over)
        shared->failures += !shared->work(shared, shared->rounds++);
    return NULL;
}

static bool uses_everything(void *data) {
    Shared *shared = data;
    bool works = adds(shared, 0) && adds(shared, -1) && labels_the_tensor(shared, 0);
    fusec_function_free(shared->function);
    return works;
}

static void fork_during(bool (*work)(Shared *, int64_t)) {
    Shared shared = {
        .function =
            function_from("fn f(x, const k) { return x + k }", (fusec_options){.no_disk_cache = 1}),
        .work = work,
    };
    float element = 1;
    assert_ok(
        fusec_tensor_borrow(&F32(&element, 1), FUSEC_ACCESS_READ, NULL, NULL, &shared.tensor));
    pthread_t other;
    assert_int_equal(pthread_create(&other, NULL, keep_working, &shared), 0);
    int healthy = 0;
    for (bool is_healthy = true; is_healthy && healthy < FORKS; healthy += is_healthy) {
        for (int before = shared.rounds; shared.rounds < before + 2;)
            usleep(1000);
        is_healthy = holds_in_a_child(uses_everything, &shared);
    }
    shared.is_over = true;
    pthread_join(other, NULL);
    assert_int_equal(healthy, FORKS);
    assert_int_equal(shared.failures, 0);
    fusec_tensor_free(shared.tensor);
    fusec_function_free(shared.function);
}

static void forks_while_another_thread_compiles(void **state) {
    (void)state;
    fork_during(adds);
}

static void forks_while_another_thread_calls(void **state) {
    (void)state;
    fork_during(adds_zero);
}

static void forks_while_another_thread_uses_a_tensor(void **state) {
    (void)state;
    fork_during(labels_the_tensor);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_without_the_parents_team),
        cmocka_unit_test(forks_while_another_thread_compiles),
        cmocka_unit_test(forks_while_another_thread_calls),
        cmocka_unit_test(forks_while_another_thread_uses_a_tensor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
