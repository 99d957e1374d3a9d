// What a build without cuDNN has in place of api.c.
#include "runtime/cudnn/windows.h"

const char *cudnn_problem(void) {
    return "this build has no cuDNN";
}

const char *cudnn_version(Job *job) {
    job_fail(job, FAILURE_SYSTEM, "%s", cudnn_problem());
}
