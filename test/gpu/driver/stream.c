#include "test/gpu/driver/stream.h"

#include "test/gpu/driver/capture.h"
#include "test/gpu/driver/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A real queue is as short, and makes the host wait when it is full.
enum { LONGEST_QUEUE = 4096 };

typedef struct Step {
    struct Step *next;
    Mark after;
    Task *task; // or NULL
} Step;

static struct {
    CUcontext context;
    const Task *task;
} running;

// Tasks.

Task *create_task(const char *name, void (*run)(const void *), const void *data, size_t bytes) {
    Task *task = must_allocate(sizeof(Task) + bytes);
    *task = (Task){.owners = 1, .name = name, .run = run};
    if (data)
        memcpy(task->data, data, bytes);
    return task;
}

void drop_task(Task *task) {
    if (--task->owners == 0)
        free(task);
}

CUcontext running_context(void) {
    return running.context;
}

void fail_task(CUresult failure, const char *format, ...) {
    char reason[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    running.context->failure = failure;
    gpu_sim_complain(running.task->name, "%s", reason);
}

// Running.

bool is_past(Mark mark) {
    return !mark.stream || mark.stream->done >= mark.count;
}

void run_until(Mark mark) {
    for (CUstream stream = mark.stream; !is_past(mark); stream->done++) {
        Step *step = stream->first;
        run_until(step->after);
        stream->first = step->next;
        running.context = stream->object.context;
        running.task = step->task;
        if (step->task && !running.context->failure)
            step->task->run(step->task->data);
        if (step->task)
            drop_task(step->task);
        free(step);
    }
}

void run_context(CUcontext context) {
    FOR_EACH_OBJECT(CUstream, stream, KIND_STREAM)
    if (!context || stream->object.context == context)
        run_until((Mark){stream, stream->queued});
}

CUresult poll_mark(Mark mark, uint64_t *polled) {
    if (!is_past(mark) && *polled != mark.count) {
        *polled = mark.count;
        return CUDA_ERROR_NOT_READY;
    }
    run_until(mark);
    return mark.stream ? mark.stream->object.context->failure : CUDA_SUCCESS;
}

// Queueing.

static void append(CUstream stream, Mark after, Task *task) {
    Step *step = must_allocate(sizeof(Step));
    *step = (Step){NULL, after, task};
    *(stream->first ? &stream->last->next : &stream->first) = step;
    stream->last = step;
    if (++stream->queued > LONGEST_QUEUE)
        run_until((Mark){stream, stream->queued - LONGEST_QUEUE});
}

void wait_for(CUstream stream, Mark mark) {
    if (!is_past(mark))
        append(stream, mark, NULL);
}

Mark end_of(CUstream stream) {
    CUstream legacy = stream->object.context->legacy;
    if (stream->is_blocking)
        wait_for(stream, (Mark){legacy, legacy->queued});
    if (stream == legacy) {
        FOR_EACH_OBJECT(CUstream, other, KIND_STREAM)
        if (other->is_blocking && other->object.context == stream->object.context)
            wait_for(stream, (Mark){other, other->queued});
    }
    return (Mark){stream, stream->queued};
}

void submit(CUstream stream, Task *task) {
    if (stream->capture) {
        capture_task(stream, task);
        return;
    }
    end_of(stream);
    append(stream, (Mark){0}, task);
}

CUresult gpu_sim_queue(const char *function, CUcontext context, CUstream stream,
                       void (*run)(const void *data), const void *data, size_t bytes) {
    ENTER_AS(function, NEEDS_CONTEXT, false);
    REQUIRE(context == current_context(), INVALID_CONTEXT, "the handle is of another context");
    TRY(open_stream(&stream));
    REQUIRE(stream->object.context == context, INVALID_HANDLE, "the stream is of another context");
    submit(stream, create_task(function, run, data, bytes));
    return CUDA_SUCCESS;
}

// Handles.

CUstream create_stream(CUcontext context, bool is_blocking) {
    static unsigned long long count;
    CUstream stream = create_object(KIND_STREAM, sizeof *stream, context);
    stream->id = ++count;
    stream->is_blocking = is_blocking;
    return stream;
}

static CUstream stream_of_thread(CUcontext context) {
    static _Thread_local CUstream streams[MOST_DEVICES];
    CUstream *stream = &streams[device_number(context->device)];
    if (!is_a(KIND_STREAM, *stream))
        *stream = create_stream(context, true);
    return *stream;
}

static bool is_default(CUstream stream) {
    return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

CUresult find_stream(CUstream *stream) {
    if (is_default(*stream)) {
        TRY(check_current_context());
        CUcontext context = current_context();
        *stream = *stream == CU_STREAM_PER_THREAD ? stream_of_thread(context) : context->legacy;
    }
    REQUIRE(is_a(KIND_STREAM, *stream), INVALID_HANDLE, "that is no stream, or was destroyed");
    return (*stream)->object.context->failure;
}

CUresult open_stream(CUstream *stream) {
    TRY(find_stream(stream));
    return check_capture_allows_work(*stream);
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(phStream);
    REQUIRE(Flags <= CU_STREAM_NON_BLOCKING, INVALID_VALUE, "unknown flags %#x", Flags);
    TRY(gpu_sim_ask_for_memory());
    *phStream = create_stream(current_context(), Flags != CU_STREAM_NON_BLOCKING);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream) {
    ENTER(NEEDS_INIT);
    REQUIRE(!is_default(hStream), INVALID_HANDLE, "a default stream cannot be destroyed");
    REQUIRE_HANDLE(KIND_STREAM, hStream);
    TRY(check_not_capturing(hStream));
    hStream->object.kind = KIND_DESTROYED;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetId(CUstream hStream, unsigned long long *streamId) {
    ENTER(NEEDS_INIT);
    REQUIRE_POINTER(streamId);
    TRY(find_stream(&hStream));
    TRY(check_not_capturing(hStream));
    *streamId = hStream->id;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream hStream, CUcontext *pctx) {
    ENTER(NEEDS_INIT);
    REQUIRE_POINTER(pctx);
    TRY(find_stream(&hStream));
    *pctx = hStream->object.context;
    return CUDA_SUCCESS;
}

// Waiting.

static CUresult open_for_waiting(CUstream *stream) {
    TRY(open_stream(stream));
    TRY(check_not_capturing(*stream));
    return check_unsafe_call();
}

CUresult cuStreamSynchronize(CUstream hStream) {
    ENTER(NEEDS_INIT);
    TRY(open_for_waiting(&hStream));
    run_until(end_of(hStream));
    trim_pools();
    return hStream->object.context->failure;
}

CUresult cuStreamQuery(CUstream hStream) {
    ENTER(NEEDS_INIT);
    TRY(open_for_waiting(&hStream));
    return poll_mark((Mark){hStream, hStream->queued}, &hStream->polled);
}
