// Measures the part of each sample that a copying stage takes, with one block for a sample.
#include "hip/group_stage.h"

namespace rocal {

constexpr int kMeasureThreads = 512;

extern "C" __global__ void __launch_bounds__(kMeasureThreads) measure(ROCAL_STAGE_PARAMETERS) {
  __shared__ Totals shared[kMeasureThreads][kChannels];
  __shared__ u32 histograms[kChannels][kLevels];
  const Turn turn = ROCAL_TURN;
  const StageSample& sample = turn.sample;
  const Measuring wanted = *reinterpret_cast<const Measuring*>(turn.args + Stage::kMeasuringArg);
  const int height = sample.count[kY], width = sample.count[kX];
  if (!height || (!wanted.summarises && !wanted.equalizes)) return;
  for (int i = threadIdx.x; i < kChannels * kLevels; i += kMeasureThreads) {
    histograms[i / kLevels][i % kLevels] = 0;
  }
  __syncthreads();

  Totals totals[kChannels];
  ROCAL_UNROLL
  for (int c = 0; c < kChannels; ++c) totals[c] = Totals::none();
  const auto count = [&](int c, float stored) {
    if (wanted.summarises) totals[c].add(Totals::of(stored - wanted.black));
    if (wanted.equalizes) atomicAdd(&histograms[c][wanted.bin(stored)], 1u);
  };
  const int left = sample.first[kX] - (sample.direction[kX] < 0 ? width - 1 : 0);
  const u32 row_groups = divide_up(width, kGroup);
  for (u32 group = threadIdx.x; group < row_groups * height; group += kMeasureThreads) {
    const int row = group / row_groups, x = (group - row * row_groups) * kGroup;
    const int y = sample.first[kY] + row * sample.direction[kY];
    Group pixels;
    if (x + kGroup <= width) {
      load_group<Stage::Source>(turn.source + y * sample.source_row_bytes,
                                sample.source_plane_bytes, left + x, false, pixels);
    }
    ROCAL_UNROLL
    for (int i = 0; i < kGroup * kChannels; ++i) {
      const int pixel = i / kChannels, c = i % kChannels;
      if (x + pixel >= width) break;
      count(c, x + kGroup <= width ? pixels[pixel][c] : turn.load(y, left + x + pixel, c));
    }
  }

  for (int active = kMeasureThreads / 2; active > 0; active /= 2) {
    ROCAL_UNROLL
    for (int c = 0; c < kChannels; ++c) {
      if (int(threadIdx.x) / active == 1) shared[threadIdx.x][c] = totals[c];
    }
    __syncthreads();
    ROCAL_UNROLL
    for (int c = 0; c < kChannels; ++c) {
      if (int(threadIdx.x) < active) totals[c].add(shared[threadIdx.x + active][c]);
    }
  }
  if (threadIdx.x == 0) turn.statistics->summarise(totals, height * width);
  if (threadIdx.x < kChannels && wanted.equalizes) {
    turn.statistics->equalize(threadIdx.x, histograms[threadIdx.x], height * width);
  }
}

}  // namespace rocal
