// Puts rocal._native together from the other files in this folder.
#include <sys/syscall.h>

#include <exception>

#include "cpu/bindings/bindings.h"

namespace rocal {
namespace {

// While it exits, Python before 3.14 ends any other thread that wants the GIL, by unwinding its
// stack. That aborts the process if a C++ destructor is on it, as when one frees a Python object.
void let_daemon_threads_sleep_at_exit() {
  static const std::terminate_handler before = std::set_terminate([] {
    const bool main_thread = syscall(SYS_gettid) == getpid();
    while (!main_thread && !python_is_alive() && !std::current_exception()) pause();
    before();
  });
}

}  // namespace

}  // namespace rocal

PYBIND11_MODULE(_native, module) {
  rocal::let_daemon_threads_sleep_at_exit();
  rocal::bind_threads(module);
  rocal::bind_random(module);
  rocal::bind_files(module);
  rocal::bind_list_file(module);
  rocal::bind_record_formats(module);
  rocal::bind_records(module);
  rocal::bind_coco(module);
  rocal::bind_boxes(module);
  rocal::bind_arrays(module);
  rocal::bind_work(module);
  rocal::bind_codecs(module);
  rocal::bind_tables(module);
  rocal::bind_dlpack(module);
}
