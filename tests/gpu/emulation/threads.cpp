// Each of a block's threads is a fiber, which runs until it must wait for others.
//
// This file isn't instrumented. The thread sanitizer sees each fiber as a thread, ordered with the others only by
// barriers, so it reports a race whichever fiber happens to run first.
#include "threads.h"

#include <sanitizer/tsan_interface.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <semaphore.h>
#include <string>
#include <thread>

__thread Index threadIdx, blockIdx, blockDim, gridDim;

namespace {

#ifdef FINDS_RACES
constexpr unsigned WORKERS = 2;
void publish(void* token) { __tsan_release(token); }
void observe(void* token) { __tsan_acquire(token); }
void* new_identity() { return __tsan_create_fiber(0); }
void* own_identity() { return __tsan_get_current_fiber(); }
void become(void* identity) { __tsan_switch_to_fiber(identity, __tsan_switch_to_fiber_no_sync); }
#else
constexpr unsigned WORKERS = 1;
void publish(void*) {}
void observe(void*) {}
void* new_identity() { return nullptr; }
void* own_identity() { return nullptr; }
void become(void*) {}
#endif

constexpr unsigned WARP = 32, MAX_THREADS = 1024;
constexpr size_t STACK = 256 << 10;

[[noreturn]] void fail(const char* problem, int line) {
    std::fprintf(stderr, "emulation: %s (line %d, thread %u)\n", problem, line, threadIdx.x);
    std::_Exit(1);
}

/// Where the threads of a warp or a block meet. One may be a meeting ahead of another, so each array has two.
struct Meeting {
    unsigned number, arrived;
    int line;
    unsigned values[2][WARP], any[2];
    long tokens[2];
};

struct Fiber {
    void* place[5];
    void* identity;
    bool exists, is_done;
    /// It can't go on until this meeting has another number.
    const Meeting* meeting;
    unsigned number;
};

struct Launch {
    const Kernel* kernel;
    unsigned blocks, threads;
    const void* argument;
} launch;

struct HostThread {
    Fiber scheduler, fibers[MAX_THREADS];
    Meeting block, warps[MAX_THREADS / WARP];
    long started, finished;
};

__thread HostThread* host;

[[gnu::noinline]] void enter(Fiber& fiber);

/// Far cheaper than `swapcontext`, which asks the kernel about signals.
[[gnu::noinline]] void switch_between(Fiber& from, Fiber& to) {
    if (!__builtin_setjmp(from.place)) enter(to);
}

void run_fiber() {
    Fiber& own = host->fibers[threadIdx.x];
    while (true) {
        observe(&host->started);
        launch.kernel->call(launch.kernel->function, launch.argument);
        publish(&host->finished);
        own.is_done = true;
        switch_between(own, host->scheduler);
    }
}

void enter(Fiber& fiber) {
    if (fiber.exists) {
        become(fiber.identity);
        __builtin_longjmp(fiber.place, 1);
    }
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {mmap(nullptr, STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 0, STACK};
    makecontext(&context, run_fiber, 0);
    fiber.exists = true;
    become(fiber.identity = new_identity());
    setcontext(&context);
}

/// Gives the meeting's half of each array.
unsigned meet(Meeting& meeting, unsigned size, unsigned value, bool orders_memory, int line) {
    const unsigned half = meeting.number % 2;
    if (meeting.arrived == 0) meeting.line = line, meeting.any[half] = 0;
    if (meeting.line != line) fail("threads meet at different places", line);
    meeting.values[half][threadIdx.x % WARP] = value, meeting.any[half] |= value;
    if (orders_memory) publish(&meeting.tokens[half]);
    if (++meeting.arrived == size) {
        meeting.arrived = 0, meeting.number++;
    } else {
        Fiber& own = host->fibers[threadIdx.x];
        own.meeting = &meeting, own.number = meeting.number;
        switch_between(own, host->scheduler);
    }
    if (orders_memory) observe(&meeting.tokens[half]);
    return half;
}

/// Runs the fibers of one warp until all wait for the block. Tells whether any could run.
bool run_warp(unsigned first) {
    for (bool any_ran = false;; any_ran = true) {
        bool ran = false;
        for (unsigned turn = first; turn < first + WARP; turn++) {
            // No result may depend on who comes first.
            threadIdx.x = blockIdx.x % 2 ? launch.threads - 1 - turn : turn;
            Fiber& fiber = host->fibers[threadIdx.x];
            if (fiber.is_done || (fiber.meeting && fiber.meeting->number == fiber.number)) continue;
            switch_between(host->scheduler, fiber);
            ran = true;
        }
        if (!ran) return any_ran;
    }
}

void run_blocks(unsigned first) {
    if (!host) host = new HostThread{{{}, own_identity(), true}};
    blockDim.x = launch.threads, gridDim.x = launch.blocks;
    for (blockIdx.x = first; blockIdx.x < launch.blocks; blockIdx.x += WORKERS) {
        for (unsigned thread = 0; thread < launch.threads; thread++) host->fibers[thread].is_done = false;
        publish(&host->started);
        for (bool ran = true; ran;) {
            ran = false;
            for (unsigned thread = 0; thread < launch.threads; thread += WARP) ran |= run_warp(thread);
        }
        for (threadIdx.x = 0; threadIdx.x < launch.threads; threadIdx.x++) {
            const Fiber& fiber = host->fibers[threadIdx.x];
            if (!fiber.is_done) fail("a thread waits for others that never come", fiber.meeting->line);
        }
        observe(&host->finished);
    }
}

/// Runs the odd blocks.
struct Helper {
    sem_t start, end;

    Helper() {
        sem_init(&start, 0, 0), sem_init(&end, 0, 0);
        std::thread([this] {
            while (sem_wait(&start) == 0) run_blocks(1), sem_post(&end);
        }).detach();
    }
};

/// `TERCET_EMULATED_SKIP=file:line` takes a barrier out, to show that its loss is noticed.
const char* const SKIPPED = std::getenv("TERCET_EMULATED_SKIP");

}  // namespace

bool block_barrier(bool predicate, const char* file, int line) {
    if (SKIPPED && (file + (":" + std::to_string(line))).ends_with(SKIPPED)) return predicate;
    return host->block.any[meet(host->block, launch.threads, predicate, true, line)];
}

void warp_barrier(int line) { meet(host->warps[threadIdx.x / WARP], WARP, 0, true, line); }

const unsigned* warp_values(unsigned mask, unsigned value, int line) {
    if (mask != ~0u) fail("only whole warps are emulated", line);
    Meeting& meeting = host->warps[threadIdx.x / WARP];
    return meeting.values[meet(meeting, WARP, value, false, line)];
}

void run_grid(const Kernel& kernel, unsigned blocks, unsigned threads, const void* argument) {
    launch = {&kernel, blocks, threads, argument};
    if (WORKERS == 1 || blocks == 1) return run_blocks(0);
    static Helper* helper = new Helper;
    sem_post(&helper->start);
    run_blocks(0);
    sem_wait(&helper->end);
}
