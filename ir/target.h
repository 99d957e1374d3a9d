// What the scheduler and the math expansions know of a processor. A target is only data.
#ifndef FUSEC_IR_TARGET_H
#define FUSEC_IR_TARGET_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    const char *triple, *cpu, *features; // in LLVM's spelling
    int vector_bytes;                    // 0 when there are no vectors
    int vector_registers;
    bool has_fma;
    int64_t l1_bytes, l2_bytes; // of one core
    int threads;                // how many to cut the work for; the code is right with any number
    const struct Libraries *libraries; // see ir/library.h; NULL to generate everything
} Target;

#endif
