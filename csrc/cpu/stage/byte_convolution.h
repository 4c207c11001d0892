// A shortcut for a convolution from bytes to bytes. Every channel has the same weights, so a row of
// 100 RGB pixels is taken as 300 values with taps three apart, and is never split into channels.
#pragma once

#include "cpu/stage/convolve_gather.h"

namespace rocal {

// Whether the stage convolves without mirroring, and then at most rounds down.
inline bool only_convolves(const StageCall& call, const std::vector<Stage::Step>& steps) {
  const Stage::Gathering& gather = call.stage.gather;
  return gather.kind == Gather::convolve && call.sample.direction[kX] > 0 &&
         (gather.edges != Edges::hard || call.args[gather.first_arg] == 0) &&
         (steps.empty() || lone_step(call, steps, StepId::round_down));
}

// Whether the stage is the default blur: the mean of 3x3 pixels, with black outside, rounded down.
// Its slack is half the distance between two such means, so whole numbers give the same bytes.
inline bool is_mean_of_nine(const StageCall& call, const float* slack) {
  const Stage::Gathering& gather = call.stage.gather;
  const float* const weights = call.args + gather.first_arg + 1;
  return gather.taps_down == 3 && gather.taps_across == 3 && gather.edges == Edges::hard && slack &&
         *slack == 0.5f / 9 && std::count(weights, weights + 6, 1.f / 3) == 6;
}

inline void mean_of_nine(const StageCall& call, int plane) {
  constexpr u32 kNinth = 7282;  // In 65536ths. It divides any sum of nine bytes exactly.
  const StageSample sample = call.sample;
  const i64 spacing = interleaved_channels(call.stage.source);
  const i64 source_bytes = sample.source_size[kX] * spacing, count = sample.count[kX] * spacing;
  const std::vector<u8> black(source_bytes);
  std::vector<u16> padded(source_bytes + 2 * spacing);
  const auto row = [&](int y) {
    if (y < 0 || y >= sample.source_size[kY]) return black.data();
    return call.source + plane * sample.source_plane_bytes + y * sample.source_row_bytes;
  };
  u16* const sums = padded.data() + spacing;
  const u16* const centre = sums + sample.first[kX] * spacing;
  for (int i = 0; i < sample.count[kY]; ++i) {
    const int y = sample.first[kY] + i * sample.direction[kY];
    const u8 *const above = row(y - 1), *const own = row(y), *const below = row(y + 1);
#pragma GCC ivdep
    for (i64 x = 0; x < source_bytes; ++x) sums[x] = above[x] + own[x] + below[x];
    u8* const target = target_row(call, plane, i);
#pragma GCC ivdep
    for (i64 x = 0; x < count; ++x) {
      target[x] = u16(centre[x - spacing] + centre[x] + centre[x + spacing]) * kNinth >> 16;
    }
  }
}

// Makes one plane of the target. `slack` is round_down's argument, or null.
template <class Simd>
void convolve_bytes(const StageCall& call, int plane, const float* slack) {
  if (is_mean_of_nine(call, slack)) return mean_of_nine(call, plane);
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
    for (int k = 1; gather.edges != Edges::hard && k <= across.reach; ++k) {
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
