#include "test/gpu/driver/graph.h"

#include "test/gpu/driver/capture.h"
#include "test/gpu/driver/memory.h"

#include <stdlib.h>

struct CUgraph_st {
    Object object;
    Tasks tasks;
    CUgraphExec instance; // the latest
};

struct CUgraphExec_st {
    Object object;
    Tasks tasks;
    bool frees_on_launch;
    Mark finish; // of its latest launch, which the next follows
};

void add_task(Tasks *tasks, Task *task) {
    bool is_full = (tasks->count & (tasks->count - 1)) == 0;
    if (is_full && !(tasks->items = reallocarray(tasks->items, 2 * tasks->count + 1, sizeof task)))
        give_up("the host is out of memory");
    tasks->items[tasks->count++] = task;
}

void drop_tasks(Tasks *tasks) {
    for (size_t i = 0; i < tasks->count; i++)
        drop_task(tasks->items[i]);
    free(tasks->items);
    *tasks = (Tasks){0};
}

static Tasks share_tasks(const Tasks *tasks) {
    Tasks copy = {0};
    for (size_t i = 0; i < tasks->count; i++) {
        tasks->items[i]->owners++;
        add_task(&copy, tasks->items[i]);
    }
    return copy;
}

static bool manages_memory(const Tasks *tasks) {
    for (size_t i = 0; i < tasks->count; i++)
        if (tasks->items[i]->allocates || tasks->items[i]->frees)
            return true;
    return false;
}

CUgraph create_graph(CUcontext context, const Tasks *tasks) {
    CUgraph graph = create_object(KIND_GRAPH, sizeof *graph, context);
    graph->tasks = share_tasks(tasks);
    return graph;
}

#define REQUIRE_GRAPH(kind, name) \
    REQUIRE(is_a(kind, name), INVALID_VALUE, #name " is no graph of its kind, or was destroyed")

CUresult cuGraphDestroy(CUgraph hGraph) {
    ENTER(NEEDS_INIT);
    REQUIRE_GRAPH(KIND_GRAPH, hGraph);
    drop_tasks(&hGraph->tasks);
    hGraph->object.kind = KIND_DESTROYED;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph,
                                     unsigned long long flags) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(phGraphExec);
    REQUIRE_GRAPH(KIND_GRAPH, hGraph);
    REQUIRE(flags <= CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH, INVALID_VALUE,
            "flags %#llx are unknown or not simulated", flags);
    REQUIRE(!manages_memory(&hGraph->tasks) || !is_a(KIND_EXECUTABLE, hGraph->instance),
            NOT_SUPPORTED, "a graph that allocates or frees can have only one instance");
    TRY(gpu_sim_ask_for_memory());
    CUgraphExec instance = create_object(KIND_EXECUTABLE, sizeof *instance, hGraph->object.context);
    instance->tasks = share_tasks(&hGraph->tasks);
    instance->frees_on_launch = flags != 0;
    *phGraphExec = hGraph->instance = instance;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec) {
    ENTER(NEEDS_INIT);
    REQUIRE_GRAPH(KIND_EXECUTABLE, hGraphExec);
    drop_tasks(&hGraphExec->tasks);
    hGraphExec->object.kind = KIND_DESTROYED;
    return CUDA_SUCCESS;
}

static CUgraphExecUpdateResult compare(CUgraphExec instance, CUgraph graph) {
    const Tasks *before = &instance->tasks, *after = &graph->tasks;
    if (before->count != after->count)
        return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
    if (instance->object.context != graph->object.context)
        return CU_GRAPH_EXEC_UPDATE_ERROR_UNSUPPORTED_FUNCTION_CHANGE;
    if (manages_memory(before) || manages_memory(after))
        return CU_GRAPH_EXEC_UPDATE_ERROR_NOT_SUPPORTED;
    for (size_t i = 0; i < before->count; i++) {
        if (before->items[i]->run != after->items[i]->run)
            return CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED;
        if (before->items[i]->shape != after->items[i]->shape)
            return CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED;
    }
    return CU_GRAPH_EXEC_UPDATE_SUCCESS;
}

// Trying is the way to learn whether it can be done, so a failure is no complaint.
CUresult cuGraphExecUpdate(CUgraphExec hGraphExec, CUgraph hGraph,
                           CUgraphExecUpdateResultInfo *resultInfo) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(resultInfo);
    REQUIRE_GRAPH(KIND_EXECUTABLE, hGraphExec);
    REQUIRE_GRAPH(KIND_GRAPH, hGraph);
    TRY(gpu_sim_ask_for_memory());
    *resultInfo = (CUgraphExecUpdateResultInfo){.result = compare(hGraphExec, hGraph)};
    if (resultInfo->result != CU_GRAPH_EXEC_UPDATE_SUCCESS)
        return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
    drop_tasks(&hGraphExec->tasks);
    hGraphExec->tasks = share_tasks(&hGraph->tasks);
    return CUDA_SUCCESS;
}

static CUresult check_can_launch(CUgraphExec instance) {
    for (size_t i = 0; i < instance->tasks.count; i++) {
        const Task *task = instance->tasks.items[i];
        REQUIRE(!task->module || is_a(KIND_MODULE, task->module), INVALID_HANDLE,
                "the module of %s was unloaded", task->name);
        REQUIRE(!task->allocates || !task->allocates->is_held || instance->frees_on_launch,
                INVALID_VALUE, "what the graph allocated in its last launch was not freed");
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE_GRAPH(KIND_EXECUTABLE, hGraphExec);
    TRY(open_stream(&hStream));
    TRY(check_not_capturing(hStream));
    REQUIRE(hStream->object.context == hGraphExec->object.context, INVALID_VALUE,
            "the graph and the stream are of different contexts");
    TRY(check_can_launch(hGraphExec));
    TRY(gpu_sim_ask_for_memory());
    wait_for(hStream, hGraphExec->finish);
    for (size_t i = 0; i < hGraphExec->tasks.count; i++) {
        Task *task = hGraphExec->tasks.items[i];
        if (task->allocates || task->frees)
            (task->allocates ? task->allocates : task->frees)->is_held = task->allocates != NULL;
        task->owners++;
        submit(hStream, task);
    }
    hGraphExec->finish = (Mark){hStream, hStream->queued};
    return CUDA_SUCCESS;
}
