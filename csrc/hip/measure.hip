// Measures the window of each sample that a copying stage takes. One block takes a grey or an RGB
// sample. Any other sample gets a block for each channel, and `summarise_channels` runs afterwards.
#include "hip/group_stage.h"

namespace rocal {

constexpr int kMeasureThreads = 512;
constexpr int kMeasured = kImageChannels == 3 ? 3 : 1;  // The channels that one block takes.
constexpr bool kMeasuresWholePixels = kMeasured == kImageChannels;

extern "C" __global__ void __launch_bounds__(kMeasureThreads) measure(ROCAL_STAGE_PARAMETERS) {
  __shared__ Totals shared[kMeasureThreads][kMeasured];
  __shared__ u32 histograms[kMeasured][kLevels];
  const BlockWork work = ROCAL_BLOCK_WORK;
  const StageSample& sample = work.sample;
  const Measuring wanted = *reinterpret_cast<const Measuring*>(work.args + Stage::kMeasuringArg);
  const int height = sample.count[kY], width = sample.count[kX];
  const int channel = kMeasuresWholePixels ? 0 : work.block;
  if (!height || (!wanted.summarises && !wanted.equalizes)) return;
  for (int i = threadIdx.x; i < kMeasured * kLevels; i += kMeasureThreads) {
    histograms[i / kLevels][i % kLevels] = 0;
  }
  __syncthreads();

  Totals totals[kMeasured];
  ROCAL_UNROLL
  for (int c = 0; c < kMeasured; ++c) totals[c] = Totals::none();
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
    const bool grouped = kMeasuresWholePixels && x + kGroup <= width;
    if (grouped) {
      load_group<Stage::Source>(work.source + y * sample.source_row_bytes,
                                sample.source_plane_bytes, left + x, false, pixels);
    }
    ROCAL_UNROLL
    for (int i = 0; i < kGroup * kMeasured; ++i) {
      const int pixel = i / kMeasured, c = i % kMeasured;
      if (x + pixel >= width) break;
      count(c, grouped ? pixels[pixel][c] : work.load(y, left + x + pixel, channel + c));
    }
  }

  for (int active = kMeasureThreads / 2; active > 0; active /= 2) {
    ROCAL_UNROLL
    for (int c = 0; c < kMeasured; ++c) {
      if (int(threadIdx.x) / active == 1) shared[threadIdx.x][c] = totals[c];
    }
    __syncthreads();
    ROCAL_UNROLL
    for (int c = 0; c < kMeasured; ++c) {
      if (int(threadIdx.x) < active) totals[c].add(shared[threadIdx.x + active][c]);
    }
  }
  Statistics* const own = work.statistics + channel;
  if (threadIdx.x == 0) {
    ROCAL_UNROLL
    for (int c = 0; c < kMeasured; ++c) own[c].totals = totals[c];
    if (kMeasuresWholePixels) summarise(own, kMeasured, height * width);
  }
  if (threadIdx.x < kMeasured && wanted.equalizes) {
    own[threadIdx.x].equalize(histograms[threadIdx.x], height * width);
  }
}

// One block of one thread for each sample.
extern "C" __global__ void summarise_channels(ROCAL_STAGE_PARAMETERS) {
  const BlockWork work = ROCAL_BLOCK_WORK;
  const Measuring wanted = *reinterpret_cast<const Measuring*>(work.args + Stage::kMeasuringArg);
  const int pixels = work.sample.count[kY] * work.sample.count[kX];
  if (pixels && wanted.summarises) summarise(work.statistics, kImageChannels, pixels);
}

}  // namespace rocal
