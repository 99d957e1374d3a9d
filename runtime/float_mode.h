// The floating-point mode in which generated code runs: rounding to nearest, with no traps, and
// with subnormals flushed to zero, since a state that decays into them is many times slower.
//
// Writing the mode stalls the processor, so it is left alone when it is already right.
#ifndef FUSEC_RUNTIME_FLOAT_MODE_H
#define FUSEC_RUNTIME_FLOAT_MODE_H

#include <stdint.h>

#if defined(__x86_64__)

// MXCSR, whose low bits are the exception flags.
enum { FLOAT_MODE_BITS = 0xffc0, FLOAT_MODE_OF_KERNELS = 0x9fc0 };

static inline uint64_t float_mode_read(void) {
    return __builtin_ia32_stmxcsr();
}

static inline void float_mode_write(uint64_t mode) {
    __builtin_ia32_ldmxcsr((unsigned)mode);
}

#elif defined(__aarch64__)

// FPCR: FZ, the rounding mode and the trap enables.
enum { FLOAT_MODE_BITS = 0x1c09f00, FLOAT_MODE_OF_KERNELS = 0x1000000 };

static inline uint64_t float_mode_read(void) {
    uint64_t mode = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void float_mode_write(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

#else

// Elsewhere the caller's mode is used.
enum { FLOAT_MODE_BITS = 0, FLOAT_MODE_OF_KERNELS = 0 };

static inline uint64_t float_mode_read(void) {
    return 0;
}

static inline void float_mode_write(uint64_t mode) {
    (void)mode;
}

#endif

// Returns the thread's own mode, for float_mode_leave.
static inline uint64_t float_mode_enter(void) {
    uint64_t own = float_mode_read();
    if ((own & FLOAT_MODE_BITS) != FLOAT_MODE_OF_KERNELS)
        float_mode_write((own & ~(uint64_t)FLOAT_MODE_BITS) | FLOAT_MODE_OF_KERNELS);
    return own;
}

static inline void float_mode_leave(uint64_t own) {
    if ((own & FLOAT_MODE_BITS) != FLOAT_MODE_OF_KERNELS)
        float_mode_write(own);
}

#endif
