// Makes a sample's rows by resampling. Only the source columns that are needed are read.
#pragma once

#include "cpu/stage/byte_pixels.h"

namespace rocal {

template <int kChannels, class Simd>
class ResampleGather {
 public:
  explicit ResampleGather(const StageCall& call)
      : stage_(call.stage),
        sample_(call.sample),
        pixels_(call, 0),
        rows_(stage_.gather.filter, stage_.gather.antialias, sample_, kY),
        row_weights_(sample_.taps[kY]),
        firsts_(divide_up(sample_.count[kX], kColumnGroup) * kColumnGroup),
        column_weights_(firsts_.size() * sample_.taps[kX]) {
    const Stage& stage = call.stage;
    const StageSample& sample = call.sample;
    const AxisFilter columns(stage.gather.filter, stage.gather.antialias, sample, kX);
    const int count = sample.count[kX], taps = sample.taps[kX];
    for (int x = 0; x < count; ++x) {
      const int lane = x % kColumnGroup;
      firsts_[x] = columns.weigh(sample.first[kX] + x * sample.direction[kX],
                                 &column_weights_[i64{x - lane} * taps + lane], kColumnGroup);
    }
    const int left = std::min(firsts_[0], firsts_[count - 1]);
    const int right = std::max(firsts_[0], firsts_[count - 1]) + taps;
    const int interleaved = interleaved_channels(stage.source);
    for (int x = 0; x < count; ++x) firsts_[x] = (firsts_[x] - left) * interleaved;
    left_bytes_ = left * column_bytes(stage.source);
    source_ = call.source + left_bytes_;
    sums_.resize(i64{right - left} * interleaved + 1);  // The last RGB pixel's ignored neighbour.
  }

  // Whether it only moves the source's bytes, and so can `pick`.
  bool picks() const {
    return stage_.gather.filter == Filter::nearest && pixels_.suit(stage_.source);
  }

  void pick(int y, u8* row) {
    const i64 start = rows_.weigh(y, row_weights_.data(), 1) * sample_.source_row_bytes;
    pixels_.template pick<Simd>(start + left_bytes_, firsts_.data(), sample_.count[kX], row);
  }

  void operator()(int y, Row row) {
    const int top = rows_.weigh(y, row_weights_.data(), 1);
    const float* const weights = row_weights_.data();
    const int interleaved = interleaved_channels(stage_.source);
    for (int c = 0; c < stage_.source.channels; c += interleaved) {
      const u8* const source =
          source_ + top * sample_.source_row_bytes + c * sample_.source_plane_bytes;
      const auto row_at = [source, row_bytes = sample_.source_row_bytes](int k) {
        return source + k * row_bytes;
      };
      with_element(stage_.source.element, [&](auto element) {
        using Element = decltype(element);
        const int taps = sample_.taps[kY];
        const i64 count = sums_.size() - 1;
        std::is_same_v<Element, uint8>
            ? Simd::weigh_bytes(row_at, weights, taps, sums_.data(), count)
            : blend_rows<Element>(row_at, weights, taps, sums_.data(), count);
      });
      const ColumnTaps taps = {firsts_.data(), column_weights_.data(), sample_.taps[kX]};
      if (interleaved == 1) {
        blend_columns(sums_.data(), 1, taps, row.channel(c));
      } else if (kChannels == 3) {
        Simd::blend_rgb(sums_.data(), taps, row);
      } else {
        for (int i = 0; i < interleaved; ++i)
          blend_columns(&sums_[i], interleaved, taps, row.channel(i));
      }
    }
  }

 private:
  const Stage& stage_;
  const StageSample& sample_;
  const BytePixels<kChannels> pixels_;
  const AxisFilter rows_;
  std::vector<float> row_weights_;
  std::vector<int> firsts_;
  std::vector<float> column_weights_;
  std::vector<float> sums_;
  i64 left_bytes_;
  const u8* source_;
};

}  // namespace rocal
