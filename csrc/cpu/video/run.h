// A run is the packets from a key frame to the last frame that is wanted after it.
#pragma once

#include <vector>

#include "cpu/io/file_reader.h"
#include "cpu/video/engine.h"

namespace rocal {

struct VideoPacket {
  i64 offset, size;  // In the run's file. If it has none, the offset is an address.
  u64 target;        // Where its frame goes on the GPU, or 0 if that is not wanted.
};

struct VideoRun {
  VideoCoding coding;
  std::string extradata;
  std::string path;
  FileVersion version;  // That the file must have.
  std::vector<VideoPacket> packets;
};

// Skips the packets that nothing needs. Throws BadSample if software has to decode the run instead.
void decode_run(VideoEngine& engine, const VideoRun& run);

}  // namespace rocal
