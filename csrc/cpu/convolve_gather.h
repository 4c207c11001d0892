// Makes a sample's rows by a separable convolution: down the columns, then along the row.
#pragma once

#include <utility>

#include "cpu/rows.h"

namespace rocal {

template <int kChannels>
class ConvolveGather {
 public:
  explicit ConvolveGather(const StageCall& call)
      : call_(call),
        gather_(call.stage.gather),
        runs_(call.stage.source.planar ? kChannels : 1),
        interleaved_(kChannels / runs_),
        width_(call.sample.source_size[kX]),
        elements_(divide_up(i64{width_} * interleaved_, kBlock) * kBlock),
        source_rows_(gather_.taps_down * runs_ * elements_),
        held_(gather_.taps_down, kNoRow),
        taps_(std::max(gather_.taps_down, gather_.taps_across)),
        sums_(elements_ + gather_.taps_across * interleaved_ + kBlock),
        result_(elements_ + kBlock) {}

  void operator()(int y, Row row) {
    const StageSample& sample = call_.sample;
    const float* const fill = call_.args + gather_.first_arg;
    const int down = gather_.taps_down, across = gather_.taps_across, reach = across / 2;
    float* const sums = sums_.data() + reach * interleaved_;
    for (int k = 0; k < down; ++k) hold(y + k, *fill);
    for (int run = 0; run < runs_; ++run) {
      for (int k = 0; k < down; ++k) taps_[k] = source_row(y + k, run);
      weigh(fill + 1, down, sums, elements_);
      for (int i = 1; i <= reach; ++i) {
        for (const int x : {-i, width_ - 1 + i}) {
          const int read = tap_position(gather_.edges, x, width_);
          for (int c = 0; c < interleaved_; ++c) {
            sums[x * interleaved_ + c] = read < 0 ? *fill : sums[read * interleaved_ + c];
          }
        }
      }
      for (int k = 0; k < across; ++k) taps_[k] = &sums_[(leftmost(sample) + k) * interleaved_];
      weigh(fill + 1 + down, across, result_.data(), i64{row.width} * interleaved_);
      load_pixels<kChannels>({ElementId::float32, runs_ > 1, interleaved_},
                             reinterpret_cast<const u8*>(result_.data()), 0, row.channel(run));
    }
    if (sample.direction[kX] < 0) reverse_row<kChannels>(row);
  }

 private:
  static constexpr i64 kBlock = 64;  // Enough independent sums to keep the multipliers busy.
  static constexpr int kNoRow = -1;

  // Source rows are converted once, into a ring. `index` counts from the first above the image.
  float* source_row(int index, int run) {
    return &source_rows_[(index % gather_.taps_down * runs_ + run) * elements_];
  }

  void hold(int index, float fill) {
    if (std::exchange(held_[index % gather_.taps_down], index) == index) return;
    const StageSample& sample = call_.sample;
    const int y =
        tap_position(gather_.edges, index - gather_.taps_down / 2, sample.source_size[kY]);
    for (int run = 0; run < runs_; ++run) {
      const Row row = {source_row(index, run), 0, width_ * interleaved_};
      if (y < 0) {
        std::fill_n(row.values, row.width, fill);
      } else {
        const u8* const source =
            call_.source + y * sample.source_row_bytes + run * sample.source_plane_bytes;
        load_pixels<1>(call_.stage.source, source, 0, row);
      }
    }
  }

  void weigh(const float* weights, int taps, float* result, i64 count) const {
    for (i64 start = 0; start < count; start += kBlock) {
      float sums[kBlock] = {};
      for (int k = 0; k < taps; ++k) {
        const float weight = weights[k], *const tap = taps_[k] + start;
        for (i64 i = 0; i < kBlock; ++i) sums[i] = multiply_add(weight, tap[i], sums[i]);
      }
      std::copy_n(sums, kBlock, result + start);
    }
  }

  const StageCall& call_;
  const Stage::Gathering& gather_;
  const int runs_, interleaved_, width_;
  const i64 elements_;
  std::vector<float> source_rows_;
  std::vector<int> held_;
  std::vector<const float*> taps_;
  std::vector<float> sums_, result_;
};

}  // namespace rocal
