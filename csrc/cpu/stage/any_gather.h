// Chooses the gather that a stage asks for, and makes a sample's rows with it.
#pragma once

#include <memory>

#include "cpu/stage/convolve_gather.h"
#include "cpu/stage/jpeg_gather.h"
#include "cpu/stage/rank_gather.h"
#include "cpu/stage/resample_gather.h"
#include "cpu/stage/warp_gather.h"
#include "cpu/stage/zoom_gather.h"

namespace rocal {

template <int kChannels, class Simd>
class AnyGather {
 public:
  explicit AnyGather(const StageCall& call)
      : call_(call),
        copied_(call.source + leftmost(call.sample) * column_bytes(call.stage.source)) {
    switch (call.stage.gather.kind) {
      case Gather::copy:
        break;
      case Gather::resample:
        make(resample_);
        break;
      case Gather::convolve:
        make(convolve_);
        break;
      case Gather::warp:
        ZoomGather<Simd>::suits(call) ? make(zoom_) : make(warp_);
        break;
      case Gather::jpeg:
        make(jpeg_);
        break;
      default:
        make(rank_);
    }
  }

  // Whether the gather only moves the source's bytes, as the nearest filter does. If so, `pick` can
  // write a row of bytes without converting it to floats.
  bool picks() const {
    return (resample_ && resample_->picks()) || (warp_ && warp_->picks()) ||
           (rank_ && rank_->picks());
  }
  void pick(int y, u8* row) {
    if (rank_) return Simd::apart([=] { rank_->pick(y, row); });
    Simd::apart([=] { resample_ ? resample_->pick(y, row) : warp_->pick(y, row); });
  }

  void operator()(int y, Row row) {
    if (resample_) return Simd::apart([=] { (*resample_)(y, row); });
    if (convolve_) return Simd::apart([=] { (*convolve_)(y, row); });
    if (warp_) return Simd::apart([=] { (*warp_)(y, row); });
    if (zoom_) return Simd::apart([=] { (*zoom_)(y, row); });
    if (rank_) return Simd::apart([=] { (*rank_)(y, row); });
    if (jpeg_) return Simd::apart([=] { (*jpeg_)(y, row); });
    const StageSample& sample = call_.sample;
    load_pixels<kChannels, Simd>(call_.stage.source, copied_ + y * sample.source_row_bytes,
                                 sample.source_plane_bytes, row);
    prefetch_row(call_.stage.source, copied_ + (y + sample.direction[kY]) * sample.source_row_bytes,
                 sample.source_plane_bytes, row.width);
    if (sample.direction[kX] < 0) reverse_row(row, channel_count<kChannels>(call_.stage.source));
  }

 private:
  template <class Kind>
  void make(std::unique_ptr<Kind>& gather) {
    Simd::apart([&] { gather = std::make_unique<Kind>(call_); });
  }

  const StageCall& call_;
  const u8* copied_;
  std::unique_ptr<ResampleGather<kChannels, Simd>> resample_;
  std::unique_ptr<ConvolveGather<kChannels, Simd>> convolve_;
  std::unique_ptr<WarpGather<kChannels, Simd>> warp_;
  std::unique_ptr<ZoomGather<Simd>> zoom_;
  std::unique_ptr<RankGather<kChannels, Simd>> rank_;
  std::unique_ptr<JpegGather<kChannels, Simd>> jpeg_;
};

}  // namespace rocal
