#include "test/gpu/driver/capture.h"

#include "test/gpu/driver/graph.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct Capture {
    struct Capture *next;
    uint64_t number;
    pthread_t thread;
    CUstreamCaptureMode mode;
    bool is_invalid;
    Tasks tasks;
    int stream_count;
    CUstream streams[MOST_CAPTURING_STREAMS]; // the first began it
    CapturePoint points[MOST_CAPTURING_STREAMS];
} Capture;

static Capture *captures;
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

#define INVALIDATE(capture, error, ...) ((capture)->is_invalid = true, REFUSE(error, __VA_ARGS__))

static int place_of(CUstream stream) {
    int place = 0;
    while (stream->capture->streams[place] != stream)
        place++;
    return place;
}

static void join(Capture *capture, CUstream stream) {
    if (capture->stream_count == MOST_CAPTURING_STREAMS)
        give_up("a capture of over %d streams is not simulated", MOST_CAPTURING_STREAMS);
    capture->points[capture->stream_count].capture = capture->number;
    capture->streams[capture->stream_count++] = stream;
    stream->capture = capture;
}

void capture_task(CUstream stream, Task *task) {
    add_task(&stream->capture->tasks, task);
    stream->capture->points[place_of(stream)].seen[place_of(stream)]++;
}

CapturePoint capture_point(CUstream stream) {
    return stream->capture->points[place_of(stream)];
}

CUresult capture_wait(CUstream stream, const CapturePoint *point) {
    Capture *capture = captures;
    while (capture && capture->number != point->capture)
        capture = capture->next;
    if (!point->capture)
        return INVALIDATE(stream->capture, STREAM_CAPTURE_ISOLATION,
                          "a capturing stream waits for an event from outside its capture");
    REQUIRE(capture, INVALID_VALUE, "the event was recorded in a capture that has ended");
    if (stream == stream->object.context->legacy)
        return INVALIDATE(capture, STREAM_CAPTURE_IMPLICIT, "the legacy stream cannot capture");
    if (stream->capture && stream->capture != capture)
        return INVALIDATE(stream->capture, STREAM_CAPTURE_MERGE, "the event is of another capture");
    if (!stream->capture)
        join(capture, stream);
    int *seen = capture->points[place_of(stream)].seen;
    for (int i = 0; i < capture->stream_count; i++)
        seen[i] = seen[i] > point->seen[i] ? seen[i] : point->seen[i];
    return CUDA_SUCCESS;
}

// Checks.

CUresult check_not_capturing(CUstream stream) {
    if (!stream->capture)
        return CUDA_SUCCESS;
    return INVALIDATE(stream->capture, STREAM_CAPTURE_UNSUPPORTED, "the stream is capturing");
}

static Capture *capture_in(CUcontext context, bool only_if_blocking) {
    for (Capture *capture = captures; capture; capture = capture->next)
        for (int i = 0; i < capture->stream_count; i++)
            if (capture->streams[i]->object.context == context &&
                (capture->streams[i]->is_blocking || !only_if_blocking))
                return capture;
    return NULL;
}

CUresult check_no_capture_in(CUcontext context) {
    Capture *capture = capture_in(context, false);
    if (!capture)
        return CUDA_SUCCESS;
    return INVALIDATE(capture, STREAM_CAPTURE_UNSUPPORTED, "a stream of the context is capturing");
}

// The capture that makes this stream unusable, if it is the legacy one.
static Capture *implicit_capture(CUstream stream) {
    CUcontext context = stream->object.context;
    return stream == context->legacy ? capture_in(context, true) : NULL;
}

CUresult check_capture_allows_work(CUstream stream) {
    Capture *implicit = implicit_capture(stream);
    if (implicit)
        return INVALIDATE(implicit, STREAM_CAPTURE_IMPLICIT,
                          "the legacy stream is used while a blocking one is capturing");
    REQUIRE(!stream->capture || !stream->capture->is_invalid, STREAM_CAPTURE_INVALIDATED,
            "an earlier error has invalidated the capture");
    return CUDA_SUCCESS;
}

CUresult check_unsafe_call(void) {
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return CUDA_SUCCESS;
    for (Capture *capture = captures; capture; capture = capture->next) {
        bool forbids = pthread_equal(capture->thread, pthread_self())
                           ? capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED
                           : capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                                 thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
        if (forbids)
            return INVALIDATE(capture, STREAM_CAPTURE_UNSUPPORTED,
                              "a capture is under way, and the thread's mode is not relaxed");
    }
    return CUDA_SUCCESS;
}

CUresult gpu_sim_check_unsafe_call(const char *function) {
    ENTER_AS(function, NEEDS_CONTEXT, false);
    return check_unsafe_call();
}

// The API.

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    ENTER(NEEDS_INIT);
    REQUIRE(mode && *mode <= CU_STREAM_CAPTURE_MODE_RELAXED, INVALID_VALUE, "that is no mode");
    CUstreamCaptureMode before = thread_mode;
    thread_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode) {
    static uint64_t count;
    ENTER(NEEDS_INIT);
    TRY(find_stream(&hStream));
    REQUIRE(mode <= CU_STREAM_CAPTURE_MODE_RELAXED, INVALID_VALUE, "that is no mode");
    REQUIRE(hStream != hStream->object.context->legacy, STREAM_CAPTURE_UNSUPPORTED,
            "the legacy stream cannot capture");
    REQUIRE(!hStream->capture, ILLEGAL_STATE, "the stream is capturing already");
    TRY(gpu_sim_ask_for_memory());
    Capture *capture = must_allocate(sizeof(Capture));
    *capture = (Capture){captures, ++count, pthread_self(), .mode = mode};
    join(captures = capture, hStream);
    return CUDA_SUCCESS;
}

static CUresult check_complete(const Capture *capture) {
    REQUIRE(!capture->is_invalid, STREAM_CAPTURE_INVALIDATED,
            "an earlier error has invalidated the capture");
    for (int i = 1; i < capture->stream_count; i++)
        REQUIRE(capture->points[0].seen[i] == capture->points[i].seen[i], STREAM_CAPTURE_UNJOINED,
                "the stream has not waited for all the work of one that joined the capture");
    return CUDA_SUCCESS;
}

static void end(Capture *capture) {
    Capture **link = &captures;
    while (*link != capture)
        link = &(*link)->next;
    *link = capture->next;
    for (int i = 0; i < capture->stream_count; i++)
        capture->streams[i]->capture = NULL;
    drop_tasks(&capture->tasks);
    free(capture);
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph) {
    ENTER(NEEDS_INIT);
    REQUIRE_POINTER(phGraph);
    *phGraph = NULL;
    TRY(find_stream(&hStream));
    Capture *capture = hStream->capture;
    REQUIRE(capture, ILLEGAL_STATE, "the stream is not capturing");
    if (capture->streams[0] != hStream)
        return INVALIDATE(capture, STREAM_CAPTURE_UNMATCHED, "another stream began the capture");
    REQUIRE(capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
                pthread_equal(capture->thread, pthread_self()),
            STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
    CUresult result = check_complete(capture);
    if (result == CUDA_SUCCESS)
        result = gpu_sim_ask_for_memory();
    if (result == CUDA_SUCCESS)
        *phGraph = create_graph(hStream->object.context, &capture->tasks);
    end(capture);
    return result;
}

// It invalidates nothing, and is the way to ask whether the legacy stream can be used.
CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus) {
    ENTER(NEEDS_INIT);
    REQUIRE_POINTER(captureStatus);
    TRY(find_stream(&hStream));
    *captureStatus = !hStream->capture              ? CU_STREAM_CAPTURE_STATUS_NONE
                     : hStream->capture->is_invalid ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                                    : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return implicit_capture(hStream) ? CUDA_ERROR_STREAM_CAPTURE_IMPLICIT : CUDA_SUCCESS;
}
