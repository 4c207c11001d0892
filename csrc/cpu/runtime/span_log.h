// When each thread worked on each task of a job, for Pipeline.trace().
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

namespace rocal {

// One thread's time on one task. The times are in nanoseconds.
struct Span {
  int64_t thread, task, start, end;
};

// Collects one job's spans.
class SpanLog {
 public:
  static int64_t nanoseconds() {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  }

  // Rows that begin from now on are timed.
  void start() { started_ = true; }

  std::vector<Span> take() {
    std::lock_guard lock(mutex_);
    return std::exchange(spans_, {});
  }

  // Runs and times one row's work. The time counts as task 0 until `work` calls next_task().
  template <class Work>
  void time(Work work) {
    if (!started_) return work();
    static std::atomic<int> threads = 0;
    thread_local const int thread = threads++;
    struct Timing {
      ~Timing() { log_ = nullptr; }
    } until_return;
    log_ = this, span_ = {thread, 0, nanoseconds(), 0};
    work();
    next_task();
  }

  static bool timing() { return log_; }

  // Records these spans in place of the thread's own, for a row whose work is done elsewhere, as on
  // a GPU.
  static void replace_row(const std::vector<Span>& spans) {
    SpanLog& log = *std::exchange(log_, nullptr);
    std::lock_guard lock(log.mutex_);
    log.spans_.insert(log.spans_.end(), spans.begin(), spans.end());
  }

  static void next_task() {
    if (!log_) return;
    span_.end = nanoseconds();
    std::lock_guard lock(log_->mutex_);
    log_->spans_.push_back(span_);
    ++span_.task, span_.start = span_.end;
  }

 private:
  static inline thread_local SpanLog* log_ = nullptr;  // That of the row which is being timed.
  static inline thread_local Span span_;

  std::atomic<bool> started_ = false;
  std::mutex mutex_;
  std::vector<Span> spans_;
};

}  // namespace rocal
