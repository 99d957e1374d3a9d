// Where a job's failure becomes the public API's status and message.
#ifndef FUSEC_RUNTIME_ERROR_H
#define FUSEC_RUNTIME_ERROR_H

#include "support/job.h"

#include <fusec/fusec.h>

// Sets the calling thread's message, and returns the failure's status.
fusec_status error_set(Failure failure, const char *format, ...) PRINTF_LIKE(2, 3);
fusec_status error_no_memory(void);

// For a NULL where `function` needs a pointer.
fusec_status error_null(const char *function);

// As job_run. A NULL job is one for which there was no memory.
fusec_status error_run(Job *job, void (*work)(Job *, void *), void *data);

// The same in a job that lasts only for this call.
fusec_status error_run_once(void (*work)(Job *, void *), void *data);

#endif
