// Compiling CUDA C with NVRTC, which is loaded once for the process.
#include "codegen/ptx/backend.h"
#include "codegen/ptx/nvidia.h"

#include <dlfcn.h>
#include <nvrtc.h>
#include <pthread.h>

// clang-format off
#define NVRTC_FUNCTIONS(F) \
    F(CompileProgram) \
    F(CreateProgram) \
    F(DestroyProgram) \
    F(GetCUBIN) \
    F(GetCUBINSize) \
    F(GetErrorString) \
    F(GetNumSupportedArchs) \
    F(GetPTX) \
    F(GetPTXSize) \
    F(GetProgramLog) \
    F(GetProgramLogSize) \
    F(GetSupportedArchs) \
    F(Version)
// clang-format on

static struct {
    const char *problem;
    int major, minor;
#define DECLARE(name) __typeof__(nvrtc##name) *(name);
    NVRTC_FUNCTIONS(DECLARE)
#undef DECLARE
} nvrtc;

static void load(void) {
    void *library = nvidia_library(NVIDIA_NVRTC, &nvrtc.problem);
    if (!library)
        return;
    bool complete = true;
#define BIND(name) complete &= (*(void **)&nvrtc.name = dlsym(library, "nvrtc" #name)) != NULL;
    NVRTC_FUNCTIONS(BIND)
#undef BIND
    if (!complete || nvrtc.Version(&nvrtc.major, &nvrtc.minor) != NVRTC_SUCCESS)
        nvrtc.problem = "the NVRTC that was found lacks a function that is needed";
}

const char *ptx_nvrtc_problem(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return nvrtc.problem;
}

static void require_nvrtc(Job *job) {
    if (ptx_nvrtc_problem())
        job_fail(job, FAILURE_SYSTEM, "%s", nvrtc.problem);
}

const char *ptx_nvrtc_version(Job *job) {
    require_nvrtc(job);
    return job_format(job, "%d.%d", nvrtc.major, nvrtc.minor);
}

static void check(Job *job, nvrtcResult result) {
    if (result != NVRTC_SUCCESS)
        job_fail(job, result == NVRTC_ERROR_OUT_OF_MEMORY ? FAILURE_MEMORY : FAILURE_SYSTEM,
                 "NVRTC failed: %s", nvrtc.GetErrorString(result));
}

// Code for the first architecture of a major version also runs on its later ones. One in between
// may be a Jetson's, whose code does not: NVRTC 12.8 knows sm_101, but not sm_103.
static int usable_arch(Job *job, int wanted) {
    int count = 0, usable = 0;
    check(job, nvrtc.GetNumSupportedArchs(&count));
    int *archs = NEW_ARRAY(job, int, count);
    check(job, nvrtc.GetSupportedArchs(archs));
    for (int i = 0; i < count; i++)
        if ((archs[i] == wanted || archs[i] == wanted / 10 * 10) && archs[i] > usable)
            usable = archs[i];
    if (wanted < OLDEST_GPU_ARCH)
        job_fail(job, FAILURE_SYSTEM, "sm_%d is too old: sm_%d or later is needed", wanted,
                 OLDEST_GPU_ARCH);
    if (!usable)
        job_fail(job, FAILURE_SYSTEM, "NVRTC %s cannot compile for sm_%d: install a later one",
                 ptx_nvrtc_version(job), wanted);
    return usable;
}

typedef struct {
    nvrtcProgram program;
    int arch;
    GpuCodeForm form;
    Code code;
} Compiling;

static Code fetch(Job *job, nvrtcProgram program, nvrtcResult (*get_size)(nvrtcProgram, size_t *),
                  nvrtcResult (*get)(nvrtcProgram, char *)) {
    size_t size = 0;
    check(job, get_size(program, &size));
    char *bytes = job_alloc(job, size + 1, 1);
    check(job, get(program, bytes));
    return (Code){bytes, size};
}

static void compile(Job *job, void *data) {
    Compiling *compiling = data;
    nvrtcProgram program = compiling->program;
    bool is_ptx = compiling->form == GPU_CODE_PTX;
    const char *options[] = {
        job_format(job, "--gpu-architecture=%s_%d", is_ptx ? "compute" : "sm", compiling->arch),
        "--std=c++17",
        "--fmad=false", // the IR says where a product and a sum are one operation
        "--no-cache",   // from 12.9 on it has a cache, for which it would start the driver
    };
    bool has_cache = nvrtc.major > 12 || nvrtc.minor >= 9;
    nvrtcResult result = nvrtc.CompileProgram(program, COUNT_OF(options) - !has_cache, options);
    if (result != NVRTC_SUCCESS && result != NVRTC_ERROR_OUT_OF_MEMORY)
        job_fail(job, result == NVRTC_ERROR_COMPILATION ? FAILURE_INTERNAL : FAILURE_SYSTEM,
                 "NVRTC failed: %s\n%s", nvrtc.GetErrorString(result),
                 fetch(job, program, nvrtc.GetProgramLogSize, nvrtc.GetProgramLog).bytes);
    check(job, result);
    compiling->code = is_ptx ? fetch(job, program, nvrtc.GetPTXSize, nvrtc.GetPTX)
                             : fetch(job, program, nvrtc.GetCUBINSize, nvrtc.GetCUBIN);
    compiling->code.size -= is_ptx; // NVRTC counts the zero after a text
}

Code ptx_compile(Job *job, const char *source, const Gpu *gpu, GpuCodeForm form) {
    require_nvrtc(job);
    Compiling compiling = {.arch = usable_arch(job, gpu->arch), .form = form};
    check(job, nvrtc.CreateProgram(&compiling.program, source, "fusec.cu", 0, NULL, NULL));
    Failure failure = job_run(job, compile, &compiling);
    nvrtc.DestroyProgram(&compiling.program);
    job_pass_on(job, failure);
    return compiling.code;
}
