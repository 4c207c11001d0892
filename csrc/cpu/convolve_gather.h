// Makes a sample's rows by a separable convolution: down the columns, then along the row.
#pragma once

#include <utility>

#include "cpu/rows.h"

namespace rocal {

template <int kChannels, class Simd>
class ConvolveGather {
 public:
  explicit ConvolveGather(const StageCall& call)
      : call_(call),
        gather_(call.stage.gather),
        width_(call.sample.source_size[kX]),
        fill_(call.args[gather_.first_arg]),
        ring_(gather_.taps_down * kChannels, width_),
        held_(gather_.taps_down, -1),
        sums_(1, width_ + 2 * kMargin) {}

  void operator()(int y, Row row) {
    const int down = gather_.taps_down, across = gather_.taps_across, reach = across / 2;
    const float* const weights = call_.args + gather_.first_arg + 1;
    const Row sums = {sums_.row().values + kMargin, 0, width_};
    const float *rows[kMaxConvolution], *columns[kMaxConvolution];
    for (int k = 0; k < down; ++k) rows[k] = source_row(y + k);
    for (int k = 0; k < across; ++k) columns[k] = sums.values + k - reach;
    for (int c = 0; c < kChannels; ++c) {
      Simd::weigh(rows, c * ring_.row().plane, weights, down, sums);
      for (int i = 1; i <= reach; ++i) {
        for (const int x : {-i, width_ - 1 + i}) {
          const int read = tap_position(gather_.edges, x, width_);
          sums.values[x] = read < 0 ? fill_ : sums.values[read];
        }
      }
      Simd::weigh(columns, leftmost(call_.sample), weights + down, across, row.channel(c));
    }
    if (call_.sample.direction[kX] < 0) reverse_row<kChannels>(row);
  }

 private:
  static constexpr int kMargin = (kMaxConvolution + 1) / 2;

  // Source rows are converted once, into a ring. `index` counts from the first above the image.
  const float* source_row(int index) {
    const int place = index % gather_.taps_down;
    const Row row = ring_.row().channel(place * kChannels);
    if (std::exchange(held_[place], index) == index) return row.values;
    const StageSample& sample = call_.sample;
    const int y = tap_position(gather_.edges, index - gather_.taps_down / 2, sample.source_size[kY]);
    if (y < 0) {
      std::fill_n(row.values, kChannels * row.plane, fill_);
    } else {
      load_pixels<kChannels, Simd>(call_.stage.source, call_.source + y * sample.source_row_bytes,
                                   sample.source_plane_bytes, row);
    }
    return row.values;
  }

  const StageCall& call_;
  const Stage::Gathering& gather_;
  const int width_;
  const float fill_;
  RowBuffer ring_;
  std::vector<int> held_;
  RowBuffer sums_;
};

}  // namespace rocal
