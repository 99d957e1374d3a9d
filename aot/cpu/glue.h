// The glue is the LLVM IR between a header's functions and the compiled programs. It checks a call,
// picks the version for this processor, and fills a frame. For use within this folder.
#pragma once

#include "aot/checks.h"
#include "aot/cpu/cpu.h"

// Every generated function has %fits, a flag that a failed check clears: see helpers.ll.
typedef struct {
    Printer printer; // comes first, so that its address is also the Glue's
    Job *job;
    const CpuBuild *build;
    Bundle bundle;
    BakedData data;
    int value_count;
} Glue;

// instructions.c

extern const Language llvm_language;

#define glue_line(glue, ...) print_line(&(glue)->printer, __VA_ARGS__)
// Prints an instruction, and returns the name of its value.
const char *glue_value(Glue *glue, const char *format, ...) PRINTF_LIKE(2, 3);

// These open a function, with a head such as "internal i32 @f(ptr %inputs)" or as an exported one.
void glue_begin(Glue *glue, const char *head);
void glue_begin_exported(Glue *glue, const CFunction *function);
// Gives the function's parameters as they are declared, which is also how they are passed on.
const char *glue_parameters(Glue *glue, const CFunction *function);
// Ends the function by returning a value of this type.
void glue_end(Glue *glue, const char *type, const char *value);

// Makes the function return the status unless the condition holds.
void glue_refuse_unless(Glue *glue, const char *condition, BuiltStatus status);

// Stores an i64 or a ptr in an array of them.
void glue_store(Glue *glue, const char *type, const char *array, int index, const char *value);

// Does as print_size, and checks that the size lies between 0 and the most that can be addressed.
const char *glue_bytes(Printer *printer, const Size *size);

// Makes the arrays %inputs and %extents, and checks the sizes. %extents has room for one more item.
void glue_check_sizes(Glue *glue, const CpuRoutine *built, bool packing);
// Returns the value of the flag %fits.
const char *glue_fits(Glue *glue);

// glue.c: gives the scratch, or the room for packed weights, that is enough for every version.
const char *glue_most_bytes(Glue *glue, const CpuRoutine *built, bool of_packed);

// glue_machine.c: defines @machine.level.
void glue_define_machine(Glue *glue);

// glue_state.c. In the checks, the struct stands in for the tensor of one port; -1 if there is
// none.
int state_port(const Routine *routine);
void glue_check_state(Glue *glue, const CpuRoutine *built);
void glue_open_state(Glue *glue, const CpuRoutine *built); // fills in %buffers and %inputs

// glue_call.c: the functions that run programs. Their areas must have these stamps.
void glue_define_calls(Glue *glue, const CpuRoutine *built, int64_t scratch_stamp);
