// Queueing the composites that cudnn_libraries has taken.
#ifndef FUSEC_RUNTIME_CUDNN_RUN_H
#define FUSEC_RUNTIME_CUDNN_RUN_H

#include "runtime/cuda/frame.h"
#include "runtime/cuda/queue.h"

// Makes a handle, which allocates and may wait, so that a call need not.
fusec_status cudnn_get_ready(Card *card);

// Its workspace comes from the card's pool, in the stream's order.
fusec_status cudnn_run(const Queue *queue, const GpuFrame *frame, const LibraryCall *call);

#endif
