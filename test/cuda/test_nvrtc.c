// Loading and using the real NVRTC, which needs no GPU.
#include "codegen/ptx/backend.h"
#include "test/unit/unit.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

// As PyTorch does. The NVRTC of CUDA 13's pip package would not find its builtins.
static void completes_a_copy_that_the_process_already_has(void **state) {
    (void)state;
    void *library = dlopen(REAL_NVRTC, RTLD_NOW);
    assert_non_null(library);
    int (*get_version)(int *, int *) = NULL, major = 0, minor = 0;
    *(void **)&get_version = dlsym(library, "nvrtcVersion");
    assert_int_equal(get_version(&major, &minor), 0);
    char builtins[64];
    (void)snprintf(builtins, sizeof builtins, "libnvrtc-builtins.so.%d.%d", major, minor);
    assert_null(dlopen(builtins, RTLD_NOW | RTLD_NOLOAD));
    assert_null(ptx_nvrtc_problem());
    assert_non_null(dlopen(builtins, RTLD_NOW | RTLD_NOLOAD));
}

static Job *job_for_recent_nvrtc(void) {
    Job *job = job_create();
    if (strverscmp(ptx_nvrtc_version(job), "12.8") < 0) {
        job_destroy(job);
        skip();
    }
    return job;
}

static void assert_target(Job *job, int arch, const char *target) {
    Code ptx = ptx_compile(job, "__global__ void f() {}", &(Gpu){.arch = arch}, GPU_CODE_PTX);
    assert_non_null(strstr(ptx.bytes, target));
}

static void compile_for_known_and_unknown(Job *job, void *data) {
    (void)data;
    assert_target(job, 89, ".target sm_89\n");
    assert_target(job, 109, ".target sm_100\n");
}

// The nearest that NVRTC knows may be a Jetson's, whose code runs on nothing else.
static void gives_an_unknown_gpu_the_first_code_of_its_generation(void **state) {
    (void)state;
    Job *job = job_for_recent_nvrtc();
    assert_int_equal(job_run(job, compile_for_known_and_unknown, NULL), FAILURE_NONE);
    job_destroy(job);
}

static void compile_frame(Job *job, void *words) {
    LaunchPlan plan = {.buffer_count = 1024, .input_count = *(int *)words - 1024};
    LoopProgram program = {.job = job, .plan = &plan};
    LoopFunction kernel = {.name = "f", .threads = 32};
    VEC_PUSH(job, program.functions, &kernel);
    Gpu gpu = {.arch = 90};
    ptx_compile(job, ptx_source(&program, &gpu), &gpu, GPU_CODE_CUBIN);
}

static void refuses_more_than_a_kernel_can_be_given(void **state) {
    (void)state;
    Job *job = job_for_recent_nvrtc();
    assert_int_equal(job_run(job, compile_frame, &(int){4091}), FAILURE_NONE);
    assert_int_equal(job_run(job, compile_frame, &(int){4092}), FAILURE_PROGRAM);
    assert_non_null(strstr(job_message(job), "but the most on a GPU is 4091"));
    job_destroy(job);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(completes_a_copy_that_the_process_already_has),
        cmocka_unit_test(gives_an_unknown_gpu_the_first_code_of_its_generation),
        cmocka_unit_test(refuses_more_than_a_kernel_can_be_given),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
