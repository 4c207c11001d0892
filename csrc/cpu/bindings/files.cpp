// Reads or copies a batch of files into one buffer, and sets the limits on their sizes.
#include <sys/mman.h>

#include "cpu/bindings/bindings.h"
#include "cpu/io/file_reader.h"

namespace rocal {
namespace {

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

// Maps a file into memory for as long as the array lives. Unlike Python's mmap, it keeps no
// descriptor open.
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

void translate_shortage(std::exception_ptr thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const Shortage& shortage) {
    errno = shortage.code().value();
    PyErr_SetFromErrno(PyExc_OSError);
  }
}

}  // namespace

void bind_files(py::module_& module) {
  py::register_local_exception_translator(translate_shortage);
  // Python reads no JpegScan, but NumPy copies only the fields that it knows.
  PYBIND11_NUMPY_DTYPE(JpegScan::Component, sampling, quantization_at, huffman_at);
  PYBIND11_NUMPY_DTYPE(JpegScan, start, restart_interval, component_count, components);
  PYBIND11_NUMPY_DTYPE(ImageHeader, format, height, width, orientation, bits, max_sampling,
                       components, missing_end_at, bad_chunk_at, pixels_at, needs_pillow, problem,
                       scan);
  PYBIND11_NUMPY_DTYPE(EncodedSample, offset, size, header);
  module.attr("ENCODED_SAMPLE") = py::dtype::of<EncodedSample>();
  module.attr("IMAGE_FORMATS") = py::make_tuple("unreadable", "JPEG", "PNG", "BMP", "GIF", "WebP",
                                                "TIFF", "PNM", "AVIF", "JPEG 2000", "TGA");
  module.attr("MAX_PIXELS") = kMaxPixels;
  module.attr("MAX_SIDE") = kMaxSide;
  module.attr("MAX_FILE_BYTES") = kMaxFileBytes;
  module.def("set_limits", [](i64 pixels, i64 side, i64 file_bytes) {
    pixel_limit.value = pixels, side_limit.value = side, file_limit.value = file_bytes;
  });

  py::class_<Arena>(module, "Arena")
      .def(py::init([](u64 address, i64 capacity) {
        return new Arena(reinterpret_cast<u8*>(address), capacity);
      }))
      .def("used", &Arena::used);
  module.def("read_files", read_files);
  module.def("gather_files", gather_files);
  module.def("copy_files", copy_files);
  module.def("map_file", map_file);
}

}  // namespace rocal
