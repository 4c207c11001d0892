// Wraps a Python destructor so that a Ctrl-C during it is raised afterwards, and not swallowed.
// This cannot be written in Python, where a signal handler may run before a function's first line,
// outside any `try`.
#include "cpu/bindings/bindings.h"

namespace rocal {
namespace {

int raise_now(void* interrupt) {
  const auto error = py::reinterpret_steal<py::object>(static_cast<PyObject*>(interrupt));
  PyErr_SetObject(PyExceptionInstance_Class(error.ptr()), error.ptr());
  return -1;
}

// False if the call raised, and then the exception is set.
bool call(py::handle function, const py::args& arguments) {
  PyObject* result = nullptr;
  sleep_if_ended([&] { result = PyObject_Call(function.ptr(), arguments.ptr(), nullptr); });
  Py_XDECREF(result);
  return result;
}

py::object destructor(py::function method, py::function interrupt_in) {
  const py::cpp_function guarded([method, interrupt_in](const py::args& arguments) {
    if (call(method, arguments)) return;
    const py::error_already_set error;
    if (error.trace()) PyException_SetTraceback(error.value().ptr(), error.trace().ptr());
    py::object interrupt = interrupt_in(error.value());
    if (interrupt.is_none()) throw error;
    if (!call(method, arguments)) PyErr_WriteUnraisable(method.ptr());
    // Python makes this call where it would next run a signal handler.
    Py_AddPendingCall(raise_now, interrupt.release().ptr());
  });
  return py::reinterpret_steal<py::object>(PyInstanceMethod_New(guarded.ptr()));
}

}  // namespace

void bind_destructors(py::module_& module) { module.def("destructor", destructor); }

}  // namespace rocal
