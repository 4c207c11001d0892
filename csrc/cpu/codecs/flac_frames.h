// Decodes the frames of an ordinary FLAC file, as RFC 9639 describes them.
//
// libsndfile spends most of its time on copying what libFLAC has decoded, and does not let anyone
// else call that library. This is about twice as fast. It leaves whatever is unusual or
// damaged to libsndfile.
#pragma once

#include <optional>
#include <vector>

#include "cpu/runtime/bytes.h"

namespace rocal {

class FlacFrames {
 public:
  // From a STREAMINFO block's contents. Nothing if it states no length, or samples of other than
  // 8, 16 or 24 bits.
  static std::optional<FlacFrames> of(Bytes stream_info);

  // No frame that an encoder has reason to write is longer.
  i64 most_frame_bytes() const { return i64{most_samples_} * channels_ * (bits_ + 2) / 8 + 1024; }

  // Decodes the next frame, which `bytes` start with. Returns its size, or 0 if it is irregular.
  i64 decode(Bytes bytes);

  int channels() const { return channels_; }
  int rate() const { return rate_; }
  i64 length() const { return length_; }
  // Of the latest frame.
  int samples() const { return samples_; }
  // Interleaves some of them, with full scale at 1.
  void copy(int first, int count, float* target) const;

 private:
  friend class FlacFrameParser;
  static constexpr int kMostOrder = 32;  // A channel has so many zeros before it.

  i64 start_of(int channel) const { return kMostOrder + channel * (kMostOrder + most_samples_); }

  int channels_ = 0, bits_ = 0, most_samples_ = 0, rate_ = 0;
  i64 length_ = 0;
  int samples_ = 0;
  i64 frames_done_ = 0, samples_done_ = 0;
  std::vector<int> planes_;
};

}  // namespace rocal
