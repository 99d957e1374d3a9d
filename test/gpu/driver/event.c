// Events. The time between two is that which the host took to simulate the work between them.
#include "test/gpu/driver/capture.h"

#include <time.h>

struct CUevent_st {
    Object object;
    bool has_timing;
    Mark mark;          // of its latest record, unless that was captured
    CapturePoint point; // if it was
    uint64_t polled;
    double milliseconds;
};

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(phEvent);
    REQUIRE(!(Flags & ~(unsigned)(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)), INVALID_VALUE,
            "unknown flags %#x", Flags);
    TRY(gpu_sim_ask_for_memory());
    *phEvent = create_object(KIND_EVENT, sizeof **phEvent, current_context());
    (*phEvent)->has_timing = !(Flags & CU_EVENT_DISABLE_TIMING);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent) {
    ENTER(NEEDS_INIT);
    REQUIRE_HANDLE(KIND_EVENT, hEvent);
    hEvent->object.kind = KIND_DESTROYED;
    return CUDA_SUCCESS;
}

static void note_time(const void *data) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    (*(const CUevent *)data)->milliseconds = (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
    ENTER(NEEDS_INIT);
    REQUIRE_HANDLE(KIND_EVENT, hEvent);
    TRY(open_stream(&hStream));
    REQUIRE(hEvent->object.context == hStream->object.context, INVALID_HANDLE,
            "the event and the stream are of different contexts");
    hEvent->polled = 0;
    hEvent->point = hStream->capture ? capture_point(hStream) : (CapturePoint){0};
    if (!hStream->capture) {
        submit(hStream, create_task(__func__, note_time, &hEvent, sizeof hEvent));
        hEvent->mark = (Mark){hStream, hStream->queued};
    }
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags) {
    ENTER(NEEDS_INIT);
    REQUIRE_HANDLE(KIND_EVENT, hEvent);
    if (Flags == CU_EVENT_WAIT_EXTERNAL)
        give_up("waiting for an external event is not simulated");
    REQUIRE(Flags == 0, INVALID_VALUE, "unknown flags %#x", Flags);
    TRY(open_stream(&hStream));
    if (hEvent->point.capture || (hStream->capture && hEvent->mark.stream))
        return capture_wait(hStream, &hEvent->point);
    wait_for(hStream, hEvent->mark);
    return CUDA_SUCCESS;
}

static CUresult check_can_ask(CUevent event) {
    REQUIRE_HANDLE(KIND_EVENT, event);
    REQUIRE(!event->point.capture, CAPTURED_EVENT, "the event was last recorded in a capture");
    TRY(check_unsafe_call());
    return event->object.context->failure;
}

CUresult cuEventQuery(CUevent hEvent) {
    ENTER(NEEDS_INIT);
    TRY(check_can_ask(hEvent));
    return poll_mark(hEvent->mark, &hEvent->polled);
}

CUresult cuEventSynchronize(CUevent hEvent) {
    ENTER(NEEDS_INIT);
    TRY(check_can_ask(hEvent));
    run_until(hEvent->mark);
    return hEvent->object.context->failure;
}

CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd) {
    ENTER(NEEDS_INIT);
    REQUIRE_POINTER(pMilliseconds);
    TRY(check_can_ask(hStart));
    TRY(check_can_ask(hEnd));
    REQUIRE(hStart->has_timing && hEnd->has_timing && hStart->mark.stream && hEnd->mark.stream,
            INVALID_HANDLE, "an event has no timing, or was never recorded");
    if (!is_past(hStart->mark) || !is_past(hEnd->mark))
        return CUDA_ERROR_NOT_READY;
    *pMilliseconds = (float)(hEnd->milliseconds - hStart->milliseconds);
    return CUDA_SUCCESS;
}
