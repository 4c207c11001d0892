// Reads a batch of .npy files, from a disk or from memory: first their headers, then their data.
#include "cpu/formats/npy.h"

#include "cpu/bindings/bindings.h"
#include "cpu/io/file_reader.h"

namespace rocal {
namespace {

std::unique_ptr<JobHandle> read_headers(std::string root, Table<u8> names, Table<i64> name_starts,
                                        Table<NpyHeader> headers) {
  auto work = [root, names = names.data(), starts = name_starts.data(),
               headers = headers.mutable_data()](int row) {
    const std::string path = path_of(root, names + starts[row]);
    headers[row] = read_npy_header(OpenFile(path.c_str()));
  };
  return std::make_unique<JobHandle>(headers.size(), work,
                                     py::make_tuple(names, name_starts, headers));
}

std::unique_ptr<JobHandle> read_data(std::string root, Table<u8> names, Table<i64> name_starts,
                                     Table<NpyHeader> headers, Table<i64> targets,
                                     py::object owned) {
  static_assert(std::has_unique_object_representations_v<NpyHeader>);
  auto work = [root, names = names.data(), starts = name_starts.data(), headers = headers.data(),
               targets = targets.data()](int row) {
    const std::string path = path_of(root, names + starts[row]);
    const OpenFile file(path.c_str());
    const NpyHeader header = read_npy_header(file);
    if (std::memcmp(&header, headers + row, sizeof header) != 0) {
      throw BadSample("the file changed while it was read");
    }
    read_npy_data(file, header, reinterpret_cast<u8*>(targets[row]));
  };
  return std::make_unique<JobHandle>(headers.size(), work,
                                     py::make_tuple(names, name_starts, headers, targets, owned));
}

// For files in memory. Returns what is wrong with any of them, by row.
std::map<i64, std::string> parse_headers(Table<i64> spans, Table<NpyHeader> headers) {
  std::map<i64, std::string> problems;
  for (i64 row = 0; row < headers.size(); ++row) {
    try {
      headers.mutable_data()[row] = read_npy_header(FileInMemory{span_at(spans.data(), row)});
    } catch (const BadSample& bad) {
      problems[row] = bad.what();
    }
  }
  return problems;
}

std::unique_ptr<JobHandle> copy_data(Table<i64> spans, Table<NpyHeader> headers, Table<i64> targets,
                                     py::object owned) {
  auto work = [spans = spans.data(), headers = headers.data(), targets = targets.data()](int row) {
    read_npy_data(FileInMemory{span_at(spans, row)}, headers[row],
                  reinterpret_cast<u8*>(targets[row]));
  };
  return std::make_unique<JobHandle>(headers.size(), work,
                                     py::make_tuple(spans, headers, targets, owned));
}

}  // namespace

void bind_npy(py::module_& module) {
  PYBIND11_NUMPY_DTYPE(NpyHeader, data_offset, data_bytes, shape, rank, type, swapped, fortran);
  module.attr("NPY_HEADER") = py::dtype::of<NpyHeader>();
  module.def("read_npy_headers", read_headers);
  module.def("read_npy_data", read_data);
  module.def("parse_npy_headers", parse_headers);
  module.def("copy_npy_data", copy_data);
}

}  // namespace rocal
