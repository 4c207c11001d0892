// A pool of NVDEC decoders. Creating one takes as long as decoding a clip, so they are reused from
// video to video.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "cpu/video/cuvid.h"

namespace rocal {

// One hardware decoder. The GPU must be current for every call in this file, including the
// destructors. Failures throw BadSample.
class NvdecDecoder {
 public:
  NvdecDecoder(const cuvid::Format& format, const cuvid::Capabilities& can);
  NvdecDecoder(const NvdecDecoder&) = delete;
  ~NvdecDecoder();

  bool can_take(const cuvid::Format& format) const;
  bool is_set_for(const cuvid::Format& format) const;
  void set_for(const cuvid::Format& format);

  int surfaces() const { return settings_.surfaces; }
  int output_height() const { return settings_.output_height; }
  cuvid::Handle handle() const { return handle_; }
  u64 stream() const { return stream_; }

 private:
  cuvid::DecoderSettings settings_{};
  cuvid::Handle handle_ = nullptr;
  u64 stream_ = 0;
};

// Lends decoders to sessions. Once there are `capacity` of them, a new one replaces an idle one.
class NvdecDecoders {
 public:
  explicit NvdecDecoders(size_t capacity) : capacity_(capacity) {}
  NvdecDecoders(const NvdecDecoders&) = delete;
  // It leaves alone what `close` has not destroyed, as a forked child must not use the GPU.
  ~NvdecDecoders() {
    for (auto& decoder : idle_) static_cast<void>(decoder.release());
  }

  std::unique_ptr<NvdecDecoder> borrow(const cuvid::Format& format);
  // Pass null if the borrower has destroyed the decoder.
  void give_back(std::unique_ptr<NvdecDecoder> decoder);
  // From now on, decoders are destroyed as they come back.
  void close();
  std::pair<i64, i64> made_and_kept() const;

 private:
  cuvid::Capabilities capabilities_for(const cuvid::Format& format);
  std::unique_ptr<NvdecDecoder> take_idle(const cuvid::Format& format);

  mutable std::mutex mutex_;
  std::list<std::unique_ptr<NvdecDecoder>> idle_;  // The latest to come back is first.
  std::map<std::pair<int, int>, cuvid::Capabilities> capabilities_;  // By codec and bits.
  size_t capacity_, on_loan_ = 0;
  i64 made_ = 0;
};

}  // namespace rocal
