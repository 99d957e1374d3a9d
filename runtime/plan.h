// What the library itself may ask of a plan, beyond the public API.
#ifndef FUSEC_RUNTIME_PLAN_H
#define FUSEC_RUNTIME_PLAN_H

#include <fusec/fusec.h>
#include <stdbool.h>

// Whether a run reads any element of the argument at this position in the caller's list.
bool plan_reads(const fusec_plan *plan, int position);

// Whether the plan is a forward one whose backward function does.
bool plan_backward_needs(const fusec_plan *plan, int position);

// Whether the tensor has the type and the shape of that result, and is dense.
fusec_status plan_check_result(const fusec_plan *plan, int index, const DLTensor *given);

#endif
