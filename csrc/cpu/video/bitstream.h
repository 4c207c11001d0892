// Turns packets, as MP4 and Matroska store them, into the plain stream that an engine takes.
#pragma once

#include <vector>

#include "cpu/video/engine.h"

namespace rocal {

// Its methods throw BadSample if the data is malformed.
class Bitstream {
 public:
  // `extradata` is the container's record of the codec's settings, such as MP4's avcC.
  Bitstream(VideoCodec codec, Bytes extradata);

  // Whether no other frame needs anything from this packet.
  bool can_skip(Bytes packet) const;
  // The result is valid until the next call. The first result also starts with the codec's
  // settings.
  Bytes convert(Bytes packet);

 private:
  template <class Visit>
  void for_each_unit(Bytes packet, Visit visit) const;
  i64 add_settings(Bytes extradata, i64 offset, int count);
  bool is_disposable(Bytes unit) const;

  const VideoCodec codec_;
  int length_bytes_ = 0;     // Before each unit of H.264 or HEVC.
  int temporal_layers_ = 0;  // Of HEVC. It is 0 if the file does not say.
  std::vector<u8> settings_, converted_;
};

}  // namespace rocal
