// When one array can be written over another.
#ifndef FUSEC_PASSES_IN_PLACE_H
#define FUSEC_PASSES_IN_PLACE_H

#include "passes/schedule.h"

// Whether a state needs only one copy.
bool state_updates_in_place(Job *job, const Array *state);

#endif
