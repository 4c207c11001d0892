// Files that Python code hands over.
#include "cpu/bindings.h"
#include "cpu/file_reader.h"

namespace rocal {
namespace {

void copy_file(std::string_view file, Arena& arena, EncodedSample& sample) {
  const i64 size = file.size(), offset = arena.reserve(size);
  if (offset < 0) return;
  u8* const data = arena.data() + offset;
  std::memcpy(data, file.data(), size);
  sample = {offset, size, read_image_header(Bytes(data, size))};
}

// Each of `values` is a bytes object, which holds a file or else its path.
std::unique_ptr<JobHandle> gather_files(py::tuple values, Table<bool> are_paths, py::object arena,
                                        Table<EncodedSample> samples, py::object owned) {
  std::vector<std::string_view> views;
  for (const py::handle value : values) views.emplace_back(value.cast<py::bytes>());
  auto work = [views, are_paths = are_paths.data(), arena = arena.cast<Arena*>(),
               samples = samples.mutable_data()](int row) {
    if (are_paths[row]) return read_file(views[row].data(), *arena, samples[row]);
    copy_file(views[row], *arena, samples[row]);
  };
  return std::make_unique<JobHandle>(views.size(), work,
                                     py::make_tuple(values, are_paths, arena, samples, owned));
}

}  // namespace

void bind_arrays(py::module_& module) { module.def("gather_files", gather_files); }

}  // namespace rocal
