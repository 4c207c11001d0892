// The interface to a GPU's hardware video decoder. nvdec.cpp implements it for NVIDIA.
#pragma once

#include <memory>

#include "cpu/gpu/gpu_driver.h"
#include "cpu/runtime/bytes.h"

namespace rocal {

enum class VideoCodec { h264, hevc, vp9, av1 };

// The format that every frame of a video must have. Frames must also be 4:2:0, and not interlaced.
struct VideoCoding {
  VideoCodec codec;
  int height, width, bits;
};

// The cause that is given for a coding that the engine cannot decode at all.
constexpr char kUnsupportedCoding[] = "the GPU cannot decode this coding";

// Decodes one run of packets, starting at a key frame. It throws BadSample if it meets anything
// unexpected, and the run is then decoded in software.
class VideoSession {
 public:
  virtual ~VideoSession() = default;

  // The packet holds one frame, with start codes if it is H.264 or HEVC. Unless `target` is 0, the
  // frame is written to that address on the GPU, laid out as ops/yuv.h says.
  virtual void decode(Bytes packet, u64 target) = 0;
  // Returns once every frame has been written, and is known to be undamaged.
  virtual void finish() = 0;
};

// Any number of threads may have a session at once. Sessions borrow the engine's decoders, which
// are slow to make.
class VideoEngine {
 public:
  virtual ~VideoEngine() = default;

  // How many sessions it takes to keep the GPU's engines busy.
  virtual int useful_sessions() const = 0;
  virtual std::unique_ptr<VideoSession> start(const VideoCoding& coding) = 0;
  // How many decoders it has made in all, and how many of those it still has.
  virtual std::pair<i64, i64> decoders() const = 0;
  virtual void close() = 0;
};

// Null if the driver has no libnvcuvid, or the GPU has no engine.
std::shared_ptr<VideoEngine> open_nvdec(const GpuDriver& driver);

}  // namespace rocal
