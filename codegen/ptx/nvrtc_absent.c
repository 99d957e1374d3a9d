// What a build without the CUDA toolkit has in place of nvrtc.c.
#include "codegen/ptx/backend.h"

const char *ptx_nvrtc_problem(void) {
    return "this build has no CUDA support: it needs FUSEC_CUDA and the CUDA toolkit's headers";
}

const char *ptx_nvrtc_version(Job *job) {
    job_fail(job, FAILURE_SYSTEM, "%s", ptx_nvrtc_problem());
}

Code ptx_compile(Job *job, const char *source, const Gpu *gpu, GpuCodeForm form) {
    (void)source, (void)gpu, (void)form;
    job_fail(job, FAILURE_SYSTEM, "%s", ptx_nvrtc_problem());
}
