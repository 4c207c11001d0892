// Makes a sample's rows by resampling. Only the source columns that are needed are read.
#pragma once

#include "cpu/rows.h"

namespace rocal {

template <int kChannels, class Simd>
class ResampleGather {
 public:
  explicit ResampleGather(const StageCall& call)
      : ResampleGather(call.stage, call.sample, call.source) {}

  ResampleGather(const Stage& stage, const StageSample& sample, const u8* source)
      : stage_(stage),
        sample_(sample),
        rows_(stage.gather.filter, stage.gather.antialias, sample, kY),
        row_weights_(sample.taps[kY]),
        firsts_(divide_up(sample.count[kX], kColumnGroup) * kColumnGroup),
        column_weights_(firsts_.size() * sample.taps[kX]) {
    const AxisFilter columns(stage.gather.filter, stage.gather.antialias, sample, kX);
    const int count = sample.count[kX], taps = sample.taps[kX];
    for (int x = 0; x < count; ++x) {
      const int lane = x % kColumnGroup;
      firsts_[x] = columns.weigh(sample.first[kX] + x * sample.direction[kX],
                                 &column_weights_[i64{x - lane} * taps + lane], kColumnGroup);
    }
    const int left = std::min(firsts_[0], firsts_[count - 1]);
    const int right = std::max(firsts_[0], firsts_[count - 1]) + taps;
    const int interleaved = stage.source.planar ? 1 : kChannels;
    for (int x = 0; x < count; ++x) firsts_[x] = (firsts_[x] - left) * interleaved;
    source_ = source + left * column_bytes(stage.source);
    sums_.resize(i64{right - left} * interleaved + 1);  // The last RGB pixel's ignored neighbour.
  }

  void operator()(int y, Row row) {
    const int top = rows_.weigh(y, row_weights_.data(), 1);
    const bool interleaved = kChannels == 3 && !stage_.source.planar;
    for (int c = 0; c < (interleaved ? 1 : kChannels); ++c) {
      const u8* const source =
          source_ + top * sample_.source_row_bytes + c * sample_.source_plane_bytes;
      with_element(stage_.source.element, [&](auto element) {
        blend_rows<decltype(element)>(source, sample_.source_row_bytes, row_weights_.data(),
                                      sample_.taps[kY], sums_.data(), sums_.size() - 1);
      });
      const ColumnTaps taps = {firsts_.data(), column_weights_.data(), sample_.taps[kX]};
      if (interleaved) {
        Simd::blend_rgb(sums_.data(), taps, row);
      } else {
        blend_columns<1>(sums_.data(), taps, row.channel(c));
      }
    }
  }

 private:
  const Stage& stage_;
  const StageSample& sample_;
  const AxisFilter rows_;
  std::vector<float> row_weights_;
  std::vector<int> firsts_;
  std::vector<float> column_weights_;
  std::vector<float> sums_;
  const u8* source_;
};

}  // namespace rocal
