// Files that Python code hands over, and .npy files.
#include <sys/mman.h>

#include "cpu/bindings/bindings.h"
#include "cpu/formats/npy.h"
#include "cpu/io/file_reader.h"

namespace rocal {
namespace {

// Each of `values` is a bytes object, which holds a file or else its path.
std::unique_ptr<JobHandle> gather_files(py::tuple values, Table<bool> are_paths, Table<i64> rows,
                                        py::object arena, Table<EncodedSample> samples,
                                        py::object owned) {
  std::vector<std::string_view> views;
  for (const py::handle value : values) views.emplace_back(value.cast<py::bytes>());
  auto work = [views, are_paths = are_paths.data(), rows = rows.data(),
               arena = arena.cast<Arena*>(), samples = samples.mutable_data()](int i) {
    const i64 row = rows[i];
    if (are_paths[row]) return read_file(views[row].data(), *arena, samples[row]);
    copy_file(bytes_of(views[row]), *arena, samples[row]);
  };
  return std::make_unique<JobHandle>(
      rows.size(), work, py::make_tuple(values, are_paths, rows, arena, samples, owned));
}

// As read_files, for files that have been fetched: `spans` has one for each of the batch's rows.
std::unique_ptr<JobHandle> copy_files(Table<i64> spans, Table<i64> rows, py::object arena,
                                      Table<EncodedSample> samples, py::object owned) {
  auto work = [spans = spans.data(), rows = rows.data(), arena = arena.cast<Arena*>(),
               samples = samples.mutable_data()](int i) {
    copy_file(span_at(spans, rows[i]), *arena, samples[rows[i]]);
  };
  return std::make_unique<JobHandle>(rows.size(), work,
                                     py::make_tuple(spans, rows, arena, samples, owned));
}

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

// Unlike Python's mmap, it keeps no descriptor open. The array keeps the mapping.
Table<u8> map_file(int descriptor, i64 size) {
  void* const data = mmap(nullptr, size, PROT_READ, MAP_SHARED | MAP_POPULATE, descriptor, 0);
  if (data == MAP_FAILED) throw std::bad_alloc();
  using Mapping = std::pair<void*, i64>;
  const py::capsule owner(new Mapping(data, size), [](void* given) {
    const std::unique_ptr<Mapping> mapping(static_cast<Mapping*>(given));
    munmap(mapping->first, mapping->second);
  });
  Table<u8> array(size, static_cast<u8*>(data), owner);
  array.attr("flags").attr("writeable") = false;
  return array;
}

}  // namespace

void bind_arrays(py::module_& module) {
  PYBIND11_NUMPY_DTYPE(NpyHeader, data_offset, data_bytes, shape, rank, type, swapped, fortran);
  module.attr("NPY_HEADER") = py::dtype::of<NpyHeader>();
  module.def("read_npy_headers", read_headers);
  module.def("read_npy_data", read_data);
  module.def("parse_npy_headers", parse_headers);
  module.def("copy_npy_data", copy_data);
  module.def("map_file", map_file);
  module.def("gather_files", gather_files);
  module.def("copy_files", copy_files);
}

}  // namespace rocal
