#include "runtime/launch.h"

#include "runtime/barrier.h"
#include "runtime/float_mode.h"

static void enter(Entry *entry, const Frame *frame, int thread, int threads) {
    uint64_t mode = float_mode_enter();
    entry(frame, thread, threads);
    float_mode_leave(mode);
}

typedef struct {
    Barrier barrier;
    Entry *entry;
    const Frame *frame;
} Team;

// Only a running thread knows how many the pool granted.
typedef struct {
    Barrier *barrier;
    int threads;
} Member;

static void meet(void *data, int64_t thread) {
    const Member *member = data;
    barrier_wait(member->barrier, (int)thread, member->threads);
}

static void run_member(void *data, int thread, int threads) {
    Team *team = data;
    Member member = {&team->barrier, threads};
    Frame frame = *team->frame;
    frame.barrier = meet;
    frame.barrier_data = &member;
    enter(team->entry, &frame, thread, threads);
}

static Fault launch_team(Entry *entry, Frame frame, const ThreadPool *pool, int threads) {
    Fault faults[threads];
    atomic_int cores[threads];
    for (int i = 0; i < threads; i++) {
        faults[i] = (Fault){0};
        atomic_init(&cores[i], 0);
    }
    frame.faults = faults;
    Team team = {.barrier.cores = cores, .entry = entry, .frame = &frame};
    parallel_run(pool, run_member, &team, threads);

    for (int i = 0; i < threads; i++) {
        if (faults[i].number)
            return faults[i];
    }
    return (Fault){0};
}

Fault launch(Entry *entry, Frame *frame, const ThreadPool *pool, int threads) {
    if (threads > 1)
        return launch_team(entry, *frame, pool, threads);
    Fault fault = {0};
    frame->faults = &fault;
    enter(entry, frame, 0, 1);
    frame->faults = NULL;
    return fault;
}
