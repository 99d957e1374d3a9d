// What a build for GPUs without cuDNN has in place of run.c. No plan of its has a library call.
#include "runtime/cudnn/run.h"
#include "runtime/cudnn/windows.h"

fusec_status cudnn_get_ready(Card *card) {
    (void)card;
    return error_set(FAILURE_INTERNAL, "internal error: %s", cudnn_problem());
}

fusec_status cudnn_run(const Queue *queue, const GpuFrame *frame, const LibraryCall *call) {
    (void)frame, (void)call;
    return cudnn_get_ready(queue->card);
}
