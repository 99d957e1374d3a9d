// Room on the stack for work that recurses, as the compiler and LLVM do.
#ifndef FUSEC_SUPPORT_STACK_H
#define FUSEC_SUPPORT_STACK_H

#include "support/job.h"

// As job_run, with as much stack as the deepest program within our limits needs. If the calling
// thread has too little left, it waits while another does the work. So `work` must not rely on
// what is the caller's alone, such as a lock that it would release or a current GPU context.
Failure job_run_deep(Job *job, void (*work)(Job *, void *), void *data);

#endif
