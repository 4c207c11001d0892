// How Python shares out a batch's files among the GPU's decoders.
#include "cpu/bindings/bindings.h"
#include "cpu/gpu/decode_plan.h"

namespace rocal {
namespace {

template <class T>
py::array_t<T> as_array(const std::vector<T>& values) {
  return py::array_t<T>(values.size(), values.data());
}

py::array_t<i64> scratch_bytes_of(const DecodeBatch& batch) {
  std::vector<i64> bytes(batch.rows);
  for (int row = 0; row < batch.rows; ++row) {
    if (const auto choice = choose_decoder(batch[row])) bytes[row] = choice->estimate.scratch_bytes;
  }
  return as_array(bytes);
}

py::object offers_of(const DecodePlan& plan) {
  const auto [rows, host_seconds, gpu_seconds] = plan.offers();
  if (rows.empty()) return py::none();
  return py::make_tuple(as_array(rows), as_array(host_seconds), as_array(gpu_seconds));
}

// Returns the job that describes the slow files, if there are any.
std::unique_ptr<JobHandle> describe_files(DecodePlan& plan, u64 table, py::object owned) {
  const int slow = plan.use_table(reinterpret_cast<u8*>(table));
  if (!slow) return nullptr;
  const auto work = [&plan](int number) { plan.describe(number); };
  return std::make_unique<JobHandle>(slow, work, py::make_tuple(&plan, owned));
}

}  // namespace

void bind_gpu_decoding(py::module_& module) {
  py::list decoders;
  for (const GpuDecoder* decoder : kGpuDecoders) {
    py::list kernels;
    for (const Phase& phase : decoder->phases) kernels.append(phase.kernel);
    decoders.append(py::make_tuple(decoder->source, py::tuple(kernels)));
  }
  module.attr("GPU_DECODERS") = py::tuple(decoders);
  py::class_<DecodeBatch>(module, "DecodeBatch")
      .def(py::init([](u64 buffer, Table<EncodedSample> files, Table<DecodeSample> samples,
                       PixelType type) {
             return DecodeBatch{reinterpret_cast<const u8*>(buffer), files.data(), samples.data(),
                                int(samples.size()), type};
           }),
           py::arg().noconvert(), py::arg().noconvert(), py::arg().noconvert(), py::arg())
      .def("scratch_bytes", scratch_bytes_of);
  py::class_<DecodePlan>(module, "DecodePlan")
      .def(py::init<const DecodeBatch&>())
      .def("offers", offers_of)
      .def("share_out", &DecodePlan::share_out)
      .def("describe", describe_files)
      .def("host_rows", &DecodePlan::host_rows)
      .def("decoders_in_use", &DecodePlan::decoders_in_use)
      .def("failed_rows", &DecodePlan::failed_rows);
}

}  // namespace rocal
