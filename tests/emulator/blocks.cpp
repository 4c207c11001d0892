// Runs a kernel's blocks one after another, with a fibre for each thread of a block.
#include <ucontext.h>

#include <cstdlib>
#include <functional>

#include "device.h"

Index threadIdx, blockIdx;

namespace {

constexpr int kMaxThreads = 1024;
constexpr size_t kStackBytes = 128 << 10;

struct Fibre {
  void* resume_at[5];
  bool started, finished;
};

Fibre fibres[kMaxThreads], scheduler;
const std::function<void()>* kernel;
int votes, verdict;  // Of __syncthreads_or.

// The built-in jumps make no system call, unlike swapcontext.
[[gnu::noinline]] void jump(Fibre& to) { __builtin_longjmp(to.resume_at, 1); }

[[gnu::noinline]] void switch_fibre(Fibre& from, Fibre& to) {
  if (!__builtin_setjmp(from.resume_at)) jump(to);
}

void fibre_main() {
  for (;;) {
    (*kernel)();
    fibres[threadIdx.x].finished = true;
    __syncthreads();
  }
}

[[gnu::noinline]] void start_fibre() {
  static ucontext_t context;
  if (__builtin_setjmp(scheduler.resume_at)) return;
  getcontext(&context);
  context.uc_stack = {std::malloc(kStackBytes), 0, kStackBytes};
  makecontext(&context, fibre_main, 0);
  setcontext(&context);
}

// Runs each thread up to its next barrier. False once all have finished.
bool run_phase(unsigned threads) {
  bool waiting = false;
  for (unsigned i = 0; i < threads; ++i) {
    // Odd blocks go backwards, so that a missing barrier shows whichever way the data flows.
    threadIdx.x = blockIdx.x % 2 ? threads - 1 - i : i;
    Fibre& fibre = fibres[threadIdx.x];
    if (fibre.finished) continue;
    fibre.started ? switch_fibre(scheduler, fibre) : start_fibre();
    fibre.started = true;
    waiting |= !fibre.finished;
  }
  verdict = votes;
  votes = 0;
  return waiting;
}

}  // namespace

int __syncthreads_or(int vote) {
  votes |= vote != 0;
  switch_fibre(fibres[threadIdx.x], scheduler);
  return verdict;
}

void run_blocks(unsigned blocks, unsigned threads, const std::function<void()>& body) {
  kernel = &body;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    for (unsigned i = 0; i < threads; ++i) fibres[i].finished = false;
    while (run_phase(threads)) {
    }
  }
}
