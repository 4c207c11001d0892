// The native threads that read, decode and transform samples. They take the GIL only to call back
// into Python.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "cpu/runtime/span_log.h"

namespace rocal {

// Why a sample could not be made. It failed in task number `task`, on frame `frame` if it is a
// sequence.
struct Failure {
  int task, frame;
  std::string reason;
};

// Thrown when a sample's data is at fault, so that the sample can be skipped. Any other exception,
// such as running out of memory, fails the whole job.
struct BadSample : std::runtime_error {
  using std::runtime_error::runtime_error;
  int task = 0, frame = 0;
};

// A call to the file system that has not come back yet.
struct Stall {
  std::string path;
  double seconds;
};

// Create one around a call to the file system that may never return, as on a dead mount. Other
// threads can then see that this one is stuck, and give up on it. A job that makes such calls must
// own everything that its work uses: see JobHandle.
class FileCall {
 public:
  explicit FileCall(const std::string& path);
  FileCall(const FileCall&) = delete;
  ~FileCall();
};

struct Worker;

// One function to be called for each of `rows` rows, in any order and on any thread.
class Job {
 public:
  Job(int rows, std::function<void(int)> work) : rows_(rows), work_(std::move(work)), left_(rows) {}

  // Works on rows until none is unclaimed. True for the one caller that finishes the job.
  bool help();
  // Rows that have not started yet will be skipped.
  void cancel() { cancelled_ = true; }
  bool cancelled() const { return cancelled_; }
  int rows() const { return rows_; }
  bool all_claimed() const { return next_ >= rows_; }
  bool done() const { return left_ == 0; }
  void wait();
  // Waits for the job. Returns false if it gave up, because a worker is stuck in a FileCall.
  bool wait_unless_stuck();
  // The oldest FileCall that a worker is making for this job.
  std::optional<Stall> stall();

  // The bad samples, by row. Call this once the job is done. If the work threw any other exception,
  // this throws it again.
  const std::map<int, Failure>& failures() const;
  double thread_seconds() const { return nanoseconds_ * 1e-9; }

  SpanLog spans;

 private:
  void run(int row);

  const int rows_;
  const std::function<void(int)> work_;
  std::atomic<int> next_ = 0;
  std::atomic<int> left_;
  std::atomic<bool> cancelled_ = false;
  std::atomic<long long> nanoseconds_ = 0;
  std::mutex mutex_;
  std::condition_variable finished_;
  std::vector<Worker*> helpers_;
  std::map<int, Failure> failures_;
  std::exception_ptr fault_;
};

// A fixed number of threads, which share out the rows of each job in turn.
class ThreadPool {
 public:
  // A pool and its `partner` share one count of finished jobs, so that one thread can wait for
  // both.
  explicit ThreadPool(int threads, const ThreadPool* partner = nullptr);
  ~ThreadPool() { close(); }

  // Jobs run oldest first, urgent ones before the rest.
  void submit(std::shared_ptr<Job> job, bool urgent);
  // Runs a job ahead of all others, on the calling thread too. Works after close().
  void run(const std::shared_ptr<Job>& job);

  long long jobs_finished() const { return progress_->jobs_finished; }
  // Sleeps until jobs_finished() is no longer `seen`, or for `seconds` at most. Fresh threads
  // take the place of any that are stuck in cancelled jobs.
  void wait_for_progress(long long seen, double seconds);

  // Waits for the threads to finish their jobs and exit. Any that is stuck is detached instead.
  void close();
  static bool on_worker_thread();

 private:
  struct Thread {
    std::shared_ptr<Worker> worker;
    std::thread handle;
  };

  struct Progress {
    std::mutex mutex;
    std::condition_variable changed;
    std::atomic<long long> jobs_finished = 0;
  };

  void start_missing_threads();
  void work(Worker& worker);
  std::shared_ptr<Job> next_job();

  std::mutex mutex_;
  std::condition_variable work_arrived_;
  const std::shared_ptr<Progress> progress_;
  std::deque<std::shared_ptr<Job>> urgent_jobs_;
  std::deque<std::shared_ptr<Job>> jobs_;
  bool closed_ = false;
  const size_t thread_count_;
  std::vector<Thread> threads_;
};

}  // namespace rocal
