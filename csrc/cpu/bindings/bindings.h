// What the files that make up rocal._native share. Addresses cross as integers; Python keeps their
// buffers alive.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <unistd.h>

#include <utility>

#include "cpu/runtime/thread_pool.h"

namespace rocal {

namespace py = pybind11;

template <class T>
using Table = py::array_t<T, py::array::c_style>;

inline bool python_is_alive() {
#if PY_VERSION_HEX >= 0x030D0000
  return Py_IsInitialized() && !Py_IsFinalizing();
#else
  return Py_IsInitialized() && !_Py_IsFinalizing();
#endif
}

// Lets go of the GIL. A daemon thread that wants it back while the interpreter exits sleeps for
// good, where Python would unwind it, and run destructors that need the GIL.
class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  ~WithoutGil() { take(); }

  template <class Call>
  void with_gil(const Call& call) {
    take();
    call();
    state_ = PyEval_SaveThread();
  }

 private:
  void take() {
    try {
      if (state_) PyEval_RestoreThread(std::exchange(state_, nullptr));
    } catch (...) {
      for (;;) pause();
    }
  }

  PyThreadState* state_ = PyEval_SaveThread();
};

// Keeps `owned` alive until release_abandoned() finds the job done.
void abandon(std::shared_ptr<Job> job, py::object owned);

// Python's handle on a job. It owns what the job uses, and outlasts the job's last row.
class JobHandle {
 public:
  JobHandle(int rows, std::function<void(int)> work, py::object owned)
      : job(std::make_shared<Job>(rows, std::move(work))), owned_(std::move(owned)) {}
  JobHandle(const JobHandle&) = delete;
  ~JobHandle() { cancel(); }

  // Returns once no thread is working on the job, or one is stuck. Then what the job owns is kept
  // until that thread comes back.
  void cancel() {
    if (job->done() || getpid() != process_) return;  // A forked child has no workers to wait for.
    if (job->cancelled()) return;
    job->cancel();
    if (!wait_unless_stuck()) abandon(job, owned_);
  }

  // A forked child must not wait for a lock that one of its parent's workers held.
  std::vector<Span> take_spans() {
    return getpid() == process_ ? job->spans.take() : std::vector<Span>();
  }

  const std::shared_ptr<Job> job;

 private:
  bool wait_unless_stuck() {
    WithoutGil unlocked;
    job->help();
    return job->wait_unless_stuck();
  }

  py::object owned_;
  pid_t process_ = getpid();
};

void bind_threads(py::module_& module);
void bind_random(py::module_& module);
void bind_files(py::module_& module);
void bind_list_file(py::module_& module);
void bind_codecs(py::module_& module);
void bind_record_formats(py::module_& module);
void bind_records(py::module_& module);
void bind_coco(py::module_& module);
void bind_boxes(py::module_& module);
void bind_arrays(py::module_& module);
void bind_tables(py::module_& module);
void bind_work(py::module_& module);
void bind_dlpack(py::module_& module);

}  // namespace rocal
