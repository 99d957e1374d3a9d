// A GPU as a memory in which tensors can lie.
#ifndef FUSEC_RUNTIME_CUDA_MEMORY_H
#define FUSEC_RUNTIME_CUDA_MEMORY_H

#include "runtime/tensor/device.h"

// To be the first field of a Card.
Device gpu_memory(int number);

#endif
