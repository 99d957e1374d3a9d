// One element of any type in memory. It need not be aligned.
#ifndef FUSEC_IR_ELEMENT_H
#define FUSEC_IR_ELEMENT_H

#include "ir/dtype.h"

Scalar element_load(DType dtype, const void *at);

// Rounds a real to nearest, and wraps an integer.
void element_store(DType dtype, void *at, Scalar value);

// The value of a float type that is nearest, ties to even. It rounds only once.
double element_round(DType dtype, long double value);

#endif
