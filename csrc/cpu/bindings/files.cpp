// Reads a batch of files into one buffer, and sets the limits on their sizes.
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
