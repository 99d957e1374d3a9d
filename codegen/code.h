// What a back end gives.
#ifndef FUSEC_CODEGEN_CODE_H
#define FUSEC_CODEGEN_CODE_H

#include <stddef.h>

// A zero byte follows the last, so the text forms are strings.
typedef struct {
    const char *bytes;
    size_t size;
} Code;

#endif
