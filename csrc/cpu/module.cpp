#include <sys/syscall.h>

#include <exception>
#include <list>

#include "cpu/bindings.h"
#include "cpu/file_reader.h"
#include "cpu/random.h"

namespace rocal {
namespace {

// A forked child inherits a pool without its threads, and must leave it alone.
class ProcessPool {
 public:
  explicit ProcessPool(int threads) : pool(new ThreadPool(threads)) {}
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

// Never destroyed, as a stuck thread may wake while the process exits. The GIL guards it.
OwningJobs& abandoned = *new OwningJobs;

void release_abandoned() {
  OwningJobs done;  // Releasing runs Python, which may come back here.
  for (auto next = abandoned.begin(); next != abandoned.end();) {
    if (const auto each = next++; each->first->done()) done.splice(done.end(), abandoned, each);
  }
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

std::unique_ptr<JobHandle> read_files(std::string root, Table<u8> names, Table<i64> name_starts,
                                      Table<i64> rows, py::object arena,
                                      Table<EncodedSample> samples, py::object owned) {
  auto work = [root, names = names.data(), starts = name_starts.data(), rows = rows.data(),
               arena = arena.cast<Arena*>(), samples = samples.mutable_data()](int i) {
    read_file(path_of(root, names + starts[i]).c_str(), *arena, samples[rows[i]]);
  };
  return std::make_unique<JobHandle>(
      rows.size(), work, py::make_tuple(names, name_starts, rows, arena, samples, owned));
}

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
      .def(py::init<int>())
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

void bind_random(py::module_& module) {
  module.def("uniform", [](u64 key, u32 epoch, Table<i64> indices, int count) {
    const i64 rows = indices.size();
    Table<double> draws({i64{count}, rows});
    const i64* const index = indices.data();
    double* const out = draws.mutable_data();
    for (i64 row = 0; row < rows; ++row) {
      double block[4];
      for (int i = 0; i < count; ++i) {
        if (i % 4 == 0) draw_block(key, epoch, index[row], i / 4, block);
        out[i * rows + row] = block[i % 4];
      }
    }
    return draws;
  });
  module.def(
      "random_windows", [](u64 key, u32 epoch, Table<i64> indices, Table<i64> sizes,
                           std::array<double, 2> area, std::array<double, 2> ratio, int attempts) {
        const RandomWindows windows = {area, ratio, attempts};
        Table<i64> result({i64{4}, i64{indices.size()}});
        const auto index = indices.unchecked<1>();
        const auto size = sizes.unchecked<2>();
        auto out = result.mutable_unchecked<2>();
        for (i64 row = 0; row < index.size(); ++row) {
          const Window window = windows.draw(key, epoch, index[row], size(0, row), size(1, row));
          out(0, row) = window.top, out(1, row) = window.left;
          out(2, row) = window.height, out(3, row) = window.width;
        }
        return result;
      });
  module.def("symmetric_beta", py::vectorize([](u64 key, u32 epoch, i64 index, double alpha) {
               return symmetric_beta(key, epoch, index, alpha);
             }));
  module.def("permute", [](u64 key, u64 size, Table<i64> positions) {
    const Permutation permutation(key, size);
    Table<i64> result(positions.size());
    const i64* const position = positions.data();
    i64* const out = result.mutable_data();
    for (i64 i = 0, count = positions.size(); i < count; ++i) {
      if (u64(position[i]) >= size) throw std::out_of_range("position outside the permutation");
      out[i] = permutation(position[i]);
    }
    return result;
  });
}

void bind_files(py::module_& module) {
  // Python reads no JpegScan, but NumPy copies only the fields that it knows.
  PYBIND11_NUMPY_DTYPE(JpegScan::Component, sampling, quantization_at, huffman_at);
  PYBIND11_NUMPY_DTYPE(JpegScan, start, restart_interval, component_count, components);
  PYBIND11_NUMPY_DTYPE(ImageHeader, format, height, width, orientation, bits, max_sampling,
                       missing_end_at, needs_pillow, problem, scan);
  PYBIND11_NUMPY_DTYPE(EncodedSample, offset, size, header);
  module.attr("ENCODED_SAMPLE") = py::dtype::of<EncodedSample>();
  module.attr("IMAGE_FORMATS") = py::make_tuple("unreadable", "JPEG", "PNG", "BMP", "GIF", "WebP",
                                                "TIFF", "PNM", "AVIF", "JPEG 2000", "TGA");
  module.attr("MAX_PIXELS") = kMaxPixels;
  module.attr("MAX_SIDE") = kMaxSide;
  module.def("set_limits", [](i64 pixels, i64 side, i64 file_bytes) {
    pixel_limit.value = pixels, side_limit.value = side, file_limit.value = file_bytes;
  });

  py::class_<Arena>(module, "Arena")
      .def(py::init([](u64 address, i64 capacity) {
        return new Arena(reinterpret_cast<u8*>(address), capacity);
      }))
      .def("used", &Arena::used);
  module.def("read_files", read_files);
}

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
