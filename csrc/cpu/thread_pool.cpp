#include "cpu/thread_pool.h"

#include <pthread.h>

#include <chrono>

namespace rocal {
namespace {

thread_local bool is_worker = false;

}  // namespace

void Job::run(int row) {
  try {
    work_(row);
  } catch (const BadSample& bad) {
    std::lock_guard lock(mutex_);
    failures_[row] = {bad.task, bad.frame, bad.what()};
  } catch (const std::exception&) {
    std::lock_guard lock(mutex_);
    fault_ = std::current_exception();
  }
}

bool Job::help() {
  const auto start = std::chrono::steady_clock::now();
  int claimed = 0;
  for (int row = next_++; row < rows_; row = next_++, ++claimed) {
    if (!cancelled_) run(row);
  }
  if (claimed == 0) return false;
  nanoseconds_ += std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
  if (left_.fetch_sub(claimed) != claimed) return false;
  std::lock_guard lock(mutex_);
  finished_.notify_all();
  return true;
}

void Job::wait() {
  std::unique_lock lock(mutex_);
  finished_.wait(lock, [&] { return done(); });
}

const std::map<int, Failure>& Job::failures() const {
  if (fault_) std::rethrow_exception(fault_);
  return failures_;
}

ThreadPool::ThreadPool(int threads) {
  try {
    for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { work(); });
  } catch (...) {
    close();
    throw;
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
  progress_.wait_for(lock, std::chrono::duration<double>(seconds),
                     [&] { return jobs_finished_ != seen; });
}

void ThreadPool::close() {
  {
    std::lock_guard lock(mutex_);
    closed_ = true;
  }
  work_arrived_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
}

bool ThreadPool::on_worker_thread() { return is_worker; }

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

void ThreadPool::work() {
  is_worker = true;
#ifdef __linux__
  pthread_setname_np(pthread_self(), "rocal-worker");
#endif
  while (const std::shared_ptr<Job> job = next_job()) {
    // Workers wake each other. Waking them all would cost the submitter, who plans the batches.
    work_arrived_.notify_one();
    work_arrived_.notify_one();
    if (!job->help()) continue;
    {
      std::lock_guard lock(mutex_);
      ++jobs_finished_;
    }
    progress_.notify_all();
  }
}

}  // namespace rocal
