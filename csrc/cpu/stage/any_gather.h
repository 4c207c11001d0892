// Makes a sample's rows in whichever way its stage does.
#pragma once

#include <memory>

#include "cpu/stage/convolve_gather.h"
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
    if (call.stage.gather.kind == Gather::resample) make(resample_);
    if (call.stage.gather.kind == Gather::convolve) make(convolve_);
    if (call.stage.gather.kind == Gather::warp) {
      ZoomGather<Simd>::suits(call) ? make(zoom_) : make(warp_);
    }
  }

  // Whether it only moves the source's bytes, as the nearest filter does, and so can `pick`.
  bool picks() const { return resample_ ? resample_->picks() : warp_ && warp_->picks(); }
  void pick(int y, u8* row) {
    Simd::apart([=] { resample_ ? resample_->pick(y, row) : warp_->pick(y, row); });
  }

  void operator()(int y, Row row) {
    if (resample_) return Simd::apart([=] { (*resample_)(y, row); });
    if (convolve_) return Simd::apart([=] { (*convolve_)(y, row); });
    if (warp_) return Simd::apart([=] { (*warp_)(y, row); });
    if (zoom_) return Simd::apart([=] { (*zoom_)(y, row); });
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
};

}  // namespace rocal
