// A shortcut for a convolution from bytes to bytes. Every channel has the same weights, so a row of
// 100 RGB pixels is taken as 300 values with taps three apart, and is never split into channels.
#pragma once

#include "cpu/stage/convolve_gather.h"

namespace rocal {

// Whether the stage convolves without mirroring, and then at most rounds down.
inline bool only_convolves(const StageCall& call, const std::vector<Stage::Step>& steps) {
  const Stage::Gathering& gather = call.stage.gather;
  return gather.kind == Gather::convolve && call.sample.direction[kX] > 0 &&
         (gather.edges == Edges::reflect || call.args[gather.first_arg] == 0) &&
         (steps.empty() || lone_step(call, steps, StepId::round_down));
}

// Makes one plane of the target. `slack` is round_down's argument, or null.
template <class Simd>
void convolve_bytes(const StageCall& call, int plane, const float* slack) {
  const StageSample& sample = call.sample;
  const Stage::Gathering& gather = call.stage.gather;
  const float* const weights = call.args + gather.first_arg + 1;
  const ConvolutionAxis down(weights, gather.taps_down);
  const ConvolutionAxis across(weights + gather.taps_down, gather.taps_across);
  const int width = sample.source_size[kX], spacing = interleaved_channels(call.stage.source);
  const i64 count = i64{width} * spacing;

  const std::vector<u8> black(count);
  const int margin = divide_up(across.reach * spacing, kSumBlock) * kSumBlock;
  RowBuffer buffer(1, count + 2 * margin);  // It starts black.
  float* const sums = buffer.row().values + margin;
  const float* const first_tap = sums + (sample.first[kX] - across.reach) * spacing;
  const u8* const source = call.source + plane * sample.source_plane_bytes;
  const u8* rows[kMaxConvolution];
  for (int i = 0; i < sample.count[kY]; ++i) {
    const int top = sample.first[kY] + i * sample.direction[kY] - down.reach;
    for (int k = 0; k < down.taps(); ++k) {
      const int y = tap_position(gather.edges, top + k, sample.source_size[kY]);
      rows[k] = y < 0 ? black.data() : source + y * sample.source_row_bytes;
    }
    Simd::weigh_bytes([&](int k) { return rows[k]; }, down.weights, down.taps(), sums, count);
    for (int k = 1; gather.edges == Edges::reflect && k <= across.reach; ++k) {
      for (const int x : {-k, width - 1 + k}) {
        const int read = tap_position(gather.edges, x, width);
        for (int c = 0; c < spacing; ++c) sums[x * spacing + c] = sums[read * spacing + c];
      }
    }
    Simd::weigh_to_bytes({first_tap, spacing, across.weights, across.taps()}, slack,
                         target_row(call, plane, i), i64{sample.count[kX]} * spacing);
  }
}

}  // namespace rocal
