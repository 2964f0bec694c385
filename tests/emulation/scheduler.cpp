// Runs a kernel on one CPU thread: blocks one after another, a block's threads as fibers.
//
// Each warp runs as far as it can before the next starts. Blocks, warps and lanes go in an order
// that changes from launch to launch, so a result that depends on that order shows itself.

#include <ucontext.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

constexpr unsigned MAX_THREADS = 1024;
constexpr size_t MAX_SHARED = 227 * 1024;
constexpr size_t STACK_BYTES = 32 * 1024 + 320;  // not a power of two, to spread over cache sets

struct dim3 { unsigned x; };
struct Range { uintptr_t begin, end; };
struct Entry { void (*run)(void**); char *image_begin, *shared_begin, *shared_end; };

extern "C" {
dim3 threadIdx, blockIdx, blockDim, gridDim;
alignas(16) char emulation_dynamic_shared[MAX_SHARED];
}

namespace {

using Context = void* [5];

struct Fiber {
  Context context;
  unsigned mask;  // of the collective that it waits at
  int line;       // of the barrier that it waits at
};

struct Warp {
  unsigned runnable, at_collective, at_barrier;  // sets of lanes; one in none of them has returned
  unsigned met;                                  // the lanes that the last release woke
  uint64_t offered[32], exchanged[32];
};

Fiber fibers[MAX_THREADS];
Warp warps[MAX_THREADS / 32];
alignas(16) char stacks[MAX_THREADS][STACK_BYTES];
Context scheduler;
unsigned started;  // fibers
unsigned queue[32], queued;
const Entry* kernel;
void** arguments;
unsigned votes, counted_votes;
char fault[200];

std::vector<Range> accessible;  // sorted
Range recent[8];
unsigned oldest_recent;

// The builtins save three registers and no signal mask, which makes a switch a few nanoseconds.
// Without noipa, callers would trust other registers to survive it.
[[gnu::noipa]] void jump(Context to) { __builtin_longjmp(to, 1); }

[[gnu::noipa]] void transfer(Context from, Context to) {
  if (!__builtin_setjmp(from)) jump(to);
}

// Pass to the next thread in the queue, or after the last to the scheduler.
[[gnu::always_inline]] inline void yield() {
  Fiber& self = fibers[threadIdx.x];
  transfer(self.context, queued ? fibers[threadIdx.x = queue[--queued]].context : scheduler);
}

void fiber_main() {
  for (;;) {
    yield();
    kernel->run(arguments);
  }
}

[[gnu::noipa]] void start(unsigned thread) {
  static ucontext_t context;
  threadIdx.x = thread;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks[thread];
  context.uc_stack.ss_size = STACK_BYTES;
  makecontext(&context, fiber_main, 0);
  if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

void report(const char* what) {
  snprintf(fault, sizeof fault, "%s (block %u, thread %u)", what, blockIdx.x, threadIdx.x);
}

void abort_thread(const char* what) {
  report(what);
  jump(scheduler);
}

// Wake every group of lanes that have all arrived at one collective. Returned lanes do not count.
void release_collectives(Warp& warp, const Fiber* lanes) {
  const unsigned alive = warp.at_collective | warp.at_barrier;
  for (unsigned waiting = warp.at_collective; waiting;) {
    const unsigned mask = lanes[__builtin_ctz(waiting)].mask;
    unsigned arrived = 0;
    for (unsigned lane = 0; lane < 32; lane++)
      arrived |= unsigned(lanes[lane].mask == mask) << lane;
    arrived &= waiting;
    if (arrived == (mask & alive)) warp.runnable |= arrived;
    waiting &= ~arrived;
  }
  warp.at_collective &= ~warp.runnable;
  warp.met = warp.runnable;
  memcpy(warp.exchanged, warp.offered, sizeof warp.offered);
}

void run_warp(unsigned index, const std::vector<unsigned>& lane_order) {
  Warp& warp = warps[index];
  while (warp.runnable) {
    for (unsigned lane : lane_order)
      if (warp.runnable >> lane & 1) queue[queued++] = index * 32 + lane;
    threadIdx.x = queue[--queued];
    transfer(scheduler, fibers[threadIdx.x].context);
    if (*fault) return;
    warp.runnable = 0;
    if (warp.at_collective) release_collectives(warp, fibers + index * 32);
  }
  if (warp.at_collective) report("a warp collective waits for lanes that never arrive");
}

// Wake the threads at the barrier, and say whether there were any.
bool release_barrier() {
  int line = 0;
  for (unsigned thread = 0; thread < blockDim.x; thread++) {
    if (!(warps[thread / 32].at_barrier >> thread % 32 & 1)) continue;
    if (line && line != fibers[thread].line) report("threads wait at different barriers");
    line = fibers[thread].line;
  }
  for (unsigned index = 0; index < blockDim.x / 32; index++) {
    warps[index].runnable = warps[index].at_barrier;
    warps[index].at_barrier = 0;
  }
  counted_votes = votes;
  votes = 0;
  return line;
}

std::vector<unsigned> shuffled(unsigned count, std::minstd_rand& random) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0u);
  std::shuffle(order.begin(), order.end(), random);
  return order;
}

void run_block(std::minstd_rand& random) {
  for (unsigned index = 0; index < blockDim.x / 32; index++) warps[index] = {~0u};
  votes = 0;
  const auto lane_order = shuffled(32, random);
  do {
    for (unsigned index : shuffled(blockDim.x / 32, random)) {
      run_warp(index, lane_order);
      if (*fault) return;
    }
  } while (release_barrier() && !*fault);
}

[[gnu::always_inline]] inline Warp& meet(unsigned mask, uint64_t value) {
  const unsigned lane = threadIdx.x & 31;
  if (!(mask >> lane & 1)) abort_thread("a lane is missing from its own mask");
  Warp& warp = warps[threadIdx.x / 32];
  warp.offered[lane] = value;
  warp.at_collective |= 1u << lane;
  fibers[threadIdx.x].mask = mask;
  yield();
  return warp;
}

template <class T> Range range_of(const T& object) {
  return {uintptr_t(&object), uintptr_t(&object + 1)};
}

[[gnu::noinline]] void look_up(uintptr_t at, size_t size, const char* complaint) {
  auto after = std::upper_bound(accessible.begin(), accessible.end(), at,
                                [](uintptr_t at, Range range) { return at < range.begin; });
  if (after == accessible.begin() || at >= after[-1].end || size > after[-1].end - at)
    abort_thread(complaint);
  recent[oldest_recent++ % 8] = after[-1];
}

inline void check(uintptr_t at, size_t size, const char* complaint) {
  if (at - uintptr_t(stacks) < sizeof stacks) return;
  for (Range range : recent)
    if (at - range.begin < range.end - range.begin && size <= range.end - at) return;
  look_up(at, size, complaint);
}

}  // namespace

extern "C" {

unsigned emulation_sync_block(int line, bool vote) {
  fibers[threadIdx.x].line = line;
  warps[threadIdx.x / 32].at_barrier |= 1u << threadIdx.x % 32;
  votes += vote;
  yield();
  return counted_votes;
}

uint64_t emulation_shuffle(unsigned mask, uint64_t value, unsigned lane) {
  const Warp& warp = meet(mask, value);
  return (warp.met & mask) >> lane & 1 ? warp.exchanged[lane] : POISON * 0x0101010101010101;
}

unsigned emulation_match(unsigned mask, uint64_t value, uint64_t wanted) {
  const Warp& warp = meet(mask, value);
  unsigned lanes = 0;
  for (unsigned lane = 0; lane < 32; lane++)
    lanes |= unsigned(warp.exchanged[lane] == wanted) << lane;
  return lanes & warp.met & mask;
}

// The compiler inserts calls to these in a kernel.
#define ACCESS_CHECKS(suffix, size, ...)                                 \
  void __asan_load##suffix##_noabort(uintptr_t at, ##__VA_ARGS__) {      \
    check(at, size, "read out of bounds");                               \
  }                                                                      \
  void __asan_store##suffix##_noabort(uintptr_t at, ##__VA_ARGS__) {     \
    check(at, size, "write out of bounds");                              \
  }
ACCESS_CHECKS(1, 1)
ACCESS_CHECKS(2, 2)
ACCESS_CHECKS(4, 4)
ACCESS_CHECKS(8, 8)
ACCESS_CHECKS(16, 16)
ACCESS_CHECKS(N, size, size_t size)
void __asan_handle_no_return() {}
void __asan_before_dynamic_init(const char*) {}
void __asan_after_dynamic_init() {}
void __ubsan_handle_out_of_bounds(void*, void*) { abort_thread("index out of bounds"); }
void __ubsan_handle_type_mismatch_v1(void*, void*) { abort_thread("misaligned address"); }

// Returns what went wrong, or null.
const char* emulation_launch(const Entry* entry, void** values, const Range* allocations,
                             size_t allocation_count, size_t blocks, size_t threads,
                             size_t dynamic_bytes, size_t seed) {
  kernel = entry;
  arguments = values;
  gridDim.x = blocks;
  blockDim.x = threads;
  *fault = 0;
  while (started < threads) start(started++);

  const auto dynamic = uintptr_t(emulation_dynamic_shared);
  accessible.assign(allocations, allocations + allocation_count);
  accessible.insert(accessible.end(),
                    {range_of(threadIdx), range_of(blockIdx), range_of(blockDim), range_of(gridDim),
                     {uintptr_t(entry->image_begin), uintptr_t(entry->shared_end)},
                     {dynamic, dynamic + dynamic_bytes}});
  std::sort(accessible.begin(), accessible.end(),
            [](Range a, Range b) { return a.begin < b.begin; });
  std::fill(recent, recent + 8, Range{});

  std::minstd_rand random(seed * 2654435761u);
  for (unsigned block : shuffled(blocks, random)) {
    blockIdx.x = block;
    memset(entry->shared_begin, POISON, entry->shared_end - entry->shared_begin);
    memset(emulation_dynamic_shared, POISON, dynamic_bytes);
    run_block(random);
    if (*fault) {
      started = queued = 0;
      return fault;
    }
  }
  return nullptr;
}

}  // extern "C"
