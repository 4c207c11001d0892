// Decodes the frames of an ordinary FLAC file, as RFC 9639 describes them.
//
// This is about twice as fast as libsndfile, which spends most of its time copying what libFLAC has
// decoded. Its copy of libFLAC cannot be called directly. Anything unusual or damaged is still left
// to libsndfile.
#pragma once

#include <optional>
#include <vector>

#include "cpu/runtime/bytes.h"

namespace rocal {

class FlacFrames {
 public:
  // Makes a decoder from the contents of a STREAMINFO block. Returns nothing if that states no
  // length, or if samples do not have 8, 16 or 24 bits.
  static std::optional<FlacFrames> of(Bytes stream_info);

  // An upper bound on a frame's size. An encoder has no reason to write a longer one.
  i64 max_frame_bytes() const { return i64{max_samples_} * channels_ * (bits_ + 2) / 8 + 1024; }

  // Decodes the frame at the start of `bytes`. Returns its size in bytes, or 0 if it is unusual or
  // damaged.
  i64 decode(Bytes bytes);

  int channels() const { return channels_; }
  int rate() const { return rate_; }
  i64 length() const { return length_; }
  // The number of samples in the frame that was last decoded.
  int samples() const { return samples_; }
  // Writes some of that frame's samples as floats from -1 to 1, with their channels interleaved.
  void copy(int first, int count, float* target) const;

 private:
  friend class FlacFrameParser;
  static constexpr int kMaxOrder = 32;  // Each channel's samples follow this many zeros.

  i64 start_of(int channel) const { return kMaxOrder + channel * (kMaxOrder + max_samples_); }

  int channels_ = 0, bits_ = 0, max_samples_ = 0, rate_ = 0;
  i64 length_ = 0;
  int samples_ = 0;
  i64 frames_done_ = 0, samples_done_ = 0;
  std::vector<int> planes_;
};

}  // namespace rocal
