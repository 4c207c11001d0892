#include "cpu/runtime/thread_pool.h"

#include <pthread.h>

#include <algorithm>

namespace rocal {
namespace {

using Clock = std::chrono::steady_clock;

// A thread counts as stuck once its FileCall has lasted this long. The limit can be short, because
// giving up on a call that is merely slow costs only a new thread.
constexpr double kStuckSeconds = 0.1;
constexpr std::chrono::milliseconds kStuckPoll(10);

thread_local Worker* this_worker = nullptr;

}  // namespace

// The state of a thread that other threads can see. It outlives the pool if the thread is stuck.
struct Worker {
  // Call these with the mutex held.
  double call_seconds() const {
    return path ? std::chrono::duration<double>(Clock::now() - call_start).count() : 0;
  }
  bool stuck() const { return call_seconds() > kStuckSeconds; }

  std::mutex mutex;
  std::condition_variable ending;
  const Job* job = nullptr;  // Others look at it only during a FileCall.
  const std::string* path = nullptr;
  Clock::time_point call_start;
  bool dismissed = false;  // Set during a FileCall. The thread must never touch its pool again.
  bool ended = false;
};

FileCall::FileCall(const std::string& path) {
  if (!this_worker) return;
  std::lock_guard lock(this_worker->mutex);
  this_worker->path = &path, this_worker->call_start = Clock::now();
}

FileCall::~FileCall() {
  if (!this_worker) return;
  std::lock_guard lock(this_worker->mutex);
  this_worker->path = nullptr;
}

void Job::run(int row) {
  try {
    spans.time([&] { work_(row); });
  } catch (const BadSample& bad) {
    std::lock_guard lock(mutex_);
    failures_[row] = {bad.task, bad.frame, bad.what()};
  } catch (const std::exception&) {
    std::lock_guard lock(mutex_);
    fault_ = std::current_exception();
  }
}

bool Job::help() {
  const auto start = Clock::now();
  if (this_worker) {
    std::lock_guard lock(mutex_);
    helpers_.push_back(this_worker);
  }
  int claimed = 0;
  for (int row = next_++; row < rows_; row = next_++, ++claimed) {
    if (!cancelled_) run(row);
  }
  if (this_worker) {
    std::lock_guard lock(mutex_);
    helpers_.erase(std::find(helpers_.begin(), helpers_.end(), this_worker));
  }
  if (claimed == 0) return false;
  nanoseconds_ += std::chrono::nanoseconds(Clock::now() - start).count();
  if (left_.fetch_sub(claimed) != claimed) return false;
  std::lock_guard lock(mutex_);
  finished_.notify_all();
  return true;
}

void Job::wait() {
  std::unique_lock lock(mutex_);
  finished_.wait(lock, [&] { return done(); });
}

bool Job::wait_unless_stuck() {
  for (;;) {
    if (const auto oldest = stall(); oldest && oldest->seconds > kStuckSeconds) return false;
    std::unique_lock lock(mutex_);
    if (finished_.wait_for(lock, kStuckPoll, [&] { return done(); })) return true;
  }
}

std::optional<Stall> Job::stall() {
  std::optional<Stall> oldest;
  std::lock_guard lock(mutex_);
  for (Worker* helper : helpers_) {
    std::lock_guard helper_lock(helper->mutex);
    const double seconds = helper->call_seconds();
    if (seconds > (oldest ? oldest->seconds : 0)) oldest = Stall{*helper->path, seconds};
  }
  return oldest;
}

const std::map<int, Failure>& Job::failures() const {
  if (fault_) std::rethrow_exception(fault_);
  return failures_;
}

ThreadPool::ThreadPool(int threads, const ThreadPool* partner)
    : progress_(partner ? partner->progress_ : std::make_shared<Progress>()),
      thread_count_(threads) {
  threads_.reserve(threads);
  try {
    start_missing_threads();
  } catch (...) {
    close();
    throw;
  }
}

void ThreadPool::start_missing_threads() {
  while (threads_.size() < thread_count_) {
    const auto worker = std::make_shared<Worker>();
    threads_.push_back({worker, std::thread([this, worker] { work(*worker); })});
  }
}

void ThreadPool::submit(std::shared_ptr<Job> job, bool urgent) {
  {
    std::lock_guard lock(mutex_);
    if (closed_) return;
    (urgent ? urgent_jobs_ : jobs_).push_back(std::move(job));
  }
  work_arrived_.notify_one();
}

void ThreadPool::run(const std::shared_ptr<Job>& job) {
  submit(job, true);
  job->help();
  job->wait();
}

void ThreadPool::wait_for_progress(long long seen, double seconds) {
  std::unique_lock lock(mutex_);
  const auto dismiss = [](Thread& thread) {
    Worker& worker = *thread.worker;
    std::lock_guard worker_lock(worker.mutex);
    if (!worker.stuck() || !worker.job->cancelled()) return false;
    worker.dismissed = true;
    thread.handle.detach();
    return true;
  };
  for (size_t i = threads_.size(); i--;) {
    if (dismiss(threads_[i])) threads_.erase(threads_.begin() + i);
  }
  if (!closed_) start_missing_threads();
  lock = std::unique_lock(progress_->mutex);
  progress_->changed.wait_for(lock, std::chrono::duration<double>(seconds),
                              [&] { return progress_->jobs_finished != seen; });
}

void ThreadPool::close() {
  std::vector<Thread> threads;
  {
    std::lock_guard lock(mutex_);
    closed_ = true;
    threads.swap(threads_);
  }
  work_arrived_.notify_all();
  for (Thread& thread : threads) {
    Worker& worker = *thread.worker;
    std::unique_lock lock(worker.mutex);
    while (!worker.ended && !worker.stuck()) worker.ending.wait_for(lock, kStuckPoll);
    worker.dismissed = !worker.ended;
    lock.unlock();
    worker.dismissed ? thread.handle.detach() : thread.handle.join();
  }
}

bool ThreadPool::on_worker_thread() { return this_worker; }

// Blocks until a job has unclaimed rows. Null once the pool is closed and no such job is left.
std::shared_ptr<Job> ThreadPool::next_job() {
  std::unique_lock lock(mutex_);
  for (;; work_arrived_.wait(lock)) {
    for (auto* queue : {&urgent_jobs_, &jobs_}) {
      while (!queue->empty() && queue->front()->all_claimed()) queue->pop_front();
      if (!queue->empty()) return queue->front();
    }
    if (closed_) return nullptr;
  }
}

void ThreadPool::work(Worker& worker) {
  this_worker = &worker;
#ifdef __linux__
  pthread_setname_np(pthread_self(), "rocal-worker");
#endif
  while (const std::shared_ptr<Job> job = next_job()) {
    // Each worker wakes two more. Waking them all at once would cost the submitting thread time,
    // and that thread also plans the batches.
    if (job->rows() > 1) work_arrived_.notify_one(), work_arrived_.notify_one();
    worker.job = job.get();
    const bool finished = job->help();
    if (worker.dismissed) return;
    if (!finished) continue;
    {
      std::lock_guard lock(progress_->mutex);
      ++progress_->jobs_finished;
    }
    progress_->changed.notify_all();
  }
  std::lock_guard lock(worker.mutex);
  worker.ended = true;
  worker.ending.notify_one();
}

}  // namespace rocal
