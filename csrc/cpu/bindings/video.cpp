// A GPU's video engine, as Python gives it runs to decode.
#include "cpu/bindings/bindings.h"
#include "cpu/video/bitstream.h"
#include "cpu/video/run.h"

namespace rocal {
namespace {

// `packets` has a row of offset, size and target for each. The job owns all that it reads, as a
// thread may be stuck in the file for good.
std::unique_ptr<JobHandle> run_job(std::shared_ptr<VideoEngine> engine, VideoCoding coding,
                                   py::bytes extradata, py::bytes path, FileVersion version,
                                   Table<i64> packets, py::object owned) {
  const auto* const first = reinterpret_cast<const VideoPacket*>(packets.data());
  const VideoRun run = {coding, extradata, path, version, {first, first + packets.shape(0)}};
  return std::make_unique<JobHandle>(1, [engine, run](int) { decode_run(*engine, run); }, owned);
}

}  // namespace

void bind_video(py::module_& module) {
  py::enum_<VideoCodec>(module, "VideoCodec")
      .value("h264", VideoCodec::h264)
      .value("hevc", VideoCodec::hevc)
      .value("vp9", VideoCodec::vp9)
      .value("av1", VideoCodec::av1);
  py::class_<VideoCoding>(module, "VideoCoding").def(py::init<VideoCodec, int, int, int>());
  py::class_<Bitstream>(module, "Bitstream")
      .def(py::init([](VideoCodec codec, py::bytes extradata) {
        return Bitstream(codec, bytes_of(extradata));
      }))
      .def("can_skip",
           [](Bitstream& self, py::bytes packet) { return self.can_skip(bytes_of(packet)); })
      .def("convert", [](Bitstream& self, py::bytes packet) {
        return py::bytes(text_of(self.convert(bytes_of(packet))));
      });
  py::class_<VideoEngine, std::shared_ptr<VideoEngine>>(module, "VideoEngine")
      .def("useful_sessions", &VideoEngine::useful_sessions)
      .def("job", run_job)
      .def("decoders", &VideoEngine::decoders)
      .def("close", &VideoEngine::close, py::call_guard<WithoutGil>());
  module.def("open_nvdec", open_nvdec);
  module.attr("UNSUPPORTED_CODING") = kUnsupportedCoding;
}

}  // namespace rocal
