// The thread pool and its jobs, as Python sees them.
#include <list>

#include "cpu/bindings/bindings.h"

namespace rocal {
namespace {

// A forked child inherits a pool without its threads, and must leave it alone.
class ProcessPool {
 public:
  ProcessPool(int threads, const ProcessPool* partner)
      : pool(new ThreadPool(threads, partner ? partner->pool : nullptr)) {}
  ProcessPool(const ProcessPool&) = delete;
  ~ProcessPool() {
    if (inherited()) return;
    WithoutGil unlocked;
    delete pool;
  }
  bool inherited() const { return getpid() != process_; }

  ThreadPool* const pool;

 private:
  pid_t process_ = getpid();
};

using OwningJobs = std::list<std::pair<std::shared_ptr<Job>, py::object>>;

// Cancelled jobs that a thread may still be working on, with the objects that they use. The list is
// never destroyed, because a stuck thread may wake while the process exits. The GIL guards it.
OwningJobs& abandoned = *new OwningJobs;

void release_abandoned() {
  OwningJobs done;  // Releasing runs Python, which may come back here.
  for (auto next = abandoned.begin(); next != abandoned.end();) {
    if (const auto each = next++; each->first->done()) done.splice(done.end(), abandoned, each);
  }
  for (auto& [job, owned] : done) drop(owned);
}

py::object stall(const JobHandle& handle) {
  const std::optional<Stall> oldest = handle.job->stall();
  if (!oldest) return py::none();
  return py::make_tuple(oldest->seconds, py::bytes(oldest->path));
}

py::dict failures(const JobHandle& handle) {
  py::dict by_row;
  for (const auto& [row, failure] : handle.job->failures()) {
    by_row[py::int_(row)] = py::make_tuple(failure.task, failure.frame, failure.reason);
  }
  return by_row;
}

Table<int64_t> take_spans(JobHandle& handle) {
  const std::vector<Span> spans = handle.take_spans();
  return Table<int64_t>({spans.size(), sizeof(Span) / sizeof(int64_t)},
                        reinterpret_cast<const int64_t*>(spans.data()));
}

}  // namespace

void abandon(std::shared_ptr<Job> job, py::object owned) {
  abandoned.emplace_back(std::move(job), std::move(owned));
}

void bind_threads(py::module_& module) {
  using Unlocked = py::call_guard<WithoutGil>;
  py::class_<JobHandle>(module, "Job")
      .def("done", [](const JobHandle& self) { return self.job->done(); })
      .def("cancel", &JobHandle::cancel)
      .def("stall", stall)
      .def("failures", failures)
      .def("start_timing", [](JobHandle& self) { self.job->spans.start(); })
      .def("take_spans", take_spans)
      .def("thread_seconds", [](const JobHandle& self) { return self.job->thread_seconds(); });

  py::class_<ProcessPool>(module, "ThreadPool")
      .def(py::init<int, const ProcessPool*>(), py::arg("threads"), py::arg("partner") = nullptr)
      .def("submit", [](ProcessPool& self, JobHandle& handle,
                        bool urgent) { self.pool->submit(handle.job, urgent); })
      .def(
          "run",
          [](ProcessPool& self, JobHandle& handle) {
            self.inherited() ? void(handle.job->help()) : self.pool->run(handle.job);
          },
          Unlocked())
      .def("jobs_finished", [](ProcessPool& self) { return self.pool->jobs_finished(); })
      .def(
          "wait_for_progress",
          [](ProcessPool& self, i64 seen, double seconds) {
            self.pool->wait_for_progress(seen, seconds);
          },
          Unlocked())
      .def(
          "close", [](ProcessPool& self) { self.inherited() ? void() : self.pool->close(); },
          Unlocked());
  module.def("release_abandoned", release_abandoned);
  module.def("nanoseconds", SpanLog::nanoseconds);
  module.def("on_worker_thread", ThreadPool::on_worker_thread);
}

}  // namespace rocal
