// Makes a sample's rows by a separable convolution: down the columns, then along the row.
#pragma once

#include <utility>

#include "cpu/stage/rows.h"

namespace rocal {

// The weights along one axis. Outer taps that weigh nothing are left out.
struct ConvolutionAxis {
  ConvolutionAxis(const float* all, int count) : weights(all), reach(count / 2) {
    while (reach > 0 && weights[0] == 0 && weights[2 * reach] == 0) ++weights, --reach;
  }
  int taps() const { return 2 * reach + 1; }

  const float* weights;
  int reach;
};

template <int kChannels, class Simd>
class ConvolveGather {
 public:
  explicit ConvolveGather(const StageCall& call)
      : call_(call),
        width_(call.sample.source_size[kX]),
        fill_(call.args[call.stage.gather.first_arg]),
        down_(call.args + call.stage.gather.first_arg + 1, call.stage.gather.taps_down),
        across_(call.args + call.stage.gather.first_arg + 1 + call.stage.gather.taps_down,
                call.stage.gather.taps_across),
        ring_(down_.taps() * channels(), width_),
        sums_(1, width_ + 2 * kMargin) {
    float* const sums = sums_.row().values + kMargin;
    for (int k = 0; k < down_.taps(); ++k)
      down_.inputs[k] = ring_.row().channel(k * channels()).values;
    for (int k = 0; k < across_.taps(); ++k) across_.inputs[k] = sums + k - across_.reach;
    for (int i = 1; i <= across_.reach; ++i) {
      for (const int x : {-i, width_ - 1 + i}) {
        const int read = tap_position(call.stage.gather.edges, x, width_);
        margins_.emplace_back(sums + x, read < 0 ? &fill_ : sums + read);
      }
    }
  }

  // Rows must be asked for in turn, upwards or downwards.
  void operator()(int y, Row row) {
    const int taps = down_.taps(), direction = call_.sample.direction[kY];
    if (y == call_.sample.first[kY]) {
      for (int k = 0; k < taps; ++k) load(y, k);
    } else {
      float** const rows = down_.inputs;
      std::rotate(rows, rows + (direction > 0 ? 1 : taps - 1), rows + taps);
      load(y, direction > 0 ? taps - 1 : 0);
    }
    const Row sums = {sums_.row().values + kMargin, 0, width_};
    for (int c = 0; c < channels(); ++c) {
      Simd::weigh(down_.inputs, c * ring_.row().plane, down_.weights, taps, sums);
      for (const auto& [margin, value] : margins_) *margin = *value;
      Simd::weigh(across_.inputs, leftmost(call_.sample), across_.weights, across_.taps(),
                  row.channel(c));
    }
    if (call_.sample.direction[kX] < 0) reverse_row(row, channels());
  }

 private:
  static constexpr int kMargin = (kMaxConvolution + 1) / 2;

  struct Axis : ConvolutionAxis {
    using ConvolutionAxis::ConvolutionAxis;

    float* inputs[kMaxConvolution];
  };

  int channels() const { return channel_count<kChannels>(call_.stage.source); }

  // Source rows are converted once, into a ring.
  void load(int y, int tap) {
    const StageSample& sample = call_.sample;
    const Row row = {down_.inputs[tap], ring_.row().plane, width_};
    const int read =
        tap_position(call_.stage.gather.edges, y + tap - down_.reach, sample.source_size[kY]);
    if (read < 0) return void(std::fill_n(row.values, channels() * row.plane, fill_));
    const u8* const source = call_.source + read * sample.source_row_bytes;
    load_pixels<kChannels, Simd>(call_.stage.source, source, sample.source_plane_bytes, row);
    prefetch_row(call_.stage.source, source + sample.direction[kY] * sample.source_row_bytes,
                 sample.source_plane_bytes, width_);
  }

  const StageCall& call_;
  const int width_;
  const float fill_;
  Axis down_, across_;
  RowBuffer ring_, sums_;
  std::vector<std::pair<float*, const float*>> margins_;  // Of the sums, and what each one repeats.
};

}  // namespace rocal
