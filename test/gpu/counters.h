// What a test can ask the simulated driver. It links gpu_sim_cuda, or looks in libcuda.so.1.
#ifndef FUSEC_TEST_GPU_COUNTERS_H
#define FUSEC_TEST_GPU_COUNTERS_H

#pragma GCC visibility push(default)

// How many lines of the trace so far have this as their first word, whether or not it is written.
long gpu_sim_calls(const char *function);

// Of device memory that the host has not freed, but for what graphs allocate.
long gpu_sim_allocations(void);

#pragma GCC visibility pop

#endif
