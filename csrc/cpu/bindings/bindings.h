// What the files that make up rocal._native share. rocal/_native.pyi lists the module's contents.
//
// Addresses are passed as integers, and Python must keep their buffers alive. A function that
// returns a job usually takes an argument `owned` for that, which the job holds on to.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <unistd.h>

#include <utility>

#include "cpu/runtime/thread_pool.h"

namespace rocal {

namespace py = pybind11;

// A C-contiguous NumPy array.
template <class T>
using Table = py::array_t<T, py::array::c_style>;

inline bool python_is_alive() {
#if PY_VERSION_HEX >= 0x030D0000
  return Py_IsInitialized() && !Py_IsFinalizing();
#else
  return Py_IsInitialized() && !_Py_IsFinalizing();
#endif
}

// While the interpreter exits, Python before 3.14 ends a daemon thread that asks for the GIL by
// unwinding its stack. That aborts the process if a C++ destructor is on the stack. So any call
// that may take the GIL or run Python code goes through this function, which makes such a thread
// sleep forever, as Python 3.14 does. `call` must not throw exceptions of its own.
template <class Call>
void sleep_if_ended(const Call& call) {
  try {
    call();
  } catch (...) {
    for (;;) pause();
  }
}

// Holds the GIL while it exists, on any thread.
class WithGil {
 public:
  WithGil() {
    sleep_if_ended([&] { state_ = PyGILState_Ensure(); });
  }
  WithGil(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_ = PyGILState_UNLOCKED;
};

// Drops a reference, which may run any Python code.
inline void drop(py::object& object) {
  sleep_if_ended([&] { Py_XDECREF(object.release().ptr()); });
}

// Releases the GIL while it exists.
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
    if (state_) sleep_if_ended([&] { PyEval_RestoreThread(std::exchange(state_, nullptr)); });
  }

  PyThreadState* state_ = PyEval_SaveThread();
};

// Keeps `owned` alive until release_abandoned() finds the job done.
void abandon(std::shared_ptr<Job> job, py::object owned);

// Python's handle on a job. It owns the Python objects that the job uses, and keeps them until no
// thread is working on the job.
class JobHandle {
 public:
  JobHandle(int rows, std::function<void(int)> work, py::object owned)
      : job(std::make_shared<Job>(rows, std::move(work))), owned_(std::move(owned)) {}
  JobHandle(const JobHandle&) = delete;
  ~JobHandle() {
    cancel();
    drop(owned_);
  }

  // Returns once no thread is working on the job, or once one of them is stuck. In that case, what
  // the job owns is kept until that thread comes back.
  void cancel() {
    if (job->done() || getpid() != process_) return;  // A forked child has no workers to wait for.
    if (job->cancelled()) return;
    job->cancel();
    // The garbage collector can run on a worker, which must not wait for itself.
    if (ThreadPool::on_worker_thread() || !wait_unless_stuck()) abandon(job, owned_);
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

void bind_destructors(py::module_& module);
void bind_threads(py::module_& module);
void bind_random(py::module_& module);
void bind_files(py::module_& module);
void bind_list_file(py::module_& module);
void bind_codecs(py::module_& module);
void bind_record_formats(py::module_& module);
void bind_records(py::module_& module);
void bind_members(py::module_& module);
void bind_coco(py::module_& module);
void bind_boxes(py::module_& module);
void bind_npy(py::module_& module);
void bind_tables(py::module_& module);
void bind_work(py::module_& module);
void bind_array_work(py::module_& module);
void bind_sounds(py::module_& module);
void bind_gpu_decoding(py::module_& module);
void bind_gpu(py::module_& module);
void bind_video(py::module_& module);
void bind_dlpack(py::module_& module);

}  // namespace rocal
