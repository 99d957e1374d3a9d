// What the `fusec` command and the Python extension need beyond the public API. They include no
// other header of the runtime but those of runtime/files. This one is not installed.
#pragma once

#include "frontend/function_info.h"
#include "ir/size/formula.h"
#include "runtime/api/dlpack.h"
#include "runtime/files/tensor.h"

// A call keeps its arguments and results on the stack, and a thread keeps a stream for each GPU.
enum { MAX_PARAMETERS = 512, MAX_RESULTS = 512, MAX_GPUS = 64 };

// Jobs. Each function here that takes a job, or a job's text, fails that job on an error, and what
// it returns lives in the job.

// Runs work(job, data) with enough stack for the compiler, while no other thread may fork. A
// failure becomes a status and a message, as in the public API. A NULL job is out of memory.
fusec_status inspect_run(Job *job, void (*work)(Job *, void *), void *data);

// Fails the job with the calling thread's message, unless the status is FUSEC_OK.
void error_pass_on(Job *job, fusec_status status);

// Modules.

const fusec_module *inspect_module(const fusec_function *function);

// Lists the module's own functions, or else the standard ones. Returns NULL past the last.
const FunctionInfo *inspect_function_at(const fusec_module *module, bool is_standard, int index);

// Finds a function as fusec_function_create does. The name may be NULL.
const FunctionInfo *inspect_function(Job *job, const fusec_module *module, const char *name);

// Prints source text that defines the same as the module, and imports nothing.
void inspect_source(Text *text, const fusec_module *module);

// The weights of its models, which that text names but does not hold. Returns NULL past the last.
const Weight *inspect_weight_at(const fusec_module *module, int index);

// Makes a module again from those two. The weights are copied.
fusec_status module_restore(const char *source, const char *file, const Weight *weights, int count,
                            fusec_module **module);

// Reads text as a command line gives it for this parameter, which may be NULL: as a number, `none`
// or another constant if it can, and else as a string.
fusec_argument inspect_read_argument(Job *job, const fusec_module *module,
                                     const ParameterInfo *parameter, const char *text);

// Reads a type such as "f32[3*H, I]" and gives a formula for each dimension, in which the inputs
// are the size names. Returns the rank, or -1 if the type has no shape.
int inspect_declared_shape(Job *job, const fusec_module *module, const char *type,
                           Formula dims[LANGUAGE_MAX_RANK]);

// Calls that are looked at and not run. No tensor's data is read.

typedef struct {
    const fusec_function *function;
    const fusec_argument *arguments;
    int count;
} InspectedCall;

// A processor to compile for. With all NULLs it is the function's own device.
typedef struct {
    const char *triple, *cpu; // in LLVM's spelling
    const char *arch;         // names a GPU instead, such as "sm_90"
} NamedTarget;

typedef enum {
    EMIT_IR, // the frontend's graph, specialised for the arguments
    EMIT_FUSED,
    EMIT_LOOPS,
    EMIT_LLVM,
    EMIT_ASM,
    EMIT_CUDA,
    EMIT_PTX,
    EMIT_DOT,
} EmitStage;

// Prints one stage of what a first call would compile.
void inspect_emit(Text *text, InspectedCall call, NamedTarget named, EmitStage stage);

// A decision of the compiler. The file is NULL if it is about no place in the source.
typedef struct {
    const char *topic, *text, *file;
    int line, column;
    const char *summary; // all of those, as one line
} Remark;

typedef struct {
    int kernels;
    int threads;           // that the call would use
    int arch;              // of the GPU, or 0
    int64_t scratch_bytes; // all memory beyond the arguments and the results
    double flops;
    VEC(Remark) remarks;
} Explanation;

Explanation inspect_explain(Job *job, InspectedCall call, NamedTarget named);

// One result of a call. In its formulas, an input is dimension `b` of the argument at position `a`,
// or that argument's value if `b` is -1.
typedef struct {
    const char *name;
    Tensor type;
    Formula dims[LANGUAGE_MAX_RANK];
    // These two are set only for a forward function's results that are not saved values.
    bool backward_reads;
    const bool *depends; // for each argument, whether a gradient can flow to it
} ResultOutline;

// The formula's value must be "eq", "ne" or "ge" to 0.
typedef struct {
    const char *relation;
    Formula size;
} Condition;

typedef struct {
    VEC(ResultOutline) results;
    int saved_count;           // how many of the results, the last ones, are saved values
    VEC(Condition) conditions; // the formulas are right for any call that meets these
    const char *form;          // see Graph.result_form; empty for a gradient
} Outline;

// Tells what a plan would say of its results, without compiling anything.
Outline inspect_outline(Job *job, InspectedCall call);

// Counts the arithmetic of the products alone, as PyTorch does.
double inspect_product_flops(Job *job, InspectedCall call);

// Gives, for each argument that could be stored in 8 bits, a bit for each dimension that products
// sum over, and else 0. The function must be neither quantized, bound nor derived.
const unsigned *inspect_weight_axes(Job *job, InspectedCall call);

// Says why the function's gradients need not be its slopes: the user's code has a `grad` or a
// `detach`, or rounds a float. Returns NULL if there is no such reason.
const char *inspect_why_not_slope(Job *job, InspectedCall call);

// Reads a list such as "mma,clusters" as GpuFeature bits. `origin` is what an error calls it.
unsigned features_from_list(Job *job, const char *list, const char *origin);

// The command `tune`. The call's function is on a GPU.

typedef struct {
    const char *name;
    const char *uses; // the GPU's features, as in "mma and clusters"
    const struct PlanChoice *choice;
} Candidate;

typedef VEC(Candidate) Candidates;

// The plans that the GPU can run, no two with the same code. The first is the usual one.
Candidates tuning_candidates(Job *job, InspectedCall call);

// Gives the same function with that plan.
fusec_status tuning_function(const fusec_function *function, const Candidate *candidate,
                             fusec_function **made);

// Makes it the plan of this call from now on, in every process that uses the same disk cache.
void tuning_keep(Job *job, InspectedCall call, const Candidate *winner);

// The commands `opt`, `show` and `info`.

// Gives the name and the summary of a pass that inspect_opt knows. Returns false past the last.
bool inspect_pass(int index, const char **name, const char **summary);

// Runs the passes on the textual IR in a file, or on standard input if the path is "-". It plans
// for this many threads, or for the default with 0.
void inspect_opt(Text *text, const char *path, const char *const *passes, int count,
                 NamedTarget named, int threads);

void inspect_show(Text *text, const char *standard_function);
void inspect_info(Text *text);

// What a host language needs to make calls.

// Lets Ctrl-C end a long call: see runtime/cpu/interrupt.h. `stops` has the host act on any signal
// that it has noted, and says whether to give the call up. If not, the call starts again.
void interrupt_enable(bool (*stops)(void));

// Does what fusec_plan_create does, as if the function had the option `check_finite` if asked.
fusec_status plan_create(fusec_function *function, const fusec_argument *arguments,
                         int argument_count, bool checks_finite, fusec_plan **plan);

// The ops that may round their f32 operands to TF32.
enum { TF32_PRODUCTS = 1, TF32_CONVOLUTIONS = 2, TF32_ALL = 3 };

// Gives the same function on a GPU, with these TF32_ bits in place of its option `tensor_cores`. It
// must have no bound arguments.
fusec_status function_move_to_gpu(const fusec_function *function, int gpu, unsigned tf32,
                                  fusec_function **moved);

// Gives a function that needs no GPU, but whose saved values have the shapes that they have on one.
fusec_status function_outlined_for_gpu(const fusec_function *function, fusec_function **made);

// Gives the same function, but that its products and convolutions cast their operands to f16 or
// bf16, as under PyTorch's autocast. It must have no bound arguments.
fusec_status function_autocast(const fusec_function *function, DType dtype, fusec_function **made);

// What `torch.func` makes of a function. Each kind concerns the arguments at some positions.
typedef enum {
    // Takes the arguments, then an incoming gradient or none for each result, and gives the
    // gradients of those arguments.
    TRANSFORM_VJP,
    // Takes the arguments, then a tangent for each of those, and gives one for each float result.
    TRANSFORM_JVP,
    // Those arguments, and all results, get a first dimension that runs over a batch of calls.
    TRANSFORM_VMAP,
} Transform;

// The positions are the options' `wanted`. What it gives can be transformed or differentiated
// again.
fusec_status function_transform(const fusec_function *function, Transform transform,
                                const fusec_gradient_options *options, fusec_function **made);

typedef struct {
    const void *storage; // is the same for all views of the same elements
    int64_t offset;      // in bytes, within that storage
    bool is_writable;
    bool is_exposed; // another library may write to the elements at any time
} TensorSharing;

TensorSharing tensor_sharing(const fusec_tensor *tensor);

// Declares that nobody else can reach the memory that a new tensor has borrowed.
void tensor_make_private(fusec_tensor *tensor);

// Tells whether a dense copy of the tensor still has the same bits. It reads both on the host.
fusec_status tensor_compare(fusec_tensor *tensor, fusec_tensor *copy, bool *is_equal);
