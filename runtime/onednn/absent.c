// What a build without oneDNN has in its place.
#include "runtime/onednn/onednn.h"

const char *onednn_problem(void) {
    return "this build has no oneDNN";
}

const char *onednn_version(void) {
    return "none";
}

int onednn_threads(int wanted) {
    return wanted;
}

const char *onednn_plan(const Convolution *convolution, OneDnnPlan **plan) {
    (void)convolution;
    *plan = NULL;
    return onednn_problem();
}

void onednn_free(OneDnnPlan *plan) {
    (void)plan;
}

size_t onednn_workspace_bytes(const OneDnnPlan *plan) {
    (void)plan;
    return 0;
}

const char *onednn_run(OneDnnPlan *plan, void *const arrays[CONV_ARRAY_COUNT], char *workspace) {
    (void)plan, (void)arrays, (void)workspace;
    return onednn_problem();
}
