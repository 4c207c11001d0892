// A GPU's launch list, as Python fills it in.
#include "cpu/bindings/bindings.h"
#include "cpu/gpu/decode_plan.h"
#include "cpu/gpu/stage_launch.h"

namespace rocal {
namespace {

// A pool of a GPU's streams. Each running list takes one for itself, so there must be one for each
// thread.
class Streams {
 public:
  Streams(const GpuDriver& driver, std::vector<u64> streams)
      : driver_(driver), streams_(std::move(streams)), busy_(streams_.size()) {}
  Streams(const Streams&) = delete;

  void run(LaunchList& list, u64 device_memory, u64 pinned_memory, bool with_stages) {
    size_t lane = 0;
    while (busy_[lane].exchange(true)) lane = (lane + 1) % busy_.size();
    struct Lease {
      ~Lease() { busy = false; }
      std::atomic<bool>& busy;
    } lease{busy_[lane]};
    list.run(driver_, streams_[lane], lane, device_memory, reinterpret_cast<u8*>(pinned_memory),
             with_stages);
  }

 private:
  const GpuDriver driver_;
  const std::vector<u64> streams_;
  std::vector<std::atomic<bool>> busy_;
};

// A list, and the arrays that it reads when it runs.
struct GpuWork : LaunchList {
  py::list owned;
};

using StagePart = std::tuple<Table<StageSample>, Table<float>, i64, std::vector<GpuPlace>,
                             std::vector<GpuPlace>, GpuPlace>;

void add_stage_parts(GpuWork& work, const GpuStage& stage, std::vector<StagePart> parts) {
  std::vector<StageTables> tables;
  for (auto& [samples, args, tap_words, sources, others, target] : parts) {
    work.owned.append(samples), work.owned.append(args);
    tables.push_back({samples.data(), args.data(), samples.size(), tap_words, std::move(sources),
                      std::move(others), target});
  }
  add_stages(work, stage, std::move(tables));
}

GpuPlace add_array(GpuWork& work, py::array array) {
  if (!(array.flags() & py::array::c_style)) throw py::value_error("a table must be contiguous");
  work.owned.append(array);
  return work.add_table(array.data(), array.nbytes());
}

// Each row of `pieces` is a copy: its offset from `target`, its offset from `source`, and its
// bytes.
void add_copies(GpuWork& work, GpuPlace target, GpuPlace source,
                std::vector<std::array<i64, 3>> pieces) {
  work.add_input([=](const GpuRun& run) {
    for (const auto& [to, from, bytes] : pieces) {
      run.driver.copy(run.address(target) + to, run.address(source) + from, bytes, run.stream);
    }
  });
}

void add_kernel(GpuWork& work, u64 kernel, u32 blocks, u32 threads, std::vector<GpuPlace> places) {
  work.add_input([=](const GpuRun& run) {
    KernelArguments arguments{};
    for (size_t i = 0; i < places.size(); ++i) arguments.at(i) = run.address(places[i]);
    run.driver.launch(kernel, blocks, threads, run.stream, arguments);
  });
}

void add_decoding(GpuWork& work, DecodePlan& plan, const DecoderKernels& kernels, GpuPlace target) {
  work.owned.append(&plan);
  plan.add_launches(work, kernels, target);
}

std::unique_ptr<JobHandle> gpu_job(GpuWork& work, Streams& streams, u64 device_memory,
                                   u64 pinned_memory, bool with_stages, py::object owned) {
  const auto run = [&work, &streams, device_memory, pinned_memory, with_stages](int) {
    streams.run(work, device_memory, pinned_memory, with_stages);
  };
  return std::make_unique<JobHandle>(1, run, py::make_tuple(&work, &streams, owned));
}

}  // namespace

void bind_gpu(py::module_& module) {
  py::register_exception<GpuError>(module, "GpuError");
  py::class_<GpuDriver>(module, "GpuDriver").def(py::init([](u64 library, bool hip, u64 device) {
    return new GpuDriver(reinterpret_cast<void*>(library), hip, device);
  }));
  py::class_<Streams>(module, "Streams").def(py::init<const GpuDriver&, std::vector<u64>>());
  py::class_<GpuStage>(module, "GpuStage").def(py::init<u64, u64, u64, u64, bool, int, int, int>());
  py::class_<GpuWork>(module, "GpuWork")
      .def(py::init<>())
      .def("reserve_scratch", &GpuWork::reserve_workspace)
      .def("add_array", add_array)
      .def("add_copies", add_copies)
      .def("add_kernel", add_kernel)
      .def("add_decoding", add_decoding)
      .def("add_stages", add_stage_parts)
      .def("drop_inputs", &GpuWork::drop_inputs)
      .def("device_bytes", &GpuWork::device_bytes)
      .def("pinned_bytes", &GpuWork::pinned_bytes)
      .def("job", gpu_job);
}

}  // namespace rocal
